//! A composite with no rows of its own gets its members' rows. One that has events of its own must say, in
//! `entities.own_events`, whether those add to its members' or replace them.
//!
//! A member that has the day off counts with its last snapshot, at the rates of the composite's date.
//!
//! ```text
//! TOP (EUR) ── 0.5 ── EQUITY ── 1 ── F1 (USD)      F1's rows, with member_id F1 and member_path EQUITY/F1:
//!                                                  additive columns × 0.5, and money also × the rate from USD to EUR
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ruleoff_column::Exact;
use ruleoff_expr::{Failure, Rate};
use ruleoff_schema::{CommitId, Date, DateRange, Edition, Kind, SourceRule, Table};

use super::Reach;
use super::Warehouse;
use super::cell_input::{BaseRows, CellInput, CellInputs};
use super::entity_facts::EntityFacts;
use super::pieces::{Member, Piece};
use crate::error::Result;
use crate::frame::Entity;
use crate::model::Relation;
use crate::model::{BASE_CURRENCY, COMPOSITE_MEMBERS, ENTITIES, OWN_EVENTS, entity_rules};
use crate::references::{Quote, RateBoard};

/// Stands for a composite's source. After it comes a fingerprint of the rules that chose its rows.
pub(crate) const MEMBERS: &str = "its members#";
const RULED: [&str; 4] = [COMPOSITE_MEMBERS, ENTITIES, "holidays", "fx_rates"];
/// Shared members multiply a composite's paths, so a few rows could name billions.
const MOST_PATHS: usize = 100_000;

/// From and to which currency, and on which date.
type MemberQuote = ([String; 2], Date, std::result::Result<Quote, Failure>);

/// Whose rows an entity has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Takes {
    Own,
    Members,
    Both,
    Undecided,
}

struct Walk<'a> {
    table: &'a Table,
    date: Date,
    entity_facts: &'a EntityFacts,
    rates: RateBoard,
    /// By composite, its members and the spans of their rows.
    members: &'a BTreeMap<&'a str, Vec<(&'a str, u32)>>,
    own: &'a CellInputs,
    /// The last batches of the members that have the day off.
    carried: &'a CellInputs,
    takes: &'a dyn Fn(&str) -> Takes,
    pieces: Vec<Piece>,
    paths: usize,
    /// Whether any member has anything on the date, and the first that should and has not.
    is_due: bool,
    lacking: Option<String>,
}

