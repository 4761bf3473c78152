//! Commands that another program runs within itself. Nothing is printed: the program is given all that would have been.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use clap::CommandFactory;
use parking_lot::Mutex;
use ruleoff_api::{Error, Result, Ruleoff, Source, Table};

use crate::commands::{Outcome, verify};
use crate::context::Context;
use crate::{Cli, Program};

/// What one command is given in place of a terminal.
pub struct Host {
    pub folder: PathBuf,
    /// It is kept from one command to the next, so the models are compiled once. It hears the progress, and may be cancelled.
    pub project: Ruleoff,
    /// For the steps of a job.
    pub program: Program,
    /// What `load` takes beside its paths.
    pub sources: Vec<Arc<dyn Source>>,
    /// For `user`.
    pub password: String,
}

/// What a command has said.
#[derive(Default)]
pub struct Heard {
    /// What `--json` prints.
    pub json: Option<String>,
    /// What is printed without that. A table is one of them.
    pub lines: Vec<String>,
    /// What goes to standard error.
    pub messages: Vec<String>,
    /// Of a query that names no file.
    pub table: Option<Table>,
    /// The command would exit with 1, as when rows were rejected or cells failed.
    pub is_incomplete: bool,
}

pub(crate) struct Hosted {
    pub host: Host,
    pub heard: Mutex<Heard>,
}

impl Host {
    /// Call it on a [`deep_thread`](crate::deep_thread).
    pub fn run(self, words: Vec<OsString>) -> Result<Heard> {
        let needs_paths = self.sources.is_empty();
        let grammar =
            Cli::command().mut_subcommand("load", |load| load.mut_arg("paths", |paths| paths.required(needs_paths)));
        let command = Cli::read(grammar, words).map_err(Error::wrong)?.command;
        let (folder, program) = (self.folder.clone(), Some(self.program.clone()));
        let hosted = Arc::new(Hosted { host: self, heard: Mutex::default() });
        let context = Context { folder, program, json: true, hosted: Some(hosted.clone()), ..Context::default() };
        let outcome = command.run(&context).map_err(|failure| verify::with_affected(&context, failure))?;
        let heard = std::mem::take(&mut *hosted.heard.lock());
        Ok(Heard { is_incomplete: matches!(outcome, Outcome::Incomplete), ..heard })
    }
}
