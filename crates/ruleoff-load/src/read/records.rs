//! A block of a file's records, as stretches of one string.

#[derive(Debug, Default)]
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

    pub fn push(&mut self, line: u32, fields: impl IntoIterator<Item = impl AsRef<str>>) {
        let first_field = self.fields.len() as u32;
        for field in fields {
            let start = self.text.len() as u32;
            self.text.push_str(field.as_ref());
            self.fields.push((start, self.text.len() as u32));
        }
        self.records.push(Record { first_field, width: self.fields.len() as u32 - first_field, line });
    }
}
