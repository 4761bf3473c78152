//! What a role that is limited to some entities may see.
//!
//! Leaving out the other entities' cells is not enough, since a fund's own cell may be made of another's rows:
//!
//! ```text
//! model               F1's cell draws on          a role for F1 sees
//! position_details    F1                          rows, reasons, diffs and explanations
//! active_weights      F1 and its benchmark        nothing; if it is in `shared_models`, rows and diffs without reasons
//! security_details    what any fund holds         the same
//! ```
//!
//! So the rule goes by a model's definition, and never by searching text for names. Its earlier definitions count too,
//! since retired fields and closed cells keep their values.

use std::collections::BTreeSet;

use ruleoff_schema::{CommitId, ENTITY_ID, Project, Role, listed};
use ruleoff_store::Snapshot;

use crate::build::BuildReport;
use crate::diff::CellDiff;
use crate::error::{MartError, Result};
use crate::explain::{Explanation, Question, Unfolding};
use crate::model::{CompiledModel, Mart, Origin, Slot, WHOLE_TABLE, Whose};
use crate::ruling::Effect;
use crate::selection::Selection;
use crate::stale::USUAL_SOURCE;
use crate::status::Status;
use crate::step::Step;

const WITHHELD: &str = "withheld, as it may tell of other entities";

/// By default, everything.
#[derive(Clone, Debug, Default)]
pub struct Visibility(Option<Limit>);

#[derive(Clone, Debug)]
struct Limit {
    entities: BTreeSet<String>,
    /// The models whose cells draw on their own entity alone, and the others that are shown.
    contained: BTreeSet<String>,
    shared: BTreeSet<String>,
}

/// The models that have drawn on other entities in some build, by the names that their cells are kept under.
#[derive(Default)]
pub struct CrossEntityModels {
    through: CommitId,
    models: BTreeSet<String>,
}

impl CrossEntityModels {
    pub fn catch_up(&mut self, known: &Mart, head: &Snapshot) -> Result<()> {
        for commit in head.builds_under_each_project(self.through)? {
            let files = head.earlier(commit).project_files()?;
            let compile = || Mart::compile(Project::from_files(files.clone()).ok()?).ok();
            let compiled = (files != known.project.files).then(compile);
            let found: Vec<String> = match compiled.as_ref().map_or(Some(known), Option::as_ref) {
                Some(mart) => mart
                    .models
                    .iter()
                    .filter(|model| !is_contained(mart, model, self))
                    .map(|model| model.stored_as.clone())
                    .collect(),
                // What cannot be compiled cannot be shown to keep to one entity.
                None => files
                    .keys()
                    .filter_map(|path| Some(path.strip_prefix("models/")?.strip_suffix(".toml")?.into()))
                    .collect(),
            };
            self.models.extend(found);
        }
        self.through = head.commit();
        Ok(())
    }
}

fn is_contained(mart: &Mart, model: &CompiledModel, cross_entity: &CrossEntityModels) -> bool {
    let is_of_entities = |table: &str| mart.table(table).column(ENTITY_ID).is_some();
    let looks_at_others =
        model.lookups.iter().filter(|lookup| lookup.relation.is_none() && is_of_entities(&lookup.table)).any(
            |lookup| {
                let place = mart.table(&lookup.table).key.iter().position(|key| key == ENTITY_ID);
                !place
                    .and_then(|place| lookup.on.get(place)?.as_slot())
                    .is_some_and(|slot| model.slots[slot] == Slot::Entity)
            },
        );
    let reads_others = match &model.origin {
        Origin::Query(plan) => plan.inputs.iter().any(|input| match input.relation {
            Some(_) => !matches!(input.whose, Whose::Own),
            None => is_of_entities(&input.declared.from),
        }),
        _ => model.is_for_whole_table,
    };
    !looks_at_others
        && !reads_others
        && !cross_entity.models.contains(&model.stored_as)
        && model.reads().into_iter().all(|read| is_contained(mart, &mart.models[read], cross_entity))
}

impl Visibility {
    pub fn of(mart: &Mart, role: &Role, cross_entity: &CrossEntityModels) -> Visibility {
        let names = |of: &dyn Fn(&CompiledModel) -> bool| {
            mart.models.iter().filter(|model| of(model)).map(|model| model.name.clone()).collect()
        };
        Visibility(role.entities.clone().map(|entities| Limit {
            entities,
            contained: names(&|model| is_contained(mart, model, cross_entity)),
            shared: names(&|model| role.shared_models.contains(&model.name)),
        }))
    }

    pub fn is_limited(&self) -> bool {
        self.0.is_some()
    }

    pub fn shows_entity(&self, entity: &str) -> bool {
        self.0.as_ref().is_none_or(|limit| limit.entities.contains(entity))
    }

    pub fn shows_model(&self, model: &str) -> bool {
        self.0.as_ref().is_none_or(|limit| limit.contained.contains(model) || limit.shared.contains(model))
    }

    pub fn shows_cell(&self, model: &CompiledModel, entity: &str) -> bool {
        self.shows_model(&model.name) && (model.is_for_whole_table || self.shows_entity(entity))
    }

    pub(crate) fn shows_reasons(&self, model: &str) -> bool {
        self.0.as_ref().is_none_or(|limit| limit.contained.contains(model))
    }

    /// Why a cell of `model` is not fresh, as far as that may be told.
    pub fn reason(&self, model: &str, reason: Option<String>) -> Option<String> {
        reason.map(|reason| if self.shows_reasons(model) { reason } else { WITHHELD.into() })
    }

