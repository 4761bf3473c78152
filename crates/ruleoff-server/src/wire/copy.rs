//! `COPY … TO STDOUT`, in text, CSV and binary. It is a query whose rows are sent in another way.

use std::iter::Peekable;

use arrow::datatypes::Schema;
use datafusion::sql::sqlparser::tokenizer::Token;
use ruleoff_query::Tokens;

use super::control::word;
use super::encoding::ClientEncoding;
use crate::{Error, Kind, Result};

#[derive(Clone)]
pub struct Copying {
    /// `None` is the binary format.
    pub lines: Option<Lines>,
    /// In place of the connection's.
    pub encoding: Option<ClientEncoding>,
}

#[derive(Clone)]
pub struct Lines {
    pub has_header: bool,
    delimiter: char,
    null: String,
    /// In CSV: the quote, and what goes before one in a value.
    quotes: Option<[char; 2]>,
    /// The columns that are always quoted. `*` is all.
    quoted: Vec<String>,
}

fn is_word(token: &Token, wanted: &str) -> bool {
    matches!(token, Token::Word(own) if own.quote_style.is_none() && own.value.eq_ignore_ascii_case(wanted))
}

/// DuckDB reads a table by ranges of its pages. The catalog says that there is at most one, so it asks for all at once.
fn without_pages(mut query: Tokens) -> Result<Tokens> {
    let Tokens(all) = Tokens::of_one("ctid BETWEEN '(0,0)'::tid AND '(4294967295,0)'::tid")?;
    if let Some(start) = query.0.windows(all.len()).position(|tokens| tokens == all) {
        query.0.splice(start..start + all.len(), [Token::make_keyword("TRUE")]);
    }
    Ok(query)
}

/// The query of `(query)`, `table` or `table (columns)`.
fn query_of(source: &[Token]) -> Result<Tokens> {
    let [open, close] = [
        source.iter().position(|token| *token == Token::LParen),
        source.iter().rposition(|token| *token == Token::RParen),
    ];
    let (table, within) = match open.zip(close).filter(|(open, close)| open < close) {
        Some((open, close)) if Tokens(source[close + 1..].into()).significant().next().is_none() => {
            (&source[..open], Some(&source[open + 1..close]))
        }
        _ => (source, None),
    };
    let (table, within) = (Tokens(table.into()), within.map(|within| Tokens(within.into())));
    match (table.significant().next(), within) {
        (None, Some(query)) => without_pages(query),
        (_, columns) => Ok(Tokens::of_one(&format!(
            "select {} from {table}",
            columns.map_or("*".into(), |columns| columns.to_string())
        ))?),
    }
}

impl Copying {
    /// With its query.
    pub fn read(tokens: &Tokens) -> Result<(Tokens, Copying)> {
        let (start, mut depth) = (tokens.0.iter().position(|token| is_word(token, "copy")).unwrap_or(0) + 1, 0);
        let direction = tokens.0.iter().position(|token| {
            depth += i32::from(*token == Token::LParen) - i32::from(*token == Token::RParen);
            depth == 0 && (is_word(token, "to") || is_word(token, "from"))
        });
        let (source, rest) = tokens.0[start..].split_at(direction.unwrap_or(start) - start);
        let rest = Tokens(rest.into());
        let mut rest = rest.significant().peekable();
        if !["to", "stdout"].iter().all(|wanted| rest.next().is_some_and(|token| is_word(token, wanted))) {
            let refusal = Error::new(Kind::ReadOnly, "COPY can only send rows to the client");
            return Err(refusal.hint("write COPY (query) TO STDOUT, or psql's \\copy. `ruleoff load` takes rows in"));
        }
        Ok((query_of(source)?, Copying::with_options(&mut rest)?))
    }

