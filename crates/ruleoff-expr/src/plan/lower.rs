//! Lowers DataFusion's optimized plan to our steps. Any error means only that DataFusion must run it.

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, NullEquality, Result, not_impl_datafusion_err, not_impl_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    self as logical, Expr, ExprSchemable, FetchType, JoinType, LogicalPlan, SkipType, TableScan, ident,
};
use ruleoff_column::type_of;
use ruleoff_schema::Type;

use super::join::Join;
use super::{Step, is_own, is_own_frame};
use crate::MixedNulls;
use crate::compile::{Lowering, Name};
use crate::node::Node;

pub(super) struct PlanLowering<'a> {
    pub state: &'a SessionState,
    pub scans: Vec<TableScan>,
    pub is_quick: bool,
}

/// The type of a column that holds all values of an Arrow type just as they are.
fn held(data_type: &DataType) -> Result<Type> {
    let is_altered = match data_type {
        DataType::Timestamp(unit, _) => *unit != TimeUnit::Microsecond,
        other => matches!(other, DataType::Date64 | DataType::Float16 | DataType::Float32),
    };
    type_of(data_type).filter(|_| !is_altered).ok_or_else(|| not_impl_datafusion_err!("a column of {data_type}"))
}

fn types_of(schema: &DFSchema) -> Result<Vec<Type>> {
    schema.fields().iter().map(|field| held(field.data_type())).collect()
}

/// What a step's expressions can name. Each goes by its place, as a name may stand twice.
struct Slots<'s> {
    schema: &'s DFSchema,
    /// Those of the schema, and then one for each subquery.
    types: Vec<DataType>,
    subqueries: Vec<LogicalPlan>,
}

impl<'s> Slots<'s> {
    fn of(schema: &'s DFSchema) -> Slots<'s> {
        let types = schema.fields().iter().map(|field| field.data_type().clone()).collect();
        Slots { schema, types, subqueries: Vec::new() }
    }

    fn numbered(&mut self, expr: &Expr) -> Result<Expr> {
        let number = |part: Expr| {
            let slot = match &part {
                Expr::Column(column) => self.schema.index_of_column(column)?,
                Expr::ScalarSubquery(inner) if inner.outer_ref_columns.is_empty() => {
                    self.subqueries.push((*inner.subquery).clone());
                    self.types.push(inner.subquery.schema().field(0).data_type().clone());
                    self.types.len() - 1
                }
                Expr::GroupingSet(_) => return not_impl_err!("grouping sets"),
                _ => return Ok(Transformed::no(part)),
            };
            Ok(Transformed::yes(ident(format!("slot {slot}"))))
        };
        Ok(expr.clone().transform_up(number)?.data)
    }
}

impl PlanLowering<'_> {
    /// Lowers expressions over a step's rows. That step gets a further column for each subquery among them.
    fn over<T>(
        &mut self,
        (mut input, schema): (Step, &DFSchema),
        exprs: &[Expr],
        lower: impl FnOnce(&mut Lowering, &[Expr]) -> Result<T>,
    ) -> Result<(Box<Step>, T)> {
        let mut slots = Slots::of(schema);
        let exprs = exprs.iter().map(|expr| slots.numbered(expr)).collect::<Result<Vec<_>>>()?;
        for subquery in &slots.subqueries {
            let sides = [input, Step::Single(self.step(subquery)?.into())];
            input = Step::Join(
                Join { sides, kind: JoinType::Left, on: Vec::new(), nulls_match: false, condition: None }.into(),
            );
        }
        let name = |(slot, ty)| Ok(Name { label: format!("slot {slot}"), slot, ty: held(ty)? });
        let names = slots.types.iter().enumerate().map(name).collect::<Result<Vec<_>>>()?;
        let fields = names.iter().zip(slots.types).map(|(name, ty)| Field::new(&name.label, ty, true));
        let schema = DFSchema::try_from(Schema::new(fields.collect::<Vec<_>>()))?;
        // A value that passes from one function to the next may be held as a column.
        for expr in &exprs {
            let is_altered = |part: &Expr| {
                let ty = part.get_type(&schema)?;
                Ok(type_of(&ty).is_some()
                    && held(&ty).is_err()
                    && matches!(part, Expr::Case(_) | Expr::Cast(_) | Expr::WindowFunction(_)))
            };
            if expr.exists(is_altered)? {
                return not_impl_err!("a value that a column would alter");
            }
        }
        let mut lowering = Lowering::new(self.state, &schema, &names);
        // Where they are refused, the planner has seen to that.
        lowering.mixed_nulls = MixedNulls::Skipped;
        let lowered = lower(&mut lowering, &exprs)?;
        if lowering.uses.fx { not_impl_err!("fx()") } else { Ok((input.into(), lowered)) }
    }

    fn nodes(&mut self, input: &LogicalPlan, exprs: &[Expr]) -> Result<(Box<Step>, Vec<Node>)> {
        let step = self.step(input)?;
        self.over((step, input.schema()), exprs, |lowering, exprs| lowering.nodes(exprs))
    }

