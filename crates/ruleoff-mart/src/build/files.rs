//! Writes the rows that units compute. The few rows of each of many dates wait for each other, and share a file.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use ruleoff_column::Rows;
use ruleoff_store::{Cell, DataFile, RowRange, Store, Written};

use crate::error::Result;

/// Rows wait until there are this many.
const SHARED_ROWS: usize = 1 << 16;

pub(super) struct NewFiles<'a> {
    store: &'a Store,
    may_wait: bool,
    pub written: Vec<Written>,
    /// By model: what stands for their file until it is written, and the rows.
    waiting: BTreeMap<String, (Arc<DataFile>, Vec<Rows>)>,
}

/// Where some rows start.
pub(super) struct Place(Arc<DataFile>, usize);

impl Place {
    pub fn rows(&self, rows: Range<usize>) -> RowRange {
        RowRange { file: self.0.clone(), start: (self.1 + rows.start) as u32, len: rows.len() as u32 }
    }
}

fn count(chunks: &[Rows]) -> usize {
    chunks.iter().map(Rows::len).sum()
}

impl<'a> NewFiles<'a> {
    pub fn new(store: &'a Store, may_wait: bool) -> NewFiles<'a> {
        NewFiles { store, may_wait, written: Vec::new(), waiting: BTreeMap::new() }
    }

    pub fn write(&mut self, model: &str, chunks: &[Rows]) -> Result<Place> {
        let written = self.store.write(model, chunks)?;
        let place = Place(written.file.clone(), 0);
        self.written.push(written);
        Ok(place)
    }

    /// For rows with just the model's own columns, which nothing will read from the file before [`NewFiles::flush`].
    pub fn write_later(&mut self, model: &str, chunks: Vec<Rows>) -> Result<Place> {
        if !self.may_wait || count(&chunks) >= SHARED_ROWS {
            return self.write(model, &chunks);
        }
        let stand_in = || (DataFile { path: String::new(), bytes: 0 }.into(), Vec::new());
        let (file, waiting) = self.waiting.entry(model.into()).or_insert_with(stand_in);
        let place = Place(file.clone(), count(waiting));
        waiting.extend(chunks);
        Ok(place)
    }

    /// Writes the rows that wait, if there are enough of them or `at_last`, and points their cells at the files.
    pub fn flush<'c>(&mut self, at_last: bool, cells: impl Iterator<Item = &'c mut Cell>) -> Result<()> {
        let mut files = Vec::new();
        for (model, (stand_in, chunks)) in std::mem::take(&mut self.waiting) {
            if at_last || count(&chunks) >= SHARED_ROWS {
                files.push((stand_in, self.write(&model, &chunks)?.0));
            } else {
                self.waiting.insert(model, (stand_in, chunks));
            }
        }
        for built in cells.take_while(|_| !files.is_empty()).flat_map(|cell| &mut cell.built) {
            for part in 0..built.parts.len() {
                if let Some((_, file)) =
                    files.iter().find(|(stand_in, _)| Arc::ptr_eq(stand_in, &built.parts[part].file))
                {
                    Arc::make_mut(built).parts[part].file = file.clone();
                }
            }
        }
        Ok(())
    }
}
