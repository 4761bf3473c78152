//! Finds the omissions that cells would have read: rows of other dates or entities, and keys of reference tables.
//!
//! No cell records its keys. As for staleness, its fields are evaluated again with a watch on the lookups.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use hashbrown::{HashMap, HashSet};
use ruleoff_column::{Column, Heading};
use ruleoff_expr::Failure;
use ruleoff_schema::{
    Date, DateRange, EFFECTIVE_DATE, Kind, Merge, SECURITY_ID, Table, Type, is_same_source, whole_currency,
};
use ruleoff_store::{Omission, OpenOmission, Timeline, TimelineSpec};

use super::{OpenRejects, days_of, place_of};
use crate::error::Result;
use crate::evaluate::{self, Extent, Found, Level, Lookups, Observer};
use crate::frame::{Entity, Pool};
use crate::input::ModelInput;
use crate::model::{CompiledLookup, CompiledModel, FX};
use crate::read_set::ReadSet;
use crate::references::Quote;
use crate::selection::Selection;
use crate::stale::{Assessed, Day, Survey};
use crate::warehouse::BaseRows;

const FX_RATES: &str = "fx_rates";

/// The places in `open` of those that the open cells of `selection` would have read.
pub(super) fn read_by_cells(survey: &Survey, selection: &Selection, open: &[OpenOmission]) -> Result<BTreeSet<usize>> {
    let (search, mart) = (Search::new(survey, open)?, survey.warehouse.mart);
    if search.keys.is_empty() && search.securities.is_empty() && (search.places.is_empty() || !mart.looks_across_dates)
    {
        return Ok(BTreeSet::new());
    }
    // A fund's cell may be made of its benchmark's, which is not being closed, and has read keys of its own.
    let (mut round, mut seen) = (selection.clone(), selection.entities.clone());
    loop {
        let mut reached = BTreeSet::new();
        survey.each_day(&round, |day| {
            for (index, model) in mart.models.iter().enumerate() {
                let open = day.cells[index].iter().filter(|cell| !cell.closed);
                let cells: Vec<_> = open.filter_map(|cell| Some((cell, cell.input.as_ref()?.base_rows()?))).collect();
                for &(cell, base_rows) in cells.iter().filter(|_| model.parent.is_none()) {
                    search.look_at_base_rows(index, day.date, &cell.entity, base_rows)?;
                    let others = base_rows.reaches.iter().filter(|reach| !seen.contains(&*reach.entity));
                    reached.extend(others.map(|reach| (reach.entity.to_string(), reach.model)));
                }
                search.watch_lookups(model, &day, &cells)?;
            }
            Ok(())
        })?;
        if reached.is_empty() || selection.entities.is_empty() {
            return Ok(search.hits.take());
        }
        let models = mart.with_ancestors(reached.iter().map(|&(_, model)| model));
        round.models = models.into_iter().map(|model| mart.models[model].name.clone()).collect();
        round.entities = reached.into_iter().map(|(entity, _)| entity).collect();
        seen.extend(round.entities.iter().cloned());
    }
}

struct Search<'a> {
    survey: &'a Survey<'a>,
    open: &'a [OpenOmission],
    /// The omissions of entities, by place.
    places: BTreeMap<Omission, Vec<usize>>,
    /// By reference table.
    keys: BTreeMap<&'a str, Keys<'a>>,
    /// Those of `identifiers`, by the security that rows go to as long as the correction is missing, where that is known.
    securities: BTreeMap<Option<String>, Vec<usize>>,
    hits: RefCell<BTreeSet<usize>>,
}

/// The omissions of one reference table.
#[derive(Default)]
struct Keys<'a> {
    whole: HashMap<&'a [Option<String>], Vec<usize>>,
    /// Some of their key cannot be told.
    partial: Vec<usize>,
    /// For a table such as prices, the dates of the rows that did get in.
    stored: Option<Timeline>,
}

impl<'a> Search<'a> {
    fn new(survey: &'a Survey<'a>, open: &'a [OpenOmission]) -> Result<Search<'a>> {
        let (project, (places, keys, securities, hits)) = (&survey.warehouse.mart.project, Default::default());
        let (mut search, mut identifiers) = (Search { survey, open, places, keys, securities, hits }, None);
        for (place, OpenOmission { omission, .. }) in open.iter().enumerate() {
            if search.rejects().is_of_an_entity(omission) {
                search.places.entry(place_of(omission)).or_default().push(place);
            }
            let Some(table) = search.rejects().table_of(omission).filter(|table| table.kind == Kind::Reference) else {
                continue;
            };
            let keys = search.keys.entry(&table.name).or_default();
            match !omission.key.is_empty() && !omission.key.contains(&None) {
                true => keys.whole.entry(&omission.key).or_default().push(place),
                // No cell reads the key of a row whose identifiers name no security.
                false if !omission.identifiers.is_empty() => {}
                false => keys.partial.push(place),
            }
            match (table.name.as_str(), &omission.key[..]) {
                ("identifiers", [Some(kind), Some(id)]) => {
                    if identifiers.is_none() {
                        identifiers = Some(survey.head().identifiers(project)?);
                    }
                    if let Some(named) = identifiers.as_ref().and_then(|known| known.security(kind, id, omission.date))
                    {
                        search.securities.entry(Some(named)).or_default().push(place);
                    }
                }
                ("identifiers", _) => search.securities.entry(None).or_default().push(place),
                _ => {}
            }
        }
        for (name, keys) in &mut search.keys {
            keys.stored = keys.read_stored(survey, &project.tables[*name], open)?;
        }
        Ok(search)
    }

    fn rejects(&self) -> OpenRejects<'a> {
        OpenRejects { survey: self.survey }
    }

