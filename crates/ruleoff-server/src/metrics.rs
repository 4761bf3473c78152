//! `/metrics`, in Prometheus's text format. Labels are the names of models and jobs, which need no escaping.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ruleoff_api::{Ruleoff, Selection};

use crate::Result;
use crate::server::Server;

#[derive(Default)]
pub(crate) struct Counters {
    queries: AtomicU64,
    failed_queries: AtomicU64,
    query_micros: AtomicU64,
    failed_logins: AtomicU64,
}

impl Counters {
    pub fn count_query(&self, time: Duration, has_failed: bool) {
        self.queries.fetch_add(1, Relaxed);
        self.failed_queries.fetch_add(has_failed.into(), Relaxed);
        self.query_micros.fetch_add(time.as_micros() as u64, Relaxed);
    }

    pub fn count_failed_login(&self) {
        self.failed_logins.fetch_add(1, Relaxed);
    }
}

pub(crate) fn text(server: &Server, caller: &Ruleoff) -> Result<String> {
    let (counters, store, mut text) = (&server.counters, &server.site.store, String::new());
    let mut add = |name: &str, help: &str, samples: Vec<(String, f64)>| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        text += &format!("# HELP ruleoff_{name} {help}\n# TYPE ruleoff_{name} {kind}\n");
        text.extend(samples.iter().map(|(labels, value)| format!("ruleoff_{name}{labels} {value}\n")));
    };
    let one = |value: f64| vec![(String::new(), value)];
    let read = |counter: &AtomicU64| counter.load(Relaxed) as f64;
    add("queries_total", "Queries over both protocols.", one(read(&counters.queries)));
    add("failed_queries_total", "Those that ended in an error.", one(read(&counters.failed_queries)));
    add("query_seconds_total", "Time spent on queries.", one(read(&counters.query_micros) / 1e6));
    add("failed_logins_total", "Wrong names, passwords and tokens.", one(read(&counters.failed_logins)));

    let status = caller.status(Selection::all())?;
    add("commit", "The latest commit.", one(status.commit_id.0 as f64));
    let cells = status.models.iter().flat_map(|of| {
        let counts = [
            ("fresh", of.fresh),
            ("stale", of.stale),
            ("missing", of.missing),
            ("failed", of.failed),
            ("waived", of.waived),
        ];
        counts.map(|(state, cells)| (format!("{{model=\"{}\",state=\"{state}\"}}", of.model), cells as f64))
    });
    add("cells", "Cells by model and state.", cells.collect());

    let (mut counts, mut successes) = (BTreeMap::new(), BTreeMap::new());
    for run in store.runs()? {
        let Some(end) = run.finished_at else { continue };
        *counts.entry(format!("{{job=\"{}\",state=\"{}\"}}", run.job, run.state)).or_default() += 1.0;
        successes
            .extend((run.state == "succeeded").then(|| (format!("{{job=\"{}\"}}", run.job), end.timestamp() as f64)));
    }
    add("runs_total", "Runs of jobs that have ended.", counts.into_iter().collect());
    add("last_success_seconds", "When a job last succeeded, in Unix time.", successes.into_iter().collect());
    Ok(text)
}
