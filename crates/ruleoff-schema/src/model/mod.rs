//! Models, as `models/*.toml` declares them. Their expressions are text here; the mart compiles them.

mod calculation;
mod lookup;
mod query;
mod rename;

use std::collections::BTreeMap;

pub use calculation::Calculation;
pub use lookup::Lookup;
pub use query::{Body, Input, Query};
pub use rename::with_model_renamed;

use crate::document::{Node, Result, check_name};
use crate::sources::read_rules;
use crate::{Date, Dates, Located, Period, SourceRules, Table, Type};

#[derive(Clone, Debug)]
pub struct Model {
    pub name: String,
    /// The name that its cells are kept under. It is the model's first name, and stays when the model is renamed.
    pub stored_as: String,
    /// A table or another model. With a query, its first input's.
    pub from: Located<String>,
    pub filter: Option<Located<String>>,
    pub lookups: Vec<Lookup>,
    pub fields: Vec<Field>,
    /// `None` for a detail model. An empty list gives one row per cell.
    pub group_by: Option<Vec<Located<String>>>,
    /// Rules that replace the project's.
    pub sources: SourceRules,
    pub checks: Vec<Check>,
    /// Reporting currencies, in upper case.
    pub currencies: Vec<String>,
    pub dates: Option<Dates>,
    pub since: Option<Date>,
    /// A condition on an entity's row. Other entities have no cell.
    pub entities: Option<Located<String>>,
    /// Whether composites have cells.
    pub composites: bool,
    /// Sources whose batches it reads only where a source rule names them.
    pub ignore_sources: Vec<String>,
    pub period: Option<Period>,
    pub reclass: Option<Reclass>,
    /// For a model from a reference table: which keys it covers, a condition for more, and a report's other day.
    pub scope: Option<Scope>,
    pub also: Option<Located<String>>,
    pub own_rows_at: Option<Date>,
    pub query: Option<Query>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Held,
    All,
}

/// A condition that must hold for each row of a model, or each line of a file.
#[derive(Clone, Debug)]
pub struct Check {
    pub name: Located<String>,
    pub expr: Located<String>,
    pub blocks_close: bool,
}

#[derive(Clone, Debug)]
pub struct Reclass {
    pub key: Vec<Located<String>>,
    pub attributes: Vec<Located<String>>,
    pub amounts: Vec<Located<String>>,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: Located<String>,
    pub expr: Located<String>,
    pub ty: Option<Type>,
    pub required: bool,
    /// It is in the entity's base currency, and gets a twin in each reporting currency.
    pub money: bool,
    /// For a field that Ruleoff wrote: the plainer expression that stands for it in fingerprints and explanations.
    pub known_as: Option<Located<String>>,
}

impl Field {
    pub fn new(name: Located<String>, expr: Located<String>) -> Field {
        Field { name, expr, ty: None, required: false, money: false, known_as: None }
    }
}

impl Model {
    /// Of a model's file, within the project.
    pub fn path_of(name: &str) -> String {
        format!("models/{name}.toml")
    }

    /// Writes a setting's value wherever its SQL has `$` and the setting's name.
    pub(crate) fn fill_in(&mut self, name: &str, value: &str) {
        let of_fields = self
            .fields
            .iter_mut()
            .map(|field| &mut field.expr)
            .chain(self.checks.iter_mut().map(|check| &mut check.expr));
        let sql = self
            .query
            .iter_mut()
            .filter_map(|query| if let Body::Sql(sql) = &mut query.body { Some(sql) } else { None });
        for text in of_fields.chain(&mut self.filter).chain(sql) {
            text.value = text.value.replace(&format!("${name}"), value);
        }
    }

