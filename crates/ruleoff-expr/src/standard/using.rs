//! Gives the column of a `join ... using` its standard meaning.
//!
//! DataFusion takes it from the left side, so in a full or right join it is null for the rows that only the right has.
//! Here each bare mention is written out first: `coalesce(fund.security_id, bench.security_id)`.

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    self, Expr, Ident, JoinConstraint, JoinOperator, SelectItem, SetExpr, TableFactor, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

const ADVICE: &str = "give each side a name, join `on` its columns, and list the ones that you want";

pub(super) fn spell_out(statement: &mut ast::Statement) -> Result<()> {
    statement.visit(&mut Queries).break_value().map_or(Ok(()), Err)
}

struct Queries;

impl VisitorMut for Queries {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<DataFusionError> {
        in_body(&mut query.body, query.order_by.as_mut()).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

/// Each joined column, and what it stands for. It leaves subqueries to their own joins.
#[derive(Default)]
struct Joined {
    columns: Vec<(String, Expr)>,
    depth: usize,
}

fn normal(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_lowercase() }
}

fn parsed(text: String) -> Result<Expr> {
    Ok(Parser::new(&GenericDialect).try_with_sql(&text)?.parse_expr()?)
}

fn name_of(table: &TableFactor) -> Option<&Ident> {
    match table {
        TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
            Some(&alias.name)
        }
        TableFactor::Table { name, args: None, .. } => name.0.last()?.as_ident(),
        _ => None,
    }
}

impl Joined {
    fn meaning(&self, name: &Ident) -> Option<&Expr> {
        self.columns.iter().rfind(|(known, _)| *known == normal(name)).map(|(_, meaning)| meaning)
    }

    /// Gives whether any join keeps rows that have no left side.
    fn add(&mut self, from: &mut ast::TableWithJoins) -> Result<bool> {
        let mut is_outer = false;
        if let TableFactor::NestedJoin { table_with_joins, .. } = &mut from.relation {
            is_outer = self.add(table_with_joins)?;
        }
        for (nth, join) in from.joins.iter_mut().enumerate() {
            if let TableFactor::NestedJoin { table_with_joins, .. } = &mut join.relation
                && Joined::default().add(table_with_joins)?
            {
                return plan_err!("a full or right join with `using` cannot stand in brackets; {ADVICE}");
            }
            let (constraint, keeps_right) = match &mut join.join_operator {
                JoinOperator::FullOuter(on) | JoinOperator::RightOuter(on) | JoinOperator::Right(on) => (on, true),
                JoinOperator::Join(on)
                | JoinOperator::Inner(on)
                | JoinOperator::Left(on)
                | JoinOperator::LeftOuter(on) => (on, false),
                _ => continue,
            };
            let names: Vec<Ident> = match constraint {
                JoinConstraint::Using(names) => {
                    names.iter().filter_map(|name| name.0.last()?.as_ident().cloned()).collect()
                }
                JoinConstraint::Natural if keeps_right || is_outer => {
                    return plan_err!("a natural join cannot be full or right, or follow one; {ADVICE}");
                }
                JoinConstraint::On(condition) => {
                    let _ = condition.visit(self);
                    continue;
                }
                _ => continue,
            };
            let sides = |name: &Ident| {
                let left = self
                    .meaning(name)
                    .map(Expr::to_string)
                    .or(name_of(&from.relation).filter(|_| nth == 0).map(|left| format!("{left}.{name}")));
                left.zip(name_of(&join.relation).map(|right| format!("{right}.{name}")))
            };
            let sides = match names.iter().map(sides).collect::<Option<Vec<_>>>() {
                Some(sides) => sides,
                None if keeps_right || is_outer => {
                    return Err(plan_datafusion_err!("it is not clear whose column `using` names; {ADVICE}"));
                }
                None => continue,
            };
            if is_outer {
                *constraint = JoinConstraint::On(parsed(
                    sides.iter().map(|(left, right)| format!("{left} = {right}")).collect::<Vec<_>>().join(" and "),
                )?);
            }
            for (name, (left, right)) in names.iter().zip(sides) {
                self.columns.push((
                    normal(name),
                    parsed(if keeps_right { format!("coalesce({left}, {right})") } else { left })?,
                ));
            }
            is_outer |= keeps_right;
        }
        Ok(is_outer)
    }
}

impl VisitorMut for Joined {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let (Expr::Identifier(name), 0) = (&*expr, self.depth)
            && let Some(meaning) = self.meaning(name)
        {
            *expr = meaning.clone();
        }
        ControlFlow::Continue(())
    }
}

fn in_body(body: &mut SetExpr, order_by: Option<&mut ast::OrderBy>) -> Result<()> {
    let select = match body {
        SetExpr::Select(select) => select,
        SetExpr::SetOperation { left, right, .. } => return in_body(left, None).and_then(|()| in_body(right, None)),
        _ => return Ok(()),
    };
    let (mut joined, mut is_outer) = (Joined::default(), false);
    for from in &mut select.from {
        is_outer |= joined.add(from)?;
    }
    let mut outputs = Vec::new();
    for item in &mut select.projection {
        match item {
            SelectItem::Wildcard(_) if is_outer => {
                return plan_err!("`*` cannot be taken of a full or right join with `using`; list the columns");
            }
            SelectItem::UnnamedExpr(Expr::Identifier(name)) if joined.meaning(name).is_some() => {
                outputs.push(normal(name));
                *item = SelectItem::ExprWithAlias { expr: Expr::Identifier(name.clone()), alias: name.clone() };
            }
            SelectItem::ExprWithAlias { alias, .. } => outputs.push(normal(alias)),
            _ => {}
        }
    }
    let _ =
        (select.projection.visit(&mut joined), select.selection.visit(&mut joined), select.group_by.visit(&mut joined));
    let _ =
        (select.having.visit(&mut joined), select.qualify.visit(&mut joined), select.named_window.visit(&mut joined));
    let _ = select.distinct.visit(&mut joined);
    // In `order by`, a name is first an output's.
    joined.columns.retain(|(name, _)| !outputs.contains(name));
    let _ = order_by.map(|order_by| order_by.visit(&mut joined));
    Ok(())
}
