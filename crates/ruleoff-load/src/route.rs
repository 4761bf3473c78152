//! Finds the sources that a load names, and the table or feed for each.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use parking_lot::Mutex;
use ruleoff_schema::{
    CommitId, Feed, Fingerprint, Project, ProjectError, StatementFormat, Table, shell_word, suggestion,
};
use ruleoff_store::Store;

use crate::format::statements::Verdicts;
use crate::format::{self, is_data_extension};
use crate::options::LoadOptions;
use crate::report::{Refusal, Reject};
use crate::source::bucket::Objects;
use crate::source::database::{self, Database};
use crate::source::{FileSource, Meter, Source, Unreadable, archive};

/// No format claims these, but they hold data too. A file that is named after a table is loaded or refused, and never skipped.
const LIKELY_EXTENSIONS: [&str; 8] = ["json", "xlsm", "xlsb", "ods", "7z", "bz2", "xz", "zst"];

const COPIES: [&str; 10] = ["bak", "old", "orig", "tmp", "part", "partial", "filepart", "crdownload", "writing", "swp"];

/// A source, and where it goes.
pub struct Routed<'a> {
    pub(crate) source: Arc<dyn Source>,
    pub(crate) meter: Meter,
    /// With both, the feed is taken if the file has its columns.
    pub(crate) table: Option<&'a Table>,
    pub(crate) feeds: Vec<&'a Feed>,
    /// If it has statements: what a first pass through the load's files has shown of them.
    pub(crate) verdicts: Mutex<Option<Result<Arc<Verdicts>, Refusal>>>,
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

    /// Its format, if it has statements, and whether one of those goes on in a later file.
    pub(crate) fn statements(&self) -> Option<(StatementFormat, bool)> {
        let goes_on = self.verdicts.lock().as_ref()?.as_ref().ok()?.goes_on;
        Some((self.feeds.first()?.layout.format?, goes_on))
    }

    pub(crate) fn goes_to(&self, feed: &str) -> bool {
        matches!(self.feeds[..], [only] if only.name == feed)
    }

    pub(crate) fn unclaimed(&self) -> Reject {
        let hint = format!(
            "say where it goes with --table or --feed; `ruleoff feed list` has ready feeds, and `ruleoff feed draft {}` starts one",
            shell_word(self.name())
        );
        Reject::new("it is named after no table, and no feed's `files` pattern matches it", hint)
    }
}

/// The files in the order given, a folder's by name; and those in folders that are not data.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn route<'a>(
    project: &'a Project,
    options: &LoadOptions,
    store: &Store,
) -> Result<(Vec<Routed<'a>>, Vec<String>), ProjectError> {
    let table = options.table.as_ref().map(|name| named(&project.tables, "table", name)).transpose()?;
    if let Some((table, feed)) = table.and_then(|table| Some((table, table.made_by_feed.as_ref()?))) {
        let error = ProjectError::new(format!("{} takes no rows as they are", table.name));
        return Err(error.hint(format!("load the files with --feed {feed}")));
    }
    let feed = options.feed.as_ref().map(|name| named(&project.feeds, "feed", name)).transpose()?;
    let has_database = options.paths.iter().any(|path| path.to_str().is_some_and(database::is_address));
    if has_database != options.query.is_some() || has_database && table.is_none() && feed.is_none() {
        let hint = "write `ruleoff load postgres://USER@HOST/DATABASE --query \"select ...\" --table TABLE`, or give --feed for --table";
        return Err(ProjectError::new("a database, its --query, and --table or --feed go together").hint(hint));
    }
    let mut router = Router { project, options, store, table, feed, routed: Vec::new(), skipped: Vec::new() };
    for path in &options.paths {
        match (path.to_str(), &options.query) {
            (Some(address), Some(query)) if database::is_address(address) => {
                router.direct(Arc::new(Database::new(address, query, store)?), None)
            }
            (Some(address), _) if address.starts_with("s3://") => {
                router.objects(address).map_err(|error| unreadable(path, error))?
            }
            _ => router.path(path, true)?,
        }
    }
    options.sources.iter().for_each(|source| router.direct(source.clone(), None));
    Ok((router.routed, router.skipped))
}

fn unreadable(path: &Path, error: io::Error) -> ProjectError {
    // An address that is not understood may have a password in it.
    let shown = path.display().to_string();
    let shown = shown
        .split_once("://")
        .filter(|(_, rest)| rest.contains('@'))
        .map_or(shown.clone(), |(scheme, _)| format!("{scheme}://..."));
    ProjectError::new(format!("cannot read {shown}: {error}"))
}

struct Router<'a, 'r> {
    project: &'a Project,
    options: &'r LoadOptions,
    store: &'r Store,
    /// Those that were asked for.
    table: Option<&'a Table>,
    feed: Option<&'a Feed>,
    routed: Vec<Routed<'a>>,
    skipped: Vec<String>,
}

