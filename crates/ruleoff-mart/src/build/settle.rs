//! Sets computed rows beside the stored ones, writes what differs, and makes each cell's new record.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hashbrown::HashMap;
use ruleoff_column::{Column, Dictionary, Heading, NO_ROW, Rows, Values};
use ruleoff_schema::{Date, EFFECTIVE_DATE, ENTITY_ID, Fingerprint, Type};
use ruleoff_store::{Built, CellLayout, FailedCheck, RowRange, Store, StoreError, StoredField};

use super::compute::Task;
use super::files::NewFiles;
use super::plan::{Action, Job};
use crate::by_entity::ByEntity;
use crate::error::{MartError, Result};
use crate::frame::{Entity, Frame, Pool};
use crate::input::ModelInput;
use crate::model::{CHECK, CompiledCheck, CompiledModel, Parts};
use crate::read_set::RowsAt;
use crate::row_diff::matches;
use crate::row_keys::{failing_rows, key_headings};
use crate::warehouse::Warehouse;

/// New rows beside the stored rows of the same cells, which share one layout.
pub(crate) struct Pairing {
    pub old: Frame,
    pub new: Frame,
    /// For each new row, the old one with its key.
    pub matches: Vec<u32>,
}

impl Pairing {
    /// `columns` are the stored fields to read. Unless `by_key`, the rows are known to be the same.
    pub fn new(
        store: &Store,
        model: &CompiledModel,
        cells: &[(&Entity, &Built)],
        computed: &Pool,
        columns: &[Heading],
        by_key: bool,
    ) -> Result<Pairing> {
        let new = Frame::concat(computed.runs(cells.iter().map(|&(entity, _)| entity)));
        let key: Vec<Heading> =
            cells.iter().take(usize::from(by_key)).flat_map(|(_, built)| key_headings(built)).collect();
        let old = Frame::of_cells(store, cells, &[&key[..], columns].concat())?;
        let matches =
            if by_key { matches((&old, &key), (&new, &model.key)) } else { (0..new.rows.len() as u32).collect() };
        Ok(Pairing { old, new, matches })
    }

    fn has_same_rows(&self, cell: usize) -> bool {
        let rows = self.new.range(cell);
        rows.len() == self.old.range(cell).len() && !self.matches[rows].contains(&NO_ROW)
    }

    /// A stored column, in the order of the new rows. It is null where the cells were built without it.
    pub fn old_values(&self, heading: &Heading) -> Column {
        self.old.rows.column_or_nulls(heading).take(&self.matches)
    }
}

pub(super) struct Settled {
    pub built: Arc<Built>,
    pub has_changed: bool,
}

pub(super) struct Settler<'a> {
    pub warehouse: &'a Warehouse<'a>,
    pub model: &'a CompiledModel,
    pub date: Date,
    pub task: &'a Task<'a>,
}

/// A computed cell, and the parts in which it differs from the stored one.
struct Compared<'a> {
    job: &'a Job,
    source: Arc<str>,
    changed: Parts,
}

