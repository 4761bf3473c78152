//! From a file's columns to tables' rows: by name, through a feed, or through the EagleML map.
//!
//! A mapping lists the inputs that it needs of a file, and says how each table's columns follow from those:
//!
//! ```text
//! inputs                       positions
//! #0 column Shares, decimal    quantity       = #0
//! #1 title As Of, date         effective_date = #1
//! #2 column Value, decimal     market_value   = #2 * 1000
//! ```

pub(crate) mod block;
mod centuries;
pub(crate) mod check;
mod compile;
pub(crate) mod deliver;
mod emptiness;
mod numbering;
mod rows;
mod scope;
mod totals;

use std::sync::Arc;

use ruleoff_column::Column;
use ruleoff_expr::Expression;
use ruleoff_schema::{Duplicates, EFFECTIVE_DATE, ENTITY_ID, Kind, Layout, Mode, Table, Unresolved, is_misspelling};

use crate::format::header::squashed;
use crate::report::Reject;
use crate::rows::identifiers::identifier_column;
use block::{Input, Place};

pub struct Mapping<'a> {
    pub inputs: Vec<Input>,
    pub layout: Layout,
    /// Whether a file may lack any of the inputs.
    is_lenient: bool,
    /// Where columns are taken by their names: all that the table could take from the file.
    takes_by_name: Vec<&'a str>,
    /// Whether a file without records is a cover page, and not an empty batch.
    pub has_cover_pages: bool,
    outputs: Vec<Output<'a>>,
    /// The feed's own `where`, and the checks of the lines that it keeps, each with its name and text.
    filters: Vec<Arc<Expression>>,
    checks: Vec<(String, Expression)>,
}

/// The rows that a file gives to one table.
struct Output<'a> {
    table: &'a Table,
    /// `None` where no one asked for one.
    mode: Option<Mode>,
    /// Gives the mode that a file asks for, over that.
    mode_from: Option<Expression>,
    duplicates: Duplicates,
    unresolved: Unresolved,
    requires: Option<String>,
    /// One row for the file, not one for each line.
    once: bool,
    /// The conditions of `where`, in the order that they are applied.
    filters: Vec<Arc<Expression>>,
    negated: Option<Expression>,
    /// The conditions of `covers`.
    covers: Vec<Arc<Expression>>,
    /// An event table's key, where a feed leaves it out.
    numbered: Option<&'a str>,
    columns: Vec<(String, Value)>,
    /// Those of a feed's columns whose expressions do not say that they may be null.
    meant_to_be_filled: Vec<String>,
}

enum Value {
    Input(usize),
    Computed(Expression),
    /// One row.
    Constant(Column),
}

impl Output<'_> {
    fn value(&self, column: &str) -> Option<&Value> {
        self.columns.iter().find(|(given, _)| given == column).map(|(_, value)| value)
    }

    /// Whether the file gives a column, or identifiers in its place.
    fn gives(&self, column: &str) -> bool {
        let mut instead = self
            .table
            .security_columns()
            .into_iter()
            .filter(|&(name, _)| name == column)
            .flat_map(|(_, identifiers)| identifiers);
        self.value(column).is_some()
            || self.value(&identifier_column(column)).is_some()
            || instead.any(|name| !name.ends_with("_type") && self.value(name).is_some())
    }

    fn lacking(&self) -> Option<&str> {
        required(self.table).find(|name| !self.gives(name) && self.numbered != Some(name))
    }
}

/// The columns that no row can do without.
pub(crate) fn required(table: &Table) -> impl Iterator<Item = &str> {
    let is_required = |name: &str| match name {
        EFFECTIVE_DATE => table.kind != Kind::Reference || table.max_age_days.is_some(),
        _ => {
            table.is_key(name) && table.sequence.first().is_none_or(|counter| counter != name)
                || name == ENTITY_ID && table.kind != Kind::Reference
        }
    };
    let columns = table.columns.iter().filter(|column| column.default.is_none() && !column.optional);
    columns.map(|column| column.name.as_str()).filter(move |name| is_required(name))
}

impl Mapping<'_> {
    pub(crate) fn is_optional(&self, name: &str) -> bool {
        self.is_lenient || self.layout.optional.iter().any(|optional| squashed(optional) == squashed(name))
    }

    /// A column that nothing reads, and whose name is a misspelling of one that the file lacks, would load as nulls in silence.
    pub(crate) fn misspelling(&self, unused: &[String], has: impl Fn(&str) -> bool) -> Option<Reject> {
        let lacking = self.takes_by_name.iter().filter(|name| !has(name));
        let mut pairs = lacking.flat_map(|name| unused.iter().map(move |header| (header, name)));
        let (header, name) = pairs.find(|(header, name)| is_misspelling(&squashed(header), &squashed(name)))?;
        let message = format!("it has a column `{header}` and none `{name}`, which looks like a slip");
        Some(Reject::new(
            message,
            format!("correct the header or, if `{header}` is something else, give `--set {name}=`"),
        ))
    }

    pub(crate) fn uses_windows(&self) -> bool {
        let has_window = |output: &Output| {
            let computed = output
                .columns
                .iter()
                .any(|(_, value)| matches!(value, Value::Computed(expression) if expression.uses.window));
            computed
                || output.negated.as_ref().is_some_and(|negated| negated.uses.window)
                || output.filters.iter().any(|filter| filter.uses.window)
        };
        self.outputs.iter().any(has_window) || self.checks.iter().any(|(_, check)| check.uses.window)
    }

    /// The names of the columns that it reads.
    pub(crate) fn wanted(&self) -> Vec<&str> {
        self.inputs.iter().filter(|input| input.place == Place::Column).map(|input| input.name.as_str()).collect()
    }

    /// The names of those that it reads for some columns of its tables.
    pub(crate) fn wanted_for(&self, is_meant: impl Fn(&Table, &str) -> bool) -> Vec<&str> {
        let of_output = |output: &Output| -> Vec<usize> {
            let values = output.columns.iter().filter(|(name, _)| is_meant(output.table, name));
            let slots = values.flat_map(|(_, value)| match value {
                Value::Input(slot) => std::slice::from_ref(slot),
                Value::Computed(expression) => &expression.slots[..],
                Value::Constant(_) => &[],
            });
            slots.copied().collect()
        };
        self.outputs.iter().flat_map(of_output).map(|slot| self.inputs[slot].name.as_str()).collect()
    }

    /// A table, and a column that it needs and that neither the mapping nor `--set` gives.
    pub(crate) fn lacking(&self) -> Option<(&str, &str)> {
        self.outputs.iter().find_map(|output| Some((output.table.name.as_str(), output.lacking()?)))
    }
}
