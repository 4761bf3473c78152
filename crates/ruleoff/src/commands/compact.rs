use ruleoff_api::Result;
use ruleoff_schema::counted;

use crate::context::Context;
use crate::terminal::megabytes;

pub fn run(context: &Context) -> Result<()> {
    let done = context.project()?.compact()?;
    context.show(&done, || {
        let mut lines = vec![match done.small_files_before.checked_sub(done.small_files_after) {
            Some(1..) => {
                format!("Merged {} into {}.", counted(done.small_files_before, "small file"), done.small_files_after)
            }
            _ => "There are no small files to merge.".into(),
        }];
        let (strays, size) = (counted(done.strays_removed, "file"), megabytes(done.stray_bytes));
        lines.extend((done.strays_removed > 0).then(|| format!("Removed {strays} of {size} that no commit has.")));
        lines
    })
}
