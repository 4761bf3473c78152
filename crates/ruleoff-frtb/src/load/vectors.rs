//! Stores the vectors of an FRTB load, and their descriptions.
//!
//! A date's vectors are one batch, too large to hold. It is stored in 1, 2, 4 or more parts, each with the trades of
//! some adjacent partitions. Parts are made side by side, and a correction writes only those that it changes.

use std::collections::BTreeMap;
use std::ops::Range;

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_load::extension::{Applier, MOST_BAD_ROWS, Mapping, Unmatched, all_stored, merge, stored_headings};
use ruleoff_load::{Counts, LoadOptions, Reject, Result, RowName};
use ruleoff_schema::{CommitId, Date, DateRange, EFFECTIVE_DATE, ENTITY_ID, Mode, SOURCE, Table, Type, counted};
use ruleoff_store::{Arrival, Batch, BatchKey, Extent, FILE, Marks, RowRange, Store, StoreError, Written, in_order};

use super::assemble::{Assembled, Assembler};
use super::describe::Descriptions;
use super::gather::GatheredFile;
use super::spill::{PARTITIONS, SpillFile, partition_of};
use super::{RISK_FACTORS, TRADE_ID, UNDERLYINGS};
use crate::classes::Measure;

const PART_POINTS: usize = 1 << 19;
/// A guess, for stored vectors.
const POINTS_PER_VECTOR: usize = 4;

/// What the parts of one batch share.
struct Job<'j> {
    store: &'j Store,
    table: &'j Table,
    key: &'j BatchKey,
    assembler: Assembler<'j>,
    stored: &'j [RowRange],
    parts: usize,
    is_whole: bool,
}

enum Content {
    AsStored(RowRange),
    Written(Written, usize),
    Empty,
}

impl Job<'_> {
    fn stored_rows(&self, part: usize, partitions: &Range<usize>) -> Result<Rows> {
        let ranges = Vec::from_iter(self.stored.get(part * self.stored.len() / self.parts));
        let rows = self.store.read(&ranges, &stored_headings(self.table))?;
        let trades = rows.column(TRADE_ID)?;
        let is_ours = |&row: &u32| partitions.contains(&partition_of(trades.text(row as usize).unwrap_or_default()));
        Ok(match self.stored.len() == self.parts {
            true => rows,
            false => rows.take(&(0..rows.len() as u32).filter(is_ours).collect::<Vec<_>>()),
        })
    }

    fn make(&self, part: usize) -> Result<(Assembled, Counts, Content)> {
        let partitions = part * PARTITIONS / self.parts..(part + 1) * PARTITIONS / self.parts;
        let failed = StoreError::file("a temporary file in the store");
        let mut assembled = self.assembler.assemble(partitions.clone()).map_err(failed)?;
        let as_stored = self.stored.get(part).filter(|_| self.stored.len() == self.parts).cloned();
        let (mut rows, mut counts) = (std::mem::take(&mut assembled.rows), Counts::default());
        if let Some(range) = as_stored.clone().filter(|_| rows.is_empty() && !self.is_whole) {
            return Ok((assembled, counts, Content::AsStored(range)));
        }
        let len = rows.len();
        rows.set(Heading::new(EFFECTIVE_DATE, Type::Date), Column::of_date(self.key.date, len));
        rows.set(Heading::new(ENTITY_ID, Type::Text), Column::of_text(&self.key.entity, len));
        rows.set(Heading::new(SOURCE, Type::Text), Column::of_text(&self.key.source, len));
        assembled.rows = rows.clone();
        assembled.rows.retain(|heading| heading.name == FILE || self.table.identity().contains(&heading.name.as_str()));
        let old = self.stored_rows(part, &partitions)?;
        if old.is_empty() {
            counts.inserted = len;
        } else {
            let goes = |row: usize| self.is_whole && !assembled.has_rejected(&old, row);
            let merged = merge(self.table, &old, &rows, Unmatched::Go(&goes));
            merged.outcomes.iter().for_each(|outcome| outcome.count(&mut counts));
            rows = merged.rows;
        }
        rows.drop_empty_columns();
        let content = match as_stored.filter(|_| counts.changed() == 0) {
            Some(range) => Content::AsStored(range),
            None if rows.is_empty() => Content::Empty,
            None => Content::Written(self.store.write(&self.table.name, std::slice::from_ref(&rows))?, rows.len()),
        };
        Ok((assembled, counts, content))
    }
}

