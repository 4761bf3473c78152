//! Messages, progress bars and small tables.

use std::io::Write;
use std::time::Duration;

use comfy_table::{CellAlignment, Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use ruleoff_query::printable;
use ruleoff_schema::{Progress, Watcher};

/// Writes a message to standard error.
pub fn tell(message: impl AsRef<str>) {
    writeln!(std::io::stderr(), "{}", printable(message.as_ref())).ok();
}

/// Runs `job` under a progress bar. It shows only on a terminal, and only once the job has proved long.
pub fn with_progress<T>(verb: &str, job: impl FnOnce(Watcher) -> T) -> T {
    const PATIENCE: Duration = Duration::from_millis(250);
    let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent:>3}%, {eta} left")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::hidden().with_style(style).with_prefix(verb.to_string());
    let result = job(&|progress| match progress {
        Progress::Begun { total } => bar.update(|state| {
            state.set_len(total);
            state.set_pos(0);
        }),
        Progress::Advanced { by } => {
            if bar.is_hidden() && bar.elapsed() > PATIENCE {
                bar.set_draw_target(indicatif::ProgressDrawTarget::stderr());
            }
            bar.inc(by);
        }
    });
    bar.finish_and_clear();
    result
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
