//! A record may name its entity by another party's account, which `entity_identifiers` translates. The entity is part of
//! the batch key, so it is found while the file is read.

use std::sync::Arc;

use hashbrown::HashMap;
use ruleoff_schema::{Date, ENTITY_ID, listed};
use ruleoff_store::Timeline;

use super::record::repetitions;
use crate::format::records::Element;
use crate::report::{Refusal, Reject};

pub(crate) const ACCOUNTS: &str = "entity_identifiers";
pub(super) const CROSS_REFERENCES: &str = "entityXrefs/";

/// Gives the table as the load leaves it, and `None` while that is being found out. Most loads never call it.
pub(crate) type AccountSource<'m> = &'m (dyn Fn() -> Result<Option<Arc<Timeline>>, Refusal> + Sync);

pub(super) enum Named {
    /// The record's `entityId`, or its batch key, says.
    Directly,
    ByAccount(String),
    Badly(Box<Reject>),
}

pub(super) struct Accounts<'m> {
    source: AccountSource<'m>,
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
    pub fn new(source: AccountSource<'m>) -> Accounts<'m> {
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
                    format!("load the genericEntity that has it, or a row of {ACCOUNTS}, first or with this file"),
                )
                .in_cell("xrefAccountId", Some(first))
                .into(),
            ),
        })
    }
}
