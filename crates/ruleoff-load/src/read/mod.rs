//! From a file to typed columns: split it into records, find the header, leave out what is not data, gather the cells.

mod delimited;
mod header;
mod parquet;
mod records;
mod sheet;

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use ruleoff_schema::Layout;

pub(crate) use header::Header;
pub(crate) use sheet::{Input, Sheet};

use crate::report::{Refusal, Reject, unreadable};
use delimited::Delimited;
use sheet::Gatherer;

/// A file whose header has been found.
pub(crate) struct Opened {
    pub header: Header,
    format: Format,
}

enum Format {
    Delimited(Box<Delimited>),
    Parquet(parquet::Parquet),
}

/// The header is the row that has most of the `wanted` names.
pub(crate) fn open(path: &Path, layout: &Layout, wanted: &[&str]) -> Result<Opened, Refusal> {
    let mut file = File::open(path).map_err(unreadable)?;
    let mut start = Vec::new();
    (&mut file).take(4).read_to_end(&mut start).and_then(|_| file.rewind()).map_err(unreadable)?;
    match &start[..] {
        b"PAR1" => {
            parquet::Parquet::open(file).map(|(header, parquet)| Opened { header, format: Format::Parquet(parquet) })
        }
        [b'P', b'K', 3, 4] | [0xd0, 0xcf, 0x11, 0xe0] | [0x1f, 0x8b, ..] => {
            Err(Reject::new("it is a workbook or an archive", "save it as CSV or Parquet").into())
        }
        _ => Delimited::open(Box::new(file), layout, wanted)
            .map(|(header, text)| Opened { header, format: Format::Delimited(text.into()) }),
    }
}

impl Opened {
    pub fn read(self, inputs: &[Input], layout: &Layout) -> Result<Sheet, Refusal> {
        let mut gatherer = Gatherer::new(&self.header, inputs, layout)?;
        match self.format {
            Format::Delimited(text) => text.gather(&mut gatherer)?,
            Format::Parquet(parquet) => parquet.gather(&mut gatherer)?,
        }
        gatherer.finish(layout)
    }
}
