//! Clients ask about indexes, constraints, triggers, defaults and comments, in SQL that DataFusion often cannot plan.
//! Ruleoff has none of those, so such a part of a query is replaced by its answer, whatever client or version wrote it:
//!
//! ```text
//! select a, f(b) from pg_class join pg_index ...      select null as a, null as f where false
//! (select ... from pg_attrdef ...)                    null
//! obj_description(...)                                null
//! ```

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    DataType, Expr, FunctionArguments, GroupByExpr, Ident, JoinOperator, Query, Select, SelectItem, SetExpr,
    TableFactor, TableWithJoins, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion_pg_catalog::sql::PostgresCompatibilityParser;
use ruleoff_query::{QueryError, Result};

use super::parts;

const ABSENT_TABLES: &str = "pg_attrdef pg_auth_members pg_collation pg_constraint pg_depend pg_description pg_enum
    pg_event_trigger pg_extension pg_foreign_server pg_foreign_table pg_index pg_indexes pg_inherits pg_matviews
    pg_partitioned_table pg_policy pg_publication pg_rewrite pg_sequence pg_shdescription pg_statistic_ext pg_trigger
    pg_views unnest";
const ABSENT_FACTS: &str = "array col_description json_build_object obj_description pg_database_size
    pg_get_constraintdef pg_get_expr pg_get_ruledef pg_get_function_arguments pg_get_function_identity_arguments
    pg_get_function_result pg_get_indexdef pg_get_serial_sequence pg_get_viewdef pg_size_pretty pg_table_size
    pg_tablespace_location shobj_description";
const NULL_TEXT: &str = "CAST(NULL AS TEXT)";
const NOTHING: &str = "WHERE false";

fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

fn expression(sql: &str) -> Option<Expr> {
    Parser::new(&PostgreSqlDialect {}).try_with_sql(sql).ok()?.parse_expr().ok()
}

fn is_void(body: &SetExpr) -> bool {
    match body {
        SetExpr::Select(select) => select.from.is_empty() && select.to_string().ends_with(NOTHING),
        SetExpr::Query(query) => is_void(&query.body),
        _ => false,
    }
}

/// Whether a table that each row of a join needs has no rows.
fn is_empty(from: &TableWithJoins) -> bool {
    let is_absent = |table: &TableFactor| match table {
        TableFactor::Table { name, .. } => parts(name).pop().is_some_and(|name| is_among(ABSENT_TABLES, &name)),
        TableFactor::Derived { subquery, .. } => is_void(&subquery.body),
        TableFactor::NestedJoin { table_with_joins, .. } => is_empty(table_with_joins),
        _ => false,
    };
    let is_inner = |join: &JoinOperator| {
        matches!(join, JoinOperator::Join(_) | JoinOperator::Inner(_) | JoinOperator::CrossJoin(_))
    };
    is_absent(&from.relation)
        || from.joins.iter().any(|join| is_inner(&join.join_operator) && is_absent(&join.relation))
}

fn lacks_rows(select: &Select) -> bool {
    let is_ungrouped = matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let counts =
        is_ungrouped && select.projection.iter().any(|item| item.to_string().to_lowercase().starts_with("count("));
    !counts && select.from.iter().any(is_empty)
}

/// The name that PostgreSQL gives a column.
fn name_of(expr: &Expr) -> Option<Ident> {
    match expr {
        Expr::Identifier(name) => Some(name.clone()),
        Expr::CompoundIdentifier(names) => names.last().cloned(),
        Expr::Function(call) => call.name.0.last()?.as_ident().cloned(),
        Expr::Cast { expr, .. } => name_of(expr),
        _ => None,
    }
}

/// In PostgreSQL these columns compare as a function's number, and are shown as its name. Here that is another column.
fn function_name(expr: &Expr) -> Option<String> {
    let is_column = matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
    (is_column && is_among("typreceive typsend", &name_of(expr)?.value)).then(|| format!("{expr}_name"))
}

/// DataFusion takes no two columns of one name.
fn name_columns(select: &mut Select) {
    let mut taken = HashSet::new();
    for (place, item) in select.projection.iter_mut().enumerate() {
        let SelectItem::UnnamedExpr(expr) = item else { continue };
        let own = name_of(expr).filter(|name| taken.insert(name.value.to_lowercase()));
        let shown = function_name(expr).as_deref().and_then(expression);
        if shown.is_some() || own.is_none() || !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_)) {
            *item = SelectItem::ExprWithAlias {
                expr: shown.unwrap_or(expr.clone()),
                alias: own.unwrap_or(Ident::new(format!("column{}", place + 1))),
            };
        }
    }
}