    fn hit(&self, places: impl IntoIterator<Item = usize>) {
        self.hits.borrow_mut().extend(places);
    }

    fn counts_on(&self, place: usize, date: Date) -> bool {
        self.rejects().days_of(&self.open[place].omission).iter().any(|days| days.contains(date))
    }

    /// For a cell of a model that has no parent.
    fn look_at_base_rows(&self, index: usize, date: Date, entity: &Entity, base_rows: &BaseRows) -> Result<()> {
        let (survey, mart) = (self.survey, self.survey.warehouse.mart);
        let model = &mart.models[index];
        let inputs = || model.plan().into_iter().flat_map(|plan| &plan.inputs);
        // A query has all of a reference table.
        for keys in inputs()
            .filter(|input| input.relation.is_none())
            .filter_map(|input| self.keys.get(input.declared.from.as_str()))
        {
            self.hit(
                keys.whole
                    .values()
                    .flatten()
                    .chain(&keys.partial)
                    .copied()
                    .filter(|&place| self.counts_on(place, date)),
            );
        }
        if self.keys.contains_key(FX_RATES) {
            for ([from, to], date, quote) in survey.warehouse.member_quotes(entity, &base_rows.pieces)? {
                self.converted(&model.lookups[FX], (&from, &to, date), &quote);
            }
        }
        if self.places.is_empty() || model.is_one_batch() {
            return Ok(());
        }
        // Rows that were rejected left no piece, so all days from the earliest that it may read count.
        let periods = inputs().filter_map(|input| input.declared.period).chain(model.period);
        let since = periods.map(|period| period.through(date).first).min().unwrap_or(date);
        let mut read = BTreeMap::from([(entity, since)]);
        let pieces = base_rows.pieces.iter().map(|piece| (&piece.entity, piece.date));
        for (entity, first) in pieces.chain(base_rows.reaches.iter().map(|reach| (&reach.entity, reach.dates.first))) {
            read.entry(entity).and_modify(|known| *known = first.min(*known)).or_insert(first.min(since));
        }
        let tables: BTreeSet<&str> =
            mart.with_ancestors([index]).into_iter().flat_map(|model| mart.models[model].tables()).collect();
        let is_read = |table: &Table| {
            table.kind == Kind::Reference
                || [&table.name]
                    .into_iter()
                    .chain(table.rolls_up_into.as_deref())
                    .any(|name| tables.contains(name.as_str()))
        };
        for (omission, places) in
            self.places.iter().filter(|(omission, _)| self.rejects().table_of(omission).is_none_or(is_read))
        {
            for (entity, &first) in &read {
                if !self.hits.borrow().contains(&places[0])
                    && self.rejects().would_have(entity, DateRange { first, last: date }, omission)?
                {
                    self.hit(places.iter().copied());
                }
            }
        }
        Ok(())
    }

    fn watch_lookups(&self, model: &CompiledModel, day: &Day, cells: &[(&Assessed, &BaseRows)]) -> Result<()> {
        let (warehouse, parts) = (&self.survey.warehouse, model.all_parts());
        let (mut needs, security) = (model.needs_of(&parts), Heading::new(SECURITY_ID, Type::Text));
        let has_securities = !self.securities.is_empty() && model.parent.is_none() && model.inputs.contains(&security);
        let is_watched = needs.looked.keys().any(|&lookup| self.keys.contains_key(&*model.lookups[lookup].table));
        if cells.is_empty() || !is_watched && !has_securities {
            return Ok(());
        }
        needs.inputs.extend(has_securities.then(|| SECURITY_ID.into()));
        let headings = model.input_headings(&needs);
        let parent = |cell: &Assessed| day.cell(model.parent?, &cell.entity)?.built();
        let cells = cells.iter().map(|&(cell, base_rows)| (&cell.entity, base_rows, parent(cell)));
        let input = ModelInput::new(warehouse, model, day.date).read_from(cells, &headings)?;
        for (held, _) in
            input.rows.get(SECURITY_ID).filter(|_| has_securities).into_iter().flat_map(Column::distinct_texts)
        {
            let places = [Some(held.into()), None].into_iter().filter_map(|security| self.securities.get(&security));
            self.hit(places.flatten().copied().filter(|&place| self.counts_on(place, day.date)));
        }
        if is_watched {
            let (extent, entities) = (Extent::of(day.date, DateRange::day(day.date)), input.entities.clone());
            let lookups = Lookups::new(warehouse, model, &needs, &ReadSet::default(), extent)?.observed_by(self);
            evaluate::each_cell(&lookups, (&Pool::of(input), &headings), &entities, &parts, None, drop);
        }
        Ok(())
    }