impl Warehouse<'_> {
    /// The last commit that may have changed who is a member on a date, at what rate, or a batch that is carried over to it.
    /// `None` without composites.
    pub fn members_changed(&self, table: &Table, date: Date) -> Result<Option<CommitId>> {
        if self.references.segments(COMPOSITE_MEMBERS)?.is_empty() {
            return Ok(None);
        }
        let first = self.days_off(table, date)?.into_values().min().unwrap_or(date);
        let earlier = (first < date)
            .then(|| self.head.batch_days(&table.name, DateRange { first, last: date.plus(-1) }))
            .transpose()?;
        let carried = earlier.iter().flat_map(BTreeMap::values).map(|day| day.last_commit());
        Ok(Some(carried.fold(self.references.last_change_of_any(&RULED, date)?, CommitId::max)))
    }

    /// The members whose last snapshot stands for a date, as that is no business day of theirs, each with the last one that was.
    pub fn days_off(&self, table: &Table, date: Date) -> Result<BTreeMap<Entity, Date>> {
        let facts = self.entity_facts()?;
        if table.kind != Kind::Snapshot
            || table.has_flows
            || !facts.has_calendars
            || self.head.edition() == Edition::First
        {
            return Ok(BTreeMap::new());
        }
        let off = facts.every_member().filter(|member| !facts.is_business_day(member, date));
        Ok(off.map(|member| (member.clone(), facts.last_business_day(member, date))).collect())
    }

    /// For each composite, its members' cells of a model that has none of composites.
    pub fn member_cells(&self, model: usize, date: Date) -> Result<CellInputs> {
        let (relation, (mart, facts)) = (Relation::Cells(model), (self.mart, self.entity_facts()?));
        if facts.every_member().next().is_none() {
            return Ok(CellInputs::new());
        }
        // The cells stand for batches of a snapshot table with money in it.
        let table = Table { name: mart.models[model].name.clone(), ..mart.table("nav").clone() };
        let (since, mut carried) = (self.days_off(&table, date)?, CellInputs::new());
        let mut changed = self.references.last_change_of_any(&RULED, date)?;
        for (day, cells) in
            self.days(&relation, DateRange { first: since.values().copied().fold(date, Date::min), last: date })?
        {
            changed = facts
                .every_member()
                .filter_map(|member| cells.changed.get(member))
                .copied()
                .fold(changed, CommitId::max);
            let stands = |member: &Entity| day < date && since.get(member).is_some_and(|&first| first <= day);
            carried.extend(
                cells
                    .inputs
                    .iter()
                    .filter(|(member, _)| stands(member))
                    .map(|(member, input)| (member.clone(), input.clone())),
            );
        }
        let (rules, own) =
            ((&table, &SourceRule::default(), &mart.project.source_rule("fx_rates", None)), self.day(&relation, date)?);
        let mut inputs = self.composites(rules, date, [&own.inputs, &carried], &|_| false, changed)?;
        for input in inputs.values_mut() {
            let CellInput::Rows(base_rows) = input else { continue };
            let BaseRows { pieces, reaches, .. } = Arc::make_mut(base_rows);
            let reach = |piece: &Piece| {
                let first = piece.member.as_ref().map_or(date, |member| member.sent_for);
                Reach { model, entity: piece.entity.clone(), dates: DateRange { first, last: date } }
            };
            reaches.extend(pieces.iter().map(reach));
        }
        Ok(inputs)
    }

    /// The quotes by which the members among an entity's pieces are converted.
    pub fn member_quotes(&self, entity: &Entity, pieces: &[Piece]) -> Result<Vec<MemberQuote>> {
        let (entity_facts, project) = (self.entity_facts()?, &self.mart.project);
        let pair = |piece: &Piece| {
            let composite = piece.input.as_ref().map_or(entity, |(_, named)| named);
            let currency = |entity| entity_facts.attribute(entity, piece.date, "base_currency").ok().flatten();
            Some((currency(&piece.entity)?, currency(composite)?, piece.date)).filter(|(from, to, _)| from != to)
        };
        let pairs: BTreeSet<_> = pieces.iter().filter(|piece| piece.member.is_some()).filter_map(pair).collect();
        let Some(dates) = DateRange::spanning(pairs.iter().map(|&(.., date)| date)) else { return Ok(Vec::new()) };
        let rates = self.references.whole_timeline("fx_rates", &project.source_rule("fx_rates", None), dates)?;
        let rates = RateBoard::new(rates.into(), project.fx_via.clone());
        Ok(pairs
            .into_iter()
            .map(|(from, to, date)| ([from.into(), to.into()], date, rates.quote(from, to, date)))
            .collect())
    }

    /// `own` has the batches of the day, and `carried` those that stand for it. `has_events` tells the entities that have
    /// their own on other days.
    pub(super) fn composites(
        &self,
        (table, rule, rates): (&Table, &SourceRule, &SourceRule),
        date: Date,
        [own, carried]: [&CellInputs; 2],
        has_events: &dyn Fn(&str) -> bool,
        changed: CommitId,
    ) -> Result<CellInputs> {
        let (entity_facts, project) = (self.entity_facts()?, &self.mart.project);
        let mut members: BTreeMap<&str, Vec<(&str, u32)>> = BTreeMap::new();
        for span in entity_facts.members.spans_on(date) {
            let text = |name| {
                entity_facts.members.rows().get(name).and_then(|values| values.text(span as usize)).unwrap_or_default()
            };
            members.entry(text("entity_id")).or_default().push((text("member_id"), span));
        }
        let takes = |entity: &str| match table.kind {
            _ if !members.contains_key(entity) => Takes::Own,
            Kind::Event if !has_events(entity) => Takes::Members,
            Kind::Event if self.head.edition() == Edition::First => Takes::Own,
            Kind::Event => match entity_facts.attribute(entity, date, OWN_EVENTS) {
                Ok(Some("add")) => Takes::Both,
                Ok(Some("replace")) => Takes::Own,
                _ => Takes::Undecided,
            },
            _ if own.contains_key(entity) => Takes::Own,
            _ => Takes::Members,
        };
        let source: Arc<str> = format!("{MEMBERS}{}", entity_rules(project, rates).and_all(&rule.0)).into();
        let mut inputs = CellInputs::new();
        if own.is_empty() || members.is_empty() {
            return Ok(inputs);
        }
        let rates = RateBoard::new(
            self.references.whole_timeline("fx_rates", rates, DateRange::day(date))?.into(),
            project.fx_via.clone(),
        );
        let mut walk = Walk {
            table,
            date,
            entity_facts: &entity_facts,
            rates,
            members: &members,
            own,
            carried,
            takes: &takes,
            pieces: Vec::new(),
            paths: 0,
            is_due: false,
            lacking: None,
        };
        for &composite in members.keys().filter(|composite| takes(composite) != Takes::Own) {
            (walk.paths, walk.is_due) = (0, false);
            let walked = walk.visit(&mut vec![composite], Exact::whole(vec![1]));
            let pieces = super::Pieces::new(std::mem::take(&mut walk.pieces));
            let input = match (walked, walk.lacking.take()) {
                (Ok(()), _) if !walk.is_due => continue,
                (Err(fault), _) | (_, Some(fault)) => CellInput::Unusable(fault.into()),
                (Ok(()), None) => {
                    CellInput::Rows(BaseRows { source: source.clone(), changed, pieces, ..BaseRows::default() }.into())
                }
            };
            inputs.insert(composite.into(), input);
        }
        Ok(inputs)
    }
}

