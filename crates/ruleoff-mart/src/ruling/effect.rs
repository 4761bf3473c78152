//! What a command does to reported numbers, cell by cell. The command itself takes this down as it runs, so a dry run,
//! `--reviewed` and an approval all go by what really happens.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ruleoff_schema::{Date, DateRange, counted};
use ruleoff_store::{Cell, Snapshot};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::Result;
use crate::frame::Entity;
use crate::row_diff::{RowDiff, keep_telling_rows, stored_diffs};

const MOST_LISTED: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Involvement {
    /// It holds the command up, or the command fails in it.
    InTheWay,
    Named,
    /// It was not named, and is built from one that was.
    Follows,
    /// It is built again, and comes out the same.
    Unchanged,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Touched {
    #[schema(value_type = String)]
    pub model: Arc<str>,
    /// The name that the model's cells are kept under.
    #[serde(skip)]
    pub stored_as: Arc<str>,
    #[schema(value_type = String)]
    pub entity_id: Entity,
    pub effective_date: Date,
    /// What becomes of it, such as `closed` or `restated`.
    #[schema(value_type = String)]
    pub what: Arc<str>,
    pub involvement: Involvement,
}

#[derive(Debug, Default)]
pub struct Effect {
    pub cells: Vec<Touched>,
    /// That are waived, or closed over.
    pub rejects: BTreeSet<String>,
    /// Whose rejects those are.
    pub entities: BTreeSet<String>,
    /// In words, where the cells are too many to take down.
    pub totals: String,
    /// Each text stands once, however many cells have it.
    texts: hashbrown::HashSet<Arc<str>>,
}

/// An [`Effect`], in a size that a person can read.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Preview {
    pub entities: BTreeSet<String>,
    pub dates: Option<DateRange>,
    pub models: Vec<ModelPreview>,
    /// The first 1,000. Those that are in the way come first.
    pub cells: Vec<Touched>,
    pub unlisted: usize,
    pub rejects: BTreeSet<String>,
}

/// Counts of cells.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct ModelPreview {
    pub model: String,
    pub in_the_way: usize,
    pub named: usize,
    pub following: usize,
    pub unchanged: usize,
}

/// A command as it ran at one commit.
pub struct Outcome<'a> {
    pub effect: &'a Effect,
    pub before: &'a Snapshot,
    /// Where it gives cells other values, or accepts that it does not: with those values.
    pub after: Option<&'a Snapshot>,
}

impl Touched {
    fn place(&self) -> (Date, &str, &str) {
        (self.effective_date, &self.stored_as, &self.entity_id)
    }

    fn told(&self, news: impl std::fmt::Display) -> String {
        format!("{} for {} on {} {news}", self.model, self.entity_id, self.effective_date)
    }
}

impl Effect {
    /// `model` is its name, and the one that its cells are kept under.
    pub(crate) fn add(
        &mut self,
        model: [&str; 2],
        (entity, date): (&Entity, Date),
        what: &str,
        involvement: Involvement,
    ) {
        let [model, stored_as, what] =
            [model[0], model[1], what].map(|text| self.texts.get_or_insert_with(text, |text| text.into()).clone());
        self.cells.push(Touched {
            model,
            stored_as,
            entity_id: entity.clone(),
            effective_date: date,
            what,
            involvement,
        });
    }

    pub fn all_entities(&self) -> BTreeSet<String> {
        let of_cells: BTreeSet<&str> = self.cells.iter().map(|cell| &*cell.entity_id).collect();
        of_cells.into_iter().map(String::from).chain(self.entities.iter().cloned()).collect()
    }

    pub fn preview(&self) -> Preview {
        let mut models: Vec<ModelPreview> = Vec::new();
        for cell in &self.cells {
            let place = models.iter().position(|known| *known.model == *cell.model).unwrap_or_else(|| {
                models.push(ModelPreview { model: cell.model.to_string(), ..ModelPreview::default() });
                models.len() - 1
            });
            let ModelPreview { in_the_way, named, following, unchanged, .. } = &mut models[place];
            *[in_the_way, named, following, unchanged][cell.involvement as usize] += 1;
        }
        let mut cells: Vec<&Touched> = self.cells.iter().collect();
        cells.sort_by_key(|cell| (cell.involvement, cell.effective_date));
        Preview {
            entities: self.all_entities(),
            dates: DateRange::spanning(cells.iter().map(|cell| cell.effective_date)),
            models,
            unlisted: cells.len().saturating_sub(MOST_LISTED),
            cells: cells.into_iter().take(MOST_LISTED).cloned().collect(),
            rejects: self.rejects.clone(),
        }
    }

