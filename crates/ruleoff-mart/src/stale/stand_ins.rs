//! The built-in check `usual_source`: where the source rule had to do without the source that it relies on.
//!
//! ```text
//!                           29 Jan   30 Jan   31 Jan
//! positions   ACCOUNTING      x        x
//!             CUSTODY         x        x        x      stands in, and may lack what accounting sends
//! trades      ACCOUNTING      T1
//!             CUSTODY         T1                T9     is left out, though accounting may only be late
//! ```
//!
//! Where providers take turns, an event whose key the earlier one has used is left out too. It may be the same trade again,
//! or the new provider may number its trades afresh.
//!
//! It is a fact about batches and not about cells, since the day of an event that is left out may have no cell. So it is
//! worked out from the catalog when it is asked for, and costs a build nothing.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use ruleoff_column::Heading;
use ruleoff_schema::{Date, DateRange, Edition, Kind, SourceRule, Table, listed};
use ruleoff_store::{AcceptedStandIn, Batch, BatchKey};

use super::Survey;
use crate::error::Result;
use crate::frame::Entity;
use crate::model::{CompiledModel, Origin, Relation};
use crate::selection::Selection;
use crate::warehouse::{MEMBERS, MOST_DAYS_OFF};

pub const USUAL_SOURCE: &str = "usual_source";

#[derive(Clone)]
pub struct StandIn {
    /// Those that read the table by this rule.
    pub models: Vec<usize>,
    pub record: AcceptedStandIn,
    pub waived: bool,
    batch: Batch,
    /// `None` where it is the usual source's own, and has keys that another provider has used.
    missed: Option<Missed>,
}

impl StandIn {
    /// An empty batch that stands in counts as one.
    pub fn failed_rows(&self) -> usize {
        self.batch.row_count().max(1)
    }
}

/// What one source has sent of one entity.
#[derive(Default)]
struct Sent {
    /// Of its batches, in order.
    dates: Vec<Date>,
    /// Of its last batch or, in an event table, of a later delivery that had no events.
    last: Option<Date>,
}

type Deliveries = BTreeMap<Entity, BTreeMap<Arc<str>, Sent>>;

/// A source, and the last date for which it sent.
type Missed = (Arc<str>, Date);

/// Among one entity's batches of a day, each that stands in or is left out, with the source that is missed.
fn of_day<'b>(
    table: &Table,
    rule: &SourceRule,
    batches: &'b [(BatchKey, Batch)],
    sent: &BTreeMap<Arc<str>, Sent>,
) -> Vec<(&'b (BatchKey, Batch), Missed)> {
    let date = batches[0].0.date;
    let rank = |source: &str| rule.rank(source, date, Edition::Current);
    let best = batches.iter().map(|(key, _)| rank(&key.source)).min().unwrap_or(0);
    let missed = sent.iter().filter(|(source, _)| rank(source) < best && rule.relies_on(rank(source)));
    let missed = missed.filter_map(|(source, Sent { dates, last })| {
        let before = dates[..dates.partition_point(|&day| day < date)].last()?;
        Some((source, last.filter(|&last| last < date).unwrap_or(*before), *last < Some(date)))
    });
    let Some((usual, last, is_its_last)) = missed.min_by_key(|(source, ..)| rank(source)) else { return Vec::new() };
    let is_in_doubt = |(key, batch): &&(BatchKey, Batch)| match table.kind {
        // A later delivery shows that the better source was not late, and had nothing for the day.
        Kind::Event => is_its_last && batch.row_count() > 0,
        _ => rank(&key.source) == best,
    };
    batches.iter().filter(is_in_doubt).map(|batch| (batch, (usual.clone(), last))).collect()
}

fn tables_ranked(model: &CompiledModel) -> impl Iterator<Item = (&str, &SourceRule)> {
    let of_origin = match &model.origin {
        Origin::Relation(relation) => vec![relation],
        Origin::Keys(_) => Vec::new(),
        Origin::Query(plan) => plan.inputs.iter().flat_map(|input| &input.relation).collect(),
    };
    of_origin.into_iter().chain(model.lookups.iter().flat_map(|lookup| &lookup.relation)).filter_map(|relation| {
        match relation {
            Relation::Table { name, rule, only: false, .. } if !rule.0.is_empty() => Some((name.as_str(), rule)),
            _ => None,
        }
    })
}

