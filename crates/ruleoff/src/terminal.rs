//! Messages, progress bars and small tables.

use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use comfy_table::{CellAlignment, Table, presets};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use ruleoff_api::{Progress, printable};

/// Writes a message to standard error.
pub fn tell(message: impl AsRef<str>) {
    clear_progress();
    writeln!(std::io::stderr(), "{}", printable(message.as_ref())).ok();
}

static BAR: LazyLock<ProgressBar> = LazyLock::new(|| {
    let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent:>3}%, {eta} left");
    ProgressBar::hidden().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
});

/// The bar shows only on a terminal, and only once a task has proved long.
pub fn show_progress(progress: Progress) {
    const PATIENCE: Duration = Duration::from_millis(250);
    match progress {
        Progress::Begun { task, total } => {
            clear_progress();
            BAR.reset();
            BAR.set_length(total);
            BAR.set_prefix(task);
        }
        Progress::Advanced { by } => {
            if BAR.is_hidden() && !BAR.is_finished() && BAR.elapsed() > PATIENCE {
                BAR.set_draw_target(ProgressDrawTarget::stderr());
            }
            BAR.inc(by);
        }
    }
}

/// Before anything else is written.
pub fn clear_progress() {
    if !BAR.is_hidden() {
        BAR.finish_and_clear();
        BAR.set_draw_target(ProgressDrawTarget::hidden());
    }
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
