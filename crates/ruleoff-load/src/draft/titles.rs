//! Looks in a file's titles, and in its name, for the fund and the date that its rows lack.

use super::sample::is_date;
use crate::format::header::{Header, snake_case, squashed};

const FUNDS: [&str; 9] =
    ["fundid", "fundcode", "fundticker", "tickersymbol", "portfolio", "accountid", "accountnumber", "account", "fund"];
/// Dates that are not the file's own.
const OTHER_DATES: [&str; 6] = ["inception", "launch", "generated", "created", "printed", "from"];

/// Each label with its value.
pub(super) fn labelled(header: &Header) -> impl Iterator<Item = (String, &str)> {
    header.titles.iter().filter_map(|(_, cells)| {
        let mut filled = cells.iter().filter(|cell| !cell.is_empty());
        let (first, second) = (filled.next()?, filled.next());
        let (label, value) = second.map(|value| (first.as_str(), value.as_str())).or_else(|| first.split_once(':'))?;
        let label = snake_case(if header.is_open { label.rsplit('/').next()? } else { label });
        (label.starts_with(|first: char| first.is_ascii_alphabetic()) && label.is_ascii())
            .then(|| (format!("title.{label}"), value.trim()))
    })
}

pub(super) fn entity(header: &Header) -> Option<String> {
    FUNDS.iter().find_map(|name| {
        labelled(header).map(|(label, _)| label).find(|label| squashed(&label["title.".len()..]) == *name)
    })
}

/// The last stretch of a text that is a date, and a pattern that finds its like.
fn date_within(text: &str) -> Option<(String, &str)> {
    let letters: Vec<(usize, char)> = text.char_indices().take(300).collect();
    let is_edge = |at: usize| {
        at == 0 || at == letters.len() || !letters[at - 1].1.is_alphanumeric() || !letters[at].1.is_alphanumeric()
    };
    let is_word = |at: usize| letters[at].1.is_alphanumeric();
    let stretches = (0..letters.len())
        .rev()
        .filter(|&start| is_edge(start) && is_word(start))
        .flat_map(|start| (start + 8..=letters.len().min(start + 20)).map(move |end| (start, end)));
    let stretch = |(start, end): (usize, usize)| {
        &text[letters[start].0
            ..letters.get(end).map_or(letters[end - 1].0 + letters[end - 1].1.len_utf8(), |next| next.0)]
    };
    let date =
        stretches.filter(|&(_, end)| is_edge(end) && is_word(end - 1)).map(stretch).find(|stretch| is_date(stretch))?;
    let runs: Vec<char> = date.chars().collect();
    let part = |run: &[char]| match run[0] {
        '0'..='9' if run.len() > 2 => format!("[0-9]{{{}}}", run.len()),
        '0'..='9' => "[0-9]{1,2}".into(),
        letter if letter.is_alphabetic() => r"\pL+".into(),
        _ => format!("[{}]+", String::from_iter(run).replace('-', "") + if run.contains(&'-') { "-" } else { "" }),
    };
    let kind = |c: &char| (c.is_ascii_digit(), c.is_alphabetic());
    Some((runs.chunk_by(|a, b| kind(a) == kind(b)).map(part).collect(), date))
}

/// An expression, and the date that it gives.
pub(super) fn date<'h>(header: &'h Header, file_name: &'h str) -> Option<(String, &'h str)> {
    let is_own = |text: &str| !OTHER_DATES.iter().any(|word| text.to_lowercase().contains(word));
    let found = |of: &str, text: &'h str| {
        date_within(text).map(|(pattern, date)| (format!("regexp_match({of}, '({pattern})')[1]"), date))
    };
    let lines = header
        .titles
        .iter()
        .filter(|_| !header.is_open)
        .enumerate()
        .filter_map(|(nth, (_, cells))| Some((nth, cells.iter().find(|cell| !cell.is_empty())?)));
    labelled(header)
        .find(|(label, value)| is_own(label) && is_date(value))
        .or_else(|| {
            lines
                .filter(|(_, text)| is_own(text))
                .find_map(|(nth, text)| found(&format!("title.line_{}", nth + 1), text))
        })
        .or_else(|| found("file.name", file_name))
}
