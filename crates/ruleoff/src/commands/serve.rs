use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use ruleoff_api::Result;
use ruleoff_server::{ServeOptions, Tls};

use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Where the console and the HTTP API listen
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7433", value_parser = address)]
    http: SocketAddr,

    /// Where PostgreSQL clients connect
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7432", value_parser = address)]
    pg: SocketAddr,

    /// A certificate chain in PEM. With it both take only TLS, and may listen beyond loopback
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

pub fn address(text: &str) -> std::result::Result<SocketAddr, &'static str> {
    text.to_socket_addrs().ok().and_then(Iterator::min).ok_or("write a host and a port, such as 127.0.0.1:7433")
}

pub fn run(context: &Context, Args { http, pg, tls_cert, tls_key }: Args) -> Result<()> {
    let tls = tls_cert
        .zip(tls_key)
        .map(|(certificate, key)| Tls { certificate: context.find(certificate), key: context.find(key) });
    ruleoff_server::serve(super::run::site(context)?, &ServeOptions { http, pg, tls }, |listening| {
        context.show(listening, || {
            let mut lines = vec![format!("Console and API  {}", listening.link), format!("PostgreSQL       {}", listening.connection_string)];
            lines.extend(listening.secret.iter().map(|_| {
                "There are no users yet, so these carry a secret that is good for this run. `ruleoff user add` adds one.".into()
            }));
            lines
        })
    })
}
