//! Finds the sources that a load names, and the table or feed for each.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ruleoff_schema::{CommitId, Feed, Fingerprint, Project, ProjectError, Table, suggestion};
use ruleoff_store::Control;

use crate::format::is_data_extension;
use crate::options::LoadOptions;
use crate::report::Reject;
use crate::source::{FileSource, Meter, Source};

/// No format claims these, but they hold data too. A file that is named after a table is loaded or refused, and never skipped.
const LIKELY_EXTENSIONS: [&str; 9] = ["json", "xlsm", "xlsb", "ods", "zip", "7z", "bz2", "xz", "zst"];

/// A source, and where it goes.
pub struct Routed<'a> {
    pub(crate) source: Arc<dyn Source>,
    pub(crate) meter: Meter,
    /// With both, the feed is taken if the file has its columns.
    pub(crate) table: Option<&'a Table>,
    pub(crate) feeds: Vec<&'a Feed>,
}

impl Routed<'_> {
    pub fn name(&self) -> &str {
        self.source.name()
    }

    /// Without its folders.
    pub fn file_name(&self) -> String {
        file_name(Path::new(self.name()))
    }

    /// Tells the same source loaded the same way from another. One that cannot be told differs at each `head`.
    pub(crate) fn fingerprint(&self, options: &LoadOptions, head: CommitId) -> Fingerprint {
        let source = self.source.fingerprint().unwrap_or_else(|| Fingerprint::of(self.name()).and(head));
        source.and_all(options.set.iter().flat_map(|(column, value)| [column, value])).and_all(options.mode)
    }

    pub(crate) fn goes_to(&self, feed: &str) -> bool {
        matches!(self.feeds[..], [only] if only.name == feed)
    }

    pub(crate) fn unclaimed(&self) -> Reject {
        let hint = format!(
            "say where it goes with --table or --feed; `ruleoff feed list` has ready feeds, and `ruleoff feed draft {}` starts one",
            self.name()
        );
        Reject::new("it is named after no table, and no feed's `files` pattern matches it", hint)
    }
}

/// The files in the order given, a folder's by name; and those in folders that are not data.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn route<'a>(
    project: &'a Project,
    options: &LoadOptions,
    control: &Control,
) -> Result<(Vec<Routed<'a>>, Vec<String>), ProjectError> {
    let table = options.table.as_ref().map(|name| named(&project.tables, "table", name)).transpose()?;
    if let Some((table, feed)) = table.and_then(|table| Some((table, table.made_by_feed.as_ref()?))) {
        let error = ProjectError::new(format!("{} takes no rows as they are", table.name));
        return Err(error.hint(format!("load the files with --feed {feed}")));
    }
    let feed = options.feed.as_ref().map(|name| named(&project.feeds, "feed", name)).transpose()?;
    let claiming = |name: &str| -> Vec<&Feed> { project.feeds.values().filter(|feed| feed.claims(name)).collect() };
    let directed = |source: Arc<dyn Source>| {
        let name = file_name(Path::new(source.name()));
        let (table, feeds) = match (table, feed) {
            (None, None) => (named_after(project, &name), claiming(&name)),
            _ => (table, Vec::from_iter(feed)),
        };
        Routed { meter: Meter::new(control, source.size()), source, table, feeds }
    };
    let (mut routed, mut skipped) = (Vec::new(), Vec::new());
    let mut waiting: Vec<(PathBuf, bool)> = options.paths.iter().rev().map(|path| (path.clone(), true)).collect();
    while let Some((path, was_named)) = waiting.pop() {
        let unreadable = |error: std::io::Error| ProjectError::new(format!("cannot read {}: {error}", path.display()));
        let metadata = fs::metadata(&path).map_err(unreadable)?;
        if metadata.is_dir() {
            let mut entries = fs::read_dir(&path)
                .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>())
                .map_err(unreadable)?;
            entries.retain(|entry| !file_name(entry).starts_with(['.', '~']));
            entries.sort_by_cached_key(|entry| (place_in_folder(&file_name(entry)), entry.clone()));
            waiting.extend(entries.into_iter().rev().map(|entry| (entry, false)));
            continue;
        }
        let name = file_name(&path);
        if !was_named && !is_data(project, &name) && claiming(&name).is_empty() {
            skipped.push(path.display().to_string());
            continue;
        }
        let shown = options.staged_in.as_ref().and_then(|folder| path.strip_prefix(folder).ok()).unwrap_or(&path);
        routed.push(directed(Arc::new(FileSource { name: shown.display().to_string(), path, size: metadata.len() })));
    }
    routed.extend(options.sources.iter().cloned().map(directed));
    Ok((routed, skipped))
}

fn is_data(project: &Project, name: &str) -> bool {
    let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase()).unwrap_or_default();
    // `trades.20240131` is a delivery, and `trades.csv.1` a copy.
    let is_date = extension.len() >= 6 && extension.bytes().all(|byte| byte.is_ascii_digit());
    let is_likely = extension.is_empty() || is_date || LIKELY_EXTENSIONS.contains(&extension.as_str());
    is_data_extension(&extension)
        || is_likely && !name.ends_with(".report.json") && named_after(project, name).is_some()
}

/// A later file replaces an earlier one's batch, so `nav_10.csv` must follow `nav_9.csv`, and `nav (1).csv` `nav.csv`.
fn place_in_folder(name: &str) -> Vec<u8> {
    let name = name.strip_suffix(".gz").unwrap_or(name);
    let stem =
        name.rsplit_once('.').filter(|(_, end)| end.starts_with(char::is_alphabetic)).map_or(name, |(stem, _)| stem);
    let padded = |run: &[u8]| {
        let zeros = if run[0].is_ascii_digit() { 20usize.saturating_sub(run.len()) } else { 0 };
        [&vec![b'0'; zeros], run].concat()
    };
    stem.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).flat_map(padded).collect()
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn named<'a, T>(
    known: &'a std::collections::BTreeMap<String, T>,
    noun: &str,
    name: &str,
) -> Result<&'a T, ProjectError> {
    known.get(name).ok_or_else(|| {
        ProjectError::new(format!("there is no {noun} `{name}`"))
            .hint(suggestion(name, known.keys().map(String::as_str)))
    })
}

/// `positions.csv` and `positions_2024-01-31.csv` are named after `positions`. The longest name wins.
fn named_after<'a>(project: &'a Project, file_name: &str) -> Option<&'a Table> {
    let name = file_name.to_lowercase();
    let fits =
        |table: &&Table| name.strip_prefix(&table.name).is_some_and(|rest| !rest.starts_with(char::is_alphabetic));
    project.tables.values().filter(|table| table.is_open_to_files()).filter(fits).max_by_key(|table| table.name.len())
}
