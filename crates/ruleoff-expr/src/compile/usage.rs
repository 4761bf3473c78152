//! Tells from how a name is used what type it must have. A file's columns have no types of their own, so in
//! `case when side = 'S' then -shares else shares end` a feed reads `side` as text and `shares` as a number.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, UnaryOperator, Value,
};
use ruleoff_schema::{Date, Type};

/// A number that is computed with is read with more decimals than any plain result keeps.
const NUMBER: Type = Type::Decimal { precision: 38, scale: 18 };

const OF_NUMBERS: [&str; 17] = [
    "abs",
    "round",
    "trunc",
    "ceil",
    "floor",
    "signum",
    "power",
    "pow",
    "sqrt",
    "exp",
    "ln",
    "log",
    "log10",
    "sum",
    "avg",
    "product",
    "weighted_avg",
];
/// These give one of their arguments.
const CHOOSERS: [&str; 8] = ["coalesce", "nvl", "ifnull", "nullif", "greatest", "least", "min", "max"];

/// What `expr` expects of its children, given that `wanted` is expected of it.
pub fn of_children(expr: &Expr, wanted: Option<Type>) -> Vec<(&Expr, Type)> {
    fn all<'a>(children: impl IntoIterator<Item = &'a Expr>, ty: Option<Type>) -> Vec<(&'a Expr, Type)> {
        ty.map(|ty| children.into_iter().map(|child| (child, ty)).collect()).unwrap_or_default()
    }
    /// Values that are compared, or chosen among, have one type.
    fn alike(children: Vec<&Expr>, otherwise: Option<Type>) -> Vec<(&Expr, Type)> {
        let ty = children.iter().find_map(|child| evident(child)).or(otherwise);
        all(children, ty)
    }
    use BinaryOperator::{And, Divide, Eq, Gt, GtEq, Lt, LtEq, Minus, Modulo, Multiply, NotEq, Or, Plus};
    let chosen = wanted.map(|ty| if ty.is_exact() { NUMBER } else { ty });
    match expr {
        Expr::Nested(inner) => all([&**inner], wanted),
        Expr::UnaryOp { op: UnaryOperator::Not, expr } | Expr::IsTrue(expr) | Expr::IsFalse(expr) => {
            all([&**expr], Some(Type::Boolean))
        }
        Expr::UnaryOp { expr, .. } | Expr::Ceil { expr, .. } | Expr::Floor { expr, .. } => all([&**expr], Some(NUMBER)),
        Expr::Extract { expr, .. } => all([&**expr], Some(Type::Date)),
        Expr::BinaryOp { left, op, right } => match op {
            Plus | Minus if wanted == Some(Type::Date) || is_dated(left) || is_dated(right) => {
                vec![
                    (left, Type::Date),
                    (right, if *op == Minus && wanted != Some(Type::Date) { Type::Date } else { Type::Integer }),
                ]
            }
            Plus | Minus | Multiply | Divide | Modulo => all([&**left, right], Some(NUMBER)),
            Eq | NotEq => alike(vec![left, right], None),
            // As text, 9 would be greater than 10.
            Lt | LtEq | Gt | GtEq => alike(vec![left, right], Some(NUMBER)),
            And | Or => all([&**left, right], Some(Type::Boolean)),
            _ => Vec::new(),
        },
        Expr::Between { expr, low, high, .. } => alike(vec![expr, low, high], Some(NUMBER)),
        Expr::InList { expr, list, .. } => alike(list.iter().chain([&**expr]).collect(), None),
        Expr::Cast { expr, data_type, .. } => all([&**expr], cast_type(data_type)),
        Expr::Case { operand, conditions, else_result, .. } => {
            let tests = conditions.iter().map(|branch| &branch.condition);
            let mut uses = match operand {
                Some(operand) => alike(tests.chain([&**operand]).collect(), None),
                None => all(tests, Some(Type::Boolean)),
            };
            uses.extend(alike(
                conditions.iter().map(|branch| &branch.result).chain(else_result.as_deref()).collect(),
                chosen,
            ));
            uses
        }
        Expr::Function(call) => match (name(call).as_str(), arguments(call)) {
            (name, arguments) if CHOOSERS.contains(&name) => alike(arguments, chosen),
            (name, arguments) if OF_NUMBERS.contains(&name) => all(arguments, Some(NUMBER)),
            ("date_part" | "date_trunc" | "to_char", arguments) => all(arguments, Some(Type::Date)),
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

/// The type that an expression has whatever its names stand for.
fn evident(expr: &Expr) -> Option<Type> {
    match expr {
        Expr::Value(value) => match &value.value {
            Value::Number(..) => Some(NUMBER),
            Value::Boolean(_) => Some(Type::Boolean),
            Value::SingleQuotedString(text) => Some(if text.parse::<Date>().is_ok() { Type::Date } else { Type::Text }),
            _ => None,
        },
        Expr::Nested(inner) => evident(inner),
        Expr::TypedString(typed) => cast_type(&typed.data_type),
        Expr::Cast { data_type, .. } => cast_type(data_type),
        Expr::UnaryOp { op: UnaryOperator::Minus, .. } => Some(NUMBER),
        Expr::BinaryOp { left, op, right } => match op {
            BinaryOperator::Plus | BinaryOperator::Minus if is_dated(left) || is_dated(right) => Some(Type::Date),
            BinaryOperator::Plus | BinaryOperator::Minus | BinaryOperator::Multiply | BinaryOperator::Divide => {
                Some(NUMBER)
            }
            BinaryOperator::StringConcat => Some(Type::Text),
            _ => None,
        },
        Expr::Function(call) if OF_NUMBERS.contains(&name(call).as_str()) => Some(NUMBER),
        Expr::Function(call) if CHOOSERS.contains(&name(call).as_str()) => {
            arguments(call).into_iter().find_map(evident)
        }
        _ => None,
    }
}

fn is_dated(expr: &Expr) -> bool {
    matches!(expr, Expr::Interval(_)) || evident(expr) == Some(Type::Date)
}

fn cast_type(data_type: &DataType) -> Option<Type> {
    match data_type {
        DataType::Decimal(_) | DataType::Numeric(_) | DataType::Integer(_) | DataType::Int(_) | DataType::BigInt(_) => {
            Some(NUMBER)
        }
        DataType::Double(_) | DataType::DoublePrecision | DataType::Float(_) | DataType::Real => Some(Type::Double),
        DataType::Date => Some(Type::Date),
        DataType::Timestamp(..) => Some(Type::Timestamp),
        DataType::Boolean | DataType::Bool => Some(Type::Boolean),
        DataType::Text | DataType::Varchar(_) => Some(Type::Text),
        _ => None,
    }
}

fn name(call: &Function) -> String {
    call.name.to_string().to_lowercase()
}

fn arguments(call: &Function) -> Vec<&Expr> {
    let FunctionArguments::List(list) = &call.args else { return Vec::new() };
    let unnamed = list.args.iter().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    unnamed.collect()
}
