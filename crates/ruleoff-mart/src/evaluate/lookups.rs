//! Lookups. A key is searched for once per distinct string and date; after that, a row costs two array reads.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use ruleoff_column::{Column, Dictionary, NO_ROW, present};
use ruleoff_expr::{Failure, Rate};
use ruleoff_schema::{Date, DateRange, Type};
use ruleoff_store::{Timeline, key_column};

use super::Result;
use super::level::Level;
use crate::frame::Pool;
use crate::model::{CompiledModel, FX, Needs};
use crate::read_set::ReadSet;
use crate::references::{Quote, RateBoard};
use crate::warehouse::{OwnDay, Warehouse};

/// Is told of each value that an evaluation reads from a reference table.
pub(crate) trait Observer {
    /// A column in some or all rows or, given none, whether the key exists.
    fn looked_up(&self, level: &Level, lookup: usize, found: &Found, column: Option<&str>, rows: Option<&[u32]>);

    fn converted(&self, level: &Level, pair: (&str, &str, Date), quote: &Result<Quote>, rows: &dyn Fn() -> Vec<u32>);
}

/// Remembers a number for each code of the dictionary that it last saw.
#[derive(Default)]
pub(crate) struct ByCode(RefCell<Option<Answers>>);

struct Answers {
    dictionary: Arc<Dictionary>,
    by_code: Vec<u32>,
    /// How many rows have asked, until all codes are answered.
    asked: Option<usize>,
}

impl ByCode {
    /// `answer` of each row's text, and [`NO_ROW`] for a null.
    pub fn map(&self, texts: &Column, answer: impl Fn(&str) -> u32) -> Vec<u32> {
        self.map_then(texts, answer, |number| number)
    }

    /// Two short loops are quicker than one, since the processor can then wait for many reads at once.
    fn map_then(&self, texts: &Column, answer: impl Fn(&str) -> u32, then: impl Fn(u32) -> u32) -> Vec<u32> {
        const UNKNOWN: u32 = NO_ROW - 1;
        let Some((codes, dictionary)) = texts.as_text() else { return vec![NO_ROW; texts.len()] };
        let mut memo = self.0.borrow_mut();
        memo.take_if(|known| !Arc::ptr_eq(&known.dictionary, dictionary));
        let blank =
            || Answers { dictionary: dictionary.clone(), by_code: vec![UNKNOWN; dictionary.size()], asked: Some(0) };
        let Answers { by_code, asked, .. } = memo.get_or_insert_with(blank);
        match asked.map(|rows| rows + codes.len()) {
            // Going through the dictionary in order is far quicker than a code here and there.
            Some(rows) if rows * 8 >= by_code.len() => {
                (*by_code, *asked) = (dictionary.iter().map(&answer).collect(), None);
                by_code.iter_mut().for_each(|number| *number = then(*number));
            }
            Some(rows) => {
                *asked = Some(rows);
                for &code in codes {
                    if by_code[code as usize] == UNKNOWN {
                        by_code[code as usize] = then(answer(dictionary.get(code)));
                    }
                }
            }
            None => {}
        }
        let mut numbers: Vec<u32> = codes.iter().map(|&code| by_code[code as usize]).collect();
        texts.null_rows().for_each(|row| numbers[row] = NO_ROW);
        numbers
    }
}

/// A reference table as of one commit, and the columns that a lookup takes from it.
struct Finder {
    timeline: Arc<Timeline>,
    columns: Vec<String>,
    memo: ByCode,
    /// Of a lookup in batches or cells.
    own_day: Option<Arc<OwnDay>>,
}

/// Where a lookup found each row's key.
pub(crate) struct Found {
    /// As they were given, and as one text.
    pub key_parts: Vec<Column>,
    pub key: Column,
    /// `None` is the cell's date.
    dates: Option<Column>,
    run_date: Date,
    /// For each finder, each row's span.
    spans: Vec<Vec<u32>>,
}

impl Found {
    pub fn date(&self, row: usize) -> Option<Date> {
        self.dates.as_ref().map_or(Some(self.run_date), |dates| dates.date(row))
    }
}

/// What some lookups must be right for.
#[derive(Clone, Copy)]
pub(crate) struct Extent<'a> {
    pub date: Date,
    /// The dates that share their reference rows.
    pub window: DateRange,
    /// All the rows that will come, if they are known.
    pub rows: Option<&'a Pool>,
}

impl Extent<'_> {
    pub fn of(date: Date, window: DateRange) -> Extent<'static> {
        Extent { date, window, rows: None }
    }
}

/// One model's lookups, ready for one date.
pub(crate) struct Lookups<'a> {
    pub model: &'a CompiledModel,
    pub date: Date,
    warehouse: &'a Warehouse<'a>,
    /// By lookup. The first decides whether a key exists.
    finders: Vec<Vec<Finder>>,
    /// In the order that they are tried.
    boards: Vec<RateBoard>,
    observer: Option<&'a dyn Observer>,
    /// Where the rows are subtotals.
    pub carry: Option<&'a super::Carry>,
    /// By lookup, the rows for which an optional one found nothing.
    pub misses: RefCell<Vec<usize>>,
}

