//! Parameters, from PostgreSQL's text and binary formats.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use bytes::Buf;
use chrono::DateTime;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;
use pgwire::api::Type;

use ruleoff_query::{Parameter, Tokens};
use ruleoff_schema::Date;

use super::encoding::ClientEncoding;
use super::values::{DAYS_TO_2000, MICROS_TO_2000, array_of, item_of, type_of};
use crate::{Error, Result};

/// The type that the words around a parameter give it: those of a cast, or of a count of rows.
fn written_type(before: &[&Token], after: &[&Token]) -> Option<Type> {
    let is =
        |token: &Token, keywords: &[Keyword]| matches!(token, Token::Word(word) if keywords.contains(&word.keyword));
    let named = match (before, after) {
        (_, [Token::DoubleColon, rest @ ..]) => rest,
        ([.., cast, Token::LParen], [word, rest @ ..]) if is(cast, &[Keyword::CAST]) && is(word, &[Keyword::AS]) => {
            rest
        }
        ([.., word], _) if is(word, &[Keyword::LIMIT, Keyword::OFFSET, Keyword::FIRST, Keyword::NEXT]) => {
            return Some(Type::INT8);
        }
        _ => return None,
    };
    let ty = match super::control::word(named.first()?).as_str() {
        "text" | "varchar" => Type::TEXT,
        "date" => Type::DATE,
        "timestamp" if !named.get(1).is_some_and(|word| is(word, &[Keyword::WITH])) => Type::TIMESTAMP,
        "timestamp" | "timestamptz" => Type::TIMESTAMPTZ,
        "smallint" | "int2" => Type::INT2,
        "int" | "integer" | "int4" => Type::INT4,
        "bigint" | "int8" => Type::INT8,
        "numeric" | "decimal" => Type::NUMERIC,
        "double" | "float" | "float8" => Type::FLOAT8,
        "real" | "float4" => Type::FLOAT4,
        "boolean" | "bool" => Type::BOOL,
        _ => return None,
    };
    if named.get(1) == Some(&&Token::LBracket) { array_of(&ty) } else { Some(ty) }
}

/// The type of a parameter that the client left open.
pub fn undeclared(tokens: &Tokens, place: usize, inferred: &HashMap<String, Option<DataType>>) -> Type {
    let (name, words) = (format!("${}", place + 1), tokens.significant().collect::<Vec<_>>());
    let places = (0..words.len()).filter(|&at| matches!(words[at], Token::Placeholder(own) if *own == name));
    if let Some(ty) = places.into_iter().find_map(|at| written_type(&words[..at], &words[at + 1..])) {
        return ty;
    }
    let ty = inferred.get(&name).and_then(Option::as_ref).map_or(Type::TEXT, type_of);
    let is_list = words.windows(3).any(|three| {
        matches!(three, [Token::Word(word), Token::LParen, Token::Placeholder(own)]
            if *own == name && [Keyword::ANY, Keyword::ALL].contains(&word.keyword))
    });
    array_of(&ty).filter(|_| is_list).unwrap_or(ty)
}

/// Some value of a type, with which to find the types of a result.
pub fn sample(ty: &Type) -> Parameter {
    match (item_of(ty), from_text(ty, "1")) {
        (Some(item), _) => Parameter::List(vec![sample(&item)]),
        (_, Parameter::Typed(_, ty @ ("date" | "timestamp" | "timestamptz"))) => {
            Parameter::Typed("2000-01-01".into(), ty)
        }
        (_, Parameter::Text(_)) => Parameter::Null("text"),
        (_, other) => other,
    }
}

fn from_text(ty: &Type, text: &str) -> Parameter {
    let name = match *ty {
        Type::NUMERIC => return Parameter::Number(text.into()),
        Type::BOOL => "boolean",
        Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => "bigint",
        Type::FLOAT4 | Type::FLOAT8 => "double",
        // JDBC puts its zone after a date.
        Type::DATE => return Parameter::Typed(text.split(' ').next().unwrap_or_default().into(), "date"),
        Type::TIMESTAMP => return Parameter::Typed(without_zone(text).into(), "timestamp"),
        Type::TIMESTAMPTZ => "timestamp",
        _ => return Parameter::Text(text.into()),
    };
    Parameter::Typed(text.into(), name)
}

