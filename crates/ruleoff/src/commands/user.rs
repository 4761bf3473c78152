use std::io::{self, IsTerminal};

use ruleoff_api::{Error, Result, User};
use serde_json::json;

use crate::context::Context;
use crate::terminal::columns;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Add a user. The password is read from the terminal or standard input
    Add {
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

fn password(context: &Context) -> Result<String> {
    if let Some(hosted) = &context.hosted {
        return Ok(hosted.host.password.clone());
    }
    if !io::stdin().is_terminal() {
        return Ok(io::stdin().lines().next().transpose()?.unwrap_or_default());
    }
    let typed = rpassword::prompt_password("Password: ")?;
    if rpassword::prompt_password("Again: ")? == typed {
        Ok(typed)
    } else {
        Err(Error::refused("the passwords differ"))
    }
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let (project, password) = (context.project()?, || password(context));
    let outline = |user: &User| json!({ "name": user.name, "role": user.role });
    let saved = |user: User, done: &str| {
        context.show(&outline(&user), || vec![format!("{done} {}, whose role is {}.", user.name, user.role)])
    };
    match args {
        Args::Add { name, role } => saved(project.add_user(&name, &role, &password)?, "Added"),
        Args::Password { name } => saved(project.set_password(&name, &password)?, "Changed the password of"),
        Args::Role { name, role } => saved(project.set_role(&name, &role)?, "Changed"),
        Args::Token { name } => {
            let token = project.new_token(&name)?;
            context.show(&json!({ "token": token }), || vec![token.clone()])
        }
        Args::Remove { name } => {
            context.show(&outline(&project.remove_user(&name)?), || vec![format!("Removed {name}.")])
        }
        Args::List => {
            let users = project.users()?;
            context.show(&users.iter().map(outline).collect::<Vec<_>>(), || {
                let rows = users.iter().map(|user| vec![user.name.clone(), user.role.clone()]);
                vec![if users.is_empty() {
                    "There are no users.".into()
                } else {
                    columns(&["name", "role"], 0..0, rows)
                }]
            })
        }
    }
}
