//! Models, as `models/*.toml` declares them. Their expressions are text here; the mart compiles them.

use std::collections::BTreeMap;

use crate::document::{Node, Result, check_name};
use crate::sources::read_rules;
use crate::{Date, Kind, Located, SourceRules, Table, Type, counted, listed, suggestion};

#[derive(Clone, Debug)]
pub struct Model {
    pub name: String,
    /// A table or another model.
    pub from: Located<String>,
    pub filter: Option<Located<String>>,
    pub lookups: Vec<Lookup>,
    pub fields: Vec<Field>,
    /// `None` for a detail model. An empty list gives one row per cell.
    pub group_by: Option<Vec<Located<String>>>,
    /// Rules that replace the project's.
    pub sources: SourceRules,
}

#[derive(Clone, Debug)]
pub struct Lookup {
    pub name: Located<String>,
    pub table: String,
    /// An expression for each column of the table's key.
    pub on: Vec<Located<String>>,
    /// A date expression. `None` is the cell's date.
    pub at: Option<Located<String>>,
    pub optional: bool,
    pub max_age_days: Option<u32>,
    pub source: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: Located<String>,
    pub expr: Located<String>,
    pub ty: Option<Type>,
    pub required: bool,
}

impl Model {
    pub(crate) fn read(name: &str, document: Node, tables: &BTreeMap<String, Table>) -> Result<Model> {
        let keys = document.keys(&["from", "where", "group_by", "lookups", "fields", "sources"])?;
        let lookups = keys.or_default("lookups", Node::entries)?;
        let fields = keys.or_default("fields", Node::entries)?;
        Ok(Model {
            name: name.into(),
            from: keys.require("from", Node::text)?,
            filter: keys.get("where", Node::expression)?,
            lookups: lookups.into_iter().map(|(name, node)| read_lookup(name, node, tables)).collect::<Result<_>>()?,
            fields: fields.into_iter().map(|(name, node)| read_field(name, node)).collect::<Result<_>>()?,
            group_by: keys.get("group_by", Node::names)?,
            sources: keys.or_default("sources", |node| read_rules(node, tables))?,
        })
    }
}

fn read_lookup(name: Located<String>, node: Node, tables: &BTreeMap<String, Table>) -> Result<Lookup> {
    check_name(&name)?;
    let keys = node.keys(&["table", "on", "at", "optional", "max_age_days", "source"])?;
    let table = keys.require("table", Node::text)?;
    let references = || tables.values().filter(|table| table.kind == Kind::Reference);
    let Some(found) = references().find(|reference| reference.name == table.value) else {
        let error = table.place.error(format!("there is no reference table `{}`", table.value));
        return Err(error.hint(suggestion(&table, references().map(|table| table.name.as_str()))));
    };
    let on = keys.require("on", |node| node.items().into_iter().map(Node::expression).collect::<Result<Vec<_>>>())?;
    if on.len() != found.key.len() {
        let message = format!("`on` needs {}, for {}", counted(found.key.len(), "expression"), listed(&found.key));
        return Err(name.place.error(message).hint("list them in the order of the table's key"));
    }
    let mut at = keys.get("at", Node::expression)?.filter(|at| at.trim() != "run_date");
    // As SQL, 2024-01-31 would be two subtractions.
    if let Some(at) = at.as_mut().filter(|at| at.trim().parse::<Date>().is_ok()) {
        at.value = format!("date '{}'", at.trim());
    }
    Ok(Lookup {
        name,
        table: table.value,
        on,
        at,
        optional: keys.or_default("optional", Node::boolean)?,
        max_age_days: keys.get("max_age_days", Node::days)?,
        source: keys.get("source", Node::text)?.map(|source| source.value),
    })
}

fn read_field(name: Located<String>, node: Node) -> Result<Field> {
    check_name(&name)?;
    // A line added at the end of the file lands in its last section, where a `where` would filter nothing.
    if ["from", "where", "group_by"].contains(&name.as_str()) {
        let error = name.place.error(format!("`{}` stands under [fields]", name.value));
        return Err(error.hint("move it to the top of the file, above the first [section]"));
    }
    if !node.is_table() {
        return Ok(Field { name, expr: node.expression()?, ty: None, required: false });
    }
    let keys = node.keys(&["expr", "type", "required"])?;
    Ok(Field {
        name,
        expr: keys.require("expr", Node::expression)?,
        ty: keys.get("type", Node::column_type)?,
        required: keys.or_default("required", Node::boolean)?,
    })
}
