//! The source, file and commit that an input came from.

use std::cell::RefCell;

use ruleoff_column::{Column, Exact, Heading, NO_ROW};
use ruleoff_expr::Failure;
use ruleoff_schema::{CommitId, Date, DateRange, EFFECTIVE_DATE, ENTITY_ID, Table, Type};
use ruleoff_store::{COMMIT, FILE, Origin};

use super::Step;
use crate::error::Result;
use crate::evaluate::{Found, Level, Observer};
use crate::model::Slot;
use crate::references::Quote;
use crate::warehouse::{Piece, SENT_BY, Warehouse};

/// A slot's name, and its value in one row.
pub(super) fn valued(level: &Level, row: usize, slot: &Slot) -> Step {
    let model = level.lookups.model;
    let (name, ty) = match slot {
        Slot::Entity => (ENTITY_ID.into(), Some(Type::Text)),
        Slot::Date => (EFFECTIVE_DATE.into(), Some(Type::Date)),
        Slot::Input(name) => {
            (name.clone(), model.inputs.iter().find(|input| input.name == *name).map(|input| input.ty))
        }
        Slot::Field(index) => (model.fields[*index].heading.name.clone(), Some(model.fields[*index].heading.ty)),
        Slot::Looked(index, column) => {
            (format!("{}.{column}", model.lookups[*index].name), level.lookups.type_of(*index, column))
        }
    };
    let value = level.slot(slot, Some(&[row as u32])).ok().zip(ty).and_then(|(column, ty)| column.spelled(0, ty));
    Step { name, value, ..Step::default() }
}

fn with_origin(step: Step, origin: Origin) -> Step {
    Step {
        source: Some(origin.source),
        in_effect: Some(origin.span.to_string()),
        file: origin.file,
        reason: origin.reason,
        commit_id: Some(origin.commit),
        ..step
    }
}

pub(super) fn of_lookup(level: &Level, row: usize, index: usize, column: &str, step: Step) -> Step {
    let lookups = level.lookups;
    let Some((found, (timeline, spans))) =
        level.found(index).ok().and_then(|found| Some((found, lookups.source_of(index, column, found).ok()?)))
    else {
        return step;
    };
    let on = found.date(row).map(|date| format!(" on {date}")).unwrap_or_default();
    let place = format!("{} for {}{on}", lookups.model.lookups[index].table, lookups.describe_key(index, found, row));
    match timeline.origin(column, spans[row]) {
        Some(origin) => with_origin(Step { detail: Some(place), ..step }, origin),
        None if spans[row] == NO_ROW => Step { detail: Some(format!("not found in {place}")), ..step },
        None if lookups.model.lookups[index].relation.is_some() => {
            let (rows, span) = (timeline.rows(), spans[row] as usize);
            let text = |name| rows.get(name)?.text(span).filter(|text| !text.is_empty()).map(String::from);
            let commit_id = rows.get(COMMIT).and_then(|commits| commits.integer(span)).map(CommitId);
            Step { detail: Some(place), source: text(SENT_BY), commit_id, ..step }
        }
        None if step.value.is_some() => {
            Step { detail: Some(format!("the default, as no source gives it in {place}")), ..step }
        }
        None => Step { detail: Some(format!("no source gives it in {place}")), ..step },
    }
}

/// Walks back through a batch's versions to the one that brought a row's value. `key` is the table's own.
pub(super) fn of_batch(
    then: &Warehouse,
    table: &Table,
    (piece, source): (&Piece, &str),
    column: &str,
    key: &[String],
    step: Step,
) -> Result<Step> {
    let mut step = Step { detail: Some(table.name.clone()), source: Some(source.into()), ..step };
    let (derivation, then) = (then.mart.project.derivation(table), &then.head);
    let is_derived = table.column(column).is_some_and(|column| column.is_derived);
    let column = derivation.filter(|_| is_derived).map_or(column, |derivation| derivation.from);
    let mut headings = Heading::of_table(table);
    headings.retain(|heading| table.is_key(&heading.name) || heading.name == column);
    headings.push(Heading::new(FILE, Type::Text));
    let date = piece.member.as_ref().map_or(piece.date, |member| member.sent_for);
    let versions = then.batch_days(&table.name, DateRange::day(date))?.remove(&date).unwrap_or_default().changes()?;
    let mut sent = None;
    for (_, commit, batch) in
        versions.into_iter().rev().filter(|(key, ..)| key.entity == piece.entity && *key.source == *source)
    {
        let rows = then.store().read(&batch.iter().flat_map(|batch| &batch.rows).collect::<Vec<_>>(), &headings)?;
        let spelled =
            |row: usize, name: &str| rows.entry(name).and_then(|(heading, values)| values.spelled(row, heading.ty));
        let has_key = |&row: &usize| {
            table.key.iter().zip(key).all(|(name, part)| spelled(row, name).unwrap_or_default() == *part)
        };
        match (0..rows.len())
            .find(has_key)
            .filter(|&row| *sent.get_or_insert(spelled(row, column)) == spelled(row, column))
        {
            Some(row) => (step.file, step.commit_id) = (spelled(row, FILE), Some(commit)),
            None => break,
        }
    }
    if let Some((member, sent)) = piece.member.as_ref().zip(sent.flatten()) {
        let shown = |number: &Exact| Column::exact(number.clone(), None).shown(0, Type::DECIMAL);
        let over = member.rate.over.as_ref().map(|over| format!(" / {}", shown(over))).unwrap_or_default();
        let (share, rate) = (shown(&member.share), shown(&member.rate.times));
        let carried = if date == piece.date { String::new() } else { format!(" on {date}, its last business day") };
        step.detail = Some(format!(
            "{sent} in {} of the member {}{carried}, whose share is {share} and rate {rate}{over}",
            table.name, member.path
        ));
    }
    Ok(step)
}

/// Notes the rates that an evaluation used, with the rows that used each and whether those are groups.
#[derive(Default)]
pub(super) struct Rates(RefCell<Vec<(bool, Vec<u32>, Quote)>>);

impl Rates {
    pub fn clear(&self) {
        self.0.borrow_mut().clear();
    }

    /// The rows of `fx_rates` that one row used, or the `members` of one group did.
    pub fn steps(&self, is_group: bool, row: usize, members: &[usize]) -> Vec<Step> {
        let used = self.0.take().into_iter().filter(|(by_groups, rows, _)| {
            rows.iter().any(|&user| {
                if *by_groups == is_group { user as usize == row } else { members.contains(&(user as usize)) }
            })
        });
        let leg = |quote: &Quote, span: u32| {
            let shown = |name| quote.timeline.rows().shown(span as usize, name);
            let name = format!("rate from {} to {}", shown("from_currency"), shown("to_currency"));
            let step = Step { name, value: Some(shown("rate")), detail: Some("fx_rates".into()), ..Step::default() };
            match quote.timeline.origin("rate", span) {
                Some(origin) => with_origin(step, origin),
                None => step,
            }
        };
        used.flat_map(|(_, _, quote)| quote.legs.iter().map(|&span| leg(&quote, span)).collect::<Vec<_>>()).collect()
    }
}

impl Observer for Rates {
    fn looked_up(&self, _: &Level, _: usize, _: &Found, _: Option<&str>, _: Option<&[u32]>) {}

    fn converted(
        &self,
        level: &Level,
        _: (&str, &str, Date),
        quote: &std::result::Result<Quote, Failure>,
        rows: &dyn Fn() -> Vec<u32>,
    ) {
        self.0.borrow_mut().extend(quote.iter().map(|quote| (level.members.is_some(), rows(), quote.clone())));
    }
}
