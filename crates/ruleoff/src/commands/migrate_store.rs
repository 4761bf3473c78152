use ruleoff_schema::{StoreLocation, counted};

use crate::context::Context;
use crate::failure::Result;
use crate::terminal::{megabytes, with_progress};

pub fn run(context: &Context) -> Result<()> {
    context.project()?;
    let location = StoreLocation::of_project(&context.folder)?;
    let left = match (&location.catalog, &location.files) {
        (Some(_), Some(_)) => "store/ is",
        (Some(_), None) => "store/catalog.sqlite is",
        (None, _) => "store/files is",
    };
    let moved = with_progress(|| ruleoff_store::migrate(&context.folder, &Default::default()))?;
    context.show(&moved, || match &moved {
        None => vec!["The store has been moved already.".into()],
        Some(moved) => vec![
            format!(
                "Moved all history through commit {}, with {} of {}.",
                moved.commit_id,
                counted(moved.files, "file"),
                megabytes(moved.bytes)
            ),
            format!("Nothing was deleted. Once `ruleoff verify` passes, {left} no longer needed."),
        ],
    })
}