    /// Takes note that a lookup asked for a key on a date.
    fn asked(&self, lookup: &CompiledLookup, key: &[Option<String>], date: Date) {
        let Some(keys) = self.keys.get(&*lookup.table) else { return };
        let may_be_it = |&place: &usize| {
            self.open[place].omission.key.iter().zip(key).all(|(ours, theirs)| ours.is_none() || ours == theirs)
        };
        let places =
            keys.whole.get(key).into_iter().flatten().copied().chain(keys.partial.iter().copied().filter(may_be_it));
        self.hit(places.filter(|&place| {
            let omission = &self.open[place].omission;
            let sources = lookup.only_source.as_ref().zip(omission.source.as_ref());
            let is_outdated =
                lookup.only_source.is_none() && omission.end.is_none() && keys.has_later(key, omission.date, date);
            sources.is_none_or(|(only, sent)| is_same_source(only, sent))
                && days_of(omission, self.rejects().table_of(omission), lookup.max_age_days)
                    .iter()
                    .any(|days| days.contains(date))
                && !is_outdated
        }));
    }

    /// A rate may be stated either way round, or be made of two others.
    fn converted(
        &self,
        fx: &CompiledLookup,
        (from, to, date): (&str, &str, Date),
        quote: &std::result::Result<Quote, Failure>,
    ) {
        let legs = quote.iter().flat_map(|quote| {
            quote.legs.iter().map(|&leg| {
                ["from_currency", "to_currency"].map(|name| quote.timeline.rows().shown(leg as usize, name))
            })
        });
        for [from, to] in legs.chain((from != to).then(|| [from.into(), to.into()])) {
            self.asked(fx, &[Some(from.clone()), Some(to.clone())], date);
            self.asked(fx, &[Some(to), Some(from)], date);
        }
        // Any other rate of either currency may have been a leg of a better cross.
        if quote.as_ref().is_ok_and(|quote| !quote.is_best_possible) {
            let ends = [from, to].map(|code| whole_currency(code).unwrap_or(code));
            let is_leg = |key: &&&[Option<String>]| key.iter().flatten().any(|code| ends.contains(&code.as_str()));
            let keys = self.keys.get(FX_RATES).into_iter().flat_map(|keys| keys.whole.keys());
            keys.filter(is_leg).for_each(|key| self.asked(fx, key, date));
        }
    }
}

impl Keys<'_> {
    fn read_stored(&self, survey: &Survey, table: &Table, open: &[OpenOmission]) -> Result<Option<Timeline>> {
        let omissions = self.whole.values().flatten().chain(&self.partial).map(|&place| &open[place].omission);
        let days = omissions
            .filter(|omission| omission.date.is_some())
            .flat_map(|omission| OpenRejects { survey }.days_of(omission));
        let Some(days) =
            days.reduce(DateRange::hull).filter(|_| table.merge == Merge::Row && table.max_age_days.is_some())
        else {
            return Ok(None);
        };
        let rule = survey.warehouse.mart.project.source_rule(&table.name, None);
        Ok(Some(Timeline::read(
            survey.head(),
            table,
            &TimelineSpec::new(table, rule, vec![EFFECTIVE_DATE.into()], days),
        )?))
    }

    /// Whether a key has a newer row on `date` than one of `start`, which would then not have counted.
    fn has_later(&self, key: &[Option<String>], start: Option<Date>, date: Date) -> bool {
        let stored_start = || {
            let stored = self.stored.as_ref()?;
            let span = stored.span_of_parts(key.iter().map(Option::as_ref), date)?;
            stored.rows().get(EFFECTIVE_DATE)?.date(span as usize)
        };
        start.is_some() && stored_start() > start
    }
}

impl Observer for Search<'_> {
    fn looked_up(&self, level: &Level, lookup: usize, found: &Found, _: Option<&str>, rows: Option<&[u32]>) {
        let lookup = &level.lookups.model.lookups[lookup];
        let Some((codes, _)) = found.key.as_text().filter(|_| self.keys.contains_key(&*lookup.table)) else { return };
        let mut seen = HashSet::new();
        for row in
            rows.map_or_else(|| (0..codes.len() as u32).collect(), <[u32]>::to_vec).into_iter().map(|row| row as usize)
        {
            if let Some(date) =
                found.date(row).filter(|&date| !found.key.is_null(row) && seen.insert((codes[row], date)))
            {
                let key: Vec<_> = found.key_parts.iter().map(|part| part.spelled(row, Type::DECIMAL)).collect();
                self.asked(lookup, &key, date);
            }
        }
    }

    fn converted(
        &self,
        level: &Level,
        pair: (&str, &str, Date),
        quote: &std::result::Result<Quote, Failure>,
        _: &dyn Fn() -> Vec<u32>,
    ) {
        Search::converted(self, &level.lookups.model.lookups[FX], pair, quote);
    }
}
