//! What every command starts from.

use std::io::Write;
use std::path::PathBuf;

use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use ruleoff_mart::Mart;
use ruleoff_schema::{CommitId, Project};
use ruleoff_store::{Note, Snapshot, Store};
use serde::Serialize;

use crate::failure::Result;

pub struct Context {
    pub folder: PathBuf,
    pub json: bool,
    /// Print no result: the command is a step of another.
    pub quiet: bool,
}

/// A point in the store's history.
#[derive(Clone, Copy, Debug)]
pub enum Known {
    Commit(CommitId),
    Time(DateTime<Utc>),
}

impl std::str::FromStr for Known {
    type Err = String;

    /// A time without a zone is in UTC, as `log` shows it, and a date means the end of that day.
    fn from_str(text: &str) -> std::result::Result<Known, String> {
        let plain = text.trim_end_matches(" UTC").replace(' ', "T");
        let naive = ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M"]
            .iter()
            .find_map(|form| NaiveDateTime::parse_from_str(&plain, form).ok());
        let end_of_day = || NaiveDate::parse_from_str(text, "%Y-%m-%d").ok()?.and_hms_micro_opt(23, 59, 59, 999_999);
        let time = DateTime::parse_from_rfc3339(text)
            .map(|time| time.to_utc())
            .ok()
            .or(naive.or_else(end_of_day).map(|time| time.and_utc()));
        let commit = text.parse().ok().map(|id| Known::Commit(CommitId(id)));
        commit
            .or(time.map(Known::Time))
            .ok_or_else(|| "give a commit's number, or a time such as 2024-02-01T17:00:00Z".into())
    }
}

impl Context {
    /// An input may be named from here, as the shell completes it, or from the project's folder.
    pub fn find(&self, path: PathBuf) -> PathBuf {
        if !path.exists() && self.folder.join(&path).exists() { self.folder.join(path) } else { path }
    }

    pub fn project(&self) -> Result<Project> {
        Ok(Project::open(&self.folder)?)
    }

    pub fn store(&self) -> Result<Store> {
        Ok(Store::open(&self.folder)?)
    }

    /// The project is read first, so that no store is made in a folder that is not one.
    pub fn open(&self) -> Result<(Mart, Store)> {
        let project = self.project()?;
        let mut store = None;
        let mart = std::thread::scope(|scope| {
            scope.spawn(|| store = Some(Store::open(&self.folder)));
            Mart::compile(project)
        });
        Ok((mart?, store.unwrap_or_else(|| Store::open(&self.folder))?))
    }

    /// The store today, or as it was known earlier and under the project files of that day.
    pub fn open_as_known(&self, known: Option<Known>) -> Result<(Mart, Snapshot)> {
        let (project, store) = (self.project()?, self.store()?);
        let (project, snapshot) = match known {
            None => (project, store.head()?),
            Some(known) => {
                let snapshot = match known {
                    Known::Commit(commit) => store.at(commit)?,
                    Known::Time(time) => store.at_time(time)?,
                };
                let is_empty = snapshot.commit() == CommitId::NONE;
                (if is_empty { project } else { Project::from_files(snapshot.project_files()?)? }, snapshot)
            }
        };
        snapshot.check(&project)?;
        Ok((Mart::compile(project)?, snapshot))
    }

    pub fn note(&self, command: &str) -> Note {
        let named = ["RULEOFF_AUTHOR", "USER", "USERNAME", "LOGNAME"]
            .iter()
            .find_map(|name| std::env::var(name).ok().filter(|name| !name.is_empty()));
        let author = named.or_else(|| Some(std::env::home_dir()?.file_name()?.to_string_lossy().into_owned()));
        Note { author: author.unwrap_or_else(|| "unknown".into()), command: command.into() }
    }

    /// Prints a command's result: as JSON if that was asked for, and else as `text` words it.
    pub fn show(&self, result: &impl Serialize, text: impl FnOnce() -> Vec<String>) -> Result<()> {
        let lines = match (self.quiet, self.json) {
            (true, _) => Vec::new(),
            (false, true) => vec![serde_json::to_string_pretty(result).map_err(std::io::Error::from)?],
            (false, false) => text().iter().map(|line| ruleoff_query::printable(line)).collect(),
        };
        let mut out = std::io::stdout().lock();
        match lines.iter().try_for_each(|line| writeln!(out, "{line}")) {
            // Whoever reads has seen enough, and the exit code must still tell how the command went.
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
            result => Ok(result?),
        }
    }
}
