//! What each cell is built from.
//!
//! A cell's [`Supply`] is a function of one snapshot. It names the stored rows to read, and the last commit that had any
//! bearing on them. That is all that staleness needs: past that commit, it reads the supply as it was and as it is, and
//! compares them. So a kind of model is just a way to make a supply:
//!
//! ```text
//! batches.rs     one source's batch             composites.rs   the members' batches, scaled
//! periods.rs     batches or cells of other days  held.rs         the keys that other cells refer to
//! queries.rs     several inputs and a query     rebase.rs       earlier days, in today's base currency
//! ```

mod batches;
mod composites;
mod held;
mod own_day;
mod periods;
mod pieces;
mod queries;
mod rebase;
mod roster;
mod stand_ins;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_expr::Failure;
use ruleoff_schema::{CommitId, Date, DateRange, Kind, SourceRule};

pub(crate) use composites::MEMBERS;
pub(crate) use own_day::{OwnDay, SENT_BY};
pub(crate) use pieces::{Piece, Stored};
pub(crate) use roster::{COMPOSITE_MEMBERS, ENTITIES, ROSTER_TABLES, roster_rules};
pub use stand_ins::{StandIn, USUAL_SOURCE};

use crate::Result;
use crate::cache::{Cache, Memo};
use crate::evaluate::RateBoard;
use crate::frame::{Entity, Frame};
use crate::model::{CompiledModel, INCEPTION_DATE, Origin};
use crate::warehouse::Warehouse;
use batches::Coverage;
use roster::Roster;

/// Something that has rows by entity and date.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stock {
    /// With `only`, no other source than the rule's counts. A composite converts its members by `rates`.
    Table { name: String, rule: SourceRule, only: bool, rates: SourceRule },
    /// A model's stored cells.
    Cells(usize),
}

#[derive(Clone, Debug)]
pub(crate) enum Supply {
    Batch(Arc<Supplied>),
    /// Why no cell can be built, such as sources that no rule ranks.
    Unusable(Arc<str>),
    /// The entity's calendar expects a batch, and none has come.
    Awaited,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Supplied {
    /// Another one makes the cell stale, whatever it holds.
    pub source: Arc<str>,
    /// No commit after this one has had any bearing on the rows.
    pub changed: CommitId,
    /// Where that commit is the store's upgrade: the last one before it.
    pub changed_before_upgrade: Option<CommitId>,
    pub pieces: Arc<[Piece]>,
    /// Where a model asks for it: the date of the entity's first batch.
    pub inception: Option<Date>,
    /// Other models' cells that it has, or would have if they were built.
    pub reaches: Vec<Reach>,
}

#[derive(Clone, Debug)]
pub(crate) struct Reach {
    pub model: usize,
    pub entity: Entity,
    pub dates: DateRange,
}

impl Supply {
    pub fn supplied(&self) -> Option<&Supplied> {
        self.shared().map(|supplied| &**supplied)
    }

    pub fn shared(&self) -> Option<&Arc<Supplied>> {
        match self {
            Supply::Batch(supplied) => Some(supplied),
            Supply::Unusable(_) | Supply::Awaited => None,
        }
    }
}

impl Supplied {
    /// As `changed`, but of the data alone.
    pub fn sent(&self) -> CommitId {
        self.changed_before_upgrade.unwrap_or(self.changed)
    }

    /// Whether it is just one stored batch, whose rows are in key order.
    pub fn is_own_batch(&self) -> bool {
        matches!(&self.pieces[..], [Piece { member: None, stored: Stored::Batch { counted_elsewhere, .. }, .. }] if counted_elsewhere.is_empty())
    }

