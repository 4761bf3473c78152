//! What the edits to a project's files since its last build will do.

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_schema::{CommitId, Date, DateRange, Project};
use ruleoff_store::Snapshot;
use serde::Serialize;
use utoipa::ToSchema;

use crate::diff::{CellDiff, diff};
use crate::error::Result;
use crate::frame::Entity;
use crate::model::{CHECK, CompiledModel, Mart};
use crate::selection::Selection;
use crate::stale::{State, Survey};

/// The commands that leave cells in step with the files that they ran under.
const BUILDS: [&str; 5] = ["build", "restate", "rename-model", "rename-field", "drop-model"];

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Plan {
    pub looked_at: CommitId,
    /// The last build, whose files today's are compared with.
    pub built_in: Option<CommitId>,
    /// That were added, edited or removed.
    pub files: Vec<String>,
    /// Those that change, or have cells that do.
    pub models: Vec<ModelPlan>,
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct ModelPlan {
    pub model: String,
    /// In words, such as "the field `weight` is changed".
    pub changes: Vec<String>,
    /// That the next build will make or bring up to date.
    pub open_cells: usize,
    /// That will be stale, and keep their numbers until they are restated.
    pub closed_cells: usize,
    /// Of a new model, on closed dates. The next build back-fills them.
    pub back_filled_cells: usize,
    pub dates: Option<DateRange>,
}

fn changes(old: &CompiledModel, new: &CompiledModel) -> Vec<String> {
    let told = |name: &str, how: &str| match name.strip_prefix(CHECK) {
        Some(check) => format!("the check `{check}` is {how}"),
        None => format!("the field `{name}` is {how}"),
    };
    let mut found = Vec::from_iter(
        (old.rows_definition != new.rows_definition).then(|| "its rows are chosen or grouped in another way".into()),
    );
    for (_, field) in new.stored_fields() {
        match old.field(&field.heading.name) {
            None => found.push(told(&field.heading.name, "new")),
            Some((_, was)) if was.definition != field.definition => found.push(told(&field.heading.name, "changed")),
            Some(_) => {}
        }
    }
    let gone = old.stored_fields().filter(|(_, field)| new.field(&field.heading.name).is_none());
    found.extend(gone.map(|(_, field)| told(&field.heading.name, "retired")));
    if found.is_empty() && old.definition != new.definition {
        found.push("its dates, entities, lookups or sources are changed".into());
    }
    found
}

/// By the name that a model's cells are kept under, date and entity: whether a cell is closed, its state and why.
type Unfresh = BTreeMap<(String, Date, Entity), (bool, State, Option<String>)>;

fn unfresh(mart: &Mart, head: Snapshot, selection: &Selection) -> Result<Unfresh> {
    let (survey, mut found, every) = (Survey::new(mart, head)?, Unfresh::new(), (0..mart.models.len()).collect());
    survey.each_unsettled_day(&every, selection, ruleoff_store::all_cores(), |day| {
        for (model, cells) in mart.models.iter().zip(&day.cells) {
            for cell in cells.iter().filter(|cell| cell.state != State::Fresh && !cell.waived) {
                found.insert(
                    (model.stored_as.clone(), day.date, cell.entity.clone()),
                    (cell.closed, cell.state, cell.reason()),
                );
            }
        }
        Ok(())
    })?;
    Ok(found)
}

/// `reworked` is `head` once stored rows follow today's rules. `show` gets the values of the cells that the edits bear on.
#[tracing::instrument(level = "debug", skip_all)]
pub fn plan(
    mart: &Mart,
    [head, reworked]: [Snapshot; 2],
    selection: &Selection,
    show: Option<&mut dyn FnMut(CellDiff)>,
) -> Result<Plan> {
    let builds = BUILDS.iter().map(|command| Ok(head.commits_of(command)?.pop().map(|commit| commit.id)));
    let built_in = builds.collect::<Result<Vec<_>>>()?.into_iter().max().flatten();
    let files = head.earlier(built_in.unwrap_or(CommitId::NONE)).project_files()?;
    let paths: BTreeSet<&String> = files.keys().chain(mart.project.files.keys()).collect();
    let edited = paths.into_iter().filter(|path| files.get(*path) != mart.project.files.get(*path)).cloned().collect();
    let mut plan = Plan { looked_at: head.commit(), built_in, files: edited, models: Vec::new() };
    let chosen = mart.with_ancestors(selection.model_indexes(mart)?);
    Survey::new(mart, reworked.clone())?.refuse_unknown(selection.expected_entities())?;
    if plan.files.is_empty() {
        return Ok(plan);
    }
    let former = Mart { extension: mart.extension, ..Mart::compile(Project::from_files(files)?)? };
    // A table may have been given a column since, which the old files do not describe. Then nothing was in doubt before.
    let before = if head.check(&former.project).is_ok() { unfresh(&former, head, selection)? } else { Unfresh::new() };
    let mut after = unfresh(mart, reworked.clone(), selection)?;
    after.retain(|place, standing| before.get(place) != Some(standing));
    for model in chosen.iter().map(|&model| &mart.models[model]) {
        let was = former.keeper_of(&model.stored_as).map(|place| &former.models[place]);
        let mut own = ModelPlan {
            model: model.name.clone(),
            changes: was.map_or(vec!["it is new".into()], |was| changes(was, model)),
            ..ModelPlan::default()
        };
        for (&(_, date, _), &(closed, ..)) in after.iter().filter(|((name, ..), _)| *name == model.stored_as) {
            *match (closed, was) {
                (false, _) => &mut own.open_cells,
                (true, Some(_)) => &mut own.closed_cells,
                (true, None) => &mut own.back_filled_cells,
            } += 1;
            own.dates = Some(DateRange::day(date).hull(own.dates.unwrap_or(DateRange::day(date))));
        }
        plan.models.extend((!own.changes.is_empty() || own.dates.is_some()).then_some(own));
    }
    for gone in
        former.models.iter().filter(|model| selection.models.is_empty() && mart.keeper_of(&model.stored_as).is_none())
    {
        let changes =
            vec![format!("its file is gone; if it has closed cells, that takes `ruleoff drop-model {}`", gone.name)];
        plan.models.push(ModelPlan { model: gone.name.clone(), changes, ..ModelPlan::default() });
    }
    if let Some(show) = show {
        diff(mart, reworked, selection, |cell| {
            let stored_as = mart.project.stored_name(&cell.model).into();
            if !cell.changes_nothing()
                && after.contains_key(&(stored_as, cell.effective_date, cell.entity_id.as_str().into()))
            {
                show(cell);
            }
        })?;
    }
    Ok(plan)
}