    /// Entities that take in every cell that is shown. Empty means all.
    pub fn entities_to_survey(&self) -> BTreeSet<String> {
        self.0.iter().flat_map(|limit| limit.entities.iter().cloned().chain([WHOLE_TABLE.into()])).collect()
    }

    /// The refusal is the same whether or not the entity exists.
    pub fn admit<'a>(&self, models: &[String], entities: impl IntoIterator<Item = &'a String>) -> Result<()> {
        let models = models.iter().filter(|model| !self.shows_model(model));
        let hidden: Vec<&String> = entities
            .into_iter()
            .filter(|entity| !self.shows_entity(entity))
            .map(|entity| entity as _)
            .chain(models)
            .collect();
        if hidden.is_empty() { Ok(()) } else { Err(MartError::Hidden(listed(hidden))) }
    }

    /// What a request means for this role: "all" is all that it may see.
    pub fn narrow(&self, mart: &Mart, mut selection: Selection) -> Result<Selection> {
        let Some(limit) = &self.0 else { return Ok(selection) };
        self.admit(&selection.models, &selection.entities)?;
        if selection.models.is_empty() {
            selection.models =
                mart.models.iter().map(|model| model.name.clone()).filter(|name| self.shows_model(name)).collect();
        }
        if selection.entities.is_empty() {
            selection.entities = limit.entities.clone();
        }
        if selection.models.is_empty() || selection.entities.is_empty() {
            return Err(MartError::Hidden("any cell".into()));
        }
        Ok(Selection { allows_unknown: true, ..selection })
    }

    pub fn status(&self, mart: &Mart, snapshot: Snapshot, selection: Selection) -> Result<Status> {
        let mut status = crate::status::status(mart, snapshot, &self.narrow(mart, selection)?)?;
        status.entities_closed_through.retain(|entity, _| self.shows_entity(entity));
        // It may come from a table that a model which the role does not see was chosen for.
        status.checks.retain(|check| self.shows_model(&check.model));
        for check in status.checks.iter_mut().filter(|check| check.check_name != USUAL_SOURCE) {
            check.example.take_if(|_| !self.shows_reasons(&check.model));
        }
        status.open_proposals.retain(|proposal| self.shows_all(&proposal.proposed.entities));
        status.attention.iter_mut().for_each(|group| group.reason = self.reason(&group.model, group.reason.take()));
        Ok(status)
    }

    pub fn diff(
        &self,
        mart: &Mart,
        snapshot: Snapshot,
        selection: Selection,
        mut show: impl FnMut(CellDiff),
    ) -> Result<()> {
        crate::diff::diff(mart, snapshot, &self.narrow(mart, selection)?, |cell| {
            if self.shows_entity(&cell.entity_id) && self.shows_model(&cell.model) {
                let commits: BTreeSet<CommitId> =
                    if self.shows_reasons(&cell.model) { cell.commits } else { [].into() };
                let (reason, failure) = (self.reason(&cell.model, cell.reason), self.reason(&cell.model, cell.failure));
                show(CellDiff { reason, failure, commits, ..cell });
            }
        })
    }

    pub fn explain(
        &self,
        mart: &Mart,
        snapshot: Snapshot,
        question: &Question,
        unfolding: Option<&Unfolding>,
    ) -> Result<Explanation> {
        self.admit(std::slice::from_ref(&question.model), [&question.entity])?;
        if !self.shows_reasons(&question.model) {
            return Err(MartError::Hidden(format!("what {} is made of", question.model)));
        }
        /// A file is named by its sender, a reason may tell of any entity, and an expression may single out an entity.
        fn screen(step: &mut Step) {
            (step.file, step.load_reason) = (None, None);
            step.expression
                .iter_mut()
                .filter(|text| text.to_lowercase().contains(ENTITY_ID))
                .for_each(|text| *text = WITHHELD.into());
            step.inputs.iter_mut().for_each(screen);
        }
        let mut explanation = crate::explain::explain(mart, snapshot, question, unfolding)?;
        if self.is_limited() {
            screen(&mut explanation.step);
        }
        Ok(explanation)
    }

    /// Leaves what a command does to the cells that are shown.
    pub fn effect(&self, effect: &mut Effect) {
        effect.cells.retain(|cell| self.shows_entity(&cell.entity_id) && self.shows_model(&cell.model));
        effect.entities.retain(|entity| self.shows_entity(entity));
        // A close is held up by the rejects of whatever its cells read.
        if self.is_limited() && effect.entities.is_empty() {
            effect.rejects.clear();
        }
    }

    /// Whether something that is about these entities tells of no other. None means all.
    pub fn shows_all<'e>(&self, entities: impl IntoIterator<Item = &'e String>) -> bool {
        let mut entities = entities.into_iter().peekable();
        !self.is_limited() || entities.peek().is_some() && entities.all(|entity| self.shows_entity(entity))
    }

    /// A restatement goes on to the cells of other entities that read the restated ones.
    pub fn build_report(&self, mut report: BuildReport) -> BuildReport {
        report.models.retain(|model| self.shows_reasons(&model.model));
        report.failures.retain(|failure| self.shows_entity(&failure.entity_id) && self.shows_model(&failure.model));
        report
            .failures
            .iter_mut()
            .filter(|failure| !self.shows_reasons(&failure.model))
            .for_each(|failure| failure.reason = WITHHELD.into());
        report.estimate.take_if(|_| self.is_limited());
        report
    }
}