    /// One that has no subquery.
    fn node(&mut self, schema: &DFSchema, expr: &Expr) -> Result<Node> {
        match self
            .over((Step::Scan(0), schema), std::slice::from_ref(expr), |lowering, exprs| lowering.node(&exprs[0]))?
        {
            (step, node) if matches!(*step, Step::Scan(_)) => Ok(node),
            _ => not_impl_err!("a subquery here"),
        }
    }

    pub fn step(&mut self, plan: &LogicalPlan) -> Result<Step> {
        let types = types_of(plan.schema())?;
        let slots = |count: usize| (0..count).map(Node::Slot);
        Ok(match plan {
            LogicalPlan::TableScan(scan) => {
                self.scans.push(scan.clone());
                Step::Scan(self.scans.len() - 1)
            }
            LogicalPlan::SubqueryAlias(alias) => self.step(&alias.input)?,
            LogicalPlan::EmptyRelation(empty) => Step::Nulls(types, empty.produce_one_row.into()),
            LogicalPlan::Projection(projection) => {
                let (input, nodes) = self.nodes(&projection.input, &projection.expr)?;
                Step::Project(input, nodes)
            }
            LogicalPlan::Filter(filter) => {
                let conditions: Vec<Expr> = split_conjunction(&filter.predicate).into_iter().cloned().collect();
                let (input, conditions) = self.nodes(&filter.input, &conditions)?;
                let filtered =
                    conditions.into_iter().fold(input, |input, condition| Step::Filter(input, condition).into());
                Step::Project(filtered, slots(types.len()).collect())
            }
            LogicalPlan::Window(window) => {
                let (input, nodes) = self.nodes(&window.input, &window.window_expr)?;
                self.is_quick &=
                    nodes.iter().all(|node| matches!(node, Node::Window(window) if is_own_frame(&window.frame)));
                Step::Project(input, slots(types.len() - nodes.len()).chain(nodes).collect())
            }
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate)?,
            LogicalPlan::Sort(sort) => {
                let key = |key: &Sort| {
                    let direction = ruleoff_column::Direction { descending: !key.asc, nulls_first: key.nulls_first };
                    Ok((self.node(sort.input.schema(), &key.expr)?, direction))
                };
                let order = sort.expr.iter().map(key).collect::<Result<_>>()?;
                Step::Sort(self.step(&sort.input)?.into(), order, sort.fetch.unwrap_or(usize::MAX))
            }
            LogicalPlan::Limit(limit) => match (limit.get_skip_type()?, limit.get_fetch_type()?) {
                (SkipType::Literal(skip), FetchType::Literal(count)) => {
                    Step::Limit(self.step(&limit.input)?.into(), skip, count.unwrap_or(usize::MAX))
                }
                _ => return not_impl_err!("a limit that is no number"),
            },
            LogicalPlan::Union(union) => {
                if union.inputs.iter().any(|input| types_of(input.schema()).ok().as_ref() != Some(&types)) {
                    return not_impl_err!("a union of other types");
                }
                Step::Union(types, union.inputs.iter().map(|input| self.step(input)).collect::<Result<_>>()?)
            }
            LogicalPlan::Join(join) if !join.null_aware => self.join(join)?,
            _ => return not_impl_err!("this step"),
        })
    }

    fn aggregate(&mut self, aggregate: &logical::Aggregate) -> Result<Step> {
        let (count, input) = (aggregate.group_expr.len(), self.step(&aggregate.input)?);
        let lower = |lowering: &mut Lowering, exprs: &[Expr]| {
            let total = |expr: &Expr| match expr.clone().unalias_nested().data {
                Expr::AggregateFunction(call) => lowering.aggregate(&call.func, &call.params),
                _ => not_impl_err!("this aggregate"),
            };
            let totals = exprs[count..].iter().map(total).collect::<Result<Vec<_>>>()?;
            Ok((lowering.nodes(&exprs[..count])?, totals))
        };
        let exprs = [&aggregate.group_expr[..], &aggregate.aggr_expr].concat();
        let (input, (keys, totals)) = self.over((input, aggregate.input.schema()), &exprs, lower)?;
        self.is_quick &= totals.iter().all(is_own);
        Ok(Step::Aggregate(input, keys, totals))
    }

    fn join(&mut self, join: &logical::Join) -> Result<Step> {
        let (left, right) = (join.left.schema(), join.right.schema());
        let mut on = Vec::new();
        for (ours, theirs) in &join.on {
            let ty = held(&ours.get_type(left)?)?;
            if held(&theirs.get_type(right)?)? != ty {
                return not_impl_err!("keys of two types");
            }
            on.push((ty, [self.node(left, ours)?, self.node(right, theirs)?]));
        }
        let condition = join.filter.as_ref().map(|condition| self.node(&left.join(right)?, condition)).transpose()?;
        let (sides, nulls_match) =
            ([self.step(&join.left)?, self.step(&join.right)?], join.null_equality == NullEquality::NullEqualsNull);
        Ok(Step::Join(Join { sides, kind: join.join_type, on, nulls_match, condition }.into()))
    }
}
