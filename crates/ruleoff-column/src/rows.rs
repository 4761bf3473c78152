use std::ops::Range;

use ruleoff_schema::{Table, Type};

use crate::{Column, SortKeys};

/// A column's name and declared type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Heading {
    pub name: String,
    pub ty: Type,
}

impl Heading {
    pub fn new(name: impl Into<String>, ty: Type) -> Heading {
        Heading { name: name.into(), ty }
    }

    pub fn of_table(table: &Table) -> Vec<Heading> {
        table.columns.iter().map(|column| Heading::new(&column.name, column.ty)).collect()
    }

    pub fn key_of(table: &Table) -> Vec<Heading> {
        table.key.iter().filter_map(|name| Some(Heading::new(name, table.column(name)?.ty))).collect()
    }
}

/// Named columns of one length.
#[derive(Clone, Debug, Default)]
pub struct Rows {
    len: usize,
    columns: Vec<(Heading, Column)>,
}

/// Rows lack a column that they must have. That is a slip in Ruleoff, and never in a user's data.
#[derive(Debug, thiserror::Error)]
#[error("Ruleoff looked for a column `{0}` that it had not read")]
pub struct NoSuchColumn(pub String);

impl Rows {
    /// Rows that have no columns yet.
    pub fn new(len: usize) -> Rows {
        Rows { len, columns: Vec::new() }
    }

    /// Columns that have no rows.
    pub fn empty(headings: &[Heading]) -> Rows {
        headings.iter().fold(Rows::new(0), |rows, heading| rows.with(heading.clone(), Column::all_null(heading.ty, 0)))
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Adds a column, or replaces the one of that name.
    pub fn set(&mut self, heading: Heading, column: Column) {
        debug_assert_eq!(column.len(), self.len, "the length of `{}`", heading.name);
        match self.columns.iter_mut().find(|(known, _)| known.name == heading.name) {
            Some(slot) => *slot = (heading, column),
            None => self.columns.push((heading, column)),
        }
    }

    pub fn with(mut self, heading: Heading, column: Column) -> Rows {
        self.set(heading, column);
        self
    }

    pub fn retain(&mut self, keep: impl Fn(&Heading) -> bool) {
        self.columns.retain(|(heading, _)| keep(heading));
    }

    /// A column that is absent reads as null, so one that is all null need not be stored.
    pub fn drop_empty_columns(&mut self) {
        self.columns.retain(|(_, column)| column.null_count() < column.len());
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Heading, &Column)> {
        self.columns.iter().map(|(heading, column)| (heading, column))
    }

    pub fn headings(&self) -> Vec<Heading> {
        self.iter().map(|(heading, _)| heading.clone()).collect()
    }

    pub fn entry(&self, name: &str) -> Option<(&Heading, &Column)> {
        self.iter().find(|(heading, _)| heading.name == name)
    }

    pub fn get(&self, name: &str) -> Option<&Column> {
        self.entry(name).map(|(_, column)| column)
    }

    /// A column that must be there.
    pub fn column(&self, name: &str) -> Result<&Column, NoSuchColumn> {
        self.get(name).ok_or_else(|| NoSuchColumn(name.into()))
    }

    /// For rows that may leave out a column which is all null, as those of a file or a load do.
    pub fn column_or_nulls(&self, heading: &Heading) -> Column {
        self.get(&heading.name).cloned().unwrap_or_else(|| Column::all_null(heading.ty, self.len))
    }

    fn map(&self, len: usize, change: impl Fn(&Column) -> Column) -> Rows {
        Rows { len, columns: self.iter().map(|(heading, column)| (heading.clone(), change(column))).collect() }
    }

    pub fn take(&self, rows: &[u32]) -> Rows {
        if rows.len() == self.len && crate::column::is_in_order(rows) {
            return self.clone();
        }
        self.map(rows.len(), |column| column.take(rows))
    }

    /// As [`Rows::take`], freeing each column as it goes.
    pub fn into_taken(mut self, rows: &[u32]) -> Rows {
        self.columns.iter_mut().for_each(|(_, column)| *column = column.picked(rows));
        Rows { len: rows.len(), ..self }
    }

    /// Just those of `headings` that it has.
    pub fn only(&self, headings: &[Heading]) -> Rows {
        let columns = self.columns.iter().filter(|(heading, _)| headings.contains(heading)).cloned().collect();
        Rows { len: self.len, columns }
    }

    /// Just those of the named columns that it has.
    pub fn named(&self, names: &[impl AsRef<str>]) -> Rows {
        let is_named = |(heading, _): &&(Heading, Column)| names.iter().any(|name| name.as_ref() == heading.name);
        Rows { len: self.len, columns: self.columns.iter().filter(is_named).cloned().collect() }
    }

    pub fn slice(&self, rows: Range<usize>) -> Rows {
        self.map(rows.len(), |column| column.slice(rows.clone()))
    }

    /// Parts end to end, with every column that any of them has.
    pub fn concat(parts: &[Rows]) -> Rows {
        Rows::joined(parts.to_vec())
    }

    /// As [`Rows::concat`], freeing the parts column by column.
    pub fn joined(mut parts: Vec<Rows>) -> Rows {
        let mut rows = Rows::new(parts.iter().map(Rows::len).sum());
        while let Some(heading) = parts.iter().find_map(|part| Some(part.columns.first()?.0.clone())) {
            let columns = parts.iter_mut().map(|part| {
                let place = part.columns.iter().position(|(known, _)| known.name == heading.name);
                place.map_or_else(|| Column::all_null(heading.ty, part.len), |place| part.columns.remove(place).1)
            });
            let column = Column::joined(heading.ty, columns.collect());
            rows.columns.push((heading, column));
        }
        rows
    }

    /// Keys that order the rows by the named columns, of which those that are absent tell no rows apart.
    pub fn sort_keys(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> SortKeys {
        SortKeys::of(self.len, names.into_iter().filter_map(|name| self.get(name.as_ref())))
    }

    /// A row's value in one column, for a message.
    pub fn shown(&self, row: usize, name: &str) -> String {
        self.entry(name).map_or_else(|| "null".into(), |(heading, column)| column.shown(row, heading.ty))
    }

    /// `security_id S1, side long`: a row's values in the named columns, for a message.
    pub fn describe(&self, row: usize, names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        let part = |name: &str| format!("{name} {}", self.shown(row, name));
        names.into_iter().map(|name| part(name.as_ref())).collect::<Vec<_>>().join(", ")
    }
}
