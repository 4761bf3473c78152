//! A drop folder. A file is always in just one place, and each move is a synced rename:
//!
//! ```text
//! inbox/a.csv ──► inbox/.taken-JOB/41/a.csv ──► load ──► inbox/loaded/a.csv
//!                 41 is the latest commit           └──► inbox/rejected/a.csv, and a.csv.report.json
//! ```
//!
//! A file that is found in `.taken-JOB` was cut off. The job loads one file at a time, so if it has made a commit after
//! 41, that is this file's, which goes on. If not, the file is loaded now. So none is lost, and none is applied twice.
//! `.taken-JOB` itself stays until the run's last step is over, which makes a run that was cut off due again.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use ruleoff_schema::CommitId;
use ruleoff_store::sync_folder;
use serde_json::json;

use super::moved::{Lately, Moved};
use super::step::{StepReport, Steps};
use crate::{Error, Result, Site};

/// What transfer programs call a file until it is whole.
const UNFINISHED: [&str; 6] = ["tmp", "part", "partial", "filepart", "crdownload", "writing"];

/// A name may have 255 bytes, and must leave room for a number and `.report.json`.
const LONGEST_NAME: usize = 230;

type Look = (SystemTime, u64);

pub(super) struct Inbox<'a> {
    site: &'a Site,
    job: &'a str,
    folder: PathBuf,
    taken: PathBuf,
}

/// How each file last looked, and since when. The clock of a shared folder may be wrong, so its times are only compared.
#[derive(Default)]
pub(super) struct Sightings(BTreeMap<PathBuf, (Look, Instant)>);

fn look(file: &Path) -> io::Result<Look> {
    fs::metadata(file).and_then(|metadata| Ok((metadata.modified()?, metadata.len())))
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    listed.map_err(Error::cannot(format!("read {}", folder.display())))
}

/// A name in `folder` that nothing has: `a.csv`, or else `a.2.csv` and so on.
fn free_place(file: &Path, folder: &Path) -> Result<PathBuf> {
    fs::create_dir_all(folder).map_err(Error::cannot(format!("make {}", folder.display())))?;
    folder.parent().map(sync_folder).transpose()?;
    let (plain, extension) = (folder.join(file.file_name().unwrap_or_default()), file.extension().unwrap_or_default());
    let numbered = (2..).map(|number| plain.with_extension(number.to_string()).with_added_extension(extension));
    Ok([plain.clone()].into_iter().chain(numbered).find(|place| !place.exists()).unwrap_or(plain))
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).map_err(Error::cannot(format!("move {} to {}", from.display(), to.display())))?;
    Ok([to, from].into_iter().filter_map(Path::parent).try_for_each(sync_folder)?)
}