impl<'a> Router<'a, '_> {
    fn claiming(&self, name: &str) -> Vec<&'a Feed> {
        self.project.feeds.values().filter(|feed| feed.claims(name)).collect()
    }

    fn by_content(&self, source: &dyn Source) -> Vec<&'a Feed> {
        format::feeds_for(source, &self.options.layout)
            .into_iter()
            .filter_map(|name| self.project.feeds.get(name))
            .collect()
    }

    /// A feed's pattern goes first, then the content, and then the name: its own, or else that of its `archive`.
    fn direct(&mut self, source: Arc<dyn Source>, archive: Option<&str>) {
        let by_name = |name: &str| {
            (named_after(self.project, &file_name(Path::new(name))), self.claiming(&file_name(Path::new(name))))
        };
        let ways = match (self.table, self.feed, by_name(source.name())) {
            (None, None, (table, feeds)) if feeds.is_empty() => match self.by_content(&*source) {
                known if known.is_empty() => vec![archive.filter(|_| table.is_none()).map_or((table, feeds), by_name)],
                known => known.into_iter().map(|feed| (None, vec![feed])).collect(),
            },
            (None, None, claimed) => vec![claimed],
            (table, feed, _) => vec![(table, Vec::from_iter(feed))],
        };
        let meter = || Meter::new(self.store.control(), source.size());
        self.routed.extend(ways.into_iter().map(|(table, feeds)| Routed {
            meter: meter(),
            source: source.clone(),
            table,
            feeds,
            verdicts: Mutex::default(),
        }));
    }

    /// By its name alone.
    fn is_data(&self, name: &str) -> bool {
        is_data(self.project, name) || !self.claiming(name).is_empty()
    }

    fn file(&mut self, file: FileSource, was_named: bool, archive: Option<&str>) {
        let name = file_name(Path::new(&file.name));
        // Statements come under all sorts of names, and so do a mainframe's files.
        let is_wanted =
            || self.options.layout.copybook.is_some() || self.feed.is_some_and(|feed| feed.layout.copybook.is_some());
        let is_unnamed_data =
            || !is_copy(&name) && (!self.by_content(&file).is_empty() || is_wanted() && is_of_a_mainframe(&name));
        if !was_named && !self.is_data(&name) && !is_unnamed_data() {
            return self.skipped.push(file.name);
        }
        if archive.is_some() || !archive::is_archive(&file) {
            return self.direct(Arc::new(file), archive);
        }
        match archive::members(&file, self.store.control()) {
            Ok(mut members) => {
                members.sort_by_cached_key(|member| place_in_tree(&member.name));
                members.into_iter().for_each(|member| self.file(member, false, Some(&file.name)));
            }
            Err(error) => self.direct(Arc::new(Unreadable { name: file.name, why: error.to_string() }), None),
        }
    }

    fn path(&mut self, path: &Path, was_named: bool) -> Result<(), ProjectError> {
        let metadata = fs::metadata(path).map_err(|error| unreadable(path, error))?;
        if metadata.is_dir() {
            let entries = fs::read_dir(path)
                .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>());
            let mut entries = entries.map_err(|error| unreadable(path, error))?;
            entries.retain(|entry| !file_name(entry).starts_with(['.', '~']));
            entries.sort_by_cached_key(|entry| (place_in_folder(&file_name(entry)), entry.clone()));
            return entries.iter().try_for_each(|entry| self.path(entry, false));
        }
        let shown = self.options.staged_in.as_ref().and_then(|folder| path.strip_prefix(folder).ok()).unwrap_or(path);
        self.file(
            FileSource { name: shown.display().to_string(), path: path.into(), size: metadata.len(), scratch: None },
            was_named,
            None,
        );
        Ok(())
    }

    fn objects(&mut self, address: &str) -> io::Result<()> {
        let mut objects = Objects::at(address, self.store)?;
        objects.listed.sort_by_cached_key(|(key, _)| place_in_tree(key));
        for nth in 0..objects.listed.len() {
            self.store.control().go_on().map_err(io::Error::other)?;
            self.file(objects.fetch(nth)?, objects.is_one, None);
        }
        Ok(())
    }
}

fn extension(name: &str) -> String {
    name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase()).unwrap_or_default()
}

/// `a.sta.bak` and `a.sta.1` are copies, and `a.sta.part` is not whole yet.
fn is_copy(name: &str) -> bool {
    let extension = extension(name);
    COPIES.contains(&&*extension)
        || name.ends_with('~')
        || (1..3).contains(&extension.len()) && extension.bytes().all(|byte| byte.is_ascii_digit())
}

/// And not a copybook or a note that lies beside its data.
fn is_of_a_mainframe(name: &str) -> bool {
    !["cob", "cbl", "cpy", "toml", "md", "pdf", "json"].contains(&&*extension(name))
}

/// The order in which folders would give the files of these paths.
fn place_in_tree(path: &str) -> Vec<(Vec<u8>, String)> {
    path.split('/').map(|name| (place_in_folder(name), name.into())).collect()
}

fn is_data(project: &Project, name: &str) -> bool {
    let extension = extension(name);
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
