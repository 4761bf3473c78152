//! Lowers DataFusion's typed expression to our tree.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator as SqlOperator, Volatility, ident, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::PhysicalExpr;
use ruleoff_column::{Column, type_of};
use ruleoff_schema::Type;

use super::names::Name;
use crate::functions::{Arithmetic, Operator, digits};
use crate::node::{Aggregate, Arguments, NoRate, Node, Window};
use crate::{MixedNulls, Uses};

pub struct Lowering<'a> {
    state: &'a SessionState,
    pub schema: &'a DFSchema,
    pub names: &'a [Name],
    pub mixed_nulls: MixedNulls,
    pub uses: Uses,
    pub aggregates: Vec<Arc<Aggregate>>,
}

impl<'a> Lowering<'a> {
    pub fn new(state: &'a SessionState, schema: &'a DFSchema, names: &'a [Name]) -> Lowering<'a> {
        Lowering {
            state,
            schema,
            names,
            mixed_nulls: MixedNulls::Refused,
            uses: Uses::default(),
            aggregates: Vec::new(),
        }
    }

    pub fn node(&mut self, expr: &Expr) -> Result<Node> {
        if let Some(node) = self.own_node(expr)? {
            return Ok(node);
        }
        let (arguments, mut physical) = self.for_library(std::slice::from_ref(expr))?;
        let physical = physical.remove(0);
        if !arguments.nodes.is_empty() {
            return Ok(Node::Library(arguments, physical));
        }
        let one_row = RecordBatch::try_new_with_options(
            arguments.schema,
            vec![],
            &RecordBatchOptions::new().with_row_count(Some(1)),
        )?;
        Ok(Node::Constant(match physical.evaluate(&one_row)?.into_array(1)? {
            null if null.data_type().is_null() => Column::all_null(Type::Integer, 1),
            value => Column::from_arrow(&value)?,
        }))
    }

    pub fn nodes<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Node>> {
        exprs.into_iter().map(|expr| self.node(expr)).collect()
    }

    pub(super) fn pair(&mut self, left: &Expr, right: &Expr) -> Result<Box<[Node; 2]>> {
        Ok(Box::new([self.node(left)?, self.node(right)?]))
    }

    /// `None` for what DataFusion is to evaluate.
    fn own_node(&mut self, expr: &Expr) -> Result<Option<Node>> {
        let data_type = expr.get_type(self.schema)?;
        let Some(ty) = type_of(&data_type) else { return Ok(None) };
        if let Some(message) = raised(expr) {
            return Ok(Some(Node::Error(ty, self.node(message)?.into())));
        }
        let type_in = |expr: &Expr| expr.get_type(self.schema).ok().as_ref().and_then(type_of);
        let is_exact = |expr: &Expr| type_in(expr).is_some_and(Type::is_exact);
        Ok(Some(match expr {
            Expr::Alias(alias) => self.node(&alias.expr)?,
            Expr::Column(column) => {
                let name = self.names.iter().find(|name| name.label == column.name);
                Node::Slot(name.ok_or_else(|| plan_datafusion_err!("unknown name `{column}`"))?.slot)
            }
            Expr::Negative(inner) if ty.is_number() => {
                Node::Arithmetic(Operator::Times, self.pair(inner, &lit(-1i64))?)
            }
            Expr::IsNull(inner) | Expr::IsNotNull(inner) if type_in(inner).is_some() => {
                Node::IsNull(matches!(expr, Expr::IsNull(_)), self.node(inner)?.into())
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right })
                if is_exact(left) && is_exact(right)
                    || [left, right].iter().all(|side| side.get_type(self.schema).ok() == Some(DataType::Date32)) =>
            {
                match (comparison(*op), op) {
                    (Some(test), _) => Node::Compare(test, self.pair(left, right)?),
                    (_, SqlOperator::IsDistinctFrom | SqlOperator::IsNotDistinctFrom) => {
                        Node::Differs(*op == SqlOperator::IsDistinctFrom, self.pair(left, right)?)
                    }
                    _ => return Ok(None),
                }
            }
            Expr::Cast(cast) => return self.conversion(&cast.expr, &data_type),
            Expr::Case(case) => {
                let mut branches = Vec::new();
                for (test, result) in &case.when_then_expr {
                    let test = case
                        .expr
                        .as_ref()
                        .map_or_else(|| (**test).clone(), |value| (**value).clone().eq((**test).clone()));
                    branches.push((self.node(&test)?, self.node(result)?));
                }
                let otherwise = case.else_expr.as_ref().map(|otherwise| self.node(otherwise)).transpose()?;
                Node::Case(ty, branches, otherwise.unwrap_or(Node::Constant(Column::all_null(ty, 1))).into())
            }
            Expr::ScalarFunction(call) => {
                match (call.func.inner().downcast_ref::<Arithmetic>(), call.name(), &call.args[..]) {
                    (Some(arithmetic), _, [left, right]) => {
                        Node::Arithmetic(arithmetic.operator, self.pair(left, right)?)
                    }
                    (_, "coalesce", choices) => Node::Coalesce(ty, self.nodes(choices)?),
                    (_, name @ ("fx" | "try_fx"), arguments) => {
                        self.uses.fx = true;
                        self.uses.dated_fx |= arguments.len() > 3;
                        Node::Fx(if name == "fx" { NoRate::Fails } else { NoRate::GivesNull }, self.nodes(arguments)?)
                    }
                    (_, "round", [value, decimals @ ..]) if is_exact(value) => {
                        match decimals.first().map_or(Some(0), small_number) {
                            Some(decimals) => Node::Round(decimals, self.node(value)?.into()),
                            None => return Ok(None),
                        }
                    }
                    _ => return Ok(None),
                }
            }
            Expr::AggregateFunction(call) => {
                self.uses.aggregate = true;
                if call
                    .params
                    .args
                    .iter()
                    .any(|argument| argument.exists(|e| Ok(matches!(e, Expr::AggregateFunction(_)))).unwrap_or(true))
                {
                    return plan_err!("an aggregate cannot stand inside another");
                }
                let aggregate = Arc::new(self.aggregate(&call.func, &call.params)?);
                self.aggregates.push(aggregate.clone());
                Node::Aggregate(aggregate)
            }
            Expr::WindowFunction(call) => {
                self.uses.window = true;
                Node::Window(
                    Window { partition: self.nodes(&call.params.partition_by)?, frame: self.frame(call)? }.into(),
                )
            }
            _ => return Ok(None),
        }))
    }

