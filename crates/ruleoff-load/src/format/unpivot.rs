//! Makes a row of each cell of a wide table.
//!
//! ```text
//! Date        USD   GBP         Date        currency  rate
//! 2024-01-31  1.08  0.85   ─►   2024-01-31  USD       1.08
//!                               2024-01-31  GBP       0.85
//! ```

use ruleoff_schema::Unpivot;
use std::borrow::Cow;

use super::header::Header;
use super::records::Records;
use super::{Block, Body, Opened, TableReader, Take};
use crate::report::Refusal;

struct Unpivoted {
    wide: Box<dyn TableReader>,
    columns: WideColumns,
}

struct WideColumns {
    names: Vec<String>,
    kept: Vec<usize>,
}

pub(super) fn open(header: Header, wide: Box<dyn TableReader>, how: &Unpivot) -> Result<Opened, Refusal> {
    let kept = how.keep.iter().map(|name| header.place(name)).collect::<Result<Vec<_>, _>>()?;
    let names =
        kept.iter().map(|&place| header.names[place].clone()).chain([how.name.clone(), how.value.clone()]).collect();
    let long = Unpivoted { wide, columns: WideColumns { names: header.names, kept } };
    Ok(Opened { header: Header { names, ..header }, body: Body::Table(Box::new(long)) })
}

impl TableReader for Unpivoted {
    fn read(self: Box<Self>, _: &[usize], take: Take) -> Result<bool, Refusal> {
        let all: Vec<usize> = (0..self.columns.names.len()).collect();
        let Unpivoted { wide, columns } = *self;
        wide.read_text(&all, &mut |block| take(Block::Text(Cow::Owned(columns.unpivoted(block)))))
    }
}

impl WideColumns {
    /// An empty cell gives no row.
    fn unpivoted(&self, wide: &Records) -> Records {
        let (mut long, width) = (Records::default(), self.names.len());
        for &record in &wide.records {
            let kept = || self.kept.iter().map(|&place| wide.field(record, place));
            let is_long = wide.fields_of(record).skip(width).any(|text| !text.is_empty());
            // A row that does not line up goes on as one that does not either, to be known for a note or a bad row.
            if (record.width as usize) < width || is_long {
                long.push(record.line, kept().chain(["?"; 3].into_iter().filter(|_| is_long)));
                continue;
            }
            for place in
                (0..width).filter(|place| !self.kept.contains(place) && !wide.field(record, *place).trim().is_empty())
            {
                long.push(record.line, kept().chain([self.names[place].as_str(), wide.field(record, place)]));
            }
        }
        long
    }
}
