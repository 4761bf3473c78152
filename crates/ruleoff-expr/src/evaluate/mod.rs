//! Evaluates an expression's tree, a column at a time.

mod aggregate;
mod choice;
mod fx;
mod nulls;
mod running;
mod window;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use ruleoff_column::{Column, Groups, Misfit, QUOTIENT_SCALE, SortKeys};
use ruleoff_schema::{Date, Type};
use std::sync::Arc;

pub use fx::Rate;
pub(crate) use fx::convert_all;
pub use running::{Steps, Subtotals};

use crate::node::Aggregate;
use crate::node::{Arguments, Node};
use crate::plain_message;

/// Why rows could not be evaluated.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Failure(pub String);

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Failure {
        Failure(plain_message(&error))
    }
}

impl From<ruleoff_column::NoSuchColumn> for Failure {
    fn from(error: ruleoff_column::NoSuchColumn) -> Failure {
        Failure(error.to_string())
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Failure {
        DataFusionError::from(error).into()
    }
}

type Result<T> = std::result::Result<T, Failure>;

/// The rows that an expression is evaluated over.
pub trait Scope {
    fn row_count(&self) -> usize;

    /// The values of a slot, in the given rows or in all.
    fn column(&self, slot: usize, rows: Option<&[u32]>) -> Result<Column>;

    /// Names a row for a message.
    fn describe(&self, row: usize) -> String;

    /// The rows that a window function sees together.
    fn cells(&self) -> &Groups;

    /// Where each row stands for a group: the rows that aggregates take, and the group of each.
    fn members(&self) -> Option<(&dyn Scope, &Groups)> {
        None
    }

    /// Where each row stands for many that have been totalled already: those totals.
    fn subtotals(&self, _aggregate: &Aggregate) -> Option<Subtotals> {
        None
    }

    /// Whether a slot can be asked for in rows that do not need it, at no cost and with no effect.
    fn has_slots_at_hand(&self) -> bool {
        false
    }

    /// The rate between two different currencies, on a date or else on the scope's own. `rows` lists those that use it.
    fn rate(&self, _from: &str, _to: &str, _date: Option<Date>, _rows: &dyn Fn() -> Vec<u32>) -> Result<Rate> {
        Err(Failure("fx() is for models only".into()))
    }
}

/// What an expression needs of its scope, beside slots.
#[derive(Clone, Copy, Debug, Default)]
pub struct Uses {
    pub aggregate: bool,
    pub window: bool,
    pub fx: bool,
    /// `fx` with a date of its own.
    pub dated_fx: bool,
}

pub struct Expression {
    pub(crate) root: Node,
    /// The type of what the tree gives, before it is brought to `ty`.
    pub(crate) own: Type,
    pub ty: Type,
    pub slots: Vec<usize>,
    pub uses: Uses,
    /// Those that take the members of groups.
    pub aggregates: Vec<Arc<Aggregate>>,
}

impl Expression {
    /// The slot, if the expression is just a name.
    pub fn as_slot(&self) -> Option<usize> {
        match self.root {
            Node::Slot(slot) => Some(slot),
            _ => None,
        }
    }

    /// Whether bringing the result to the expression's type leaves every value as it is.
    pub fn is_lossless(&self) -> bool {
        self.ty.holds(self.own)
    }

    /// A value per row, rounded once to the expression's type.
    pub fn evaluate(&self, scope: &dyn Scope) -> Result<Column> {
        let at = Selection { scope, rows: None };
        self.unrounded(scope, None)?.fit(self.own, self.ty).map_err(|misfit| at.misfit(&misfit))
    }

    /// The values in some rows. Only a quotient in the last step has been rounded, and to the expression's type.
    pub fn unrounded(&self, scope: &dyn Scope, rows: Option<&[u32]>) -> Result<Column> {
        Selection { scope, rows }.last_step(&self.root, self.ty.digits().map(|(_, scale)| scale.into()))
    }

    /// Brings unrounded values to the expression's type. Those that do not fit become null and are listed.
    pub fn fitted(&self, unrounded: &Column) -> (Column, Vec<Misfit>) {
        unrounded.fitted(self.own, self.ty)
    }
}

/// Some or all rows of a scope.
#[derive(Clone, Copy)]
struct Selection<'a> {
    scope: &'a dyn Scope,
    rows: Option<&'a [u32]>,
}