    /// Our columns have no declared width, so a cast that only widens has nothing to do.
    fn conversion(&mut self, inner: &Expr, to: &DataType) -> Result<Option<Node>> {
        let from = inner.get_type(self.schema)?;
        let node = match (type_of(&from), type_of(to), digits(&from), digits(to)) {
            (Some(Type::Text), Some(Type::Text), ..) => return self.node(inner).map(Some),
            (Some(Type::Integer), ..) if *to == DataType::Int64 => return self.node(inner).map(Some),
            (.., Some(from), Some(into)) if to.is_decimal() && into.0 >= from.0 && into.1 >= from.1 => {
                self.node(inner)?
            }
            (Some(from), _, _, Some((whole, scale))) if from.is_number() && to.is_decimal() => Node::Convert(
                Type::Decimal { precision: (whole + scale) as u8, scale: scale as u8 },
                self.node(inner)?.into(),
            ),
            (Some(from), ..) if from.is_number() && *to == DataType::Float64 => {
                Node::Convert(Type::Double, self.node(inner)?.into())
            }
            _ => return Ok(None),
        };
        Ok(Some(node))
    }

    /// Makes `exprs` ready for DataFusion to evaluate. The parts of them that are ours become its arguments.
    pub(super) fn for_library(&mut self, exprs: &[Expr]) -> Result<(Arguments, Vec<Arc<dyn PhysicalExpr>>)> {
        let (mut nodes, mut fields) = (Vec::new(), Vec::new());
        let mut embed = |expr: Expr| {
            if let Expr::ScalarFunction(call) = &expr
                && call.func.signature().volatility != Volatility::Immutable
            {
                return plan_err!(
                    "{}() would give another result on another day or run; the cell's date is `run_date`",
                    call.name()
                );
            }
            if matches!(expr, Expr::Unnest(_) | Expr::AggregateFunction(_) | Expr::WindowFunction(_))
                && (matches!(expr, Expr::Unnest(_)) || type_of(&expr.get_type(self.schema)?).is_none())
            {
                return plan_err!("a list cannot be gathered or unnested here; string_agg() joins texts");
            }
            // Some functions need a constant to look like one.
            let is_constant = !expr.exists(|e| {
                Ok(matches!(e, Expr::Column(_) | Expr::AggregateFunction(_) | Expr::WindowFunction(_))
                    || matches!(e, Expr::ScalarFunction(call) if ["fx", "try_fx", "error"].contains(&call.name())))
            })?;
            let Some(node) = (if is_constant { None } else { self.own_node(&expr)? }) else {
                return Ok(Transformed::no(expr));
            };
            let label = format!("#{}", nodes.len());
            fields.push(Field::new(&label, expr.get_type(self.schema)?, true));
            nodes.push(node);
            Ok(Transformed::new(ident(label), true, datafusion::common::tree_node::TreeNodeRecursion::Jump))
        };
        let embedded =
            exprs.iter().map(|expr| expr.clone().transform_down(&mut embed).data()).collect::<Result<Vec<_>>>()?;
        let schema = Arc::new(DFSchema::try_from(Schema::new(fields))?);
        let simplifier = ExprSimplifier::new(SimplifyContext::builder().with_schema(schema.clone()).build());
        let physical =
            embedded.into_iter().map(|expr| self.state.create_physical_expr(simplifier.simplify(expr)?, &schema));
        Ok((Arguments { nodes, schema: schema.inner().clone() }, physical.collect::<Result<_>>()?))
    }
}

/// The text of an `error`, which the planner has cast to the type of the branches beside it.
fn raised(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::Cast(cast) => raised(&cast.expr),
        Expr::ScalarFunction(call) if call.name() == "error" => call.args.first(),
        _ => None,
    }
}

fn comparison(operator: SqlOperator) -> Option<fn(Ordering) -> bool> {
    Some(match operator {
        SqlOperator::Eq => Ordering::is_eq,
        SqlOperator::NotEq => Ordering::is_ne,
        SqlOperator::Lt => Ordering::is_lt,
        SqlOperator::LtEq => Ordering::is_le,
        SqlOperator::Gt => Ordering::is_gt,
        SqlOperator::GtEq => Ordering::is_ge,
        _ => return None,
    })
}

fn small_number(expr: &Expr) -> Option<u32> {
    if let Expr::Literal(ScalarValue::Int32(Some(number)), _) = expr { u32::try_from(*number).ok() } else { None }
}
