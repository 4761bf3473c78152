//! One load, from its files to its commit.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use ruleoff_expr::Compiler;
use ruleoff_schema::{FRTB, Layout, Mode, Project, ProjectError, Table, counted, listed, suggestion};
use ruleoff_store::{Action, Note, Progress, Store, in_order};

use crate::Result;
use crate::apply::{Applier, Causes, Claims, Spellings};
use crate::eagle::{self, AccountSource, Read, Router, Twin};
use crate::edits::{follow_edits_if_possible, rules_followed};
use crate::frtb;
use crate::intake::{Cover, Setting, take};
use crate::map::Mapping;
use crate::read::{self, Body, Opened};
use crate::rejects::{self, Mending};
use crate::report::{FileReport, LoadReport, Refusal, Reject, unreadable};
use crate::route::{Routed, route};

#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    pub paths: Vec<PathBuf>,
    /// Where the files lie for the moment. It is left out of their names.
    pub staged_in: Option<PathBuf>,
    pub table: Option<String>,
    pub feed: Option<String>,
    pub mode: Option<Mode>,
    /// Constants by column, over what a file or feed says.
    pub set: Vec<(String, String)>,
    /// Over what a feed says.
    pub layout: Layout,
    /// Report every error, and not just each rejected batch's first.
    pub all_errors: bool,
    /// Let a complete list end more than half of the keys, and a base currency change under stored amounts.
    pub force: bool,
    /// The files are parts of one FRTB delivery, so a vector may stand in several.
    pub parts: bool,
    pub dry_run: bool,
}

impl LoadOptions {
    /// One of `set`.
    pub fn parse_constant(text: &str) -> std::result::Result<(String, String), String> {
        let (column, value) = text.split_once('=').ok_or("write COLUMN=VALUE")?;
        Ok((column.trim().to_lowercase(), value.into()))
    }
}

/// Compiles every feed and the EagleML map, to find their faults without a file.
pub fn check_mappings(project: &Project) -> std::result::Result<(), ProjectError> {
    let (compiler, options) = (Compiler::default(), LoadOptions::default());
    project.feeds.values().try_for_each(|feed| Mapping::of_feed(project, &compiler, feed, &options).map(drop))?;
    project
        .eagleml
        .records
        .values()
        .try_for_each(|publish| Mapping::of_record(project, &compiler, publish, None, None, &options).map(drop))
}

pub fn load(project: &Project, store: &Store, options: &LoadOptions, note: &Note) -> Result<LoadReport> {
    let (files, skipped_files) = route(project, options)?;
    if files.is_empty() {
        let error = ProjectError::new(format!(
            "there is no data file in {}",
            listed(options.paths.iter().map(|path| path.display()))
        ));
        return Err(error.hint("name the file itself if its extension is an unusual one").into());
    }
    let mut load = Load { project, store, options, files, feeds: BTreeMap::new(), compiler: OnceLock::new() };
    load.compile_feeds()?;
    load.check_constants()?;
    load.check_frtb()?;
    if !options.dry_run {
        follow_edits_if_possible(project, store, note)?;
    }
    let report = store.until_unopposed(|| load.attempt(note, None))?;
    // The load has landed. Files that cannot be merged now stay as good as they are.
    report.commit_id.and_then(|_| store.merge_small_files().ok());
    Ok(LoadReport { skipped_files, ..report })
}

pub(crate) struct Load<'a> {
    pub project: &'a Project,
    pub store: &'a Store,
    pub options: &'a LoadOptions,
    pub files: Vec<Routed<'a>>,
    feeds: BTreeMap<&'a str, Arc<Mapping<'a>>>,
    /// Files that go to a table by name need none.
    compiler: OnceLock<Compiler>,
}

impl<'a> Load<'a> {
    pub fn compiler(&self) -> &Compiler {
        self.compiler.get_or_init(Compiler::default)
    }

    fn compile_feeds(&mut self) -> Result<()> {
        let feeds: BTreeMap<&str, _> =
            self.files.iter().flat_map(|file| &file.feeds).map(|&feed| (feed.name.as_str(), feed)).collect();
        for (name, feed) in feeds.into_iter().filter(|&(name, _)| name != FRTB) {
            let mapping = Mapping::of_feed(self.project, self.compiler(), feed, self.options)?;
            if let Some((table, column)) = mapping.lacking() {
                let error = ProjectError::new(format!("feed `{name}` gives {table} no `{column}`"));
                return Err(error.hint(format!("give --set {column}=..., or add it under [publish.{table}]")).into());
            }
            self.feeds.insert(name, mapping.into());
        }
        Ok(())
    }