    /// A stand-in is told of beside its cell, so a place may stand twice.
    fn by_place(&self) -> BTreeMap<(Date, &str, &str), (&Touched, String)> {
        let mut places = BTreeMap::<_, (_, String)>::new();
        for cell in self.cells.iter().filter(|cell| cell.involvement != Involvement::Unchanged) {
            places
                .entry(cell.place())
                .and_modify(|(_, what)| *what += &format!("; {}", cell.what))
                .or_insert_with(|| (cell, cell.what.to_string()));
        }
        places
    }
}

impl Outcome<'_> {
    /// In what it differs from the same command as it was reviewed. Empty if it does just the same.
    pub fn news_since(&self, then: &Outcome) -> Result<Vec<String>> {
        let (old, new) = (then.effect.by_place(), self.effect.by_place());
        let mut news: Vec<String> = old
            .iter()
            .filter(|(place, _)| !new.contains_key(place))
            .map(|(_, (cell, what))| cell.told(format_args!("would no longer be {what} by this command")))
            .collect();
        let mut both = Vec::new();
        for (place, (cell, what)) in &new {
            match old.get(place) {
                None => news.push(cell.told(format_args!("would now be {what} too"))),
                Some((_, was)) if was != what => {
                    news.push(cell.told(format_args!("would now be {what}, and not {was}")))
                }
                Some(_) => both.push(*cell),
            }
        }
        let rejects = |ours: &Effect, theirs: &Effect, how: &str| -> Vec<String> {
            ours.rejects
                .difference(&theirs.rejects)
                .map(|id| format!("it would {how} bear on the reject {id}"))
                .collect()
        };
        news.extend(
            [rejects(self.effect, then.effect, "now"), rejects(then.effect, self.effect, "no longer")].concat(),
        );
        let (was, is) = (&then.effect.totals, &self.effect.totals);
        news.extend((was != is).then(|| format!("it would now take {is}, and not {was}")));
        for cells in both.chunk_by(|a, b| (a.effective_date, &a.stored_as) == (b.effective_date, &b.stored_as)) {
            compare([then.before, self.before], cells, "has changed", &mut news)?;
            if let Some((old, new)) = then.after.zip(self.after) {
                compare([old, new], cells, "would come out otherwise", &mut news)?;
            }
        }
        Ok(news)
    }
}

/// `cells` are of one model and date.
fn compare(snapshots: [&Snapshot; 2], cells: &[&Touched], how: &str, news: &mut Vec<String>) -> Result<()> {
    let read = |snapshot: &Snapshot| -> Result<BTreeMap<Entity, Cell>> {
        Ok(snapshot.cell_day(&cells[0].stored_as, cells[0].effective_date)?.cells()?.into_iter().collect())
    };
    let stored = [read(snapshots[0])?, read(snapshots[1])?];
    let records: Vec<_> = cells.iter().map(|cell| stored.each_ref().map(|side| side.get(&cell.entity_id))).collect();
    let pairs: Vec<_> = records.iter().map(|pair| pair.map(|record| record?.built.as_deref())).collect();
    for ((cell, [old, new]), rows) in
        cells.iter().zip(records).zip(stored_diffs(snapshots.map(Snapshot::store), &pairs)?)
    {
        let [old, new] = [old, new].map(|record| record.and_then(|record| record.failure.as_deref()));
        let failure =
            (old != new).then(|| new.map_or("it no longer fails".into(), |failure| format!("it fails, as {failure}")));
        news.extend(failure.or_else(|| example(rows)).map(|example| cell.told(format_args!("{how}: {example}"))));
    }
    Ok(())
}

fn example(mut rows: Vec<RowDiff>) -> Option<String> {
    let others = keep_telling_rows(&mut rows, 1);
    let others = if others > 0 { format!(", and {}", counted(others, "more row")) } else { String::new() };
    Some(format!("{}{others}", rows.first()?))
}
