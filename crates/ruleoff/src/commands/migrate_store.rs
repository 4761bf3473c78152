use ruleoff_api::Result;
use ruleoff_schema::{StoreLocation, counted};

use crate::context::Context;
use crate::terminal::megabytes;

pub fn run(context: &Context) -> Result<()> {
    let moved = context.project()?.migrate_store()?;
    let location = StoreLocation::of_project(&context.folder)?;
    let left = match (&location.catalog, &location.files) {
        (Some(_), Some(_)) => "store/ is",
        (Some(_), None) => "store/catalog.sqlite is",
        (None, _) => "store/files is",
    };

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