    /// Both `(FORMAT csv, HEADER)` and the older `CSV HEADER`.
    fn with_options<'t>(tokens: &mut Peekable<impl Iterator<Item = &'t Token>>) -> Result<Copying> {
        let (mut format, mut has_header, mut quoted, mut encoding) = ("text".to_string(), false, Vec::new(), None);
        let (mut delimiter, mut null, mut quote, mut escape) = (None, None, None, None);
        while let Some(token) = tokens.next() {
            let option = word(token);
            let mut value = || {
                tokens
                    .find(|token| !is_word(token, "as"))
                    .map(word)
                    .ok_or_else(|| Error::wrong(format!("COPY's `{option}` needs a value")))
            };
            let character = |text: String| {
                text.parse()
                    .ok()
                    .filter(|c: &char| c.is_ascii() && !"\r\n\0".contains(*c))
                    .ok_or_else(|| Error::wrong(format!("COPY's `{option}` must be one character")))
            };
            match option.as_str() {
                "with" | "(" | ")" | "," => {}
                "binary" | "csv" => format = option,
                "format" => format = value()?.to_lowercase(),
                "delimiter" => delimiter = Some(character(value()?)?),
                "quote" => quote = Some(character(value()?)?),
                "escape" => escape = Some(character(value()?)?),
                "null" => null = Some(value()?),
                "encoding" => encoding = Some(ClientEncoding::named(&value()?)?),
                "header" => {
                    let truth = |token: &Token| {
                        [["false", "off", "0"], ["true", "on", "1"]]
                            .iter()
                            .position(|words| words.contains(&&*word(token).to_lowercase()))
                    };
                    has_header = tokens.next_if(|token| truth(token).is_some()).and_then(truth) != Some(0);
                }
                "force_quote" | "force" => {
                    tokens.next_if(|token| is_word(token, "quote"));
                    match tokens.next_if(|token| **token == Token::LParen) {
                        Some(_) => quoted.extend(
                            tokens
                                .take_while(|token| **token != Token::RParen)
                                .filter(|token| **token != Token::Comma)
                                .map(word),
                        ),
                        None => quoted.extend(tokens.next().map(word)),
                    }
                }
                _ => {
                    return Err(Error::wrong(format!("COPY has no option `{option}` here")).hint(
                        "the options are FORMAT, HEADER, DELIMITER, NULL, QUOTE, ESCAPE, FORCE_QUOTE and ENCODING",
                    ));
                }
            }
        }
        let (quotes, usual_delimiter, usual_null) = match format.as_str() {
            "binary" if !has_header => return Ok(Copying { lines: None, encoding }),
            "csv" => (Some([quote.unwrap_or('"'), escape.or(quote).unwrap_or('"')]), ',', ""),
            "text" if quote.or(escape).is_none() && quoted.is_empty() => (None, '\t', "\\N"),
            _ => {
                return Err(Error::wrong(format!("COPY has no format `{format}` with these options"))
                    .hint("choose csv, text or binary. Only csv has quotes, and binary has no header"));
            }
        };
        let (delimiter, null) = (delimiter.unwrap_or(usual_delimiter), null.unwrap_or(usual_null.into()));
        let is_ambiguous = quotes
            .map_or(delimiter.is_ascii_alphanumeric() || "\\.".contains(delimiter), |[quote, _]| quote == delimiter);
        if is_ambiguous || null.contains([delimiter, '\r', '\n']) {
            return Err(Error::wrong(format!("with the delimiter `{delimiter}`, the rows could not be read back")));
        }
        Ok(Copying { lines: Some(Lines { has_header, delimiter, null, quotes, quoted }), encoding })
    }
}

impl Lines {
    /// For each column, whether it is always quoted.
    pub fn quoted_in(&self, schema: &Schema) -> Result<Vec<bool>> {
        if let Some(unknown) = self.quoted.iter().find(|name| *name != "*" && schema.field_with_name(name).is_err()) {
            return Err(Error::wrong(format!("there is no column `{unknown}` to quote")));
        }
        Ok(schema
            .fields()
            .iter()
            .map(|field| self.quoted.iter().any(|name| name == "*" || name == field.name()))
            .collect())
    }

    /// Adds a row to `line`. Each value comes with whether it is always quoted.
    pub fn spell<'v>(&self, values: impl Iterator<Item = (Option<&'v str>, bool)>, line: &mut String) {
        for (place, (value, is_quoted)) in values.enumerate() {
            line.extend((place > 0).then_some(self.delimiter));
            match (value, self.quotes) {
                (None, _) => line.push_str(&self.null),
                // A line of just `\.` would end the data.
                (Some(text), Some([quote, escape]))
                    if is_quoted
                        || text == self.null
                        || text == "\\."
                        || text.contains([self.delimiter, quote, '\n', '\r']) =>
                {
                    line.push(quote);
                    line.extend(
                        text.chars().flat_map(|c| (c == quote || c == escape).then_some(escape).into_iter().chain([c])),
                    );
                    line.push(quote);
                }
                (Some(text), None)
                    if text.bytes().any(|byte| byte < b' ' || byte == b'\\' || char::from(byte) == self.delimiter) =>
                {
                    for c in text.chars() {
                        let letter = "\x08\t\n\x0b\x0c\r\\".find(c).map(|place| char::from(b"btnvfr\\"[place]));
                        line.extend(
                            (letter.is_some() || c == self.delimiter)
                                .then_some('\\')
                                .into_iter()
                                .chain(letter.or(Some(c))),
                        );
                    }
                }
                (Some(text), _) => line.push_str(text),
            }
        }
        line.push('\n');
    }
}
