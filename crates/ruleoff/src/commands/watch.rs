use ruleoff_api::{Error, Result};

use crate::context::Context;

pub fn run(context: &Context) -> Result<()> {
    let jobs = context.project()?.mart()?.project.team.jobs.clone();
    if jobs.is_empty() {
        return Err(Error::wrong("the project has no jobs").hint("they go under [jobs.NAME] in ruleoff.toml"));
    }
    let triggers: serde_json::Map<_, _> =
        jobs.iter().map(|(name, job)| (name.clone(), job.trigger.to_string().into())).collect();
    let describe = || jobs.iter().map(|(name, job)| format!("{name} runs {}.", job.trigger)).collect();
    ruleoff_server::watch(super::run::site(context)?, || context.show(&triggers, describe))
}
