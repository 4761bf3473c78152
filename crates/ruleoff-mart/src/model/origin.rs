//! Where the rows of a model come from, and what columns they have.

use ruleoff_column::Heading;
use ruleoff_schema::is_same_source;
use ruleoff_schema::{
    EFFECTIVE_DATE, ENTITY_ID, Fingerprint, Kind, Located, Model, Project, ProjectError, Scope, Table, Type, suggestion,
};

use super::compiled::{CHECK, CompiledModel};
use super::definition::{of_period, rules, with_settings};
use super::query::Plan;
use super::referrers::KeyScope;
use super::relation::Relation;
use crate::frame::{MEMBER_ID, MEMBER_PATH};

type Result<T> = std::result::Result<T, ProjectError>;

/// Where a cell has rows of other days: each row's own.
pub(crate) const EVENT_DATE: &str = "event_date";
/// Over a period: the first date on which the entity sent this table, or any snapshot.
pub(crate) const INCEPTION_DATE: &str = "inception_date";
/// Of a row from before a change of base currency: the currency that it was sent in, and the rate that it was converted at.
pub(crate) const EARLIER_CURRENCY: &str = "_earlier_currency";
pub(crate) const EARLIER_RATE: &str = "_earlier_rate";
/// Of a member's cell: its share in the composite, and the rate into the composite's currency.
pub(crate) const MEMBER_SHARE: &str = "member_share";
pub(crate) const MEMBER_RATE: &str = "member_rate";
/// With `reclass`: what a row is, and the day whose attributes it bears.
pub(crate) const ENTRY_TYPE: &str = "entry_type";
pub(crate) const ATTRIBUTE_DATE: &str = "attribute_date";
/// In a model from a reference table: whether any cell refers to a row's key. Its one cell a date has this entity.
pub(crate) const IS_HELD: &str = "is_held";
pub(crate) const WHOLE_TABLE: &str = "ALL";

pub(super) const RATE: Type = Type::Decimal { precision: 38, scale: 24 };

pub(crate) enum Origin {
    /// For a model with a parent, that one's cells.
    Relation(Relation),
    Keys(KeyScope),
    Query(Box<Plan>),
}

#[derive(Clone, Copy)]
pub(super) enum From<'a> {
    Table(&'a Table),
    Model(usize, &'a CompiledModel),
}

/// The rows that a model's expressions start from.
pub(super) struct Start {
    pub origin: Origin,
    pub base: String,
    pub parent: Option<usize>,
    pub inputs: Vec<Heading>,
    pub key: Vec<Heading>,
    pub definition: Fingerprint,
}

fn add_key(inputs: &mut Vec<Heading>, key: &mut Vec<Heading>, heading: Heading) {
    inputs.extend((!inputs.contains(&heading)).then(|| heading.clone()));
    key.extend((!key.contains(&heading)).then_some(heading));
}

/// The sources of a table that a model does not read.
pub(super) fn ignored(project: &Project, model: &Model, table: &str) -> Vec<String> {
    let rule = project.source_rule(table, Some(model));
    let is_named = |source: &String| rule.0.iter().any(|entry| is_same_source(&entry.source, source));
    model.ignore_sources.iter().filter(|source| !is_named(source)).cloned().collect()
}

impl From<'_> {
    /// Its relation, its columns but for entity and date, and its key.
    pub fn rows(self, project: &Project, model: &Model) -> (Relation, Vec<Heading>, Vec<Heading>) {
        let (relation, mut inputs, mut key) = match self {
            From::Model(index, other) => (Relation::Cells(index), other.columns(), other.key.clone()),
            From::Table(table) => {
                let [rule, rates] = [&table.name, "fx_rates"].map(|table| project.source_rule(table, Some(model)));
                let without = ignored(project, model, &table.name);
                (
                    Relation::Table { name: table.name.clone(), rule, only: false, without, rates },
                    Heading::of_table(table),
                    Heading::key_of(table),
                )
            }
        };
        for name in [MEMBER_ID, MEMBER_PATH]
            .into_iter()
            .filter(|name| matches!(self, From::Table(table) if table.column(name).is_none()))
        {
            add_key(&mut inputs, &mut key, Heading::new(name, Type::Text));
        }
        inputs.retain(|input| {
            ![ENTITY_ID, EFFECTIVE_DATE].contains(&input.name.as_str()) && !input.name.starts_with(CHECK)
        });
        (relation, inputs, key)
    }

    pub fn base(self) -> String {
        match self {
            From::Table(table) => table.name.clone(),
            From::Model(_, other) => other.base.clone(),
        }
    }
}

