//! From an expression's text to its tree: parse, resolve names, let DataFusion type it, lower it.

mod lower;
mod names;
mod totals;
mod usage;

use std::fmt;
use std::ops::ControlFlow;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::DataFusionError;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{ExprSchemable, ScalarUDF, cast};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::prelude::SessionConfig;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;
use ruleoff_column::{arrow_type, type_of};
use ruleoff_schema::{Located, ProjectError, Type};

pub(crate) use lower::Lowering;
pub(crate) use names::Name;
pub use names::{Mention, Resolve};

use crate::functions::{Fx, MixedNulls, Raise, Widening};
use crate::limits::Measure;
use crate::node::NoRate;
use crate::session::without_widening;
use crate::standard::{DaysAsWritten, mend_arrays, mend_precedence};
use crate::{Expression, plain_message};

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct SqlError {
    pub message: String,
    pub hint: Option<String>,
}

impl SqlError {
    pub fn new(message: impl Into<String>) -> SqlError {
        SqlError { message: message.into(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> SqlError {
        SqlError { hint: Some(hint.into()), ..self }
    }

    /// As a fault of the project file that the expression stands in.
    pub fn at(self, text: &Located<String>) -> ProjectError {
        ProjectError { hint: self.hint, ..text.place.error(self.message) }
    }
}

impl From<DataFusionError> for SqlError {
    fn from(error: DataFusionError) -> SqlError {
        let message = plain_message(&error);
        if message.starts_with("Cannot coerce") {
            let hint = "these types do not go together, such as a number (Decimal, Int) and text (Utf8). \
                        Check the columns, or convert one with cast(... as decimal)";
            return SqlError::new(message).hint(hint);
        }
        SqlError::new(message)
    }
}

impl From<ParserError> for SqlError {
    fn from(error: ParserError) -> SqlError {
        DataFusionError::from(error).into()
    }
}

/// A parsed expression. It prints the same however it was spaced.
#[derive(Clone, Debug)]
pub struct Syntax(ast::Expr);

impl Syntax {
    pub fn parse(text: &str) -> Result<Syntax, SqlError> {
        // A lone word is a name even where SQL keeps it for itself, as it does `user` and `end`.
        let word = text.trim().to_lowercase();
        let is_word = word.starts_with(char::is_alphabetic) && word.chars().all(|c| c.is_alphanumeric() || c == '_');
        if is_word
            && !["null", "true", "false", "current_date", "current_time", "current_timestamp"].contains(&word.as_str())
        {
            return Ok(Syntax(ast::Expr::Identifier(ast::Ident::new(word))));
        }
        crate::check_size(text)?;
        let mut parser = Parser::new(&GenericDialect).try_with_sql(text)?;
        let mut expr = parser.parse_expr()?;
        mend_precedence(&mut expr);
        mend_arrays(&mut expr)?;
        match parser.peek_token().token {
            Token::EOF => Measure::default().add(&expr).map(|()| Syntax(expr)),
            extra => Err(SqlError::new(format!("the expression ends before `{extra}`"))),
        }
    }

    /// With each of the given names replaced by its definition.
    pub fn substituted(mut self, definitions: &[(String, Syntax)]) -> Result<Syntax, SqlError> {
        // Definitions that each name the last one twice would double with every line.
        let mut added = Measure::default();
        let substitution = ast::visit_expressions_mut(&mut self.0, |expr| {
            if let ast::Expr::Identifier(name) = expr
                && let Some((_, definition)) =
                    definitions.iter().rfind(|(defined, _)| name.value.eq_ignore_ascii_case(defined))
            {
                added.add(&definition.0).map_or_else(ControlFlow::Break, ControlFlow::Continue)?;
                *expr = ast::Expr::Nested(definition.0.clone().into());
            }
            ControlFlow::Continue(())
        });
        substitution.break_value().map_or_else(|| Measure::default().add(&self.0), Err).map(|()| self)
    }

    /// Whether its writer has said that the result may be null: with `null`, with `nullif` or, unless it is to be a
    /// number, with a `case` that has no `else`.
    pub fn allows_for_null(&self, ty: Type) -> bool {
        let found = ast::visit_expressions(&self.0, |expr| {
            let says_so = match expr {
                ast::Expr::Value(value) => value.value == ast::Value::Null,
                ast::Expr::Function(call) => call.name.to_string().eq_ignore_ascii_case("nullif"),
                ast::Expr::Case { else_result, .. } => else_result.is_none() && !ty.is_number(),
                _ => false,
            };
            if says_so { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        found.is_break()
    }

    /// The conditions that `and` joins.
    pub fn conjuncts(&self) -> Vec<Syntax> {
        match &self.0 {
            ast::Expr::BinaryOp { left, op: ast::BinaryOperator::And, right } => {
                [left, right].into_iter().flat_map(|side| Syntax((**side).clone()).conjuncts()).collect()
            }
            ast::Expr::Nested(inner) => Syntax((**inner).clone()).conjuncts(),
            _ => vec![self.clone()],
        }
    }
}

impl fmt::Display for Syntax {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The type that an expression is to have.
#[derive(Clone, Copy, Debug)]
pub enum Wanted {
    /// Its own. Any decimal becomes plain `decimal`.
    Any,
    Exactly(Type),
    /// This one, unless it gives text, which the caller then reads itself.
    OrText(Type),
}

pub struct Compiler {
    state: SessionState,
}

impl Default for Compiler {
    fn default() -> Compiler {
        // Fields look for mixed nulls themselves, and can name a row.
        let mut state = without_widening(SessionConfig::new(), MixedNulls::Skipped);
        let conversions = [NoRate::Fails, NoRate::GivesNull].map(Fx::of_models).map(ScalarUDF::new_from_impl);
        for function in conversions.into_iter().chain([ScalarUDF::new_from_impl(Raise::default())]) {
            state.register_udf(function.into()).ok();
        }
        Compiler { state }
    }
}

impl Compiler {
    /// Of a function, by its name in lower case.
    pub fn is_aggregate(&self, function: &str) -> bool {
        self.state.aggregate_functions().contains_key(function)
    }

    pub fn compile(&self, syntax: &Syntax, wanted: Wanted, resolve: Resolve) -> Result<Expression, SqlError> {
        let asked = match wanted {
            Wanted::Any => None,
            Wanted::Exactly(ty) | Wanted::OrText(ty) => Some(ty),
        };
        let mut expr = syntax.0.clone();
        let names = names::resolve(&mut expr, asked, &self.state, resolve)?;
        let fields: Vec<Field> = names.iter().map(|name| Field::new(&name.label, arrow_type(name.ty), true)).collect();
        let schema = DFSchema::try_from(Schema::new(fields))?;
        let planned =
            self.state.create_logical_expr_from_sql_expr(ast::ExprWithAlias { expr, alias: None }, &schema)?;
        let planned = planned.transform_up(|expr| Widening.rewrite(expr, &schema, self.state.config_options()))?.data;
        let mut planned = ExprSimplifier::new(SimplifyContext::default()).coerce(planned, &schema)?;

        let data_type = planned.get_type(&schema)?;
        let own = match data_type {
            DataType::Null => asked.unwrap_or(Type::Text),
            _ => type_of(&data_type)
                .ok_or_else(|| SqlError::new(format!("a column cannot hold a value of type {data_type}")))?,
        };
        let ty = match wanted {
            Wanted::OrText(_) if own == Type::Text => own,
            _ => asked.unwrap_or(own),
        };
        let fits = ty == own || ty == Type::Text || ty.is_number() && own.is_number();
        let casts = matches!((own, ty), (Type::Text | Type::Date | Type::Timestamp, Type::Date | Type::Timestamp));
        if !fits && !casts {
            let error = SqlError::new(format!("this gives {own}, where {ty} is needed"));
            return Err(error.hint(format!("if that is meant, write cast(... as {ty})")));
        }
        if !fits || data_type.is_null() {
            planned = cast(planned, arrow_type(ty));
        }
        let planned =
            planned.transform_up(|expr| DaysAsWritten.rewrite(expr, &schema, self.state.config_options()))?.data;
        // A decimal that becomes text keeps the decimals that it was declared with.
        let own = match data_type {
            DataType::Decimal128(precision, scale @ 0..) => Type::Decimal { precision, scale: scale as u8 },
            _ if fits => own,
            _ => ty,
        };
        let mut lowering = Lowering::new(&self.state, &schema, &names);
        let root = lowering.node(&planned)?;
        let slots = names.iter().map(|name| name.slot).collect();
        Ok(Expression { root, own, ty, slots, uses: lowering.uses, aggregates: lowering.aggregates })
    }
}
