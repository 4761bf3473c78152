//! Knows a file's total rows by their labels and sums. Loaded as holdings, they would double the fund.
//!
//! ```text
//! A               10
//! B               20
//! Subtotal        30    the sum since the start, or since an earlier total: left out
//! TOTAL SA         7    a holding may be called so, and this one adds up to nothing
//! Grand total     99    no holding is called so, and rows may have been lost: a bad row
//! ```
//!
//! An amount that a feed works out, such as `value * 1000`, also adds up if the file's own numbers behind it do.

use ruleoff_column::{Column, Rows};
use ruleoff_schema::Table;

use super::required;
use crate::report::Reject;
use crate::rows::LINE;
use crate::rows::identifiers::{Identifier, identifier_column};

const WORDS: [&str; 9] =
    ["total", "totals", "totale", "subtotal", "sum", "summe", "zwischensumme", "gesamt", "gesamtsumme"];
/// With only these beside it, such a word is no name.
const SCOPES: &str =
    "account all assets bonds cash equities equity for fund grand holdings investments market net of portfolio
    positions records rows securities sub value";
/// A total may cover the rows since the start, or since one of this many totals before it.
const MOST_STARTS: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    None,
    /// Such as SUM.
    Ticker,
    /// TOTAL, which has also been a ticker.
    Bare,
    /// It could also be a name.
    Likely,
    Sure,
}

fn label(text: &str) -> Label {
    // Each of the words has one of these letters.
    if !text.bytes().any(|byte| matches!(byte, b't' | b'T' | b'm' | b'M')) {
        return Label::None;
    }
    let text = Identifier::split(text).next().map_or(text, |given| given.id);
    let is_one_of = |word: &str, words: &[&str]| words.iter().any(|known| word.eq_ignore_ascii_case(known));
    let words = || text.split([' ', '-', ':', '*', '(', ')']).filter(|word| !word.is_empty());
    let is_scope = |word: &str| SCOPES.split_whitespace().any(|known| word.eq_ignore_ascii_case(known));
    match words()
        .find(|word| !is_scope(word))
        .into_iter()
        .chain(words().next_back())
        .any(|word| is_one_of(word, &WORDS))
    {
        false => Label::None,
        true if text == "TOTAL" => Label::Bare,
        true if text.bytes().all(|byte| byte.is_ascii_uppercase()) && text.len() <= 5 => Label::Ticker,
        true if words().all(|word| is_one_of(word, &WORDS) || is_scope(word)) => Label::Sure,
        true if words().any(|word| is_one_of(word, &["subtotal", "sub"])) => Label::Sure,
        true => Label::Likely,
    }
}

/// How many rows there have been, and each amount's sum over them.
#[derive(Clone, Default)]
struct Running {
    rows: usize,
    sums: Vec<f64>,
}

/// Follows one table's rows through a file.
#[derive(Default)]
pub(super) struct Totals {
    so_far: Running,
    starts: Vec<Running>,
}

#[derive(Default)]
pub(super) struct Found {
    pub totals: Vec<u32>,
    pub faults: Vec<(u32, Reject)>,
}

/// A row that may be a total.
#[derive(Clone, Copy)]
struct Suspect {
    row: usize,
    /// Of its key.
    label: Label,
}

/// The rows that lack a key, or have a label in it.
fn suspects(table: &Table, rows: &Rows) -> Vec<Suspect> {
    let mut suspects: Vec<Suspect> = Vec::new();
    // In a part of the key that may be empty, such as a lot's number, a label counts only below a row of the same whole.
    let goes_on =
        |row: usize| row > 0 && required(table).filter_map(|name| rows.get(name)).all(|key| key.same(row, row - 1));
    let optional = table.columns.iter().filter(|column| column.optional).map(|column| (column.name.as_str(), true));
    for (name, is_optional) in required(table).map(|name| (name, false)).chain(optional) {
        let (Some(values), instead) = (rows.get(name), rows.get(&identifier_column(name))) else { continue };
        if !is_optional {
            let keyless = values.null_rows().filter(|&row| instead.is_none_or(|instead| instead.is_null(row)));
            suspects.extend(keyless.map(|row| Suspect { row, label: Label::None }));
        }
        for column in [values].into_iter().chain(instead).filter(|_| table.is_key(name)) {
            let Some((codes, texts)) = column.as_text() else { continue };
            let labels: Vec<Label> = texts.iter().map(label).collect();
            if labels.iter().any(|&label| label != Label::None) {
                let all = (0..codes.len())
                    .filter(|&row| !column.is_null(row))
                    .map(|row| Suspect { row, label: labels[codes[row] as usize] });
                suspects.extend(
                    all.filter(|suspect| suspect.label != Label::None && (!is_optional || goes_on(suspect.row))),
                );
            }
        }
    }
    suspects.sort_by_key(|suspect| (suspect.row, std::cmp::Reverse(suspect.label)));
    suspects.dedup_by_key(|suspect| suspect.row);
    suspects
}

