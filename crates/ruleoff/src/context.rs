//! What every command starts from.

use std::io::Write;
use std::path::PathBuf;

use ruleoff_api::{Result, Ruleoff};
use serde::Serialize;

use crate::terminal::{clear_progress, show_progress, tell};

#[derive(Clone)]
pub struct Context {
    pub folder: PathBuf,
    pub json: bool,
    /// Print no result: the command is a step of another.
    pub quiet: bool,
    /// In place of whoever runs the program.
    pub author: Option<&'static str>,
}

impl Context {
    /// An input may be named from here, as the shell completes it, or from the project's folder.
    pub fn find(&self, path: PathBuf) -> PathBuf {
        if !path.exists() && self.folder.join(&path).exists() { self.folder.join(path) } else { path }
    }

    pub fn project(&self) -> Result<Ruleoff> {
        let project = Ruleoff::open(&self.folder)?.with_notices(tell).with_progress(show_progress);
        Ok(self.author.into_iter().fold(project, Ruleoff::acting_as))
    }

    /// Prints a command's result: as JSON if that was asked for, and else as `text` words it.
    pub fn show(&self, result: &impl Serialize, text: impl FnOnce() -> Vec<String>) -> Result<()> {
        let lines = match (self.quiet, self.json) {
            (true, _) => Vec::new(),
            (false, true) => vec![serde_json::to_string_pretty(result).map_err(std::io::Error::from)?],
            (false, false) => text().iter().map(|line| ruleoff_api::printable(line)).collect(),
        };
        self.print(&lines)
    }

    pub fn print(&self, lines: &[String]) -> Result<()> {
        clear_progress();
        let mut out = std::io::stdout().lock();
        match lines.iter().try_for_each(|line| writeln!(out, "{line}")) {
            // Whoever reads has seen enough, and the exit code must still tell how the command went.
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
            result => Ok(result?),
        }
    }
}
