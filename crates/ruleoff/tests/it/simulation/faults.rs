//! The same histories on a disk that fails. Each command is first tried with a fault armed at a random step. Whatever it
//! then did must be whole, and must pass the auditor; the command is then run again. Threads reach the steps in an order
//! of their own, so a seed may need a few tries to strike at the same one.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Mutex;

use ruleoff_schema::CommitId;

use super::deliveries::pick;
use super::disk::Fault;
use super::{History, Licence, catch, each_seed, open};

const STEPS: usize = 12;

static STRUCK: Mutex<BTreeMap<(&str, Fault), usize>> = Mutex::new(BTreeMap::new());

#[test]
fn random_histories_with_faults_lose_nothing() {
    each_seed(|seed| {
        let mut history = History { has_faults: true, ..History::new(seed) };
        catch(|| history.run(STEPS)).ok_or_else(|| history.log.join("\n"))
    });
    let struck = STRUCK.lock().unwrap();
    println!("{} faults: {struck:?}", struck.values().sum::<usize>());
    assert!(!struck.is_empty());
}

impl History {
    /// `None` if it was not tried, or failed. It may then have made its commit, or not.
    pub(super) fn try_with_fault<T, E: Debug>(&mut self, command: impl FnOnce(&History) -> Result<T, E>) -> Option<T> {
        if !self.has_faults {
            return None;
        }
        let (fault, most) =
            (pick(&mut self.rng, &[Fault::Error, Fault::Full, Fault::Crash]), pick(&mut self.rng, &[7, 7, 40]));
        self.disk.arm(self.rng.usize(..most), fault);
        let outcome = command(self);
        let struck = self.disk.disarm();
        self.log.push(format!("  {fault:?} at {struck:?}: {:?}", outcome.as_ref().err()));
        struck.into_iter().for_each(|step| *STRUCK.lock().unwrap().entry((step, fault)).or_default() += 1);
        // What a command has reported as done must outlast a power cut just after it.
        if fault == Fault::Crash {
            self.disk.lose_power(&mut self.rng);
            self.disk = Default::default();
            self.store = open(self.folder.path(), &self.disk);
        }
        outcome.ok()
    }

    /// For a command that does no harm when it is repeated.
    pub(super) fn try_first<T, E: Debug>(&mut self, licence: &Licence, command: impl FnOnce(&History) -> Result<T, E>) {
        let before = self.head();
        if self.try_with_fault(command).is_none() && self.head() > before {
            self.audit(&Licence { settled: Default::default(), ..*licence });
        }
    }

    /// For a command of one commit. Gives what it reported, or else the commit that it made without saying so.
    pub(super) fn run_once<T, E: Debug>(
        &mut self,
        command: impl Fn(&History) -> Result<T, E>,
    ) -> Result<Result<T, E>, CommitId> {
        let before = self.head();
        match self.try_with_fault(&command) {
            Some(done) => Ok(Ok(done)),
            None if self.head() > before => Err(self.head()),
            None => Ok(command(self)),
        }
    }

    pub(super) fn head(&self) -> CommitId {
        self.store.head().unwrap().commit()
    }
}
