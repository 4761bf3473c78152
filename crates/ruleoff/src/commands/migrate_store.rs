use ruleoff_schema::counted;

use crate::context::Context;
use crate::failure::Result;
use crate::terminal::{megabytes, with_progress};

pub fn run(context: &Context) -> Result<()> {
    context.project()?;
    let moved = with_progress("Moving", |watcher| ruleoff_store::migrate(&context.folder, watcher))?;
    context.show(&moved, || match &moved {
        None => vec!["The store has been moved already.".into()],
        Some(moved) => vec![
            format!(
                "Moved all history through commit {}, with {} of {}.",
                moved.commit_id,
                counted(moved.files, "file"),
                megabytes(moved.bytes)
            ),
            "Nothing was deleted from store/. Once `ruleoff verify` passes, what has moved may be.".into(),
        ],
    })
}
