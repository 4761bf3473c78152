//! Models that name their inputs and give one query, or name a calculation.

use crate::calendar::At;
use crate::document::{Keys, Node, Result, check_name};
use crate::{Located, Period};

#[derive(Clone, Debug)]
pub enum Body {
    Sql(Located<String>),
    Calculation(super::Calculation),
}

#[derive(Clone, Debug)]
pub struct Query {
    pub body: Body,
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
    pub at: At,
    /// All dates after that of this earlier input, by its place.
    pub after: Option<usize>,
    /// The model has cells wherever it has rows, too.
    pub leads: bool,
    /// A composite's members' cells, in place of its own.
    pub members: bool,
    /// It is empty for an entity that has ever sent one of these tables.
    pub unless_sent: Vec<Located<String>>,
    /// Where `entity` is null it is empty, and the cell is still there.
    pub even_if_null: bool,
    pub period: Option<Period>,
    pub source: Option<String>,
    pub optional: bool,
    pub max_age_days: Option<u32>,
}

impl Query {
    pub(super) fn read(keys: &Keys) -> Result<Query> {
        let (inputs, sql) = (keys.require("inputs", read_inputs)?, keys.require("sql", Node::text)?);
        let query = Query { body: Body::Sql(sql.clone()), key: keys.require("key", Node::names)?, inputs };
        match query.inputs.first() {
            None => Err(sql.place.error("the query has no inputs").hint("name one under [inputs]")),
            Some(first) if !first.is_of_the_cell() || first.optional => {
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

impl Input {
    /// Whether it is of the cell's own entity, and of its date or a period through that.
    pub fn is_of_the_cell(&self) -> bool {
        self.entity.is_none() && self.at == At::RunDate && self.after.is_none() && self.max_age_days.is_none()
    }
}

pub(super) fn read_inputs(section: Node) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for (name, node) in section.entries()? {
        inputs.push(read_input(name, node, &inputs)?);
    }
    Ok(inputs)
}

fn read_input(name: Located<String>, node: Node, earlier: &[Input]) -> Result<Input> {
    check_name(&name)?;
    let keys = node.keys(&[
        "from",
        "entity",
        "at",
        "after",
        "period",
        "source",
        "optional",
        "max_age_days",
        "leads",
        "members",
        "unless_sent",
        "even_if_null",
    ])?;
    let place_of = |node: Node| {
        let named = node.text()?;
        let place = earlier
            .iter()
            .position(|input| input.name.value == named.value && input.period.is_none() && input.after.is_none());
        place.ok_or_else(|| named.place.error(format!("there is no earlier input `{}` of one date", named.value)))
    };
    let input = Input {
        name,
        from: keys.require("from", Node::text)?,
        entity: keys.get("entity", Node::text)?,
        at: keys.or_default("at", |node| node.choice(&At::NAMES))?,
        after: keys.get("after", place_of)?,
        period: keys.get("period", |node| node.choice(&Period::NAMES))?,
        source: keys.get("source", Node::text)?.map(|source| source.value),
        optional: keys.or_default("optional", Node::boolean)?,
        max_age_days: keys.get("max_age_days", Node::days)?,
        leads: keys.or_default("leads", Node::boolean)?,
        members: keys.or_default("members", Node::boolean)?,
        unless_sent: keys.or_default("unless_sent", Node::names)?,
        even_if_null: keys.or_default("even_if_null", Node::boolean)?,
    };
    let has_one_date = input.at != At::RunDate || input.max_age_days.is_some();
    let fault = match input {
        Input { period: Some(_), .. } if has_one_date => {
            "an input with a `period` has all its dates, so it takes neither `at` nor `max_age_days`"
        }
        Input { after: Some(_), .. } if has_one_date || input.period.is_some() => {
            "an input with `after` takes no `at`, `max_age_days` or `period`"
        }
        Input { max_age_days: Some(_), at, .. } if ![At::RunDate, At::Previous].contains(&at) => {
            "`max_age_days` goes with no other `at` than `previous`"
        }
        Input { leads: true, .. } if !input.is_of_the_cell() || input.period.is_some() => {
            "an input that `leads` is of the cell's own entity and date"
        }
        Input { members: true, .. } if !earlier.is_empty() || input.period.is_some() => {
            "`members` is for the first input, without a `period`"
        }
        _ => return Ok(input),
    };
    Err(input.name.place.error(fault))
}