impl Survey<'_> {
    /// Of the selected entities and dates, in the tables that the selected models are built from.
    pub fn stand_ins(&self, selection: &Selection) -> Result<Vec<StandIn>> {
        let (mart, mut found) = (self.warehouse.mart, Vec::new());
        if self.head().edition() == Edition::First || selection.dates.last < selection.dates.first {
            return Ok(found);
        }
        let mut uses: Vec<((&str, &SourceRule), Vec<usize>)> = Vec::new();
        for model in mart.with_ancestors(selection.model_indexes(mart)?) {
            for ranked in tables_ranked(&mart.models[model]) {
                match uses.iter_mut().find(|(known, _)| *known == ranked) {
                    Some((_, models)) => models.extend((!models.contains(&model)).then_some(model)),
                    None => uses.push((ranked, vec![model])),
                }
            }
        }
        for ((table, rule), models) in uses {
            self.stand_ins_of(mart.table(table), rule, &models, self.unpurged(selection.dates), &mut found)?;
        }
        if !found.is_empty() {
            let accepted: HashSet<_> =
                self.head().accepted_stand_ins(selection.dates)?.into_iter().map(|(_, record)| record).collect();
            for StandIn { record, waived, .. } in &mut found {
                let for_itself = AcceptedStandIn { accepted_for: record.entity.clone(), ..record.clone() };
                *waived = accepted.contains(record) || accepted.contains(&for_itself);
            }
        }
        found.retain(|found| selection.entities.is_empty() || selection.entities.contains(&*found.record.accepted_for));
        Ok(found)
    }

    /// Those that still hold up a close.
    pub(crate) fn open_stand_ins(&self, selection: &Selection) -> Result<Vec<StandIn>> {
        let first = self.closings.least().map_or(Date::ALWAYS, |closed| closed.plus(1));
        let dates = DateRange { first: first.max(selection.dates.first), ..selection.dates };
        let mut found = self.stand_ins(&Selection { dates, ..selection.clone() })?;
        found.retain(|found| {
            !found.waived && self.closings.covering(&found.record.accepted_for, found.record.date).is_none()
        });
        Ok(found)
    }

    fn stand_ins_of(
        &self,
        table: &Table,
        rule: &SourceRule,
        models: &[usize],
        dates: DateRange,
        found: &mut Vec<StandIn>,
    ) -> Result<()> {
        let summary = self.head().summary(&table.name)?;
        if !summary.has_rival_sources() {
            return Ok(());
        }
        // The table's whole history is read only once some entity has done without a better source that it has had.
        let (mut deliveries, composites) = (None, self.warehouse.composite_names()?);
        for (&date, day) in &self.head().batch_days(&table.name, dates)? {
            let batches = day.batches()?;
            let reusing = self.reusing_keys(table, rule, date)?;
            for own in batches.chunk_by(|a, b| a.0.entity == b.0.entity) {
                let reuses = |(key, _): &&(BatchKey, Batch)| reusing.get(&key.entity) == Some(&key.source);
                let mut cases: Vec<_> = own.iter().filter(reuses).map(|batch| (batch, None)).collect();
                let rank = |source: &str| rule.rank(source, date, Edition::Current);
                if summary
                    .sources(&own[0].0.entity)
                    .any(|other| own.iter().all(|(key, _)| rank(other) < rank(&key.source)))
                {
                    let deliveries = match &mut deliveries {
                        Some(deliveries) => deliveries,
                        None => deliveries.insert(self.deliveries(table)?),
                    };
                    let missed = of_day(table, rule, own, &deliveries[&own[0].0.entity]);
                    cases.extend(missed.into_iter().map(|(batch, missed)| (batch, Some(missed))));
                }
                let (entity, entity_facts) = (&own[0].0.entity, self.warehouse.entity_facts()?);
                for ((key, batch), missed) in cases {
                    let takes_it = |composite: &&Entity| {
                        entity_facts.all_members(composite, date).contains(&**entity)
                            && (table.kind == Kind::Event || batches.iter().all(|(key, _)| key.entity != **composite))
                    };
                    for whom in std::iter::once(entity).chain(composites.iter().filter(takes_it)) {
                        let is_read = |&model: &usize| {
                            let model = &self.warehouse.mart.models[model];
                            let stands_for =
                                |day: Date| day == date || entity_facts.last_business_day(whom, day) == date;
                            let mut near = DateRange { first: date, last: date.plus(MOST_DAYS_OFF) }.each_day();
                            model.period.is_some()
                                || model.since.is_none_or(|since| since <= date)
                                    && model
                                        .dates
                                        .is_none_or(|rule| near.any(|day| rule.includes(day) && stands_for(day)))
                        };
                        let mut readers = Vec::new();
                        for model in models.iter().copied().filter(is_read) {
                            readers.extend(
                                self.warehouse.is_for(&self.warehouse.mart.models[model], whom, date)?.then_some(model),
                            );
                        }
                        let models = readers;
                        let record = AcceptedStandIn {
                            table: table.name.clone(),
                            date,
                            accepted_for: whom.clone(),
                            entity: entity.clone(),
                            source: key.source.clone(),
                            batch: batch.commit,
                        };
                        let (batch, missed) = (batch.clone(), missed.clone());
                        found.extend((!models.is_empty()).then_some(StandIn {
                            models,
                            record,
                            waived: false,
                            batch,
                            missed,
                        }));
                    }
                }
            }
        }
        Ok(())
    }

    /// By entity, the source that supplies a day's events, if some of them are counted under another provider.
    fn reusing_keys(&self, table: &Table, rule: &SourceRule, date: Date) -> Result<BTreeMap<Entity, Arc<str>>> {
        if table.kind != Kind::Event || rule.last_days().is_empty() {
            return Ok(BTreeMap::new());
        }
        let relation = self.warehouse.table_by(&table.name, rule.clone());
        let day = self.warehouse.day(&relation, date)?;
        let inputs = day.inputs.iter().filter_map(|(entity, input)| Some((entity, input.base_rows()?)));
        let inputs: Vec<_> =
            inputs.filter(|(_, own)| !own.is_own_batch() && !own.source.starts_with(MEMBERS)).collect();
        let pieces: Vec<_> = inputs.iter().map(|&(entity, base_rows)| (entity, &base_rows.pieces[..])).collect();
        let counted = self.warehouse.read_pieces(&relation, &pieces, &Heading::key_of(table), &[])?;
        let short = inputs.iter().zip(counted.cells()).filter(|((_, own), (_, rows))| rows.len() < own.row_count());
        Ok(short.map(|(&(entity, base_rows), _)| (entity.clone(), base_rows.source.clone())).collect())
    }

    fn deliveries(&self, table: &Table) -> Result<Deliveries> {
        let mut deliveries = Deliveries::new();
        for day in self.head().batch_days(&table.name, DateRange::ALL)?.values() {
            for (key, _) in day.batches()? {
                let sent = deliveries.entry(key.entity).or_default().entry(key.source).or_default();
                sent.dates.push(key.date);
                sent.last = Some(key.date);
            }
        }
        for key in if table.kind == Kind::Event { self.head().batches_sent_whole(&table.name)? } else { Vec::new() } {
            let sent = deliveries.entry(key.entity).or_default().entry(key.source).or_default();
            sent.last = sent.last.max(Some(key.date));
        }
        Ok(deliveries)
    }

    /// What happened, and what mends it.
    pub(crate) fn describe_stand_in(&self, stand_in: &StandIn) -> Result<String> {
        let AcceptedStandIn { table, date, entity, source, .. } = &stand_in.record;
        let Some((usual, last)) = &stand_in.missed else {
            return Ok(format!(
                "some of {source}'s {table} for {entity} on {date} are left out, as another source has used their keys on other dates. If they are other events, give them keys of their own"
            ));
        };
        let declared = self.warehouse.mart.table(table);
        let mend = format!("Load {usual}'s file or, if it sends no more, date its entry in the source rule");
        if declared.kind != Kind::Event {
            return Ok(format!(
                "{source} supplies {table} for {entity} on {date}, in place of {usual}, which last sent them for {last}. {mend}"
            ));
        }
        let rows =
            self.head().store().read(&stand_in.batch.rows.iter().collect::<Vec<_>>(), &Heading::key_of(declared))?;
        let keys = listed((0..rows.len()).map(|row| rows.describe(row, &declared.key)));
        Ok(format!(
            "{keys} in {source}'s {table} for {entity} on {date} is left out, as {usual} ranks higher, but {usual} has sent nothing since {last}. {mend}"
        ))
    }
}
