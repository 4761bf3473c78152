//! Takes one file's records through one mapping, a stretch at a time, so that memory does not grow with the file.
//!
//! ```text
//! blocks ─► sift (notes, blank rows, sections) ─┐
//! elements ─► fields by name ───────────────────┴─► cells ─► sheet ─► each table's rows ─► spool
//! ```

mod cover;
mod elements;
mod sheet;
mod sift;

use ruleoff_schema::Layout;
use ruleoff_store::Store;

pub(crate) use cover::Cover;
pub(crate) use sheet::{Input, Place, Sheet};

use crate::LoadOptions;
use crate::eagle::Read;
use crate::map::{Deliverer, Delivery, Mapping};
use crate::read::{Body, Element, Header, Opened, Record, Records};
use crate::report::{FileReport, Refusal, Reject, unreadable};
use crate::spelling::{Evidence, Spelling};
use elements::Fields;
use sheet::Gatherer;
use sift::Sifter;

/// Rows are mapped this many at a time.
const SHEET_ROWS: usize = 1 << 20;
/// Where they are not kept, as few as stay in a processor's cache.
const PASSING_ROWS: usize = 1 << 16;

/// Where sheets go.
pub(crate) enum Outlet<'m, 'a> {
    Tables(Deliverer<'m, 'a>),
    Sheets(&'m mut dyn FnMut(Sheet) -> Result<(), Refusal>),
}

pub(crate) struct Intake<'m, 'a> {
    mapping: std::sync::Arc<Mapping<'a>>,
    header: Header,
    sifter: Sifter,
    fields: Option<Fields>,
    gatherer: Gatherer,
    outlet: Outlet<'m, 'a>,
    /// From all cells so far. With `is_complete`, from an earlier pass over the whole file.
    evidence: Evidence,
    is_complete: bool,
    /// What earlier sheets were read by. `None` is one that could not be settled, and was passed over.
    spellings: Vec<Option<Spelling>>,
    report: FileReport,
}

pub(crate) enum Taken<'a> {
    Done(FileReport, Vec<Delivery<'a>>),
    /// The end of the file settled its spelling otherwise than its start. It must be read again, knowing this.
    Again(Box<Evidence>),
}

/// What all intakes of a file share.
#[derive(Clone, Copy)]
pub(crate) struct Setting<'m> {
    pub store: &'m Store,
    pub options: &'m LoadOptions,
    pub file: &'m str,
}

impl<'m, 'a> Intake<'m, 'a> {
    pub fn new(
        setting: Setting<'m>,
        mapping: std::sync::Arc<Mapping<'a>>,
        mut header: Header,
        known: Option<Evidence>,
    ) -> Result<Self, Refusal> {
        let fields = header.is_open.then(|| Fields::new(&mapping, &mut header));
        let gatherer = Gatherer::new(&header, &mapping, setting)?;
        let (is_complete, mut evidence) = (known.is_some(), known.unwrap_or_default());
        if !is_complete {
            gatherer.titles_alone().testify(&mut evidence);
        }
        Ok(Intake {
            sifter: Sifter::new(&header, &mapping.layout),
            outlet: Outlet::Tables(Deliverer::new(setting, mapping.clone())),
            report: FileReport {
                file: setting.file.into(),
                unused_sheets: header.unused_sheets.clone(),
                ..FileReport::default()
            },
            spellings: Vec::new(),
            mapping,
            header,
            fields,
            gatherer,
            evidence,
            is_complete,
        })
    }

    pub fn with_outlet(self, outlet: Outlet<'m, 'a>) -> Self {
        Intake { outlet, ..self }
    }

