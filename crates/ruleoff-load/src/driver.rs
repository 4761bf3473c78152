//! The one way from a source to its deliveries, whatever its format and whoever maps it.
//!
//! ```text
//! open ─► choose a mapping ─► intake ─► deliveries
//!   ▲       a feed's, a table's own names,   │
//!   │       EagleML's, or an extension's     │
//!   └─ again, if the end of the source shows that its start was spelled otherwise than it seemed
//! ```
//!
//! What goes wrong on the way is a `Refusal`, which rejects that source and no other. Only cancelling stops the load.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use ruleoff_expr::Compiler;
use ruleoff_schema::{Layout, Project, ProjectError, Table, listed};
use ruleoff_store::piped;
use ruleoff_store::{Progress, Store, in_order};

use crate::delivery::Delivered;
use crate::eagle::accounts::AccountSource;
use crate::eagle::flat::{FlatFile, wanted_names};
use crate::eagle::{Router, stream};
use crate::error::Result as LoadResult;
use crate::format;
use crate::format::header::Header;
use crate::format::records::Element;
use crate::format::statements::{self, Statements};
use crate::format::{Body, Opened};
use crate::intake::notes::foot_notes;
use crate::intake::{Intake, Pass};
use crate::map::Mapping;
use crate::map::block::{CellBlock, Place};
use crate::map::deliver::FileContext;
use crate::options::LoadOptions;
use crate::report::{FileReport, Refusal, Reject};
use crate::route::Routed;
use crate::source::Meter;

/// How many records show which fields a source has, where each record names its own.
const SAMPLE_RECORDS: usize = 1000;

/// A smaller file is read sooner than threads are started.
const LARGE_BYTES: u64 = 4 << 20;

type Titles = Vec<(u32, Vec<String>)>;

/// Reads the sources of one load.
pub struct Driver<'a> {
    pub project: &'a Project,
    pub store: &'a Store,
    pub options: &'a LoadOptions,
    pub(crate) files: Vec<Routed<'a>>,
    feeds: BTreeMap<&'a str, Arc<Mapping<'a>>>,
    /// Files that go to a table by name need none.
    compiler: OnceLock<Compiler>,
}

impl<'a> Driver<'a> {
    pub(crate) fn new(
        project: &'a Project,
        store: &'a Store,
        options: &'a LoadOptions,
        files: Vec<Routed<'a>>,
    ) -> Self {
        Driver { project, store, options, files, feeds: BTreeMap::new(), compiler: OnceLock::new() }
    }

    pub fn compiler(&self) -> &Compiler {
        self.compiler.get_or_init(Compiler::default)
    }

    /// Comes before any file is read, so that a wrong feed stops the load and does not reject each of its files.
    #[tracing::instrument(level = "debug", skip_all)]
    pub(crate) fn compile_feeds(&mut self, is_read_elsewhere: impl Fn(&str) -> bool) -> Result<(), ProjectError> {
        let feeds: BTreeMap<&str, _> =
            self.files.iter().flat_map(|file| &file.feeds).map(|&feed| (feed.name.as_str(), feed)).collect();
        for (name, feed) in feeds.into_iter().filter(|&(name, _)| !is_read_elsewhere(name)) {
            // Its files would seem to load, and give no rows.
            if feed.publish.is_empty() {
                return Err(ProjectError::new(format!(
                    "feed `{name}` needs an extension that this load was not given"
                )));
            }
            let mapping = Mapping::of_feed(self.project, self.compiler(), feed, self.options)?;
            format::cobol::check(&mapping.layout)?;
            if let Some((table, column)) = mapping.lacking() {
                let error = ProjectError::new(format!("feed `{name}` gives {table} no `{column}`"));
                return Err(error.hint(format!("give --set {column}=..., or add it under [publish.{table}]")));
            }
            self.feeds.insert(name, mapping.into());
        }
        Ok(())
    }

    /// The first pass through the files that have statements, whose pages may lie in several of them.
    pub(crate) fn judge_statements(&self) -> LoadResult<()> {
        let format_of = |file: &Routed| if let [feed] = file.feeds[..] { feed.layout.format } else { None };
        for format in self.files.iter().filter_map(format_of).collect::<BTreeSet<_>>() {
            let (files, mut all) =
                (Vec::from_iter(self.files.iter().filter(|file| format_of(file) == Some(format))), Vec::new());
            let survey = |file: &&Routed| {
                let layout = &self.feeds[file.feeds[0].name.as_str()].layout;
                statements::survey(&*file.source, &Meter::new(self.store.control(), 0), layout, format)
            };
            let jobs = ruleoff_store::all_cores().min(files.len());
            in_order(&files, jobs, jobs + 1, survey, |surveyed| {
                all.push(surveyed);
                self.store.control().go_on()
            })?;
            statements::judge(&mut Vec::from_iter(all.iter_mut().flatten()));
            files.iter().zip(all).for_each(|(file, verdicts)| *file.verdicts.lock() = Some(verdicts.map(Arc::new)));
        }
        Ok(())
    }

