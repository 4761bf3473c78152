//! Finds the names in a SQL text as it stands in a model's file, so that they can be changed and all else left as it is.

use std::ops::Range;

/// A word, or one other character. Strings and comments have none.
struct Token {
    text: String,
    span: Range<usize>,
}

/// A name that may be a column's.
pub(super) struct Name {
    pub name: String,
    /// In the file.
    pub span: Range<usize>,
    pub qualifier: Option<String>,
    pub in_aggregate: bool,
    /// It follows `as`.
    pub is_alias: bool,
    /// It is all of one item of a `select`, and so gives that its name.
    pub is_item: bool,
    /// It stands within no brackets, in the list of a `select`.
    pub is_in_result: bool,
}

/// `span` is of a TOML string, with its quotes.
fn tokens(file: &str, span: Range<usize>) -> Vec<Token> {
    let quotes = ["\"\"\"", "'''", "\"", "'"]
        .into_iter()
        .find(|quotes| file[span.clone()].starts_with(quotes))
        .map_or(0, str::len);
    let (mut at, end, mut found) = (span.start + quotes, span.end - quotes, Vec::new());
    let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    while let Some(first) = file.get(at..end).and_then(|rest| rest.chars().next()) {
        let rest = &file[at..end];
        let through =
            |start: usize, mark: &str| rest[start..].find(mark).map_or(rest.len(), |place| start + place + mark.len());
        let (len, counts) = match first {
            '\'' => (through(1, "'"), false),
            '-' if rest.starts_with("--") => (through(2, "\n").min(through(2, "\\n")), false),
            '/' if rest.starts_with("/*") => (through(2, "*/"), false),
            '\\' => (1 + rest[1..].chars().next().map_or(0, char::len_utf8), false),
            _ if is_in_word(first) => (rest.find(|letter| !is_in_word(letter)).unwrap_or(rest.len()), true),
            _ => (first.len_utf8(), first != '"' && !first.is_whitespace()),
        };
        found.extend(counts.then(|| Token { text: rest[..len].to_lowercase(), span: at..at + len }));
        at += len;
    }
    found
}

/// The place after the bracket that closes the one at `open`.
fn after_brackets(tokens: &[Token], open: usize) -> usize {
    let mut depth = 0;
    let closes = |token: &Token| {
        depth += i32::from(token.text == "(") - i32::from(token.text == ")");
        depth == 0
    };
    tokens.iter().skip(open).position(closes).map_or(tokens.len(), |place| open + place + 1)
}

pub(super) fn names(file: &str, span: Range<usize>, is_aggregate: impl Fn(&str) -> bool) -> Vec<Name> {
    let tokens = tokens(file, span);
    let text = |place: usize| tokens.get(place).map_or("", |token| token.text.as_str());
    // Where the outermost aggregate ends, and for each open bracket whether its latest clause is a `select`.
    let (mut aggregate_end, mut in_select, mut found) = (0, vec![false], Vec::new());
    for (place, token) in tokens.iter().enumerate() {
        match (token.text.as_str(), text(place + 1)) {
            ("(", _) => in_select.push(false),
            (")", _) => in_select.truncate(in_select.len().max(2) - 1),
            ("select" | "from", _) => in_select.last_mut().into_iter().for_each(|is| *is = token.text == "select"),
            (function, "(") if is_aggregate(function) => {
                let end = after_brackets(&tokens, place + 1);
                let end = if text(end) == "filter" { after_brackets(&tokens, end + 1) } else { end };
                aggregate_end = if text(end) == "over" { aggregate_end } else { aggregate_end.max(end) };
            }
            (_, "(" | ".") => {}
            (name, next) => {
                let is_qualified = place >= 2 && text(place - 1) == ".";
                let before = text(place.wrapping_sub(if is_qualified { 3 } else { 1 }));
                let is_selected = in_select.last() == Some(&true);
                found.push(Name {
                    name: name.into(),
                    span: token.span.clone(),
                    qualifier: is_qualified.then(|| text(place - 2).into()),
                    in_aggregate: place < aggregate_end,
                    is_alias: before == "as",
                    is_item: is_selected
                        && ["select", "distinct", ","].contains(&before)
                        && ["from", ",", ""].contains(&next),
                    is_in_result: is_selected && in_select.len() == 1,
                });
            }
        }
    }
    found
}