#[tracing::instrument(level = "debug", skip_all, name = "add_vectors")]
pub(super) fn add(
    applier: &mut Applier,
    options: &LoadOptions,
    files: &[GatheredFile],
    spill: &SpillFile,
) -> Result<()> {
    let mut batches: BTreeMap<(Measure, Date), usize> = BTreeMap::new();
    for file in files {
        applier.staged.tally(&applier.staged.project.tables[file.measure.table()]);
        file.dates().for_each(|(date, points)| *batches.entry((file.measure, date)).or_default() += points);
    }
    let Some(dates) = DateRange::spanning(batches.keys().map(|&(_, date)| date)) else { return Ok(()) };
    let stored = |name: &str| all_stored(applier.staged.snapshot, &applier.staged.project.tables[name], dates);
    let stored = [stored(RISK_FACTORS)?, stored(UNDERLYINGS)?];
    let descriptions = Descriptions::new(files, &stored, options.mode, |_, _| true);
    let (mut used, mut contradictions) = (hashbrown::HashSet::new(), descriptions.contradictions.clone());
    for ((measure, date), points) in batches {
        let table = &applier.staged.project.tables[measure.table()];
        let mut assembler = Assembler::new((files, &descriptions, spill), table, measure, date);
        assembler.joins_files = options.parts;
        let (key, mut contradicted) = (batch_key(applier, options, table, date)?, 0);
        let batch = RowName::default().in_batch(&key).omission(table, Extent::Batch);
        store_batch(applier, options, table, key, points, assembler, |assembled| {
            used.extend(assembled.field_sets.iter().copied());
            for &index in &assembled.contradicted {
                let Reject { rows, omissions, .. } = &mut contradictions[index];
                *rows += 1;
                omissions.extend((!omissions.contains(&batch)).then(|| batch.clone()));
            }
            contradicted += assembled.contradicted.len();
        })?;
        applier.staged.tally(table).report.rows.rejected += contradicted;
    }
    applier.staged.rejects.extend(contradictions);
    // What only rejected vectors say is not stored.
    let is_used = |file: usize, field_set: usize| used.contains(&(file as u32, field_set as u32));
    let described = Descriptions::new(files, &stored, options.mode, is_used).into_rows();
    applier.staged.uncalculated.extend([RISK_FACTORS, UNDERLYINGS].into_iter().zip(described));
    Ok(())
}

fn batch_key(applier: &mut Applier, options: &LoadOptions, table: &Table, date: Date) -> Result<BatchKey> {
    let given = Mapping::constants(table, options, &options.layout)?;
    let text = |name, default| given.get(name).and_then(|column| column.text(0)).unwrap_or(default);
    applier.batch_key(table, date, text(ENTITY_ID, "FIRM"), text(SOURCE, ruleoff_schema::DEFAULT_SOURCE))
}

#[tracing::instrument(level = "debug", skip_all, fields(table = %table.name, points = points))]
fn store_batch<'a>(
    applier: &mut Applier<'a>,
    options: &LoadOptions,
    table: &'a Table,
    key: BatchKey,
    points: usize,
    assembler: Assembler,
    mut note: impl FnMut(&Assembled),
) -> Result<()> {
    let (date, store, is_whole) = (key.date, applier.staged.snapshot.store(), options.mode == Some(Mode::Batch));
    let pending = applier.staged.batches(table);
    pending.look_at(DateRange::day(date))?;
    let stored = pending.stored_ranges(&key).to_vec();
    let stored_points = stored.iter().map(|range| range.len as usize * POINTS_PER_VECTOR).sum::<usize>();
    // A batch never has fewer parts than before, so each new part lies within one stored part.
    let parts = points.max(stored_points).div_ceil(PART_POINTS).next_power_of_two().clamp(stored.len(), PARTITIONS);
    let job = Job { store, table, key: &key, assembler, stored: &stored, parts, is_whole };

    let (mut ranges, mut files, mut counts) = (Vec::new(), Vec::new(), Counts::default());
    let (mut rejects, mut unlisted): (Vec<Reject>, _) = (Vec::new(), 0);
    let jobs = ruleoff_store::all_cores().min(parts).min(8);
    let finish = |made: Result<(Assembled, Counts, Content)>| -> Result<()> {
        let (mut assembled, of_part, content) = made?;
        note(&assembled);
        if !assembled.rows.is_empty() {
            let (mode, file) = (if is_whole { Mode::Batch } else { Mode::Upsert }, assembled.rows.shown(0, FILE));
            applier.note_supplied(table, &file, mode, &assembled.rows);
        }
        counts += of_part;
        let room = assembled.rejects.len().min(MOST_BAD_ROWS - rejects.len());
        unlisted += assembled.rejects.drain(room..).map(|reject| reject.rows).sum::<usize>();
        rejects.append(&mut assembled.rejects);
        ranges.push(match content {
            Content::AsStored(range) => Some(range),
            Content::Empty => None,
            Content::Written(written, len) => {
                files.push(written);
                files.last().map(|written| written.rows(0..len))
            }
        });
        Ok(())
    };
    in_order(0..parts, jobs, jobs, |part| job.make(part), finish)?;
    if let Some(last) = rejects.last().filter(|_| unlisted > 0) {
        let message = format!("{} of {date} are bad too", counted(unlisted, "more vector"));
        let more = Reject { file: last.file.clone(), rows: unlisted, ..Reject::new(message, &last.hint) };
        rejects.push(Reject { rejected: "those vectors".into(), ..more });
    }
    for reject in &mut rejects {
        let extent = if reject.row.is_blank() { Extent::Batch } else { Extent::Row };
        reject.omissions = vec![std::mem::take(&mut reject.row).in_batch(&key).omission(table, extent)];
    }
    let tally = applier.staged.tally(table);
    tally.reject(rejects);
    tally.report.rows += counts;
    tally.report.dates.extend((counts != Counts::default()).then_some(date));
    if counts.changed() > 0 {
        // A part's place says which trades it has, so one without rows keeps its place.
        let empty = ranges.iter().flatten().next().map(|range| RowRange { len: 0, ..range.clone() });
        let rows = ranges.into_iter().filter_map(|range| range.or(empty.clone())).collect();
        let marks = Marks { arrival: if is_whole { Arrival::Whole } else { Arrival::RowByRow }, ..Marks::default() };
        applier.staged.batches(table).set(key, Some(Batch { commit: CommitId::PENDING, rows, marks }));
        applier.staged.changes.files.append(&mut files);
    }
    Ok(())
}
