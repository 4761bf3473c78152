//! The rows that each entity has on each date, in any table or model, as of one commit.
//!
//! ```text
//! batches.rs        the one source's batch that counts     composites.rs   the members' batches, scaled
//! days.rs           the days that there are, or should be   span.rs         an entity's rows over several days
//! audiences.rs      the entities that a model is for       senders.rs      who has sent a table, and since when
//! rebase.rs         earlier days, in today's base currency
//! entity_facts.rs   calendars, currencies and members      own_day.rs      one day's rows, laid out for a lookup
//! ```
//!
//! These only name stored rows, as [`BaseRows`]. `pieces.rs` reads them.

mod audiences;
mod batches;
mod cell_input;
mod composites;
mod days;
mod entity_facts;
mod own_day;
mod pieces;
mod rebase;
mod senders;
mod span;

use std::collections::BTreeMap;
use std::sync::Arc;

use ruleoff_schema::{CommitId, Date, DateRange, Kind, SourceRule};
use ruleoff_store::Snapshot;

use crate::cache::{Cache, Memo};
use crate::error::Result;
use crate::frame::Entity;
use crate::model::{Mart, Relation};
use crate::references::{RateBoard, References};
use batches::Coverage;
use ruleoff_store::Purge;

pub(crate) use cell_input::{BaseRows, CellInput, CellInputs, InputPieces, Pieces, Reach};
pub(crate) use composites::MEMBERS;
pub(crate) use days::MOST_DAYS_OFF;
pub(crate) use own_day::{OwnDay, SENT_BY};
pub(crate) use pieces::{Piece, Stored, built_without};

pub(crate) use entity_facts::EntityFacts;
pub(crate) use senders::{Beginnings, Senders};
pub(crate) use span::Span;

pub(crate) struct Warehouse<'a> {
    pub mart: &'a Mart,
    pub head: Snapshot,
    pub references: References<'a>,
    /// Calendars expect batches through this date, even if no one has sent a later one.
    pub expects_through: Date,
    memos: Arc<Memos>,
}

/// Enough for a year of a few relations.
const MOST_DAYS_KEPT: usize = 1024;

/// A relation on one date.
#[derive(Default)]
pub(crate) struct RelationDay {
    pub inputs: CellInputs,
    /// By entity, the last commit that stored or removed something. Only kept where a model looks across dates.
    pub changed: BTreeMap<Entity, CommitId>,
    /// The entities whose input cannot be used only because one of their accounts has not sent yet, each with the reason.
    pub awaiting: BTreeMap<Entity, Arc<str>>,
    /// The first two again. Each cell of a query asks many days for one entity.
    by_entity: std::sync::OnceLock<hashbrown::HashMap<Entity, EntityDay>>,
}

/// The last commit that stored or removed something, and the input.
type EntityDay = (Option<CommitId>, Option<CellInput>);

impl RelationDay {
    pub fn of(&self, entity: &str) -> (Option<CommitId>, Option<&CellInput>) {
        let index = || {
            let mut all = hashbrown::HashMap::<Entity, EntityDay>::with_capacity(self.inputs.len());
            all.extend(self.inputs.iter().map(|(entity, input)| (entity.clone(), (None, Some(input.clone())))));
            self.changed.iter().for_each(|(entity, &commit)| all.entry(entity.clone()).or_default().0 = Some(commit));
            all
        };
        self.by_entity
            .get_or_init(index)
            .get(entity)
            .map_or((None, None), |(changed, input)| (*changed, input.as_ref()))
    }
}

/// Each is read once. One that holds anything of cells must be cleared in [`Warehouse::succeed`].
#[derive(Default)]
struct Memos {
    day: Memo<(Relation, Date), RelationDay>,
    dates: Memo<Relation, Vec<Date>>,
    coverage: Memo<(String, Vec<String>), Coverage>,
    senders: Memo<(String, Vec<String>), senders::Senders>,
    first_batches: Memo<String, BTreeMap<Entity, Date>>,
    last_batches: Memo<String, Date>,
    latest_batch: Memo<(), Date>,
    inceptions: Memo<String, entity_facts::Inceptions>,
    periods: Cache<(Relation, DateRange), span::Histories>,
    /// Those of the last few commits that were asked for.
    earlier: Cache<CommitId, Memos>,
    entity_facts: Memo<(), EntityFacts>,
    purge: Memo<(), Purge>,
    rates: Memo<(SourceRule, Date), parking_lot::Mutex<RateBoard>>,
    own_days: Cache<own_day::Key, OwnDay>,
}