    /// Starts the count of progress, afresh for each attempt of a load.
    pub(crate) fn begin(&self) {
        self.files.iter().for_each(|file| file.meter.restart());
        let total = self.files.iter().map(|file| file.source.size()).sum();
        self.store.control().report(Progress::Begun { task: "Loading", total });
    }

    /// Reads files side by side. `take` gets what each gave, or why it is rejected, in the order of the files, since a
    /// later file's batch replaces an earlier one's.
    pub fn read_each<T: Send>(
        &self,
        files: &[&Routed<'a>],
        read: impl Fn(&Routed<'a>) -> Result<T, Refusal> + Sync,
        mut take: impl FnMut(Result<T, Reject>) -> LoadResult<()>,
    ) -> LoadResult<()> {
        let (jobs, load) = (ruleoff_store::all_cores().min(files.len()), tracing::Span::current());
        let work = |place: usize| {
            let file = files[place];
            let span = tracing::debug_span!(parent: &load, "read", file = file.name(), bytes = file.source.size());
            (file, span.in_scope(|| read(file)))
        };
        in_order(0..files.len(), jobs, jobs + 1, work, |(file, read)| {
            // Cancelling stops a reader as a fault in its file would, and must not be kept as that file's reject.
            self.store.control().go_on()?;
            take(read.map_err(|refusal| refusal.of_file(file.name())))?;
            file.meter.finish();
            Ok(())
        })
    }

    /// Opens a source as far as its header, which is the row that has most of the `wanted` names.
    pub fn open<'d>(
        &'d self,
        file: &'d Routed,
        layout: &'d Layout,
        wanted: &'d [&'d str],
    ) -> Result<Reading<'d>, Refusal> {
        self.start(Opener { file, layout, wanted, cover: Titles::new() })
    }

    fn start<'d>(&'d self, opener: Opener<'d>) -> Result<Reading<'d>, Refusal> {
        let (size, all) = (opener.file.source.size(), self.files.iter().map(|file| file.source.size()).sum::<u64>());
        let is_large = size >= LARGE_BYTES && size * 2 * ruleoff_store::all_cores() as u64 > all;
        let context = FileContext { store: self.store, options: self.options, file: opener.file.name(), is_large };
        Ok(Reading { context, opened: opener.open()?, opener })
    }

    /// Chooses a source's mapping, and takes it through that.
    pub(crate) fn read(&self, file: &Routed<'a>, accounts: AccountSource) -> Result<Delivered<'a>, Refusal> {
        let (project, options) = (self.project, self.options);
        if let [_, _, ..] = file.feeds[..] {
            let message = format!("the feeds {} each claim it", listed(file.feeds.iter().map(|feed| &feed.name)));
            return Err(Reject::new(message, "choose one with --feed").into());
        }
        if let Some(feed) = file.feeds.first() {
            let mapping = &self.feeds[feed.name.as_str()];
            let (wanted, cover) = (mapping.wanted(), self.cover_page(file, mapping));
            let reading = self.start(Opener { file, layout: &mapping.layout, wanted: &wanted, cover });
            let fits =
                |reading: &Reading| wanted.iter().all(|name| reading.header().has(name) || mapping.is_optional(name));
            // EagleML says itself where its records go. A file that is also named after a table may be for that.
            let is_eagleml = reading.as_ref().is_ok_and(Reading::is_eagleml);
            if !is_eagleml && (file.table.is_none() || reading.as_ref().is_ok_and(fits)) {
                let mut delivered = reading?.deliver(mapping)?;
                delivered.report.feed = Some(feed.name.clone());
                return Ok(delivered);
            }
        }
        let own = file.table.into_iter().flat_map(Table::loadable).map(|(name, _)| name);
        let wanted: Vec<&str> = own.chain(wanted_names(project)).collect();
        let reading = self.open(file, &options.layout, &wanted)?;
        let router = || Router::new(project, self.compiler(), reading.context, accounts);
        match (FlatFile::recognise(project, || self.compiler(), reading.header(), file.table), reading.opened.body) {
            (_, Body::EagleMl(xml)) => stream::read(router(), xml),
            (Some(flat), Body::Table(table)) => flat.read(router(), table),
            (_, body) => {
                let table = file.table.ok_or_else(|| file.unclaimed())?;
                let mapping = Mapping::by_name(table, &reading.opened.header, options)?.into();
                Reading { opened: Opened { body, ..reading.opened }, ..reading }.deliver(&mapping)
            }
        }
    }

    /// A cover page says whose the records are, and of what date, but may come in a file of its own. That is the one other
    /// file that the load takes from the same folder, if it has no records. Gives its titles.
    fn cover_page(&self, file: &Routed, mapping: &Mapping) -> Titles {
        let own = Path::new(file.name());
        let is_beside =
            |other: &&Routed| Path::new(other.name()) != own && Path::new(other.name()).parent() == own.parent();
        let mut others = self.files.iter().take(if mapping.has_cover_pages { usize::MAX } else { 0 }).filter(is_beside);
        let (Some(other), None) = (others.next(), others.next()) else { return Titles::new() };
        // What is wrong with that file is reported when its own turn comes.
        let opened = self.open(other, &mapping.layout, &[]).map(|reading| reading.opened);
        let Ok(Opened { header, body: Body::Elements(mut records) }) = opened else { return Titles::new() };
        let is_cover = records.next(&mut Element::default()).is_ok_and(|has_one| !has_one);
        if is_cover { header.titles } else { Titles::new() }
    }
}

