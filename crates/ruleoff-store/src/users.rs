//! Who may log in. They are no part of history, and no password or token is kept.

use crate::{Result, Store};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub name: String,
    pub role: String,
    /// What a password is checked against.
    pub verifier: String,
    pub token_digest: Option<String>,
}

impl Store {
    /// In order of name.
    pub fn users(&self) -> Result<Vec<User>> {
        let query = sqlx::query_as("SELECT name, role, verifier, token_digest FROM users ORDER BY name");
        let users = self.ask(query.fetch_all(self.pool()))?.into_iter();
        Ok(users.map(|(name, role, verifier, token_digest)| User { name, role, verifier, token_digest }).collect())
    }

    /// Adds a user, or replaces the one of that name.
    pub fn save_user(&self, User { name, role, verifier, token_digest }: &User) -> Result<()> {
        let sql = "INSERT INTO users VALUES ($1, $2, $3, $4)
                   ON CONFLICT (name) DO UPDATE SET role = $2, verifier = $3, token_digest = $4";
        self.ask(
            sqlx::query(sql).bind(name).bind(role).bind(verifier).bind(token_digest.clone()).execute(self.pool()),
        )?;
        Ok(())
    }

    pub fn remove_user(&self, name: &str) -> Result<()> {
        self.ask(sqlx::query("DELETE FROM users WHERE name = $1").bind(name).execute(self.pool()))?;
        Ok(())
    }
}
