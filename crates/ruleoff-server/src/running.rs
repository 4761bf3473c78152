//! A query at work, under its time limit. Dropping it stops the query.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use futures::StreamExt;
use ruleoff_query::{Batches, QueryError, Stop};
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use crate::server::Server;
use crate::{Error, Kind, Result};

pub(crate) struct Running {
    pub schema: SchemaRef,
    /// An empty batch, the result's, and then `None`. If it closes before that, the query has broken down.
    batches: mpsc::Receiver<ruleoff_query::Result<Option<RecordBatch>>>,
    /// Aborting ends a task that is waiting, and the flag one that is at work.
    task: AbortHandle,
    stop: Stop,
    server: Arc<Server>,
    limit: Duration,
    /// Time spent waiting for the client does not count.
    spent: Duration,
    has_failed: bool,
}

impl Running {
    pub async fn start<Planning: Future<Output = ruleoff_query::Result<Batches>> + Send + 'static>(
        server: &Arc<Server>,
        limit: Duration,
        plan: impl FnOnce(Stop) -> Planning,
    ) -> Result<Running> {
        let ((sender, batches), stop) = (mpsc::channel(1), Stop::default());
        let planning = plan(stop.clone());
        let task = server.engine.spawn(async move {
            let mut batches = match planning.await {
                Ok(batches) => batches,
                Err(error) => return sender.send(Err(error)).await.ok(),
            };
            sender.send(Ok(Some(RecordBatch::new_empty(batches.schema())))).await.ok()?;
            while let Some(batch) = batches.next().await {
                sender.send(batch.map(Some).map_err(QueryError::from)).await.ok()?;
            }
            sender.send(Ok(None)).await.ok()
        });
        let (schema, task, server) = (Schema::empty().into(), task.abort_handle(), server.clone());
        let mut running =
            Running { schema, batches, task, stop, server, limit, spent: Duration::ZERO, has_failed: false };
        running.schema = running.next().await?.map_or(running.schema.clone(), |empty| empty.schema());
        Ok(running)
    }

    /// Counts work on the result, such as writing it out.
    pub fn charge(&mut self, time: Duration) {
        self.spent += time;
    }

    /// Not to be called after `None` or an error.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let start = Instant::now();
        let received = tokio::time::timeout(self.limit.saturating_sub(self.spent), self.batches.recv()).await;
        self.spent += start.elapsed();
        let next = match received.ok().filter(|_| self.spent < self.limit) {
            Some(Some(batch)) => batch.map_err(Error::from),
            Some(None) => Err(Error::new(Kind::Broken, "the query ended in a fault of Ruleoff's")),
            None => Err(Error::new(Kind::Stopped, format!("the query ran past its limit of {:?}", self.limit))
                .hint("narrow it by entity and date, or raise the limit: `query_seconds` under [serve], or a client's own `statement_timeout`")),
        };
        self.has_failed = next.is_err();
        if self.has_failed {
            self.stop.raise();
        }
        next
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop.raise();
        self.task.abort();
        self.server.counters.count_query(self.spent, self.has_failed);
    }
}
