//! Who may log in to a server.

use ruleoff_schema::suggestion;
use ruleoff_store::User;

use crate::credentials::{RESERVED_NAME, new_token, token_digest, verifier};
use crate::error::{Error, Result};
use crate::handle::Ruleoff;

/// It is called only once all else is known to be right, since it may ask a person.
pub type Password<'a> = &'a dyn Fn() -> Result<String>;

fn new_verifier(password: Password) -> Result<String> {
    match password()? {
        empty if empty.is_empty() => {
            Err(Error::wrong("the password is empty").hint("type it, or give it on standard input"))
        }
        password => verifier(&password),
    }
}

impl Ruleoff {
    /// In order of name.
    pub fn users(&self) -> Result<Vec<User>> {
        self.only_admin("user").and_then(|()| Ok(self.reader()?.users()?))
    }

    fn user(&self, name: &str) -> Result<User> {
        let unknown = || Error::refused(format!("there is no user `{name}`")).hint("`ruleoff user list` lists them");
        self.users()?.into_iter().find(|user| user.name == name).ok_or_else(unknown)
    }

    fn known_role(&self, role: &str) -> Result<String> {
        let roles = self.project()?.team.roles;
        let unknown = || {
            Error::wrong(format!("there is no role `{role}`")).hint(suggestion(role, roles.keys().map(String::as_str)))
        };
        roles.contains_key(role).then(|| role.into()).ok_or_else(unknown)
    }

    fn save_user(&self, user: User) -> Result<User> {
        Ok(self.reader()?.save_user(&user).map(|()| user)?)
    }

    pub fn add_user(&self, name: &str, role: &str, password: Password) -> Result<User> {
        let is_plain =
            (1..=63).contains(&name.len()) && name.chars().all(|c| c.is_alphanumeric() || "_-.@".contains(c));
        if !is_plain || name == RESERVED_NAME {
            let hint = if is_plain {
                "the server keeps this name for itself"
            } else {
                "use up to 63 letters, digits and _ - . @"
            };
            return Err(Error::wrong(format!("a user cannot be called `{name}`")).hint(hint));
        }
        if self.users()?.iter().any(|user| user.name == name) {
            return Err(Error::refused(format!("there is a user `{name}` already"))
                .hint("`ruleoff user password` and `ruleoff user role` change one"));
        }
        self.save_user(User {
            name: name.into(),
            role: self.known_role(role)?,
            verifier: new_verifier(password)?,
            token_digest: None,
        })
    }

    /// That ends the user's logins, and their token.
    pub fn set_password(&self, name: &str, password: Password) -> Result<User> {
        let user = self.user(name)?;
        self.save_user(User { verifier: new_verifier(password)?, token_digest: None, ..user })
    }

    pub fn set_role(&self, name: &str, role: &str) -> Result<User> {
        self.save_user(User { role: self.known_role(role)?, ..self.user(name)? })
    }

    /// It takes the place of the user's last.
    pub fn new_token(&self, name: &str) -> Result<String> {
        let token = new_token()?;
        self.save_user(User { token_digest: Some(token_digest(&token)), ..self.user(name)? }).map(|_| token)
    }

    pub fn remove_user(&self, name: &str) -> Result<User> {
        let user = self.user(name)?;
        Ok(self.reader()?.remove_user(name).map(|()| user)?)
    }
}
