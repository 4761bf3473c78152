//! Logins: how someone proves who they are, and for how long that holds.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;

use ring::digest::{SHA256, digest};
use ruleoff_api::credentials::{ITERATIONS, RESERVED_NAME, is_password, new_token, random, token_digest, verifier};
use ruleoff_schema::Role;
use ruleoff_store::{Store, User};

use crate::{Error, Kind, Result};

/// A wrong password is answered after this long, which slows guessing.
pub(crate) const PENALTY: Duration = Duration::from_millis(300);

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
    /// By their token's digest, each with its end.
    logins: Mutex<HashMap<String, (Identity, Instant)>>,
}

pub(crate) fn wrong_password() -> Error {
    Error::new(Kind::NotLoggedIn, "the name or the password is wrong")
}

fn lapsed() -> Error {
    Error::new(Kind::NotLoggedIn, "the login or token is not valid, or is so no longer").hint("log in again")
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
        if let Some((identity, _)) = self.logins.lock().get(&digest).filter(|(_, end)| Instant::now() < *end) {
            return Ok(identity.clone());
        }
        let user = self.find(|user| user.token_digest.as_ref() == Some(&digest))?.ok_or_else(lapsed)?;
        Ok(Identity { name: user.name, verifier: user.verifier })
    }

    pub fn user(&self, identity: &Identity) -> Result<User> {
        self.find(|user| user.name == identity.name && user.verifier == identity.verifier)?.ok_or_else(lapsed)
    }

    /// Gives the login's token.
    pub fn log_in(&self, identity: Identity, lasts: Duration) -> Result<String> {
        let (token, mut logins) = (new_token()?, self.logins.lock());
        logins.retain(|_, (_, end)| Instant::now() < *end);
        logins.insert(token_digest(&token), (identity, Instant::now() + lasts));
        Ok(token)
    }

    pub fn log_out(&self, token: &str) {
        self.logins.lock().remove(&token_digest(token));
    }
}
