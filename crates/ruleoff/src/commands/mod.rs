//! A file per command.

mod approve;
mod backup;
pub mod build;
mod check;
mod close;
mod cluster;
mod compact;
mod completions;
mod demo;
mod diff;
mod drop_field;
mod drop_model;
mod explain;
mod feed;
mod history;
mod init;
mod json_schema;
mod load;
mod log;
mod merge_security;
mod migrate_store;
mod model;
mod pack;
mod plan;
mod publish;
mod purge;
mod reject;
mod rename_field;
mod rename_model;
mod reopen;
mod report;
mod restate;
mod run;
mod serve;
mod sql;
mod status;
mod test;
mod undo;
mod upgrade;
mod user;
pub mod verify;
mod waive;
mod watch;

use clap::Subcommand;
use ruleoff_api::Result;

use crate::context::Context;

pub enum Outcome {
    Done,
    /// Rows were rejected or cells failed, and the command has said which.
    Incomplete,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start a project, with a position-details model, a group model and a fund summary
    Init(init::Args),
    /// Make a project for an invented fund family, and close a month in it
    Demo(demo::Args),
    /// Validate the project's files, without touching data
    Check,
    /// Show what the edits since the last build will do, and store nothing
    Plan(plan::Args),
    /// Run the files in tests/: some rows in, the expected rows out
    Test(test::Args),
    /// Load files and folders, as one commit
    Load(load::Args),
    /// List, show and draft feeds
    #[command(subcommand)]
    Feed(feed::Args),
    /// List and add ready-made models
    #[command(subcommand)]
    Model(model::Args),
    /// Reverse a load, with a new commit
    Undo(undo::Args),
    /// Build every cell that is missing or stale
    Build(build::Args),
    /// Show which cells are fresh, stale, missing, failed and closed, and why
    Status(status::Args),
    /// Query the mart, the warehouse and the system tables
    Sql(sql::Args),
    /// Compute a model on any date without storing it, perhaps over a trial file
    Report(report::Args),
    /// Make the report that goes to the client, as a page or a workbook for each entity
    Pack(pack::Args),
    /// Show how a stored value came about
    Explain(explain::Args),
    /// Show what a rebuild would change, or what changed between two commits
    Diff(diff::Args),
    /// List every version of one cell, with who made it and why
    History(history::Args),
    /// Rule off through a date, so that its numbers no longer move
    Close(close::Args),
    /// Rebuild closed cells, on the record
    Restate(restate::Args),
    /// Accept that closed cells differ from today's data, and failed checks, on the record
    Waive(waive::Args),
    /// Undo a close, from a date on
    Reopen(reopen::Args),
    /// Carry out another author's proposal
    Approve(approve::Args),
    /// End a proposal without carrying it out
    Reject(reject::Args),
    /// Remove a retired field from a model's cells
    DropField(drop_field::Args),
    /// Remove a model and its cells, on the record. Earlier commits still show them
    DropModel(drop_model::Args),
    /// Give a model another name, and keep its cells, closings and waivers
    RenameModel(rename_model::Args),
    /// Give a field another name, and keep its values, closings and waivers
    RenameField(rename_field::Args),
    /// Make one security of two, with a commit that can be undone
    MergeSecurity(merge_security::Args),
    /// Delete the closed dates before one, for good
    Purge(purge::Args),
    /// List the commits, newest first
    Log(log::Args),
    /// Run a job now
    Run(run::Args),
    /// Run the jobs as they fall due
    Watch,
    /// Serve the console, the HTTP API and PostgreSQL clients, and run the jobs
    Serve(serve::Args),
    /// Add, list and change those who may log in to `serve`
    #[command(subcommand)]
    User(user::Args),
    /// Bring a database or a folder of Parquet files level with the mart
    Publish(publish::Args),
    /// Check every file and the catalog against their checksums
    Verify(verify::Args),
    /// Merge small files, and remove those that interrupted commands left. Every version is kept
    Compact,
    /// Copy the project and its store to a new folder, while others may write
    Backup(backup::Args),
    /// Move the project's own store, with all its history, to where [store] in ruleoff.toml says
    MigrateStore,
    /// Bring a store of an earlier format up to date now, as any other command would
    Upgrade,
    /// Start the parts of a Ballista cluster, for `build --cluster`
    Cluster(cluster::Args),
    /// Print a script that completes commands in a shell
    Completions(completions::Args),
    /// Print a JSON Schema, with which an editor completes the project's files
    JsonSchema(json_schema::Args),
}

