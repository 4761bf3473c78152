use std::io::{self, IsTerminal};

use ruleoff_schema::suggestion;
use ruleoff_server::{RESERVED_NAME, new_token, token_digest, verifier};
use ruleoff_store::User;
use serde_json::json;

use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::terminal::columns;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Add a user. The password is read from the terminal or standard input
    Add {
        #[arg(value_parser = name)]
        name: String,
        /// `admin`, `reader`, or one under [roles] in ruleoff.toml
        #[arg(long)]
        role: String,
    },
    /// List the users
    List,
    /// Change a user's password, which ends their logins and their token
    Password { name: String },
    /// Change a user's role
    Role { name: String, role: String },
    /// Print a new token for the HTTP API, in place of the user's last
    Token { name: String },
    /// Remove a user
    Remove { name: String },
}

fn name(text: &str) -> std::result::Result<String, &'static str> {
    match text {
        RESERVED_NAME => Err("the server keeps this name for itself"),
        _ if (1..=63).contains(&text.len()) && text.chars().all(|c| c.is_alphanumeric() || "_-.@".contains(c)) => {
            Ok(text.into())
        }
        _ => Err("use up to 63 letters, digits and _ - . @"),
    }
}

fn new_verifier() -> Result<String> {
    let password = if io::stdin().is_terminal() {
        let typed = rpassword::prompt_password("Password: ")?;
        if rpassword::prompt_password("Again: ")? != typed {
            return Err(Failure::refused("the passwords differ"));
        }
        typed
    } else {
        io::stdin().lines().next().transpose()?.unwrap_or_default()
    };
    if password.is_empty() {
        Err(Failure::wrong("the password is empty").hint("type it, or give it on standard input"))
    } else {
        verifier(&password)
    }
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let (roles, store) = (context.project()?.team.roles, context.store()?);
    let users = store.users()?;
    let known_role = |role: String| match roles.contains_key(&role) {
        true => Ok(role),
        false => Err(Failure::wrong(format!("there is no role `{role}`"))
            .hint(suggestion(&role, roles.keys().map(String::as_str)))),
    };
    let find = |name: &str| {
        let unknown = || Failure::refused(format!("there is no user `{name}`")).hint("`ruleoff user list` lists them");
        users.iter().find(|user| user.name == name).cloned().ok_or_else(unknown)
    };
    let outline = |user: &User| json!({ "name": user.name, "role": user.role });
    let save = |user: User, done: &str| {
        store.save_user(&user)?;
        context.show(&outline(&user), || vec![format!("{done} {}, whose role is {}.", user.name, user.role)])
    };
    match args {
        Args::Add { name, .. } if find(&name).is_ok() => {
            Err(Failure::refused(format!("there is a user `{name}` already"))
                .hint("`ruleoff user password` and `ruleoff user role` change one"))
        }
        Args::Add { name, role } => {
            save(User { name, role: known_role(role)?, verifier: new_verifier()?, token_digest: None }, "Added")
        }
        Args::Password { name } => {
            let user = find(&name)?;
            save(User { verifier: new_verifier()?, token_digest: None, ..user }, "Changed the password of")
        }
        Args::Role { name, role } => save(User { role: known_role(role)?, ..find(&name)? }, "Changed"),
        Args::Token { name } => {
            let token = new_token()?;
            store.save_user(&User { token_digest: Some(token_digest(&token)), ..find(&name)? })?;
            context.show(&json!({ "token": token }), || vec![token.clone()])
        }
        Args::Remove { name } => {
            let user = find(&name)?;
            store.remove_user(&name)?;
            context.show(&outline(&user), || vec![format!("Removed {name}.")])
        }
        Args::List => context.show(&users.iter().map(outline).collect::<Vec<_>>(), || {
            let rows = users.iter().map(|user| vec![user.name.clone(), user.role.clone()]);
            vec![if users.is_empty() { "There are no users.".into() } else { columns(&["name", "role"], 0..0, rows) }]
        }),
    }
}
