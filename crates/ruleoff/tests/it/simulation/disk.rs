//! A disk that fails when it is told to, and loses in a crash whatever it had not been told to sync.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fs, io};

use fastrand::Rng;
use ruleoff_store::{Observer, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// One step fails.
    Error,
    /// From one step on, nothing more can be written.
    Full,
    /// From one step on nothing happens at all, and then the power comes back.
    Crash,
}

#[derive(Default)]
struct State {
    /// How many more steps go well, and what happens then.
    armed: Option<(usize, Fault)>,
    /// The kind of step that it struck at.
    struck: Option<&'static str>,
    /// Files whose content is not durable, and files and folders whose names are not.
    unsynced: BTreeSet<PathBuf>,
    unlisted: BTreeSet<PathBuf>,
}

#[derive(Clone, Default)]
pub struct Disk(Arc<Mutex<State>>);

fn name(step: Step) -> &'static str {
    match step {
        Step::Write(_) => "write",
        Step::Read(_) => "read",
        Step::SyncFile(_) => "sync a file",
        Step::SyncFolder(_) => "sync a folder",
        Step::Remove(_) => "remove",
        Step::Commit => "commit",
        Step::Committed => "answer a commit",
    }
}

impl State {
    fn fails(&mut self, step: Step) -> bool {
        match &mut self.armed {
            Some((0, Fault::Error)) => self.struck.is_none(),
            Some((0, Fault::Full)) => matches!(step, Step::Write(_) | Step::SyncFile(_) | Step::Commit),
            Some((0, Fault::Crash)) => true,
            Some((left, _)) => {
                // Reads are many, and would leave the other steps few of the faults.
                *left -= usize::from(!matches!(step, Step::Read(_)));
                false
            }
            None => false,
        }
    }

    fn take(&mut self, step: Step) -> io::Result<()> {
        let (fails, is_dead) = (self.fails(step), self.struck.is_some());
        if let Step::Write(file) = step {
            self.unlisted.extend(file.parent().filter(|folder| !folder.exists()).map(PathBuf::from));
            self.unlisted.insert(file.into());
            self.unsynced.insert(file.into());
            if fails && !is_dead {
                fs::write(file, "PAR1 and no more").ok();
            }
        }
        if fails {
            self.struck.get_or_insert(name(step));
            return Err(io::Error::other("a simulated fault"));
        }
        match step {
            Step::SyncFile(file) => drop(self.unsynced.remove(file)),
            Step::SyncFolder(folder) => self.unlisted.retain(|path| path.parent() != Some(folder) || !path.exists()),
            _ => {}
        }
        Ok(())
    }
}

impl Disk {
    pub fn observer(&self) -> Observer {
        let disk = self.clone();
        Arc::new(move |step| disk.0.lock().unwrap().take(step))
    }

    pub fn arm(&self, steps: usize, fault: Fault) {
        self.0.lock().unwrap().armed = Some((steps, fault));
    }

    /// Gives the kind of step at which the fault struck, if it did.
    pub fn disarm(&self) -> Option<&'static str> {
        let mut state = self.0.lock().unwrap();
        state.armed = None;
        state.struck.take()
    }

    pub fn lose_power(&self, rng: &mut Rng) {
        let State { unsynced, unlisted, .. } = std::mem::take(&mut *self.0.lock().unwrap());
        for file in unsynced {
            let Ok(content) = fs::read(&file) else { continue };
            let left =
                if rng.bool() { vec![0; content.len()] } else { content[..rng.usize(..=content.len() / 2)].into() };
            fs::write(file, left).ok();
        }
        for path in unlisted.iter().filter(|_| rng.u8(..4) > 0) {
            fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).ok();
        }
    }
}
