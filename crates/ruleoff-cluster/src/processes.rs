//! Ballista's scheduler and executor, with our codec. Each runs until it is stopped.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;

use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::runtime::{Builder, Runtime};

use crate::plan::Codec;

/// Each portion carries the project's files, and each answer the records of its cells.
pub(crate) const MOST_MESSAGE_BYTES: u32 = 1 << 30;
/// An executor that misses five heartbeats is taken for lost. Ballista's own defaults would wait three minutes.
const HEARTBEAT_SECONDS: u64 = 2;

pub(crate) fn runtime() -> io::Result<Runtime> {
    Builder::new_multi_thread().enable_all().build()
}

pub fn scheduler(listener: TcpListener) -> io::Result<()> {
    let address = listener.local_addr()?;
    let config = Arc::new(SchedulerConfig {
        bind_host: address.ip().to_string(),
        external_host: host(address.ip()),
        bind_port: address.port(),
        task_distribution: TaskDistributionPolicy::RoundRobin,
        executor_timeout_seconds: 5 * HEARTBEAT_SECONDS,
        expire_dead_executor_interval_seconds: 1,
        no_executors_grace_period_seconds: 10 * HEARTBEAT_SECONDS,
        grpc_server_max_decoding_message_size: MOST_MESSAGE_BYTES,
        grpc_server_max_encoding_message_size: MOST_MESSAGE_BYTES,
        grpc_client_max_message_size: MOST_MESSAGE_BYTES,
        override_physical_codec: Some(Arc::new(Codec::default())),
        ..SchedulerConfig::default()
    });
    listener.set_nonblocking(true)?;
    let serve = async {
        let cluster = BallistaCluster::new_from_config(&config).await?;
        let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, config).await?;
        start_grpc_service_with_listener(tokio::net::TcpListener::from_std(listener)?, scheduler).await
    };
    runtime()?.block_on(serve).map_err(io::Error::other)
}

/// As it stands before a port.
fn host(ip: IpAddr) -> String {
    if ip.is_ipv6() { format!("[{ip}]") } else { ip.to_string() }
}

/// It listens on two free ports of `own`, at which the scheduler and the coordinator reach it.
pub fn executor(scheduler: SocketAddr, own: IpAddr, cores: usize) -> io::Result<()> {
    let probes = [TcpListener::bind((own, 0))?, TcpListener::bind((own, 0))?];
    let [port, grpc_port] = probes.map(|probe| probe.local_addr().map(|address| address.port()));
    let folder = tempfile::Builder::new().prefix("ruleoff-executor-").tempdir()?;
    let config = ExecutorProcessConfig {
        bind_host: host(own),
        external_host: Some(host(own)),
        port: port?,
        grpc_port: grpc_port?,
        scheduler_host: host(scheduler.ip()),
        scheduler_port: scheduler.port(),
        vcores: cores,
        work_dir: Some(folder.path().to_string_lossy().into()),
        executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
        grpc_max_decoding_message_size: MOST_MESSAGE_BYTES,
        grpc_max_encoding_message_size: MOST_MESSAGE_BYTES,
        override_physical_codec: Some(Arc::new(Codec::default())),
        ..ExecutorProcessConfig::default()
    };
    // It may be started together with its scheduler. Ballista's own time limit on connecting never runs out.
    let mut tries = 1..50;
    while let Err(error) = std::net::TcpStream::connect_timeout(&scheduler, std::time::Duration::from_secs(10)) {
        tries.next().filter(|_| error.kind() == io::ErrorKind::ConnectionRefused).ok_or(error)?;
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    runtime()?.block_on(start_executor_process(config.into())).map_err(io::Error::other)
}
