//! The parser gives `is distinct from` all that follows it, and so reads `a is distinct from b or c` as
//! `a is distinct from (b or c)`. Here the `or` is lifted back above it, and above any `not` and `and` before it.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::BinaryOperator::{And, Or};
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator, Value, VisitMut, visit_expressions_mut};

pub(crate) fn mend_precedence(syntax: &mut impl VisitMut) {
    let _: ControlFlow<()> = visit_expressions_mut(syntax, |expr| {
        lift(expr);
        ControlFlow::Continue(())
    });
}

/// An operator's last operand, and the operators that must stand in brackets there.
fn last_operand(expr: &mut Expr) -> Option<(&mut Expr, &'static [BinaryOperator])> {
    match expr {
        Expr::IsDistinctFrom(_, last)
        | Expr::IsNotDistinctFrom(_, last)
        | Expr::UnaryOp { op: UnaryOperator::Not, expr: last } => Some((last, &[And, Or])),
        Expr::BinaryOp { op: And, right, .. } => Some((right, &[Or])),
        _ => None,
    }
}

/// Turns `f(a or b)` into `f(a) or b`.
fn lift(expr: &mut Expr) {
    let take = |expr: &mut Expr| std::mem::replace(expr, Expr::value(Value::Null));
    let Some((last, looser)) = last_operand(expr) else { return };
    if let Expr::BinaryOp { left, op, right } = last
        && looser.contains(op)
    {
        let (op, right) = (op.clone(), take(right).into());
        *last = take(left);
        lift(expr);
        *expr = Expr::BinaryOp { left: take(expr).into(), op, right };
    }
}
