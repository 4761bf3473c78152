//! The identifiers that a row gives for its security. They are kept with the row as one text, in the order that they
//! are tried, so that a correction to `identifiers` can re-point it.

use ruleoff_column::{Column, Rows, SortKeys};
use ruleoff_schema::Table;

const BETWEEN_PARTS: char = '\u{1f}';
const BETWEEN_IDENTIFIERS: &str = "\u{1e}";
/// Marks the one that names a security which has to be created, where that is not the first.
const PRIMARY: char = '*';

/// The stored column with the identifiers that `column` was resolved from.
pub(crate) fn identifier_column(column: &str) -> String {
    format!("_{column}")
}

/// Whether any of the rows came by identifiers.
pub(crate) fn has_identifiers(table: &Table, rows: &Rows) -> bool {
    let mut kept = table.security_columns().into_iter().filter_map(|(name, _)| rows.get(&identifier_column(name)));
    kept.any(|kept| kept.null_count() < kept.len())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Identifier<'a> {
    pub kind: &'a str,
    pub id: &'a str,
    pub is_primary: bool,
}

impl<'a> Identifier<'a> {
    pub fn new(kind: &'a str, id: &'a str) -> Identifier<'a> {
        Identifier { kind, id, is_primary: false }
    }

    pub fn join(identifiers: impl IntoIterator<Item = Identifier<'a>>) -> String {
        let mut text = String::new();
        for Identifier { kind, id, is_primary } in identifiers {
            text.push_str(if text.is_empty() { "" } else { BETWEEN_IDENTIFIERS });
            text.extend(is_primary.then_some(PRIMARY));
            text.extend(kind.chars().flat_map(char::to_uppercase));
            text.push(BETWEEN_PARTS);
            text.push_str(id);
        }
        text
    }

    pub fn split(text: &'a str) -> impl Iterator<Item = Identifier<'a>> {
        let parts = text.split(BETWEEN_IDENTIFIERS).filter_map(|part| part.split_once(BETWEEN_PARTS));
        parts.map(|(kind, id)| Identifier {
            kind: kind.trim_start_matches(PRIMARY),
            id,
            is_primary: kind.starts_with(PRIMARY),
        })
    }

    /// `CUSIP 123 or TICKER ABC`.
    pub fn describe(text: &str) -> String {
        Identifier::split(text)
            .map(|identifier| format!("{} {}", identifier.kind, identifier.id))
            .collect::<Vec<_>>()
            .join(" or ")
    }
}

/// Each row's identifiers, from columns that are named after their kind. `id` has its kind in the column after it.
pub(crate) fn joined(len: usize, columns: &[(&str, Column)]) -> Column {
    let distinct = SortKeys::of(len, columns.iter().map(|(_, column)| column)).groups();
    let of_row = |&row: &u32| {
        let identifier = |place: usize| {
            let (name, column) = &columns[place];
            let kind = match name.rsplit('_').next() {
                Some("type") => return None,
                Some("id") => {
                    columns.get(place + 1).and_then(|(_, kinds)| kinds.text(row as usize)).unwrap_or_default()
                }
                kind => kind.unwrap_or(name),
            };
            Some(Identifier::new(kind, column.text(row as usize)?))
        };
        Some(Identifier::join((0..columns.len()).filter_map(identifier))).filter(|text| !text.is_empty())
    };
    Column::from_texts(distinct.first_rows.iter().map(of_row)).take(&distinct.ids)
}
