use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;

use ruleoff_api::{Cluster, Error, Result};

use super::serve::address;
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Allow an address beyond loopback. Ballista has no logins and no encryption, so the network must keep others out
    #[arg(long, global = true)]
    beyond_loopback: bool,

    #[command(subcommand)]
    part: Part,
}

#[derive(clap::Subcommand)]
enum Part {
    /// Start a scheduler, which hands the portions of builds to executors
    Scheduler {
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:50050", value_parser = address)]
        listen: SocketAddr,
    },
    /// Start an executor, which builds portions. It needs the store's credentials in its environment
    Executor {
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:50050", value_parser = address)]
        scheduler: SocketAddr,

        /// This machine's address, at which the others reach it. It picks free ports
        #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
        listen: IpAddr,

        /// How many portions to build at once; by default, one for each core
        #[arg(long, short, value_name = "N")]
        jobs: Option<NonZeroUsize>,
    },
}

pub fn run(context: &Context, Args { beyond_loopback, part }: Args) -> Result<()> {
    let own = match part {
        Part::Scheduler { listen } => listen.ip(),
        Part::Executor { listen, .. } => listen,
    };
    if !own.is_loopback() && !beyond_loopback {
        let refusal =
            Error::wrong(format!("{own} is beyond loopback, and whoever reaches it can read and write the store"));
        return Err(refusal.hint("give --beyond-loopback once the network keeps all others out"));
    }
    start(context, part)
}

#[cfg(feature = "cluster")]
fn start(context: &Context, part: Part) -> Result<()> {
    match part {
        Part::Scheduler { listen } => {
            let listener = std::net::TcpListener::bind(listen).map_err(Error::cannot(format!("listen on {listen}")))?;
            let address = listener.local_addr()?;
            context.show(&serde_json::json!({ "scheduler": address }), || {
                vec![format!("The scheduler listens on {address}")]
            })?;
            ruleoff_cluster::scheduler(listener).map_err(Error::cannot("run the scheduler"))
        }
        Part::Executor { scheduler, listen, jobs } => {
            let jobs = jobs.map_or_else(ruleoff_api::all_cores, usize::from);
            crate::terminal::tell(format!(
                "Working for the scheduler at {scheduler}, on {}",
                ruleoff_schema::counted(jobs, "core")
            ));
            ruleoff_cluster::executor(scheduler, listen, jobs)
                .map_err(Error::cannot(format!("work for the scheduler at {scheduler}")))
        }
    }
}

#[cfg(feature = "cluster")]
pub fn at(context: &Context, scheduler: String) -> Result<Cluster> {
    let dispatch = move |portions: Vec<Vec<u8>>| ruleoff_cluster::dispatch(&scheduler, &portions);
    Ok(Cluster { project_folder: std::path::absolute(&context.folder)?, dispatch: std::sync::Arc::new(dispatch) })
}

#[cfg(not(feature = "cluster"))]
fn start(_: &Context, _: Part) -> Result<()> {
    Err(left_out())
}

#[cfg(not(feature = "cluster"))]
pub fn at(_: &Context, _: String) -> Result<Cluster> {
    Err(left_out())
}

#[cfg(not(feature = "cluster"))]
fn left_out() -> Error {
    Error::wrong("this Ruleoff was compiled without Ballista").hint("install it with --features cluster")
}
