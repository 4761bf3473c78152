//! Finds a file's header among its first rows, and its columns by name.

use std::collections::BTreeSet;

use ruleoff_schema::Layout;
use ruleoff_schema::{listed, nearest};

use super::limits::check_columns;
use super::records::Records;
use crate::report::{Refusal, Reject};
use crate::spelling::cells::TRUE_NUMBER;

pub(super) const MOST_TITLE_ROWS: usize = 100;

#[derive(Clone, Debug, Default)]
pub struct Header {
    /// As they are written, without the empty ones that trailing separators make.
    pub names: Vec<String>,
    pub line: u32,
    /// The rows above it that are not blank, each with its line. For XML, the paths and values before the first record.
    pub titles: Vec<(u32, Vec<String>)>,
    /// The names that were looked for, squashed. Another table's header may have those that this one lacks.
    pub wanted: BTreeSet<String>,
    /// How many other tables stand among those.
    pub tables_above: usize,
    /// The cells below the table that are no data. They are looked for only if a feed reads them.
    pub notes: Vec<String>,
    /// Each record names its own fields, as in XML and JSON. Any name may then turn up.
    pub is_open: bool,
    /// The format has no place for notes or blank rows.
    pub is_all_data: bool,
    /// Whether `1.234` has its plain meaning unless another value says otherwise.
    pub presumes_point: bool,
    /// A workbook's other visible sheets that have anything on them.
    pub unused_sheets: Vec<String>,
    pub sheet: String,
    /// Counted from 1, where several sheets are read. Otherwise it is 0.
    pub sheet_number: u32,
    /// How many of the last titles are of this table alone, where it is not its file's first.
    pub own_titles: usize,
}

