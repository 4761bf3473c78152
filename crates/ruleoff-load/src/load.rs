//! One load, from its files to its commit.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ruleoff_expr::Compiler;
use ruleoff_schema::{Layout, Mode, Progress, Project, ProjectError, Table, Watcher, counted, listed, suggestion};
use ruleoff_store::{Note, Store, in_order, until_unopposed};

use crate::apply::{Applier, Prepared};
use crate::map::{Mapping, deliver};
use crate::report::{FileReport, LoadReport, Refusal};
use crate::route::{Routed, route};
use crate::{Result, read};

#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    pub paths: Vec<PathBuf>,
    pub table: Option<String>,
    pub feed: Option<String>,
    pub mode: Option<Mode>,
    /// Constants by column, over what a file or feed says.
    pub set: Vec<(String, String)>,
    /// Over what a feed says.
    pub layout: Layout,
}

/// Compiles every feed, to find its faults without a file.
pub fn check_feeds(project: &Project) -> std::result::Result<(), ProjectError> {
    let compiler = Compiler::default();
    project
        .feeds
        .values()
        .try_for_each(|feed| Mapping::of_feed(project, &compiler, feed, &LoadOptions::default()).map(drop))
}

pub fn load(
    project: &Project,
    store: &Store,
    options: &LoadOptions,
    note: &Note,
    watcher: Watcher,
) -> Result<LoadReport> {
    let (files, skipped_files) = route(project, options)?;
    if files.is_empty() {
        let error = ProjectError::new(format!(
            "there is no data file in {}",
            listed(options.paths.iter().map(|path| path.display()))
        ));
        return Err(error.hint("name the file itself if its extension is an unusual one").into());
    }
    let load = Load { project, options, feeds: compile_feeds(project, options, &files)?, files };
    load.check_constants()?;
    Ok(LoadReport { skipped_files, ..until_unopposed(|| load.attempt(store, note, watcher))? })
}

fn compile_feeds<'a>(
    project: &'a Project,
    options: &LoadOptions,
    files: &[Routed<'a>],
) -> Result<BTreeMap<&'a str, Mapping<'a>>> {
    let (mut feeds, mut compiler) = (BTreeMap::new(), None);
    for feed in files.iter().flat_map(|file| &file.feeds) {
        if !feeds.contains_key(feed.name.as_str()) {
            let mapping = Mapping::of_feed(project, compiler.get_or_insert_with(Compiler::default), feed, options)?;
            if let Some((table, column)) = mapping.lacking() {
                let error = ProjectError::new(format!("feed `{}` gives {table} no `{column}`", feed.name));
                return Err(error.hint(format!("add it under [publish.{table}], or give --set {column}=...")).into());
            }
            feeds.insert(feed.name.as_str(), mapping);
        }
    }
    Ok(feeds)
}

struct Load<'a> {
    project: &'a Project,
    options: &'a LoadOptions,
    files: Vec<Routed<'a>>,
    feeds: BTreeMap<&'a str, Mapping<'a>>,
}

impl<'a> Load<'a> {
    /// A `--set` that no table takes is a slip, and would load the rows under the wrong source or date.
    fn check_constants(&self) -> Result<()> {
        let published = self.files.iter().flat_map(|file| &file.feeds).flat_map(|feed| &feed.publish);
        let by_name: BTreeMap<&str, &Table> =
            self.files.iter().filter_map(|file| file.table).map(|table| (table.name.as_str(), table)).collect();
        by_name.values().try_for_each(|table| Mapping::check_constants(table, self.options))?;
        let tables = by_name.into_values().chain(published.map(|publish| &self.project.tables[&publish.table.value]));
        let columns: std::collections::BTreeSet<&str> = tables.flat_map(Mapping::names_for).collect();
        match self.options.set.iter().find(|(column, _)| !columns.is_empty() && !columns.contains(column.as_str())) {
            Some((column, _)) => {
                Err(ProjectError::new(format!("--set: no table of this load has a column `{column}`"))
                    .hint(suggestion(column, columns))
                    .into())
            }
            None => Ok(()),
        }
    }

    fn attempt(&self, store: &Store, note: &Note, watcher: Watcher) -> Result<LoadReport> {
        let snapshot = store.head()?;
        snapshot.check(self.project)?;
        watcher(Progress::Begun { total: self.files.iter().map(|file| file.bytes).sum() });
        let (mut applier, mut report) = (Applier::new(&snapshot), LoadReport::default());
        let jobs = std::thread::available_parallelism().map_or(1, usize::from).min(self.files.len());
        in_order(
            &self.files,
            jobs,
            jobs + 1,
            |file| (file, self.prepare(file)),
            |(file, prepared)| -> Result<()> {
                match prepared {
                    Ok((file_report, deliveries)) => {
                        report.files.push(file_report);
                        applier.add(deliveries)?;
                    }
                    Err(refusal) => report.rejects.push(refusal.of_file(&file.name())),
                }
                watcher(Progress::Advanced { by: file.bytes });
                Ok(())
            },
        )?;
        let (changes, tallies) = applier.finish()?;
        for tally in tallies {
            report.tables.push(tally.report);
            report.rejects.extend(tally.rejects);
        }
        report.rejects.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        if !changes.is_empty() {
            report.commit_id = Some(snapshot.commit_changes(changes, self.project, note, message(&report))?);
        }
        Ok(report)
    }

    /// Reads and maps one file.
    fn prepare(&self, file: &Routed<'a>) -> std::result::Result<(FileReport, Vec<Prepared<'a>>), Refusal> {
        if let Some(problem) = file.problem() {
            return Err(problem.into());
        }
        let by_feed = file.feeds.first().map(|feed| {
            let mapping = &self.feeds[feed.name.as_str()];
            let opened = read::open(
                &file.path,
                &mapping.layout,
                &mapping.inputs.iter().map(|input| input.name.as_str()).collect::<Vec<_>>(),
            )?;
            mapping.inputs.iter().try_for_each(|input| opened.header.place(&input.name).map(drop))?;
            Ok((Some(feed.name.clone()), mapping, opened))
        });
        let by_name;
        let (feed, mapping, opened) = match (by_feed, file.table) {
            (Some(Ok(found)), _) => found,
            (_, Some(table)) => {
                let opened = read::open(&file.path, &self.options.layout, &Mapping::names_for(table))?;
                by_name = Mapping::by_name(table, &opened.header, self.options)?;
                (None, &by_name, opened)
            }
            (failed, None) => return Err(failed.and_then(|failed| failed.err()).unwrap_or_default()),
        };
        let (mut sheet, name) = (opened.read(&mapping.inputs, &mapping.layout)?, file.name());
        let deliveries = deliver(mapping, &mut sheet, &name)?;
        let report = FileReport {
            file: name,
            feed,
            rows: sheet.lines.len(),
            unused_columns: sheet.unused_columns,
            unused_lines: sheet.unused_lines,
        };
        drop(sheet.columns);
        Ok((report, deliveries.into_iter().map(Prepared::new).collect()))
    }
}

fn message(report: &LoadReport) -> String {
    let tables = report.tables.iter().filter(|table| table.rows.changed() > 0 || table.batches > 0);
    let tables = listed(tables.map(|table| format!("{} of {}", counted(table.rows.changed(), "row"), table.table)));
    match &report.files[..] {
        [only] => format!("Loaded {}, changing {tables}", only.file),
        files => format!("Loaded {}, changing {tables}", counted(files.len(), "file")),
    }
}
