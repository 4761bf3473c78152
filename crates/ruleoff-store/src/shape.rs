//! Keeps an edit of a table's file from changing what its stored data means.

use ruleoff_schema::{Kind, Table, Type};
use serde::{Deserialize, Serialize};

use crate::{Result, StoreError};

/// The kind and key of a table that holds data, and every column that was ever stored in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shape {
    kind: Kind,
    key: Vec<String>,
    columns: Vec<(String, Type)>,
}

impl Shape {
    /// The shape once `table` has been written to.
    pub fn after_writing(table: &Table, before: Option<&Shape>) -> Shape {
        let mut columns: Vec<_> = table.columns.iter().map(|column| (column.name.clone(), column.ty)).collect();
        columns.extend(
            before.iter().flat_map(|shape| &shape.columns).filter(|(name, _)| table.column(name).is_none()).cloned(),
        );
        Shape { kind: table.kind, key: table.key.clone(), columns }
    }

    /// Columns may come and go, and numbers may widen. Nothing else may change.
    pub fn admits(&self, table: &Table) -> Result<()> {
        let narrowed = |(name, ty): &(String, Type)| {
            let declared = table.column(name).filter(|column| !column.ty.holds(*ty))?;
            Some(format!("its column `{name}` cannot change from {ty} to {}", declared.ty))
        };
        let change = if self.kind != table.kind {
            Some(format!("its kind must stay `{}`", self.kind))
        } else if self.key != table.key {
            Some(format!("its key must stay [{}]", self.key.join(", ")))
        } else {
            self.columns.iter().find_map(narrowed)
        };
        change.map_or(Ok(()), |change| Err(StoreError::Reshaped { table: table.name.clone(), change }))
    }
}
