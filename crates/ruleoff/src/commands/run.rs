use std::sync::Arc;

use clap::CommandFactory;
use ruleoff_api::Result;
use ruleoff_schema::{Project, Trigger, suggestion};
use ruleoff_server::Site;

use super::{Command, Outcome, load};
use crate::Cli;
use crate::context::Context;
use crate::terminal::tell;

#[derive(clap::Args)]
pub struct Args {
    /// A job under [jobs] in ruleoff.toml
    job: String,
}

/// Finds a slip in a step now, and not at half past ten at night.
pub fn check_steps(project: &Project) -> Result<()> {
    let team = &project.team;
    for (job, (index, step)) in
        team.jobs.values().flat_map(|job| job.steps.iter().enumerate().map(move |step| (job, step)))
    {
        let is_given_a_file = index == 0 && matches!(job.trigger, Trigger::Files(_));
        let file = ["--", "FILE"].into_iter().filter(|_| is_given_a_file);
        let call = Cli::read(Cli::command(), step.iter().map(String::as_str).chain(file).map(Into::into));
        let fault = |message: &str| step.place.error(message);
        return Err(match call.map(|call| call.command) {
            Err(message) => fault(&message),
            Ok(Command::Approve(_) | Command::Reject(_)) => {
                fault("a job cannot approve or reject a proposal: a person must")
            }
            Ok(Command::Run(_) | Command::Watch | Command::Serve(_) | Command::User(_) | Command::Cluster(_)) => {
                fault("this command cannot be a step of a job")
            }
            Ok(Command::Load(load)) if is_given_a_file && !load.suits_a_drop_folder() => {
                fault("this `load` is given each file, and takes no path, --tsr or --dry-run")
            }
            Ok(Command::Load(load::Args { feed: Some(feed), .. })) if !project.feeds.contains_key(&feed) => {
                fault(&format!("there is no feed `{feed}`"))
                    .hint(suggestion(&feed, project.feeds.keys().map(String::as_str)))
            }
            Ok(Command::Load(load::Args { table: Some(table), .. })) if !project.tables.contains_key(&table) => {
                fault(&format!("there is no table `{table}`"))
                    .hint(suggestion(&table, project.tables.keys().map(String::as_str)))
            }
            Ok(Command::Publish(publish)) if !team.targets.contains_key(&publish.name) => {
                fault(&format!("there is no target `{}`", publish.name))
                    .hint(suggestion(&publish.name, team.targets.keys().map(String::as_str)))
            }
            Ok(_) => continue,
        }
        .into());
    }
    Ok(())
}

pub fn site(context: &Context) -> Result<Arc<Site>> {
    Site::open(&context.folder, context.program()?, tell, check_steps)
}

pub fn run(context: &Context, args: Args) -> Result<Outcome> {
    let report = ruleoff_server::run_job(&*site(context)?, &args.job, context.project()?.author())?;
    report.steps.iter().filter(|step| !step.messages.is_empty()).for_each(|step| context.tell(&step.messages));
    context.show(&report, || {
        let steps = report.steps.iter().map(|step| {
            let file = step.file.as_ref().map(|file| format!(" {file}")).unwrap_or_default();
            format!("{}{file}: {}", step.command, if step.exit_code == Some(0) { "done" } else { "failed" })
        });
        let outcome = if report.succeeded { "succeeded" } else { "failed" };
        steps.chain([format!("Run {} of {} {outcome}: {}.", report.run_id, report.job, report.message)]).collect()
    })?;
    Ok(if report.succeeded { Outcome::Done } else { Outcome::Incomplete })
}
