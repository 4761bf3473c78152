//! Every column that a model's cells have ever had. A query can so learn a model's columns without reading its history.

use ruleoff_schema::{CommitId, DateRange, Type};

use crate::catalog::Shelf;
use crate::{Changes, Result, Snapshot};

/// A model, and a column's name and type.
type Noted = (String, String, Type);

impl Snapshot {
    /// Two writers may note the same one.
    fn noted_columns(&self) -> Result<Vec<Noted>> {
        let mut noted = Vec::new();
        for entry in self.entries(Shelf::Columns, "", DateRange::ALL)? {
            noted.extend(postcard::from_bytes::<Vec<Noted>>(&entry.packed)?);
        }
        Ok(noted)
    }

    /// Those that no commit has had so far, not even one after this snapshot.
    pub(crate) fn new_columns(&self, changes: &Changes) -> Result<Vec<Noted>> {
        if changes.cells.is_empty() {
            return Ok(Vec::new());
        }
        let mut noted = Snapshot::new(self.store().clone(), CommitId(i64::MAX)).noted_columns()?;
        let (known, mut seen) = (noted.len(), hashbrown::HashSet::new());
        for ((model, _), cells) in &changes.cells {
            let makeups = cells.iter().filter_map(|(_, cell)| Some(&cell.built.as_ref()?.makeup));
            let distinct = makeups.filter(|&makeup| seen.insert((model, std::sync::Arc::as_ptr(makeup))));
            for (name, ty) in distinct.flat_map(|makeup| makeup.columns()) {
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