/// PostgreSQL ignores one in a plain timestamp.
fn without_zone(text: &str) -> &str {
    let zone = text.char_indices().skip(10).find(|(_, c)| "+-Z".contains(*c));
    text[..zone.map_or(text.len(), |(place, _)| place)].trim_end()
}

pub fn read(ty: &Type, bytes: Option<&[u8]>, is_binary: bool, encoding: ClientEncoding) -> Result<Parameter> {
    let unreadable = || {
        Error::wrong(format!("a parameter cannot be read as {}", ty.name()))
            .hint("send it as text, and cast it in the query, as in $1::date")
    };
    let Some(bytes) = bytes else {
        return Ok(Parameter::Null(match from_text(ty, "") {
            Parameter::Typed(_, name) => name,
            Parameter::Number(_) => "decimal",
            _ => "text",
        }));
    };
    Ok(match (item_of(ty), is_binary) {
        (None, _) if !is_binary || [Type::TEXT, Type::VARCHAR, Type::BPCHAR, Type::NAME].contains(ty) => {
            from_text(ty, &encoding.decode(bytes)?)
        }
        (None, _) => from_text(ty, &binary_as_text(ty, bytes).ok_or_else(unreadable)?),
        (Some(item), false) => {
            let items = ruleoff_expr::array_items(&encoding.decode(bytes)?).ok_or_else(unreadable)?;
            Parameter::List(
                items
                    .iter()
                    .map(|text| read(&item, text.as_deref().map(str::as_bytes), false, ClientEncoding::Utf8))
                    .collect::<Result<_>>()?,
            )
        }
        (Some(item), true) => {
            let items = binary_items(bytes).ok_or_else(unreadable)?;
            Parameter::List(items.into_iter().map(|bytes| read(&item, bytes, true, encoding)).collect::<Result<_>>()?)
        }
    })
}

fn binary_items(bytes: &[u8]) -> Option<Vec<Option<&[u8]>>> {
    let (mut rest, mut items) = (bytes.get(if bytes.starts_with(&[0, 0, 0, 1]) { 20 } else { 12 }..)?, Vec::new());
    while !rest.is_empty() {
        items.push(match usize::try_from(rest.try_get_i32().ok()?) {
            Ok(length) => Some(rest.split_off(..length)?),
            Err(_) => None,
        });
    }
    (bytes[3] <= 1).then_some(items)
}

fn binary_as_text(ty: &Type, mut bytes: &[u8]) -> Option<String> {
    Some(match *ty {
        Type::BOOL => (bytes.try_get_u8().ok()? != 0).to_string(),
        Type::INT2 => bytes.try_get_i16().ok()?.to_string(),
        Type::INT4 | Type::OID => bytes.try_get_i32().ok()?.to_string(),
        Type::INT8 => bytes.try_get_i64().ok()?.to_string(),
        Type::FLOAT4 => bytes.try_get_f32().ok()?.to_string(),
        Type::FLOAT8 => bytes.try_get_f64().ok()?.to_string(),
        Type::DATE => Date(DAYS_TO_2000).plus(bytes.try_get_i32().ok()?.into()).to_string(),
        Type::TIMESTAMP | Type::TIMESTAMPTZ => {
            DateTime::from_timestamp_micros(bytes.try_get_i64().ok()?.checked_add(MICROS_TO_2000)?)?
                .naive_utc()
                .to_string()
        }
        Type::NUMERIC => numeric(bytes)?,

        _ => return None,
    })
}

/// The reverse of `values::numeric`.
fn numeric(bytes: &[u8]) -> Option<String> {
    let words: Vec<i16> = bytes.as_chunks().0.iter().map(|&pair| i16::from_be_bytes(pair)).collect();
    let [_, weight @ -20..20, sign @ (0 | 0x4000), scale @ 0..80, ref groups @ ..] = words[..] else { return None };
    let group = |power: i16| {
        format!("{:04}", usize::try_from(weight - power).ok().and_then(|place| groups.get(place)).unwrap_or(&0))
    };
    let whole: String = (0..=weight.max(0)).rev().map(group).collect();
    let fraction: String = (1..=20).map(|place| group(-place)).collect();
    Some(format!(
        "{}{:0>1}.{}",
        if sign == 0 { "" } else { "-" },
        whole.trim_start_matches('0'),
        &fraction[..scale as usize]
    ))
}