fn without_rows(select: &Select) -> Option<SetExpr> {
    let column = |item: &SelectItem| match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(format!("NULL AS {alias}")),
        SelectItem::UnnamedExpr(expr) => Some(format!("NULL AS {}", name_of(expr)?)),
        _ => None,
    };
    let columns = select.projection.iter().map(column).collect::<Option<Vec<_>>>()?.join(", ");
    Some(
        *Parser::new(&PostgreSqlDialect {})
            .try_with_sql(&format!("SELECT {columns} {NOTHING}"))
            .ok()?
            .parse_query()
            .ok()?
            .body,
    )
}

fn prune(body: &mut SetExpr) {
    match body {
        SetExpr::Select(select) => {
            if let Some(void) = lacks_rows(select).then(|| without_rows(select)).flatten() {
                *body = void;
            }
        }
        SetExpr::SetOperation { left, right, .. } => {
            [&mut *left, &mut *right].into_iter().for_each(|side| prune(side));
            if is_void(left) && is_void(right) {
                *body = (**left).clone();
            }
        }
        _ => {}
    }
}

fn arguments(of_call: &FunctionArguments) -> Vec<String> {
    if let FunctionArguments::List(list) = of_call {
        list.args.iter().map(ToString::to_string).collect()
    } else {
        Vec::new()
    }
}

fn answer(expr: &Expr) -> Option<String> {
    Some(match expr {
        Expr::Subquery(query) if is_void(&query.body) => "NULL".into(),
        Expr::Exists { subquery, negated } | Expr::InSubquery { subquery, negated, .. } if is_void(&subquery.body) => {
            negated.to_string()
        }
        // Grafana takes the search path apart, to find the tables that can be named without their schema.
        Expr::InSubquery { expr, subquery, negated: false }
            if subquery.to_string().contains("string_to_array(current_setting('search_path')") =>
        {
            format!("{expr} = current_schema()")
        }
        Expr::Cast { expr, data_type: DataType::Text, .. } => return function_name(expr),
        // DataFusion wants to be sure of one row.
        Expr::Subquery(query) if query.limit_clause.is_none() => {
            let mut select = query.body.as_select()?.clone();
            let [SelectItem::UnnamedExpr(value) | SelectItem::ExprWithAlias { expr: value, .. }] =
                &mut select.projection[..]
            else {
                return None;
            };
            *value = expression(&format!("max({value})")).filter(|_| !matches!(value, Expr::Function(_)))?;
            format!("({select})")
        }
        // A function's name stands for it in the library's tables.
        Expr::Cast { expr, data_type, .. } if data_type.to_string().ends_with("regproc") => {
            expr.to_string().replace("'pg_catalog.", "'")
        }
        Expr::Function(call) => match (parts(&call.name).pop()?.as_str(), &arguments(&call.args)[..]) {
            (name, _) if is_among(ABSENT_FACTS, name) => NULL_TEXT.into(),
            (name, _) if name.ends_with("_is_visible") || name.starts_with("has_") && name.ends_with("_privilege") => {
                "true".into()
            }
            ("array_to_string", [items, ..]) if items.contains(NULL_TEXT) => NULL_TEXT.into(),
            ("pg_my_temp_schema", _) => "0".into(),
            ("pg_get_userbyid", _) => format!("'{}'", ruleoff_api::credentials::RESERVED_NAME),
            ("to_regtype", [name]) => format!("(SELECT max(oid) FROM pg_type WHERE typname = {name})"),
            ("format", [pattern, values @ ..]) => {
                let filled = values
                    .iter()
                    .fold(pattern.replace("%I", "%s"), |text, value| text.replacen("%s", &format!("', {value}, '"), 1));
                format!("concat({filled})")
            }
            _ => return None,
        },
        _ => return None,
    })
}

struct Pruner;

impl VisitorMut for Pruner {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        name_columns(select);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        prune(&mut query.body);
        query.order_by.take_if(|_| is_void(&query.body));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Some(answered) = answer(expr).as_deref().and_then(expression) {
            *expr = answered;
        }
        ControlFlow::Continue(())
    }
}

/// Ours first, and then the library's.
pub fn rewritten(sql: &str) -> Result<Statement> {
    let mut statements = Parser::parse_sql(&PostgreSqlDialect {}, sql).map_err(QueryError::invalid)?;
    let _ = statements.visit(&mut Pruner);
    let pruned = statements.pop().ok_or(QueryError::NotAQuery)?.to_string();
    let statement = PostgresCompatibilityParser::new().parse(&pruned).map_err(QueryError::invalid)?.pop();
    Ok(Statement::Statement(statement.ok_or(QueryError::NotAQuery)?.into()))
}
