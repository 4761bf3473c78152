//! A query as steps over our own columns. It runs for many cells in one pass, and no cell sees another's rows:
//!
//! ```text
//! select side, sum(quantity) from held group by side
//!
//! held     F1  long   10          result   F1  long   15
//!          F1  long    5                   F2  short  -2
//!          F2  short  -2
//! ```
//!
//! Each step acts as if the cell were the first of its keys. Rows that are the same for all cells, as a reference
//! table's are, are held once.
//!
//! DataFusion has parsed, typed and optimized the query. It also runs whatever cannot be lowered, and whatever fails
//! here. So a failure here need not be worded for users, and may just mean that the work is too large to hold.

mod cell_rows;
mod join;
mod lower;

use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use ruleoff_column::{Column, Direction, Groups, SortKeys};
use ruleoff_schema::Type;

pub use cell_rows::CellRows;

use crate::node::{Aggregate, AggregateFunction, Frame, Node, WindowFunction};
use crate::{Failure, MixedNulls, Scope};

type Result<T> = std::result::Result<T, Failure>;

/// The most rows that a step may make out of fewer.
const MOST_ROWS: usize = 1 << 23;

enum Step {
    /// The rows of the scan that has this number.
    Scan(usize),
    /// No rows, or one, of nulls.
    Nulls(Vec<Type>, usize),
    Filter(Box<Step>, Node),
    Project(Box<Step>, Vec<Node>),
    Join(Box<join::Join>),
    /// By its keys.
    Aggregate(Box<Step>, Vec<Node>, Vec<Aggregate>),
    /// With the number of rows that each cell keeps.
    Sort(Box<Step>, Vec<(Node, Direction)>, usize),
    /// The rows that each cell skips, and those that it then keeps.
    Limit(Box<Step>, usize, usize),
    Union(Vec<Type>, Vec<Step>),
    /// It fails if a cell has several rows.
    Single(Box<Step>),
}

pub struct ColumnPlan {
    root: Step,
    /// It is given the projected columns of each.
    pub scans: Vec<TableScan>,
    /// Whether its aggregates and window functions are all our own, and so take about as long as a sort.
    pub is_quick: bool,
}

impl ColumnPlan {
    /// Of a plan that has been optimized.
    pub fn lower(plan: &LogicalPlan, state: &SessionState) -> Option<ColumnPlan> {
        let mut lowering = lower::PlanLowering { state, scans: Vec::new(), is_quick: true };
        let root = lowering.step(plan).ok()?;
        Some(ColumnPlan { root, scans: lowering.scans, is_quick: lowering.is_quick })
    }

    pub fn run(&self, scans: &[CellRows], cells: usize) -> Result<CellRows> {
        self.root.run(scans, cells)
    }

    /// Where its last step is a total or the first rows of an order: the plan that makes one result of its results for
    /// parts of the rows, given end to end.
    pub fn merging(&self) -> Option<ColumnPlan> {
        let parts = Box::new(Step::Scan(0));
        let root = match &self.root {
            Step::Aggregate(_, keys, aggregates) => {
                let again = |(slot, aggregate): (usize, &Aggregate)| {
                    let (function, term) = match aggregate.function {
                        AggregateFunction::Sum | AggregateFunction::Count(_) => {
                            (AggregateFunction::Sum, Some(Node::Slot(slot)))
                        }
                        AggregateFunction::Extreme(better, _) => {
                            (AggregateFunction::Extreme(better, Node::Slot(slot)), None)
                        }
                        _ => return None,
                    };
                    let (filter, order, keeps_firsts, can_run_on, slots) = Default::default();
                    Some(Aggregate {
                        function,
                        filter,
                        order,
                        term,
                        mixed_nulls: MixedNulls::Skipped,
                        keeps_firsts,
                        can_run_on,
                        slots,
                    })
                };
                let aggregates = (keys.len()..).zip(aggregates).map(again).collect::<Option<_>>()?;
                Step::Aggregate(parts, (0..keys.len()).map(Node::Slot).collect(), aggregates)
            }
            Step::Sort(_, order, count) => {
                let again = |(node, direction): &(Node, Direction)| match node {
                    Node::Slot(slot) => Some((Node::Slot(*slot), *direction)),
                    _ => None,
                };
                Step::Sort(parts, order.iter().map(again).collect::<Option<_>>()?, *count)
            }
            _ => return None,
        };
        Some(ColumnPlan { root, scans: Vec::new(), is_quick: true })
    }
}

