use clap::CommandFactory;
use clap_complete::Shell;
use ruleoff_api::Result;

use crate::Cli;
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "ruleoff", &mut script);
    context.print(&[String::from_utf8_lossy(&script).into()])
}
