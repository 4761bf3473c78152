use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use ruleoff_schema::CommitId;

use crate::{Result, Snapshot, Store};

/// A point in the store's history.
#[derive(Clone, Copy, Debug)]
pub enum Known {
    Commit(CommitId),
    Time(DateTime<Utc>),
}

impl std::str::FromStr for Known {
    type Err = String;

    /// A time without a zone is in UTC, as `log` shows it, and a date means the end of that day.
    fn from_str(text: &str) -> std::result::Result<Known, String> {
        let plain = text.trim_end_matches(" UTC").replace(' ', "T");
        let naive = ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M"]
            .iter()
            .find_map(|form| NaiveDateTime::parse_from_str(&plain, form).ok());
        let end_of_day = || NaiveDate::parse_from_str(text, "%Y-%m-%d").ok()?.and_hms_micro_opt(23, 59, 59, 999_999);
        let time = DateTime::parse_from_rfc3339(text)
            .map(|time| time.to_utc())
            .ok()
            .or(naive.or_else(end_of_day).map(|time| time.and_utc()));
        let commit = text.parse().ok().map(|id| Known::Commit(CommitId(id)));
        commit
            .or(time.map(Known::Time))
            .ok_or_else(|| "give a commit's number, or a time such as 2024-02-01T17:00:00Z".into())
    }
}

impl Store {
    pub fn as_known(&self, known: Known) -> Result<Snapshot> {
        let time = match known {
            Known::Commit(commit) => return self.at(commit),
            Known::Time(time) => time,
        };
        let head = self.head()?;
        let before = head.commits(CommitId::NONE)?.into_iter().take_while(|commit| commit.committed_at <= time).last();
        self.at(before.map_or(CommitId::NONE, |commit| commit.id))
    }
}
