//! What a model will record of its base rows. Each cell's stamps then add the columns and the commits.

use ruleoff_schema::At;
use ruleoff_schema::{CommitId, Input, Model, Project, ProjectFiles, SourceRule};
use ruleoff_store::{ClosedModel, ModelOutline, Read, ReadExtent, ReadsColumn, Via};

use super::compiled::CompiledModel;
use super::mart::Mart;
use super::origin::Origin;
use super::query::{CompiledInput, Whose};

pub(super) fn base_reads(project: &Project, model: &Model, origin: &Origin) -> Vec<Read> {
    let read = |relation: &str, extent, via| Read {
        relation: project.stored_name(relation).into(),
        extent,
        via,
        sources: project.source_rule(relation, Some(model)),
        has_own_rule: model.sources.contains_key(relation),
        columns: Vec::new(),
        at: CommitId::NONE,
    };
    let own = |is_one_day| if is_one_day { ReadExtent::OwnDay } else { ReadExtent::OwnDays };
    let Origin::Query(plan) = origin else {
        let is_of_keys = matches!(origin, Origin::Keys(_));
        let extent = if is_of_keys { ReadExtent::Whole } else { own(model.period.is_none() && model.dates.is_none()) };
        return vec![read(&model.from, extent, Via::From)];
    };
    let input = |(place, input): (usize, &CompiledInput)| {
        let Input { from, at, after, members, period, max_age_days, source, .. } = &input.declared;
        let extent = match (&input.relation, &input.whose) {
            (None, _) => ReadExtent::Whole,
            // Only the first input follows the model's `dates` back to a business day.
            (_, Whose::Own) if *at == At::RunDate && after.is_none() && !members => {
                own(period.is_none() && max_age_days.is_none() && (place > 0 || model.dates.is_none()))
            }
            _ => ReadExtent::Elsewhere,
        };
        let usual = Read {
            columns: input.read.iter().map(|heading| heading.name.clone()).collect(),
            ..read(from, extent, Via::Input)
        };
        source.as_ref().map_or(usual.clone(), |only| Read {
            sources: SourceRule::of([only]),
            has_own_rule: true,
            ..usual
        })
    };
    let result = Read { relation: model.stored_as.clone(), ..read("", ReadExtent::Elsewhere, Via::Query) };
    std::iter::once(result).chain(plan.inputs.iter().enumerate().map(input)).collect()
}

/// Of some base reads, the one that gives a model its entities and dates: its `from`, or its query's first input.
pub(crate) fn leading<'r>(reads: impl IntoIterator<Item = &'r Read>) -> Option<&'r Read> {
    reads.into_iter().find(|read| read.via != Via::Query)
}

impl CompiledModel {
    /// The name that the rows of its `from` are kept under.
    pub(crate) fn leading_relation(&self) -> &str {
        leading(&self.base_reads).map_or(&self.from, |read| &read.relation)
    }

    /// What a closing records of it.
    pub(crate) fn as_closed(&self) -> ClosedModel {
        ClosedModel {
            from: self.leading_relation().into(),
            skips_dates: self.dates.is_some()
                || self.since.is_some()
                || self.audience.is_some()
                || !self.has_composites
                || self
                    .plan()
                    .is_some_and(|plan| plan.inputs[0].declared.members || !plan.inputs[0].unless_sent.is_empty()),
        }
    }
}

/// The [`Outliner`](ruleoff_store::Outliner) that a store's upgrade needs.
pub fn outline(files: ProjectFiles, reads_column: Option<ReadsColumn>) -> Vec<ModelOutline> {
    let Ok(mart) = Project::from_files(files).and_then(|project| Mart::compile_as(project, reads_column)) else {
        return Vec::new();
    };
    let outline = |model: &CompiledModel| ModelOutline {
        name: model.stored_as.clone(),
        base_reads: model.base_reads.clone(),
        own_rules: mart.project.models[&model.name].sources.keys().cloned().collect(),
        closed: model.as_closed(),
        definitions: [model.rows_definition, model.definition],
    };
    mart.models.iter().map(outline).collect()
}
