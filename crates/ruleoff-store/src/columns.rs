//! Every column that a model's cells have ever had. A query can so learn a model's columns without reading its history,
//! and a command which models the store has.

use std::collections::BTreeSet;

use ruleoff_schema::{CommitId, DateRange, Type};

use crate::catalog::Shelf;
use crate::{Changes, Result, Snapshot};

/// A model, and a column's name and type.
type Noted = (String, String, Type);

impl Snapshot {
    /// Two writers may note the same one. A model that was dropped starts afresh.
    fn noted_columns(&self) -> Result<Vec<Noted>> {
        let (mut noted, dropped) = (Vec::new(), self.dropped_models()?);
        for entry in self.entries(Shelf::Columns, "", DateRange::ALL)? {
            let stands =
                |(model, ..): &Noted| !dropped.iter().any(|(commit, name)| name == model && *commit > entry.commit);
            noted.extend(postcard::from_bytes::<Vec<Noted>>(&entry.packed)?.into_iter().filter(stands));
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
        let (mut sought, mut found) = (self.noted_columns()?, Vec::new());
        sought.retain(|(of, name, ty)| of == model && !is_known(name, *ty));
        let dates = if sought.is_empty() { Vec::new() } else { self.cell_dates(model, DateRange::ALL)? };
        let mut dates = dates.into_iter();
        while let Some(date) = dates.next().filter(|_| !sought.is_empty()) {
            let is_idle = |name: &str, ty| !sought.iter().any(|other| other.1 == name && other.2 == ty);
            for column in self.cell_day(model, date)?.columns(is_idle)? {
                sought.retain(|(_, name, ty)| (name, *ty) != (&column.0, column.1));
                found.extend((!found.contains(&column)).then_some(column));
            }
        }
        Ok(found)
    }
}
