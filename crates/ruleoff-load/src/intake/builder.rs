//! Gathers the cells that a mapping reads, and types them.

use std::path::Path;

use ruleoff_schema::Type;

use super::widths::ShortRows;
use crate::format::batches::ArrowBlock;
use crate::format::header::{Header, squashed};
use crate::format::records::{Record, Records};
use crate::map::Mapping;
use crate::map::block::{CellBlock, Input, Place};
use crate::map::deliver::FileContext;
use crate::report::Spot;
use crate::report::{Refusal, Reject};
use crate::spelling::cells::Cells;
use crate::spelling::{Evidence, Spelling};

#[derive(Clone)]
enum Origin {
    /// A place in the header.
    Field(usize),
    Constant(String),
}

pub(super) struct BlockBuilder {
    columns: Vec<(Origin, Cells)>,
    pub lines: Vec<u32>,
    pub bytes: Vec<u32>,
    pub bad_rows: Vec<(u32, Reject, bool)>,
    pub blanks: Option<Cells>,
    pub short_rows: ShortRows,
    /// As the rows' `bytes` have it.
    sheet: u32,
}

impl BlockBuilder {
    pub fn new(header: &Header, mapping: &Mapping, context: FileContext) -> Result<BlockBuilder, Refusal> {
        let column = |input: &Input| {
            let (origin, name) = match input.place {
                Place::Column if !header.has(&input.name) && mapping.is_optional(&input.name) => {
                    (Origin::Constant(String::new()), input.name.clone())
                }
                Place::Column => {
                    header.place(&input.name).map(|place| (Origin::Field(place), header.names[place].clone()))?
                }
                Place::Title => {
                    (Origin::Constant(header.title(&input.name).unwrap_or_default()), format!("title.{}", input.name))
                }
                Place::Note => {
                    (Origin::Constant(header.note(&input.name).unwrap_or_default()), format!("note.{}", input.name))
                }
                Place::Set => {
                    let given = context.options.set.iter().rfind(|(column, _)| *column == input.name);
                    (
                        Origin::Constant(given.map(|(_, text)| text.clone()).unwrap_or_default()),
                        format!("--set {}", input.name),
                    )
                }
                Place::SheetName => (Origin::Constant(header.sheet.clone()), "sheet.name".into()),
                Place::FileName => (
                    Origin::Constant(Path::new(context.file).file_name().unwrap_or_default().to_string_lossy().into()),
                    "file.name".into(),
                ),
            };
            Ok((
                origin,
                Cells::new(&name, input.ty, &mapping.layout.null_values).refusing_nan(mapping.layout.refuses_nan),
            ))
        };
        let columns = mapping.inputs.iter().map(column).collect::<Result<_, Refusal>>()?;
        Ok(BlockBuilder {
            columns,
            lines: Vec::new(),
            bytes: Vec::new(),
            bad_rows: Vec::new(),
            blanks: header.is_open.then(|| Cells::new("", Type::Text, &[])),
            short_rows: ShortRows::default(),
            sheet: Spot::of_sheet(header.sheet_number),
        })
    }

    /// The rows that follow are of another table or sheet.
    pub fn go_on_under(&mut self, header: &Header, mapping: &Mapping, context: FileContext) -> Result<(), Refusal> {
        let next = BlockBuilder::new(header, mapping, context)?;
        self.columns.iter_mut().zip(next.columns).for_each(|(ours, theirs)| ours.0 = theirs.0);
        self.end_table();
        (self.short_rows, self.sheet) = (next.short_rows, next.sheet);
        Ok(())
    }

    /// A table's one short row may be a cut if it is the last.
    pub fn end_table(&mut self) {
        if let Some(fault) = self.short_rows.last_alone()
            && let Some(row) = self.lines.len().checked_sub(1)
        {
            self.bad_rows.push((row as u32, fault, true));
        }
    }

    pub fn places(&self) -> impl Iterator<Item = usize> {
        self.fields().flatten()
    }