impl Selection<'_> {
    fn len(self) -> usize {
        self.rows.map_or(self.scope.row_count(), <[u32]>::len)
    }

    fn row(self, index: usize) -> u32 {
        self.rows.map_or(index as u32, |rows| rows[index])
    }

    fn describe(self, index: usize) -> String {
        self.scope.describe(self.row(index) as usize)
    }

    fn misfit(self, misfit: &Misfit) -> Failure {
        Failure(format!("{misfit}, for {}", self.describe(misfit.row)))
    }

    /// Picks this selection's rows from a column that has all of the scope's.
    fn pick(self, column: Column) -> Column {
        self.rows.map_or_else(|| column.clone(), |rows| column.take(rows))
    }

    /// Evaluates at some positions of this selection, given in rising order.
    fn part(self, positions: &[u32], node: &Node, scale: Option<u32>) -> Result<Column> {
        if positions.len() == self.len() {
            return self.last_step(node, scale);
        }
        let rows: Vec<u32> = positions.iter().map(|&position| self.row(position as usize)).collect();
        Selection { rows: Some(&rows), ..self }.last_step(node, scale)
    }

    fn value(self, node: &Node) -> Result<Column> {
        self.last_step(node, None)
    }

    /// With `scale`, the result is about to be rounded to it, so a quotient goes straight there and is rounded once.
    fn last_step(self, node: &Node, scale: Option<u32>) -> Result<Column> {
        Ok(match node {
            Node::Slot(slot) => self.scope.column(*slot, self.rows)?,
            Node::Constant(value) => value.repeated(0, self.len()),
            Node::Arithmetic(operator, sides) => {
                operator.apply(&self.value(&sides[0])?, &self.value(&sides[1])?, scale.unwrap_or(QUOTIENT_SCALE))
            }
            Node::Compare(test, sides) => {
                let (left, right) = (self.value(&sides[0])?, self.value(&sides[1])?);
                let (a, b) =
                    left.as_exact().zip(right.as_exact()).ok_or(Failure("only numbers can be compared so".into()))?;
                Column::from_truths(&a.compare(b, test), NullBuffer::union(left.nulls(), right.nulls()))
            }
            Node::Differs(wanted, sides) => {
                let differs = self.value(&sides[0])?.differs(Type::DECIMAL, &self.value(&sides[1])?);
                Column::from_truths(&if *wanted { differs } else { !&differs }, None)
            }
            Node::Round(decimals, inner) => {
                let value = self.value(inner)?;
                value.as_exact().map_or_else(
                    || value.clone(),
                    |exact| Column::exact(exact.rounded(*decimals), value.nulls().cloned()),
                )
            }
            Node::Convert(ty, inner) => {
                self.value(inner)?.fit(Type::DECIMAL, *ty).map_err(|misfit| self.misfit(&misfit))?
            }
            Node::IsNull(..) => Column::from_truths(&self.truths(node)?, None),
            // With one choice between values that are at hand, nothing is gained by parting the rows.
            Node::Case(ty, branches, otherwise)
                if branches.len() == 1
                    && self.scope.has_slots_at_hand()
                    && branches[0].1.is_leaf()
                    && otherwise.is_leaf() =>
            {
                self.value(&branches[0].1)?.chosen(*ty, &self.truths(&branches[0].0)?, &self.value(otherwise)?)
            }
            Node::Case(ty, branches, otherwise) => self.case(*ty, branches, otherwise, scale)?,
            Node::Coalesce(ty, alternatives) => self.coalesce(*ty, alternatives, scale)?,
            Node::Fx(no_rate, arguments) => fx::convert(self, *no_rate, arguments, scale)?,
            Node::Error(ty, _) if self.len() == 0 => Column::all_null(*ty, 0),
            Node::Error(_, message) => {
                let message = self.part(&[0], message, None)?;
                return Err(Failure(format!("{}: {}", self.describe(0), message.text(0).unwrap_or("error"))));
            }
            Node::Library(arguments, function) => {
                let mut columns = self.values(&arguments.nodes)?;
                // A function of one text is worked out once per distinct string.
                let distinct = matches!(&columns[..], [only] if only.as_text().is_some())
                    .then(|| SortKeys::of(self.len(), &columns).groups());
                if let Some(distinct) = &distinct {
                    columns[0] = columns[0].take(&distinct.first_rows);
                }
                let batch = arguments.batch(&columns, columns[0].len())?;
                let results = Column::from_arrow(&function.evaluate(&batch)?.into_array(batch.num_rows())?)?;
                distinct.map_or_else(|| results.clone(), |distinct| results.take(&distinct.ids))
            }
            Node::Aggregate(aggregate) => {
                let (members, groups) = self.scope.members().ok_or(Failure("an aggregate needs `group_by`".into()))?;
                self.pick(aggregate::by_group(aggregate, members, groups, self.rows)?)
            }
            Node::Window(window) => window::over(window, self)?,
        })
    }

    /// Where a condition holds.
    fn truths(self, condition: &Node) -> Result<BooleanBuffer> {
        let Node::IsNull(wanted, inner) = condition else { return Ok(self.value(condition)?.truths()) };
        let valid = self
            .value(inner)?
            .nulls()
            .map_or_else(|| BooleanBuffer::new_set(self.len()), |nulls| nulls.inner().clone());
        Ok(if *wanted { !&valid } else { valid })
    }

    fn values(self, nodes: &[Node]) -> Result<Vec<Column>> {
        nodes.iter().map(|node| self.value(node)).collect()
    }
}

impl Arguments {
    fn batch(&self, columns: &[Column], len: usize) -> Result<RecordBatch> {
        let arrays = columns.iter().zip(self.schema.fields()).map(|(column, field)| column.to_arrow(field.data_type()));
        let arrays = arrays.collect::<std::result::Result<_, _>>()?;
        Ok(RecordBatch::try_new_with_options(
            self.schema.clone(),
            arrays,
            &RecordBatchOptions::new().with_row_count(Some(len)),
        )?)
    }
}

impl Node {
    pub(crate) fn values(&self, scope: &dyn Scope) -> Result<Column> {
        Selection { scope, rows: None }.value(self)
    }
}

impl Aggregate {
    pub(crate) fn by(&self, scope: &dyn Scope, groups: &Groups) -> Result<Column> {
        aggregate::by_group(self, scope, groups, None)
    }
}
