//! A client's messages in their order, and the simple protocol.

use std::net::SocketAddr;
use std::sync::Arc;

use headwater::{Error, ErrorKind, Result, TransactionStatus};
use headwater_base::sqlstate;
use pgwire::messages::PgWireFrontendMessage as Message;
use pgwire::messages::response::{self, NoticeResponse, ReadyForQuery};
use pgwire::messages::startup::ParameterStatus;
use tokio::net::TcpStream;
use tokio::sync::oneshot;

use super::execute::Request;
use super::portal::Portal;
use super::{Connection, login, runner};
use crate::errors::{self, error, is_fatal, protocol_violation};
use crate::limits;
use crate::shared::Shared;
use crate::statement::statements_of;

/// Serves a client to its end. Its login ends early if `crowded_out` does.
pub async fn serve(
    shared: Arc<Shared>,
    socket: TcpStream,
    peer: SocketAddr,
    crowded_out: oneshot::Receiver<()>,
) {
    let connection = tokio::select! {
        connection = login::admit(&shared, socket, peer) => connection,
        () = limits::expiry(limits::LOGIN_TIME) => None,
        _ = crowded_out => None,
    };
    let Some(mut connection) = connection else { return };
    let id = connection.runner.seat.id;
    match connection.converse().await {
        Err(error) if error.sqlstate() == sqlstate::CONNECTION_FAILURE => {
            tracing::info!(session = id, "lost: {error}");
        }
        Err(error) => {
            tracing::info!(session = id, "closed: {error}");
            connection.output.say_last(&error).await;
        }
        Ok(()) => tracing::info!(session = id, "closed"),
    }
    // What a transaction has written is tidied up by the engine's tasks.
    let _engine = shared.engine.enter();
    drop(connection);
}

impl Connection {
    async fn converse(&mut self) -> Result<()> {
        self.ready().await?;
        loop {
            let outcome = match self.receive().await {
                Ok(Message::Terminate(_)) => return Ok(()),
                Ok(Message::Sync(_)) => {
                    self.ready().await?;
                    continue;
                }
                Err(error) if is_fatal(&error) => return Err(error),
                _ if self.has_failed => continue,
                Ok(Message::Query(query)) => {
                    let outcome = self.query(&query.query).await;
                    outcome.or_else(|error| self.report(error))?;
                    self.ready().await?;
                    continue;
                }
                Ok(message) => self.answer(message).await,
                Err(error) => Err(error),
            };
            if let Err(error) = outcome {
                self.report(error)?;
                self.has_failed = true;
                if !self.awaits_sync {
                    self.ready().await?;
                }
            }
        }
    }

    pub(super) async fn receive(&mut self) -> Result<Message> {
        self.wait_for_message().await?;
        self.awaits_sync |= self.input.next_is_extended();
        self.input.take()
    }

    /// Sends the answers so far, unless the client has more for us already.
    pub(super) async fn wait_for_message(&mut self) -> Result<()> {
        if self.input.has_message()? {
            return self.output.flush_if_full().await;
        }
        self.runner.end_turn();
        self.output.flush().await?;
        let is_at_rest = self.is_at_rest();
        let holds_nothing = is_at_rest && !self.portals.values().any(Portal::is_open);
        let limit = if holds_nothing { Default::default() } else { self.session.idle_limit() };
        let shared = &self.runner.seat.shared;
        tokio::select! {
            biased;
            () = self.runner.draining.cancelled(), if is_at_rest => return Err(runner::shutting_down()),
            filled = self.input.fill() => filled?,
            () = shared.halted.cancelled(), if !is_at_rest => return Err(runner::shutting_down()),
            () = limits::expiry(limit) => {
                let message = "the session was idle in a transaction for too long, and is rolled back";
                return Err(error(sqlstate::IDLE_IN_TRANSACTION_SESSION_TIMEOUT, message));
            }
        }
        // It was for a statement that has ended by itself.
        self.runner.seat.cancel.take();
        Ok(())
    }

