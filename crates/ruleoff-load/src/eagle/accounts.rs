//! A record may name its entity by another party's account, which `entity_identifiers` translates. The entity is part of
//! the batch key, so it is found while the file is read.

use std::sync::Arc;

use hashbrown::HashMap;
use ruleoff_column::{Column, Rows};
use ruleoff_schema::{Date, DateRange, ENTITY_ID, Type, listed};
use ruleoff_store::{Snapshot, Timeline, TimelineSpec};

use super::record::repetitions;
use crate::apply::previewed;
use crate::load::Load;
use crate::read::Element;
use crate::report::{Refusal, Reject};

pub(crate) const TABLE: &str = "entity_identifiers";
pub(super) const CROSS_REFERENCES: &str = "entityXrefs/";

/// Gives the table as the load leaves it, and `None` while that is being found out. Most loads never call it.
pub(crate) type Source<'m> = &'m (dyn Fn() -> Result<Option<Arc<Timeline>>, Refusal> + Sync);

impl Load<'_> {
    /// Reads the files once more, since an account may be defined after the records that use it.
    pub fn accounts(&self, snapshot: &Snapshot) -> crate::Result<Arc<Timeline>> {
        let Some(table) = self.project.built_in_table(TABLE) else {
            return Ok(Timeline::of_day(&Column::all_null(Type::Text, 0), Rows::default(), Date::ALWAYS).into());
        };
        let files = self.files.iter().filter(|file| !file.is_frtb());
        let deliveries = files.filter_map(|file| self.read(file, &|| Ok(None)).ok()).flat_map(|read| read.deliveries);
        let rows = previewed(snapshot, table, deliveries.filter(|delivery| delivery.table.name == TABLE).collect())?;
        let spec =
            TimelineSpec::new(table, self.project.source_rule(TABLE, None), vec![ENTITY_ID.into()], DateRange::ALL);
        Ok(Timeline::of_rows(table, &spec, rows)?.into())
    }
}

pub(super) enum Named {
    /// The record's `entityId`, or its batch key, says.
    Directly,
    ByAccount(String),
    Badly(Box<Reject>),
}

pub(super) struct Accounts<'m> {
    source: Source<'m>,
    /// By type, account and date.
    found: HashMap<(String, String, Date), Option<String>>,
}

/// Each with its type.
fn accounts(element: &Element) -> Vec<(&str, &str)> {
    let own = element.get("xrefAccountId").map(|id| (element.get("xrefAccountIdType").unwrap_or_default(), id));
    let others = repetitions(element, CROSS_REFERENCES).into_iter().filter_map(|fields| {
        let field = |end| fields.iter().find(|(name, _)| name.ends_with(end)).map(|&(_, value)| value);
        Some((field("/xrefAccountIdType").unwrap_or_default(), field("/xrefAccountId").filter(|id| !id.is_empty())?))
    });
    own.into_iter().chain(others).collect()
}

impl<'m> Accounts<'m> {
    pub fn new(source: Source<'m>) -> Accounts<'m> {
        Accounts { source, found: HashMap::new() }
    }

    /// As in Eagle, a known account counts before the record's `entityId`.
    pub fn entity(&mut self, element: &Element, date: impl FnOnce() -> Date) -> Result<Named, Refusal> {
        let accounts = accounts(element);
        let Some(&(first_kind, first)) = accounts.first() else { return Ok(Named::Directly) };
        let (Some(timeline), date) = ((self.source)()?, date()) else { return Ok(Named::Directly) };
        let order = element.get("entityBattingOrder").unwrap_or_default();
        let mut named = Vec::new();
        for (kind, id) in accounts {
            let entity = self.found.entry((kind.to_uppercase(), id.into(), date)).or_insert_with_key(|(kind, ..)| {
                let span = timeline.span_of_parts([Some(kind.as_str()), Some(id)], date)?;
                let entity = timeline.rows().get(ENTITY_ID)?.text(span as usize);
                entity.filter(|_| timeline.dispute(ENTITY_ID, span).is_none()).map(String::from)
            });
            let rank = order.split(',').position(|ranked| ranked.trim().eq_ignore_ascii_case(kind));
            named.extend(entity.clone().map(|entity| (rank.unwrap_or(usize::MAX), entity)));
        }
        named.sort();
        named.dedup();
        Ok(match &named[..] {
            [(rank, one), (next, other), ..] if rank == next => Named::Badly(
                Reject::new(
                    format!("its accounts are those of {}", listed([one, other])),
                    "correct one of them, or rank their types in entityBattingOrder",
                )
                .into(),
            ),
            [(_, entity), ..] => Named::ByAccount(entity.clone()),
            [] if element.get("entityId").is_some() => Named::Directly,
            [] => Named::Badly(
                Reject::new(
                    format!("is no one entity's account of the type `{first_kind}`"),
                    format!("load the genericEntity that has it, or a row of {TABLE}, first or with this file"),
                )
                .in_cell("xrefAccountId", Some(first))
                .into(),
            ),
        })
    }
}
