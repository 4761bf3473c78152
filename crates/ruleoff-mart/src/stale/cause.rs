//! Why a cell is not fresh. A reason is data, and is put into words only when it is shown.

use std::fmt;
use std::sync::Arc;

use ruleoff_expr::Failure;
use ruleoff_schema::{CommitId, Date, counted, listed};

use super::{State, shown_source};
use crate::frame::Entity;
use crate::model::Parts;

/// One reason why some parts of a cell are stale.
#[derive(Debug)]
pub(crate) struct Cause {
    pub reason: Reason,
    pub parts: Parts,
    /// The loads or builds that brought it about.
    pub commits: Vec<CommitId>,
    /// No data has changed, but the rules by which the store reads it have.
    pub is_by_upgrade: bool,
}

#[derive(Debug)]
pub(crate) enum Reason {
    RowsGone,
    NoBatch {
        table: String,
    },
    /// No cell can be built, for this fault.
    Unusable(Arc<str>),
    OtherSource {
        new: Arc<str>,
        old: Arc<str>,
    },
    /// `section` is that of the settings by which its table derives columns.
    RowsDefinedAnew {
        section: Option<&'static str>,
    },
    LookupDefinedAnew(String),
    Fields(Vec<String>, FieldState),
    /// Of the base rows. With no name they are a query's.
    RowsCameOrWent {
        from: Option<String>,
    },
    ColumnChanged {
        from: Option<String>,
        column: String,
    },
    /// The batch that it read cannot be compared, as its file is damaged.
    Resent {
        from: String,
        damage: String,
    },
    ParentsRows(String),
    /// The first value that a lookup now finds otherwise, and for how many keys it does.
    LookedUp {
        first: String,
        keys: usize,
    },
    WouldFail(Failure),
    /// It is made of a cell that is not fresh. Whether it changes too shows once that is rebuilt. With no place, that cell
    /// is its parent.
    Upstream {
        model: String,
        place: Option<(Entity, Date)>,
        state: State,
        why: Option<String>,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum FieldState {
    NotBuilt,
    DefinedAnew,
    Overtaken,
}

impl Cause {
    pub(super) fn new(parts: Parts, reason: Reason, commits: impl IntoIterator<Item = CommitId>) -> Arc<Cause> {
        Arc::new(Cause { reason, parts, commits: commits.into_iter().collect(), is_by_upgrade: false })
    }

    pub(super) fn of_upgrade(parts: Parts, reason: Reason, upgrade: CommitId) -> Arc<Cause> {
        Arc::new(Cause { reason, parts, commits: vec![upgrade], is_by_upgrade: true })
    }

    pub fn is_upstream(&self) -> bool {
        matches!(self.reason, Reason::Upstream { .. })
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (&self.reason, self.is_by_upgrade) {
            (Reason::Unusable(fault), true) => write!(f, "{fault}; it fails so"),
            (Reason::OtherSource { new, old }, true) => {
                write!(f, "{} supplies it in place of {}", shown_source(new), shown_source(old))
            }
            (reason, _) => reason.fmt(f),
        }?;
        if self.is_by_upgrade {
            f.write_str(", by a new rule that came with the store's upgrade")?;
        }
        match self.commits.len() {
            // The other cell's own reason names them.
            _ if self.is_upstream() => Ok(()),
            0 => Ok(()),
            1 => write!(f, " in commit {}", self.commits[0]),
            _ => write!(f, " in commits {}", listed(&self.commits)),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Reason::RowsGone => f.write_str("its base rows are gone"),
            Reason::NoBatch { table } => write!(f, "no batch of {table} has come"),
            Reason::Unusable(fault) => f.write_str(fault),
            Reason::OtherSource { new, old } => match [new, old].map(|source| shown_source(source)) {
                [new, old] if new == old => f.write_str("a source rule for its members' rows has changed"),
                [new, old] => write!(f, "{new} now supplies it, in place of {old}, with the batch stored"),
            },
            Reason::RowsDefinedAnew { section } => {
                let settings = section.map(|section| format!(", or [{section}] in ruleoff.toml,")).unwrap_or_default();
                write!(f, "the model's `from`, `where` or `group_by`{settings} has changed")
            }
            Reason::LookupDefinedAnew(lookup) => write!(f, "lookup `{lookup}` is new or has changed"),
            Reason::Fields(names, state) => {
                let state = match state {
                    FieldState::NotBuilt => "not built yet",
                    FieldState::DefinedAnew => "defined anew",
                    FieldState::Overtaken => "older than a field that it is computed from",
                };
                match listed(names.iter().map(|name| format!("`{name}`"))) {
                    name if names.len() == 1 => write!(f, "field {name} is {state}"),
                    names => write!(f, "fields {names} are each {state}"),
                }
            }
            Reason::RowsCameOrWent { from } => {
                write!(f, "rows of {} came or went", from.as_deref().unwrap_or("the query"))
            }
            Reason::ColumnChanged { from: Some(from), column } => write!(f, "{from}.{column} changed"),
            Reason::ColumnChanged { from: None, column } => write!(f, "the query's {column} changed"),
            Reason::Resent { from, damage } => write!(f, "{from} was sent again, and {damage}"),
            Reason::ParentsRows(parent) => write!(f, "the rows of {parent} changed"),
            Reason::LookedUp { first, keys: 0 | 1 } => write!(f, "{first} changed"),
            Reason::LookedUp { first, keys } => write!(f, "{first} and {} changed", counted(keys - 1, "other key")),
            Reason::WouldFail(failure) => write!(f, "it would now fail: {failure}"),
            Reason::Upstream { model, place, state, why } => {
                match place {
                    Some((entity, date)) => write!(f, "it reads {model} for {entity} on {date}, which is {state}"),
                    None => write!(f, "it is built from {model}, which is {state}"),
                }?;
                why.iter().try_for_each(|why| write!(f, ": {why}"))
            }
        }
    }
}
