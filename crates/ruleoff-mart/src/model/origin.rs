//! Where the rows of a model come from, and what columns they have.

use std::collections::BTreeSet;

use ruleoff_column::Heading;
use ruleoff_expr::Query;
use ruleoff_schema::{
    EFFECTIVE_DATE, ENTITY_ID, Fingerprint, Input, Kind, Located, Model, Project, ProjectError, Scope, SourceRule,
    Table, Type, suggestion,
};

use super::{CompiledModel, Needs, Slot};
use crate::supply::Stock;

type Result<T> = std::result::Result<T, ProjectError>;

/// Of a composite's rows: the fund that a row is from, and the way down to it. They are null in a fund's own.
pub const MEMBER_ID: &str = "member_id";
pub const MEMBER_PATH: &str = "member_path";
/// Where a cell has rows of other days: each row's own.
pub(crate) const EVENT_DATE: &str = "event_date";
/// With `reclass`: what a row is, and the day whose attributes it bears.
pub(crate) const ENTRY_TYPE: &str = "entry_type";
pub(crate) const ATTRIBUTE_DATE: &str = "attribute_date";
/// In a model from a reference table: whether any cell refers to a row's key. Its one cell a date has this entity.
pub(crate) const IS_HELD: &str = "is_held";
pub(crate) const WHOLE_TABLE: &str = "ALL";

pub(crate) enum Origin {
    /// For a model with a parent, that one's cells.
    Stock(Stock),
    Keys(KeyScope),
    Query(Box<Plan>),
}

pub(crate) struct KeyScope {
    pub wants_held: bool,
    pub wants_all: bool,
    pub referrers: Vec<Referrer>,
}

/// How one model's rows name keys of a reference table: in a column, or by lookups.
pub(crate) struct Referrer {
    pub model: usize,
    pub column: Option<String>,
    pub lookups: Vec<usize>,
    pub needs: Needs,
}

pub(crate) struct Plan {
    pub sql: String,
    pub query: Query,
    pub inputs: Vec<CompiledInput>,
}

pub(crate) struct CompiledInput {
    pub declared: Input,
    /// `None` is a reference table.
    pub stock: Option<Stock>,
    pub whose: Whose,
    pub headings: Vec<Heading>,
    pub key: Vec<Heading>,
}

pub(crate) enum Whose {
    Own,
    Constant(crate::frame::Entity),
    /// A column of the cell's own row in `entities`.
    Attribute(String),
    /// Every entity that a column of an earlier input names.
    Named(usize, String),
}

impl Plan {
    pub fn may_read(&self, column: &str) -> bool {
        self.sql.to_lowercase().contains(column) || self.sql.contains('*')
    }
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

fn key_of(table: &Table) -> Vec<Heading> {
    table.key.iter().filter_map(|name| Some(Heading::new(name, table.column(name)?.ty))).collect()
}

fn add_key(inputs: &mut Vec<Heading>, key: &mut Vec<Heading>, heading: Heading) {
    inputs.extend((!inputs.contains(&heading)).then(|| heading.clone()));
    key.extend((!key.contains(&heading)).then_some(heading));
}

impl From<'_> {
    /// Its stock, its columns but for entity and date, and its key.
    fn rows(self, project: &Project, model: &Model) -> (Stock, Vec<Heading>, Vec<Heading>) {
        let (stock, mut inputs, mut key) = match self {
            From::Model(index, other) => (Stock::Cells(index), other.columns(), other.key.clone()),
            From::Table(table) => {
                let rule = project.source_rule(&table.name, Some(model));
                (Stock::Table { name: table.name.clone(), rule, only: false }, Heading::of_table(table), key_of(table))
            }
        };
        for name in [MEMBER_ID, MEMBER_PATH]
            .into_iter()
            .filter(|name| matches!(self, From::Table(table) if table.column(name).is_none()))
        {
            add_key(&mut inputs, &mut key, Heading::new(name, Type::Text));
        }
        inputs.retain(|input| {
            ![ENTITY_ID, EFFECTIVE_DATE].contains(&input.name.as_str()) && !input.name.starts_with(super::CHECK)
        });
        (stock, inputs, key)
    }

    fn base(self) -> String {
        match self {
            From::Table(table) => table.name.clone(),
            From::Model(_, other) => other.base.clone(),
        }
    }
}

/// With the settings by which a table's derived columns are worked out, if it has any.
fn with_settings(definition: Fingerprint, project: &Project, from: From) -> Fingerprint {
    let derives = matches!(from, From::Table(table) if table.columns.iter().any(|column| column.is_derived));
    if derives { definition.and(format!("{:?}", project.frtb)) } else { definition }
}

