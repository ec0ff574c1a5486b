//! From a new socket to a session: TLS, SCRAM, and the settings that a client starts with.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use headwater::{Access, Result};
use headwater_base::sqlstate;
use pgwire::api::auth::sasl::scram::ScramServerAuth;
use pgwire::messages::startup::{
    Authentication, BackendKeyData, GssEncRequest, NegotiateProtocolVersion, PasswordMessageFamily,
    SecretKey, SslRequest, Startup,
};
use pgwire::messages::{PgWireFrontendMessage as Message, ProtocolVersion};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Connection;
use super::runner::Runner;
use super::session::Session;
use super::wire::{self, Input, Output, lost};
use crate::errors::{error, protocol_violation};
use crate::limits::MESSAGE_BYTES;
use crate::shared::Shared;

const SCRAM: &str = "SCRAM-SHA-256";
const SCRAM_PLUS: &str = "SCRAM-SHA-256-PLUS";
/// The first byte of a client that starts TLS without asking.
const TLS_HANDSHAKE: u8 = 0x16;

/// `None` if the client is refused, or came only to cancel a statement.
pub async fn admit(
    shared: &Arc<Shared>,
    socket: TcpStream,
    peer: SocketAddr,
) -> Option<Connection> {
    let opened = open(shared, socket).await;
    let (mut input, mut output, is_encrypted) =
        opened.inspect_err(|e| refuse(shared, peer, e)).ok()?;
    let mut user = String::new();
    let login = async {
        let startup = match input.receive().await? {
            Message::Startup(startup) => startup,
            Message::CancelRequest(request) => {
                shared.cancel(request.pid, &request.secret_key.to_bytes());
                return Ok(None);
            }
            _ => return Err(protocol_violation("a connection begins with a startup message")),
        };
        user = startup.parameters.get("user").cloned().unwrap_or_default();
        let secret_bytes = agree_on_version(&startup, &mut input, &mut output)?;
        if !is_encrypted && !peer.ip().to_canonical().is_loopback() {
            let refusal = "a connection from another machine needs TLS: set sslmode=verify-full";
            return Err(error(sqlstate::INVALID_AUTHORIZATION_SPECIFICATION, refusal));
        }
        let access = authenticate(shared, &user, is_encrypted, &mut input, &mut output).await?;
        let mut runner = Runner::new(shared.take_seat(secret_bytes)?);
        runner.take_turn().await;
        let session = runner.finish(Session::start(&runner.seat, access, startup.parameters))?;
        output.put(Authentication::Ok)?;
        let secret = SecretKey::Bytes(runner.seat.cancel.secret.clone().into());
        output.put(BackendKeyData::new(runner.seat.id, secret))?;
        Ok(Some((runner, session)))
    };
    let (runner, session) = match login.await {
        Ok(admitted) => admitted?,
        Err(error) => {
            refuse(shared, peer, &error);
            output.say_last(&error).await;
            return None;
        }
    };
    tracing::info!(session = runner.seat.id, user, %peer, tls = is_encrypted, "opened");
    (input.most_bytes, output.patience) = (MESSAGE_BYTES, shared.limits.idle_transaction_time);
    let (statements, portals, awaits_sync, has_failed) = Default::default();
    Some(Connection {
        input,
        output,
        session,
        runner,
        statements,
        portals,
        awaits_sync,
        has_failed,
    })
}

fn refuse(shared: &Shared, peer: SocketAddr, error: &headwater::Error) {
    // psql hangs up to ask for the password, and so does a probe of the port.
    if error.sqlstate() != sqlstate::CONNECTION_FAILURE {
        shared.metrics.refused_logins.inc();
        tracing::info!(%peer, "refused: {error}");
    }
}