    pub fn row_count(&self) -> usize {
        self.pieces.iter().map(Piece::row_count).sum()
    }
}

pub(crate) type Supplies = BTreeMap<Entity, Supply>;

/// A stock on one date.
#[derive(Default)]
struct Offered {
    supplies: Supplies,
    /// By entity, the last commit that stored or removed something. Only kept where a model looks across dates.
    changed: BTreeMap<Entity, CommitId>,
}

/// What one snapshot's supplies are made from, each read once.
#[derive(Default)]
pub(crate) struct Memos {
    offered: Memo<(Stock, Date), Offered>,
    dates: Memo<Stock, Vec<Date>>,
    coverage: Memo<String, Coverage>,
    first_batches: Memo<String, BTreeMap<Entity, Date>>,
    last_batches: Memo<String, Date>,
    first_batches_changed: Memo<String, BTreeMap<Entity, CommitId>>,
    roster: Memo<(), Roster>,
    rates: Memo<(SourceRule, Date), parking_lot::Mutex<RateBoard>>,
    own_days: Cache<own_day::Key, OwnDay>,
}

type CellRows = std::result::Result<Rows, Failure>;

/// The rows of some cells. One that cannot be read has none, and is listed.
pub(crate) struct Read {
    pub frame: Frame,
    pub failures: Vec<(Entity, Failure)>,
}

impl Warehouse<'_> {
    /// Of a model that has no parent.
    pub fn supplies(&self, model: &CompiledModel, date: Date) -> Result<Supplies> {
        if model.since.is_some_and(|since| date < since) && self.mart.report_date != Some(date) {
            return Ok(Supplies::new());
        }
        let mut supplies = match &model.origin {
            Origin::Stock(stock) => self.dated_supplies(model, stock, date),
            Origin::Keys(_) => self.key_supplies(model, date),
            Origin::Query(plan) => self.query_supplies(model, plan, date),
        }?;
        self.add_looked_up_cells(model, date, &mut supplies)?;
        self.count_upgrade(model, &mut supplies);
        Ok(supplies)
    }

    /// To rows that were chosen, converted or gathered by the rules, the store's upgrade is a change like any other.
    fn count_upgrade(&self, model: &CompiledModel, supplies: &mut Supplies) {
        let Some(upgrade) = self.today.upgrade() else { return };
        let is_ranked_event = self.mart.table(&model.base).kind == Kind::Event && !model.base_sources.0.is_empty();
        for supply in supplies.values_mut() {
            if let Supply::Batch(supplied) = supply
                && supplied.changed < upgrade
                && (!model.is_one_batch() || !supplied.is_own_batch() || is_ranked_event)
            {
                let supplied = Arc::make_mut(supplied);
                supplied.changed_before_upgrade = Some(std::mem::replace(&mut supplied.changed, upgrade));
            }
        }
    }

    pub fn sent_by(&self, table: &str, source: &str, date: Date) -> Result<Supplies> {
        let (rule, rates) = (SourceRule::of([source]), self.mart.project.source_rule("fx_rates", None));
        Ok(self.batches_offered(self.mart.table(table), [&rule, &rates], true, date)?.supplies)
    }

    /// `headings` include the key.
    pub fn read(
        &self,
        model: &CompiledModel,
        date: Date,
        cells: &[(&Entity, &Supplied)],
        headings: &[Heading],
    ) -> Result<Read> {
        let mut failures = Vec::new();
        let mut each = |read: &dyn Fn(&Entity, &Supplied) -> Result<CellRows>| {
            let mut frames = vec![Frame::new(Rows::empty(headings), [])];
            for &(entity, supplied) in cells {
                let mut rows = read(entity, supplied)?
                    .map_err(|failure| failures.push((entity.clone(), failure)))
                    .unwrap_or_default();
                rows.retain(|heading| headings.contains(heading));
                frames.push(Frame::new(rows.clone(), [(entity.clone(), rows.len())]));
            }
            Result::Ok(Frame::concat(frames))
        };
        let frame = match &model.origin {
            Origin::Stock(stock) => {
                let pieces: Vec<_> = cells.iter().map(|&(entity, supplied)| (entity, &supplied.pieces[..])).collect();
                let mut frame = self.read_pieces(stock, &pieces, headings, &model.input_key)?;
                let is_owed =
                    |heading: &&Heading| heading.name == INCEPTION_DATE && frame.rows.get(INCEPTION_DATE).is_none();
                if let Some(heading) = headings.iter().find(is_owed) {
                    let dates = Column::from_wholes(cells.iter().map(|(_, supplied)| Some(supplied.inception?.days())));
                    frame.rows.set(heading.clone(), dates.take(&frame.groups().ids));
                }
                frame
            }
            Origin::Keys(_) => each(&|_, _| self.keys(model, date, true).map(Ok))?,
            Origin::Query(plan) => each(&|_, supplied| self.run_query(model, plan, date, supplied))?,
        };
        Ok(Read { frame, failures })
    }

