//! The rows of a model that is built from a reference table. They are just keys; all else it looks up.
//!
//! What is held is worked out from the warehouse, not from the cells that happen to be built. So no partial build can
//! shrink it.

use std::collections::BTreeSet;

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_expr::Failure;
use ruleoff_schema::{CommitId, Date, DateRange, Type};

use super::ModelInput;
use crate::error::Result;
use crate::evaluate::{Extent, Found, Level, Lookups, Observer, with_rows};
use crate::frame::{Entity, Frame, Pool};
use crate::model::ENTITIES;
use crate::model::{CompiledModel, IS_HELD, Origin, Referrer, Relation, SELF, WHOLE_TABLE};
use crate::read_set::ReadSet;
use crate::references::Quote;
use crate::warehouse::{BaseRows, CellInput, CellInputs, MOST_DAYS_OFF};

/// Under an observer, a key that is not found fails nothing.
struct Lenient;

impl Observer for Lenient {
    fn looked_up(&self, _: &Level, _: usize, _: &Found, _: Option<&str>, _: Option<&[u32]>) {}

    fn converted(
        &self,
        _: &Level,
        _: (&str, &str, Date),
        _: &std::result::Result<Quote, Failure>,
        _: &dyn Fn() -> Vec<u32>,
    ) {
    }
}

impl<'a> ModelInput<'a> {
    pub(super) fn key_inputs(&self) -> Result<CellInputs> {
        let ModelInput { model, date, .. } = *self;
        let (mut has_cell, relations) =
            (self.warehouse.mart.report_date == Some(date), self.warehouse.mart.dating_relations(model));
        match model.dates {
            Some(rule) => {
                has_cell |= rule.includes(date)
                    && self.warehouse.latest_batch()? >= self.warehouse.entity_facts()?.last_business_day("", date)
            }
            None => {
                for relation in relations.into_iter().collect::<hashbrown::HashSet<&Relation>>() {
                    has_cell = has_cell || !self.warehouse.day(relation, date)?.inputs.is_empty();
                }
            }
        }
        if !has_cell {
            return Ok(CellInputs::new());
        }
        let base_rows = BaseRows { changed: self.keys_changed(true)?, ..BaseRows::default() };
        Ok([(WHOLE_TABLE.into(), CellInput::Rows(base_rows.into()))].into())
    }

    fn of(&self, model: &'a CompiledModel) -> ModelInput<'a> {
        ModelInput { model, ..*self }
    }

    /// Those that are themselves built from a reference table count only for the model that is asked about.
    fn referrers(&self, is_outermost: bool) -> impl Iterator<Item = (&'a Referrer, &'a CompiledModel)> + use<'a> {
        let ModelInput { model, warehouse, .. } = *self;
        let referrers = if let Origin::Keys(scope) = &model.origin { &scope.referrers[..] } else { &[] };
        let all = referrers.iter().map(|referrer| (referrer, &warehouse.mart.models[referrer.model]));
        all.filter(move |(_, other)| is_outermost || !other.is_of_keys())
    }

    fn keys_changed(&self, is_outermost: bool) -> Result<CommitId> {
        let ModelInput { model, date, .. } = *self;
        let mut changed = self.warehouse.references.last_change_by(&model.base, date)?;
        for (referrer, other) in self.referrers(is_outermost) {
            if other.is_of_keys() {
                changed = changed.max(self.of(other).keys_changed(false)?);
            } else {
                let reach = other.period.map_or(
                    DateRange { first: date.plus(if other.is_plain() { 0 } else { -MOST_DAYS_OFF }), last: date },
                    |period| period.through(date),
                );
                let is_contested = self.warehouse.has_contested_events(&other.base)?;
                let written =
                    self.warehouse.head.batch_days(&other.base, if is_contested { DateRange::ALL } else { reach })?;
                changed = written.values().map(|day| day.last_commit()).fold(changed, CommitId::max);
                changed = changed.max(
                    self.warehouse.members_changed(self.warehouse.mart.table(&other.base), date)?.unwrap_or_default(),
                );
                if other.audience.is_some() {
                    changed = changed.max(self.warehouse.references.last_change_by(ENTITIES, date)?);
                }
            }
            for lookup in referrer
                .needs
                .looked
                .iter()
                .filter(|(_, columns)| !columns.is_empty())
                .map(|(&index, _)| &other.lookups[index])
            {
                changed = changed.max(match &lookup.relation {
                    Some(relation) => self.warehouse.own_day_changed(relation, date)?,
                    None => self
                        .warehouse
                        .references
                        .last_change_by(&lookup.table, if lookup.any_date { Date::FOREVER } else { date })?,
                });
            }
        }
        Ok(changed)
    }