/// Starts TLS if the client asks for it and we have a certificate. Also returns whether it did.
async fn open(shared: &Shared, mut socket: TcpStream) -> Result<(Input, Output, bool)> {
    socket.set_nodelay(true).map_err(lost)?;
    // A machine that has gone says nothing, and its session would keep its seat.
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(60));
    SockRef::from(&socket).set_tcp_keepalive(&probes).map_err(lost)?;
    // Nothing beyond a request is read, so no plain byte passes for one that was encrypted.
    let mut first = [0; 8];
    for _ in 0..3 {
        socket.peek(&mut first[..1]).await.map_err(lost)?;
        if first[0] != TLS_HANDSHAKE || shared.tls.is_none() {
            socket.read_exact(&mut first).await.map_err(lost)?;
            let wants_tls = SslRequest::is_ssl_request_packet(&first);
            if !wants_tls && !GssEncRequest::is_gss_enc_request_packet(&first) {
                let (input, output) = wire::split(socket, &first);
                return Ok((input, output, false));
            }
            let agrees = wants_tls && shared.tls.is_some();
            socket.write_u8(if agrees { b'S' } else { b'N' }).await.map_err(lost)?;
            if !agrees {
                continue;
            }
        }
        let Some(tls) = &shared.tls else { break };
        let encrypted = tls.acceptor.accept(socket).await;
        let (input, output) = wire::split(
            encrypted.map_err(|e| protocol_violation(format!("TLS failed: {e}")))?,
            &[],
        );
        return Ok((input, output, true));
    }
    Err(protocol_violation("the client keeps asking for encryption"))
}

/// Returns how long the secret for cancelling may be.
fn agree_on_version(startup: &Startup, input: &mut Input, output: &mut Output) -> Result<usize> {
    let (version, secret_bytes) =
        match (startup.protocol_number_major, startup.protocol_number_minor) {
            (3, 0 | 1) => (ProtocolVersion::PROTOCOL3_0, 4),
            (3, _) => (ProtocolVersion::PROTOCOL3_2, 32),
            _ => return Err(protocol_violation("the server speaks version 3 of the protocol")),
        };
    let extensions = startup.parameters.keys().filter(|name| name.starts_with("_pq_."));
    let extensions: Vec<_> = extensions.cloned().collect();
    if !extensions.is_empty() || version.version_number().1 != startup.protocol_number_minor {
        output.put(NegotiateProtocolVersion::new(version.into(), extensions))?;
    }
    (input.context.protocol_version, input.context.awaiting_frontend_startup) = (version, false);
    Ok(secret_bytes)
}

async fn authenticate(
    shared: &Shared,
    name: &str,
    is_encrypted: bool,
    input: &mut Input,
    output: &mut Output,
) -> Result<Access> {
    let (user, mut scram) = (shared.users.named(name)?, ScramServerAuth::new());
    // Some kinds of certificate have no hash to bind to.
    if let Some(tls) = shared.tls.as_ref().filter(|_| is_encrypted) {
        let _ = scram.configure_certificate(&tls.certificate);
    }
    let plus = scram.supports_channel_binding().then_some(SCRAM_PLUS);
    let offered: Vec<_> = plus.into_iter().chain([SCRAM]).map(String::from).collect();
    output.put(Authentication::SASL(offered.clone()))?;
    let first = answer(input, output).await?.into_sasl_initial_response().ok();
    let first =
        first.filter(|first| offered.contains(&first.auth_method)).and_then(|first| first.data);
    // The library's words may quote what the client sent, which could be a password.
    let failure = || {
        error(
            sqlstate::INVALID_PASSWORD,
            format!("password authentication failed for user \"{name:.200}\""),
        )
    };
    let started = scram.on_client_first_message_with_secret(
        &first.ok_or_else(failure)?,
        user.verifier.into_secret(),
    );
    let (challenge, exchange) = started.map_err(|_| failure())?;
    output.put(Authentication::SASLContinue(challenge.into()))?;
    let proof = answer(input, output).await?.into_sasl_response().map_err(|_| failure())?;
    let signature = exchange.on_client_final_message(&proof.data).map_err(|_| failure())?;
    output.put(Authentication::SASLFinal(signature.into())).map(|()| user.access)
}

async fn answer(input: &mut Input, output: &mut Output) -> Result<PasswordMessageFamily> {
    output.flush().await?;
    match input.receive().await? {
        Message::PasswordMessageFamily(answer) => Ok(answer),
        _ => Err(protocol_violation("nothing runs before the login")),
    }
}