    fn is_at_rest(&self) -> bool {
        !self.awaits_sync && self.session.db.transaction_status() == TransactionStatus::Idle
    }

    /// The statements of one text are one transaction, as far as they can be.
    async fn query(&mut self, text: &str) -> Result<()> {
        self.statements.remove("");
        self.portals.remove("");
        let texts = statements_of(text)?;
        let count = texts.len().max(1);
        let mut texts = texts.into_iter();
        for position in 1..=count {
            let statement = self.session.parse(texts.next(), Vec::new(), &self.runner)?;
            let mut portal = Portal::new(statement.into(), Vec::new(), Vec::new());
            let request = Request {
                rows: None,
                describes: true,
                is_last: position == count,
                is_simple: true,
            };
            self.execute(&mut portal, request).await?;
        }
        Ok(())
    }

    /// Tells the client of an error, unless that ends the connection.
    fn report(&mut self, error: Error) -> Result<()> {
        self.runner.seat.shared.metrics.count_error(&error);
        if is_fatal(&error) {
            return Err(error);
        }
        self.session.db.fail_transaction();
        let (session, code) = (self.runner.seat.id, error.sqlstate());
        match error.kind() {
            ErrorKind::Storage
            | ErrorKind::Corrupt
            | ErrorKind::CommitUnknown
            | ErrorKind::Denied => {
                tracing::info!(session, code, "failed: {error}");
            }
            // The words may quote a client's values.
            _ => tracing::info!(session, code, "failed"),
        }
        self.send_notices()?;
        self.output.put_error("ERROR", &error)
    }

    pub(super) fn send_notices(&mut self) -> Result<()> {
        let notice =
            |text: String| NoticeResponse::new(errors::fields("WARNING", sqlstate::WARNING, &text));
        self.runner.notices.take().into_iter().try_for_each(|text| self.output.put(notice(text)))
    }

    /// Ends the statements that came together, and says that the client may go on.
    async fn ready(&mut self) -> Result<()> {
        (self.awaits_sync, self.has_failed) = (false, false);
        let db = &self.session.db;
        if db.is_in_implicit_transaction() {
            let ended = self.runner.finish(db.end_implicit_transaction());
            ended.or_else(|error| self.report(error))?;
        }
        let status = match self.session.db.transaction_status() {
            TransactionStatus::Idle => response::TransactionStatus::Idle,
            TransactionStatus::Open => response::TransactionStatus::Transaction,
            TransactionStatus::Failed => response::TransactionStatus::Error,
        };
        if status == response::TransactionStatus::Idle {
            self.after_transaction().or_else(|error| self.report(error))?;
        }
        self.send_notices()?;
        for (name, value) in self.session.take_changed_settings() {
            self.output.put(ParameterStatus::new(name, value))?;
        }
        self.output.put(ReadyForQuery::new(status))?;
        // A client that sends without a pause would never be found at rest.
        match self.is_at_rest() && self.runner.draining.is_cancelled() {
            true => Err(runner::shutting_down()),
            false => Ok(()),
        }
    }

    pub(super) fn after_transaction(&mut self) -> Result<()> {
        self.portals.retain(|_, portal| portal.is_held);
        match self.session.has_local_settings() {
            true => self.runner.finish(self.session.end_local_settings()),
            false => Ok(()),
        }
    }

    async fn answer(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Parse(parse) => self.parse(parse),
            Message::Bind(bind) => self.bind(bind).await,
            Message::Describe(describe) => self.describe(describe).await,
            Message::Execute(execute) => self.execute_portal(execute, false).await,
            Message::Close(close) => self.close(close),
            Message::Flush(_) => self.output.flush().await,
            // The rest of a `COPY` that has failed.
            Message::CopyData(_) | Message::CopyDone(_) | Message::CopyFail(_) => Ok(()),
            _ => Err(protocol_violation("this message has no place after the login")),
        }
    }
}
