use std::time::Duration;

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use croner::Cron;

use crate::Located;
use crate::document::{Keys, Node, Result};

#[derive(Clone, Debug)]
pub struct Job {
    pub trigger: Trigger,
    /// Each is the words of a `ruleoff` command.
    pub steps: Vec<Located<Vec<String>>>,
    /// A program and its arguments.
    pub on_failure: Vec<String>,
    /// How long a file must stay as it is, or no load come, before the job starts.
    pub quiet: Duration,
}

#[derive(Clone, Debug)]
pub enum Trigger {
    ByHand,
    Cron(Box<Schedule>),
    /// A load has left cells stale.
    Change,
    /// Files have come to this folder.
    Files(String),
}

#[derive(Clone, Debug)]
pub struct Schedule {
    cron: Cron,
    zone: Tz,
}

impl Schedule {
    /// Such as `At 22:30, on Monday and Friday (America/New_York)`.
    pub fn in_words(&self) -> String {
        format!("{} ({})", self.cron.describe().trim_end_matches('.'), self.zone)
    }

    pub fn next_after(&self, time: DateTime<Utc>) -> Option<DateTime<Utc>> {
        self.cron.find_next_occurrence(&time.with_timezone(&self.zone), false).ok().map(|next| next.to_utc())
    }

    fn read(node: Node, keys: &Keys) -> Result<Schedule> {
        let hint = "write minute, hour, day, month and weekday, such as \"30 22 * * MON-FRI\"";
        let cron = node.text()?.parse().map_err(|error| node.place().error(format!("{error}")).hint(hint))?;
        let zone = keys.get("timezone", |zone| {
            let name = zone.text()?;
            let unknown = || name.place.error(format!("there is no time zone `{}`", name.value));
            name.parse().map_err(|_| unknown().hint("write one such as America/New_York or UTC"))
        })?;
        let schedule = Schedule { cron, zone: zone.unwrap_or(Tz::UTC) };
        schedule.next_after(DateTime::UNIX_EPOCH).ok_or_else(|| node.place().error("this time never comes"))?;
        Ok(schedule)
    }
}

impl std::fmt::Display for Trigger {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Trigger::ByHand => write!(f, "by hand"),
            Trigger::Cron(schedule) => write!(f, "at {} in {}", schedule.cron.as_str(), schedule.zone),
            Trigger::Change => write!(f, "when a load leaves cells stale"),
            Trigger::Files(folder) => write!(f, "when files come to {folder}"),
        }
    }
}

impl Job {
    pub(super) fn read(section: Node) -> Result<Job> {
        let keys = section.keys(&["on", "cron", "timezone", "folder", "quiet_seconds", "steps", "on_failure"])?;
        let on_files = keys.get("on", |node| node.choice(&[("change", false), ("files", true)]))?;
        let (trigger, own_keys): (_, &[&str]) = match (on_files, keys.node("cron")) {
            (Some(_), Some(cron)) => return Err(cron.place().error("a job has either `on` or `cron`")),
            (Some(true), _) => {
                (Trigger::Files(keys.require("folder", Node::text)?.value), &["folder", "quiet_seconds"])
            }
            (Some(false), _) => (Trigger::Change, &["quiet_seconds"]),
            (None, Some(cron)) => (Trigger::Cron(Schedule::read(cron, &keys)?.into()), &["timezone"]),
            (None, None) => (Trigger::ByHand, &[]),
        };
        for key in ["timezone", "folder", "quiet_seconds"].into_iter().filter(|key| !own_keys.contains(key)) {
            if let Some(node) = keys.node(key) {
                return Err(node.place().error(format!("`{key}` means nothing to a job that runs {trigger}")));
            }
        }
        let steps: Vec<_> = keys.require("steps", |node| node.items().into_iter().map(read_step).collect())?;
        let first = steps.first().ok_or_else(|| section.place().error("the job has no steps"))?;
        if on_files == Some(true) && first[0] != "load" {
            return Err(first.place.error("the first step of a job on files is `load`, which is given each file"));
        }
        let texts = |node: Node| node.items().into_iter().map(|item| Ok(item.text()?.value)).collect();
        let usual_quiet = if on_files == Some(true) { 5 } else { 2 };
        let quiet = keys.get("quiet_seconds", |node| node.number_of("seconds"))?.unwrap_or(usual_quiet);
        let on_failure = keys.or_default("on_failure", texts)?;
        Ok(Job { trigger, steps, on_failure, quiet: Duration::from_secs(quiet.into()) })
    }
}

fn read_step(node: Node) -> Result<Located<Vec<String>>> {
    let Located { value, place } = node.text()?;
    match shlex::split(&value).filter(|words| !words.is_empty()) {
        Some(words) => Ok(Located { value: words, place }),
        None => Err(place.error("a step is a command without `ruleoff`, such as \"build --no-details\"")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs_after(cron: &str, start: &str) -> Vec<String> {
        let schedule = Schedule { cron: cron.parse().unwrap(), zone: Tz::America__New_York };
        let times = std::iter::successors(Some(start.parse().unwrap()), |&time| schedule.next_after(time));
        times.skip(1).take(3).map(|time| time.format("%a %d %H:%M").to_string()).collect()
    }

    #[test]
    fn a_schedule_keeps_local_time_when_the_clocks_change() {
        // New York went from UTC-5 to UTC-4 on Sunday 10 March 2024.
        assert_eq!(
            runs_after("30 22 * * MON-FRI", "2024-03-08T12:00:00Z"),
            ["Sat 09 03:30", "Tue 12 02:30", "Wed 13 02:30"]
        );
    }

    #[test]
    fn a_time_that_the_clocks_skip_or_repeat_runs_once() {
        assert_eq!(runs_after("30 2 * * *", "2024-03-09T00:00:00Z"), ["Sat 09 07:30", "Sun 10 07:00", "Mon 11 06:30"]);
        assert_eq!(runs_after("30 1 * * *", "2024-11-02T00:00:00Z"), ["Sat 02 05:30", "Sun 03 05:30", "Mon 04 06:30"]);
    }
}