impl<'a> Warehouse<'a> {
    pub fn new(mart: &'a Mart, head: Snapshot) -> Warehouse<'a> {
        let references = References::new(mart, head.clone());
        Warehouse { mart, head, references, expects_through: Date::ALWAYS, memos: Arc::default() }
    }

    pub fn earlier(&self, commit: CommitId) -> Warehouse<'a> {
        let then = Warehouse::new(self.mart, self.head.earlier(commit));
        let memos = self.memos.earlier.get(then.head.commit(), 4, |_| true, || Ok(Memos::default()));
        Warehouse { memos: memos.unwrap_or_default(), ..then }
    }

    /// Takes over what an earlier one knew. Only cells may have been written since, under these names.
    pub fn succeed(&mut self, earlier: Warehouse, written: &std::collections::BTreeSet<String>) {
        let is_table = |relation: &Relation| matches!(relation, Relation::Table { .. });
        self.memos = earlier.memos;
        self.memos.day.retain(|(relation, _)| is_table(relation));
        self.memos.dates.retain(|relation| !matches!(relation, &Relation::Cells(model) if written.contains(&self.mart.models[model].stored_as)));
        self.memos.periods.retain(|(relation, _)| is_table(relation));
        self.memos.own_days.retain(|_| false);
    }

    /// A year of days takes a while to free, which no one need wait for.
    pub fn discard(self) {
        if self.mart.looks_across_dates {
            let memos = self.memos;
            drop(std::thread::Builder::new().spawn(move || drop(memos)));
        }
    }

    /// For `explain`: each value that is looked up remembers where it came from.
    pub fn with_origins(mut self) -> Warehouse<'a> {
        (self.references.with_origins, self.memos) = (true, Arc::default());
        self
    }

    /// A table's batches under a rule that need be no model's.
    pub fn table_by(&self, name: &str, rule: SourceRule) -> Relation {
        Relation::Table {
            name: name.into(),
            rule,
            only: false,
            without: Vec::new(),
            rates: self.mart.project.source_rule("fx_rates", None),
        }
    }

    /// One source's batches of a day, whatever any rule says.
    pub fn sent_by(&self, table: &str, source: &str, date: Date) -> Result<CellInputs> {
        let (rule, rates) = (SourceRule::of([source]), self.mart.project.source_rule("fx_rates", None));
        Ok(self.batches_of_day(self.mart.table(table), [&rule, &rates], (true, &[]), date)?.inputs)
    }

    pub fn purge(&self) -> Result<Arc<Purge>> {
        self.memos.purge.get((), || Ok(self.head.purge()?))
    }

    /// The first date that a relation still has, if earlier ones were purged.
    pub fn kept_from(&self, relation: &Relation) -> Result<Option<Date>> {
        let purge = self.purge()?;
        Ok(match relation {
            Relation::Table { name, .. } => purge.batches_from.get(name),
            &Relation::Cells(model) => purge.cells_from.get(&self.mart.models[model].stored_as),
        }
        .copied())
    }

    pub fn day(&self, relation: &Relation, date: Date) -> Result<Arc<RelationDay>> {
        if Some(date) < self.kept_from(relation)? {
            return Ok(Arc::default());
        }
        let make = || match relation {
            Relation::Table { name, rule, only, without, rates } => {
                self.batches_of_day(self.mart.table(name), [rule, rates], (*only, without), date)
            }
            Relation::Cells(model) => self.cells_of_day(*model, date),
        };
        if self.mart.looks_across_dates {
            self.memos.day.forget_past(MOST_DAYS_KEPT);
            self.memos.day.get((relation.clone(), date), make)
        } else {
            make().map(Arc::new)
        }
    }

    /// The dates on which a relation has, or has had, anything.
    pub fn relation_dates(&self, relation: &Relation) -> Result<Arc<Vec<Date>>> {
        self.memos.dates.get(relation.clone(), || match relation {
            Relation::Table { name, .. } => Ok(self.head.batch_dates(
                name,
                DateRange { first: self.kept_from(relation)?.unwrap_or(Date::ALWAYS), ..DateRange::ALL },
            )?),
            Relation::Cells(model) => Ok(self.head.cell_dates(&self.mart.models[*model].stored_as, DateRange::ALL)?),
        })
    }

    pub fn is_snapshot(&self, relation: &Relation) -> bool {
        let table = match relation {
            Relation::Table { name, .. } => name,
            Relation::Cells(model) => &self.mart.models[*model].base,
        };
        // A cell that covers a period stands for its date, as a snapshot does.
        self.mart.table(table).kind != Kind::Event
            || matches!(relation, &Relation::Cells(model) if !self.mart.root(model).is_plain())
    }
}
