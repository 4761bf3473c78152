//! Keeps other sites' pages out, and finds who is calling.
//!
//! There are no cookies, so a browser never proves who it is by itself. The console sends its token in a header.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ruleoff_api::Ruleoff;

use super::{Caller, Rejection, Shared};
use crate::accounts::{Identity, PENALTY, wrong_password};
use crate::server::{Server, blocking};
use crate::{Error, Kind, Result};

const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn admit(server: &Server, request: &Request) -> Result<()> {
    let headers = request.headers();
    let host = header(headers, "host").unwrap_or_default();
    // Another site can point its own name at this machine. With TLS, the certificate gives that away.
    let is_local = |name: &str| {
        name == "localhost" || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    if !server.is_secure && !host.parse().is_ok_and(|host: Authority| is_local(host.host())) {
        return Err(Error::new(
            Kind::Forbidden,
            "without TLS, the server answers only to localhost and loopback addresses",
        ));
    }
    let is_foreign = match (header(headers, "sec-fetch-site"), header(headers, "origin")) {
        (Some(site), _) => !["same-origin", "none"].contains(&site),
        (None, origin) => origin.is_some_and(|origin| origin.split_once("://").map(|(_, from)| from) != Some(host)),
    };
    let follows_a_link = request.method() == Method::GET && request.uri().path() == "/";
    if is_foreign && !follows_a_link {
        return Err(Error::new(Kind::Forbidden, "the request comes from another site's page"));
    }
    Ok(())
}

pub(super) async fn guard(State(server): Shared, request: Request, next: Next) -> Response {
    let mut response = match admit(&server, &request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => Rejection(refusal).into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// What follows a scheme's name in the `Authorization` header.
pub(super) fn credentials(headers: &HeaderMap, scheme: &str) -> Option<String> {
    let (named, rest) = header(headers, "authorization")?.split_once(' ')?;
    named.eq_ignore_ascii_case(scheme).then(|| rest.trim().into())
}

pub(super) async fn identify(
    server: &Arc<Server>,
    prove: impl FnOnce(&Server) -> Result<Identity> + Send + 'static,
) -> Result<(Identity, Ruleoff)> {
    let shared = server.clone();
    let found =
        blocking(move || prove(&shared).and_then(|identity| Ok((identity.clone(), shared.caller(&identity)?)))).await;
    if found.as_ref().is_err_and(|failure| failure.kind == Kind::NotLoggedIn) {
        server.counters.count_failed_login();
        tokio::time::sleep(PENALTY).await;
    }
    found
}

impl FromRequestParts<Arc<Server>> for Caller {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> super::Result<Caller> {
        let found = match (credentials(&parts.headers, "bearer"), credentials(&parts.headers, "basic")) {
            (Some(token), _) => identify(server, move |server| server.accounts.by_token(&token)).await,
            (_, Some(pair)) => {
                let pair =
                    BASE64_STANDARD.decode(pair).ok().and_then(|pair| String::from_utf8(pair).ok()).unwrap_or_default();
                let prove = move |server: &Server| {
                    let (name, password) = pair.split_once(':').ok_or_else(wrong_password)?;
                    server.accounts.by_password(name, password)
                };
                identify(server, prove).await
            }
            _ => Err(Error::new(Kind::NotLoggedIn, "this needs a login")
                .hint("send `Authorization: Bearer TOKEN`, with a token from /api/login or `ruleoff user token`")),
        };
        Ok(Caller(found?.1))
    }
}
