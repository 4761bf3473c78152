//! What a mapping asks of a file, and the block of typed cells that it gets.

use std::collections::BTreeMap;

use ruleoff_column::Column;
use ruleoff_schema::Type;

use super::Mapping;
use crate::report::Reject;
use crate::spelling::Evidence;
use crate::spelling::cells::TypedColumn;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Column,
    /// `title.<name>`.
    Title,
    /// `note.<name>`.
    Note,
    /// `file.name`.
    FileName,
    /// `sheet.name`.
    SheetName,
    /// `set.<column>`: what `--set` gives.
    Set,
}

/// Something of the file that a mapping reads, and the type to read it as. One column may be read as several types.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    pub place: Place,
    pub name: String,
    pub ty: Type,
}

/// Some rows of a file, as the mapping's inputs.
pub struct CellBlock {
    /// One for each input.
    pub columns: Vec<TypedColumn>,
    pub lines: Vec<u32>,
    /// Those of the rows' [`Spot`](crate::report::Spot)s, as far as the last that is not 0.
    pub bytes: Vec<u32>,
    /// Rows that are bad whatever is read of them, each with whether its fields are out of line.
    pub bad_rows: Vec<(u32, Reject, bool)>,
    /// Where records name their own fields: for each row, a `1` at each input that it has and leaves empty.
    pub blanks: Option<Column>,
    /// To read the text that a feed's expressions give as the file's own would be read.
    pub evidence: Evidence,
    pub presumes_point: bool,
}

impl CellBlock {
    /// The column of the mapping's input of that name.
    pub fn named(&self, mapping: &Mapping, name: &str) -> Option<&Column> {
        Some(&self.columns[mapping.inputs.iter().position(|input| input.name == name)?].column)
    }

    /// The first fault of each bad row, whichever column it is in.
    pub fn faults(&self) -> BTreeMap<usize, Reject> {
        let unread = self
            .columns
            .iter()
            .flat_map(|typed| typed.flawed_rows.iter().map(|&(row, fault)| (row, &typed.faults[fault as usize])));
        let all = self.bad_rows.iter().map(|(row, fault, _)| (*row, fault)).chain(unread);
        all.rev().map(|(row, fault)| (row as usize, fault.clone())).collect()
    }
}
