pub(crate) async fn accept(
    _: std::sync::Arc<crate::server::Server>,
    _: tokio::net::TcpListener,
    _: Option<pgwire::tokio::TlsAcceptor>,
) {
}
