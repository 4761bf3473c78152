//! All that bears on the close of one date, for each entity at once.

use std::collections::BTreeSet;

use chrono::{Datelike, Weekday};
use ruleoff_mart::{Audit, Selection, Signature, Standings, Survey};
use ruleoff_schema::{CommitId, Date, Right};
use ruleoff_store::ProposalId;
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::Result;
use crate::grid::dates_shown;
use crate::handle::{Ruleoff, View};

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct MonthEnd {
    pub commit_id: CommitId,
    /// Null while there are no cells.
    pub date: Option<Date>,
    /// The last date with cells in each month, oldest first.
    pub month_ends: Vec<Date>,
    #[serde(flatten)]
    pub standings: Standings,
    /// Those that are open, whatever their dates.
    pub proposals: Vec<OpenProposal>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct OpenProposal {
    pub proposal_id: ProposalId,
    pub command: String,
    pub summary: String,
    /// None means all.
    pub entities: BTreeSet<String>,
    pub made: Signature,
}

fn month_of(date: Date) -> (i32, u32) {
    (date.naive().year(), date.naive().month())
}

/// The latest month that is over, or else the only one.
fn latest_whole(month_ends: &[Date]) -> Option<Date> {
    let (&last, earlier) = month_ends.split_last()?;
    let mut rest = (1..).map(|days| last.plus(days)).take_while(|&day| month_of(day) == month_of(last));
    let is_over = rest.all(|day| matches!(day.naive().weekday(), Weekday::Sat | Weekday::Sun));
    Some(earlier.last().copied().filter(|_| !is_over).unwrap_or(last))
}

impl Ruleoff {
    /// How each entity stands for a close through a date. By default that is the end of the latest whole month.
    pub fn month_end(&self, date: Option<Date>) -> Result<MonthEnd> {
        let View { mart, snapshot, visibility } = self.view(Right::Status)?;
        let (survey, audit) =
            (Survey::new(&mart, snapshot.clone())?, Audit::new(mart.clone(), snapshot.clone(), visibility.clone()));
        let dates = dates_shown(&mart, &survey, &visibility, &visibility.narrow(&mart, Selection::all())?)?;
        let months = dates.chunk_by(|&a, &b| month_of(a) == month_of(b));
        let month_ends: Vec<Date> = months.filter_map(|month| month.last().copied()).collect();
        let mut proposals = Vec::new();
        for proposal in audit.proposals()?.into_iter().filter(|proposal| proposal.decision.is_none()) {
            proposals.push(OpenProposal {
                proposal_id: proposal.id,
                made: Signature::clone(&*audit.signature(proposal.commit)?),
                command: proposal.proposed.command,
                summary: proposal.proposed.summary,
                entities: proposal.proposed.entities,
            });
        }
        let date = date.or_else(|| latest_whole(&month_ends));
        let standings = match date {
            None => Standings::default(),
            Some(date) => {
                let before = |dates: &[Date]| dates.iter().copied().rfind(|&earlier| earlier < date);
                let earlier = before(&dates).into_iter().chain(before(&month_ends)).collect();
                ruleoff_mart::standings(&survey, &visibility, date, &earlier)?
            }
        };
        Ok(MonthEnd { commit_id: snapshot.commit(), date, month_ends, standings, proposals })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_is_over_on_its_last_weekday() {
        let latest = |dates: &[&str]| {
            latest_whole(&Vec::from_iter(dates.iter().map(|date| date.parse().unwrap()))).map(|date| date.to_string())
        };
        assert_eq!(latest(&["2024-02-29", "2024-03-28"]).unwrap(), "2024-02-29");
        assert_eq!(latest(&["2024-02-29", "2024-03-29"]).unwrap(), "2024-03-29");
        assert_eq!(latest(&["2024-03-05"]).unwrap(), "2024-03-05");
        assert_eq!(latest(&[]), None);
    }
}