impl<'a> Walk<'a> {
    fn visit(&mut self, path: &mut Vec<&'a str>, share: Exact) -> std::result::Result<(), String> {
        let (composite, timeline) = (path[path.len() - 1], &self.entity_facts.members);
        let (takes, before) = ((self.takes)(composite), self.pieces.len());
        if takes != Takes::Members {
            self.take(path, share.clone())?;
        }
        for &(member, span) in &self.members[composite] {
            self.paths += 1;
            if self.paths > MOST_PATHS || path.len() > 100 {
                return Err(format!(
                    "{} has more than 100,000 members, or they are nested more than 100 deep",
                    path[0]
                ));
            }
            if let Some(start) = path.iter().position(|&above| above == member) {
                return Err(format!(
                    "composites are members of each other in a circle: {} and then {member} again",
                    path[start..].join(", ")
                ));
            }
            let own_share = timeline.rows().get("share").and_then(|shares| shares.take(&[span]).as_exact().cloned());
            let share = timeline
                .dispute("share", span)
                .map_or(Ok(own_share.map_or(share.clone(), |own| share.times(&own).trimmed())), Err)?;
            path.push(member);
            if (self.takes)(member) == Takes::Own {
                self.take(path, share)?
            } else {
                self.visit(path, share)?
            }
            path.pop();
        }
        if takes == Takes::Undecided && self.pieces.len() > before {
            return Err(format!(
                "the composite {composite} has {} of its own: load its `own_events` into entities, as `add` to count them beside its members' or `replace` to count them alone",
                self.table.name
            ));
        }
        Ok(())
    }

    /// Takes the batch of the last entity of `path`.
    fn take(&mut self, path: &[&'a str], share: Exact) -> std::result::Result<(), String> {
        let (top, member) = (path[0], path[path.len() - 1]);
        match (self.own.get(member).or_else(|| self.carried.get(member).filter(|_| path.len() > 1)), path) {
            (Some(CellInput::Rows(base_rows)), _) => {
                let sent_for = base_rows.pieces.first().map_or(self.date, |piece| piece.date);
                let weighed = |rate| Arc::new(Member { path: path[1..].join("/"), share, rate, sent_for });
                let member = (path.len() > 1).then(|| self.rate((member, sent_for), top).map(weighed)).transpose()?;
                self.pieces.extend(base_rows.pieces.iter().map(|piece| Piece {
                    member: member.clone(),
                    date: self.date,
                    ..piece.clone()
                }));
                self.is_due |= sent_for == self.date;
            }
            (Some(CellInput::Unusable(fault)), [_]) => return Err(fault.to_string()),
            (Some(CellInput::Unusable(fault)), _) => {
                return Err(format!("its member {member} cannot be used: {fault}"));
            }
            (_, [.., composite, _]) if self.table.kind != Kind::Event => {
                let (table, facts) = (&self.table.name, self.entity_facts);
                let date = if self.table.has_flows || !facts.has_calendars {
                    self.date
                } else {
                    facts.last_business_day(member, self.date)
                };
                self.lacking
                    .get_or_insert(format!("{member}, a member of {composite}, has no batch of {table} on {date}"));
            }
            _ => {}
        }
        Ok(())
    }

    fn rate(&self, (member, sent_for): (&str, Date), composite: &str) -> std::result::Result<Rate, String> {
        let [from, to] = [(member, sent_for), (composite, self.date)]
            .map(|(entity, date)| self.entity_facts.attribute(entity, date, BASE_CURRENCY));
        match (from?, to?) {
            (from, to) if from == to || !self.table.columns.iter().any(|column| column.money) => Ok(Rate::one()),
            (Some(from), Some(to)) => Ok(self
                .rates
                .quote(from, to, self.date)
                .map_err(|failure| format!("for its member {member}, {failure}"))?
                .rate),
            (from, _) => Err(format!(
                "{} has no base_currency, so {member}'s money cannot be put into {composite}",
                if from.is_none() { member } else { composite }
            )),
        }
    }
}
