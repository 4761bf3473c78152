use std::collections::{BTreeMap, BTreeSet};

use super::{Models, model_names};
use crate::Located;
use crate::document::{Node, Result};

/// A command that a server's user may be allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Right {
    Sql,
    Status,
    Diff,
    Explain,
    Load,
    Undo,
    Build,
    Close,
    Restate,
    Waive,
    Reopen,
    Run,
}

const RIGHTS: [(&str, Right); 12] = [
    ("sql", Right::Sql),
    ("status", Right::Status),
    ("diff", Right::Diff),
    ("explain", Right::Explain),
    ("load", Right::Load),
    ("undo", Right::Undo),
    ("build", Right::Build),
    ("close", Right::Close),
    ("restate", Right::Restate),
    ("waive", Right::Waive),
    ("reopen", Right::Reopen),
    ("run", Right::Run),
];

impl Right {
    pub fn name(self) -> &'static str {
        RIGHTS[self as usize].0
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Role {
    pub rights: BTreeSet<Right>,
    /// `None` is all of them.
    pub entities: Option<BTreeSet<String>>,
    /// Models that it may read although their cells draw on other entities.
    pub shared_models: Vec<String>,
}

impl Role {
    pub const ADMIN: &str = "admin";

    pub(super) fn built_in() -> BTreeMap<String, Role> {
        let role = |last| Role {
            rights: RIGHTS.into_iter().map(|(_, right)| right).filter(|&right| right <= last).collect(),
            ..Role::default()
        };
        [(Role::ADMIN.into(), role(Right::Run)), ("reader".into(), role(Right::Explain))].into()
    }

    pub(super) fn read(name: &Located<String>, section: Node, models: &Models) -> Result<Role> {
        if Role::built_in().contains_key(&name.value) {
            return Err(name
                .place
                .error(format!("the role `{}` is built in", name.value))
                .hint("give yours another name"));
        }
        let keys = section.keys(&["commands", "entities", "shared_models"])?;
        Ok(Role {
            rights: keys
                .require("commands", |node| node.items().into_iter().map(|item| item.choice(&RIGHTS)).collect())?,
            entities: keys.get("entities", |node| Ok(node.names()?.into_iter().map(|name| name.value).collect()))?,
            shared_models: keys.or_default("shared_models", |node| model_names(node, models))?,
        })
    }
}
