//! DataFusion tries the list of an `in` on no rows to see whether it is constant, and a `case` then passes for a constant.
//! So an item that names a column is compared on its own.

use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::InList;

pub(crate) fn with_constant_list(expr: Expr) -> Transformed<Expr> {
    match expr {
        Expr::InList(InList { expr, list, negated }) if list.iter().any(Expr::any_column_refs) => {
            let (varying, constant): (Vec<_>, Vec<_>) = list.into_iter().partition(Expr::any_column_refs);
            let among = (!constant.is_empty()).then(|| expr.clone().in_list(constant, false));
            let any = any_of(varying.into_iter().map(|item| (*expr).clone().eq(item)).chain(among).collect());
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
