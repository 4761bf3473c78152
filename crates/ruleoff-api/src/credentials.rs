//! Passwords and tokens. The store keeps a SCRAM verifier of each password, and a digest of each token.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use pgwire::api::auth::sasl::scram::{ScramSecret, gen_salted_password};
use ring::digest::{SHA256, digest};
use subtle::ConstantTimeEq;

use crate::error::{Error, Result};

/// Of the administrator that a server makes for itself while there are no users.
pub const RESERVED_NAME: &str = "ruleoff";
/// A client pays for them on each connection, and the JDBC driver refuses more than 100,000.
pub const ITERATIONS: usize = 20_000;
pub fn random<const N: usize>() -> Result<[u8; N]> {
    let bytes = ring::rand::generate(&ring::rand::SystemRandom::new());
    Ok(bytes.map_err(Error::cannot("get random numbers"))?.expose())
}

/// It can stand in a URL and on a command line as it is.
pub fn new_token() -> Result<String> {
    Ok(random::<24>()?.iter().map(|byte| format!("{byte:02x}")).collect())
}

pub fn token_digest(token: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, token.as_bytes()))
}

/// In PostgreSQL's own form.
fn verifier_with(password: &str, salt: &[u8], iterations: usize) -> String {
    let salted = gen_salted_password(password, salt, iterations);
    let keys = match ScramSecret::verifier_from_salted_password(salt.into(), salted, iterations) {
        ScramSecret::Verifier { stored_key, server_key, .. } => [stored_key, server_key],
        ScramSecret::SaltedPassword { .. } => Default::default(),
    };
    let keys = keys.map(|key| BASE64_STANDARD.encode(key)).join(":");
    format!("SCRAM-SHA-256${iterations}:{}${keys}", BASE64_STANDARD.encode(salt))
}

pub fn verifier(password: &str) -> Result<String> {
    Ok(verifier_with(password, &random::<16>()?, ITERATIONS))
}

pub fn scram_secret(verifier: &str) -> Option<ScramSecret> {
    let [_, iterations, salt, stored_key, server_key] = verifier.split(['$', ':']).collect::<Vec<_>>()[..] else {
        return None;
    };
    let [salt, stored_key, server_key] = [salt, stored_key, server_key].map(|part| BASE64_STANDARD.decode(part).ok());
    Some(ScramSecret::Verifier {
        salt: salt?,
        iterations: iterations.parse().ok()?,
        stored_key: stored_key?,
        server_key: server_key?,
    })
}

pub fn is_password(password: &str, verifier: &str) -> bool {
    let Some(ScramSecret::Verifier { salt, iterations, .. }) = scram_secret(verifier) else { return false };
    verifier_with(password, &salt, iterations).as_bytes().ct_eq(verifier.as_bytes()).into()
}
