//! The stored rows that a scan may need, before any file is opened: a part for each cell or batch.

use std::sync::Arc;

use datafusion::error::Result;
use ruleoff_column::{Heading, Rows};
use ruleoff_schema::Date;

/// A piece is held in memory whole.
const PIECE_ROWS: usize = 1 << 20;

#[derive(Clone)]
pub struct Part {
    pub date: Date,
    pub entity: Arc<str>,
    pub rows: usize,
}

type Read = dyn Fn(&[usize], &[Heading]) -> Result<Rows> + Send + Sync;

#[derive(Clone)]
pub struct Listing {
    /// In order of their dates.
    pub parts: Arc<[Part]>,
    read: Arc<Read>,
}

impl Listing {
    /// `read` gives some columns of some parts, end to end.
    pub fn new<T: Send + Sync + 'static>(
        parts: Vec<(Part, T)>,
        read: impl Fn(&[(&Part, &T)], &[Heading]) -> Result<Rows> + Send + Sync + 'static,
    ) -> Listing {
        let (parts, places): (Vec<Part>, Vec<T>) = parts.into_iter().unzip();
        let parts: Arc<[Part]> = parts.into();
        let all = parts.clone();
        let read = move |chosen: &[usize], headings: &[Heading]| {
            read(&chosen.iter().map(|&part| (&all[part], &places[part])).collect::<Vec<_>>(), headings)
        };
        Listing { parts, read: Arc::new(read) }
    }

    /// Of rows that are in memory, and of no one entity or date.
    pub fn ready(parts: Vec<Rows>) -> Listing {
        let part =
            |(place, rows): (i32, Rows)| (Part { date: Date(place), entity: Arc::default(), rows: rows.len() }, rows);
        let read = |parts: &[(&Part, &Rows)], headings: &[Heading]| {
            Ok(Rows::joined(parts.iter().map(|(_, rows)| rows.only(headings)).collect()))
        };
        Listing::new((0..).zip(parts).map(part).collect(), read)
    }

    pub fn read(&self, parts: &[usize], headings: &[Heading]) -> Result<Rows> {
        (self.read)(parts, headings)
    }

    pub fn rows_in(&self, parts: &[usize]) -> usize {
        parts.iter().map(|&part| self.parts[part].rows).sum()
    }

    /// The parts that are best read together.
    pub fn pieces(&self) -> Vec<Vec<usize>> {
        let (mut pieces, mut start, mut rows) = (Vec::new(), 0, 0);
        for (index, part) in self.parts.iter().enumerate() {
            rows += part.rows;
            // Each large date or batch has files and dictionaries of its own, which are not worth merging.
            let is_worthwhile = rows >= PIECE_ROWS / 128 || (index - start) * 8 >= self.parts.len();
            let ends_date = self.parts.get(index + 1).is_none_or(|next| next.date != part.date && is_worthwhile);
            if rows >= PIECE_ROWS || part.rows >= PIECE_ROWS / 64 || ends_date {
                pieces.push((start..=index).collect());
                (start, rows) = (index + 1, 0);
            }
        }
        pieces
    }
}