    pub(super) fn keys(&self, is_outermost: bool) -> Result<Rows> {
        let ModelInput { model, date, .. } = *self;
        let Origin::Keys(scope) = &model.origin else { return Ok(Rows::default()) };
        let mut held = BTreeSet::new();
        for (referrer, other) in self.referrers(is_outermost) {
            self.of(other).note_held(referrer, &mut held)?;
        }
        let marked = |rows: Rows, is_held: bool| {
            rows.clone().with(Heading::new(IS_HELD, Type::Boolean), Column::whole(vec![is_held.into(); rows.len()]))
        };
        let mut parts = vec![Rows::empty(&model.input_key)];
        if scope.wants_all {
            let lookup = &model.lookups[SELF];
            let timeline = self.warehouse.references.get(
                lookup,
                self.warehouse.head.commit(),
                &lookup.sources,
                DateRange::day(date),
            )?;
            let mut keys = timeline.rows().clone();
            keys.retain(|heading| model.input_key.contains(heading));
            let spans = timeline.spans_on(date);
            let is_unheld =
                |&span: &u32| held.is_empty() || !held.contains(&keys.shown(span as usize, &model.input_key[0].name));
            parts.push(marked(keys.take(&spans.filter(is_unheld).collect::<Vec<_>>()), false));
        }
        if !held.is_empty() {
            parts.push(marked(
                Rows::new(held.len()).with(model.input_key[0].clone(), Column::from_texts(held.iter().map(Some))),
                true,
            ));
        }
        let rows = Rows::concat(&parts);
        Ok(rows.take(&rows.sort_keys(model.input_key.iter().map(|heading| &heading.name)).order()))
    }

    fn note_held(&self, referrer: &Referrer, held: &mut BTreeSet<String>) -> Result<()> {
        let ModelInput { model, date, .. } = *self;
        /// Of this many entities, the rows are in memory at once.
        const ENTITIES_AT_ONCE: usize = 500;
        let lookups = Lookups::new(
            self.warehouse,
            model,
            &referrer.needs,
            &ReadSet::default(),
            Extent::of(date, DateRange::day(date)),
        )?
        .observed_by(&Lenient);
        let mut note = |frame: Frame| {
            let pool = Pool::of(frame.clone());
            let mut attempt = |entities: &[Entity]| {
                with_rows(&lookups, Frame::concat(pool.runs(entities)), false, None, |level| {
                    let rows = level.members.map_or(level, |(rows, _)| rows);
                    let found = referrer
                        .lookups
                        .iter()
                        .map(|&lookup| Ok(&rows.found(lookup)?.key))
                        .collect::<std::result::Result<Vec<_>, Failure>>()?;
                    for keys in
                        found.into_iter().chain(referrer.column.iter().filter_map(|name| rows.frame.rows.get(name)))
                    {
                        let distinct = ruleoff_column::SortKeys::of(keys.len(), [keys]).groups().first_rows;
                        held.extend(distinct.into_iter().filter_map(|row| keys.text(row as usize)).map(String::from));
                    }
                    Ok(())
                })
            };
            // A cell that cannot be evaluated fails in its own model, and must not hide the others' keys.
            if !frame.entities.is_empty() && attempt(&frame.entities).is_err() {
                frame.entities.chunks(1).for_each(|cell| drop(attempt(cell)));
            }
        };
        if model.is_of_keys() {
            let rows = self.keys(false)?;
            note(Frame::new(rows.clone(), [(WHOLE_TABLE.into(), rows.len())]));
            return Ok(());
        }
        let (inputs, headings) = (self.inputs()?, model.input_headings(&referrer.needs));
        let cells: Vec<_> = inputs.iter().filter_map(|(entity, input)| Some((entity, input.base_rows()?))).collect();
        for cells in cells.chunks(ENTITIES_AT_ONCE) {
            note(self.read(cells, &headings)?.frame);
        }
        Ok(())
    }
}