impl Start {
    pub fn of(project: &Project, model: &Model, from: From) -> Result<Start> {
        let misplaced = |key: &str, whom: &str| {
            Err(model.from.place.error(format!("`{key}` is for a model that is built from {whom}")))
        };
        let definition = with_settings(Fingerprint::of(project.stored_name(&model.from)), project, &model.from);
        if let From::Table(table) = from
            && table.kind == Kind::Reference
        {
            return if model.period.is_some() {
                misplaced("period", "dated rows")
            } else {
                Start::of_keys(model, table, definition)
            };
        }
        if model.scope.is_some() || model.also.is_some() {
            return misplaced(if model.scope.is_some() { "scope" } else { "also" }, "a reference table");
        }
        let (relation, mut inputs, mut key) = from.rows(project, model);
        let is_plain = model.period.is_none() && model.dates.is_none();
        if !is_plain {
            let date = Heading::new(EVENT_DATE, Type::Date);
            if inputs.iter().any(|input| input.name == EVENT_DATE) {
                return Err(model.from.place.error(format!(
                    "`{}` has an `{EVENT_DATE}` of its own, so it cannot be given `period` or `dates`",
                    model.from.value
                )));
            }
            key.splice(0..0, model.period.map(|_| date.clone()));
            inputs.push(date);
        }
        if model.period.is_some() {
            inputs.extend([Heading::new(EARLIER_CURRENCY, Type::Text), Heading::new(EARLIER_RATE, RATE)]);
            if matches!(from, From::Table(table) if table.column(INCEPTION_DATE).is_none()) {
                inputs.push(Heading::new(INCEPTION_DATE, Type::Date));
            }
        }
        if let Some(reclass) = &model.reclass {
            for name in &reclass.key {
                let heading = column(&inputs, name, &model.from)?;
                add_key(&mut inputs, &mut key, heading);
            }
            add_key(&mut inputs, &mut key, Heading::new(ENTRY_TYPE, Type::Text));
            inputs.push(Heading::new(ATTRIBUTE_DATE, Type::Date));
        }
        // One that looks into another model must wait for that, and so cannot be built in its parent's pass.
        let waits = model.lookups.iter().any(|lookup| !project.tables.contains_key(&lookup.table));
        let parent = if let (From::Model(index, _), true) = (from, is_plain && model.since.is_none() && !waits) {
            Some(index)
        } else {
            None
        };
        let definition = match is_plain {
            true => definition,
            false => definition.and(of_period(model.period)).and(rules(project, model, &[&from.base()])),
        };
        Ok(Start { origin: Origin::Relation(relation), base: from.base(), parent, inputs, key, definition })
    }

    fn of_keys(model: &Model, table: &Table, definition: Fingerprint) -> Result<Start> {
        let (key, wants_held) = (Heading::key_of(table), model.scope != Some(Scope::All));
        if table.column(ENTITY_ID).is_some() {
            let error = model
                .from
                .place
                .error(format!("`{}` has an `{ENTITY_ID}`, which a cell's rows have already", table.name));
            return Err(error.hint("look it up, or name it under [inputs]"));
        }
        if wants_held && !matches!(key[..], [Heading { ty: Type::Text, .. }]) {
            return Err(model
                .from
                .place
                .error("only a table whose key is one text can be held")
                .hint("add `scope = \"all\"`"));
        }
        let scope = KeyScope { wants_held, wants_all: !wants_held || model.also.is_some(), referrers: Vec::new() };
        let (inputs, definition) =
            ([&key[..], &[Heading::new(IS_HELD, Type::Boolean)]].concat(), definition.and(wants_held));
        Ok(Start { origin: Origin::Keys(scope), base: table.name.clone(), parent: None, inputs, key, definition })
    }
}

pub(super) fn column(headings: &[Heading], name: &Located<String>, owner: &Located<String>) -> Result<Heading> {
    headings.iter().find(|heading| heading.name == name.value).cloned().ok_or_else(|| {
        let error = name.place.error(format!("`{}` is no column of {}", name.value, owner.value));
        error.hint(suggestion(name, headings.iter().map(|heading| heading.name.as_str())))
    })
}
