//! A block of a file's records, as stretches of one string.

use super::limits;
use super::limits::{MOST_FIELD_BYTES, MOST_RECORD_BYTES};
use crate::report::Refusal;

#[derive(Clone, Debug, Default)]
pub(crate) struct Records {
    pub text: String,
    /// Where each field starts and ends in `text`.
    pub fields: Vec<(u32, u32)>,
    pub records: Vec<Record>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Record {
    pub first_field: u32,
    pub width: u32,
    /// That it starts on.
    pub line: u32,
}

impl Records {
    /// Empty past the record's end.
    #[inline]
    pub fn field(&self, record: Record, column: usize) -> &str {
        if column >= record.width as usize {
            return "";
        }
        let (start, end) = self.fields[record.first_field as usize + column];
        &self.text[start as usize..end as usize]
    }

    pub fn fields_of(&self, record: Record) -> impl Iterator<Item = &str> {
        (0..record.width as usize).map(move |column| self.field(record, column).trim())
    }

    /// The line of the first field that is too long.
    pub fn long_field(&self) -> Option<u32> {
        let has_one = |&&record: &&Record| self.fields_of(record).any(|field| field.len() > MOST_FIELD_BYTES);
        (self.text.len() > MOST_FIELD_BYTES)
            .then(|| self.records.iter().find(has_one))
            .flatten()
            .map(|record| record.line)
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.fields.clear();
        self.records.clear();
    }

    pub fn push(&mut self, line: u32, fields: impl IntoIterator<Item = impl AsRef<str>>) {
        self.push_with(line, fields, |field, text| text.push_str(field.as_ref()));
    }

    /// `spell` adds a field to the text that it is given.
    pub fn push_with<T>(
        &mut self,
        line: u32,
        fields: impl IntoIterator<Item = T>,
        mut spell: impl FnMut(T, &mut String),
    ) {
        let first_field = self.fields.len() as u32;
        for field in fields {
            let start = self.text.len() as u32;
            spell(field, &mut self.text);
            self.fields.push((start, self.text.len() as u32));
        }
        self.records.push(Record { first_field, width: self.fields.len() as u32 - first_field, line });
    }
}

/// One record that names its own fields. A nested field's name is its path, such as `identifiers/isin/value`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Element {
    pub line: u32,
    /// That of its [`Spot`](crate::report::Spot).
    pub byte: u32,
    text: String,
    /// Where each field's name starts, where its value starts, and where that ends.
    fields: Vec<[usize; 3]>,
}

impl Element {
    pub fn begin(&mut self, line: u32) {
        (self.line, self.byte) = (line, 0);
        self.text.clear();
        self.fields.clear();
    }

    /// One without fields, in the same spot.
    pub fn emptied(&self) -> Element {
        Element { line: self.line, byte: self.byte, ..Element::default() }
    }

    pub fn push(&mut self, name: &str, value: &str) {
        let start = self.text.len();
        self.text.extend([name, value.trim()]);
        self.fields.push([start, start + name.len(), self.text.len()]);
    }

    pub fn push_named(&mut self, name: [&str; 3], value: &str) {
        let start = self.text.len();
        self.text.extend(name);
        let middle = self.text.len();
        self.text.push_str(value.trim());
        self.fields.push([start, middle, self.text.len()]);
    }

    pub fn push_joined<'p>(&mut self, name: &'p str, parts: impl IntoIterator<Item = &'p str>) {
        let start = self.text.len();
        self.text.extend([name].into_iter().chain(parts));
        self.fields.push([start, start + name.len(), self.text.len()]);
    }

    /// Of its names and values.
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// The value of the first of these fields that has one.
    pub fn any(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.get(name))
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.fields.iter().map(|&[name, value, end]| (&self.text[name..value], &self.text[value..end]))
    }

    pub fn check_length(&self) -> Result<(), Refusal> {
        let is_long = self.text.len() > MOST_RECORD_BYTES;
        if is_long { Err(limits::past("a record is longer than 16 MB").on_line(self.line).into()) } else { Ok(()) }
    }

    pub fn check_size(&self) -> Result<(), Refusal> {
        let has_long_field =
            self.text.len() > MOST_FIELD_BYTES && self.fields().any(|(_, value)| value.len() > MOST_FIELD_BYTES);
        if has_long_field { Err(limits::long_field(self.line)) } else { self.check_length() }
    }

    /// The first value of a field, unless it is empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.fields().find(|&(known, value)| known == name && !value.is_empty()).map(|(_, value)| value)
    }
}
