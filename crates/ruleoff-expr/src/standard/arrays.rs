//! PostgreSQL spells an array as the text `'{a,b}'`, and `postgres_fdw` sends every `in` list so. DataFusion would take that
//! for a list of one text, and so find no rows.

use std::ops::ControlFlow;

use datafusion::common::{Result, plan_datafusion_err};
use datafusion::sql::sqlparser::ast::{
    self, ArrayElemTypeDef, BinaryOperator, CastKind, DataType, Expr, Value, VisitMut,
};

/// The items of an array of one dimension. `None` if the text is no such thing.
pub fn array_items(text: &str) -> Option<Vec<Option<String>>> {
    let (mut rest, mut items) = (text.trim().strip_prefix('{')?.strip_suffix('}')?.trim(), Vec::new());
    while !rest.is_empty() {
        if !items.is_empty() {
            rest = rest.strip_prefix(',')?.trim_start();
        }
        let (item, after) = match rest.strip_prefix('"') {
            Some(quoted) => {
                let (mut letters, mut item) = (quoted.chars(), String::new());
                while let Some(letter) = Some(letters.next()?).filter(|&letter| letter != '"') {
                    item.push(if letter == '\\' { letters.next()? } else { letter });
                }
                (Some(item), letters.as_str())
            }
            None => {
                let (item, after) = rest.split_at(rest.find([',', '"', '\\', '{', '}']).unwrap_or(rest.len()));
                let item = Some(item.trim_end()).filter(|item| !item.is_empty())?;
                ((!item.eq_ignore_ascii_case("null")).then(|| item.into()), after)
            }
        };
        items.push(item);
        rest = after.trim_start();
    }
    Some(items)
}

fn text_of(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(ast::ValueWithSpan {
            value: Value::SingleQuotedString(text) | Value::EscapedStringLiteral(text),
            ..
        }) => Some(text),
        Expr::Nested(inner) => text_of(inner),
        _ => None,
    }
}

fn constants(text: &str, ty: Option<&DataType>) -> Result<Vec<Expr>> {
    let items =
        array_items(text).ok_or_else(|| plan_datafusion_err!("'{text}' is no array; write '{{a,b}}' or ['a', 'b']"))?;
    let constant = |item: Option<String>| {
        let value = Expr::value(item.map_or(Value::Null, Value::SingleQuotedString));
        ty.filter(|ty| **ty != DataType::Text).map_or(value.clone(), |ty| Expr::Cast {
            kind: CastKind::Cast,
            expr: value.into(),
            data_type: ty.clone(),
            array: false,
            format: None,
        })
    };
    Ok(items.into_iter().map(constant).collect())
}

/// Of a text that is cast to an array.
fn cast_constants(expr: &Expr) -> Option<Result<Vec<Expr>>> {
    let Expr::Cast { expr, data_type: DataType::Array(ArrayElemTypeDef::SquareBracket(ty, _)), .. } = expr else {
        return None;
    };
    Some(constants(text_of(expr)?, Some(ty)))
}

struct Mender;

impl ast::VisitorMut for Mender {
    type Break = datafusion::error::DataFusionError;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        let among = |left: &Expr, right: &Expr, negated: bool| {
            let list = text_of(right).map(|text| constants(text, None)).or_else(|| cast_constants(right))?;
            Some(list.map(|list| match list.is_empty() {
                true => Expr::value(Value::Boolean(negated)),
                false => Expr::InList { expr: left.clone().into(), list, negated },
            }))
        };
        let mended = match &*expr {
            Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } => among(left, right, false),
            Expr::AllOp { left, compare_op: BinaryOperator::NotEq, right } => among(left, right, true),
            other => cast_constants(other).map(|items| items.map(|elem| Expr::Array(ast::Array { elem, named: true }))),
        };
        match mended {
            Some(Err(error)) => return ControlFlow::Break(error),
            Some(Ok(mended)) => *expr = mended,
            None => {}
        }
        ControlFlow::Continue(())
    }
}

pub(crate) fn mend_arrays(sql: &mut impl VisitMut) -> Result<()> {
    sql.visit(&mut Mender).break_value().map_or(Ok(()), Err)
}
