//! `[approval]`: the commands that need a second author.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Right;
use crate::document::{self, Node, Result};
use crate::{ProjectFile, SETTINGS};

const COMMANDS: [(&str, Right); 4] =
    [("close", Right::Close), ("restate", Right::Restate), ("waive", Right::Waive), ("reopen", Right::Reopen)];

#[derive(Clone, Debug, Default)]
pub struct Approval(pub BTreeSet<Right>);

impl Approval {
    /// Of the text of a `ruleoff.toml`, whatever else is wrong with that.
    pub fn of_settings(text: &str) -> Result<Approval> {
        document::read(&Arc::new(ProjectFile { path: SETTINGS.into(), text: text.into() }), |document| {
            let section = document.entries()?.into_iter().find(|(key, _)| key.value == "approval");
            section.map_or(Ok(Approval::default()), |(_, section)| Approval::read(section))
        })
    }

    pub(super) fn read(section: Node) -> Result<Approval> {
        let commands = |node: Node| node.items().into_iter().map(|item| item.choice(&COMMANDS)).collect();
        section.keys(&["commands"])?.require("commands", commands).map(Approval)
    }
}
