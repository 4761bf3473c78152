//! `--feed frtb`: tells each file's kind from its header, and gathers rows of sensitivities into vectors.
//!
//! The rows of one vector may stand anywhere in a file that is far larger than memory. So each row is cut down to a few
//! bytes and spilled to the disk, in a partition that follows from its trade. A few partitions at a time fit in memory.
//!
//! ```text
//! T1 EUR 1Y 10 ─┐          ┌─ partition 7:  T1 1Y 10, T1 5Y 30 ─┐
//! T2 USD 2Y 20 ─┼─ gather ─┤                                    ├─ assemble ─► T1 EUR 1Y;5Y 10;30
//! T1 EUR 5Y 30 ─┘    │     └─ partition 91: T2 2Y 20 ───────────┘              T2 USD 2Y    20
//!                    └─ field sets: all that a row says but its trade and values, once each ─ describe ─► risk factors
//! ```
//!
//! The other kinds go through ordinary feeds. [`trees`] and [`buckets`] work out their calculated columns.

mod assemble;
mod buckets;
mod calculated;
mod describe;
mod field_sets;
mod gather;
mod kinds;
mod points;
mod read;
mod shapes;
mod spill;
mod trees;
mod vectors;
mod vertices;

use ruleoff_load::extension::{Applier, Driver, Mapping, Routed};
use ruleoff_load::{Extension, LoadOptions, LoadReport, Reject, Result};
use ruleoff_schema::{EFFECTIVE_DATE, ENTITY_ID, FRTB, Mode, Project, ProjectError, SOURCE};

use crate::classes::Measure;
use kinds::CURRENCY;
use read::FrtbFile;
use spill::SpillFile;

const RISK_FACTORS: &str = "frtb.risk_factors";
const UNDERLYINGS: &str = "frtb.underlyings";
const TRADE_ID: &str = "trade_id";
const RISK_CLASS: &str = "risk_class";
const RISK_FACTOR: &str = "risk_factor";
const MEASURE: &str = "measure";

/// What the loader must be given, for it to read FRTB's files and to keep its calculated tables true.
pub const EXTENSION: Extension = Extension {
    feed: FRTB,
    settable: &[ENTITY_ID, EFFECTIVE_DATE, SOURCE, CURRENCY],
    check,
    load,
    calculate: calculated::calculate,
};

fn check(project: &Project, options: &LoadOptions, has_files: bool) -> Result<()> {
    if has_files {
        Mapping::constants(&project.tables[Measure::Delta.table()], options, &options.layout)?;
    }
    let error = match (has_files, options.mode) {
        (true, Some(mode @ (Mode::Full | Mode::Grouped | Mode::Add))) => {
            ProjectError::new(format!("the feed `{FRTB}` has no mode `{mode}`"))
                .hint("a load replaces the vectors that it names, and with --mode batch all of their date's")
        }
        (false, _) if options.parts => ProjectError::new(format!("--parts is for the feed `{FRTB}`"))
            .hint("other files add to each other with --mode upsert"),
        _ => return Ok(()),
    };
    Err(error.into())
}

/// All files are read before any is applied, since one vector may stand in several.
#[tracing::instrument(name = "load_frtb", level = "debug", skip_all, fields(files = files.len()))]
fn load<'a>(
    driver: &Driver<'a>,
    files: &[&Routed<'a>],
    applier: &mut Applier<'a>,
    report: &mut LoadReport,
) -> Result<()> {
    let (spill, options) = (SpillFile(driver.store.temporary_file()?.into()), driver.options);
    let (mut reports, mut deliveries, mut gathered, mut refused) = (Vec::new(), Vec::new(), Vec::new(), None);
    let note = |read: std::result::Result<FrtbFile<'a>, Reject>| {
        match read {
            Ok(FrtbFile::Rows(file, rows)) => {
                reports.push(file);
                deliveries.extend(rows);
            }
            Ok(FrtbFile::Vectors(file, vectors)) => {
                reports.push(file);
                gathered.push(*vectors);
            }
            Err(reject) => {
                refused = Some(reject.file.clone());
                report.rejects.push(reject);
            }
        }
        Ok(())
    };
    driver.read_each(files, |file| read::read(driver, file, &spill), note)?;
    // Without one of its files, a delivery would leave vectors short, or remove good ones.
    if let Some(refused) = refused.filter(|_| options.parts || options.mode == Some(Mode::Batch)) {
        let reject = Reject::new(format!("it is one delivery with {refused}, which is rejected"), "correct that file");
        report.rejects.extend(reports.iter().map(|read| reject.clone().of_file(&read.file)));
    } else {
        applier.add_together(deliveries)?;
        vectors::add(applier, options, &gathered, &spill)?;
    }
    report.files.append(&mut reports);
    Ok(())
}
