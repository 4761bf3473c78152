//! Work runs on a thread of its own, while the caller's thread waits without the interpreter's lock. That one wakes now and
//! then, since Python runs signal handlers only there, and a notebook shows only what that thread prints.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use parking_lot::Mutex;
use pyo3::prelude::*;
use ruleoff_api::{Cancel, Error, Kind, Progress, Result, Ruleoff};

use crate::errors::raised;

const NAP: Duration = Duration::from_millis(100);

/// `show` is called with a task, the work that is done, and all the work. Ctrl-C cancels the work and waits for it to stop.
/// A second one does not wait.
pub fn wait_for<T: Send + 'static>(
    project: Ruleoff,
    show: &Bound<PyAny>,
    work: impl FnOnce(Ruleoff) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let (py, cancel, state) = (show.py(), Cancel::default(), Arc::new(Mutex::new(("", 0, 0))));
    let heard = state.clone();
    let project = project.cancelled_by(cancel.clone()).with_progress(move |progress| match progress {
        Progress::Begun { task, total } => *heard.lock() = (task, 0, total),
        Progress::Advanced { by } => heard.lock().1 += by,
    });
    let (finish, finished) = mpsc::channel();
    ruleoff::deep_thread().spawn(move || drop(finish.send(work(project))))?;
    let (finished, mut interruption) = (Mutex::new(finished), None);
    loop {
        let result = match py.detach(|| finished.lock().recv_timeout(NAP)) {
            Ok(result) => result,
            Err(RecvTimeoutError::Disconnected) => {
                Err(Error::new(Kind::Broken, "the command ended in a fault of Ruleoff's"))
            }
            Err(RecvTimeoutError::Timeout) => {
                let now = *state.lock();
                if let Err(signal) = py.check_signals().and_then(|()| show.call1(now)) {
                    cancel.raise();
                    interruption.replace(signal).map_or(Ok(()), Err)?;
                }
                continue;
            }
        };
        return interruption.map_or_else(|| result.map_err(raised), Err);
    }
}
