//! Messages from and to a socket. What waits in either direction is bounded.

use std::time::Duration;

use bytes::{Buf, BufMut, BytesMut};
use headwater::{Error, Result};
use headwater_base::sqlstate;
use pgwire::messages::response::ErrorResponse;
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::errors::{self, error, protocol_violation};
use crate::limits::{self, LOGIN_BYTES};
use crate::values::utf8;

/// This much is gathered before it is sent, and read ahead of its turn.
const BUFFER_BYTES: usize = 64 << 10;
const READ_BYTES: usize = 4 << 10;
/// For the error that ends a connection, whose client may not be reading.
const LAST_WRITE: Duration = Duration::from_secs(1);

pub struct Input {
    socket: Box<dyn AsyncRead + Send + Sync + Unpin>,
    buffer: BytesMut,
    pub context: DecodeContext,
    /// Of one message.
    pub most_bytes: usize,
}

pub struct Output {
    socket: Box<dyn AsyncWrite + Send + Sync + Unpin>,
    buffer: BytesMut,
    /// How long a client may take no byte of what it has asked for.
    pub patience: Duration,
}

/// `read` has been taken from the socket already.
pub fn split(
    socket: impl AsyncRead + AsyncWrite + Send + Sync + 'static,
    read: &[u8],
) -> (Input, Output) {
    let ((reader, writer), mut context) = (tokio::io::split(socket), DecodeContext::default());
    context.awaiting_frontend_ssl = false;
    (
        Input { socket: Box::new(reader), buffer: read.into(), context, most_bytes: LOGIN_BYTES },
        Output { socket: Box::new(writer), buffer: BytesMut::new(), patience: limits::LOGIN_TIME },
    )
}

pub fn lost(cause: impl std::fmt::Display) -> Error {
    error(sqlstate::CONNECTION_FAILURE, cause)
}

impl Input {
    /// The bytes of the next message, once its length has arrived.
    fn next_length(&self) -> Result<Option<usize>> {
        // The first has no byte for its kind.
        let start = usize::from(!self.context.awaiting_frontend_startup);
        let Some(length) = self.buffer.get(start..).and_then(|mut rest| rest.try_get_u32().ok())
        else {
            return Ok(None);
        };
        match length as usize {
            length if (4..=self.most_bytes).contains(&length) => Ok(Some(start + length)),
            length => Err(protocol_violation(format!(
                "a message of {length} bytes is refused: the limit is {}",
                self.most_bytes
            ))),
        }
    }

    pub fn has_message(&self) -> Result<bool> {
        Ok(self.next_length()?.is_some_and(|length| length <= self.buffer.len()))
    }

    /// Waits until it [has a message](Self::has_message).
    pub async fn fill(&mut self) -> Result<()> {
        if self.buffer.is_empty() && self.buffer.try_reclaim(2 * BUFFER_BYTES) {
            self.buffer = BytesMut::new();
        }
        while !self.has_message()? {
            self.read().await?;
        }
        Ok(())
    }

    async fn read(&mut self) -> Result<()> {
        self.buffer.reserve(READ_BYTES);
        match self.socket.read_buf(&mut self.buffer).await.map_err(lost)? {
            0 => Err(lost("the client has gone")),
            _ => Ok(()),
        }
    }

    /// Ends if the client is found to have gone.
    pub async fn hangup(&mut self) -> Error {
        while self.buffer.len() < BUFFER_BYTES {
            if let Err(error) = self.read().await {
                return error;
            }
        }
        std::future::pending().await
    }

    pub fn next_is_sync(&self) -> bool {
        self.buffer.first() == Some(&b'S')
    }

    pub fn next_is_extended(&self) -> bool {
        self.buffer.first().is_some_and(|kind| b"PBDEC".contains(kind))
    }

    /// Whether the next message runs this portal.
    pub fn next_executes(&self, portal: &str) -> bool {
        let name = self.buffer.strip_prefix(b"E").and_then(|rest| rest.get(4..));
        name.and_then(|name| name.strip_prefix(portal.as_bytes()))
            .is_some_and(|end| end.starts_with(&[0]))
    }

