//! What every command starts from, and where what it says goes.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use ruleoff_api::{Result, Ruleoff};
use serde::Serialize;

use crate::Program;
use crate::host::Hosted;
use crate::terminal::{self, clear_progress, show_progress};

#[derive(Clone, Default)]
pub struct Context {
    pub folder: PathBuf,
    pub json: bool,
    /// Print no result: the command is a step of another.
    pub quiet: bool,
    /// In place of whoever runs the program.
    pub author: Option<&'static str>,
    /// `None` is this process's executable.
    pub program: Option<Program>,
    /// `None` is a terminal.
    pub hosted: Option<Arc<Hosted>>,
}

impl Context {
    /// An input may be named from here, as the shell completes it, or from the project's folder.
    pub fn find(&self, path: PathBuf) -> PathBuf {
        if !path.exists() && self.folder.join(&path).exists() { self.folder.join(path) } else { path }
    }

    pub fn project(&self) -> Result<Ruleoff> {
        let project = match &self.hosted {
            Some(hosted) => hosted.host.project.clone(),
            None => Ruleoff::open(&self.folder)?.with_progress(show_progress),
        };
        let listener = self.clone();
        Ok(self.author.into_iter().fold(project.with_notices(move |notice| listener.tell(notice)), Ruleoff::acting_as))
    }

    pub fn program(&self) -> Result<Program> {
        self.program.clone().map_or_else(|| Ok(Program { path: std::env::current_exe()?, words: Vec::new() }), Ok)
    }

    /// Prints a command's result: as JSON if that was asked for, and else as `text` words it.
    pub fn show(&self, result: &impl Serialize, text: impl FnOnce() -> Vec<String>) -> Result<()> {
        if self.json && !self.quiet {
            let json = serde_json::to_string_pretty(result).map_err(std::io::Error::from)?;
            match &self.hosted {
                Some(hosted) => hosted.heard.lock().json = Some(json),
                None => self.print(&[json])?,
            }
        }
        self.say(text)
    }

    /// Prints what is for people alone.
    pub fn say(&self, text: impl FnOnce() -> Vec<String>) -> Result<()> {
        let is_wanted = self.hosted.is_some() || !self.json && !self.quiet;
        self.print(&Vec::from_iter(is_wanted.then(text).iter().flatten().map(|line| ruleoff_api::printable(line))))
    }

    pub fn print(&self, lines: &[String]) -> Result<()> {
        if let Some(hosted) = &self.hosted {
            hosted.heard.lock().lines.extend_from_slice(lines);
            return Ok(());
        }
        clear_progress();
        let mut out = std::io::stdout().lock();
        match lines.iter().try_for_each(|line| writeln!(out, "{line}")) {
            // Whoever reads has seen enough, and the exit code must still tell how the command went.
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
            result => Ok(result?),
        }
    }

    /// Writes a warning or an error beside the result.
    pub fn tell(&self, message: impl AsRef<str>) {
        match &self.hosted {
            Some(hosted) => hosted.heard.lock().messages.push(ruleoff_api::printable(message.as_ref())),
            None => terminal::tell(message),
        }
    }
}
