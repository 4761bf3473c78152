use url::Url;

use super::{Models, model_names};
use crate::ProjectError;
use crate::document::{Node, Result};

/// Where `publish` keeps a copy of some models.
#[derive(Clone, Debug)]
pub struct Target {
    pub to: Address,
    pub models: Vec<String>,
    /// Of a database. By default, the first on its search path.
    pub schema: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Address {
    Postgres(Url),
    S3(Url),
    /// From the project's folder.
    Folder(String),
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Address::Postgres(url) | Address::S3(url) => url.fmt(f),
            Address::Folder(folder) => folder.fmt(f),
        }
    }
}

impl Address {
    fn read(node: Node) -> Result<Address> {
        let text = node.text()?.value;
        if !text.contains("://") {
            return Ok(Address::Folder(text));
        }
        // These errors quote no line, since it may hold a password.
        let at = |message: String| ProjectError::new(format!("ruleoff.toml:{}: {message}", node.place().line()));
        let url = Url::parse(&text).map_err(|error| at(format!("this is no URL: {error}")))?;
        if url.password().is_some() || url.query_pairs().any(|(key, _)| key == "password") {
            let error = at("the URL has a password, which would be stored with every commit".into());
            return Err(error.hint("put it in PGPASSWORD or AWS_SECRET_ACCESS_KEY"));
        }
        match url.scheme() {
            "postgres" | "postgresql" => Ok(Address::Postgres(url)),
            "s3" => Ok(Address::S3(url)),
            other => Err(at(format!("`{other}://` is not supported")).hint("give postgres://, s3:// or a folder")),
        }
    }
}

impl Target {
    pub(super) fn read(section: Node, models: &Models) -> Result<Target> {
        let keys = section.keys(&["to", "models", "schema"])?;
        let (to, schema) = (keys.require("to", Address::read)?, keys.get("schema", Node::text)?);
        if let Some(schema) = schema.as_ref().filter(|_| !matches!(to, Address::Postgres(_))) {
            return Err(schema.place.error("only a database has a schema"));
        }
        let models = keys.require("models", |node| model_names(node, models))?;
        Ok(Target { to, models, schema: schema.map(|schema| schema.value) })
    }
}