    /// A `--set` that no table takes is a slip, and would load the rows under the wrong source or date.
    fn check_constants(&self) -> Result<()> {
        let published = self.files.iter().flat_map(|file| &file.feeds).flat_map(|feed| &feed.publish);
        let by_name: BTreeMap<&str, &Table> =
            self.files.iter().filter_map(|file| file.table).map(|table| (table.name.as_str(), table)).collect();
        let has_frtb = self.files.iter().any(Routed::is_frtb);
        for table in by_name.values().copied().chain(has_frtb.then(|| &self.project.tables["frtb.delta"])) {
            Mapping::constants(table, self.options, &self.options.layout)?;
        }
        // What a file without a table or feed goes to shows only when it is opened.
        let any = self
            .project
            .tables
            .values()
            .filter(|_| self.files.iter().any(|file| file.table.is_none() && file.feeds.is_empty()));
        let tables =
            by_name.into_values().chain(published.map(|publish| &self.project.tables[&publish.table.value])).chain(any);
        let mut columns: BTreeSet<&str> = tables.flat_map(Table::loadable).map(|(name, _)| name).collect();
        columns.extend(frtb::SETTABLE.into_iter().filter(|_| has_frtb));
        match self.options.set.iter().find(|(column, _)| !columns.contains(column.as_str())) {
            Some((column, _)) => {
                Err(ProjectError::new(format!("--set: no table of this load has a column `{column}`"))
                    .hint(suggestion(column, columns))
                    .into())
            }
            None => Ok(()),
        }
    }

    /// `claims` are from an attempt that has seen all files' entities.
    fn attempt(&self, note: &Note, claims: Option<Claims>) -> Result<LoadReport> {
        let snapshot = self.store.head()?;
        snapshot.check(self.project)?;
        self.store
            .control()
            .report(Progress::Begun { task: "Loading", total: self.files.iter().map(|file| file.bytes).sum() });
        let mut mending = Mending::new(self, &snapshot)?;
        let (mut applier, mut report) = (Applier::new(self.project, &snapshot, self.options), LoadReport::default());
        let is_first = claims.is_none();
        applier.spellings = Spellings::new(self.project, &snapshot, claims.unwrap_or_default())?;
        applier.mending = Some(&mut mending);
        let (of_frtb, others): (Vec<_>, Vec<_>) = self.files.iter().partition(|file| file.is_frtb());
        let jobs = ruleoff_store::all_cores().min(self.files.len());
        if !of_frtb.is_empty() {
            self.load_frtb(of_frtb, jobs, &mut applier, &mut report)?;
        }
        let known = OnceLock::new();
        let accounts = || known.get_or_init(|| self.accounts(&snapshot).map_err(unreadable)).clone().map(Some);
        in_order(
            others,
            jobs,
            jobs + 1,
            |file| (file, self.prepare(file, &accounts)),
            |(file, read)| -> Result<()> {
                match read {
                    Ok(read) => {
                        report.files.push(read.report);
                        report.rejects.extend(read.rejects);
                        applier.add(read.deliveries)?;
                    }
                    Err(refusal) => report.rejects.push(refusal.of_file(&file.name())),
                }
                self.store.control().report(Progress::Advanced { by: file.bytes });
                Ok(())
            },
        )?;
        if let Some(claims) = applier.spellings.overruled().filter(|_| is_first) {
            drop(applier);
            return self.attempt(note, Some(claims));
        }
        let files: Vec<_> = self.files.iter().map(|file| file.fingerprint(self.options)).collect();
        let rules = rules_followed(self.project, &snapshot)?;
        let mut changes = applier.finish(&mut report, Action::Load(files.clone()), rules)?;
        // Rows that are only repeated must outlive an undo of their first load, unless this is that very load again.
        let repeats =
            !report.changed && !changes.sendings.is_empty() && !Causes::read(&snapshot, None)?.have_loaded(&files);
        // A batch that is rejected in several tables has one error.
        report.rejects.sort_by(|a, b| (&a.file, a.spot(), &a.message).cmp(&(&b.file, b.spot(), &b.message)));
        report.rejects.dedup_by(|later, first| {
            let is_same = (&later.file, later.line, &later.column, &later.value, &later.message)
                == (&first.file, first.line, &first.column, &first.value, &first.message);
            first.rows += if is_same && !first.is_of_one_row() { later.rows } else { 0 };
            if is_same {
                first.omissions.append(&mut later.omissions);
            }
            is_same
        });
        rejects::complete(self, &snapshot, &mut report.rejects)?;
        changes.reject_log.mended = mending.finish(&report);
        report.mended = changes.reject_log.mended.chunk_by(|a, b| a.0 == b.0).count();
        changes.rejects = report.rejects.iter().map(Reject::kept).collect();
        changes.reject_log.omissions =
            report.rejects.iter_mut().map(|reject| std::mem::take(&mut reject.omissions)).collect();
        if !self.options.dry_run && (report.changed || repeats || !report.rejects.is_empty() || report.mended > 0) {
            report.commit_id = Some(snapshot.commit_changes(changes, self.project, note, self.message(&report))?);
        }
        Ok(report)
    }

