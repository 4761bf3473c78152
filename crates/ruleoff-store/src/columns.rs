//! Every column that a model's cells have ever had. A query can so learn a model's columns without reading its history,
//! and a command which models the store has.

use std::collections::BTreeSet;

use ruleoff_column::Heading;
use ruleoff_schema::{CommitId, DateRange, Type};

use crate::catalog::Shelf;
use crate::{Changes, Result, Snapshot};

/// A model, and a column's name and type.
type Noted = (String, String, Type);

type Columns = Vec<(String, Type)>;

/// Those that no cell of a model had as of a commit. It is saved among the reviews, and is no part of history.
#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Lost {
    through: CommitId,
    columns: Columns,
}

fn lost_of(model: &str) -> String {
    format!("columns lost by {model}")
}

impl Snapshot {
    /// Two writers may note the same one. A model that was dropped starts afresh.
    fn noted_columns(&self) -> Result<Vec<Noted>> {
        let (mut noted, dropped, renamings) = (Vec::new(), self.dropped_models()?, self.renamings()?);
        for entry in self.entries(Shelf::Columns, "", DateRange::ALL)? {
            let stands =
                |(model, ..): &Noted| !dropped.iter().any(|(commit, name)| name == model && *commit > entry.commit);
            for (model, mut name, ty) in postcard::from_bytes::<Vec<Noted>>(&entry.packed)?.into_iter().filter(stands) {
                renamings
                    .iter()
                    .filter(|renaming| renaming.commit > entry.commit)
                    .for_each(|renaming| renaming.rename(&model, &mut name));
                noted.push((model, name, ty));
            }
        }
        Ok(noted)
    }

    /// Each name that cells are kept under, whether or not the project still has such a model.
    pub fn stored_models(&self) -> Result<BTreeSet<String>> {
        Ok(self.noted_columns()?.into_iter().map(|(model, ..)| model).collect())
    }

    /// Each commit that dropped a model, with that model, oldest first.
    pub fn dropped_models(&self) -> Result<Vec<(CommitId, String)>> {
        let entries = self.entries(Shelf::Drops, "", DateRange::ALL)?;
        entries.into_iter().map(|entry| Ok((entry.commit, postcard::from_bytes(&entry.packed)?))).collect()
    }

    /// Those that no commit has had so far, not even one after this snapshot.
    pub(crate) fn new_columns(&self, changes: &Changes) -> Result<Vec<Noted>> {
        if changes.cells.is_empty() {
            return Ok(Vec::new());
        }
        let mut noted = Snapshot::new(self.store().clone(), CommitId(i64::MAX)).noted_columns()?;
        let (known, mut seen) = (noted.len(), hashbrown::HashSet::new());
        for ((model, _), cells) in &changes.cells {
            let layouts = cells.iter().filter_map(|(_, cell)| Some(&cell.built.as_ref()?.layout));
            let distinct = layouts.filter(|&layout| seen.insert((model, std::sync::Arc::as_ptr(layout))));
            for (name, ty) in distinct.flat_map(|layout| layout.columns()) {
                if !noted.iter().any(|other| (&other.0, &other.1, other.2) == (model, &name, ty)) {
                    noted.push((model.clone(), name, ty));
                }
            }
        }
        Ok(noted.split_off(known))
    }

    /// The name and type of each column that one of a model's cells has now, and that is not known.
    pub fn other_columns(&self, model: &str, is_known: impl Fn(&str, Type) -> bool) -> Result<Vec<(String, Type)>> {
        Ok(self.search(&self.noted_columns()?, model, is_known)?.0)
    }

    /// Saves which other columns the cells of each model no longer have, so that no query need look for them again.
    pub fn save_lost_columns<'m>(&self, models: impl IntoIterator<Item = (&'m str, Vec<Heading>)>) -> Result<()> {
        let (noted, mut savings) = (self.noted_columns()?, Vec::new());
        for (model, known) in models {
            let (_, columns) = self.search(&noted, model, |name, ty| known.contains(&Heading::new(name, ty)))?;
            if !columns.is_empty() {
                savings.push((lost_of(model), postcard::to_stdvec(&Lost { through: self.commit(), columns })?));
            }
        }
        self.store().save(savings)
    }

    /// Of the columns that a model has had and that are not known: those that a cell has now, and the rest.
    fn search(
        &self,
        noted: &[Noted],
        model: &str,
        is_known: impl Fn(&str, Type) -> bool,
    ) -> Result<(Columns, Columns)> {
        let unknown = noted.iter().filter(|(of, name, ty)| of == model && !is_known(name, *ty));
        let (mut sought, mut found): (Columns, _) =
            (unknown.map(|(_, name, ty)| (name.clone(), *ty)).collect(), Vec::new());
        if sought.is_empty() {
            return Ok((found, sought));
        }
        let renamed = self.renamings()?.last().map_or(CommitId::NONE, |renaming| renaming.commit);
        let lost = self
            .store()
            .saved::<Lost>(&lost_of(model))?
            .filter(|lost| (renamed..=self.commit()).contains(&lost.through))
            .unwrap_or_default();
        let since = self.dates_written_since(Shelf::Cells, model, lost.through)?;
        let may_have = |date, column: &(String, Type)| {
            since.is_some_and(|since| since.contains(date)) || !lost.columns.contains(column)
        };
        let reach =
            if sought.iter().all(|column| lost.columns.contains(column)) { since } else { Some(DateRange::ALL) };
        for date in reach.map(|dates| self.cell_dates(model, dates)).transpose()?.into_iter().flatten() {
            if sought.iter().any(|column| may_have(date, column)) {
                for column in self.cell_day(model, date)?.columns(|name, ty| !sought.contains(&(name.into(), ty)))? {
                    sought.retain(|other| *other != column);
                    found.extend((!found.contains(&column)).then_some(column));
                }
            }
        }
        Ok((found, sought))
    }
}
