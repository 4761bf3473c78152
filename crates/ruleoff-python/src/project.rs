//! An open project.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use pyo3::prelude::*;
use ruleoff::{Heard, Host, Program};
use ruleoff_api::{BatchSource, Error, Ruleoff, Source};

use crate::errors::raised;
use crate::rows::{self, Table};
use crate::waiting::wait_for;

/// A forked process has none of its parent's threads, and believes that it has its parent's locks on the catalog.
fn is_forked() -> bool {
    static FIRST: OnceLock<u32> = OnceLock::new();
    *FIRST.get_or_init(std::process::id) != std::process::id()
}

fn refuse_fork() -> PyResult<()> {
    if !is_forked() {
        return Ok(());
    }
    let refusal = Error::wrong("this process was forked from one that had opened a project, so it cannot use Ruleoff");
    Err(raised(refusal.hint("start workers with multiprocessing.get_context(\"spawn\"), or use threads")))
}

#[pyclass(frozen, module = "ruleoff._engine")]
pub struct Handle {
    #[pyo3(get)]
    folder: PathBuf,
    project: Ruleoff,
    program: Program,
}

/// As in [`Heard`].
type Said = (Option<String>, Vec<String>, Vec<String>, Option<Table>, bool);

#[pymethods]
impl Handle {
    #[new]
    fn new(
        py: Python,
        folder: PathBuf,
        author: Option<String>,
        is_new: bool,
        program: (PathBuf, Vec<OsString>),
    ) -> PyResult<Handle> {
        refuse_fork()?;
        let folder = std::path::absolute(folder)?;
        let project =
            py.detach(|| if is_new { Ruleoff::init(&folder) } else { Ruleoff::open(&folder) }).map_err(raised)?;
        let project = author.into_iter().fold(project, Ruleoff::acting_as);
        Ok(Handle { folder, project, program: Program { path: program.0, words: program.1 } })
    }

    /// Each frame comes with its name.
    fn run(
        &self,
        words: Vec<OsString>,
        frames: Vec<(String, Bound<PyAny>)>,
        password: String,
        show: &Bound<PyAny>,
    ) -> PyResult<Said> {
        refuse_fork()?;
        let source = |(name, frame): (String, Bound<PyAny>)| -> PyResult<Arc<dyn Source>> {
            let whole = rows::of_frame(&name, &frame)?;
            Ok(Arc::new(BatchSource::of_batches(&name, whole.schema, whole.batches)))
        };
        let sources = frames.into_iter().map(source).collect::<PyResult<_>>()?;
        let (folder, program) = (self.folder.clone(), self.program.clone());
        let work = move |project| Host { folder, project, program, sources, password }.run(words);
        let Heard { json, lines, messages, table, is_incomplete } = wait_for(self.project.clone(), show, work)?;
        Ok((json, lines, messages, table.map(Table), is_incomplete))
    }
}

impl Drop for Handle {
    /// In a forked process the store must stay open, since closing it would wait for the parent's threads.
    fn drop(&mut self) {
        if is_forked() {
            std::mem::forget(self.project.clone());
        }
    }
}
