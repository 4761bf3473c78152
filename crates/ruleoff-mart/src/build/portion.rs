//! Units that run in other processes.
//!
//! A portion names some units: a commit, the project's files, and each unit's date and entities. Planning depends on
//! nothing else, so whoever gets it plans those cells again, computes them and writes their files. It sends back the
//! cells' records, and only the coordinator commits. A portion may so be run twice, or be lost, at no cost but time and
//! some files that no commit has.
//!
//! A portion's units are of one window of dates, so that they share one reading of the reference tables.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use ruleoff_schema::{Date, DateRange, Project, ProjectFiles, SETTINGS, StoreLocation};
use ruleoff_store::{CommitMark, FileRecord, Snapshot, Store, StoreError, pack_cells, unpack_cells};
use serde::{Deserialize, Serialize};

use super::plan::{Planner, Purpose};
use super::report::{BuildReport, CellFailure, ModelReport};
use super::schedule::{Schedule, Unit};
use super::unit::{self, Done};
use super::{BuildOptions, Pass, keys};
use crate::error::{MartError, Result};
use crate::extension::Extension;
use crate::model::Mart;
use crate::selection::Selection;
use crate::stale::Survey;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Below the first, reading the reference tables outweighs the work. The second bounds what a lost executor costs.
const PORTION_ROWS: [usize; 2] = [1 << 16, 1 << 23];

/// Runs [`run_portion`] on each of its arguments, anywhere, and gives the answers in order.
pub type Dispatch = dyn Fn(Vec<Vec<u8>>) -> std::result::Result<Vec<Vec<u8>>, String> + Send + Sync;

#[derive(Clone)]
pub struct Cluster {
    /// Absolute. Executors need it only for what `[store]` leaves there.
    pub project_folder: PathBuf,
    pub dispatch: Arc<Dispatch>,
}

impl std::fmt::Debug for Cluster {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Cluster")
    }
}

#[derive(Serialize, Deserialize)]
struct Portion {
    project_folder: PathBuf,
    project: ProjectFiles,
    commit: CommitMark,
    purpose: Purpose,
    stage: usize,
    selection: Selection,
    memory_bytes: Option<u64>,
    window: DateRange,
    units: Vec<(Date, BTreeSet<String>)>,
}

/// A [`Done`] whose files are on the disk.
#[derive(Serialize, Deserialize)]
struct Sent {
    files: Vec<FileRecord>,
    cells: Vec<Vec<u8>>,
    models: Vec<ModelReport>,
    failures: Vec<CellFailure>,
}

/// For each of a portion's units, the pieces that it was run in.
type Answer = std::result::Result<Vec<Vec<Sent>>, String>;

fn failed(why: impl std::fmt::Display) -> MartError {
    MartError::refused(why.to_string(), "each date is built whole or not at all, so the build can be run again")
}

/// Hands each unit with its results to `finish`, in order.
pub(super) fn dispatch(
    cluster: &Cluster,
    survey: &Survey,
    pass: &Pass,
    units: &[Unit],
    jobs: usize,
    mut finish: impl FnMut(&Unit, Vec<Done>) -> Result<()>,
) -> Result<()> {
    let (mart, store, commit) = (survey.warehouse.mart, survey.head().store(), survey.head().mark()?);
    let pack = |units: &&[Unit]| {
        let entities = |unit: &Unit| unit.jobs.iter().flatten().map(|job| job.entity.to_string()).collect();
        let portion = Portion {
            project_folder: cluster.project_folder.clone(),
            project: mart.project.files.clone(),
            commit,
            purpose: pass.purpose.clone(),
            stage: pass.stage,
            selection: pass.options.selection.clone(),
            memory_bytes: pass.options.memory_bytes,
            window: units[0].window,
            units: units.iter().map(|unit| (unit.date, entities(unit))).collect(),
        };
        postcard::to_stdvec(&(VERSION, portion)).map_err(failed)
    };
    let _writer = store.writer()?;
    for round in portions(units, jobs).chunks(8 * jobs) {
        let since = SystemTime::now();
        let answers = (cluster.dispatch)(round.iter().map(pack).collect::<Result<_>>()?).map_err(failed)?;
        for (place, units) in round.iter().enumerate() {
            let answer: Answer = postcard::from_bytes(answers.get(place).map_or(&[], Vec::as_slice)).map_err(failed)?;
            let mut pieces = answer.map_err(|why| failed(format!("an executor failed: {why}")))?.into_iter();
            for unit in *units {
                let receive = |Sent { files, cells, models, failures }| -> std::result::Result<Done, StoreError> {
                    Ok(Done {
                        files: files
                            .into_iter()
                            .map(|record| store.adopt(record, since))
                            .collect::<std::result::Result<_, _>>()?,
                        cells: cells
                            .iter()
                            .map(|packed| unpack_cells(packed))
                            .collect::<std::result::Result<_, _>>()?,
                        report: BuildReport { models, failures, ..BuildReport::default() },
                    })
                };
                let sent = pieces
                    .next()
                    .filter(|sent| !sent.is_empty())
                    .ok_or_else(|| failed("an executor found nothing to do"))?;
                finish(unit, sent.into_iter().map(receive).collect::<std::result::Result<_, _>>()?)?;
            }
        }
    }
    Ok(())
}

