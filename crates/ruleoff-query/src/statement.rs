//! SQL as tokens: cut into statements, and with parameters put in.
//!
//! A parameter becomes a literal before the query is parsed. So it is typed, and takes part in exact arithmetic, just
//! as if it had been written there.

use std::fmt;

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use ruleoff_expr::SqlError;

use crate::{QueryError, Result};

/// One statement, with its strings and names spelled as they were.
#[derive(Clone, Debug, Default)]
pub struct Tokens(pub Vec<Token>);

#[derive(Clone, Debug, PartialEq)]
pub enum Parameter {
    /// Of this SQL type, or of none.
    Null(&'static str),
    Text(String),
    /// Text that is cast to this SQL type.
    Typed(String, &'static str),
    /// A decimal, which keeps all its digits.
    Number(String),
    List(Vec<Parameter>),
}

impl Parameter {
    fn literal(&self) -> Result<String> {
        let quoted = |text: &str| format!("'{}'", text.replace('\'', "''"));
        Ok(match self {
            Parameter::Null("") => "null".into(),
            Parameter::Null(ty) => format!("cast(null as {ty})"),
            Parameter::Text(text) => quoted(text),
            Parameter::Typed(text, ty) => format!("cast({} as {ty})", quoted(text)),
            Parameter::Number(text) => {
                let (digits, exponent) = text.trim().split_once(['e', 'E']).unwrap_or((text.trim(), "0"));
                let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
                let whole = whole.strip_prefix(['-', '+']).unwrap_or(whole);
                let is_plain = whole.chars().chain(fraction.chars()).all(|c| c.is_ascii_digit());
                let (Ok(exponent), true) = (exponent.parse::<i8>(), is_plain && whole.len() + fraction.len() > 0)
                else {
                    return Err(QueryError::invalid(format!("the parameter {} is not a number", quoted(text))));
                };
                let scale = (fraction.len() as i64 - i64::from(exponent)).max(0);
                let precision = ((whole.len() as i64 + i64::from(exponent)).max(0) + scale).max(1);
                format!("cast({} as decimal({precision},{scale}))", text.trim())
            }
            Parameter::List(items) => {
                format!("make_array({})", items.iter().map(Parameter::literal).collect::<Result<Vec<_>>>()?.join(","))
            }
        })
    }
}

fn place_of(token: &Token) -> Option<usize> {
    let Token::Placeholder(name) = token else { return None };
    usize::from(name.strip_prefix('$')?.parse::<u16>().ok()?).checked_sub(1)
}

/// The tokenizer always undoes the escapes of these two kinds of string, and a token does not show them again.
fn spelled(token: &Token) -> String {
    match token {
        Token::EscapedStringLiteral(text) | Token::UnicodeStringLiteral(text) => {
            format!("'{}'", text.replace('\'', "''"))
        }
        other => other.to_string(),
    }
}

impl Tokens {
    /// The statements of a text, without the empty ones.
    pub fn split(sql: &str) -> Result<Vec<Tokens>> {
        let too_large = |error: SqlError| QueryError::Invalid { message: error.message, hint: error.hint };
        ruleoff_expr::check_size(sql).map_err(too_large)?;
        let tokens =
            Tokenizer::new(&GenericDialect, sql).with_unescape(false).tokenize().map_err(QueryError::invalid)?;
        let statements = tokens.split(|token| *token == Token::SemiColon).map(|tokens| Tokens(tokens.into()));
        Ok(statements.filter(|tokens| tokens.significant().next().is_some()).collect())
    }

    pub fn of_one(sql: &str) -> Result<Tokens> {
        let count = |statements: Vec<Tokens>| QueryError::invalid(format!("give one query, not {}", statements.len()));
        <[Tokens; 1]>::try_from(Tokens::split(sql)?).map(|[only]| only).map_err(count)
    }

    /// Without spaces and comments.
    pub fn significant(&self) -> impl Iterator<Item = &Token> {
        self.0.iter().filter(|token| !matches!(token, Token::Whitespace(_)))
    }

    pub fn parameter_count(&self) -> usize {
        self.0.iter().filter_map(place_of).max().map_or(0, |last| last + 1)
    }

    /// The text, with `$1` and so on replaced.
    pub fn with(&self, parameters: &[Parameter]) -> Result<String> {
        if parameters.len() < self.parameter_count() {
            let (wanted, given) = (ruleoff_schema::counted(self.parameter_count(), "parameter"), parameters.len());
            return Err(QueryError::invalid(format!("the query has {wanted}, and was given {given}")));
        }
        let spell = |token: &Token| match place_of(token) {
            Some(place) => Ok(format!(" {} ", parameters[place].literal()?)),
            None => Ok(spelled(token)),
        };
        self.0.iter().map(spell).collect()
    }
}

impl fmt::Display for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|token| f.write_str(&spelled(token)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_keep_their_spelling() {
        let statements = Tokens::split("select 'a;''b' as \"x\"\"y\" -- c;\n;; /* d; */ ; select E'\\'', $1").unwrap();
        let texts: Vec<String> = statements.iter().map(Tokens::to_string).collect();
        assert_eq!(texts, ["select 'a;''b' as \"x\"\"y\" -- c;\n", " select '''', $1"]);
        let escaped = Tokens::of_one(r"E'a\\nb''', U&'\0027'").unwrap();
        assert_eq!(escaped.with(&[]).unwrap(), r"'a\nb''', ''''");
    }

    #[test]
    fn a_parameter_stays_one_value() {
        let tokens = Tokens::of_one("select '$1', $2, $1").unwrap();
        let parameters = [Parameter::Text("'; drop".into()), Parameter::Number("-1.50e1".into())];
        assert_eq!(tokens.with(&parameters).unwrap(), "select '$1',  cast(-1.50e1 as decimal(3,1)) ,  '''; drop' ");
        for text in ["1 or 1=1", "", "-", "1e", "--1", "NaN"] {
            assert!(Parameter::Number(text.into()).literal().is_err(), "{text}");
        }
    }
}