impl<'a> Lookups<'a> {
    pub fn new(
        warehouse: &'a Warehouse<'a>,
        model: &'a CompiledModel,
        needs: &Needs,
        read_set: &ReadSet,
        Extent { date, window, rows }: Extent,
    ) -> crate::error::Result<Lookups<'a>> {
        let head = warehouse.head.commit();
        let (mut finders, mut boards): (Vec<Vec<Finder>>, _) =
            (model.lookups.iter().map(|_| Vec::new()).collect(), Vec::new());
        let reads = needs.looked.iter().flat_map(|(&index, columns)| {
            read_set.of_lookup(&model.lookups[index], columns, head).into_iter().map(move |read| (index, read))
        });
        let (of_days, reads): (Vec<_>, Vec<_>) = reads.partition(|(index, _)| model.lookups[*index].relation.is_some());
        for (index, read) in of_days {
            let day = warehouse.own_day(&model.lookups[index], read.at, &read.sources, date)?;
            let (timeline, columns) = (day.timeline.clone(), read.columns);
            finders[index].push(Finder { timeline, columns, memo: ByCode::default(), own_day: Some(day) });
        }
        let views = reads.iter().map(|(index, read)| {
            let lookup = &model.lookups[*index];
            let keys =
                rows.zip(model.key_column_of(lookup)).map(|(rows, name)| (rows.columns(name), &read.columns[..]));
            warehouse.references.view(lookup, read.at, &read.sources, window, keys)
        });
        let views = views.collect::<crate::error::Result<Vec<_>>>()?;
        views.iter().try_for_each(|view| view.prepare())?;
        for ((index, read), view) in reads.into_iter().zip(views) {
            finders[index].push(Finder {
                timeline: view.timeline()?,
                columns: read.columns,
                memo: ByCode::default(),
                own_day: None,
            });
        }
        if let Some(pinned) = finders[FX].first() {
            // A rate that did not exist then cannot have been used then, so it may come from today.
            let current = warehouse.references.get(&model.lookups[FX], head, &model.lookups[FX].sources, window)?;
            let via = &warehouse.mart.project.fx_via;
            boards.push(RateBoard::new(pinned.timeline.clone(), via.clone()));
            boards.extend((!Arc::ptr_eq(&current, &pinned.timeline)).then(|| RateBoard::new(current, via.clone())));
        }
        let misses = RefCell::new(vec![0; model.lookups.len()]);
        Ok(Lookups { model, date, warehouse, finders, boards, observer: None, carry: None, misses })
    }

    /// With an observer, what cannot be found reads as null and fails nothing.
    pub fn observed_by(self, observer: &'a dyn Observer) -> Lookups<'a> {
        Lookups { observer: Some(observer), ..self }
    }

    pub(super) fn find(&self, index: usize, level: &Level, count_misses: bool) -> Result<Found> {
        let lookup = &self.model.lookups[index];
        let within = |failure| Failure(format!("lookup `{}`: {failure}", lookup.name));
        let key_parts =
            lookup.on.iter().map(|part| part.evaluate(level).map_err(within)).collect::<Result<Vec<_>>>()?;
        let mut dates = lookup.at.as_ref().map(|at| at.evaluate(level).map_err(within)).transpose()?;
        if let Some((dates, days)) = dates.as_mut().zip(lookup.look_back_days) {
            let reach = DateRange { first: self.date.plus(-i64::from(days)), last: self.date };
            let within = |row| dates.date(row).filter(|&date| reach.contains(date)).map(Date::days);
            *dates = Column::from_wholes((0..dates.len()).map(within));
        }
        let fault = |finder: &Finder| {
            let day = finder.own_day.as_ref()?;
            level.frame.entities.iter().find_map(|entity| day.fault(lookup, entity, &finder.columns))
        };
        if let Some(fault) = self.finders[index].iter().find_map(fault) {
            return Err(within(Failure(fault)));
        }
        let (key, place) = (key_column(&key_parts), Cell::new(0));
        let spans = |Finder { timeline, memo, .. }: &Finder| match &dates {
            None => memo.map_then(
                &key,
                |key| timeline.key_after(key, &place).unwrap_or(NO_ROW),
                |key| if key == NO_ROW { NO_ROW } else { timeline.find(key, self.date) },
            ),
            Some(dates) => {
                let span = |(row, key)| {
                    dates.date(row).filter(|_| key != NO_ROW).map_or(NO_ROW, |date| timeline.find(key, date))
                };
                memo.map(&key, |key| timeline.key_after(key, &place).unwrap_or(NO_ROW))
                    .into_iter()
                    .enumerate()
                    .map(span)
                    .collect()
            }
        };
        let spans: Vec<Vec<u32>> = self.finders[index].iter().map(spans).collect();
        let found = Found { key_parts, key, dates, run_date: self.date, spans };
        if let Some(observer) = self.observer {
            if !lookup.optional {
                observer.looked_up(level, index, &found, None, None);
            }
        } else if let Some(spans) = found.spans.first().and_then(|spans| present(spans, NO_ROW)) {
            let absent = !&spans;
            let mut missed = absent.set_indices().filter(|&row| !found.key.is_null(row) && found.date(row).is_some());
            if lookup.optional {
                self.misses.borrow_mut()[index] +=
                    if count_misses { missed.map(|row| level.rows_in(row)).sum() } else { 0 };
            } else if let Some(row) = missed.next() {
                return Err(self.not_found(index, &found, row, missed.count()));
            }
        }
        Ok(found)
    }

    pub fn type_of(&self, index: usize, column: &str) -> Option<Type> {
        self.model.lookups[index].type_of(column)
    }

    /// Fails if one of `rows`, which have no value in a column that is needed, found its key.
    pub(super) fn refuse_lack(
        &self,
        index: usize,
        column: &str,
        found: &Found,
        mut rows: impl Iterator<Item = usize>,
    ) -> Result<()> {
        let (table, spans) = (&self.model.lookups[index].table, self.source_of(index, column, found)?.1);
        let Some(row) = rows.find(|&row| spans[row] != NO_ROW) else { return Ok(()) };
        let how = self.warehouse.mart.table(table).column(column).and_then(|column| column.needed.as_deref());
        let key = self.describe_key(index, found, row);
        Err(Failure(format!("{table} has no {column} for {key}: {}", how.unwrap_or_default())))
    }

    /// `security_id S1`: the key that a row looked for.
    pub fn describe_key(&self, index: usize, found: &Found, row: usize) -> String {
        let lookup = &self.model.lookups[index];
        let parts = lookup.key.iter().zip(&found.key_parts).zip(&lookup.on);
        let parts = parts.filter(|((_, part), _)| part.text(row) != Some(""));
        parts.map(|((key, part), on)| format!("{} {}", key.name, part.shown(row, on.ty))).collect::<Vec<_>>().join(", ")
    }

    fn not_found(&self, index: usize, found: &Found, row: usize, more: usize) -> Failure {
        let lookup = &self.model.lookups[index];
        let (key, date) = (self.describe_key(index, found, row), found.date(row).unwrap_or(self.date));
        let from = lookup.only_source.as_ref().map(|source| format!(" from {source}")).unwrap_or_default();
        let age = lookup
            .max_age_days
            .map(|days| format!(", at most {} old", ruleoff_schema::counted(days as usize, "day")))
            .unwrap_or_default();
        let more =
            if more > 0 { format!(", nor for {}", ruleoff_schema::counted(more, "more row")) } else { String::new() };
        Failure(format!("{} has no row{from} for {key} on {date}{age}{more} (lookup `{}`)", lookup.table, lookup.name))
    }

    /// The timeline that a lookup takes a column from, and each row's span in it.
    pub fn source_of<'f>(&self, index: usize, column: &str, found: &'f Found) -> Result<(&Timeline, &'f [u32])> {
        let mut finders = self.finders[index].iter().zip(&found.spans);
        let finder = finders.find(|(finder, _)| finder.columns.iter().any(|name| name == column));
        finder
            .map(|(finder, spans)| (&*finder.timeline, &spans[..]))
            .ok_or_else(|| Failure(format!("`{column}` was not read")))
    }

    pub(super) fn column(&self, index: usize, column: &str, level: &Level, rows: Option<&[u32]>) -> Result<Column> {
        let found = level.found(index)?;
        let (timeline, spans) = self.source_of(index, column, found)?;
        let picked: Option<Vec<u32>> = rows.map(|rows| rows.iter().map(|&row| spans[row as usize]).collect());
        let spans = picked.as_deref().unwrap_or(spans);
        if let Some(observer) = self.observer {
            observer.looked_up(level, index, found, Some(column), rows);
        } else if timeline.has_disputes(column)
            && let Some(dispute) = spans.iter().find_map(|&span| timeline.dispute(column, span))
        {
            return Err(Failure(dispute.into()));
        }
        Ok(timeline.rows().get(column).ok_or_else(|| Failure(format!("`{column}` was not read")))?.take(spans))
    }

    pub(super) fn rate(
        &self,
        from: &str,
        to: &str,
        date: Date,
        level: &Level,
        rows: &dyn Fn() -> Vec<u32>,
    ) -> Result<Rate> {
        let mut quotes = self.boards.iter().map(|board| board.quote(from, to, date));
        let first = quotes.next().unwrap_or_else(|| Err(Failure("fx_rates was not read".into())));
        let quote = first.or_else(|failure| quotes.next().unwrap_or(Err(failure)));
        match self.observer {
            None => Ok(quote?.rate),
            Some(observer) => {
                observer.converted(level, (from, to, date), &quote, rows);
                Ok(quote.map_or(Rate::one(), |quote| quote.rate))
            }
        }
    }
}
