//! Conditions that DataFusion gets right only in another form.

use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr};

pub(crate) fn plainly(expr: Expr) -> Transformed<Expr> {
    match expr {
        // It takes `0 = n` and `n = 0`, one of which it may have drawn from a join, to contradict each other.
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if !left.any_column_refs() && right.any_column_refs() => {
            Transformed::yes(Expr::BinaryExpr(match op.swap() {
                Some(swapped) => BinaryExpr::new(right, swapped, left),
                None => BinaryExpr::new(left, op, right),
            }))
        }
        // It tries the list on no rows to see whether it is constant, and a `case` then passes for one.
        Expr::InList(InList { expr, list, negated }) if list.iter().any(Expr::any_column_refs) => {
            let (varying, constant): (Vec<_>, Vec<_>) = list.into_iter().partition(Expr::any_column_refs);
            let among = (!constant.is_empty()).then(|| expr.clone().in_list(constant, false));
            let tests = varying.into_iter().map(|item| plainly((*expr).clone().eq(item)).data).chain(among);
            let any = any_of(tests.collect());
            Transformed::yes(if negated { !any } else { any })
        }
        other => Transformed::no(other),
    }
}

/// As a tree that is no deeper than it need be.
fn any_of(mut tests: Vec<Expr>) -> Expr {
    match tests.len() {
        ..=1 => tests.pop().unwrap_or_default(),
        count => {
            let later = tests.split_off(count / 2);
            any_of(tests).or(any_of(later))
        }
    }
}