/// About two for each of `jobs`, of like sizes.
fn portions(units: &[Unit], jobs: usize) -> Vec<&[Unit]> {
    let rows = |units: &[Unit]| units.iter().map(|unit| unit.rows).sum::<usize>();
    let most = rows(units).div_ceil(2 * jobs).clamp(PORTION_ROWS[0], PORTION_ROWS[1]);
    let windows = units.chunk_by(|a, b| a.window == b.window);
    windows.flat_map(|units| units.chunks(units.len().div_ceil(((rows(units) + most / 2) / most).max(1)))).collect()
}

/// An error is in the answer, since trying again elsewhere would seldom help.
pub fn run_portion(portion: &[u8], extension: Extension) -> Vec<u8> {
    let answer: Answer = match postcard::take_from_bytes(portion) {
        Ok((VERSION, rest)) => postcard::from_bytes(rest)
            .map_err(failed)
            .and_then(|portion| run(portion, extension))
            .map_err(|error| error.to_string()),
        _ => Err(format!("it is Ruleoff {VERSION}, and the coordinator is another version")),
    };
    postcard::to_stdvec(&answer).unwrap_or_default()
}

fn open(portion: &Portion) -> Result<Snapshot> {
    let (location, folder) = (
        StoreLocation::of_settings(portion.project.get(SETTINGS).map_or("", String::as_str))?,
        &portion.project_folder,
    );
    let is_reachable = location.catalog.is_some() && location.files.is_some() || folder.join("store").is_dir();
    match is_reachable.then(|| Store::open_at(folder, &location, Arc::new(|_| Ok(())))).transpose()? {
        Some(store) if store.has(portion.commit)? => Ok(store.at(portion.commit.commit_id)?),
        _ => Err(failed(format!("it does not share the store of {}", folder.display()))),
    }
}

fn run(portion: Portion, extension: Extension) -> Result<Vec<Vec<Sent>>> {
    let (snapshot, mart) = (open(&portion)?, Mart::compile(Project::from_files(portion.project)?)?.extended(extension));
    let survey = Survey::new(&mart, snapshot.clone())?;
    let mut planner = Planner::new(&survey, portion.purpose, &portion.selection, portion.stage)?;
    let (options, mut planned) =
        (BuildOptions { memory_bytes: portion.memory_bytes, ..BuildOptions::default() }, Vec::new());
    for (date, entities) in portion.units {
        let (own, mut days) = (Selection { entities, dates: DateRange::day(date), ..Selection::default() }, Vec::new());
        survey.each_day_of(&planner.surveyed.clone(), &own, 1, |mut day| {
            for (model, cells) in mart.models.iter().zip(&mut day.cells) {
                cells.retain(|cell| portion.selection.has_cell(model, &cell.entity));
            }
            days.push((date, planner.plan(&day)?));
            Ok(())
        })?;
        let pieces = Schedule::new(&mart, days, &options, 1).waves.into_iter().flatten();
        planned.push(pieces.map(|piece| Unit { window: portion.window, ..piece }).collect::<Vec<_>>());
    }
    let units: Vec<&Unit> = planned.iter().flatten().collect();
    keys::announce(&survey.warehouse, &units)?;
    let periods = super::Periods::plan(&mart, &units, 1);
    let compute = |pieces: &Vec<Unit>| -> Result<Vec<Done>> {
        let done = pieces.chunks(1).map(|piece| unit::run_all(&survey.warehouse, piece, &periods));
        Ok(done.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    };
    let send = |Done { files, cells, report }| -> Result<Sent> {
        let cells = cells.iter().map(|cells| pack_cells(cells)).collect::<std::result::Result<_, _>>()?;
        Ok(Sent { files: snapshot.store().hand_over(files)?, cells, models: report.models, failures: report.failures })
    };
    // Each unit's files are synced while the next is computed.
    let computed = planned.iter().map(compute).collect::<Result<Vec<_>>>()?;
    computed.into_iter().map(|pieces| pieces.into_iter().map(send).collect()).collect()
}
