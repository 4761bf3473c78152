//! What a caller asks of a load.

use std::path::PathBuf;
use std::sync::Arc;

use ruleoff_schema::{Layout, Mode};

use crate::source::Source;

#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// Files, folders and archives of them, and addresses on S3 and of PostgreSQL.
    pub paths: Vec<PathBuf>,
    /// Data that is not in files. It is loaded after them, and its name chooses its table or feed as a file's does.
    pub sources: Vec<Arc<dyn Source>>,
    /// Where the files lie for the moment. It is left out of their names.
    pub staged_in: Option<PathBuf>,
    /// What is asked of each database among the paths.
    pub query: Option<String>,
    /// Where the feeds' copybooks are.
    pub project_folder: PathBuf,
    pub table: Option<String>,
    pub feed: Option<String>,
    pub mode: Option<Mode>,
    /// Constants by column, over what a file or feed says.
    pub set: Vec<(String, String)>,
    /// Over what a feed says.
    pub layout: Layout,
    /// Report every error, and not just each rejected batch's first.
    pub all_errors: bool,
    /// Let a complete list end more than half of the keys, and a base currency change under stored amounts.
    pub force: bool,
    /// The files are parts of one delivery, so one key may stand in several. It is for the feed of an extension.
    pub parts: bool,
    pub dry_run: bool,
    /// For the record.
    pub reason: Option<String>,
}

impl LoadOptions {
    /// One of `set`.
    pub fn parse_constant(text: &str) -> std::result::Result<(String, String), String> {
        let (column, value) = text.split_once('=').ok_or("write COLUMN=VALUE")?;
        Ok((column.trim().to_lowercase(), value.into()))
    }
}
