//! Makes a row of each cell of a wide table.

use ruleoff_schema::Unpivot;

use super::{Header, Records};
use crate::report::Refusal;

pub(crate) struct Unpivoting {
    names: Vec<String>,
    kept: Vec<usize>,
}

impl Unpivoting {
    /// Also gives the header of the long table.
    pub fn new(wide: Header, how: &Unpivot) -> Result<(Header, Unpivoting), Refusal> {
        let kept = how.keep.iter().map(|name| wide.place(name)).collect::<Result<Vec<_>, _>>()?;
        let names =
            kept.iter().map(|&place| wide.names[place].clone()).chain([how.name.clone(), how.value.clone()]).collect();
        Ok((Header { names, ..wide.clone() }, Unpivoting { names: wide.names, kept }))
    }

    pub fn places(&self) -> Vec<usize> {
        (0..self.names.len()).collect()
    }

    /// An empty cell gives no row.
    pub fn apply(&self, wide: &Records) -> Records {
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
