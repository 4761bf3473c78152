//! Models, compiled: their expressions, and for each field what it reads. Nothing here touches data.

mod audience;
mod compile;
mod compiled;
mod definition;
mod implied;
mod lookups;
mod mart;
mod names;
mod needs;
mod origin;
mod query;
mod reads;
mod referrers;
mod relation;

#[cfg(test)]
pub(crate) mod tests;

pub(crate) use audience::Audience;
pub(crate) use compiled::Reclass;
pub use compiled::{CHECK, CompiledCheck, CompiledModel};
pub(crate) use definition::entity_rules;
pub(crate) use lookups::{CompiledLookup, FX, FX_NAME, SELF};
pub use mart::Mart;
pub(crate) use names::Slot;
pub(crate) use needs::{Needs, Parts};
pub(crate) use origin::{
    ATTRIBUTE_DATE, EARLIER_CURRENCY, EARLIER_RATE, ENTRY_TYPE, EVENT_DATE, INCEPTION_DATE, IS_HELD, MEMBER_RATE,
    MEMBER_SHARE, Origin, WHOLE_TABLE,
};
pub(crate) use query::{CompiledInput, Method, Plan, Whose};
pub(crate) use reads::leading;
pub use reads::outline;
pub(crate) use referrers::Referrer;
pub(crate) use relation::{BASE_CURRENCY, CALENDAR, COMPOSITE_MEMBERS, ENTITIES, ENTITY_TABLES, OWN_EVENTS, Relation};
