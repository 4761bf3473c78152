//! Takes one file's records through one mapping, a block at a time, so that memory does not grow with the file.
//!
//! ```text
//! text ─► without notes and blank rows ─┐
//! typed columns ────────────────────────┼─► cells ─► block ─► each table's rows ─► delivery
//! elements ─► fields by name ───────────┘
//! ```
//!
//! A block is read by the spelling that the file has shown so far. If later cells show another, the pass is given up.

mod builder;
mod elements;
pub(crate) mod notes;
mod widths;

use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use crate::delivery::Delivered;
use crate::format::header::Header;
use crate::format::records::Element;
use crate::format::statements::Given;
use crate::format::{Block, Body};
use crate::map::Mapping;
use crate::map::block::CellBlock;
use crate::map::deliver;
use crate::map::deliver::{Deliverer, FileContext};
use crate::report::{FileReport, Refusal, Reject, unreadable};
use crate::spelling::{Evidence, Spelling};
use builder::BlockBuilder;
use elements::Fields;
use notes::NoteFilter;
use notes::Part;
use ruleoff_schema::Date;
use ruleoff_schema::StatementFormat;
use ruleoff_store::Omission;
use ruleoff_store::piped;

/// Rows are mapped this many at a time.
const BLOCK_ROWS: usize = 1 << 19;
/// Where they are not kept, as few as stay in a processor's cache.
const PASSING_ROWS: usize = 1 << 16;
/// Of records that name their fields, so many bytes go from one thread to the next at a time.
const PASSING_BYTES: usize = 64 << 10;
/// Of those that a format gives, between two threads.
const WAITING_BLOCKS: usize = 32;

/// A statement, with the date of its earliest entry.
type Rejected = (Reject, Option<Date>);

pub(crate) struct Intake<'m, 'a> {
    mapping: Arc<Mapping<'a>>,
    header: Header,
    filter: NoteFilter,
    /// Of the header of the table in hand, which is not the first's in a file with several.
    width: usize,
    /// The places of the first header that are read.
    used: Vec<usize>,
    fields: Option<Fields>,
    builder: BlockBuilder,
    /// Blocks go to the tables, unless another thread takes them.
    deliverer: Option<Deliverer<'m, 'a>>,
    taker: Option<SyncSender<CellBlock>>,
    block_rows: usize,
    context: FileContext<'m>,
    /// The statements that are rejected, and a row for each with its account and date.
    rejected: Option<(Vec<Rejected>, Fields, BlockBuilder)>,
    is_large: bool,
    /// From all cells so far. With `is_complete`, from an earlier pass over the whole file.
    evidence: Evidence,
    is_complete: bool,
    /// What earlier blocks were read by. `None` is one that could not be settled, and was passed over.
    spellings: Vec<Option<Spelling>>,
    report: FileReport,
}

pub(crate) enum Pass<'a> {
    Done(Box<Delivered<'a>>),
    /// The end of the file settled its spelling otherwise than its start. It must be read again, knowing this.
    Again(Box<Evidence>),
}

impl<'m, 'a> Intake<'m, 'a> {
    pub fn new(
        context: FileContext<'m>,
        mapping: Arc<Mapping<'a>>,
        mut header: Header,
        known: Option<Evidence>,
    ) -> Result<Self, Refusal> {
        let fields = header.is_open.then(|| Fields::new(&mapping, &mut header));
        let builder = BlockBuilder::new(&header, &mapping, context)?;
        let (is_complete, mut evidence) = (known.is_some(), known.unwrap_or_default());
        if !is_complete {
            builder.titles_alone().add_evidence(&mut evidence);
        }
        Ok(Intake {
            filter: NoteFilter::new(&header, &mapping.layout),
            width: header.names.len(),
            used: builder.places().collect(),
            deliverer: Some(Deliverer::new(context, mapping.clone())),
            taker: None,
            // Records take so long to read that the next thread should not wait for more.
            block_rows: if header.is_open { 2 * PASSING_ROWS } else { BLOCK_ROWS },
            is_large: context.is_large,
            context,
            rejected: None,
            report: FileReport {
                file: context.file.into(),
                unused_sheets: header.unused_sheets.clone(),
                ..FileReport::default()
            },
            spellings: Vec::new(),
            mapping,
            header,
            fields,
            builder,
            evidence,
            is_complete,
        })
    }

    pub fn sending_to(self, blocks: SyncSender<CellBlock>) -> Self {
        Intake { deliverer: None, taker: Some(blocks), block_rows: PASSING_ROWS, is_large: false, ..self }
    }