impl<'a> Inbox<'a> {
    pub fn open(site: &'a Site, job: &'a str, name: &str) -> Result<Inbox<'a>> {
        let folder = site.folder.join(name);
        let made = fs::create_dir_all(&folder).and_then(|()| fs::canonicalize(&folder));
        let folder = made.map_err(Error::cannot(format!("use {}", folder.display())))?;
        let is_ours =
            ["tables", "feeds", "models", "store"].iter().any(|own| folder.starts_with(site.folder.join(own)));
        if is_ours || folder == site.folder {
            return Err(Error::wrong(format!("the folder `{name}` has the project's own files"))
                .hint("name one such as \"inbox\""));
        }
        Ok(Inbox { site, job, taken: folder.join(format!(".taken-{job}")), folder })
    }

    pub fn was_cut_off(&self) -> bool {
        self.taken.exists()
    }

    pub fn has_grown_files(&self) -> bool {
        Lately::of(self.site, self.job).files().iter().any(Moved::has_grown)
    }

    /// Puts the files that have grown since they were loaded back, and tells of those that it is too late for.
    pub fn take_back(&self, load: &[String]) -> Result<Vec<StepReport>> {
        let (lately, mut refused) = (Lately::of(self.site, self.job), Vec::new());
        for moved in lately.files().into_iter().filter(Moved::has_grown) {
            let back = self.folder.join(&moved.name);
            let hindrance = match moved.overtaken_by(&self.site.store.head()?)? {
                Some(commit) => Some(format!("commit {commit} may have corrected its rows since")),
                None => back.exists().then(|| "another of its name has come".to_string()),
            };
            fs::remove_file(moved.place.with_added_extension("report.json")).ok();
            if let Some(hindrance) = hindrance {
                let (name, advice) = (moved.name.display(), "check it, and put it back in the folder if it is right");
                let step = StepReport {
                    command: load.join(" "),
                    file: Some(name.to_string()),
                    exit_code: Some(1),
                    messages: format!("error: {name} grew after it was loaded, and {hindrance}; {advice}"),
                    report: json!({}),
                };
                rename(&moved.place, &self.place_for(&moved.name, &step)?)?;
                refused.push(step);
            } else {
                rename(&moved.place, &back)?;
            }
            lately.set(&moved.place, None)?;
        }
        Ok(refused)
    }

    /// Where a file goes after its load. A rejected one's report is written beside that.
    fn place_for(&self, file: &Path, step: &StepReport) -> Result<PathBuf> {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let name = Path::new(&name[name.ceil_char_boundary(name.len().saturating_sub(LONGEST_NAME))..]);
        if step.exit_code == Some(0) {
            return free_place(name, &self.folder.join("loaded"));
        }
        let place = free_place(name, &self.folder.join("rejected"))?;
        let mut report = fs::File::create(place.with_added_extension("report.json"))?;
        writeln!(report, "{:#}", json!(step)).and_then(|()| report.sync_all())?;
        Ok(place)
    }

    /// The files that have looked the same for `quiet`, oldest first.
    pub fn ready(&self, sightings: &mut Sightings, quiet: Duration) -> Result<Vec<PathBuf>> {
        let is_data = |file: &PathBuf| {
            !file.file_name().unwrap_or_default().to_string_lossy().starts_with(['.', '~'])
                && !file.extension().is_some_and(|end| UNFINISHED.iter().any(|mark| end.eq_ignore_ascii_case(mark)))
                && file.symlink_metadata().is_ok_and(|metadata| metadata.is_file())
        };
        let visibility = |file: PathBuf| {
            let now = look(&file).ok()?;
            let seen = sightings.0.get(&file).copied().filter(|(before, _)| *before == now);
            Some((file, seen.unwrap_or((now, Instant::now()))))
        };
        sightings.0 = entries(&self.folder)?.into_iter().filter(is_data).filter_map(visibility).collect();
        let mut files: Vec<_> = sightings.0.iter().collect();
        files.sort_by_key(|(_, ((modified, _), _))| *modified);
        Ok(files.into_iter().filter(|(_, (_, since))| since.elapsed() >= quiet).map(|(file, _)| file.clone()).collect())
    }

    pub fn wait_for_files(&self, quiet: Duration) -> Result<Vec<PathBuf>> {
        let mut sightings = Sightings::default();
        self.ready(&mut sightings, quiet)?;
        if !sightings.0.is_empty() {
            std::thread::sleep(quiet);
        }
        self.ready(&mut sightings, quiet)
    }

    pub fn load_all(
        &self,
        steps: &Steps,
        load: &[String],
        files: &[PathBuf],
        done: &mut Vec<StepReport>,
    ) -> Result<()> {
        let looks: Vec<_> = files.iter().map(|file| look(file).ok()).collect();
        fs::create_dir_all(&self.taken).map_err(Error::cannot(format!("make {}", self.taken.display())))?;
        sync_folder(&self.folder)?;
        for claim in entries(&self.taken)? {
            done.extend(self.settle(steps, load, &claim)?);
        }
        for (file, before) in files.iter().zip(looks) {
            // While it waited its turn, it may have been taken away or written again.
            if before.is_some() && look(file).ok() == before {
                let claim = self.taken.join(self.site.store.head()?.commit().to_string());
                rename(file, &free_place(file, &claim)?)?;
                done.extend(self.settle(steps, load, &claim)?);
            }
        }
        Ok(())
    }

    /// Loads a file that is taken, unless that has been done, and moves it on.
    fn settle(&self, steps: &Steps, load: &[String], claim: &Path) -> Result<Option<StepReport>> {
        let mut settled = None;
        if let Some(file) = entries(claim)?.pop() {
            let number = claim.file_name().unwrap_or_default().to_string_lossy().parse();
            let (before, head) =
                (look(&file)?, CommitId(number.map_err(Error::cannot(format!("tell what {} is", claim.display())))?));
            let mut step = self.landed(load, head, &file)?.map_or_else(|| steps.take(load, Some(&file)), Ok)?;
            if step.exit_code.is_none() {
                step = self.landed(load, head, &file)?.unwrap_or(step);
            }
            // A fault in the project or the store is not the file's, which stays for the next run.
            self.site.store.head()?.check(&self.site.project.mart()?.project)?;
            let is_not_its_own = step.exit_code == Some(1) || !step.report["file"].is_null();
            if let Some(error) = step.report["error"].as_str().filter(|_| is_not_its_own) {
                return Err(Error::refused(error));
            }
            if look(&file)? == before {
                let (place, commit) = (self.place_for(&file, &step)?, step.report["commit_id"].as_i64().map(CommitId));
                Lately::of(self.site, self.job)
                    .set(&place, Some(Moved::new(&file, before.1, &place, head, commit)?))?;
                rename(&file, &place)?;
            } else {
                rename(&file, &free_place(&file, &self.folder)?)?;
            }
            settled = Some(step);
        }
        fs::remove_dir(claim)?;
        sync_folder(&self.taken)?;
        Ok(settled)
    }

    /// The report of a load that was committed, and whose own report was lost.
    fn landed(&self, load: &[String], before: CommitId, file: &Path) -> Result<Option<StepReport>> {
        let head = self.site.store.head()?;
        let commits = head.commits(CommitId(before.0 + 1))?;
        let Some(commit) = commits.iter().find(|commit| super::is_own(self.job, commit)) else { return Ok(None) };
        let rejects: Vec<_> = head
            .rejects()?
            .into_iter()
            .filter(|reject| reject.id.commit == commit.id)
            .map(|reject| reject.error)
            .collect();
        Ok(Some(StepReport {
            command: load.join(" "),
            file: file.file_name().map(|name| name.to_string_lossy().into()),
            exit_code: Some(i32::from(!rejects.is_empty())),
            messages: rejects
                .first()
                .map_or(String::new(), |first| format!("error: {}: {}", first.file, first.message)),
            report: json!({ "commit_id": commit.id, "rejects": rejects }),
        }))
    }

    pub fn finish(self) -> Result<()> {
        fs::remove_dir(&self.taken).map_err(Error::cannot(format!("remove {}", self.taken.display())))
    }
}
