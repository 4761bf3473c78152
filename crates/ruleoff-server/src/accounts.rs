//! Passwords, tokens and logins. The store keeps a SCRAM verifier of each password, and a digest of each token.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use parking_lot::Mutex;
use pgwire::api::auth::sasl::scram::{ScramSecret, gen_salted_password};
use ring::digest::{SHA256, digest};
use ruleoff_schema::Role;
use ruleoff_store::{Store, User};
use subtle::ConstantTimeEq;

use crate::{Failure, Kind, Result};

/// Of the administrator that a server makes for itself while there are no users.
pub const RESERVED_NAME: &str = "ruleoff";
/// A client pays for them on each connection, and the JDBC driver refuses more than 100,000.
const ITERATIONS: usize = 20_000;
const LOGIN_TIME: Duration = Duration::from_secs(12 * 3600);
/// A wrong password is answered after this long, which slows guessing.
pub(crate) const PENALTY: Duration = Duration::from_millis(300);

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let bytes = ring::rand::generate(&ring::rand::SystemRandom::new());
    Ok(bytes.map_err(Failure::cannot("get random numbers"))?.expose())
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

pub(crate) fn scram_secret(verifier: &str) -> Option<ScramSecret> {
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

fn is_password(password: &str, verifier: &str) -> bool {
    let Some(ScramSecret::Verifier { salt, iterations, .. }) = scram_secret(verifier) else { return false };
    verifier_with(password, &salt, iterations).as_bytes().ct_eq(verifier.as_bytes()).into()
}

/// Someone who has proved who they are. It lapses when they are removed, or their password is changed.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub name: String,
    pub verifier: String,
}

pub(crate) struct Accounts {
    store: Store,
    /// While there were no users at the start: the secret, and the administrator whose password and token it is.
    pub secret: Option<(String, User)>,
    /// Makes up the salts of those who do not exist.
    decoy: String,
    /// By their token's digest.
    logins: Mutex<HashMap<String, (Identity, Instant)>>,
}

pub(crate) fn wrong_password() -> Failure {
    Failure::new(Kind::NotLoggedIn, "the name or the password is wrong")
}

fn lapsed() -> Failure {
    Failure::new(Kind::NotLoggedIn, "the login or token is not valid, or is so no longer").hint("log in again")
}

impl Accounts {
    pub fn new(store: Store) -> Result<Accounts> {
        let secret = || -> Result<_> {
            let (secret, name, role) = (new_token()?, RESERVED_NAME.into(), Role::ADMIN.into());
            let user = User { name, role, verifier: verifier(&secret)?, token_digest: Some(token_digest(&secret)) };
            Ok((secret, user))
        };
        let secret = store.users()?.is_empty().then(secret).transpose()?;
        Ok(Accounts { store, secret, decoy: new_token()?, logins: Mutex::default() })
    }

    fn find(&self, is_wanted: impl Fn(&User) -> bool) -> Result<Option<User>> {
        Ok(self.store.users()?.into_iter().chain(self.secret.iter().map(|(_, user)| user.clone())).find(is_wanted))
    }

    /// Whom someone claims to be. An unknown name gets a verifier that nothing matches, so it fails as a known one does.
    pub fn claim(&self, name: &str) -> Result<Identity> {
        let salt = BASE64_STANDARD.encode(&digest(&SHA256, format!("{} {name}", self.decoy).as_bytes()).as_ref()[..16]);
        let key = BASE64_STANDARD.encode(random::<32>()?);
        let known = self.find(|user| user.name == name)?.map(|user| user.verifier);
        Ok(Identity {
            name: name.into(),
            verifier: known.unwrap_or(format!("SCRAM-SHA-256${ITERATIONS}:{salt}${key}:{key}")),
        })
    }

    pub fn by_password(&self, name: &str, password: &str) -> Result<Identity> {
        Some(self.claim(name)?).filter(|claimed| is_password(password, &claimed.verifier)).ok_or_else(wrong_password)
    }

    pub fn by_token(&self, token: &str) -> Result<Identity> {
        let digest = token_digest(token);
        if let Some((identity, _)) = self.logins.lock().get(&digest).filter(|(_, since)| since.elapsed() < LOGIN_TIME) {
            return Ok(identity.clone());
        }
        let user = self.find(|user| user.token_digest.as_ref() == Some(&digest))?.ok_or_else(lapsed)?;
        Ok(Identity { name: user.name, verifier: user.verifier })
    }

    pub fn user(&self, identity: &Identity) -> Result<User> {
        self.find(|user| user.name == identity.name && user.verifier == identity.verifier)?.ok_or_else(lapsed)
    }

    /// Gives the login's token.
    pub fn log_in(&self, identity: Identity) -> Result<String> {
        let (token, mut logins) = (new_token()?, self.logins.lock());
        logins.retain(|_, (_, since)| since.elapsed() < LOGIN_TIME);
        logins.insert(token_digest(&token), (identity, Instant::now()));
        Ok(token)
    }

    pub fn log_out(&self, token: &str) {
        self.logins.lock().remove(&token_digest(token));
    }
}