/// Headers match whatever their case, spacing and punctuation.
pub fn squashed(name: &str) -> String {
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

/// A column with an empty header is `column_9`, by its place.
fn unnamed_place(squashed: &str) -> Option<usize> {
    squashed.strip_prefix("column")?.parse::<usize>().ok()?.checked_sub(1)
}

impl Header {
    /// A row as a header, without the empty names that trailing separators make, unless one of those is wanted.
    pub(crate) fn of_row<'c>(line: u32, cells: impl Iterator<Item = &'c str>, wanted: &BTreeSet<String>) -> Header {
        let mut names: Vec<String> = cells.map(|name| name.trim_start_matches(TRUE_NUMBER).into()).collect();
        let unnamed = wanted
            .range("column".to_string()..)
            .map_while(|name| name.starts_with("column").then(|| unnamed_place(name)))
            .flatten();
        let least = if names.iter().all(String::is_empty) { 0 } else { unnamed.max().map_or(0, |place| place + 1) };
        while names.len() > least && names.pop_if(|name| name.is_empty()).is_some() {}
        Header { names, line, presumes_point: true, ..Header::default() }
    }

    /// The wanted names that another table or sheet must have to be read too.
    pub(crate) fn needed_by(&self, layout: &Layout) -> Vec<String> {
        let is_optional = |name: &String| layout.optional.iter().any(|optional| squashed(optional) == *name);
        let is_needed = |name: &&String| if layout.takes_all_tables { !is_optional(name) } else { self.has(name) };
        self.wanted.iter().filter(is_needed).cloned().collect()
    }

    /// And at least one that is wanted.
    pub(crate) fn has_all(&self, needed: &[String]) -> bool {
        needed.iter().all(|name| self.has(name)) && self.count_of(&self.wanted) > 0
    }

    fn places(&self, name: &str) -> Vec<usize> {
        let matching = |same: &dyn Fn(&String) -> bool| {
            (0..self.names.len()).filter(|&place| same(&self.names[place])).collect::<Vec<_>>()
        };
        let (exact, squashed_name) = (matching(&|known| known == name), squashed(name));
        if let Some(place) =
            unnamed_place(&squashed_name).filter(|&place| self.names.get(place).is_some_and(String::is_empty))
        {
            return vec![place];
        }
        if exact.is_empty() && !squashed_name.is_empty() {
            matching(&|known| squashed(known) == squashed_name)
        } else {
            exact
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.is_open || !self.places(name).is_empty()
    }

    /// How many of some squashed names it has.
    pub(crate) fn count_of(&self, wanted: &BTreeSet<String>) -> usize {
        self.names.iter().map(|name| squashed(name)).filter(|name| wanted.contains(name)).collect::<BTreeSet<_>>().len()
    }

    /// What `title.<name>` stands for: the first cell of a numbered title row, or what follows a label.
    pub(crate) fn title(&self, name: &str) -> Option<String> {
        let numbered = name
            .strip_prefix("line_")
            .and_then(|number| self.titles.get(number.parse::<usize>().ok()?.checked_sub(1)?));
        let name = squashed(name);
        let (above, own) = self.titles.split_at(self.titles.len() - self.own_titles);
        let labelled = own.iter().chain(above).find_map(|(_, cells)| match &cells[..] {
            [path, value] if self.is_open => {
                let mut tails = std::iter::successors(Some(path.as_str()), |path| Some(path.split_once('/')?.1));
                tails.any(|tail| squashed(tail) == name).then(|| value.clone())
            }
            cells => cells.iter().enumerate().find_map(|(place, cell)| match cell.split_once(':') {
                _ if squashed(cell) == name => cells[place + 1..].iter().find(|value| !value.is_empty()).cloned(),
                Some((label, value)) if squashed(label) == name => Some(value.into()),
                _ => None,
            }),
        });
        numbered.and_then(|(_, cells)| cells.iter().find(|cell| !cell.is_empty()).cloned()).or(labelled)
    }

    /// What `note.<name>` stands for: what follows a label in a note, as `2024-01-31` does in `# as of 2024-01-31`.
    pub(crate) fn note(&self, name: &str) -> Option<String> {
        let name = squashed(name);
        self.notes.iter().find_map(|note| {
            // A label is short, and ends where a word does.
            let mut ends = note.char_indices().take(200).filter(|(_, letter)| !letter.is_alphanumeric());
            let (end, _) = ends.find(|&(end, _)| squashed(&note[..end]) == name)?;
            Some(note[end..].trim_start_matches([' ', ':']).into())
        })
    }

    pub(crate) fn place(&self, name: &str) -> Result<usize, Refusal> {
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

    pub(crate) fn lacks(&self, name: &str, advice: &str) -> Refusal {
        let known: Vec<String> = self.names.iter().map(|name| snake_case(name)).collect();
        let hint = match nearest(name, known.iter().map(String::as_str)) {
            Some(near) => format!("the nearest is `{near}`{advice}"),
            None => format!("it has {}{advice}", known.join(", ")),
        };
        Reject::new(format!("there is no column `{name}`"), hint).on_line(self.line).into()
    }
}

/// Of several ways to read a file's first rows, the one in which a row has most of the `wanted` names, and that row.
pub(super) fn find<'a, T: Copy>(
    candidates: impl IntoIterator<Item = (T, &'a Records)>,
    wanted: &[&str],
) -> Result<(T, Header), Refusal> {
    let (wanted, mut best, mut best_score) = (wanted.iter().map(|name| squashed(name)).collect(), None, (0, 0));
    for (way, records) in candidates {
        let mut titles = Vec::new();
        for &record in records.records.iter().take(MOST_TITLE_ROWS) {
            let header = Header::of_row(record.line, records.fields_of(record), &wanted);
            check_columns(header.names.len())?;
            if header.names.is_empty() {
                continue;
            }
            // Where no name is known, the first of the widest rows is the best guess, and makes the best message.
            let score = (header.count_of(&wanted), header.names.len());
            let score = if score.0 == 0 { score } else { (score.0, 0) };
            titles.push((record.line, header.names.clone()));
            if score > best_score {
                best_score = score;
                best = Some((way, Header { titles: titles[..titles.len() - 1].to_vec(), ..header }));
            }
        }
    }
    best.map(|(way, header)| (way, Header { wanted, ..header })).ok_or_else(|| {
        Reject::new(
            "it is empty, or its first line is cut off or longer than 16 MB",
            "a file needs at least a header: fetch it again",
        )
        .into()
    })
}