    /// Each input's place in the header, if it has one.
    pub fn fields(&self) -> impl Iterator<Item = Option<usize>> {
        self.columns.iter().map(|(origin, _)| if let Origin::Field(place) = origin { Some(*place) } else { None })
    }

    /// Messages should call a column what the file calls it.
    pub fn rename(&mut self, place: usize, name: &str) {
        let is_it = |(origin, cells): &&mut (Origin, Cells)| {
            matches!(origin, Origin::Field(at) if *at == place) && squashed(&cells.name) == squashed(name)
        };
        self.columns.iter_mut().filter(is_it).for_each(|(_, cells)| cells.name = name.into());
    }

    pub fn take_typed(&mut self, block: &ArrowBlock) -> Result<(), Refusal> {
        self.lines.extend(block.lines.clone());
        for (origin, cells) in &mut self.columns {
            match &*origin {
                Origin::Field(place) => block.add_to(*place, cells)?,
                Origin::Constant(text) => cells.extend(&vec![text.as_str(); block.lines.len()]),
            }
        }
        Ok(())
    }

    pub fn take(&mut self, block: &Records, rows: &[Record], width: usize) {
        let (first, faults) = (self.lines.len() as u32, self.short_rows.faults(block, rows, width));
        self.bad_rows.extend(faults.into_iter().map(|(row, fault)| (first + row as u32, fault, true)));
        if self.sheet > 0 {
            self.bytes.resize(self.lines.len() + rows.len(), self.sheet);
        }
        self.lines.extend(rows.iter().map(|record| record.line));
        let mut texts = Vec::with_capacity(rows.len());
        for (origin, cells) in &mut self.columns {
            texts.clear();
            match &*origin {
                Origin::Field(place) => texts.extend(rows.iter().map(|&record| block.field(record, *place))),
                Origin::Constant(text) => texts.resize(rows.len(), text.as_str()),
            }
            cells.extend(&texts);
        }
    }

    fn emptied(&self) -> BlockBuilder {
        let columns = self.columns.iter().map(|(origin, cells)| (origin.clone(), cells.emptied())).collect();
        BlockBuilder {
            columns,
            lines: Vec::new(),
            bytes: Vec::new(),
            bad_rows: Vec::new(),
            blanks: self.blanks.as_ref().map(Cells::emptied),
            short_rows: self.short_rows.clone(),
            sheet: self.sheet,
        }
    }

    /// All rows so far. Gathering then starts afresh.
    pub fn take_all(&mut self) -> BlockBuilder {
        let fresh = self.emptied();
        std::mem::replace(self, fresh)
    }

    /// Before any row is taken.
    pub fn expect_more_like(&mut self, other: &BlockBuilder) {
        self.columns.iter_mut().zip(&other.columns).for_each(|(ours, theirs)| ours.1.expect_as_many_as(&theirs.1));
    }

    /// One row, with the file's name and titles and nothing else.
    pub fn titles_alone(&self) -> BlockBuilder {
        let (mut builder, mut blank) = (BlockBuilder { blanks: None, ..self.emptied() }, Records::default());
        blank.push(1, [""; 0]);
        builder.take(&blank, &blank.records, 0);
        builder
    }

    pub fn add_evidence(&self, evidence: &mut Evidence) {
        self.columns.iter().for_each(|(_, cells)| cells.add_evidence(evidence, &|row| self.lines[row]));
    }

    pub fn into_block(self, spelling: &Spelling, evidence: &Evidence, presumes_point: bool) -> CellBlock {
        let columns = self.columns.into_iter().map(|(_, cells)| cells.read(spelling)).collect();
        let blanks = self.blanks.map(|blanks| blanks.read(spelling).column);
        CellBlock {
            columns,
            lines: self.lines,
            bytes: self.bytes,
            bad_rows: self.bad_rows,
            blanks,
            evidence: evidence.clone(),
            presumes_point,
        }
    }
}
