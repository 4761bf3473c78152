//! `DECLARE`, `FETCH` and `MOVE`. A cursor is a query that is under way, so it only goes forward.

use datafusion::sql::sqlparser::tokenizer::Token;
use ruleoff_query::Tokens;

use super::control::word;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct Declaration {
    pub name: String,
    pub is_binary: bool,
    /// It outlasts its transaction.
    pub is_held: bool,
}

#[derive(Clone, Debug)]
pub struct Fetch {
    pub cursor: String,
    pub count: usize,
    /// The rows are passed over, and not sent.
    pub is_move: bool,
}

impl Declaration {
    /// With its query.
    pub fn read(tokens: &Tokens) -> Result<(Tokens, Declaration)> {
        let misspelt = || Error::wrong("write DECLARE name [BINARY] CURSOR [WITH HOLD] FOR query");
        let is_for =
            |token: &Token| matches!(token, Token::Word(own) if own.quote_style.is_none() && word(token) == "for");
        let start = tokens.0.iter().position(is_for).ok_or_else(misspelt)?;
        let words: Vec<String> = Tokens(tokens.0[..start].into()).significant().map(word).collect();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let (["declare", name, options @ .., "cursor"]
        | ["declare", name, options @ .., "cursor", "with" | "without", "hold"]) = &words[..]
        else {
            return Err(misspelt());
        };
        if !options.iter().all(|option| ["binary", "asensitive", "insensitive", "no", "scroll"].contains(option)) {
            return Err(misspelt());
        }
        let declaration = Declaration {
            name: name.to_string(),
            is_binary: options.contains(&"binary"),
            is_held: words.ends_with(&["with", "hold"]),
        };
        Ok((Tokens(tokens.0[start + 1..].into()), declaration))
    }
}

impl Fetch {
    pub fn read(verb: &str, words: &[&str]) -> Result<Fetch> {
        let refusal =
            || Error::refused("a cursor only goes forward").hint("write FETCH [NEXT | count | ALL] FROM name");
        let ([direction @ .., "from" | "in", cursor] | [direction @ .., cursor]) = words else { return Err(refusal()) };
        let count = match direction {
            [] | ["next" | "forward"] => 1,
            ["all"] | ["forward", "all"] => usize::MAX,
            [count] | ["forward", count] => count.parse().ok().filter(|&count| count > 0).ok_or_else(refusal)?,
            _ => return Err(refusal()),
        };
        Ok(Fetch { cursor: cursor.to_string(), count, is_move: verb == "move" })
    }
}
