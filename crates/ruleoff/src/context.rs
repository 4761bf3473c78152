//! What every command starts from.

use std::io::Write;
use std::path::PathBuf;

use ruleoff_mart::Mart;
use ruleoff_schema::Project;
use ruleoff_store::{Known, Note, Snapshot, Store};
use serde::Serialize;

use crate::failure::Result;
use crate::terminal::tell;

pub struct Context {
    pub folder: PathBuf,
    pub json: bool,
    /// Print no result: the command is a step of another.
    pub quiet: bool,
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

    /// For upkeep, which a slip in a model must not hold up.
    pub fn store_of_any_project(&self) -> Result<Store> {
        Project::read_files(&self.folder)?;
        self.store()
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

    /// For a command that builds, closes or sends out cells: stored rows first follow any edit of the project.
    pub fn open_in_step(&self) -> Result<(Mart, Store)> {
        let (mart, store) = self.open()?;
        if let Some(report) =
            ruleoff_load::follow_edits(&mart.project, &store, Some(&self.note("rework")), &[ruleoff_frtb::EXTENSION])?
        {
            let (commit, changed) = (report.commit_id.unwrap_or_default(), report.reworked());
            tell(format!("Commit {commit} brings stored rows into step with today's rules, changing {changed}."));
        }
        Ok((mart, store))
    }

    /// For a command that only looks, and so sees the rows from before such an edit.
    pub fn warn_unless_in_step(&self, mart: &Mart, store: &Store) {
        match ruleoff_load::follow_edits(&mart.project, store, None, &[ruleoff_frtb::EXTENSION]) {
            Ok(Some(report)) => tell(format!(
                "warning: stored rows do not follow today's rules yet; `ruleoff build` will first change {}",
                report.reworked()
            )),
            Err(refusal @ ruleoff_load::LoadError::Refused { .. }) => tell(format!("warning: {refusal}")),
            // To find out takes scratch files, which a store that is read-only cannot have.
            Ok(None) | Err(_) => {}
        }
    }

    /// The store today, or as it was known earlier and under the project files of that day.
    pub fn open_as_known(&self, known: Option<Known>) -> Result<(Mart, Snapshot)> {
        let (project, store) = (self.project()?, self.store()?);
        let snapshot = known.map_or_else(|| store.head(), |known| store.as_known(known))?;
        let recorded = if known.is_some() { Mart::recorded_in(&snapshot)? } else { None };
        let mart = recorded.map_or_else(|| Mart::compile(project), Ok)?;
        snapshot.check(&mart.project)?;
        Ok((mart, snapshot))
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
        self.print(&lines)
    }

    pub fn print(&self, lines: &[String]) -> Result<()> {
        let mut out = std::io::stdout().lock();
        match lines.iter().try_for_each(|line| writeln!(out, "{line}")) {
            // Whoever reads has seen enough, and the exit code must still tell how the command went.
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
            result => Ok(result?),
        }
    }
}