    pub fn read(mut self, body: Body) -> Result<Taken<'a>, Refusal> {
        let ends_cleanly = match body {
            Body::Table(table) => table.read(&self.places(), &mut |block| self.add_block(block))?,
            Body::Elements(mut elements) => {
                let mut element = Element::default();
                while elements.next(&mut element)? {
                    self.add_element(&element, None)?;
                }
                true
            }
            Body::EagleMl(_) => return Err(unreadable("it changed while it was read")),
        };
        self.finish(ends_cleanly)
    }

    /// The places in the header that are read.
    pub fn places(&self) -> Vec<usize> {
        self.gatherer.places().collect()
    }

    pub fn add_block(&mut self, block: &Records) -> Result<(), Refusal> {
        let (gatherer, width) = (&mut self.gatherer, self.header.names.len());
        self.sifter
            .sift(block, &self.header, &mut |block: &Records, rows: &[Record]| gatherer.take(block, rows, width))?;
        self.deliver_if_full()
    }

    /// `fault` makes it a bad row, of the batch that its fields name.
    pub fn add_element(&mut self, element: &Element, fault: Option<Reject>) -> Result<(), Refusal> {
        if let Some(fields) = &mut self.fields {
            fields.add(element, fault, &mut self.gatherer);
        }
        self.deliver_if_full()
    }

    fn deliver_if_full(&mut self) -> Result<(), Refusal> {
        // A window function sees the whole file. The last rows wait, since a total row is known only at the end.
        let most = if matches!(self.outlet, Outlet::Tables(_)) { SHEET_ROWS } else { PASSING_ROWS };
        if self.gatherer.lines.len() >= most && !self.mapping.uses_windows() {
            let gathered = self.gatherer.take_all();
            self.gatherer.expect_more_like(&gathered);
            let spelling = self.settle(&gathered).ok();
            if let Some(spelling) = spelling
                .as_ref()
                .filter(|spelling| self.spellings.iter().all(|earlier| earlier.as_ref() == Some(spelling)))
            {
                self.deliver(gathered, spelling, false)?;
            }
            self.spellings.push(spelling);
        }
        Ok(())
    }

    fn settle(&mut self, gathered: &Gatherer) -> Result<Spelling, Refusal> {
        if !self.is_complete {
            gathered.testify(&mut self.evidence);
        }
        self.evidence.settle(&self.mapping.layout, self.header.presumes_point)
    }

    fn deliver(&mut self, gathered: Gatherer, spelling: &Spelling, is_last: bool) -> Result<(), Refusal> {
        self.report.rows += gathered.lines.len();
        let sheet = gathered.into_sheet(spelling, &self.evidence, self.header.presumes_point);
        match &mut self.outlet {
            Outlet::Tables(deliverer) => deliverer.add(sheet, is_last, &mut self.report.unused_lines),
            Outlet::Sheets(take) => take(sheet),
        }
    }

    /// `ends_cleanly` says whether the last line is known to be whole.
    pub fn finish(mut self, ends_cleanly: bool) -> Result<Taken<'a>, Refusal> {
        if let Some(fields) = &mut self.fields {
            fields.flush(&mut self.gatherer);
        }
        let notes = self.sifter.finish(&self.header, ends_cleanly)?;
        let gathered = self.gatherer.take_all();
        let spelling = self.settle(&gathered)?;
        if self.spellings.iter().any(|earlier| earlier.as_ref() != Some(&spelling)) {
            return Ok(Taken::Again(self.evidence.into()));
        }
        self.report.unused_columns = match &self.fields {
            Some(fields) => fields.unused(&self.mapping, &self.header, self.report.rows + gathered.lines.len())?,
            None => {
                let is_unused = |(place, name): &(usize, &String)| {
                    !name.is_empty() && !self.gatherer.places().any(|used| used == *place)
                };
                self.header.names.iter().enumerate().filter(is_unused).map(|(_, name)| name.clone()).collect()
            }
        };
        let has = |name: &str| self.fields.as_ref().map_or_else(|| self.header.has(name), |fields| fields.has(name));
        if let Some(slip) = self.mapping.slip(&self.report.unused_columns, has) {
            return Err(slip.on_line(self.header.line).into());
        }
        self.deliver(gathered, &spelling, true)?;
        let titles = self.gatherer.titles_alone().into_sheet(&spelling, &self.evidence, self.header.presumes_point);
        let title_lines = self.header.titles.iter().filter(|_| !self.header.is_open).map(|&(line, _)| line);
        self.report.unused_lines.extend(title_lines.chain(notes));
        self.report.unused_lines.sort_unstable();
        self.report.unused_lines.dedup();
        let deliveries =
            if let Outlet::Tables(deliverer) = self.outlet { deliverer.finish(&titles)? } else { Vec::new() };
        Ok(Taken::Done(self.report, deliveries))
    }
}

/// Makes a pass over a file, and one more from its start if that is what it takes to settle its spelling.
pub(crate) fn until_settled<'a, T>(
    mut opened: Opened,
    open: impl Fn() -> Result<Opened, Refusal>,
    pass: impl Fn(Opened, Option<Evidence>) -> Result<(Taken<'a>, T), Refusal>,
) -> Result<(Read<'a>, T), Refusal> {
    let mut known = None;
    loop {
        match pass(opened, known)? {
            (Taken::Done(report, deliveries), made) => {
                return Ok((Read { report, deliveries, rejects: Vec::new() }, made));
            }
            (Taken::Again(evidence), _) => (known, opened) = (Some(*evidence), open()?),
        }
    }
}

/// Takes a file through a mapping to its tables.
pub(crate) fn take<'a>(
    setting: Setting,
    mapping: &std::sync::Arc<Mapping<'a>>,
    opened: Opened,
    open: impl Fn() -> Result<Opened, Refusal>,
) -> Result<Read<'a>, Refusal> {
    let reads_notes = mapping.inputs.iter().any(|input| input.place == Place::Note);
    let notes = if reads_notes { notes(open()?, &mapping.layout)? } else { Vec::new() };
    let pass = |Opened { header, body }, known| {
        let header = Header { notes: notes.clone(), ..header };
        Ok((Intake::new(setting, mapping.clone(), header, known)?.read(body)?, ()))
    };
    Ok(until_settled(opened, open, pass)?.0)
}

/// The notes at a file's foot take a pass of their own, since its first row may need them.
fn notes(Opened { header, body }: Opened, layout: &Layout) -> Result<Vec<String>, Refusal> {
    let mut sifter = Sifter::new(&header, layout);
    if let Body::Table(table) = body {
        table.read(&[], &mut |block| sifter.sift(block, &header, &mut |_, _| {}))?;
    }
    Ok(sifter.notes())
}
