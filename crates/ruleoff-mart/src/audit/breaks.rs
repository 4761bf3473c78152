//! The rows that fail a check, with the values that it read.

use ruleoff_schema::Date;

use super::Audit;
use crate::error::Result;
use crate::explain::Tracer;
use crate::frame::Entity;
use crate::model::CompiledModel;
use crate::row_keys::{all_rows, failing_rows, key_headings, read_by};
use crate::stale::Assessed;

pub struct Break<'m> {
    pub model: &'m str,
    pub check: &'m str,
    pub blocks_close: bool,
    pub entity: Entity,
    pub date: Date,
    pub key: String,
    /// Such as `ours = 100, theirs = 90`.
    pub values: Option<String>,
    pub waived: bool,
}

fn told(values: impl Iterator<Item = (String, Option<String>)>) -> String {
    values
        .map(|(name, value)| format!("{name} = {}", value.as_deref().unwrap_or("null")))
        .collect::<Vec<_>>()
        .join(", ")
}

impl Audit {
    pub fn breaks<'m>(&self, cells: &[(&'m CompiledModel, Date, Assessed)]) -> Result<Vec<Break<'m>>> {
        let (tracer, mut found) = (Tracer::new(&self.head, self.mart.extension, "", Date::ALWAYS), Vec::new());
        for &(model, date, ref cell) in cells {
            let Some(built) = cell.built().filter(|built| !built.failed_checks.is_empty()) else { continue };
            let rows = all_rows(self.head.store(), built)?;
            for check in &model.checks {
                let Some(failed) = built.failed_checks.iter().find(|failed| failed.field == check.field) else {
                    continue;
                };
                let failing = failing_rows(model, check, &key_headings(built), &rows);
                let definitions = built.layout.field(&check.field).zip(model.field(&check.field));
                let is_current =
                    definitions.is_some_and(|(stored, (_, field))| stored.stamp.definition == field.definition);
                let values: Vec<String> = match read_by(model, check).filter(|_| is_current) {
                    Some(fields) => {
                        let value = |row, name: &String| {
                            (
                                name.clone(),
                                rows.entry(name).and_then(|(heading, column)| column.spelled(row, heading.ty)),
                            )
                        };
                        failing
                            .iter()
                            .map(|&(row, _)| told(fields.iter().map(|field| value(row, &field.name))))
                            .collect()
                    }
                    // What the cell does not store may be another entity's.
                    None if !self.visibility.shows_reasons(&model.name) => Vec::new(),
                    None => {
                        let places: Vec<usize> = failing.iter().map(|&(row, _)| row).collect();
                        let named = tracer.moved_to(&cell.entity, date).named_values(
                            &model.stored_as,
                            built,
                            &check.field,
                            &places,
                        )?;
                        named
                            .into_iter()
                            .map(|steps| told(steps.into_iter().map(|step| (step.name, step.value))))
                            .collect()
                    }
                };
                let mut values = values.into_iter();
                found.extend(failing.into_iter().map(|(_, row)| Break {
                    model: &model.name,
                    check: &check.name,
                    blocks_close: check.blocks_close,
                    entity: cell.entity.clone(),
                    date,
                    values: values.next(),
                    waived: failed.waived || failed.waived_rows.iter().any(|waived| waived.key == row.key),
                    key: row.key,
                }));
            }
        }
        Ok(found)
    }
}