    pub fn read(mut self, body: Body) -> Result<Pass<'a>, Refusal> {
        let (places, mut ends_cleanly) = (Vec::from_iter(self.builder.places()), true);
        match body {
            Body::Table(table) if self.is_large => {
                let read = |blocks: SyncSender<_>| {
                    table.read_blocks(&places, &mut |block| blocks.send(block.into_owned()).map_err(unreadable))
                };
                ends_cleanly = self.in_stages(Intake::add_block, read)?;
            }
            Body::Table(table) => ends_cleanly = table.read_blocks(&places, &mut |block| self.add_block(block))?,
            Body::Elements(mut elements) => self.read_records(|take| {
                let mut element = Element::default();
                while elements.next(&mut element)? {
                    take(Given::Record(&element))?;
                }
                Ok(())
            })?,
            Body::Statements(statements) => self.read_records(|take| statements.read(take))?,
            Body::EagleMl(_) => return Err(unreadable("it changed while it was read")),
        }
        self.finish(ends_cleanly)
    }

    fn read_records(
        &mut self,
        read: impl FnOnce(&mut dyn FnMut(Given) -> Result<(), Refusal>) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        if !self.is_large {
            return read(&mut |given| self.add_given(given));
        }
        let add = |intake: &mut Self, records: Vec<(Element, Option<Box<Rejected>>)>| {
            records.iter().try_for_each(|(element, rejected)| {
                intake.add_given(
                    rejected
                        .as_deref()
                        .map_or(Given::Record(element), |(reject, first)| Given::Rejected(element, reject, *first)),
                )
            })
        };
        self.in_stages(add, |blocks| {
            let (mut records, mut bytes) = (Vec::new(), 0);
            read(&mut |given| {
                let (element, rejected) = match given {
                    Given::Record(element) => (element, None),
                    Given::Rejected(element, reject, first) => (element, Some(Box::new((reject.clone(), first)))),
                };
                records.push((element.clone(), rejected));
                bytes += element.bytes() + 1;
                if bytes < PASSING_BYTES {
                    return Ok(());
                }
                bytes = 0;
                blocks.send(std::mem::take(&mut records)).map_err(unreadable)
            })?;
            blocks.send(records).map_err(unreadable)
        })
    }

    /// This thread splits the file, another gathers its cells, and a third makes the tables' rows.
    fn in_stages<B: Send, T>(
        &mut self,
        add: impl Fn(&mut Self, B) -> Result<(), Refusal> + Sync,
        read: impl FnOnce(SyncSender<B>) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let (mut deliverer, mut unused_lines) = (self.deliverer.take(), Vec::new());
        let deliver = |block| {
            deliverer.iter_mut().zip([block]).try_for_each(|(to, block)| to.add(block, false, &mut unused_lines))
        };
        let read = piped(0, deliver, |blocks| {
            self.taker = Some(blocks);
            let read = piped(WAITING_BLOCKS, |block| add(self, block), read);
            self.taker = None;
            read
        })?;
        self.deliverer = deliverer;
        self.report.unused_lines.append(&mut unused_lines);
        Ok(read)
    }

    fn add_block(&mut self, block: Block) -> Result<(), Refusal> {
        let (builder, width) = (&mut self.builder, &mut self.width);
        match block {
            Block::Text(records) => self.filter.pass_data(&records, &mut |part| match part {
                Part::Rows(records, rows) => {
                    builder.take(records, rows, *width);
                    Ok(())
                }
                Part::Header(header) => {
                    *width = header.names.len();
                    builder.go_on_under(header, &self.mapping, self.context)
                }
            })?,
            Block::NextSheet(header) => {
                self.report.unused_lines.extend(self.filter.finish(true)?);
                (self.filter, *width) = (NoteFilter::new(&header, &self.mapping.layout), header.names.len());
                builder.go_on_under(&header, &self.mapping, self.context)?;
            }
            // A format with types has no place for notes.
            Block::Typed(columns) => builder.take_typed(&columns)?,
        }
        self.deliver_if_full()
    }

    fn add_given(&mut self, given: Given) -> Result<(), Refusal> {
        let (element, reject, first_date) = match given {
            Given::Record(element) => return self.add_element(element, None),
            Given::Rejected(element, reject, first_date) => (element, reject, first_date),
        };
        let (rejects, fields, builder) = match &mut self.rejected {
            Some(rejected) => rejected,
            none => none.insert((
                Vec::new(),
                Fields::new(&self.mapping, &mut self.header),
                BlockBuilder::new(&self.header, &self.mapping, self.context)?,
            )),
        };
        fields.add(element, None, builder);
        rejects.push((Reject { file: self.context.file.into(), ..reject.clone() }, first_date));
        Ok(())
    }

    /// Each with the batches that the feed would have made of it.
    fn rejected_statements(&mut self, spelling: &Spelling) -> Vec<Reject> {
        let Some((rejects, mut fields, mut builder)) = self.rejected.take() else { return Vec::new() };
        fields.flush(&mut builder);
        let all = deliver::omissions(&self.mapping, &builder.into_block(spelling, &self.evidence, true));
        let with_omissions = |((reject, first_date), omissions): ((Reject, Option<Date>), Vec<Omission>)| {
            let omissions = omissions.into_iter().map(|omission| Omission {
                stored_on: first_date.filter(|&first| Some(first) != omission.date),
                ..omission
            });
            Reject { omissions: omissions.collect(), ..reject }
        };
        rejects.into_iter().zip(all).map(with_omissions).collect()
    }

    /// `fault` makes it a bad row, of the batch that its fields name.
    pub fn add_element(&mut self, element: &Element, fault: Option<Reject>) -> Result<(), Refusal> {
        if let Some(fields) = &mut self.fields {
            fields.add(element, fault, &mut self.builder);
        }
        self.deliver_if_full()
    }

    fn deliver_if_full(&mut self) -> Result<(), Refusal> {
        // A window function sees the whole file. The last rows wait, since a total row is known only at the end.

        if self.builder.lines.len() >= self.block_rows
            && !self.mapping.uses_windows()
            && !self.builder.short_rows.is_in_doubt()
        {
            let built = self.builder.take_all();
            self.builder.expect_more_like(&built);
            let spelling = self.settle(&built).ok();
            // Once two blocks disagree the pass is lost, and goes on only to collect the evidence.
            if let Some(spelling) = spelling
                .as_ref()
                .filter(|spelling| self.spellings.iter().all(|earlier| earlier.as_ref() == Some(spelling)))
            {
                self.deliver(built, spelling, false)?;
            }
            self.spellings.push(spelling);
        }
        Ok(())
    }

    fn settle(&mut self, built: &BlockBuilder) -> Result<Spelling, Refusal> {
        if !self.is_complete {
            built.add_evidence(&mut self.evidence);
        }
        self.evidence.settle(&self.mapping.layout, self.header.presumes_point)
    }

    fn deliver(&mut self, built: BlockBuilder, spelling: &Spelling, is_last: bool) -> Result<(), Refusal> {
        self.report.rows += built.lines.len();
        let block = built.into_block(spelling, &self.evidence, self.header.presumes_point);
        match (&mut self.deliverer, &self.taker) {
            (Some(deliverer), _) => deliverer.add(block, is_last, &mut self.report.unused_lines),
            (None, taker) => {
                taker.iter().zip([block]).try_for_each(|(taker, block)| taker.send(block).map_err(unreadable))
            }
        }
    }

    /// `ends_cleanly` says whether the last line is known to be whole.
    pub fn finish(mut self, ends_cleanly: bool) -> Result<Pass<'a>, Refusal> {
        if let Some(fields) = &mut self.fields {
            fields.flush(&mut self.builder);
        }
        let notes = self.filter.finish(ends_cleanly)?;
        self.builder.end_table();
        let built = self.builder.take_all();
        let spelling = self.settle(&built)?;
        if self.spellings.iter().any(|earlier| earlier.as_ref() != Some(&spelling)) {
            return Ok(Pass::Again(self.evidence.into()));
        }
        self.report.unused_columns = match &self.fields {
            Some(fields) => fields.unused(&self.mapping, &self.header, self.report.rows + built.lines.len())?,
            None => {
                let is_unused = |(place, name): &(usize, &String)| !name.is_empty() && !self.used.contains(place);
                self.header.names.iter().enumerate().filter(is_unused).map(|(_, name)| name.clone()).collect()
            }
        };
        let has = |name: &str| self.fields.as_ref().map_or_else(|| self.header.has(name), |fields| fields.has(name));
        if self.mapping.layout.format.is_some() {
            // A statement's names are its standard's, so one that is like another is no slip.
            self.report.unused_columns.retain(|name| !StatementFormat::OWN_FIELDS.contains(&&**name));
        } else if let Some(fault) = self.mapping.misspelling(&self.report.unused_columns, has) {
            return Err(fault.on_line(self.header.line).into());
        }
        self.deliver(built, &spelling, true)?;
        let titles = self.builder.titles_alone().into_block(&spelling, &self.evidence, self.header.presumes_point);
        let title_lines = self.header.titles.iter().filter(|_| !self.header.is_open).map(|&(line, _)| line);
        self.report.unused_lines.extend(title_lines.chain(notes));
        self.report.unused_lines.sort_unstable();
        self.report.unused_lines.dedup();
        let rejects = self.rejected_statements(&spelling);
        let deliveries = if let Some(deliverer) = self.deliverer { deliverer.finish(&titles)? } else { Vec::new() };
        Ok(Pass::Done(Delivered { report: self.report, deliveries, rejects }.into()))
    }
}
