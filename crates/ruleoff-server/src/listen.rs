//! Opens the listeners, starts the jobs, and runs until it is told to stop.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

use axum_server::tls_rustls::RustlsConfig;
use ruleoff_api::credentials::RESERVED_NAME;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::Serialize;

use crate::accounts::Accounts;
use crate::server::Server;
use crate::{Error, Result, Site, http, jobs, wire};

pub struct ServeOptions {
    pub http: SocketAddr,
    pub pg: SocketAddr,
    pub tls: Option<Tls>,
}

/// PEM files.
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Serialize)]
pub struct Listening {
    pub http: SocketAddr,
    pub pg: SocketAddr,
    /// While there are no users, these two carry a secret.
    pub link: String,
    pub connection_string: String,
    pub secret: Option<String>,
}

impl Tls {
    fn config(&self) -> Result<ServerConfig> {
        let unusable = |path: &PathBuf| Error::cannot(format!("use {}", path.display()));
        let chain = CertificateDer::pem_file_iter(&self.certificate)
            .and_then(Iterator::collect)
            .map_err(unusable(&self.certificate))?;
        let key = PrivateKeyDer::from_pem_file(&self.key).map_err(unusable(&self.key))?;
        #[expect(deprecated, reason = "object_store and sqlx link ring, and rustls takes one provider")]
        let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let config = builder
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        config.map_err(Error::cannot(format!("use {} with {}", self.certificate.display(), self.key.display())))
    }
}

fn bind(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    let listener = TcpListener::bind(address).map_err(Error::cannot(format!("listen on {address}")));
    let listener = listener.map_err(|failure| failure.hint(format!("{flag} names another address")))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

pub fn serve(site: Arc<Site>, options: &ServeOptions, announce: impl FnOnce(&Listening) -> Result<()>) -> Result<()> {
    let tls = options.tls.as_ref().map(Tls::config).transpose()?;
    if let Some(open) = [options.http, options.pg].iter().find(|address| !address.ip().is_loopback() && tls.is_none()) {
        let refusal = Error::wrong(format!("{open} is beyond loopback, and needs TLS"));
        return Err(refusal.hint("give --tls-cert FILE and --tls-key FILE"));
    }
    let (web, database) = (bind(options.http, "--http")?, bind(options.pg, "--pg")?);
    let (engine, accounts) = (ruleoff_query::shared_runtime()?, Accounts::new(site.store.clone())?);

    let (http, pg, secret) =
        (web.local_addr()?, database.local_addr()?, accounts.secret.clone().map(|(secret, _)| secret));
    let (scheme, mode) = if tls.is_some() { ("https", "?sslmode=require") } else { ("http", "") };
    let link =
        format!("{scheme}://{http}/{}", secret.as_ref().map_or(String::new(), |secret| format!("#token={secret}")));
    let user = secret.as_ref().map_or(String::new(), |secret| format!("{RESERVED_NAME}:{secret}@"));
    let listening =
        Listening { http, pg, link, connection_string: format!("postgres://{user}{pg}/ruleoff{mode}"), secret };

    let server = Server {
        site: site.clone(),
        accounts,
        counters: Default::default(),
        engine: engine.handle().clone(),
        is_secure: tls.is_some(),
    };
    let server = Arc::new(server);
    let speaking = |protocol: &[u8]| {
        let mut config = tls.clone()?;
        config.alpn_protocols = vec![protocol.into()];
        Some(Arc::new(config))
    };
    let served = until_stopped(site, async {
        announce(&listening)?;
        tokio::spawn(wire::accept(
            server.clone(),
            tokio::net::TcpListener::from_std(database)?,
            speaking(b"postgresql").map(Into::into),
        ));
        let routes = http::routes(server).into_make_service();
        match speaking(b"http/1.1") {
            Some(tls) => axum_server::from_tcp_rustls(web, RustlsConfig::from_config(tls))?.serve(routes).await?,
            None => axum_server::from_tcp(web)?.serve(routes).await?,
        }
        Ok(())
    });
    engine.shutdown_background();
    served
}

/// Runs the jobs as they fall due.
pub fn watch(site: Arc<Site>, announce: impl FnOnce() -> Result<()>) -> Result<()> {
    until_stopped(site, async {
        announce()?;
        std::future::pending().await
    })
}

/// Nothing needs to be wound up: commits are atomic, and a job takes up what it was doing when it next starts.
fn until_stopped(site: Arc<Site>, work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = ruleoff_query::runtime()?;
    let ended = runtime.block_on(async {
        let interrupt = interrupt()?;
        let watching = tokio::task::spawn_blocking(move || jobs::watch(&site));
        tokio::select! {
            ended = work => ended,
            ended = watching => Ok(ended?),
            interrupted = interrupt => Ok(interrupted?),
        }
    });
    runtime.shutdown_background();
    ended
}

/// Ends when the process is asked to stop.
fn interrupt() -> std::io::Result<impl Future<Output = std::io::Result<()>>> {
    #[cfg(unix)]
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut terminate = tokio::signal::windows::ctrl_close()?;
    Ok(async move {
        tokio::select! {
            interrupted = tokio::signal::ctrl_c() => interrupted,
            _ = terminate.recv() => Ok(()),
        }
    })
}

/// For a command that has something to clear away. `end` must end the process, as the signal no longer does.
pub fn on_interrupt(end: fn()) {
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { interrupt()?.await }).map(|()| end())
    });
}
