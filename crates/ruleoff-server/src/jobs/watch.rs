//! Finds when jobs are due. Each has a thread, which looks twice a second: shared folders send no notice of new files,
//! and other processes none of their commits.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use chrono::Utc;
use ruleoff_api::{Attention, Selection};
use ruleoff_schema::{CommitId, Job, Trigger, counted};
use ruleoff_store::Bookmark;

use super::inbox::{Inbox, Sightings};
use super::{Turn, author, is_own, named};
use crate::{Result, Site};

const TICK: Duration = Duration::from_millis(500);
/// Loads that never pause put a job off for no longer than this.
const MOST_DELAY: Duration = Duration::from_secs(60);
/// After a run that could not deal with what set it off.
const RETRY: Duration = Duration::from_secs(60);

pub(crate) fn watch(site: &Arc<Site>) {
    let (mut threads, mut told) = (BTreeMap::<String, thread::JoinHandle<()>>::new(), None);
    loop {
        threads.retain(|_, thread| !thread.is_finished());
        let mart = site.project.mart();
        for name in mart.iter().flat_map(|mart| mart.project.team.jobs.keys()) {
            let (site, own) = (site.clone(), name.clone());
            threads
                .entry(name.clone())
                .or_insert_with(|| thread::spawn(move || Watcher::default().follow(&site, &own)));
        }
        tell_once(
            site,
            &mut told,
            mart.err().map(|fault| format!("no job runs until this is mended: {}", fault.message)),
        );
        thread::sleep(TICK);
    }
}

fn tell_once(site: &Site, told: &mut Option<String>, fault: Option<String>) {
    if *told != fault {
        fault.iter().for_each(|fault| (site.tell)(format!("error: {fault}")));
        *told = fault;
    }
}

#[derive(Default)]
struct Watcher {
    has_begun: bool,
    sightings: Sightings,
    /// The latest load that is waiting, when it was first seen, and when the first was.
    waiting: Option<(CommitId, Instant, Instant)>,
    /// Up to here, no load calls for a run.
    cleared: CommitId,
}

impl Watcher {
    fn follow(mut self, site: &Site, name: &str) {
        let mut told = None;
        while let Ok(job) = named(site, name) {
            let fault = self.tick(site, name, &job).err().map(|fault| format!("job {name}: {}", fault.message));
            tell_once(site, &mut told, fault);
            thread::sleep(TICK);
        }
    }

    fn tick(&mut self, site: &Site, name: &str, job: &Job) -> Result<()> {
        if self.has_begun && self.due(site, name, job)?.is_none() {
            return Ok(());
        }
        let Some(turn) = Turn::try_take(site, name)? else { return Ok(()) };
        self.has_begun = true;
        // Another process may have seen to it meanwhile.
        let Some((cause, files)) = self.due(site, name, job)? else { return Ok(()) };
        let ran = turn.run(&cause, &author(name), Some(files).filter(|files| !files.is_empty()));
        drop(turn);
        if let Ok(report) = &ran {
            let outcome = if report.succeeded { "succeeded" } else { "failed" };
            (site.tell)(format!(
                "{} run {} of {name} ({cause}) {outcome}: {}",
                Utc::now().format("%F %T"),
                report.run_id,
                report.message
            ));
        }
        let is_stuck = match &job.trigger {
            Trigger::Files(folder) => Inbox::open(site, name, folder)?.was_cut_off(),
            _ => false,
        };
        if ran.is_err() || is_stuck {
            thread::sleep(RETRY);
        }
        ran.map(drop)
    }

    /// Why the job is to run now, and on which files.
    fn due(&mut self, site: &Site, name: &str, job: &Job) -> Result<Option<(String, Vec<PathBuf>)>> {
        let bookmark = || -> Result<Bookmark> {
            let first = Bookmark { time: Utc::now(), commit: CommitId::NONE };
            Ok(site.store.bookmark(name)?.map_or_else(|| site.store.set_bookmark(name, first).map(|()| first), Ok)?)
        };
        let cause = match &job.trigger {
            Trigger::ByHand => None,
            Trigger::Cron(schedule) => {
                let due = schedule.next_after(bookmark()?.time).filter(|&due| due <= Utc::now());
                due.map(|due| format!("due at {}", due.format("%F %T UTC")))
            }
            Trigger::Change => self.change(site, name, job, bookmark()?.commit)?,
            Trigger::Files(folder) => {
                let inbox = Inbox::open(site, name, folder)?;
                let files = inbox.ready(&mut self.sightings, job.quiet)?;
                let cause = if !files.is_empty() {
                    Some(format!("{} came", counted(files.len(), "file")))
                } else if inbox.was_cut_off() {
                    Some("a run was cut off".into())
                } else {
                    inbox.has_grown_files().then(|| "a file grew".into())
                };
                return Ok(cause.map(|cause| (cause, files)));
            }
        };
        Ok(cause.map(|cause| (cause, Vec::new())))
    }

    fn change(&mut self, site: &Site, name: &str, job: &Job, dealt_with: CommitId) -> Result<Option<String>> {
        let head = site.store.head()?;
        let mut commits = head.commits(CommitId(dealt_with.max(self.cleared).0 + 1))?;
        commits.retain(|commit| commit.is_load_or_undo() && !is_own(name, commit));
        let (Some(load), now) = (commits.last().map(|commit| commit.id), Instant::now()) else {
            (self.waiting, self.cleared) = (None, head.commit());
            return Ok(None);
        };
        let (latest, last_seen, first_seen) = self.waiting.get_or_insert((load, now, now));
        if *latest != load {
            (*latest, *last_seen) = (load, now);
        }
        if last_seen.elapsed() < job.quiet && first_seen.elapsed() < MOST_DELAY.max(job.quiet) {
            return Ok(None);
        }
        let status = site.project.status(Selection::all())?;
        // A late price or rate may mend a failed cell.
        let can_be_built = |cells: &Attention| !cells.closed && !cells.is_awaited;
        if status.unlisted > 0 || status.attention.iter().any(can_be_built) {
            return Ok(Some(format!("commit {load} left cells stale")));
        }
        (self.waiting, self.cleared) = (None, status.commit_id);
        Ok(None)
    }
}
