//! What the mart leaves to code that knows more of the business: tables' derived columns, and models' calculations.
//!
//! A calculation stands where a query would. It is given one cell's inputs, and gives the cell's rows. It must be a
//! function of those inputs and of its settings alone, since it is run again, as of earlier commits, to find what is stale
//! and to explain.

use std::collections::BTreeMap;

use ruleoff_column::{Heading, Rows};
use ruleoff_schema::{Date, Project, Table};

use crate::error::MartError;
use crate::step::Step;

#[derive(Clone, Copy)]
pub struct Extension {
    /// Works out the derived columns among those that are wanted of a table, given a way to read its stored ones.
    pub derive: fn(&Project, &Table, &[Heading], ReadStored) -> ruleoff_store::Result<Rows>,
    /// Gives the result's columns, in their declared order.
    pub calculate: fn(&Inputs) -> Calculated<Vec<ruleoff_column::Column>>,
    /// Gives the working of a column in the row that has a key. Its inputs also have each row's file.
    pub explain: fn(&Inputs, &[&str], &str) -> Calculated<Step>,
}

pub type ReadStored<'a> = &'a dyn Fn(&[Heading]) -> ruleoff_store::Result<Rows>;

/// Reads some of an input's rows, as many as fit in memory. A composite's have a `member_path`.
pub type Part<'a> = Box<dyn Fn() -> Calculated<Rows> + Send + Sync + 'a>;

pub struct Inputs<'a> {
    pub calculation: &'a str,
    pub project: &'a Project,
    pub date: Date,
    pub(crate) parts: BTreeMap<&'a str, Vec<Part<'a>>>,
    pub(crate) rate: &'a (dyn Fn(&str, &str) -> Result<f64, String> + Sync),
}

impl<'a> Inputs<'a> {
    pub fn parts(&self, input: &str) -> &[Part<'a>] {
        self.parts.get(input).map_or(&[], Vec::as_slice)
    }

    /// All of an input's rows. One without any has no columns either.
    pub fn rows(&self, input: &str) -> Calculated<Rows> {
        Ok(Rows::joined(self.parts(input).iter().map(|part| part()).collect::<Calculated<_>>()?))
    }

    /// The rate that `fx` would take on the cell's date. The calculation must have `fx_rates` among its inputs.
    pub fn rate(&self, from: &str, to: &str) -> Result<f64, String> {
        (self.rate)(from, to)
    }
}

pub type Calculated<T> = Result<T, Uncalculated>;

pub enum Uncalculated {
    /// Why this cell cannot be computed. Others may be.
    Failed(String),
    Error(MartError),
}

impl From<String> for Uncalculated {
    fn from(failure: String) -> Uncalculated {
        Uncalculated::Failed(failure)
    }
}

impl From<MartError> for Uncalculated {
    fn from(error: MartError) -> Uncalculated {
        Uncalculated::Error(error)
    }
}