impl<'a> Settler<'a> {
    #[tracing::instrument(level = "debug", skip_all, fields(model = self.model.name))]
    pub fn settle(&self, computed: &Pool, files: &mut NewFiles) -> Result<Vec<(&'a Job, Settled)>> {
        let then = |at: &RowsAt| {
            ModelInput::new(&self.warehouse.earlier(at.commit), self.model, self.date)
                .base_rows_from(at.source.as_deref())
        };
        let earlier = self.task.read_set.rows.as_ref().filter(|_| self.task.parts.rows).map(then).transpose()?;
        let mut alike: BTreeMap<Option<*const CellLayout>, Vec<Compared>> = BTreeMap::new();
        for (job, parent) in self.task.cells.iter().filter(|(job, _)| computed.has(&job.entity)) {
            let kept =
                job.old_built().filter(|_| !self.task.parts.rows).or(parent.as_deref()).map(|built| &built.source);
            let base_rows = earlier.as_ref().map_or(job.base_rows.as_ref(), |inputs| inputs.get(&job.entity));
            let source = kept.or(base_rows.map(|base_rows| &base_rows.source)).cloned().unwrap_or_default();
            let changed = if job.old_built().is_some() { Parts::default() } else { Parts::rows() };
            alike.entry(job.old_built().map(|built| Arc::as_ptr(&built.layout))).or_default().push(Compared {
                job,
                source,
                changed,
            });
        }
        let (mut plain, mut places) = (Vec::new(), ByEntity::default());
        for cells in alike.values_mut() {
            let with_retired = self.compare(cells, computed)?;
            let changed = cells.iter().filter(|cell| !cell.changed.is_empty()).map(|cell| &cell.job.entity);
            match with_retired {
                Some(frame) => self.write(Pool::of(frame).runs(changed), false, files, &mut places)?,
                None => plain.extend(changed),
            }
        }
        if alike.len() > 1 {
            plain.sort();
        }
        // Models that are built from whole cells take them from memory.
        self.write(computed.runs(plain), self.task.parts.rows, files, &mut places)?;

        let mut settled = Vec::new();
        for cells in alike.into_values() {
            let mut layouts = HashMap::new();
            let refreshes = |cell: &Compared| matches!(cell.job.action, Action::Refresh(_));
            for run in cells.chunk_by(|a, b| a.changed == b.changed && refreshes(a) == refreshes(b)) {
                let (changed, old) = (&run[0].changed, run[0].job.old_built().map(|old| &*old.layout));
                let made = layouts.entry((changed, refreshes(&run[0])));
                let (layout, parts) =
                    made.or_insert_with_key(|&(changed, refreshes)| self.layout(old, changed, refreshes));
                for &Compared { job, ref source, .. } in run {
                    let (has_changed, old) = (!changed.is_empty(), job.old_built());
                    let part = |part: &Option<usize>| match part {
                        Some(part) => old?.parts.get(*part).cloned(),
                        None => places.get(&job.entity).cloned(),
                    };
                    let parts = if computed.row_count(&job.entity) == 0 {
                        Vec::new()
                    } else {
                        parts.iter().filter_map(part).collect()
                    };
                    let failed_checks = self.failed_checks(computed, job, has_changed);
                    settled.push((
                        job,
                        Settled {
                            built: Built { source: source.clone(), layout: layout.clone(), parts, failed_checks }
                                .into(),
                            has_changed,
                        },
                    ));
                }
            }
        }
        Ok(settled)
    }

    /// A waiver of a check holds until a value changes. A field that is only added changes none.
    fn failed_checks(&self, computed: &Pool, job: &Job, has_changed: bool) -> Vec<FailedCheck> {
        if self.model.checks.is_empty() {
            return Vec::new();
        }
        let is_new = |&field: &usize| {
            job.old_built().is_some_and(|old| old.layout.field(&self.model.fields[field].heading.name).is_none())
        };
        let keeps_waivers = !has_changed || !self.task.parts.rows && self.task.parts.fields.iter().all(is_new);
        let frames = computed.runs([&job.entity]);
        let failed = |check: &CompiledCheck| {
            let old = job.old_built().and_then(|old| old.failed_checks.iter().find(|old| old.field == check.field));
            let rows = match frames.first()?.rows.get(&check.field) {
                Some(holds) => (holds.len() - holds.true_rows().len()) as u32,
                None => old?.rows,
            };
            let mut waived_rows = old.map(|old| old.waived_rows.clone()).unwrap_or_default();
            if !waived_rows.is_empty() && frames[0].rows.get(&check.field).is_some() {
                let failing =
                    self.task.parts.rows.then(|| failing_rows(self.model, check, &self.model.key, &frames[0].rows));
                waived_rows.retain(|waived| {
                    failing.as_ref().map_or(keeps_waivers, |failing| failing.iter().any(|(_, row)| row == waived))
                });
            }
            let waived = keeps_waivers && old.is_some_and(|old| old.waived);
            (rows > 0).then(|| FailedCheck { field: check.field.clone(), rows, waived, waived_rows })
        };
        self.model.checks.iter().filter_map(failed).collect()
    }

