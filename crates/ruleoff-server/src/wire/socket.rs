//! Messages in and out.

use std::task::Poll;

use futures::{SinkExt, StreamExt};
use pgwire::error::ErrorInfo;
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Message};
use pgwire::tokio::server::{MaybeTls, PgWireMessageServerCodec};
use tokio_util::codec::Framed;

use crate::{Error, Kind, Result};

/// As for a request over HTTP.
const MOST_MESSAGE_BYTES: usize = 2 << 20;

pub struct Socket(pub Framed<MaybeTls, PgWireMessageServerCodec<()>>);

fn sqlstate(error: &Error) -> &'static str {
    if error.kind == Kind::Wrong && error.message.starts_with("there is no table") {
        "42P01"
    } else {
        error.kind.sqlstate()
    }
}

/// The protocol ends its strings with a zero byte.
pub fn without_zeros(text: &str) -> String {
    text.replace('\0', "\\0")
}

impl Socket {
    /// `None` when the client has gone.
    pub async fn receive(&mut self) -> Result<Option<Message>> {
        let next = std::future::poll_fn(|context| match self.0.poll_next_unpin(context) {
            Poll::Pending if self.0.read_buffer().len() > MOST_MESSAGE_BYTES => {
                Poll::Ready(Err(Error::new(Kind::TooLarge, "the message is larger than 2 MB")))
            }
            polled => polled.map(|message| message.transpose().map_err(Error::wrong)),
        });
        next.await
    }

    /// It may wait in the buffer until the next flush.
    pub async fn send(&mut self, reply: Reply) -> Result<()> {
        Ok(self.0.feed(reply).await?)
    }

    /// As [`Socket::send`], for whole messages.
    pub async fn send_encoded(&mut self, messages: &[u8]) -> Result<()> {
        self.0.write_buffer_mut().extend_from_slice(messages);
        if self.0.write_buffer().len() > self.0.backpressure_boundary() { self.flush().await } else { Ok(()) }
    }

    pub async fn flush(&mut self) -> Result<()> {
        Ok(self.0.flush().await?)
    }

    pub async fn warn(&mut self, message: String) -> Result<()> {
        self.send(Reply::NoticeResponse(ErrorInfo::new("WARNING".into(), "01000".into(), message).into())).await
    }

    /// After `FATAL`, the connection is closed.
    pub async fn refuse(&mut self, severity: &str, failure: &Error) -> Result<()> {
        let mut error = ErrorInfo::new(severity.into(), sqlstate(failure).into(), without_zeros(&failure.message));
        error.hint = failure.hint.as_deref().map(without_zeros);
        self.send(Reply::ErrorResponse(error.into())).await?;
        self.flush().await
    }
}
