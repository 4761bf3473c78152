//! Finds a file's header among its first rows, and its columns by name.

use ruleoff_schema::{listed, nearest};

use super::records::Records;
use crate::report::{Refusal, Reject};

pub(super) const MOST_TITLE_ROWS: usize = 100;

#[derive(Clone, Debug, Default)]
pub(crate) struct Header {
    /// As they are written, without the empty ones that trailing separators make.
    pub names: Vec<String>,
    pub line: u32,
    /// The lines above it that are not blank.
    pub title_lines: Vec<u32>,
}

/// Headers match whatever their case, spacing and punctuation.
fn squashed(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// `Market Value ($)` and `MarketValue` as `market_value`.
pub(crate) fn snake_case(name: &str) -> String {
    let (mut snake, mut before) = (String::new(), ' ');
    for c in name.chars() {
        let starts_word = !before.is_alphanumeric() || before.is_lowercase() && c.is_uppercase();
        if c.is_alphanumeric() {
            snake.extend((starts_word && !snake.is_empty()).then_some('_').into_iter().chain(c.to_lowercase()));
        }
        before = c;
    }
    snake
}

impl Header {
    fn places(&self, name: &str) -> Vec<usize> {
        let matching = |same: &dyn Fn(&String) -> bool| {
            (0..self.names.len()).filter(|&place| same(&self.names[place])).collect::<Vec<_>>()
        };
        let (exact, squashed_name) = (matching(&|known| known == name), squashed(name));
        if exact.is_empty() && !squashed_name.is_empty() {
            matching(&|known| squashed(known) == squashed_name)
        } else {
            exact
        }
    }

    pub fn has(&self, name: &str) -> bool {
        !self.places(name).is_empty()
    }

    pub fn place(&self, name: &str) -> Result<usize, Refusal> {
        match self.places(name)[..] {
            [place] => Ok(place),
            [] => Err(self.lacks(name, "")),
            ref places => {
                let names = listed(places.iter().map(|&place| format!("`{}`", self.names[place])));
                let hint =
                    "remove one, or name the one that is meant in a feed, in double quotes and just as it is written";
                Err(Reject::new(format!("the columns {names} each read as `{name}`"), hint).on_line(self.line).into())
            }
        }
    }

    pub fn lacks(&self, name: &str, advice: &str) -> Refusal {
        let known: Vec<String> = self.names.iter().map(|name| snake_case(name)).collect();
        let hint = match nearest(name, known.iter().map(String::as_str)) {
            Some(near) => format!("the nearest is `{near}`{advice}"),
            None => format!("it has {}{advice}", known.join(", ")),
        };
        Reject::new(format!("there is no column `{name}`"), hint).on_line(self.line).into()
    }
}

/// Of several ways to split a file's first rows, the one in which a row has most of the `wanted` names, and that row.
pub(super) fn find<T: Copy>(candidates: Vec<(T, Records)>, wanted: &[&str]) -> Result<(T, Header), Refusal> {
    let wanted: Vec<String> = wanted.iter().map(|name| squashed(name)).collect();
    let mut best: Option<((usize, usize), T, Header)> = None;
    for (way, records) in &candidates {
        let mut title_lines = Vec::new();
        for &record in records.records.iter().take(MOST_TITLE_ROWS) {
            let mut names: Vec<String> = records.fields_of(record).map(String::from).collect();
            while names.pop_if(|name| name.is_empty()).is_some() {}
            if names.is_empty() {
                continue;
            }
            let found: Vec<String> = names.iter().map(|name| squashed(name)).collect();
            let matches = wanted.iter().filter(|name| found.contains(name)).count();
            // Where no name is known, the first of the widest rows is the best guess, and makes the best message.
            let score = (matches, if matches == 0 { names.len() } else { 0 });
            if best.as_ref().is_none_or(|(known, ..)| score > *known) {
                best = Some((score, *way, Header { names, line: record.line, title_lines: title_lines.clone() }));
            }
            title_lines.push(record.line);
        }
    }
    let start = candidates
        .first()
        .map(|(_, records)| records.text.trim_start().chars().take(200).collect::<String>().to_lowercase());
    match (best, start) {
        (_, Some(start)) if start.starts_with('<') && start.contains("html") => {
            Err(Reject::new("it is a web page, not data", "the download may have been redirected; fetch it again")
                .into())
        }
        (Some((_, way, header)), _) => Ok((way, header)),
        (None, _) => {
            Err(Reject::new("it is empty, or its first line is cut off", "a file needs at least a header").into())
        }
    }
}
