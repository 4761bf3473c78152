//! The tree that an expression of a model or feed is lowered to.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::WindowExpr;
use ruleoff_column::{Column, Direction};
use ruleoff_schema::Type;

use crate::MixedNulls;
use crate::functions::Operator;

pub enum Node {
    /// A column that the scope supplies.
    Slot(usize),
    /// One row.
    Constant(Column),
    Arithmetic(Operator, Box<[Node; 2]>),
    /// Of two exact values, or two dates.
    Compare(fn(Ordering) -> bool, Box<[Node; 2]>),
    /// Of the same: `is distinct from`, or with `false` its opposite.
    Differs(bool, Box<[Node; 2]>),
    Round(u32, Box<Node>),
    /// From one type of number to another.
    Convert(Type, Box<Node>),
    IsNull(bool, Box<Node>),
    /// Each row takes the result of its first true condition, and else the last node. A result is computed only for the
    /// rows that take it.
    Case(Type, Vec<(Node, Node)>, Box<Node>),
    Coalesce(Type, Vec<Node>),
    /// Amount, from, to, and perhaps a date.
    Fx(NoRate, Vec<Node>),
    /// Fails with this text, if any row comes to it.
    Error(Type, Box<Node>),
    Library(Arguments, Arc<dyn PhysicalExpr>),
    Aggregate(Arc<Aggregate>),
    Window(Box<Window>),
}

/// What a conversion does where it has no rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NoRate {
    Fails,
    GivesNull,
}

impl NoRate {
    pub fn function(self) -> &'static str {
        match self {
            NoRate::Fails => "fx",
            NoRate::GivesNull => "try_fx",
        }
    }
}

/// What we compute for DataFusion, and the Arrow types that it expects them in.
pub struct Arguments {
    pub nodes: Vec<Node>,
    pub schema: SchemaRef,
}

pub struct Aggregate {
    pub(crate) function: AggregateFunction,
    pub(crate) filter: Option<Node>,
    pub(crate) order: Vec<(Node, Direction)>,
    /// What a sum or product is taken of.
    pub(crate) term: Option<Node>,
    /// Whether the term may be null in some rows of a group only.
    pub(crate) mixed_nulls: MixedNulls,
    /// Of the rows with one value, only the first is taken.
    pub(crate) keeps_firsts: bool,
    /// Whether its value over more rows follows exactly from its state over fewer, whatever the scope's date.
    pub can_run_on: bool,
    /// Those that it reads.
    pub slots: Vec<usize>,
}

pub enum AggregateFunction {
    /// Of the term.
    Sum,
    Product,
    Count(Node),
    CountDistinct(Node),
    /// Doubles, as a list in the order of the rows.
    Gather(Node),
    /// The least or greatest.
    Extreme(Ordering, Node),
    Library(Arguments, Box<AggregateFunctionExpr>),
}

pub struct Window {
    pub partition: Vec<Node>,
    pub frame: Frame,
}

pub enum Frame {
    /// All rows of the partition.
    Whole(Box<Aggregate>),
    Ordered(Vec<(Node, Direction)>, WindowFunction),
}

pub enum WindowFunction {
    /// Over the rows from the partition's first to this one.
    Running(Box<Aggregate>, Ties),
    /// `row_number` or `rank`.
    Place(Ties),
    DenseRank,
    /// The value of the row that is so many later, or else the default.
    Shifted(i64, Type, Box<[Node; 2]>),
    Library {
        arguments: Arguments,
        function: Arc<dyn WindowExpr>,
        /// For a sum or product: its term, and the counts of values and of rows in each frame.
        term: Option<(Node, [Arc<dyn WindowExpr>; 2])>,
    },
}

/// How a window takes rows that its order does not tell apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ties {
    OneByOne,
    Together,
}

impl Node {
    /// Whether it takes no work.
    pub fn is_leaf(&self) -> bool {
        matches!(self, Node::Slot(_) | Node::Constant(_))
    }
}
