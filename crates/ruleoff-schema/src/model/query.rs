//! Models that name their inputs and give one query.

use crate::document::{Keys, Node, Result, check_name};
use crate::{Located, Period};

#[derive(Clone, Debug)]
pub struct Query {
    pub sql: Located<String>,
    pub key: Vec<Located<String>>,
    /// There is a cell wherever the first has one.
    pub inputs: Vec<Input>,
}

#[derive(Clone, Debug)]
pub struct Input {
    pub name: Located<String>,
    /// A table or a model.
    pub from: Located<String>,
    /// `None` is the cell's own.
    pub entity: Option<Located<String>>,
    /// The latest date before the cell's.
    pub previous: bool,
    pub period: Option<Period>,
    pub source: Option<String>,
    pub optional: bool,
    pub max_age_days: Option<u32>,
}

impl Query {
    pub(super) fn read(keys: &Keys) -> Result<Query> {
        let inputs = keys.require("inputs", Node::entries)?;
        let query = Query {
            sql: keys.require("sql", Node::text)?,
            key: keys.require("key", Node::names)?,
            inputs: inputs.into_iter().map(|(name, node)| read_input(name, node)).collect::<Result<_>>()?,
        };
        match query.inputs.first() {
            None => Err(query.sql.place.error("the query has no inputs").hint("name one under [inputs]")),
            Some(first)
                if first.entity.is_some() || first.previous || first.optional || first.max_age_days.is_some() =>
            {
                let error = first
                    .name
                    .place
                    .error("the first input says where the model has cells, so it is the cell's own entity and date");
                Err(error.hint("put it after one without `entity`, `at`, `optional` or `max_age_days`"))
            }
            Some(_) => Ok(query),
        }
    }
}

fn read_input(name: Located<String>, node: Node) -> Result<Input> {
    check_name(&name)?;
    let keys = node.keys(&["from", "entity", "at", "period", "source", "optional", "max_age_days"])?;
    let input = Input {
        name,
        from: keys.require("from", Node::text)?,
        entity: keys.get("entity", Node::text)?,
        previous: keys.or_default("at", |node| node.choice(&[("run_date", false), ("previous", true)]))?,
        period: keys.get("period", |node| node.choice(&Period::NAMES))?,
        source: keys.get("source", Node::text)?.map(|source| source.value),
        optional: keys.or_default("optional", Node::boolean)?,
        max_age_days: keys.get("max_age_days", Node::days)?,
    };
    if input.period.is_some() && (input.previous || input.max_age_days.is_some()) {
        return Err(input
            .name
            .place
            .error("an input with a `period` has all its dates, so it takes neither `at` nor `max_age_days`"));
    }
    Ok(input)
}
