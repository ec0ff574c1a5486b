//! Requests to an object store that time out when they stall, rather than when they take long.
//!
//! The client's own timeout covers a whole request, so on a slow link no large one can succeed.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::{BoxFuture, Either, select};
use futures::{FutureExt, pin_mut};
use http_body::{Body, Frame, SizeHint};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService, ReqwestConnector,
};
use object_store::{ClientConfigKey, ClientOptions};
use parking_lot::Mutex;

use crate::storage::{Clock, SystemClock};

/// Nothing tells how far an upload has got, so it has one more timeout for this much of all that is
/// being sent. A connection that breaks is noticed sooner, by the system.
const BYTES_PER_TIMEOUT: usize = 1 << 20;

#[derive(Debug)]
pub struct PatientConnector;

impl HttpConnector for PatientConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let timeout = options.get_config_value(&ClientConfigKey::Timeout);
        // With a timeout that is none or malformed, the client knows what to do.
        let Some(timeout) = timeout.and_then(|text| humantime::parse_duration(&text).ok()) else {
            return ReqwestConnector::default().connect(options);
        };
        let client =
            ReqwestConnector::default().connect(&options.clone().with_timeout_disabled())?;
        Ok(HttpClient::new(Patient { client, timeout, bytes_sent: 0.into() }))
    }
}

#[derive(Debug)]
struct Patient {
    client: HttpClient,
    timeout: Duration,
    /// The bodies of all requests that wait for their answer.
    bytes_sent: AtomicUsize,
}

/// A request's part of [`Patient::bytes_sent`].
struct Sending<'a>(&'a AtomicUsize, usize);

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

#[async_trait]
impl HttpService for Patient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let length = request.body().content_length();
        let mut most = self.bytes_sent.fetch_add(length, Ordering::Relaxed) + length;
        let _sending = Sending(&self.bytes_sent, length);
        let stall = async {
            for waited in 0.. {
                SystemClock.sleep(self.timeout).await;
                most = most.max(self.bytes_sent.load(Ordering::Relaxed));
                if length == 0 || waited >= most / BYTES_PER_TIMEOUT {
                    break;
                }
            }
        };
        let response = self.client.execute(request);
        pin_mut!(response, stall);
        let Either::Left((response, _)) = select(response, stall).await else {
            return Err(stalled());
        };
        let timeout = self.timeout;
        Ok(response?
            .map(|body| HttpResponseBody::new(Download { body, timeout, stall: None.into() })))
    }
}

fn stalled() -> HttpError {
    let cause = io::Error::new(ErrorKind::TimedOut, "the store has stopped answering");
    HttpError::new(HttpErrorKind::Timeout, cause)
}

struct Download {
    body: HttpResponseBody,
    timeout: Duration,
    /// Runs while the reader waits. The lock only makes it `Sync`.
    stall: Mutex<Option<BoxFuture<'static, ()>>>,
}

impl Body for Download {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        let Self { body, timeout, stall } = self.get_mut();
        if let Poll::Ready(frame) = Pin::new(body).poll_frame(context) {
            *stall.get_mut() = None;
            return Poll::Ready(frame);
        }
        ready!(
            stall.get_mut().get_or_insert_with(|| SystemClock.sleep(*timeout)).poll_unpin(context)
        );
        *stall.get_mut() = None;
        Poll::Ready(Some(Err(stalled())))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use object_store::aws::AmazonS3Builder;
    use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
    use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
    use tokio::net::{TcpListener, TcpStream};

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(1);
    /// An object moves in this many pieces, which together take two timeouts.
    const PIECES: usize = 40;
    const PIECE_BYTES: usize = 400 << 10;

    /// Answers one request slowly, or never if its object is `stuck`.
    async fn answer(stream: TcpStream) -> io::Result<()> {
        let (mut stream, mut head) = (BufReader::new(stream), String::new());
        while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await? > 0 {}
        let (mut piece, is_put) = (vec![0; PIECE_BYTES], head.starts_with("PUT"));
        let reply = |length| {
            format!(
                "HTTP/1.1 200 OK\r\nETag: \"1\"\r\nLast-Modified: Thu, 01 Jan 2026 00:00:00 GMT\r\n\
                 Connection: close\r\nContent-Length: {length}\r\n\r\n"
            )
        };
        if !is_put {
            stream.write_all(reply(PIECES * PIECE_BYTES).as_bytes()).await?;
        }
        if head.contains("/stuck") {
            return std::future::pending().await;
        }
        for _ in 0..PIECES {
            tokio::time::sleep(2 * TIMEOUT / PIECES as u32).await;
            match is_put {
                true => drop(stream.read_exact(&mut piece).await?),
                false => stream.write_all(&piece).await?,
            }
        }
        stream.write_all(if is_put { reply(0) } else { String::new() }.as_bytes()).await
    }

    async fn slow_store() -> impl ObjectStore {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(answer(stream));
            }
        });
        AmazonS3Builder::new()
            .with_client_options(ClientOptions::new().with_timeout(TIMEOUT).with_allow_http(true))
            .with_http_connector(PatientConnector)
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
            .with_endpoint(endpoint)
            .with_bucket_name("bucket")
            .with_access_key_id("key")
            .with_secret_access_key("secret")
            .with_unsigned_payload(true)
            .build()
            .unwrap()
    }

    #[tokio::test]
    async fn a_slow_transfer_ends_and_a_stuck_one_fails() {
        let (store, length) = (slow_store().await, PIECES * PIECE_BYTES);
        let get = async |name: &str| store.get(&name.into()).await?.bytes().await;
        let put = async |name: &str, length| store.put(&name.into(), vec![0; length].into()).await;
        let (got, was_put, stuck_get, stuck_put) =
            tokio::join!(get("slow"), put("slow", length), get("stuck"), put("stuck", 0));
        assert_eq!(got.unwrap().len(), length);
        was_put.unwrap();
        for error in [stuck_get.unwrap_err(), stuck_put.unwrap_err()] {
            assert!(error.to_string().contains("stopped answering"), "{error}");
        }
    }
}