impl Totals {
    /// Takes the file's next rows. `as_sent` gives the file's own numbers behind a column.
    pub fn find(&mut self, table: &Table, rows: &Rows, as_sent: &dyn Fn(&str) -> Vec<Column>, is_last: bool) -> Found {
        let (suspects, mut found) = (suspects(table, rows), Found::default());
        if suspects.is_empty() && is_last {
            return found;
        }
        let says_which = table.columns.iter().any(|column| column.additive);
        let is_amount = |name: &str| {
            name != LINE
                && table.column(name).is_some_and(|column| column.additive || !says_which && table.is_attribute(name))
        };
        let published = || rows.iter().filter(|(heading, _)| heading.ty.is_number() && is_amount(&heading.name));
        let (mut columns, mut behind) = (Vec::from_iter(published().map(|(_, column)| column.clone())), Vec::new());
        // The published amounts come first. `behind` has the places of the numbers behind each.
        for (heading, _) in published() {
            let start = columns.len();
            columns.extend(as_sent(&heading.name));
            behind.push(start..columns.len());
        }
        let amounts: Vec<_> = columns.iter().map(|column| column.doubles()).collect();
        let add = |running: &mut Running, rows: std::ops::Range<usize>| {
            running.rows += rows.len();
            running.sums.resize(columns.len(), 0.0);
            for ((sum, column), amounts) in running.sums.iter_mut().zip(&columns).zip(&amounts) {
                *sum += rows.clone().filter(|&row| !column.is_null(row)).map(|row| amounts[row]).sum::<f64>();
            }
        };
        let mut next = 0;
        for Suspect { row, label } in suspects.iter().copied() {
            add(&mut self.so_far, next..row);
            let given: Vec<usize> = (0..behind.len()).filter(|&at| !columns[at].is_null(row)).collect();
            let neighbour = if row == 0 { rows.len() - 1 } else { row - 1 };
            let has_gap =
                columns[..behind.len()].iter().any(|column| column.is_null(row) && !column.is_null(neighbour));
            // Each row may have been rounded on its own.
            let is_sum = |from: &Running, to: &Running, at: usize| {
                let (sum, total) = (to.sums[at] - from.sums.get(at).unwrap_or(&0.0), amounts[at][row]);
                let unit = 0.1f64.powi(columns[at].as_exact().map_or(0, |exact| exact.scale as i32));
                (sum - total).abs()
                    <= (unit * (to.rows - from.rows) as f64 / 2.0).clamp(total.abs() * 1e-11, total.abs() * 1e-3)
            };
            let adds_up = |from: &Running, to: &Running, at: usize| {
                let mut sent = behind[at].clone().filter(|&sent| !columns[sent].is_null(row)).peekable();
                !columns[at].is_null(row) && is_sum(from, to, at)
                    || sent.peek().is_some() && sent.all(|sent| is_sum(from, to, sent))
            };
            let mut to = self.so_far.clone();
            if to.rows == 0 && is_last {
                let ends = suspects.iter().skip(1).map(|suspect| suspect.row).chain([rows.len()]);
                suspects.iter().zip(ends).for_each(|(suspect, end)| add(&mut to, suspect.row + 1..end));
            }
            let start = Running::default();
            // One holding may happen to have another's amount, but hardly two of them.
            let is_telling = has_gap || label == Label::Likely && (given.len() > 1 || !self.starts.is_empty());
            let least_rows = if label == Label::Sure || label != Label::None && is_telling { 1 } else { 2 };
            let starts = || self.starts.iter().chain([&start]).filter(|from| to.rows - from.rows >= least_rows);
            let is_total = starts().any(|from| {
                given.iter().all(|&at| adds_up(from, &to, at)) && (0..behind.len()).any(|at| adds_up(from, &to, at))
            });
            let is_near =
                || starts().any(|from| given.iter().any(|&at| amounts[at][row] != 0.0 && adds_up(from, &to, at)));
            // With rows missing, a total is more than all that stands above it.
            let is_foot = label == Label::Bare
                && is_last
                && row + 1 == rows.len()
                && self.so_far.rows > 1
                && !given.is_empty()
                && given.iter().all(|&at| amounts[at][row].abs() > to.sums[at].abs());
            next = row + 1;
            if is_total {
                found.totals.push(row as u32);
                self.starts.drain(..self.starts.len().saturating_sub(MOST_STARTS));
                self.starts.push(self.so_far.clone());
            } else if label == Label::Sure || label != Label::None && (has_gap || is_foot || is_near()) {
                let hint = "rows may be missing; if not, take the line out, or leave it out with a feed's `where`";
                found
                    .faults
                    .push((row as u32, Reject::new("it reads as a total, but the rows do not add up to it", hint)));
            } else {
                next = row;
            }
        }
        add(&mut self.so_far, next..rows.len());
        found
    }
}