    fn prepare(&self, file: &Routed<'a>, accounts: AccountSource) -> std::result::Result<Read<'a>, Refusal> {
        let mut read = self.read(file, accounts)?;
        for delivery in &mut read.deliveries {
            if !delivery.spells_a_source_twice(self.store).map_err(unreadable)? {
                delivery.collapse_if_held(self.store).map_err(unreadable)?;
            }
        }
        Ok(read)
    }

    pub fn read(&self, file: &Routed<'a>, accounts: AccountSource) -> std::result::Result<Read<'a>, Refusal> {
        let (project, options, name) = (self.project, self.options, file.name());
        let setting = Setting { store: self.store, options, file: &name };
        if let [_, _, ..] = file.feeds[..] {
            return Err(Reject::new(
                format!("the feeds {} each claim it", listed(file.feeds.iter().map(|feed| &feed.name))),
                "choose one with --feed",
            )
            .into());
        }
        if let Some(feed) = file.feeds.first() {
            let mapping = &self.feeds[feed.name.as_str()];
            let cover = Cover::beside(file, &self.files, mapping);
            let open = || read::open(&file.path, &mapping.layout, &mapping.wanted()).map(|opened| cover.over(opened));
            let opened = open();
            let fits = |opened: &Opened| {
                !matches!(opened.body, Body::EagleMl(_))
                    && mapping.wanted().iter().all(|name| opened.header.has(name) || mapping.is_optional(name))
            };
            let is_eagles = opened.as_ref().is_ok_and(|opened| matches!(opened.body, Body::EagleMl(_)));
            if !is_eagles && (file.table.is_none() || opened.as_ref().is_ok_and(fits)) {
                let read = take(setting, mapping, opened?, open)?;
                return Ok(Read { report: FileReport { feed: Some(feed.name.clone()), ..read.report }, ..read });
            }
        }
        let wanted: Vec<&str> = file
            .table
            .into_iter()
            .flat_map(Table::loadable)
            .map(|(name, _)| name)
            .chain(eagle::wanted_names(project))
            .collect();
        let open = || read::open(&file.path, &options.layout, &wanted);
        let Opened { header, body } = open()?;
        let router = || Router::new(project, self.compiler(), setting, accounts);
        match (Twin::recognise(project, || self.compiler(), &header, file.table), body, file.table) {
            (_, Body::EagleMl(xml), _) => eagle::read(router(), xml),
            (Some(twin), Body::Table(table), _) => twin.read(router(), table),
            (_, body, Some(table)) => {
                take(setting, &Mapping::by_name(table, &header, options)?.into(), Opened { header, body }, open)
            }
            (.., None) => Err(file.unclaimed().into()),
        }
    }

    fn message(&self, report: &LoadReport) -> String {
        let tables = report.tables.iter().filter(|table| table.rows.changed() > 0);
        let tables =
            Some(listed(tables.map(|table| format!("{} of {}", counted(table.rows.changed(), "row"), table.table))))
                .filter(|tables| !tables.is_empty());
        let files = if let [only] = &self.files[..] { only.name() } else { counted(self.files.len(), "file") };
        let errors = (!report.rejects.is_empty()).then(|| format!(", with {}", counted(report.rejects.len(), "error")));
        let mended = (report.mended > 0).then(|| format!(", mending {}", counted(report.mended, "reject")));
        let besides: String = mended.into_iter().chain(errors).collect();
        format!("Loaded {files}, changing {}{besides}", tables.as_deref().unwrap_or("no rows"))
    }
}