impl Command {
    /// Whether it may have temporary folders to remove when it is interrupted.
    pub fn may_use_trials(&self) -> bool {
        use Command::*;
        matches!(
            self,
            Verify(_)
                | Diff(_)
                | Report(_)
                | Close(_)
                | Restate(_)
                | Waive(_)
                | Reopen(_)
                | Approve(_)
                | Plan(_)
                | Purge(_)
                | MergeSecurity(_)
        )
    }

    pub fn limits_memory(&self) -> bool {
        matches!(self, Command::Build(build::Args { running, .. }) | Command::Restate(restate::Args { running, .. }) if running.memory.is_some())
    }

    pub fn run(self, context: &Context) -> Result<Outcome> {
        let done = |()| Outcome::Done;
        match self {
            Command::Init(args) => init::run(context, args).map(done),
            Command::Demo(args) => demo::run(context, args).map(done),
            Command::Check => check::run(context).map(done),
            Command::Load(args) => load::run(context, args),
            Command::Feed(args) => feed::run(context, args).map(done),
            Command::Model(args) => model::run(context, args).map(done),
            Command::Report(args) => report::run(context, args),
            Command::Pack(args) => pack::run(context, args).map(done),
            Command::Undo(args) => undo::run(context, args).map(done),
            Command::Build(args) => build::run(context, args),
            Command::Status(args) => status::run(context, args).map(done),
            Command::Sql(args) => sql::run(context, args).map(done),
            Command::Explain(args) => explain::run(context, args).map(done),
            Command::Diff(args) => diff::run(context, args).map(done),
            Command::Close(args) => close::run(context, args),
            Command::Restate(args) => restate::run(context, args),
            Command::Waive(args) => waive::run(context, args),
            Command::Reopen(args) => reopen::run(context, args),
            Command::Approve(args) => approve::run(context, args),
            Command::Reject(args) => reject::run(context, args).map(done),
            Command::History(args) => history::run(context, args).map(done),
            Command::DropField(args) => drop_field::run(context, args),
            Command::DropModel(args) => drop_model::run(context, args),
            Command::RenameModel(args) => rename_model::run(context, args).map(done),
            Command::RenameField(args) => rename_field::run(context, args).map(done),
            Command::MergeSecurity(args) => merge_security::run(context, args).map(done),
            Command::Purge(args) => purge::run(context, args),
            Command::Plan(args) => plan::run(context, args).map(done),
            Command::Test(args) => test::run(context, args),
            Command::Log(args) => log::run(context, args).map(done),
            Command::Run(args) => run::run(context, args),
            Command::Watch => watch::run(context).map(done),
            Command::Serve(args) => serve::run(context, args).map(done),
            Command::User(args) => user::run(context, args).map(done),
            Command::Publish(args) => publish::run(context, args),
            Command::JsonSchema(args) => json_schema::run(context, args).map(done),
            Command::Verify(args) => verify::run(context, args),
            Command::Compact => compact::run(context).map(done),
            Command::Backup(args) => backup::run(context, args),
            Command::MigrateStore => migrate_store::run(context).map(done),
            Command::Upgrade => upgrade::run(context).map(done),
            Command::Cluster(args) => cluster::run(context, args).map(done),
            Command::Completions(args) => completions::run(context, args).map(done),
        }
    }
}
