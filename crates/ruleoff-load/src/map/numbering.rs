//! Gives keys to events that come without any: their date, a hash of their values, and their place among the file's equal lines.
//!
//! So a file that overlaps an earlier one gives its lines the same keys, and two equal fills are two events.

use hashbrown::HashMap;
use ruleoff_column::{Column, Heading, Rows};
use ruleoff_schema::{EFFECTIVE_DATE, PROCEDURE_MODE, Table, Type};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::rows::identifiers::identifier_column;

/// How often each line has stood in a file so far.
#[derive(Default)]
pub(super) struct Numbering(HashMap<u64, u32>);

impl Numbering {
    /// The keys are stored, so they go by how values are spelled and not by how they are held.
    pub fn number(&mut self, table: &Table, key: &str, rows: &mut Rows) {
        let names =
            table.column_names().filter(|name| *name != key).flat_map(|name| [name.into(), identifier_column(name)]);
        let columns: Vec<_> = names.chain([PROCEDURE_MODE.into()]).filter_map(|name| rows.entry(&name)).collect();
        let id = |row: usize| {
            // A sum, so that the order of the table's columns does not matter.
            let of_cell = |(heading, values): &(&Heading, &Column)| {
                let spelled = values.spelled(row, if heading.ty.is_exact() { Type::DECIMAL } else { heading.ty })?;
                Some(xxh3_64_with_seed(spelled.as_bytes(), xxh3_64_with_seed(heading.name.as_bytes(), 0)))
            };
            let hash = columns.iter().filter_map(of_cell).fold(0, u64::wrapping_add);
            let nth = self.0.entry(hash).and_modify(|count| *count += 1).or_insert(1);
            Some(format!("{}-{hash:016x}-{nth}", rows.shown(row, EFFECTIVE_DATE)))
        };
        let ids = Column::from_texts((0..rows.len()).map(id));
        rows.set(Heading::new(key, Type::Text), ids);
    }
}
