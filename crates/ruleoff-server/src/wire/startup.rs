//! From a new connection to its login.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use pgwire::api::auth::sasl::SASLState;
use pgwire::api::auth::sasl::scram::{ScramAuth, ScramSecret};
use pgwire::api::auth::{AuthSource, LoginInfo, Password, protocol_negotiation};
use pgwire::api::{ClientInfo, PgWireConnectionState};
use pgwire::error::{PgWireError, PgWireResult};
use pgwire::messages::startup::{Authentication, BackendKeyData, SecretKey, Startup};
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Message};
use pgwire::tokio::TlsAcceptor;
use pgwire::tokio::server::negotiate_tls;
use ruleoff_api::credentials::{random, scram_secret};
use ruleoff_query::CATALOG;
use ruleoff_schema::Right;
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::Connections;
use super::connection::Connection;
use super::session::WireSession;
use super::settings::Settings;
use super::socket::Socket;
use crate::accounts::{Identity, PENALTY, wrong_password};
use crate::server::{Server, blocking};
use crate::{Error, Kind, Result};

const LOGIN_TIME: Duration = Duration::from_secs(30);
const MOST_CONNECTIONS: usize = 500;

pub async fn greet(server: Arc<Server>, connections: Arc<Connections>, stream: TcpStream, tls: Option<TlsAcceptor>) {
    let Ok(Ok(Some(framed))) = timeout(LOGIN_TIME, negotiate_tls(stream, tls)).await else { return };
    let mut socket = Socket(framed, Default::default());
    if let Err(failure) = converse(&server, &connections, &mut socket).await {
        socket.refuse("FATAL", &failure).await.ok();
    }
}

async fn converse(server: &Arc<Server>, connections: &Connections, socket: &mut Socket) -> Result<()> {
    let too_slow = |_| {
        Error::new(Kind::Stopped, format!("the login took more than {} seconds", LOGIN_TIME.as_secs()))
            .hint("connect again")
    };
    let startup = match timeout(LOGIN_TIME, socket.receive()).await.map_err(too_slow)?? {
        Some(Message::Startup(startup)) => startup,
        Some(Message::CancelRequest(cancel)) => {
            let key = cancel.secret_key.as_i32().map(|secret| [cancel.pid, secret]);
            key.and_then(|key| connections.lock().get(&key).cloned()).iter().for_each(|signal| signal.notify_waiters());
            return Ok(());
        }
        _ => return Ok(()),
    };
    let identity = timeout(LOGIN_TIME, log_in(server, socket, &startup)).await.map_err(too_slow)??;
    if let Some(other) = startup.parameters.get("database").filter(|name| *name != CATALOG) {
        return Err(Error::wrong(format!("there is no database `{other}`"))
            .hint(format!("connect to the database `{CATALOG}`, which is the only one")));
    }
    let (shared, own) = (server.clone(), identity.clone());
    blocking(move || shared.caller(&own)?.may(Right::Sql)).await?;
    if connections.lock().len() >= MOST_CONNECTIONS {
        return Err(Error::new(
            Kind::TooLarge,
            format!("the server has {MOST_CONNECTIONS} connections already, and takes no more"),
        )
        .hint("close a connection that is idle, or make the client's pool smaller, and connect again"));
    }
    let (key, cancel) =
        ([i32::from_le_bytes(random()?) & i32::MAX, i32::from_le_bytes(random()?)], Arc::new(Notify::new()));
    let session = WireSession::new(server.clone(), identity, Settings::at_start(&startup.parameters)?, key[0]);
    socket.0.set_state(PgWireConnectionState::ReadyForQuery);
    socket.send(Reply::Authentication(Authentication::Ok)).await?;
    socket.send(Reply::BackendKeyData(BackendKeyData::new(key[0], SecretKey::I32(key[1])))).await?;
    connections.lock().insert(key, cancel.clone());
    let _listed = Listed(connections, key);
    Connection::new(socket, session).serve(&cancel).await
}

struct Listed<'a>(&'a Connections, [i32; 2]);

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

#[async_trait]
impl AuthSource for Identity {
    async fn get_password(&self, _: &LoginInfo) -> PgWireResult<Password> {
        Err(PgWireError::InvalidPassword(self.name.clone()))
    }

    async fn get_scram_secret(&self, _: &LoginInfo) -> PgWireResult<(ScramSecret, Option<()>)> {
        Ok((scram_secret(&self.verifier).ok_or_else(|| PgWireError::InvalidPassword(self.name.clone()))?, None))
    }
}

async fn log_in(server: &Arc<Server>, socket: &mut Socket, startup: &Startup) -> Result<Identity> {
    if server.is_secure && !socket.0.is_secure() {
        return Err(Error::new(Kind::Forbidden, "the server takes only TLS").hint("connect with sslmode=require"));
    }
    protocol_negotiation(&mut socket.0, startup).await.map_err(Error::wrong)?;
    socket.0.set_state(PgWireConnectionState::AuthenticationInProgress);
    let (shared, name) = (server.clone(), startup.parameters.get("user").cloned().unwrap_or_default());
    let identity = blocking(move || shared.accounts.claim(&name)).await?;
    let (scram, mut state) = (ScramAuth::new(Arc::new(identity.clone())), SASLState::ScramClientFirstReceived);
    socket.send(Reply::Authentication(Authentication::SASL(vec!["SCRAM-SHA-256".into()]))).await?;
    while !matches!(state, SASLState::Finished) {
        socket.flush().await?;
        let Some(Message::PasswordMessageFamily(message)) = socket.receive().await? else {
            return Err(wrong_password());
        };
        let Ok((reply, next, _)) = scram.process_scram_message(&socket.0, message, &state).await else {
            server.counters.count_failed_login();
            tokio::time::sleep(PENALTY).await;
            return Err(wrong_password());
        };
        socket.send(Reply::Authentication(reply)).await?;
        state = next;
    }
    Ok(identity)
}
