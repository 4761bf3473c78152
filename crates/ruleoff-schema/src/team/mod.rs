//! The sections of `ruleoff.toml` that run a project for a team. None of them bears on a number.

mod approval;
mod job;
mod limits;
mod role;
mod target;

use std::collections::BTreeMap;

pub use approval::Approval;
pub use job::{Job, Schedule, Trigger};
pub use limits::{Limits, parse_size};
pub use role::{Right, Role};
pub use target::Target;

use crate::document::{Keys, Node, Result};
use crate::{Located, Model, suggestion};

#[derive(Clone, Debug, Default)]
pub struct Team {
    pub jobs: BTreeMap<String, Job>,
    /// With the built-in ones.
    pub roles: BTreeMap<String, Role>,
    pub targets: BTreeMap<String, Target>,
    pub limits: Limits,
    pub approval: Approval,
}

type Models = BTreeMap<String, Model>;

impl Team {
    pub(crate) const KEYS: [&str; 5] = ["approval", "jobs", "roles", "publish", "serve"];

    pub(crate) fn read(keys: &Keys, models: &Models) -> Result<Team> {
        let mut roles = Role::built_in();
        roles.extend(named(keys, "roles", |name, node| Role::read(name, node, models))?);
        Ok(Team {
            jobs: named(keys, "jobs", |_, node| Job::read(node))?,
            roles,
            targets: named(keys, "publish", |_, node| Target::read(node, models))?,
            limits: keys.or_default("serve", Limits::read)?,
            approval: keys.or_default("approval", Approval::read)?,
        })
    }
}

/// These names become those of files and parts of URLs.
fn named<T>(
    keys: &Keys,
    section: &str,
    read: impl Fn(&Located<String>, Node) -> Result<T>,
) -> Result<BTreeMap<String, T>> {
    let entry = |(name, node): (Located<String>, Node)| {
        if !(1..=64).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
            let error = name.place.error(format!("`{}` cannot be used as a name", name.value));
            return Err(error.hint("use up to 64 letters, digits, underscores and hyphens"));
        }
        Ok((name.value.clone(), read(&name, node)?))
    };
    keys.or_default(section, Node::entries)?.into_iter().map(entry).collect()
}

fn model_names(node: Node, models: &Models) -> Result<Vec<String>> {
    let known = |name: Located<String>| match models.contains_key(&name.value) {
        true => Ok(name.value),
        false => Err(name
            .place
            .error(format!("there is no model `{}`", name.value))
            .hint(suggestion(&name, models.keys().map(String::as_str)))),
    };
    node.names()?.into_iter().map(known).collect()
}
