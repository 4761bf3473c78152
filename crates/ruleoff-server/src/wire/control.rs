//! Tells queries from the statements that clients send to set up a connection.

use datafusion::sql::sqlparser::tokenizer::Token;
use ruleoff_query::{Parameter, Tokens};

use super::copy::Copying;
use super::cursor::{Declaration, Fetch};
use crate::{Error, Result};

/// What is done with a query's rows.
#[derive(Clone)]
pub enum Purpose {
    Select,
    Show,
    Copy(Copying),
    Declare(Declaration),
}

#[derive(Clone)]
pub enum Request {
    Empty,
    Query(Tokens, Purpose),
    Fetch(Fetch),
    Control(Control),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Control {
    /// With an isolation level, if it names one.
    Begin(Option<String>),
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackToSavepoint(String),
    /// Without a value, back to the one at the start. `is_local` keeps it to the transaction.
    Set {
        name: String,
        value: Option<String>,
        is_local: bool,
    },
    ResetAll,
    DiscardAll,
    /// Without a name, all.
    Deallocate(Option<String>),
    /// Without a name, all cursors.
    Close(Option<String>),
    /// It means nothing where nothing can be written. This is its tag.
    Idle(&'static str),
}

/// Keywords and bare names in lower case, and strings without their quotes.
pub fn word(token: &Token) -> String {
    match token {
        Token::Word(word) if word.quote_style.is_none() => word.value.to_lowercase(),
        Token::Word(word) => word.value.clone(),
        Token::SingleQuotedString(text) => text.replace("''", "'"),
        Token::EscapedStringLiteral(text) => text.clone(),
        other => other.to_string(),
    }
}

fn isolation(words: &[&str]) -> Option<String> {
    let start = words.windows(2).position(|pair| pair == ["isolation", "level"])? + 2;
    let level = words.get(start..start + if words.get(start) == Some(&"serializable") { 1 } else { 2 })?;
    Some(level.join(" "))
}

fn setting(words: &[&str]) -> String {
    match words {
        ["time", "zone"] => "timezone".into(),
        ["transaction", "isolation", "level"] => "transaction_isolation".into(),
        _ => words.concat().to_lowercase(),
    }
}

fn set(words: &[&str], is_local: bool) -> Result<Control> {
    let isolated = |name: &str, is_local| match isolation(words) {
        Some(level) => Control::Set { name: name.into(), value: Some(level), is_local },
        None => Control::Idle("SET"),
    };
    let (name, value) = match (words, words.iter().position(|word| ["=", "to"].contains(word))) {
        (["characteristics", ..], _) => return Ok(isolated("default_transaction_isolation", false)),
        (["transaction", ..], _) => return Ok(isolated("transaction_isolation", true)),
        (["time", "zone", value @ ..], _) => (&["timezone"][..], value),
        (["names", value @ ..], _) => (&["client_encoding"][..], value),
        (["schema", value @ ..], _) => (&["search_path"][..], value),
        (_, Some(sign)) => (&words[..sign], &words[sign + 1..]),
        _ => return Err(Error::wrong("write SET name = value")),
    };
    Ok(Control::Set { name: setting(name), value: (value != ["default"]).then(|| value.concat()), is_local })
}

impl Request {
    pub fn read(tokens: Tokens) -> Result<Request> {
        let words: Vec<String> = tokens.significant().map(word).collect();
        Ok(Request::Control(match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [] => return Ok(Request::Empty),
            ["begin", rest @ ..] | ["start", "transaction", rest @ ..] => Control::Begin(isolation(rest)),
            ["commit" | "end", ..] => Control::Commit,
            ["rollback", rest @ .., name] if rest.contains(&"to") => Control::RollbackToSavepoint(name.to_string()),
            ["rollback" | "abort", ..] => Control::Rollback,
            ["set", "local", rest @ ..] => set(rest, true)?,
            ["set", "session", rest @ ..] | ["set", rest @ ..] => match rest {
                ["authorization", "default"] => Control::Idle("SET"),
                _ => set(rest, false)?,
            },
            ["reset", "all"] => Control::ResetAll,
            ["reset", name @ ..] => Control::Set { name: setting(name), value: None, is_local: false },
            ["discard", "all"] => Control::DiscardAll,
            ["deallocate", .., "all"] => Control::Deallocate(None),
            ["deallocate", .., name] => Control::Deallocate(Some(name.to_string())),
            ["savepoint", name] => Control::Savepoint(name.to_string()),
            ["release", .., name] => Control::Release(name.to_string()),
            ["discard", _] => Control::Idle("DISCARD"),
            ["unlisten", _] => Control::Idle("UNLISTEN"),
            ["close", "all"] => Control::Close(None),
            ["close", name] => Control::Close(Some(name.to_string())),
            ["copy", ..] => {
                return Copying::read(&tokens).map(|(query, how)| Request::Query(query, Purpose::Copy(how)));
            }
            ["declare", ..] => {
                return Declaration::read(&tokens)
                    .map(|(query, cursor)| Request::Query(query, Purpose::Declare(cursor)));
            }
            [verb @ ("fetch" | "move"), rest @ ..] => return Fetch::read(verb, rest).map(Request::Fetch),
            ["show", first, ..] if !["tables", "columns", "full", "extended"].contains(first) => {
                let name = setting(&words[1..].iter().map(String::as_str).collect::<Vec<_>>());
                let query = Tokens::of_one(&format!("select current_setting($1) as \"{}\"", name.replace('"', "")))?;
                return Ok(Request::Query(Tokens::of_one(&query.with(&[Parameter::Text(name)])?)?, Purpose::Show));
            }
            _ => return Ok(Request::Query(tokens, Purpose::Select)),
        }))
    }
}
