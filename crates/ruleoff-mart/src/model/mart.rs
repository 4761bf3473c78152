//! All of a project's models, compiled, and how they read each other.

use std::collections::BTreeSet;

use ruleoff_column::{Heading, Rows};
use ruleoff_expr::Compiler;
use ruleoff_schema::{CommitId, Date, Fingerprint, Kind, Located, Project, ProjectError, Table, listed, suggestion};
use ruleoff_store::{ReadsColumn, Snapshot};

use super::Relation;
use super::compiled::{CHECK, CompiledModel};
use super::names::Slot;
use super::origin::{EVENT_DATE, From, Origin, Start};
use super::referrers::find_referrers;
use crate::cache::Cache;
use crate::extension::{Extension, ReadStored};
use crate::frame::{MEMBER_ID, MEMBER_PATH};

/// A project with its models compiled. Each model stands after the one that it is built from.
pub struct Mart {
    pub project: Project,
    pub models: Vec<CompiledModel>,
    /// Whether any cell reads rows of another date or entity than its own.
    pub(crate) looks_across_dates: bool,
    /// For a report: a date that has cells whatever the models' own dates are.
    pub(crate) report_date: Option<Date>,
    pub(crate) extension: Option<Extension>,
    /// The last results of each calculation, by its name and a fingerprint of the files that it read.
    pub(crate) calculated: Cache<(String, Fingerprint), ruleoff_expr::QueryResult>,
}

impl Mart {
    /// Only a composite's rows have members, and checks are shown in `system.checks`.
    pub fn retain_shown(
        &self,
        snapshot: &Snapshot,
        model: &CompiledModel,
        headings: &mut Vec<Heading>,
    ) -> ruleoff_store::Result<()> {
        let has_composites = !snapshot.segments("composite_members", ruleoff_schema::DateRange::ALL)?.is_empty();
        let is_added = |name: &str| {
            [MEMBER_ID, MEMBER_PATH].contains(&name)
                && self.table(&model.base).column(name).is_none()
                && model.key.iter().any(|key| key.name == name)
        };
        headings.retain(|heading| !heading.name.starts_with(CHECK) && (has_composites || !is_added(&heading.name)));
        Ok(())
    }

    pub fn compile(project: Project) -> Result<Mart, ProjectError> {
        Mart::compile_as(project, None)
    }

    #[tracing::instrument(level = "debug", name = "compile", skip_all, fields(models = project.models.len()))]
    pub(super) fn compile_as(project: Project, reads_column: Option<ReadsColumn>) -> Result<Mart, ProjectError> {
        let mut models = Vec::new();
        if !project.models.is_empty() {
            let compiler = Compiler::default();
            for name in project.models.keys() {
                add_model(&project, (&compiler, reads_column), name, &mut Vec::new(), &mut models)?;
            }
        }
        find_referrers(&mut models);
        share_groupings(&mut models);
        let looks_across_dates =
            models.iter().any(|model| !model.is_plain() || model.stage > 0 || matches!(model.origin, Origin::Query(_)));
        Ok(Mart {
            project,
            models,
            looks_across_dates,
            report_date: None,
            extension: None,
            calculated: Cache::default(),
        })
    }

    /// So that no query need look for the columns that cells once had.
    pub fn save_lost_columns(&self, snapshot: &ruleoff_store::Snapshot) -> ruleoff_store::Result<()> {
        snapshot.save_lost_columns(self.models.iter().map(|model| (model.stored_as.as_str(), model.columns())))
    }

    /// The mart in which `date` has cells wherever there are rows to give them. With `at`, attributes are those of that
    /// day. Prices and other rows that expire stay those of their own, and so do units, such as a multiplier.
    pub fn for_report(mut project: Project, date: Date, at: Option<Date>) -> Result<Mart, ProjectError> {
        for lookup in project.models.values_mut().flat_map(|model| &mut model.lookups) {
            let follows_dates = lookup.at.as_ref().is_none_or(|at| at.trim() == EVENT_DATE);
            let table = project.tables.get(&lookup.table);
            let has_attributes =
                table.is_some_and(|table| table.kind == Kind::Reference && table.max_age_days.is_none());
            lookup.recast_at = at.filter(|_| follows_dates && has_attributes);
        }
        project.models.values_mut().for_each(|model| model.own_rows_at = at);
        Ok(Mart { report_date: Some(date), ..Mart::compile(project)? })
    }

