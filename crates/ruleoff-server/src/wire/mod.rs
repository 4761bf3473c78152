//! The PostgreSQL wire protocol, read-only.
//!
//! `pgwire` frames the messages and does SCRAM's arithmetic. The conversation is ours, so that no path leads past the
//! login, and rows stream under the query's limits. A statement goes one of these ways:
//!
//! ```text
//! BEGIN, SET, SHOW ...                        control.rs    changes the connection alone
//! COPY, DECLARE                               copy.rs and cursor.rs take out the query, and say how its rows are sent
//! a query of pg_catalog, information_schema   catalog/      rewritten as clients need, over names and types, with no data
//! any other query                             ruleoff-query, untouched, so it answers as `ruleoff sql` does
//! ```

mod catalog;
mod connection;
mod control;
mod copy;
mod cursor;
mod encoding;
mod functions;
mod parameters;
mod rows;
mod session;
mod settings;
mod socket;
mod startup;
mod values;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pgwire::tokio::TlsAcceptor;
use tokio::net::TcpListener;
use tokio::sync::Notify;

use crate::server::Server;

/// Those that have logged in, by the key with which a client may cancel its query.
type Connections = Mutex<HashMap<[i32; 2], Arc<Notify>>>;

pub(crate) async fn accept(server: Arc<Server>, listener: TcpListener, tls: Option<TlsAcceptor>) {
    let connections = Arc::new(Connections::default());
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                drop(tokio::spawn(startup::greet(server.clone(), connections.clone(), stream, tls.clone())))
            }
            // Most likely there are no file handles left, until some connection ends.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}
