//! Feeds. The built-in ones are there outside a project too, so these need no handle.

use std::collections::BTreeMap;
use std::path::Path;

use ruleoff_schema::{Feed, Layout, Project, SETTINGS};

use crate::error::Result;

fn project_in(folder: &Path) -> Result<Project> {
    Ok(if folder.join(SETTINGS).exists() { Project::open(folder) } else { Project::from_files(Default::default()) }?)
}

/// By name: the built-in feeds, and those of the project in `folder`, if there is one.
pub fn feeds(folder: &Path) -> Result<BTreeMap<String, Feed>> {
    Ok(project_in(folder)?.feeds)
}

/// A first feed for a file, with the columns that were recognised and the rest as comments.
pub fn draft_feed(folder: &Path, file: &Path, table: Option<&str>, layout: &Layout) -> Result<String> {
    Ok(ruleoff_load::draft_feed(&project_in(folder)?, file, table, layout)?)
}
