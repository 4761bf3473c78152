//! Tells a row that leaves off its empty last fields from one whose fields are out of line.
//!
//! ```text
//! date,close,volume
//! 2024-01-29,10.5        whole, with no volume
//! 2024-01-30,10.6,700
//! 10.7,800               a number stands where the whole row has none, so something before it is lost
//! ```

use ruleoff_schema::counted;

use crate::format::records::{Record, Records};
use crate::report::Reject;
use crate::spelling::is_number;

#[derive(Clone, Default)]
pub(super) struct ShortRows {
    count: usize,
    /// The number of fields of the latest row, if that is short, and of the header.
    latest: Option<(usize, usize)>,
}

fn fault(fields: usize, width: usize) -> Reject {
    let remedy = if fields < width {
        "give the line a field for each column, even if that is empty"
    } else {
        "a value with the delimiter in it needs quotes"
    };
    let hint = format!("{remedy}; a feed's `where` can leave out lines that are not data");
    Reject::new(format!("it has {}, and the header has {width}", counted(fields, "field")), hint)
}

impl ShortRows {
    /// Each with its place in `rows`.
    pub fn faults(&mut self, block: &Records, rows: &[Record], width: usize) -> Vec<(usize, Reject)> {
        self.latest.take_if(|_| !rows.is_empty());
        if rows.iter().all(|record| record.width as usize == width) {
            return Vec::new();
        }
        let whole = || rows.iter().copied().filter(|record| record.width as usize >= width);

        let is_text = |place: usize| {
            let mut cells = whole()
                .take(100)
                .map(|record| block.field(record, place).trim())
                .filter(|cell| !cell.is_empty())
                .peekable();
            cells.peek().is_some() && !cells.any(is_number)
        };
        let (texts, mut faults) = (Vec::from_iter((0..width).filter(|&place| is_text(place))), Vec::new());
        for (row, &record) in rows.iter().enumerate().filter(|(_, record)| record.width as usize != width) {
            let fields = record.width as usize;
            let is_shifted = || texts.iter().any(|&place| is_number(block.field(record, place)));
            if fields < width && fields > 1 && !is_shifted() {
                self.count += 1;
                self.latest = (row + 1 == rows.len()).then_some((fields, width));
            } else if fields < width || block.fields_of(record).skip(width).any(|text| !text.is_empty()) {
                faults.push((row, fault(fields, width)));
            }
        }
        faults
    }

    pub fn last_alone(&self) -> Option<Reject> {
        self.latest.filter(|_| self.count == 1).map(|(fields, width)| fault(fields, width))
    }

    /// Whether [`ShortRows::last_alone`] may yet fault the latest row.
    pub fn is_in_doubt(&self) -> bool {
        self.last_alone().is_some()
    }
}