    /// The stored fields that the model no longer has.
    fn retired<'m>(&self, old: &'m CellLayout) -> impl Iterator<Item = &'m StoredField> {
        let current = self.model.columns();
        old.fields.iter().filter(move |field| {
            !field.name.starts_with(CHECK) && !current.iter().any(|heading| heading.name == field.name)
        })
    }

    /// Fills in what changed in cells of one layout. Where rewritten rows must carry retired fields, gives them with those.
    fn compare(&self, cells: &mut [Compared], computed: &Pool) -> Result<Option<Frame>> {
        let built: Vec<_> = cells.iter().filter_map(|cell| Some((&cell.job.entity, cell.job.old_built()?))).collect();
        let Some(old) = built.first().map(|(_, built)| &*built.layout) else { return Ok(None) };
        let (model, whole) = (self.model, self.task.parts.rows);
        let is_stored = |&field: &usize| {
            old.field(&model.fields[field].heading.name)
                .is_some_and(|stored| stored.ty == model.fields[field].heading.ty)
        };
        let (comparable, new): (BTreeSet<usize>, BTreeSet<usize>) =
            self.task.parts.fields.iter().copied().partition(is_stored);
        cells.iter_mut().for_each(|cell| cell.changed.fields.extend(&new));
        if !whole && comparable.is_empty() {
            return Ok(None);
        }
        let retired = self.retired(old).filter(|_| whole).map(|field| Heading::new(&field.name, field.ty));
        let retired: Vec<Heading> = retired.collect();
        let columns: Vec<Heading> = comparable
            .iter()
            .map(|&field| model.fields[field].heading.clone())
            .chain(retired.iter().cloned())
            .collect();
        let is_replaceable = whole && retired.is_empty() && cells.iter().all(|cell| !cell.job.is_protected);
        let pairing = match Pairing::new(self.warehouse.head.store(), model, &built, computed, &columns, whole) {
            // So a build remakes cells whose file is damaged.
            Err(MartError::Store(StoreError::DamagedFile { .. })) if is_replaceable => {
                cells.iter_mut().for_each(|cell| cell.changed.rows = true);
                return Ok(None);
            }
            pairing => pairing?,
        };
        let same_key = old.key.iter().map(|(name, ty)| (name, *ty)).eq(model.key.iter().map(|key| (&key.name, key.ty)));
        for (index, cell) in cells.iter_mut().enumerate() {
            cell.changed.rows =
                whole && (!same_key || !pairing.has_same_rows(index) || cell.source != built[index].1.source);
        }
        for field in comparable {
            let heading = &model.fields[field].heading;
            let mut next = 0;
            for row in pairing.new.rows.column(&heading.name)?.differences(heading.ty, &pairing.old_values(heading)) {
                if row >= next {
                    let cell = pairing.new.cell_of(row);
                    cells[cell].changed.fields.insert(field);
                    next = pairing.new.range(cell).end;
                }
            }
        }
        let carried = retired
            .iter()
            .fold(pairing.new.rows.clone(), |rows, heading| rows.with(heading.clone(), pairing.old_values(heading)));
        Ok((!retired.is_empty()).then(|| pairing.new.with_rows(carried)))
    }

    fn write(
        &self,
        frames: Vec<Frame>,
        may_wait: bool,
        files: &mut NewFiles,
        places: &mut ByEntity<RowRange>,
    ) -> Result<()> {
        if frames.iter().all(|frame| frame.rows.is_empty()) {
            return Ok(());
        }
        // With its entity and date, a file of whole cells makes sense to any reader of Parquet.
        let entities = Dictionary::of_distinct(frames.iter().flat_map(|frame| &*frame.entities).map(Some).collect());
        let dates = Column::of_date(self.date, frames.iter().map(|frame| frame.rows.len()).max().unwrap_or(0));
        let mut codes = 0..;
        let rows = |frame: &Frame| {
            let mut rows = Rows::new(frame.rows.len());
            if self.task.parts.rows {
                let mut own = Vec::with_capacity(rows.len());
                frame.cells().zip(&mut codes).for_each(|((_, rows), code)| own.resize(rows.end, code));
                rows.set(
                    Heading::new(ENTITY_ID, Type::Text),
                    Column::new(Values::Text(own.into(), entities.clone()), None),
                );
                rows.set(Heading::new(EFFECTIVE_DATE, Type::Date), dates.slice(0..rows.len()));
            }
            frame.rows.iter().fold(rows, |rows, (heading, column)| rows.with(heading.clone(), column.clone()))
        };
        let (model, chunks): (_, Vec<Rows>) = (&self.model.stored_as, frames.iter().map(rows).collect());
        let written = if may_wait { files.write_later(model, chunks) } else { files.write(model, &chunks) }?;
        let mut start = 0;
        for (entity, rows) in frames.iter().flat_map(Frame::cells) {
            places.add(entity.clone(), written.rows(start..start + rows.len()));
            start += rows.len();
        }
        Ok(())
    }

    /// A cell's new layout, and its parts: each an old one by number, or `None` for what was just written.
    ///
    /// With `refreshes`, the parts that were not computed are known to be fresh, and are stamped as read today.
    fn layout(
        &self,
        old: Option<&CellLayout>,
        changed: &Parts,
        refreshes: bool,
    ) -> (Arc<CellLayout>, Vec<Option<usize>>) {
        let (model, computed, head) = (self.model, &self.task.parts, self.warehouse.head.commit());
        let is_rewritten = computed.rows && !changed.is_empty();
        let mut parts: Vec<Option<usize>> = vec![if is_rewritten { None } else { Some(0) }];
        let mut part_of = |part: Option<usize>| {
            let number = parts.iter().position(|&known| known == part).unwrap_or(parts.len());
            parts.extend((number == parts.len()).then_some(part));
            number as u32
        };
        let mut rows = self.task.read_set.stamp(model, &model.rows_and_keys_needs(), model.rows_definition, head);
        match old {
            Some(old) if !computed.rows && !refreshes => rows = old.rows.clone(),
            Some(old) if !changed.rows => rows.changed = old.rows.changed,
            _ => {}
        }
        let mut fields = Vec::new();
        for (index, field) in model.stored_fields() {
            let (name, stored) = (&field.heading.name, old.and_then(|old| old.field(&field.heading.name)));
            let is_computed = computed.fields.contains(&index);
            let mut stamp = self.task.read_set.stamp(model, &field.needs, field.definition, head);
            match stored {
                Some(stored) if !is_computed && !refreshes => stamp = stored.stamp.clone(),
                Some(stored) if !changed.rows && !changed.fields.contains(&index) => {
                    stamp.changed = stored.stamp.changed
                }
                None if !is_computed => continue,
                _ => {}
            }
            let kept = stored.filter(|_| !is_computed || changed.is_empty());
            let (ty, part) = kept.map_or((field.heading.ty, None), |stored| (stored.ty, Some(stored.part as usize)));
            fields.push(StoredField { name: name.clone(), ty, part: part_of(part), stamp });
        }
        // A retired total cannot be told for groups that have other members now.
        let was_stored = |&field: &usize| old.is_some_and(|old| old.field(&model.fields[field].heading.name).is_some());
        let is_rebuilt_differently = model.is_grouped() && (changed.rows || changed.fields.iter().any(was_stored));
        for field in old.filter(|_| !is_rebuilt_differently).into_iter().flat_map(|old| self.retired(old)) {
            let mut field =
                StoredField { part: part_of((!is_rewritten).then_some(field.part as usize)), ..field.clone() };
            // Should it return to the model, new rows have no value of it.
            field.stamp.definition = if changed.rows { Fingerprint::default() } else { field.stamp.definition };
            fields.push(field);
        }
        let key = match old.filter(|_| !is_rewritten) {
            Some(old) => old.key.clone(),
            None => model.key.iter().map(|key| (key.name.clone(), key.ty)).collect(),
        };
        let mut layout = CellLayout { rows, key, fields, aliases: Vec::new() };
        let is_in_old_file =
            |(name, _): &&(String, String)| layout.column(name).is_some_and(|(part, _)| parts[part].is_some());
        layout.aliases = old.iter().flat_map(|old| &old.aliases).filter(is_in_old_file).cloned().collect();
        (Arc::new(layout), parts)
    }
}