    /// `models` names all of the project's.
    pub(crate) fn read(name: &str, document: Node, tables: &BTreeMap<String, Table>, models: &[&str]) -> Result<Model> {
        let shared = [
            "stored_as",
            "where",
            "group_by",
            "lookups",
            "fields",
            "sources",
            "checks",
            "currencies",
            "dates",
            "since",
            "entities",
            "composites",
            "ignore_sources",
        ];
        let all = document.keys(
            &[&shared[..], &["from", "period", "reclass", "scope", "also", "sql", "key", "inputs", "calculation"]]
                .concat(),
        )?;
        let is_query = all.node("sql").or(all.node("inputs")).is_some();
        let own: &[&str] = match (all.node("calculation"), is_query) {
            (Some(_), _) => &["calculation"],
            (None, true) => &["sql", "key", "inputs"],
            (None, false) => &["from", "period", "reclass", "scope", "also"],
        };
        let keys = document.keys(&[&shared[..], own].concat())?;
        let query = if is_query { Some(Query::read(&keys)?) } else { keys.get("calculation", calculation::read)? };
        let period = keys.get("period", |node| node.choice(&Period::NAMES))?;
        if let Some(node) = keys.node("reclass").filter(|_| period.is_none()) {
            return Err(node
                .place()
                .error("`reclass` moves the balance of a period's earlier days")
                .hint("add a `period`"));
        }
        let lookups = keys.or_default("lookups", Node::entries)?;
        let fields = keys.or_default("fields", Node::entries)?;
        let stored_as = keys.get("stored_as", Node::text)?;
        stored_as.iter().try_for_each(check_name)?;
        Ok(Model {
            name: name.into(),
            stored_as: stored_as.map_or(name.into(), |stored| stored.value),
            from: query
                .as_ref()
                .map_or_else(|| keys.require("from", Node::text), |query| Ok(query.inputs[0].from.clone()))?,
            filter: keys.get("where", Node::expression)?,
            lookups: lookups
                .into_iter()
                .map(|(name, node)| Lookup::read(name, node, tables, models))
                .collect::<Result<_>>()?,
            fields: fields.into_iter().map(|(name, node)| read_field(name, node)).collect::<Result<_>>()?,
            group_by: keys.get("group_by", Node::names)?,
            sources: keys.or_default("sources", |node| read_rules(node, tables))?,
            checks: keys.or_default("checks", read_checks)?,
            currencies: keys
                .or_default("currencies", Node::names)?
                .into_iter()
                .map(read_currency)
                .collect::<Result<_>>()?,
            dates: keys.get("dates", |node| node.choice(&Dates::NAMES))?,
            since: keys.get("since", Node::date)?,
            entities: keys.get("entities", Node::expression)?,
            composites: keys.get("composites", Node::boolean)?.unwrap_or(true),
            ignore_sources: keys.or_default("ignore_sources", |node| {
                Ok(node.names()?.into_iter().map(|source| source.value).collect())
            })?,
            period: period.or(query.as_ref().and_then(|query| query.inputs[0].period)),
            reclass: keys.get("reclass", read_reclass)?,
            scope: keys.get("scope", |node| node.choice(&[("held", Scope::Held), ("all", Scope::All)]))?,
            also: keys.get("also", Node::expression)?,
            own_rows_at: None,
            query,
        })
    }
}

pub(crate) fn plain_check((name, node): (Located<String>, Node)) -> Result<Check> {
    check_name(&name)?;
    Ok(Check { name, expr: node.expression()?, blocks_close: true })
}

fn read_checks(section: Node) -> Result<Vec<Check>> {
    let check = |(name, node): (Located<String>, Node)| {
        if !node.is_table() {
            return plain_check((name, node));
        }
        check_name(&name)?;
        let keys = node.keys(&["expr", "blocks"])?;
        let blocks_close = keys.get("blocks", |node| node.choice(&[("close", true), ("none", false)]))?;
        Ok(Check { name, expr: keys.require("expr", Node::expression)?, blocks_close: blocks_close.unwrap_or(true) })
    };
    section.entries()?.into_iter().map(check).collect()
}

fn read_currency(code: Located<String>) -> Result<String> {
    if code.is_empty() || !code.chars().all(|c| c.is_ascii_alphanumeric()) {
        return Err(code.place.error(format!("`{}` is not a currency's code, such as EUR", code.value)));
    }
    Ok(code.to_uppercase())
}

fn read_reclass(node: Node) -> Result<Reclass> {
    let keys = node.keys(&["key", "attributes", "amounts"])?;
    let [key, attributes, amounts] = ["key", "attributes", "amounts"].map(|name| keys.require(name, Node::names));
    Ok(Reclass { key: key?, attributes: attributes?, amounts: amounts? })
}

fn read_field(name: Located<String>, node: Node) -> Result<Field> {
    check_name(&name)?;
    // A line added at the end of the file lands in its last section, where a `where` would filter nothing.
    if ["from", "where", "group_by"].contains(&name.as_str()) {
        let error = name.place.error(format!("`{}` stands under [fields]", name.value));
        return Err(error.hint("move it to the top of the file, above the first [section]"));
    }
    if !node.is_table() {
        return Ok(Field::new(name, node.expression()?));
    }
    let keys = node.keys(&["expr", "type", "required", "money"])?;
    Ok(Field {
        ty: keys.get("type", Node::column_type)?,
        required: keys.or_default("required", Node::boolean)?,
        money: keys.or_default("money", Node::boolean)?,
        ..Field::new(name, keys.require("expr", Node::expression)?)
    })
}
