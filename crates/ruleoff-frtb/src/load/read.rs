//! Reads one file of an FRTB load, whatever its kind.

use std::sync::Arc;

use ruleoff_load::extension::{
    CellBlock, Delivered, Delivery, Driver, Input, Mapping, Place, Reading, Refusal, Routed, unreadable,
};
use ruleoff_load::{FileReport, LoadOptions, Reject};
use ruleoff_schema::{FRTB, Kind, Layout, SOURCE, Type};

use super::gather::{GatheredFile, Gatherer};
use super::kinds::FileKind;
use super::spill::SpillFile;
use super::vertices;

pub(super) enum FrtbFile<'a> {
    Rows(FileReport, Vec<Delivery<'a>>),
    Vectors(FileReport, Box<GatheredFile>),
}

pub(super) fn read<'a>(driver: &Driver<'a>, file: &Routed, spill: &SpillFile) -> Result<FrtbFile<'a>, Refusal> {
    let Driver { project, options, .. } = *driver;
    let (layout, wanted) = (options.layout.or(&project.feeds[FRTB].layout), FileKind::telling_names());
    let reading = driver.open(file, &layout, &wanted)?;
    if reading.is_eagleml() {
        return Err(Reject::new("it is EagleML", "load it without --feed").into());
    }
    let own = |report| FileReport { feed: Some(FRTB.into()), ..report };
    match FileKind::of(&reading.sampled_header()?, &file.file_name())? {
        FileKind::Fed(feed) => fed(driver, feed, &layout, reading),
        FileKind::Vertices => {
            let mapping = mapping(vertices::inputs(reading.header()), &layout);
            let keep = |blocks: &mut Vec<CellBlock>, block| {
                blocks.push(block);
                Ok(())
            };
            let (report, blocks) = reading.fold(&mapping, Vec::new, keep)?;
            Ok(FrtbFile::Rows(own(report), vec![vertices::delivery(driver, file.name(), &mapping, &blocks)?]))
        }
        FileKind::Vectors(measure) => {
            let table = &project.tables[measure.table()];
            let constants = Mapping::constants(table, options, &layout).map_err(unreadable)?;
            let mapping = mapping(Gatherer::inputs(measure, table, reading.header(), &constants), &layout);
            let begin = || Gatherer::new(measure, file.name(), &mapping, &constants, spill);
            let (report, gatherer) = reading.fold(&mapping, begin, Gatherer::add)?;
            Ok(FrtbFile::Vectors(own(report), gatherer.finish()?.into()))
        }
    }
}

/// A mode and a source are meant for the tables of trades. As a batch, a file of rates would wipe their history.
fn fed<'a>(driver: &Driver<'a>, name: &str, layout: &Layout, reading: Reading) -> Result<FrtbFile<'a>, Refusal> {
    let Driver { project, options, .. } = *driver;
    let feed = &project.feeds[name];
    let is_dated = feed.publish.iter().any(|publish| project.tables[&publish.table.value].kind != Kind::Reference);
    let layout = Layout { refuses_nan: is_dated, ..layout.clone() };
    let mut options = LoadOptions { mode: options.mode.filter(|_| is_dated), layout, ..options.clone() };
    options.set.retain(|(column, _)| is_dated || column != SOURCE);
    let mapping = Mapping::of_feed(project, driver.compiler(), feed, &options).map_err(unreadable)?;
    let Delivered { report, mut deliveries, .. } = reading.deliver(&mapping.into())?;
    deliveries.retain(|delivery| is_dated || !delivery.rows.is_empty() || !delivery.bad.is_empty());
    Ok(FrtbFile::Rows(FileReport { feed: Some(name.into()), ..report }, deliveries))
}

/// Each input has its name, its type, and whether a file must have it.
fn mapping(inputs: Vec<(&str, Type, bool)>, layout: &Layout) -> Arc<Mapping<'static>> {
    let optional = inputs.iter().filter(|(.., is_required)| !is_required).map(|(name, ..)| name.to_string());
    let layout = Layout { optional: optional.collect(), ..layout.clone() };
    let inputs = inputs.into_iter().map(|(name, ty, _)| Input { place: Place::Column, name: name.into(), ty });
    Mapping::of_inputs(inputs.collect(), layout).into()
}
