//! Knows the header of another table in the same file, whether it stands above the header that was found or below it.

use std::collections::BTreeSet;

use ruleoff_schema::Layout;

use super::header::{Header, squashed};
use crate::report::{Refusal, Reject};

/// A header's names, ready to be looked for in every row.
pub(crate) struct Names {
    squashed: BTreeSet<String>,
    wanted: BTreeSet<String>,
    /// The first two bytes of each.
    openings: Vec<u16>,
    /// Ids mostly end in a digit, and names hardly ever.
    any_ends_in_digit: bool,
}

#[inline]
fn opening(text: &[u8]) -> u16 {
    let byte = |at: usize| text.get(at).map_or(0, u8::to_ascii_lowercase);
    u16::from_le_bytes([byte(0), byte(1)])
}

impl Names {
    pub fn of(header: &Header) -> Names {
        let names = || header.names.iter().filter(|name| !name.is_empty());
        Names {
            squashed: names().map(|name| squashed(name)).collect(),
            wanted: header.wanted.clone(),
            openings: names().map(|name| opening(name.as_bytes())).collect(),
            any_ends_in_digit: names().any(|name| name.ends_with(|last: char| last.is_ascii_digit())),
        }
    }

    /// Quick, and `true` for each name as it is written, in any case.
    #[inline]
    pub fn may_have(&self, cell: &[u8]) -> bool {
        let may_end_so = self.any_ends_in_digit || !cell.last().is_some_and(u8::is_ascii_digit);
        may_end_so && self.openings.contains(&opening(cell)) && self.has(cell)
    }

    #[inline(never)]
    fn has(&self, cell: &[u8]) -> bool {
        let letters = || cell.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase);
        !cell.is_ascii() || self.squashed.iter().any(|name| name.bytes().eq(letters()))
    }

    /// Whether a row has no figures, and enough of these names or other wanted ones, in any order, to head a table of the same things.
    pub fn are_shared_by<'c>(&self, cells: impl Iterator<Item = &'c str>) -> bool {
        let cells: Vec<String> = cells.filter(|cell| !cell.is_empty()).map(squashed).collect();
        let (known, others): (BTreeSet<_>, BTreeSet<_>) =
            cells.iter().partition(|cell| self.squashed.contains(*cell) || self.wanted.contains(*cell));
        let is_most = known.len() * 2 > cells.len().min(self.squashed.len()) || known.len() > 2;
        is_most
            && known.iter().any(|cell| self.squashed.contains(*cell))
            && known.len() >= self.squashed.len().min(2)
            && !others.iter().any(|cell| !cell.is_empty() && cell.bytes().all(|byte| byte.is_ascii_digit()))
    }
}

pub(crate) fn second_table(first: u32, second: u32) -> Refusal {
    let message =
        format!("a second header stands here: the file has a table from line {first}, and another from line {second}");
    Reject::new(message, "choose one with --section, or with `section` in the feed").on_line(second).into()
}

impl Header {
    /// The header with the most wanted names may be that of a later table, and the tables above it are no titles. Gives
    /// the header of the first that is to be read or, if that is further down, this one.
    pub(super) fn of_layout(mut self, layout: &Layout) -> Result<Header, Refusal> {
        let names = Names::of(&self);
        let is_header = |(_, cells): &(u32, Vec<String>)| names.are_shared_by(cells.iter().map(String::as_str));
        let is_row =
            |row: &(u32, Vec<String>)| row.1.iter().filter(|cell| !cell.is_empty()).count() > 1 && !is_header(row);
        let above: Vec<usize> = (0..self.titles.len())
            .filter(|&at| is_header(&self.titles[at]) && self.titles[at + 1..].iter().take(2).any(is_row))
            .collect();
        let Some(&first) = above.first() else { return Ok(self) };
        let second = above.get(1).map_or(self.line, |&at| self.titles[at].0);
        let needed = self.needed_by(layout);
        let fits = |&at: &usize| {
            Header { names: self.titles[at].1.clone(), wanted: self.wanted.clone(), ..Header::default() }
                .has_all(&needed)
        };
        let first_fitting = layout.takes_all_tables.then(|| 1 + above.iter().position(fits).unwrap_or(above.len()));
        let section = layout
            .section
            .map(usize::from)
            .or(first_fitting)
            .ok_or_else(|| second_table(self.titles[first].0, second))?;
        self.tables_above = above.len().min(section - 1);
        if let Some(&at) = above.get(section - 1) {
            (self.line, self.names) = self.titles[at].clone();
            self.titles.truncate(at);
        }
        Ok(self)
    }
}
