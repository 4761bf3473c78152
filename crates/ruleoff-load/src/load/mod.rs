//! One load, from its sources to its commit.
//!
//! ```text
//! route ─► read each source, side by side ─► apply each, in order ─► finish ─► commit
//! ```
//!
//! All of it rests on one snapshot. If another writer changes what it relied on, it starts again from the reading.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use ruleoff_column::{Column, Rows};
use ruleoff_expr::Compiler;
use ruleoff_schema::{Date, DateRange, ENTITY_ID, Project, ProjectError, Table, Type, counted, listed, suggestion};
use ruleoff_store::{Action, Changes, Note, Snapshot, Store, Timeline, TimelineSpec};

use crate::apply::Applier;
use crate::apply::bad_rows::collapse_if_held;
use crate::apply::eagle::previewed;
use crate::apply::names::{Claims, KnownNames};
use crate::apply::together::Joined;
use crate::driver::Driver;
use crate::eagle::accounts::ACCOUNTS;
use crate::edits::{follow_edits_if_possible, rules_followed};
use crate::error::Result;
use crate::extension::Extension;
use crate::finish::finish;
use crate::format;
use crate::map::Mapping;
use crate::options::LoadOptions;
use crate::rejects::mending::Mending;
use crate::rejects::omissions;
use crate::report::{LoadReport, Reject, unreadable};
use crate::rework::Rework;
use crate::rework::history::Causes;
use crate::route::{Routed, route};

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

#[tracing::instrument(level = "debug", skip_all, fields(dry_run = options.dry_run))]
pub fn load(
    project: &Project,
    store: &Store,
    options: &LoadOptions,
    note: &Note,
    extensions: &[Extension],
) -> Result<LoadReport> {
    let (files, skipped_files) = route(project, options, store)?;
    if files.is_empty() {
        let paths = listed(options.paths.iter().map(|path| path.display()));
        let error = ProjectError::new(format!("there is no data file in {paths}"));
        return Err(error.hint("name the file itself if its extension is an unusual one").into());
    }
    let mut driver = Driver::new(project, store, options, files);
    driver.compile_feeds(|feed| extensions.iter().any(|extension| extension.feed == feed))?;
    let load = Load { driver, extensions, note };
    load.check_options()?;
    format::cobol::check(&options.layout)?;
    load.driver.judge_statements()?;
    if !options.dry_run {
        follow_edits_if_possible(project, store, note, extensions)?;
    }
    let report = store.until_unopposed(|| load.attempt(None))?;
    // The load has landed. Files that cannot be merged now stay as good as they are.
    report.commit_id.and_then(|_| store.merge_small_files().ok());
    Ok(LoadReport { skipped_files, ..report })
}

struct Load<'a> {
    driver: Driver<'a>,
    extensions: &'a [Extension],
    note: &'a Note,
}