/// The rules that decide a supply without showing in it.
fn rules(project: &Project, model: &Model, tables: &[&str]) -> Fingerprint {
    let roster =
        ["entities", "holidays", "composite_members", "fx_rates"].map(|table| project.source_rule(table, None));
    let all = tables.iter().map(|table| project.source_rule(table, Some(model))).chain(roster);
    all.fold(Fingerprint::of("rules"), |all, rule| all.and_all(&rule.0)).and_all(&project.fx_via)
}

impl Start {
    pub fn of(project: &Project, model: &Model, from: From) -> Result<Start> {
        let misplaced = |key: &str, whom: &str| {
            Err(model.from.place.error(format!("`{key}` is for a model that is built from {whom}")))
        };
        let definition = with_settings(Fingerprint::of(&model.from.value), project, from);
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
        let (stock, mut inputs, mut key) = from.rows(project, model);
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
        if let Some(reclass) = &model.reclass {
            for name in &reclass.key {
                let heading = column(&inputs, name, &model.from)?;
                add_key(&mut inputs, &mut key, heading);
            }
            add_key(&mut inputs, &mut key, Heading::new(ENTRY_TYPE, Type::Text));
            inputs.push(Heading::new(ATTRIBUTE_DATE, Type::Date));
        }
        let parent = if let (From::Model(index, _), true) = (from, is_plain && model.since.is_none()) {
            Some(index)
        } else {
            None
        };
        let definition = match is_plain {
            true => definition,
            false => definition.and(format!("{:?}", model.period)).and(rules(project, model, &[&from.base()])),
        };
        Ok(Start { origin: Origin::Stock(stock), base: from.base(), parent, inputs, key, definition })
    }

    fn of_keys(model: &Model, table: &Table, definition: Fingerprint) -> Result<Start> {
        let (key, wants_held) = (key_of(table), model.scope != Some(Scope::All));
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

    /// `froms` are those of the inputs.
    pub fn of_query(
        project: &Project,
        model: &Model,
        declared: &ruleoff_schema::Query,
        froms: &[From],
    ) -> Result<Start> {
        let (mut inputs, mut definition) = (
            Vec::<CompiledInput>::new(),
            Fingerprint::of(declared.sql.split_whitespace().collect::<Vec<_>>().join(" ")),
        );
        for (input, &from) in declared.inputs.iter().zip(froms) {
            let Input { name, entity, previous, period, source, optional, max_age_days, .. } = input;
            let said = format!(
                "{:?}",
                (&name.value, &input.from.value, entity.as_deref(), previous, period, source, optional, max_age_days)
            );
            definition = with_settings(definition, project, from).and(said).and(rules(project, model, &[&from.base()]));
            inputs.push(compile_input(project, model, input, from, &inputs)?);
        }
        let tables = inputs.iter().map(|input| (input.declared.name.value.clone(), input.headings.clone())).collect();
        let query = Query::compile(&declared.sql, tables).map_err(|error| error.at(&declared.sql))?;
        for (nth, heading) in query.columns.iter().enumerate() {
            let is_plain = heading.name.starts_with(char::is_alphabetic)
                && heading.name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
            let is_taken = [ENTITY_ID, EFFECTIVE_DATE].contains(&heading.name.as_str())
                || query.columns[..nth].iter().any(|other| other.name == heading.name);
            if !is_plain || is_taken {
                let error = declared.sql.place.error(format!("a field cannot be called `{}`", heading.name));
                return Err(
                    error.hint("name each column once, with `as`; every row has entity_id and effective_date already")
                );
            }
        }
        let the_query = Located { value: "the query".into(), place: declared.sql.place.clone() };
        let key = declared.key.iter().map(|name| column(&query.columns, name, &the_query)).collect::<Result<_>>()?;
        let (columns, plan) = (query.columns.clone(), Plan { sql: declared.sql.trim().into(), query, inputs });
        Ok(Start {
            origin: Origin::Query(plan.into()),
            base: froms[0].base(),
            parent: None,
            inputs: columns,
            key,
            definition,
        })
    }
}

pub(super) fn column(headings: &[Heading], name: &Located<String>, owner: &Located<String>) -> Result<Heading> {
    headings.iter().find(|heading| heading.name == name.value).cloned().ok_or_else(|| {
        let error = name.place.error(format!("`{}` is no column of {}", name.value, owner.value));
        error.hint(suggestion(name, headings.iter().map(|heading| heading.name.as_str())))
    })
}

fn compile_input(
    project: &Project,
    model: &Model,
    input: &Input,
    from: From,
    earlier: &[CompiledInput],
) -> Result<CompiledInput> {
    let declared = input.clone();
    if let From::Table(table) = from
        && table.kind == Kind::Reference
    {
        if earlier.is_empty()
            || input.entity.is_some()
            || input.previous
            || input.period.is_some()
            || input.source.is_some()
            || input.max_age_days.is_some()
        {
            return Err(input
                .name
                .place
                .error("a reference table comes whole, as of the cell's date")
                .hint("give just `from`, and not as the first input"));
        }
        return Ok(CompiledInput {
            declared,
            stock: None,
            whose: Whose::Own,
            headings: Heading::of_table(table),
            key: key_of(table),
        });
    }
    let (mut stock, mut headings, mut key) = from.rows(project, model);
    match (&input.source, &mut stock) {
        (Some(source), Stock::Table { rule, only, .. }) => (*rule, *only) = (SourceRule(vec![source.clone()]), true),
        (Some(_), Stock::Cells(_)) => return Err(input.name.place.error("`source` is for an input that is a table")),
        (None, _) => {}
    }
    let place = [Heading::new(ENTITY_ID, Type::Text), Heading::new(EFFECTIVE_DATE, Type::Date)];
    key.splice(0..0, place.clone());
    headings.splice(0..0, place);
    headings.extend(
        (!headings.iter().any(|heading| heading.name == EVENT_DATE)).then(|| Heading::new(EVENT_DATE, Type::Date)),
    );
    let whose = match &input.entity {
        None if matches!(from, From::Model(_, other) if other.is_for_whole_table) => {
            Whose::Constant(WHOLE_TABLE.into())
        }
        None => Whose::Own,
        Some(text) => whose(project, text, earlier)?,
    };
    Ok(CompiledInput { declared, stock: Some(stock), whose, headings, key })
}

fn whose(project: &Project, text: &Located<String>, earlier: &[CompiledInput]) -> Result<Whose> {
    if let Some(constant) = text.trim().strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        return Ok(Whose::Constant(constant.replace("''", "'").into()));
    }
    let Some((owner, name)) = text.trim().split_once('.') else { return Ok(Whose::Constant(text.trim().into())) };
    let [owner, name] = [owner, name].map(|value| Located { value: value.to_string(), place: text.place.clone() });
    let index = earlier.iter().position(|input| input.declared.name.value == owner.value && input.stock.is_some());
    let headings = match index {
        Some(index) => earlier[index].headings.clone(),
        None if owner.value == "entity" => Heading::of_table(&project.tables["entities"]),
        None => {
            return Err(text
                .place
                .error(format!("there is no earlier input `{}`", owner.value))
                .hint("write entity.<column>, <input>.<column>, or a constant in single quotes"));
        }
    };
    if column(&headings, &name, &owner)?.ty != Type::Text {
        return Err(text.place.error(format!("`{}` is not text, so it names no entity", text.value)));
    }
    Ok(index.map_or(Whose::Attribute(name.value.clone()), |index| Whose::Named(index, name.value)))
}

