//! The form in which a model's settings go into its fingerprints.
//!
//! A cell is stale when its stored fingerprints are not today's. So each spelling here is part of the store's format: it is
//! written out, and pinned by a test. To change one takes a new format, whose upgrade carries stored fingerprints over.

use ruleoff_schema::At;
use ruleoff_schema::{Date, Dates, Fingerprint, Input, Model, Period, Project, SourceRule};

use super::relation::{BASE_CURRENCY, CALENDAR, ENTITY_TABLES, OWN_EVENTS};

fn optional(value: Option<impl std::fmt::Display>) -> String {
    value.map_or("None".into(), |value| format!("Some({value})"))
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// Which dates a model has cells on.
pub(super) fn of_dates(dates: Option<Dates>, since: Option<Date>) -> String {
    let dates = dates.map(|dates| match dates {
        Dates::BusinessDay => "BusinessDay",
        Dates::MonthEnd => "MonthEnd",
        Dates::QuarterEnd => "QuarterEnd",
        Dates::YearEnd => "YearEnd",
    });
    format!("({}, {})", optional(dates), optional(since.map(|since| format!("Date({})", since.0))))
}

pub(super) fn of_period(period: Option<Period>) -> String {
    optional(period.map(|period| match period {
        Period::Month => "Month",
        Period::Quarter => "Quarter",
        Period::Year => "Year",
        Period::Inception => "Inception",
    }))
}

/// One input of a query.
pub(super) fn of_input(project: &Project, input: &Input) -> String {
    let parts = [
        quoted(&input.name),
        quoted(project.stored_name(&input.from)),
        optional(input.entity.as_ref().map(|entity| quoted(entity))),
        (input.at == At::Previous).to_string(),
        of_period(input.period),
        optional(input.source.as_deref().map(quoted)),
        input.optional.to_string(),
        optional(input.max_age_days),
    ];
    let later = [
        (![At::RunDate, At::Previous].contains(&input.at)).then(|| format!("at {}", input.at.name())),
        input.after.map(|place| format!("after {place}")),
        input.leads.then(|| "leads".into()),
        input.members.then(|| "members".into()),
        input.even_if_null.then(|| "even if null".into()),
    ];
    let unless = input.unless_sent.iter().map(|table| format!("unless {}", table.value));
    format!("({})", Vec::from_iter(parts.into_iter().chain(later.into_iter().flatten()).chain(unless)).join(", "))
}

/// With the settings by which a table's derived columns are worked out, if it has any.
pub(super) fn with_settings(definition: Fingerprint, project: &Project, from: &str) -> Fingerprint {
    let derivation = project.tables.get(from).and_then(|table| project.derivation(table));
    derivation.map_or(definition, |derivation| definition.and(derivation.settings))
}

/// The rules that decide a cell's base rows without showing in them.
pub(super) fn rules(project: &Project, model: &Model, tables: &[&str]) -> Fingerprint {
    let rates = project.source_rule("fx_rates", Some(model));
    let all = tables.iter().map(|table| project.source_rule(table, Some(model)));
    all.fold(entity_rules(project, &rates), |all, rule| all.and_all(&rule.0))
}

/// All in the project's files that decides business days, members and the rates at which those are converted.
pub(crate) fn entity_rules(project: &Project, rates: &SourceRule) -> Fingerprint {
    let is_read = |column: &str| [BASE_CURRENCY, CALENDAR, OWN_EVENTS, "rate", "share"].contains(&column);
    let rules = ENTITY_TABLES.map(|table| (table, project.source_rule(table, None)));
    let all = rules.iter().map(|(table, rule)| (*table, rule)).chain([("fx_rates", rates)]);
    all.fold(Fingerprint::of("rules").and_all(&project.fx_via), |all, (table, rule)| {
        all.and_all(&rule.0).and(project.tables[table].meaning(is_read))
    })
}
