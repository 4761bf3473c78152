//! Finds keys of a reference table. It reads only their own columns, from the latest rows back, and stops when it has enough.

use std::collections::BTreeMap;

use ruleoff_column::Heading;
use ruleoff_schema::{DateRange, ENTITY_ID, Right};
use ruleoff_store::chunks_of;
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::Result;
use crate::handle::{Ruleoff, View};
use crate::timeline::{reference_table, value};

const NAME: &str = "name";
const MOST_KEYS: usize = 200;
const ROWS_AT_A_TIME: usize = 1 << 17;

#[derive(Serialize, ToSchema)]
pub struct FoundKeys {
    /// Up to 200, in order. One whose rows were all taken back is among them.
    pub keys: Vec<FoundKey>,
    pub has_more: bool,
}

#[derive(Serialize, ToSchema)]
pub struct FoundKey {
    pub key: Vec<String>,
    /// One that it has had.
    pub name: Option<String>,
}

impl Ruleoff {
    /// Those that have `text` in them or in their name, in any case.
    pub fn find_keys(&self, table: &str, text: &str) -> Result<FoundKeys> {
        let View { mart, snapshot, visibility } = self.view(Right::Sql)?;
        let (table, text) = (reference_table(&mart.project, table)?, text.to_lowercase());
        let mut headings = Heading::of_table(table);
        headings.retain(|heading| table.key.contains(&heading.name) || [NAME, ENTITY_ID].contains(&&*heading.name));
        let is_hidden = |entity: Option<String>| {
            let has_owners = visibility.is_limited() && table.column(ENTITY_ID).is_some();
            has_owners && !entity.is_some_and(|entity| visibility.shows_entity(&entity))
        };
        let (mut segments, mut found) = (snapshot.segments(&table.name, DateRange::ALL)?, BTreeMap::new());
        segments.reverse();
        for chunk in chunks_of(&segments, ROWS_AT_A_TIME, |segment| segment.rows.len as usize) {
            let rows = snapshot.store().read_segments(chunk, &headings)?;
            let distinct = rows.sort_keys(headings.iter().map(|heading| &heading.name)).groups().first_rows;
            for row in distinct.iter().map(|&row| row as usize) {
                let key: Option<Vec<String>> = table.key.iter().map(|part| value(&rows, row, part)).collect();
                let Some(key) = key.filter(|_| !is_hidden(value(&rows, row, ENTITY_ID))) else { continue };
                let name = value(&rows, row, NAME);
                if key.iter().chain(&name).any(|words| words.to_lowercase().contains(&text)) {
                    let known: &mut Option<String> = found.entry(key).or_default();
                    *known = known.take().or(name);
                }
            }
            if found.len() > MOST_KEYS {
                break;
            }
        }
        let has_more = found.len() > MOST_KEYS;
        Ok(FoundKeys {
            keys: found.into_iter().take(MOST_KEYS).map(|(key, name)| FoundKey { key, name }).collect(),
            has_more,
        })
    }
}
