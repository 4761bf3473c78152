use std::path::Path;

use super::{Models, model_names};
use crate::Address;
use crate::document::{Node, Result};

/// Where `publish` keeps a copy of some models.
#[derive(Clone, Debug)]
pub struct Target {
    pub to: Address,
    pub models: Vec<String>,
    /// Of a database. By default, the first on its search path.
    pub schema: Option<String>,
}

impl Target {
    pub(super) fn read(section: Node, models: &Models) -> Result<Target> {
        let keys = section.keys(&["to", "models", "schema"])?;
        let (to, schema) = (keys.require("to", Address::read)?, keys.get("schema", Node::text)?);
        if let Some(schema) = schema.as_ref().filter(|_| !matches!(to, Address::Postgres(_))) {
            return Err(schema.place.error("only a database has a schema"));
        }
        if matches!(&to, Address::Folder(folder) if Path::new(folder.trim_start_matches("./")).starts_with("store")) {
            return Err(section.place().error("`store` is the store's own folder"));
        }
        let models = keys.require("models", |node| model_names(node, models))?;
        Ok(Target { to, models, schema: schema.map(|schema| schema.value) })
    }
}
