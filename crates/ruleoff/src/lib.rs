//! The commands: their words, and how their results are told. A terminal runs them through [`main`], and a program that has
//! Ruleoff within it, such as Python, through a [`Host`]. So both have the same commands and flags.

mod commands;
mod context;
mod demo;
mod failure;
mod host;
mod layout;
mod narrowing;
mod ruled;
mod terminal;
mod trace;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use clap::{FromArgMatches, Parser};

use commands::{Command, Outcome};
use context::Context;
pub use host::{Heard, Host};
pub use ruleoff_server::Program;

/// As shells report it.
const INTERRUPTED: i32 = 130;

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

impl Cli {
    /// For words that were not typed in a shell. The error has no lines on usage.
    fn read(grammar: clap::Command, words: impl IntoIterator<Item = OsString>) -> Result<Cli, String> {
        let matches = grammar.no_binary_name(true).try_get_matches_from(words);
        let brief = |error: clap::Error| {
            error.to_string().split("\n\n").next().unwrap_or_default().trim_start_matches("error: ").into()
        };
        matches.and_then(|matches| Cli::from_arg_matches(&matches)).map_err(brief)
    }
}

/// For a thread that runs a command. Expressions are trees, and are walked by recursion.
pub fn deep_thread() -> std::thread::Builder {
    std::thread::Builder::new().name("main".into()).stack_size(64 << 20)
}

/// Runs a command as all that this process does, and gives its exit code. `program` starts another such process, where
/// this one's executable does not.
pub fn main(program: Option<Program>, words: Vec<OsString>) -> u8 {
    let run = || run(program.clone(), &words);
    let code = std::thread::scope(|scope| match deep_thread().spawn_scoped(scope, run) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(_) => run(),
    });
    std::io::stdout().flush().ok();
    code
}

fn run(program: Option<Program>, words: &[OsString]) -> u8 {
    let Cli { folder, json, verbose, command } = Cli::parse_from([OsString::from("ruleoff")].iter().chain(words));
    let context = Context { folder, json, program, ..Context::default() };
    if command.limits_memory() {
        free_memory_promptly(&context, words);
    }
    if command.may_use_trials() {
        ruleoff_server::on_interrupt(|| ruleoff_api::discard_trials(|| std::process::exit(INTERRUPTED)));
    }
    let step = trace::start(verbose).and_then(|()| ruleoff_server::join_run(&context.folder));
    match step.and_then(|_step| command.run(&context)) {
        Ok(Outcome::Done) => 0,
        Ok(Outcome::Incomplete) => 1,
        Err(failure) => failure::report(&context, commands::verify::with_affected(&context, failure)),
    }
}

/// The allocator keeps freed memory for a second, which is quicker, and can double the peak. It reads its settings only
/// as a process starts, so the process starts again. If that fails, it goes on as it is.
#[cfg_attr(not(unix), expect(unused_variables))]
fn free_memory_promptly(context: &Context, words: &[OsString]) {
    #[cfg(unix)]
    if let (None, Ok(program)) = (std::env::var_os("MIMALLOC_PURGE_DELAY"), context.program()) {
        drop(std::os::unix::process::CommandExt::exec(program.command().args(words).env("MIMALLOC_PURGE_DELAY", "10")));
    }
}
