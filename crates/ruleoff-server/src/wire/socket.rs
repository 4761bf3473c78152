//! Messages in and out.

use std::task::Poll;

use bytes::BytesMut;
use futures::{SinkExt, StreamExt};
use pgwire::error::ErrorInfo;
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Message};
use pgwire::tokio::server::{MaybeTls, PgWireMessageServerCodec};
use tokio::io::AsyncReadExt;
use tokio_util::codec::{Decoder, Framed};

use super::encoding::ClientEncoding;
use crate::{Error, Kind, Result};

/// As for a request over HTTP.
const MOST_MESSAGE_BYTES: usize = 2 << 20;

pub struct Socket(pub Framed<MaybeTls, PgWireMessageServerCodec<()>>, pub ClientEncoding);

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

fn too_large() -> Error {
    Error::new(Kind::TooLarge, "the query or its parameters are larger than 2 MB")
        .hint("send less at a time, such as a shorter list of ids")
}

impl Socket {
    /// `None` when the client has gone.
    pub async fn receive(&mut self) -> Result<Option<Message>> {
        let next = std::future::poll_fn(|context| match self.0.poll_next_unpin(context) {
            Poll::Pending if self.0.read_buffer().len() > MOST_MESSAGE_BYTES => Poll::Ready(Err(too_large())),
            polled => polled.map(|message| message.transpose().map_err(Error::wrong)),
        });
        next.await
    }

    /// After the login. A message that has SQL also gives that as it was sent, since `pgwire` takes all text for UTF-8.
    pub async fn receive_request(&mut self) -> Result<Option<(Message, Vec<u8>)>> {
        let mut frame = loop {
            let length = self
                .0
                .read_buffer()
                .get(1..)
                .and_then(<[u8]>::first_chunk)
                .map(|&length| u32::from_be_bytes(length) as usize + 1);
            match length {
                Some(length) if length > MOST_MESSAGE_BYTES => return Err(too_large()),
                Some(length) if length <= self.0.read_buffer().len() => {
                    break self.0.read_buffer_mut().split_to(length);
                }
                _ => {}
            }
            let mut buffer = std::mem::take(self.0.read_buffer_mut());
            buffer.reserve(1 << 13);
            if self.0.get_mut().read_buf(&mut buffer).await? == 0 {
                return Ok(None);
            }
            *self.0.read_buffer_mut() = buffer;
        };
        // In `Parse`, the statement's name comes first.
        let place = b"QP".iter().position(|kind| frame.first() == Some(kind));
        let sql =
            place.and_then(|place| frame.get(5..)?.split(|&byte| byte == 0).nth(place)).unwrap_or_default().to_vec();
        Ok(self.0.codec_mut().decode(&mut frame).map_err(Error::wrong)?.map(|message| (message, sql)))
    }

    /// It may wait in the buffer until the next flush.
    pub async fn send(&mut self, reply: Reply) -> Result<()> {
        if self.1 == ClientEncoding::Utf8
            || !matches!(reply, Reply::ErrorResponse(_) | Reply::NoticeResponse(_) | Reply::ParameterStatus(_))
        {
            return Ok(self.0.feed(reply).await?);
        }
        // These have nothing but text after their length.
        let (mut plain, mut encoded) = (BytesMut::new(), Vec::new());
        reply.encode(&mut plain).map_err(Error::cannot("reply"))?;
        super::rows::message(&mut encoded, plain[0], |body| {
            body.extend(self.1.encode_lossy(&String::from_utf8_lossy(&plain[5..])))
        });
        self.send_encoded(&encoded).await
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