    /// Without this, to read a table's derived column or to run a calculation is an error.
    pub fn extended(self, extension: Extension) -> Mart {
        Mart { extension: Some(extension), ..self }
    }

    /// Some columns of a table's rows, stored or derived.
    pub fn read_table(&self, table: &Table, wanted: &[Heading], read: ReadStored) -> ruleoff_store::Result<Rows> {
        let derived = wanted.iter().find(|heading| table.column(&heading.name).is_some_and(|column| column.is_derived));
        match (derived, self.extension) {
            (None, _) => read(wanted),
            (Some(_), Some(extension)) => (extension.derive)(&self.project, table, wanted, read),
            (Some(heading), None) => Err(ruleoff_column::NoSuchColumn(heading.name.clone()).into()),
        }
    }

    /// The place of the model whose cells are kept under a name.
    pub(crate) fn keeper_of(&self, stored_as: &str) -> Option<usize> {
        self.models.iter().position(|model| model.stored_as == stored_as)
    }

    /// Under the project files of a commit. `None` before the first.
    pub fn recorded_in(snapshot: &Snapshot) -> crate::error::Result<Option<Mart>> {
        let compile = || Ok(Mart::compile(Project::from_files(snapshot.project_files()?)?)?);
        (snapshot.commit() != CommitId::NONE).then(compile).transpose()
    }

    pub fn model_index(&self, name: &str) -> Result<usize, ProjectError> {
        self.models.iter().position(|model| model.name == name).ok_or_else(|| {
            let names = self.models.iter().map(|model| model.name.as_str());
            ProjectError::new(format!("there is no model `{name}`")).hint(suggestion(name, names))
        })
    }

    /// Models and lookups name only tables that the project has.
    pub(crate) fn table(&self, name: &str) -> &Table {
        &self.project.tables[name]
    }

    /// The relations whose dates give a model its own.
    pub(crate) fn dating_relations<'m>(&'m self, model: &'m CompiledModel) -> Vec<&'m Relation> {
        match &model.origin {
            Origin::Relation(relation) => vec![relation],
            Origin::Query(plan) => plan.leading().flat_map(|(_, input)| &input.relation).collect(),
            Origin::Keys(_) => self.models.iter().filter_map(CompiledModel::table_relation).collect(),
        }
    }

    /// The models whose cells must be built before this one's are listed at all.
    pub(crate) fn forerunners(&self, model: usize) -> BTreeSet<usize> {
        let mut all = BTreeSet::from([model]);
        for later in (0..=model).rev() {
            if all.contains(&later) {
                let relations = self.dating_relations(&self.models[later]).into_iter();
                all.extend(
                    relations
                        .filter_map(|relation| if let Relation::Cells(other) = relation { Some(other) } else { None }),
                );
            }
        }
        all.remove(&model);
        all
    }

    /// Those of its forerunners whose cell, once built, gives it a cell of the same date. Each has the first date on which it does.
    pub(crate) fn daily_forerunners(&self, model: usize) -> Vec<(usize, Date)> {
        let (root, mut all) = (self.root(model), Vec::new());
        for relation in
            self.dating_relations(root).into_iter().filter(|_| root.dates.is_none() && root.period.is_none())
        {
            if let &Relation::Cells(other) = relation {
                all.extend(self.daily_forerunners(other).into_iter().chain([(other, Date::ALWAYS)]));
            }
        }
        all.iter_mut().for_each(|(_, first)| *first = root.since.map_or(*first, |since| since.max(*first)));
        all.sort_unstable();
        all.dedup_by_key(|(other, _)| *other);
        all
    }

    /// The model at the head of a chain of parents.
    pub(crate) fn root(&self, model: usize) -> &CompiledModel {
        self.models[model].parent.map_or(&self.models[model], |parent| self.root(parent))
    }

    /// `models`, and all that they read.
    pub(crate) fn with_ancestors(&self, models: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        let mut all: BTreeSet<usize> = models.into_iter().collect();
        for model in (0..self.models.len()).rev() {
            if all.contains(&model) {
                all.extend(self.models[model].reads());
            }
        }
        all
    }

    pub(crate) fn with_parents(&self, models: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        models
            .into_iter()
            .flat_map(|model| std::iter::successors(Some(model), |&model| self.models[model].parent))
            .collect()
    }