    /// The rows of `from` for some cells, each given with its supply and, if the model has a parent, that one's cell.
    pub fn read_from<'c>(
        &self,
        model: &CompiledModel,
        date: Date,
        cells: impl Iterator<Item = (&'c Entity, &'c Supplied, Option<&'c ruleoff_store::Built>)>,
        headings: &[Heading],
    ) -> Result<Frame> {
        if model.parent.is_some() {
            let built: Vec<_> = cells.filter_map(|(entity, _, parent)| Some((entity, parent?))).collect();
            return Frame::of_cells(self.today.store(), &built, headings);
        }
        let supplied: Vec<_> = cells.map(|(entity, supplied, _)| (entity, supplied)).collect();
        Ok(self.read(model, date, &supplied, headings)?.frame)
    }

    fn offered(&self, stock: &Stock, date: Date) -> Result<Arc<Offered>> {
        let make = || match stock {
            Stock::Table { name, rule, only, rates } => {
                self.batches_offered(self.mart.table(name), [rule, rates], *only, date)
            }
            Stock::Cells(model) => self.cells_offered(*model, date),
        };
        if self.mart.looks_across_dates {
            self.memos.offered.get((stock.clone(), date), make)
        } else {
            make().map(Arc::new)
        }
    }

    /// The dates on which a stock has, or has had, anything.
    fn stock_dates(&self, stock: &Stock) -> Result<Arc<Vec<Date>>> {
        self.memos.dates.get(stock.clone(), || match stock {
            Stock::Table { name, .. } => Ok(self.today.batch_dates(name, DateRange::ALL)?),
            Stock::Cells(model) => Ok(self.today.cell_dates(&self.mart.models[*model].name, DateRange::ALL)?),
        })
    }

    fn is_snapshot(&self, stock: &Stock) -> bool {
        let table = match stock {
            Stock::Table { name, .. } => name,
            Stock::Cells(model) => &self.mart.models[*model].base,
        };
        // A cell that covers a period stands for its date, as a snapshot does.
        self.mart.table(table).kind != Kind::Event
            || matches!(stock, &Stock::Cells(model) if !self.mart.root(model).is_plain())
    }

    /// The dates on which a model without a parent may have base rows, or be waiting for them.
    pub fn dates(&self, model: &CompiledModel) -> Result<BTreeSet<Date>> {
        let (mut dates, mut waits) = (BTreeSet::new(), false);
        for stock in self.dating_stocks(model) {
            dates.extend(self.stock_dates(stock)?.iter());
            waits |= self.is_snapshot(stock) && self.roster()?.has_calendars;
        }
        if let Some(span) = DateRange::spanning(dates.iter().copied()) {
            let last = span.last.max(self.expects_through);
            match model.dates {
                // The last business day of a month may be some days before its end.
                Some(rule) => {
                    let last = last.max(self.latest_batch()?).plus(periods::MOST_DAYS_OFF);
                    dates = DateRange { last, ..span }.each_day().filter(|&date| rule.includes(date)).collect();
                }
                None if waits => dates.extend(DateRange { last, ..span }.each_day().filter(|date| date.is_weekday())),
                None => {}
            }
        }
        dates.extend(self.mart.report_date);
        Ok(dates)
    }

    /// The stocks whose dates give a model its own.
    fn dating_stocks<'m>(&'m self, model: &'m CompiledModel) -> Vec<&'m Stock> {
        match &model.origin {
            Origin::Stock(stock) => vec![stock],
            Origin::Query(plan) => plan.inputs[0].stock.iter().collect(),
            Origin::Keys(_) => self.mart.models.iter().filter_map(CompiledModel::table_stock).collect(),
        }
    }

    /// The last commit that wrote a row of a reference table which starts by `date`.
    fn last_change_by(&self, table: &str, date: Date) -> Result<CommitId> {
        Ok(self
            .segments(table)?
            .iter()
            .rfind(|segment| segment.starts.first <= date)
            .map_or(CommitId::NONE, |segment| segment.commit))
    }

    fn last_change_of_any(&self, tables: &[&str], date: Date) -> Result<CommitId> {
        tables.iter().try_fold(CommitId::NONE, |last, table| Ok(last.max(self.last_change_by(table, date)?)))
    }
}
