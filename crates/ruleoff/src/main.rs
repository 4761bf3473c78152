//! The `ruleoff` command.

mod commands;
mod context;
mod demo;

mod failure;
mod layout;
mod narrowing;
mod ruled;
mod terminal;
mod trace;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use commands::{Command, Outcome};
use context::Context;

/// As shells report it.
const INTERRUPTED: i32 = 130;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// An investment data warehouse and data mart: exact, versioned, and ruled off.
#[derive(Parser)]
#[command(name = "ruleoff", version, after_help = "New here? `ruleoff demo` makes a project and shows it at work.")]
struct Cli {
    /// The project's folder
    #[arg(short = 'C', value_name = "DIR", global = true, default_value = ".")]
    folder: PathBuf,

    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,

    /// Show each stage of the work and its time, on standard error. RULEOFF_LOG narrows that: ruleoff_mart=debug
    #[arg(long, short, global = true)]
    verbose: bool,

    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    // Expressions are trees, and are walked by recursion. A first thread's stack may be as small as 1 MB.
    let thread = std::thread::Builder::new().name("main".into()).stack_size(64 << 20).spawn(run);
    thread.map_or_else(|_| run(), |thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}

fn run() -> ExitCode {
    let Cli { folder, json, verbose, command } = Cli::parse();
    let context = Context { folder, json, quiet: false, author: None };
    if command.may_use_trials() {
        ruleoff_server::on_interrupt(|| ruleoff_api::discard_trials(|| std::process::exit(INTERRUPTED)));
    }
    let step = trace::start(verbose).and_then(|()| ruleoff_server::join_run(&context.folder));
    match step.and_then(|_step| command.run(&context)) {
        Ok(Outcome::Done) => ExitCode::SUCCESS,
        Ok(Outcome::Incomplete) => ExitCode::FAILURE,
        Err(failure) => failure::report(commands::verify::with_affected(&context, failure), context.json),
    }
}