    /// `models`, and those that are built from them.
    pub(crate) fn with_descendants(&self, models: &BTreeSet<usize>) -> BTreeSet<usize> {
        let mut all = models.clone();
        for (index, model) in self.models.iter().enumerate() {
            if model.reads().iter().any(|read| all.contains(read)) {
                all.insert(index);
            }
        }
        all
    }
}

fn share_groupings(models: &mut [CompiledModel]) {
    let way = |model: &CompiledModel| {
        let column = |slot: &Slot| if let Slot::Input(name) = slot { Some(name.clone()) } else { None };
        let columns: Vec<String> = model.grouping.as_ref()?.iter().map(column).collect::<Option<_>>()?;
        Some((model.parent.filter(|_| model.filters.is_empty())?, columns))
    };
    let ways: Vec<_> = models.iter().map(way).collect();
    for (model, way) in models.iter_mut().zip(&ways) {
        let is_shared = ways.iter().filter(|other| *other == way).count() > 1;
        model.shared_grouping = way.clone().filter(|_| is_shared).map(|(_, columns)| columns);
    }
}

/// Compiles a model after the one that it is built from, and gives its place.
fn add_model(
    project: &Project,
    compiler: (&Compiler, Option<ReadsColumn>),
    name: &str,
    waiting: &mut Vec<String>,
    models: &mut Vec<CompiledModel>,
) -> Result<usize, ProjectError> {
    if let Some(index) = models.iter().position(|model| model.name == name) {
        return Ok(index);
    }
    let model = &project.models[name];
    if let Some(start) = waiting.iter().position(|waiting| waiting == name) {
        return Err(model
            .from
            .place
            .error(format!("models are built from each other in a circle: {}", listed(&waiting[start..]))));
    }
    waiting.push(name.into());
    let names: Vec<&Located<String>> =
        model.query.as_ref().map_or(vec![&model.from], |query| query.inputs.iter().map(|input| &input.from).collect());
    let mut places = Vec::new();
    for from in &names {
        // A model may bear the name of the table that it is built from.
        let is_model = project.models.contains_key(&from.value);
        places.push(match project.tables.contains_key(&from.value) {
            true if is_model && from.value != name => {
                return Err(from
                    .place
                    .error(format!("`{}` is both a table and a model", from.value))
                    .hint("give the model another name"));
            }
            true => None,
            false if is_model => Some(add_model(project, compiler, from, waiting, models)?),
            false => {
                let names = project.tables.keys().chain(project.models.keys()).map(String::as_str);
                return Err(from
                    .place
                    .error(format!("there is no table or model `{}`", from.value))
                    .hint(suggestion(from, names)));
            }
        });
    }
    let mut looked_up = Vec::new();
    for lookup in model.lookups.iter().filter(|lookup| !project.tables.contains_key(&lookup.table)) {
        looked_up.push(add_model(project, compiler, &lookup.table, waiting, models)?);
    }
    waiting.pop();
    let from = |(name, place): (&&Located<String>, &Option<usize>)| {
        place.map_or_else(|| From::Table(&project.tables[&name.value]), |place| From::Model(place, &models[place]))
    };
    let froms: Vec<From> = names.iter().zip(&places).map(from).collect();
    let start = match &model.query {
        Some(query) => Start::of_query(project, model, query, &froms, compiler.1)?,
        None => Start::of(project, model, froms[0])?,
    };
    let (above, later) = (places[0].map(|place| &models[place]), usize::from(start.parent.is_none()));
    let stages = places.iter().flatten().map(|&place| models[place].stage + later);
    let stage = stages.chain(looked_up.iter().map(|&place| models[place].stage + 1)).max().unwrap_or(0);
    let full = super::implied::written_out(model, &start, above.filter(|_| model.query.is_none()))?;
    let compiled = super::compile::model(project, compiler.0, &full, start, models)?;
    let is_for_whole_table = compiled.is_of_keys() || above.is_some_and(|above| above.is_for_whole_table);
    if let Some(text) = model.entities.as_ref().filter(|_| is_for_whole_table) {
        return Err(text
            .place
            .error("a model of a reference table has one cell a date, which is of no entity")
            .hint("remove `entities`"));
    }
    compiled.parent.into_iter().for_each(|parent| models[parent].is_parent = true);
    models.push(CompiledModel { stage, is_for_whole_table, ..compiled });
    Ok(models.len() - 1)
}
