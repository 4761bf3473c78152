//! Whose each account is, and when.

use ruleoff_column::Heading;
use ruleoff_schema::{DateRange, ENTITY_ID, Project};

use crate::error::Result;
use crate::history::{Segment, Timeline, TimelineSpec};
use crate::snapshot::Snapshot;

pub const ACCOUNTS: &str = "accounts";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AccountSpan {
    pub account: String,
    pub fund: String,
    pub dates: DateRange,
    pub sends: Option<String>,
    /// Why `fund` cannot be relied on.
    pub dispute: Option<String>,
}

impl Snapshot {
    /// As they are once the `pending` rows of the table have been committed.
    pub fn accounts(&self, project: &Project, pending: &[Segment]) -> Result<Vec<AccountSpan>> {
        let Some(table) = project.built_in_table(ACCOUNTS) else { return Ok(Vec::new()) };
        if pending.is_empty() && self.segments(ACCOUNTS, DateRange::ALL)?.is_empty() {
            return Ok(Vec::new());
        }
        let columns = table.column_names().map(String::from).collect();
        let spec = TimelineSpec::new(table, project.source_rule(ACCOUNTS, None), columns, DateRange::ALL);
        let timeline =
            Timeline::of_rows(table, &spec, self.reference_rows_after(table, &Heading::of_table(table), pending)?)?;
        let span = |row: usize| {
            let text = |name: &str| timeline.rows().get(name)?.text(row).map(String::from);
            let dispute = timeline.dispute(ENTITY_ID, row as u32).map(String::from);
            let fund = text(ENTITY_ID).or(dispute.as_ref().map(|_| String::new()))?;
            Some(AccountSpan {
                account: text("account_id")?,
                fund,
                dates: timeline.span(row as u32),
                sends: text("sends"),
                dispute,
            })
        };
        Ok((0..timeline.rows().len()).filter_map(span).collect())
    }
}