impl<'a> Load<'a> {
    fn files_of(&self, extension: &Extension) -> Vec<&Routed<'a>> {
        self.driver.files.iter().filter(|file| file.goes_to(extension.feed)).collect()
    }

    /// A `--set` that no table takes is a misspelling, and would load the rows under the wrong source or date.
    fn check_options(&self) -> Result<()> {
        let Driver { project, options, ref files, .. } = self.driver;
        let by_name: BTreeMap<&str, &Table> =
            files.iter().filter_map(|file| file.table).map(|table| (table.name.as_str(), table)).collect();
        for table in by_name.values() {
            Mapping::constants(table, options, &options.layout)?;
        }
        let published = files.iter().flat_map(|file| &file.feeds).flat_map(|feed| &feed.publish);
        // What a file without a table or feed goes to shows only when it is opened.
        let has_unrouted = files.iter().any(|file| file.table.is_none() && file.feeds.is_empty());
        let any = project.tables.values().filter(|_| has_unrouted);
        let tables =
            by_name.into_values().chain(published.map(|publish| &project.tables[&publish.table.value])).chain(any);
        let mut columns: BTreeSet<&str> = tables.flat_map(Table::loadable).map(|(name, _)| name).collect();
        let has_files = |extension: &&Extension| !self.files_of(extension).is_empty();
        columns.extend(self.extensions.iter().filter(has_files).flat_map(|extension| extension.settable));
        if let Some((column, _)) = options.set.iter().find(|(column, _)| !columns.contains(column.as_str())) {
            let error = ProjectError::new(format!("--set: no table of this load has a column `{column}`"));
            return Err(error.hint(suggestion(column, columns)).into());
        }
        self.extensions.iter().try_for_each(|extension| (extension.check)(project, options, has_files(&extension)))
    }

    /// `claims` are from an attempt that has seen all files' entities.
    #[tracing::instrument(level = "debug", skip_all, fields(files = self.driver.files.len()))]
    fn attempt(&self, claims: Option<Claims>) -> Result<LoadReport> {
        let Driver { project, store, options, ref files, .. } = self.driver;
        let snapshot = store.head()?.with_accounts();
        snapshot.check(project)?;
        self.driver.begin();
        let (mut applier, mut report) = (Applier::new(project, &snapshot, options), LoadReport::default());
        let is_first = claims.is_none();
        applier.mending = Mending::new(&self.driver, &snapshot)?;
        applier.names = KnownNames::new(project, &snapshot, claims.unwrap_or_default())?;
        self.read_and_apply(&mut applier, &mut report)?;
        if let Some(claims) = applier.names.overruled().filter(|_| is_first) {
            drop(applier);
            return self.attempt(Some(claims));
        }
        let files: Vec<_> = files.iter().map(|file| file.fingerprint(options, snapshot.commit())).collect();
        let (rework, rules) = (Rework::new(project, &snapshot), rules_followed(project, &snapshot)?);
        let mut changes =
            finish(&mut applier, &rework, self.extensions, Action::Load(files.clone()), rules, &mut report)?;
        // Rows that are only repeated must outlive an undo of their first load, unless this is that very load again.
        let repeats =
            !report.changed && !changes.sendings.is_empty() && !Causes::read(&snapshot, None)?.have_loaded(&files);
        self.keep_rejects(&snapshot, applier.mending, &mut report, &mut changes)?;
        if !options.dry_run && (report.changed || repeats || !report.rejects.is_empty() || report.mended > 0) {
            let _span = tracing::debug_span!("commit").entered();
            report.commit_id = Some(snapshot.commit_changes(changes, project, self.note, self.message(&report))?);
        }
        Ok(report)
    }

    fn read_and_apply<'s>(&'s self, applier: &mut Applier<'s>, report: &mut LoadReport) -> Result<()> {
        let (driver, snapshot): (&Driver<'s>, _) = (&self.driver, applier.staged.snapshot);
        let mut files: Vec<&Routed> = driver.files.iter().collect();
        for extension in self.extensions {
            let own: Vec<&Routed> = files.extract_if(.., |file| file.goes_to(extension.feed)).collect();
            if !own.is_empty() {
                (extension.load)(driver, &own, applier, report)?;
            }
        }
        let known = OnceLock::new();
        let accounts =
            || known.get_or_init(|| accounts(driver, &files, snapshot).map_err(unreadable)).clone().map(Some);
        let read = |file: &Routed<'s>| {
            let mut delivered = driver.read(file, &accounts)?;
            for delivery in &mut delivered.deliveries {
                if !delivery.spells_a_source_twice() {
                    collapse_if_held(delivery, driver.store).map_err(unreadable)?;
                }
            }
            Ok(delivered)
        };
        let (mut left, mut joined) = (files.len(), Joined::default());
        driver.read_each(&files, read, |read| {
            left -= 1;
            applier.is_at_last_file = left == 0;
            let deliveries = match read {
                Ok(delivered) => {
                    report.files.push(delivered.report);
                    report.rejects.extend(delivered.rejects);
                    Some(delivered.deliveries)
                }
                Err(reject) => {
                    report.rejects.push(reject);
                    None
                }
            };
            joined.add(applier, files[files.len() - left - 1].statements(), deliveries)
        })
    }

    /// Puts the errors in order, and keeps with the commit what they left out and which earlier ones are mended.
    fn keep_rejects(
        &self,
        snapshot: &Snapshot,
        mending: Mending,
        report: &mut LoadReport,
        changes: &mut Changes,
    ) -> Result<()> {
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
        omissions::complete(&self.driver, snapshot, &mut report.rejects)?;
        changes.reject_log.mended = mending.finish(report);
        report.mended = changes.reject_log.mended.chunk_by(|a, b| a.0 == b.0).count();
        changes.rejects = report.rejects.iter().map(Reject::kept).collect();
        changes.rows_left_out = report.rejects.iter().map(|reject| reject.rows).collect();
        changes.files_loaded = self.driver.files.iter().map(|file| file.name().into()).collect();
        for reject in &mut report.rejects {
            let name = reject.omissions.first().and_then(|omission| omission.table.as_ref());
            if let Some(table) = name.and_then(|name| self.driver.project.tables.get(name)) {
                reject.name_row(table);
            }
        }
        changes.reject_log.omissions =
            report.rejects.iter_mut().map(|reject| std::mem::take(&mut reject.omissions)).collect();
        Ok(())
    }

    fn message(&self, report: &LoadReport) -> String {
        let tables = report.tables.iter().filter(|table| table.rows.changed() > 0);
        let tables =
            Some(listed(tables.map(|table| format!("{} of {}", counted(table.rows.changed(), "row"), table.table))))
                .filter(|tables| !tables.is_empty());
        let files = if let [only] = &self.driver.files[..] {
            only.name().into()
        } else {
            counted(self.driver.files.len(), "file")
        };
        let errors = (!report.rejects.is_empty()).then(|| format!(", with {}", counted(report.rejects.len(), "error")));
        let mended = (report.mended > 0).then(|| format!(", mending {}", counted(report.mended, "reject")));
        let besides: String = mended.into_iter().chain(errors).collect();
        format!("Loaded {files}, changing {}{besides}", tables.as_deref().unwrap_or("no rows"))
    }
}

/// The table of accounts as a load leaves it. The files are read once more for that, since EagleML may define an account
/// after the records that use it.
#[tracing::instrument(level = "debug", skip_all)]
fn accounts<'a>(driver: &Driver<'a>, files: &[&Routed<'a>], snapshot: &'a Snapshot) -> Result<Arc<Timeline>> {
    let Some(table) = driver.project.built_in_table(ACCOUNTS) else {
        return Ok(Timeline::of_day(&Column::all_null(Type::Text, 0), Rows::default(), Date::ALWAYS).into());
    };
    let deliveries =
        files.iter().filter_map(|file| driver.read(file, &|| Ok(None)).ok()).flat_map(|read| read.deliveries);
    let rows = previewed(snapshot, table, deliveries.filter(|delivery| delivery.table.name == ACCOUNTS).collect())?;
    let rule = driver.project.source_rule(ACCOUNTS, None);
    let spec = TimelineSpec::new(table, rule, vec![ENTITY_ID.into()], DateRange::ALL);
    Ok(Timeline::of_rows(table, &spec, rows)?.into())
}