/// How a source was opened. Each pass opens it in just that way, and so finds the same header.
struct Opener<'d> {
    file: &'d Routed<'d>,
    layout: &'d Layout,
    wanted: &'d [&'d str],
    cover: Titles,
}

impl Opener<'_> {
    fn open(&self) -> Result<Opened, Refusal> {
        if let Some((format, verdicts)) = self.layout.format.zip(self.file.verdicts.lock().clone()) {
            let body = Body::Statements(Statements::open(
                &*self.file.source,
                &self.file.meter,
                self.layout,
                format,
                verdicts?,
            )?);
            return Ok(Opened { header: Header { is_open: true, presumes_point: true, ..Header::default() }, body });
        }
        let mut opened = format::open(&*self.file.source, &self.file.meter, self.layout, self.wanted)?;
        // The file's own titles come first, and so count.
        opened.header.titles.extend(self.cover.iter().filter(|_| opened.header.is_open).cloned());
        Ok(opened)
    }
}

/// A source that is open at its first record, and waits for a mapping.
pub struct Reading<'d> {
    context: FileContext<'d>,
    opener: Opener<'d>,
    opened: Opened,
}

impl<'d> Reading<'d> {
    pub fn header(&self) -> &Header {
        &self.opened.header
    }

    pub fn is_eagleml(&self) -> bool {
        matches!(self.opened.body, Body::EagleMl(_))
    }

    /// Its header or, where records name their own fields, one with the names that the first records have.
    pub fn sampled_header(&self) -> Result<Header, Refusal> {
        if !self.header().is_open {
            return Ok(self.header().clone());
        }
        let (mut header, mut element, mut left) = (Header::default(), Element::default(), 0..SAMPLE_RECORDS);
        if let Body::Elements(mut records) = self.opener.open()?.body {
            while left.next().is_some() && records.next(&mut element)? {
                header.names.extend(element.fields().map(|(name, _)| name.to_string()));
            }
        }
        Ok(header)
    }

    /// Takes it through a mapping to that mapping's tables.
    pub fn deliver<'a>(self, mapping: &Arc<Mapping<'a>>) -> Result<Delivered<'a>, Refusal> {
        Ok(self.until_settled(mapping, |intake, body| Ok((intake.read(body)?, ())))?.0)
    }

    /// Folds the blocks of a mapping's inputs, for a caller that makes its own rows. Each pass starts from `begin`.
    pub fn fold<T: Send>(
        self,
        mapping: &Arc<Mapping>,
        begin: impl Fn() -> T,
        add: impl Fn(&mut T, CellBlock) -> Result<(), Refusal> + Sync,
    ) -> Result<(FileReport, T), Refusal> {
        let (delivered, folded) = self.until_settled(mapping, |intake, body| {
            let mut folded = begin();
            // One thread reads on while another folds.
            let pass = piped(1, |block| add(&mut folded, block), |blocks| intake.sending_to(blocks).read(body))?;
            Ok((pass, folded))
        })?;
        Ok((delivered.report, folded))
    }

    /// Makes a pass over the source, and one more from its start if that is what it takes to settle its spelling.
    fn until_settled<'a, T>(
        self,
        mapping: &Arc<Mapping<'a>>,
        pass: impl Fn(Intake<'d, 'a>, Body) -> Result<(Pass<'a>, T), Refusal>,
    ) -> Result<(Delivered<'a>, T), Refusal> {
        let Reading { context, opener, mut opened } = self;
        // The notes at a file's foot take a pass of their own, since its first row may need them.
        let reads_notes = mapping.inputs.iter().any(|input| input.place == Place::Note);
        let notes = if reads_notes { foot_notes(opener.open()?, &mapping.layout)? } else { Vec::new() };
        let mut known = None;
        loop {
            let _span = tracing::debug_span!("pass", again = known.is_some()).entered();
            let header = Header { notes: notes.clone(), ..opened.header };
            match pass(Intake::new(context, mapping.clone(), header, known)?, opened.body)? {
                (Pass::Done(delivered), made) => return Ok((*delivered, made)),
                (Pass::Again(evidence), _) => (known, opened) = (Some(*evidence), opener.open()?),
            }
        }
    }
}
