//! Adds up the batches of a fund's accounts, within the commit that changes them or the table `accounts`.
//!
//! An account's rows are stored under the account, as those of any entity are, so a statement replaces only its own. The
//! account's batch is then marked, which hides it from all but the loader, and the fund gets the sum:
//!
//! ```text
//! accounts   A is F1's, B is F1's, C is F1's
//! sent       A  S1 100      B  S1 30, S2 5      C  nothing yet
//! shown      F1  S1 130, S2 5, awaiting C
//! ```
//!
//! So `accounts` may come before or after the statements, and may be corrected or undone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_schema::{Date, DateRange, ENTITY_ID, Kind, Table, Type};
use ruleoff_store::{
    ACCOUNTS, AccountMarks, AccountSpan, Action, Arrival, BatchKey, Gap, Marks, Timeline, TimelineSpec,
};

use super::roll_up::differing_batches;
use crate::error::{LoadError, Result};
use crate::merge::collapse;

use crate::rows::{batches_of, stored_headings};
use crate::staged::Staged;
use crate::staged::journal::is_journaled;
use crate::staged::pending::PendingBatches;

/// An account that has sent tables of only one of these kinds is not waited for in the other's.
const KINDS: [&[&str]; 2] = [&["positions", "lots"], &["cash_balances"]];

struct Accounts<'s> {
    by_account: BTreeMap<&'s str, Vec<&'s AccountSpan>>,
    by_fund: BTreeMap<&'s str, Vec<&'s AccountSpan>>,
    /// For each of [`KINDS`], the accounts that have ever sent it.
    senders: [BTreeSet<&'s str>; 2],
    /// Each entity's base currency over time.
    currencies: Option<Timeline>,
}

fn refused(message: String, hint: &str) -> LoadError {
    LoadError::Refused { message, hint: hint.into() }
}

pub(crate) fn add_up<'a>(staged: &mut Staged<'a>, action: &Action) -> Result<()> {
    let (project, snapshot) = (staged.project, staged.snapshot);
    let pending = staged.changes.segments.get(ACCOUNTS).map_or(&[][..], Vec::as_slice);
    let (is_changed, is_rework) = (!pending.is_empty(), matches!(action, Action::Rework));
    if !is_changed && !is_rework && staged.dated.is_empty() {
        return Ok(());
    }
    let spans = snapshot.accounts(project, pending)?;
    staged.rely_on(ACCOUNTS);
    if spans.is_empty() && !is_changed {
        return Ok(());
    }

    // The accounts and funds whose batches of all dates are to be looked at.
    let former = if is_changed { snapshot.accounts(project, &[])? } else { spans.clone() };
    let [now, then] = [&spans, &former].map(BTreeSet::from_iter);
    let moved = now.symmetric_difference(&then).chain(now.iter().filter(|_| is_rework));
    let mut everywhere: BTreeSet<&str> = moved.flat_map(|span| [&*span.account, &*span.fund]).collect();
    let accounts = Accounts::new(staged, &spans, &mut everywhere)?;
    for table in project.tables.values().filter(|table| table.kind != Kind::Reference && is_journaled(table)) {
        let summary = snapshot.summary(&table.name)?;
        if everywhere.iter().any(|entity| summary.sources(entity).next().is_some()) {
            staged.batches(table).look_at(DateRange::ALL)?;
        }
        if staged.dated.contains_key(table.name.as_str()) {
            accounts.add_up(staged, table, &everywhere, matches!(action, Action::Load(_)))?;
        }
        if !everywhere.is_empty() {
            staged.rely_on(&table.name);
        }
    }
    Ok(())
}

