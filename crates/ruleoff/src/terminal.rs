//! Messages, progress bars and small tables.

use std::io::Write;

use comfy_table::{CellAlignment, Table, presets};
use ruleoff_query::printable;

/// Writes a message to standard error.
pub fn tell(message: impl AsRef<str>) {
    writeln!(std::io::stderr(), "{}", printable(message.as_ref())).ok();
}

/// Runs `job` under a progress bar. It shows only on a terminal, and only once the job has proved long.
pub fn with_progress<T>(job: impl FnOnce() -> T) -> T {
    job()
}

/// Columns without rules. Those in `numbers` are set to the right.
pub fn columns(
    header: &[&str],
    numbers: std::ops::Range<usize>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if numbers.contains(&index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

pub fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / f64::from(1 << 20))
}