fn is_own(aggregate: &Aggregate) -> bool {
    !matches!(aggregate.function, AggregateFunction::Library(..) | AggregateFunction::Product)
}

fn is_own_frame(frame: &Frame) -> bool {
    match frame {
        Frame::Whole(aggregate) | Frame::Ordered(_, WindowFunction::Running(aggregate, _)) => is_own(aggregate),
        Frame::Ordered(_, function) => !matches!(function, WindowFunction::Library { .. }),
    }
}

fn values(nodes: &[Node], scope: &dyn Scope) -> Result<Vec<Column>> {
    nodes.iter().map(|node| node.values(scope)).collect()
}

impl Step {
    fn run(&self, scans: &[CellRows], cells: usize) -> Result<CellRows> {
        Ok(match self {
            Step::Scan(scan) => scans[*scan].clone(),
            Step::Nulls(types, len) => {
                CellRows::shared(types.iter().map(|&ty| Column::all_null(ty, *len)).collect(), *len)
            }
            Step::Filter(input, condition) => {
                let rows = input.run(scans, cells)?;
                rows.take(&condition.values(&rows)?.true_rows())
            }
            Step::Project(input, nodes) => {
                let rows = input.run(scans, cells)?;
                rows.with_columns(values(nodes, &rows)?)
            }
            Step::Join(join) => {
                join.run([join.sides[0].run(scans, cells)?, join.sides[1].run(scans, cells)?], cells)?
            }
            Step::Aggregate(input, keys, aggregates) => totalled(&input.run(scans, cells)?, keys, aggregates)?,
            Step::Sort(input, order, count) => {
                let rows = input.run(scans, cells)?;
                let mut keys = rows.keys();
                for (node, direction) in order {
                    keys = keys.then_by(&node.values(&rows)?, *direction);
                }
                match rows.ends() {
                    None if *count < rows.len() => rows.take(&keys.first(*count)),
                    _ => rows.take(&rows.limited(&keys.order(), 0, *count)),
                }
            }
            Step::Limit(input, skip, count) => {
                let rows = input.run(scans, cells)?;
                rows.take(&rows.limited(&Vec::from_iter(0..rows.len() as u32), *skip, *count))
            }
            Step::Union(types, inputs) => CellRows::union(
                types,
                inputs.iter().map(|input| input.run(scans, cells)).collect::<Result<_>>()?,
                cells,
            )?,
            Step::Single(input) => {
                let rows = input.run(scans, cells)?;
                let is_single = rows.ranges().all(|cell| cell.len() < 2);
                is_single.then_some(rows).ok_or(Failure("a subquery gives several rows".into()))?
            }
        })
    }
}

fn totalled(rows: &CellRows, keys: &[Node], aggregates: &[Aggregate]) -> Result<CellRows> {
    let keys = values(keys, rows)?;
    // Without a key, even a cell that has no rows has its one total.
    let groups: Groups =
        if keys.is_empty() { Groups::of_ranges(rows.ranges()) } else { SortKeys::groups_by(rows.keys(), &keys) };
    let totals = aggregates.iter().map(|aggregate| aggregate.by(rows, &groups));
    let columns = keys.iter().map(|key| Ok(key.take(&groups.first_rows))).chain(totals).collect::<Result<_>>()?;
    let before = |end: usize| groups.first_rows.partition_point(|&first| (first as usize) < end);
    Ok(match rows.ends() {
        None => CellRows::shared(columns, groups.count()),
        Some(ends) if keys.is_empty() => CellRows::of_cells(columns, (1..=ends.len()).collect()),
        Some(ends) => CellRows::of_cells(columns, ends.iter().map(|&end| before(end)).collect()),
    })
}