impl<'s> Accounts<'s> {
    /// Adds to `everywhere` the funds of the accounts that send a kind of table for the first time.
    fn new(staged: &Staged, spans: &'s [AccountSpan], everywhere: &mut BTreeSet<&'s str>) -> Result<Accounts<'s>> {
        let (by_account, by_fund, senders) = Default::default();
        let mut accounts = Accounts { by_account, by_fund, senders, currencies: Accounts::currencies(staged)? };
        let names: BTreeSet<&String> = spans.iter().map(|span| &span.account).collect();
        for span in spans {
            if let Some(dispute) = &span.dispute {
                return Err(refused(
                    format!("the account {} would have no one fund: {dispute}", span.account),
                    "send it from one source",
                ));
            }
            if span.account != span.fund && names.contains(&span.fund) {
                let message =
                    format!("{} would be both an account and the fund of the account {}", span.fund, span.account);
                return Err(refused(message, "give the fund an id that is no account's"));
            }
            if span.account != span.fund {
                accounts.by_account.entry(&span.account).or_default().push(span);
                accounts.by_fund.entry(&span.fund).or_default().push(span);
            }
        }
        for (tables, senders) in KINDS.iter().zip(&mut accounts.senders) {
            for table in *tables {
                let (summary, load) = (staged.snapshot.summary(table)?, staged.dated.get(table));
                senders.extend(accounts.by_account.keys().filter(|account| summary.sources(account).next().is_some()));
                for key in load.iter().flat_map(|load| load.pending.drafted()) {
                    if let Some((account, spans)) = accounts.by_account.get_key_value(&*key.entity)
                        && senders.insert(account)
                    {
                        everywhere.extend(spans.iter().map(|span| &*span.fund));
                    }
                }
            }
        }
        Ok(accounts)
    }

    fn currencies(staged: &Staged) -> Result<Option<Timeline>> {
        let Some((table, column)) =
            staged.project.tables.values().find_map(|table| Some((table, table.money_in.clone()?)))
        else {
            return Ok(None);
        };
        let pending = staged.changes.segments.get(&table.name).map_or(&[][..], Vec::as_slice);
        let spec = TimelineSpec::new(
            table,
            staged.project.source_rule(&table.name, None),
            vec![ENTITY_ID.into(), column],
            DateRange::ALL,
        );
        Ok(Some(Timeline::of_rows(
            table,
            &spec,
            staged.snapshot.reference_rows_after(table, &Heading::of_table(table), pending)?,
        )?))
    }

    fn currency(&self, entity: &str, date: Date) -> Option<&str> {
        let timeline = self.currencies.as_ref()?;
        let span = Some(timeline.find(timeline.key_of_parts([Some(entity)])?, date))
            .filter(|&span| span != ruleoff_column::NO_ROW)?;
        timeline.rows().get("base_currency")?.text(span as usize)
    }

    fn fund_of(&self, key: &BatchKey) -> Option<Arc<str>> {
        self.by_account
            .get(&*key.entity)?
            .iter()
            .find(|span| span.dates.contains(key.date))
            .map(|span| span.fund.as_str().into())
    }

    fn is_due(&self, span: &AccountSpan, table: &Table) -> bool {
        let has_sent = |kind: usize| self.senders[kind].contains(&*span.account);
        table.kind == Kind::Snapshot
            && match &span.sends {
                Some(tables) => tables.split([',', ';', ' ']).any(|name| name == table.name),
                None => KINDS
                    .iter()
                    .position(|tables| tables.contains(&&*table.name))
                    .is_none_or(|kind| has_sent(kind) || !has_sent(1 - kind)),
            }
    }

    fn add_up<'a>(
        &self,
        staged: &mut Staged<'a>,
        table: &'a Table,
        everywhere: &BTreeSet<&str>,
        is_load: bool,
    ) -> Result<()> {
        let pending = staged.batches(table);
        let drafted: BTreeSet<BatchKey> = pending.drafted().cloned().collect();
        DateRange::spanning(drafted.iter().map(|key| key.date)).map_or(Ok(()), |dates| pending.look_at(dates))?;
        let keys: Vec<BatchKey> =
            pending.keys().filter(|key| drafted.contains(key) || everywhere.contains(&*key.entity)).cloned().collect();
        // The funds' batches to make again, each with whether an account has just joined it.
        let mut sums: BTreeMap<BatchKey, bool> = BTreeMap::new();
        for key in keys {
            let (fund, was) =
                (self.fund_of(&key), pending.stored_marks(&key).and_then(|marks| marks.accounts.fund.clone()));
            let is_moved = pending
                .marks(&key)
                .is_some_and(|marks| marks.accounts.fund != fund && marks.arrival != Arrival::OfAccounts);
            if is_moved {
                // A batch that a load stores whole is taken for that load's own word, and this one is only marked.
                let was_sent_before = !drafted.contains(&key);
                pending.remark(&key, |marks| {
                    marks.accounts.fund.clone_from(&fund);
                    if was_sent_before && marks.arrival == Arrival::Whole {
                        marks.arrival = Arrival::RowByRow;
                    }
                });
            }
            for entity in fund.iter().chain(&was) {
                *sums.entry(BatchKey { entity: entity.clone(), ..key.clone() }).or_default() |=
                    is_moved && fund.as_ref() == Some(entity);
            }
            if self.by_fund.contains_key(&*key.entity) || pending.is_of_accounts(&key) {
                sums.entry(key).or_default();
            }
        }
        if sums.is_empty() {
            return Ok(());
        }
        staged.rely_on(&table.name);
        for day in Vec::from_iter(sums).chunk_by(|a, b| a.0.date == b.0.date) {
            let Some(load) = staged.dated.get_mut(table.name.as_str()) else { break };
            let (pending, mut parts, mut marks) = (&mut load.pending, Vec::new(), BTreeMap::new());
            for (key, has_newcomer) in day {
                let open =
                    self.by_fund.get(&*key.entity).into_iter().flatten().filter(|span| span.dates.contains(key.date));
                let own = |span: &AccountSpan| BatchKey { entity: span.account.as_str().into(), ..key.clone() };
                let (sent, silent): (Vec<&AccountSpan>, Vec<_>) =
                    open.partition(|span| pending.marks(&own(span)).is_some());
                let has_own = pending.marks(key).is_some() && !pending.is_of_accounts(key);
                match (sent.first(), has_own) {
                    (None, true) => {}
                    (None, false) => pending.set(key.clone(), None),
                    (Some(span), true)
                        if table.kind == Kind::Event || is_load && *has_newcomer && !drafted.contains(key) =>
                    {
                        let message = format!(
                            "there would be {} of {key}, and others of its account {}",
                            table.name, span.account
                        );
                        return Err(refused(
                            message,
                            "undo the load of the fund's own rows, or send one of the two under another source",
                        ));
                    }
                    // As with lots, a batch that is sent for the fund takes the place of the sum.
                    (Some(_), true) => {}
                    (Some(_), false) => {
                        let awaited = silent
                            .iter()
                            .filter(|span| self.is_due(span, table))
                            .map(|span| span.account.as_str().into())
                            .collect();
                        let mut sum = Marks {
                            arrival: Arrival::OfAccounts,
                            accounts: AccountMarks { fund: None, awaited },
                            ..Marks::default()
                        };
                        for span in sent {
                            parts.push(self.part(pending, &own(span), key, &mut sum.gaps)?);
                        }
                        marks.insert(key.clone(), sum);
                    }
                }
            }
            let rows = summed(table, Rows::concat(&parts), &mut marks)?;
            let differing = differing_batches(pending, &pending.read(marks.keys(), &stored_headings(table))?, &rows)?;
            let ranges: BTreeMap<_, _> = batches_of(&rows)?.into_iter().collect();
            marks.retain(|key, marks| differing.contains(key) || pending.marks(key) != Some(marks));
            staged.tallies.entry(&table.name).or_default().report.rolled_up += marks.len();
            pending.put(
                rows,
                marks
                    .into_iter()
                    .map(|(key, marks)| (key.clone(), ranges.get(&key).cloned().unwrap_or_default(), marks)),
            );
            pending.flush(&mut staged.changes, false)?;
        }
        Ok(())
    }

    /// An account's rows, as its fund's.
    fn part(&self, pending: &PendingBatches, own: &BatchKey, fund: &BatchKey, gaps: &mut Vec<Gap>) -> Result<Rows> {
        let table = pending.table;
        let mut rows = pending.read([own], &stored_headings(table))?;
        gaps.extend(pending.marks(own).into_iter().flat_map(|marks| marks.gaps.clone()));
        let is_filled = |name: &str| rows.get(name).is_some_and(|values| values.null_count() < values.len());
        if let [Some(theirs), Some(ours)] = [own, fund].map(|key| self.currency(&key.entity, key.date))
            && theirs != ours
            && let Some(column) = table.columns.iter().find(|column| column.money && is_filled(&column.name))
        {
            let error = format!(
                "the {} of the account {} is in {theirs}, and not in {ours}: leave it out of the feed",
                column.name, own.entity
            );
            gaps.push(Gap { names: Vec::new(), error });
        }
        // Two accounts may number their events alike.
        if let Some((heading, ids)) = table
            .key
            .first()
            .and_then(|name| rows.entry(name))
            .filter(|(heading, _)| table.kind == Kind::Event && heading.ty == Type::Text)
        {
            rows.set(heading.clone(), ids.map_texts(|id| format!("{}/{id}", own.entity)));
        }
        let len = rows.len();
        Ok(rows.with(Heading::new(ENTITY_ID, Type::Text), Column::of_text(&fund.entity, len)))
    }
}

/// In order of batch and key. Rows that cannot be added up leave a gap, which fails the cells of their batch.
fn summed(table: &Table, mut rows: Rows, marks: &mut BTreeMap<BatchKey, Marks>) -> Result<Rows> {
    if rows.is_empty() {
        return Ok(Rows::empty(&stored_headings(table)));
    }
    // Lots that meet stay apart, and are numbered anew.
    rows.retain(|heading| table.sequence.first() != Some(&heading.name));
    let rows = collapse::number(table, rows);
    let (sums, faults) = collapse::roll_up([table, table], &rows);
    for (row, fault) in &faults {
        for (key, _) in batches_of(&rows.slice(*row..row + 1))? {
            marks.entry(key).or_default().gaps.push(Gap { names: Vec::new(), error: fault.message.clone() });
        }
    }
    let order = sums.sort_keys([ruleoff_schema::EFFECTIVE_DATE, ENTITY_ID, ruleoff_schema::SOURCE]).order();
    Ok(sums.take(&order))
}
