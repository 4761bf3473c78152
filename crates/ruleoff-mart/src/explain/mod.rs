//! How a stored value came about. Nothing is kept per value: the field is evaluated again for its one cell, under the
//! project files of the commit that computed it and with the data that its stamp names.

mod origins;
mod query_inputs;
mod trace;

pub(crate) use trace::Tracer;

use crate::step::Step;

use ruleoff_column::Rows;
use ruleoff_schema::{Date, DateRange, ProjectError, listed, suggestion};
use ruleoff_store::Snapshot;
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{MartError, Result};
use crate::frame::is_idle_member;
use crate::model::Mart;
use crate::row_keys::{answers_to, key_headings, spelled_key};
use crate::selection::Selection;
use crate::stale::{State, Survey};

pub struct Question {
    pub model: String,
    pub field: String,
    pub entity: String,
    pub date: Date,
    /// The key's values, comma-separated. Trailing ones that have defaults may be left out.
    pub key: Option<String>,
}

/// How far to follow the rows behind a total.
#[derive(Clone, Debug, Default)]
pub struct Unfolding {
    /// How many of each total's rows to list.
    pub rows: usize,
    /// The rows that are explained in their turn, by their `row_id`.
    pub open: std::collections::BTreeSet<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Explanation {
    pub model: String,
    pub entity_id: String,
    pub effective_date: Date,
    pub key: String,
    pub state: State,
    pub closed: bool,
    pub reason: Option<String>,
    #[serde(flatten)]
    pub step: Step,
}

#[tracing::instrument(level = "debug", skip_all)]
pub fn explain(
    mart: &Mart,
    snapshot: Snapshot,
    question: &Question,
    unfolding: Option<&Unfolding>,
) -> Result<Explanation> {
    let Question { model, field, entity, date, .. } = question;
    let index = mart.model_index(model)?;
    let selection = Selection {
        models: vec![model.clone()],
        entities: [entity.clone()].into(),
        dates: DateRange::day(*date),
        ..Selection::default()
    };
    let mut assessed = None;
    Survey::new(mart, snapshot.clone())?.each_day(&selection, |day| {
        assessed = day.cell(index, entity).cloned();
        Ok(())
    })?;
    let Some((cell, built)) = assessed.as_ref().and_then(|cell| Some((cell, cell.built()?))) else {
        let why = assessed.and_then(|cell| cell.reason()).map(|reason| format!(": {reason}")).unwrap_or_default();
        return Err(MartError::refused(
            format!("{model} is not built for {entity} on {date}{why}"),
            "`ruleoff status` shows what is built, and `ruleoff build` builds the rest",
        ));
    };
    if built.layout.column(field).is_none() {
        let known = built.layout.fields.iter().map(|field| field.name.as_str());
        return Err(ProjectError::new(format!("this cell of {model} has no field `{field}`"))
            .hint(suggestion(field, known))
            .into());
    }
    let keys = snapshot.store().read_cells(&[built], &key_headings(built))?;
    let row = find_row(mart, index, &keys, question.key.as_deref())?;
    let tracer = trace::Tracer::new(&snapshot, mart.extension, entity, *date).unfolding(unfolding);
    let mut step = tracer.stored(snapshot.commit(), &mart.models[index].stored_as, field, &spelled_key(&keys, row))?;
    add_load_reasons(&snapshot, &mut step)?;
    Ok(Explanation {
        model: model.clone(),
        entity_id: entity.clone(),
        effective_date: *date,
        key: keys
            .describe(row, keys.iter().map(|(heading, _)| &heading.name).filter(|name| !is_idle_member(name, &keys))),
        state: cell.state,
        closed: cell.closed,
        reason: cell.reason(),
        step,
    })
}

fn add_load_reasons(snapshot: &Snapshot, step: &mut Step) -> Result<()> {
    let commit = step
        .commit_id
        .filter(|_| step.source.is_some())
        .map(|commit| snapshot.earlier(commit).last_commit())
        .transpose()?;
    step.load_reason = commit.flatten().and_then(|commit| commit.reason);
    step.inputs.iter_mut().try_for_each(|input| add_load_reasons(snapshot, input))
}

fn find_row(mart: &Mart, model: usize, keys: &Rows, wanted: Option<&str>) -> Result<usize> {
    let found = match wanted {
        None if keys.len() == 1 => Some(0),
        wanted => {
            (0..keys.len()).find(|&row| answers_to(mart, &mart.models[model], keys, row, wanted.unwrap_or_default()))
        }
    };
    found.ok_or_else(|| {
        let known =
            listed((0..keys.len()).map(|row| format!("`{}`", spelled_key(keys, row).join(",").trim_end_matches(','))));
        let hint = if keys.is_empty() {
            "the cell has no rows".into()
        } else {
            format!("name a row by its key: {known}. Give it as --key KEY")
        };
        MartError::refused(
            wanted.map_or("which row is meant?".into(), |key| format!("the cell has no row with the key `{key}`")),
            hint,
        )
    })
}