/// Tells each model that covers what is held which models' rows refer to its table's keys.
pub(super) fn find_referrers(models: &mut [CompiledModel]) {
    for index in 0..models.len() {
        let model = &models[index];
        if !matches!(&model.origin, Origin::Keys(scope) if scope.wants_held) {
            continue;
        }
        let (mut ways, mut referrers) = (BTreeSet::new(), Vec::new());
        for (at, other) in models
            .iter()
            .enumerate()
            .filter(|(_, other)| other.table_stock().is_some() || other.is_of_keys() && other.base != model.base)
        {
            let key = &model.input_key[0];
            let column = other.inputs.contains(key).then(|| key.name.clone());
            let names_column = |on: &ruleoff_expr::Expression| {
                on.as_slot().is_some_and(|slot| other.slots[slot] == Slot::Input(key.name.clone()))
            };
            let finds = |&lookup: &usize| {
                other.lookups[lookup].table == model.base
                    && other.lookups[lookup].on.first().is_some_and(|on| !names_column(on))
            };
            let lookups: Vec<usize> = (0..other.lookups.len()).filter(finds).collect();
            let mut needs = other.rows_needs.clone();
            needs.inputs.extend(column.clone());
            for &lookup in &lookups {
                needs.add(&other.lookups[lookup].needs);
                needs.looked.entry(lookup).or_default();
            }
            // Models that refer alike count once, so that one more of them makes nothing stale.
            let rows =
                other.filter_definition.and_all(&other.base_sources.0).and(format!("{:?}", (other.dates, other.since)));
            let by_lookup = lookups.iter().map(|&lookup| &other.lookups[lookup]).map(|lookup| {
                lookup
                    .needs
                    .looked
                    .keys()
                    .fold(rows.and(lookup.definition), |way, &used| way.and_all(&other.lookups[used].sources.0))
            });
            let own: Vec<Fingerprint> = column.iter().map(|_| rows).chain(by_lookup).collect();
            if own.into_iter().filter(|way| ways.insert(way.0)).count() > 0 {
                referrers.push(Referrer { model: at, column, lookups, needs });
            }
        }
        let model = &mut models[index];
        (model.rows_definition, model.definition) =
            (model.rows_definition.and_all(&ways), model.definition.and_all(&ways));
        if let Origin::Keys(scope) = &mut model.origin {
            scope.referrers = referrers;
        }
    }
}