    /// The message that it has.
    pub fn take(&mut self) -> Result<PgWireFrontendMessage> {
        let mut bytes =
            self.buffer.split_to(self.next_length()?.unwrap_or(0).min(self.buffer.len()));
        // The decoder would change bytes that are not UTF-8, and take a text without an end for none.
        let texts = match bytes.first().filter(|_| !self.context.awaiting_frontend_startup) {
            Some(b'Q') => 1,
            Some(b'P') => 2,
            _ => 0,
        };
        let mut rest = bytes.get(5..).unwrap_or_default();
        for _ in 0..texts {
            let text = std::ffi::CStr::from_bytes_until_nul(rest).map_err(protocol_violation)?;
            rest = &rest[utf8(text.to_bytes())?.len() + 1..];
        }
        if texts == 1 && !rest.is_empty() {
            return Err(protocol_violation("a statement has a zero byte"));
        }
        let message = PgWireFrontendMessage::decode(&mut bytes, &self.context);
        message
            .map_err(protocol_violation)?
            .ok_or_else(|| protocol_violation("a message is too short"))
    }

    pub async fn receive(&mut self) -> Result<PgWireFrontendMessage> {
        self.fill().await.and_then(|()| self.take())
    }
}

impl Output {
    pub fn put(&mut self, message: impl Message) -> Result<()> {
        let start = self.buffer.len();
        message.encode(&mut self.buffer).map_err(|cause| {
            self.buffer.truncate(start);
            error(sqlstate::PROGRAM_LIMIT_EXCEEDED, cause)
        })
    }

    /// Adds a message of this kind with the body that `fill` writes, or nothing if that fails.
    pub fn put_with(
        &mut self,
        kind: u8,
        fill: impl FnOnce(&mut BytesMut) -> Result<()>,
    ) -> Result<()> {
        let start = self.buffer.len();
        self.buffer.put_slice(&[kind, 0, 0, 0, 0]);
        let length = fill(&mut self.buffer).and_then(|()| {
            i32::try_from(self.buffer.len() - start - 1).map_err(|_| {
                error(sqlstate::PROGRAM_LIMIT_EXCEEDED, "a row is longer than a message can be")
            })
        });
        let length = length.inspect_err(|_| self.buffer.truncate(start))?;
        self.buffer[start + 1..start + 5].copy_from_slice(&length.to_be_bytes());
        Ok(())
    }

    pub fn put_error(&mut self, severity: &str, error: &Error) -> Result<()> {
        self.put(ErrorResponse::new(errors::fields(severity, error.sqlstate(), &error.to_string())))
    }

    pub fn is_full(&self) -> bool {
        self.buffer.len() >= BUFFER_BYTES
    }

    pub async fn flush_if_full(&mut self) -> Result<()> {
        if self.is_full() { self.flush().await } else { Ok(()) }
    }

    /// What it has not sent when it is dropped is sent by the next call.
    pub async fn flush(&mut self) -> Result<()> {
        let was_large = self.buffer.capacity() > 4 * BUFFER_BYTES;
        while !self.buffer.is_empty() {
            if within(self.patience, self.socket.write_buf(&mut self.buffer)).await? == 0 {
                return Err(lost("the client has gone"));
            }
        }
        if was_large {
            self.buffer = BytesMut::new();
        }
        within(self.patience, self.socket.flush()).await
    }

    /// Tells the client why its connection ends, if it listens.
    pub async fn say_last(&mut self, error: &Error) {
        let _ = self.put_error("FATAL", error);
        let send = async { (self.flush().await, self.socket.shutdown().await) };
        let _ = tokio::time::timeout(LAST_WRITE, send).await;
    }
}

async fn within<T>(
    patience: Duration,
    write: impl Future<Output = std::io::Result<T>>,
) -> Result<T> {
    tokio::select! {
        biased;
        written = write => written.map_err(lost),
        () = async { limits::expiry(patience).await } => Err(lost("the client has stopped reading")),
    }
}
