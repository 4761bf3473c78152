use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::UInt32Type;
use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use datafusion::error::Result;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::TryStreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};

use crate::plan::{self, Codec};
use crate::processes::{MOST_MESSAGE_BYTES, runtime};

/// For the scheduler to answer, and for it to have an executor.
const PATIENCE: Duration = Duration::from_secs(10);
/// Ballista runs a lost executor's tasks again, but not once the job has ended and its answers are yet to be fetched.
const TRIES: usize = 3;

/// Runs portions of a build, and gives their answers in order.
pub fn dispatch(scheduler: &str, portions: &[Vec<u8>]) -> std::result::Result<Vec<Vec<u8>>, String> {
    let tries = async {
        let mut tries = 1..TRIES;
        loop {
            wait_for_executor(scheduler).await?;
            match run(scheduler, portions).await {
                Err(_) if tries.next().is_some() => sleep(Duration::from_secs(1)).await,
                ran => return ran.map_err(|error| error.message().into_owned()),
            }
        }
    };
    let ran = runtime().map_err(|error| error.to_string()).and_then(|runtime| runtime.block_on(tries));
    ran.map_err(|why| format!("cannot build on the scheduler at {scheduler}: {why}"))
}

/// The scheduler's `/readyz` says whether it has one. Without, a job would wait for ever.
async fn wait_for_executor(scheduler: &str) -> std::result::Result<(), String> {
    let is_ready = async || -> std::io::Result<bool> {
        let (mut stream, mut status) = (tokio::net::TcpStream::connect(scheduler).await?, [0; 12]);
        stream.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").await?;
        stream.read_exact(&mut status).await.map(|_| status.ends_with(b"200"))
    };
    let mut has_answered = false;
    let waiting = async {
        while !is_ready().await.map_err(|error| format!("{error}; is `ruleoff cluster scheduler` running there?"))? {
            has_answered = true;
            sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    };
    let waited = timeout(PATIENCE, waiting).await;
    waited.map_err(|_| {
        if has_answered { "it has no executor; start `ruleoff cluster executor`" } else { "it does not answer" }
    })?
}

async fn run(scheduler: &str, portions: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
    let config = SessionConfig::new_with_ballista()
        .with_ballista_job_name("ruleoff build")
        .with_ballista_grpc_client_max_message_size(MOST_MESSAGE_BYTES as usize)
        .set_str("ballista.planner.adaptive.enabled", "false")
        .set_str("ballista.scheduler.max_partitions_per_task", "1");
    let (url, own, session) =
        (format!("http://{scheduler}"), config.ballista_config(), uuid::Uuid::new_v4().to_string());
    let batches =
        execute_physical_plan::<PhysicalPlanNode>(url, &own, plan::of(portions)?, &Codec::default(), session, config)
            .await?;
    let mut answers = vec![Vec::new(); portions.len()];
    for batch in batches.try_collect::<Vec<RecordBatch>>().await? {
        for (&place, answer) in
            batch.column(0).as_primitive::<UInt32Type>().values().iter().zip(batch.column(1).as_binary::<i32>())
        {
            answers.get_mut(place as usize).into_iter().for_each(|slot| *slot = answer.unwrap_or_default().into());
        }
    }
    Ok(answers)
}
