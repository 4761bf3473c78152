//! Models whose rows come from a method that is written in Rust, where SQL would not do.
//!
//! A file in `calculations/` declares what the method reads and gives. So such a model is compiled, and goes stale, as a
//! query does, with no need for the method's code.

use std::sync::Arc;

use super::query::{Body, Query, read_inputs};
use crate::document::{self, Node, Result};
use crate::{Located, ProjectFile, suggestion};

const DECLARED: &str = include_str!("../../calculations/frtb.toml");

#[derive(Clone, Debug)]
pub struct Calculation {
    pub name: Located<String>,
    /// By input, the columns that it is given.
    pub reads: Vec<Vec<String>>,
    /// Its columns beside the key, which is of texts. They are doubles.
    pub numbers: Vec<String>,
    /// The version of its method, and its settings in `ruleoff.toml`, as fingerprints take them.
    pub definition: String,
}

pub(super) fn read(node: Node) -> Result<Query> {
    let (name, file) = (node.text()?, ProjectFile { path: "built-in calculations".into(), text: DECLARED.into() });
    let names = |node: Node| Ok(node.names()?.into_iter().map(|name| name.value).collect());
    document::read(&Arc::new(file), |document| {
        let keys = document.keys(&["version", "inputs", "reads", "results"])?;
        let results = keys.require("results", Node::entries)?;
        let Some((_, result)) = results.iter().find(|(known, _)| known.value == name.value) else {
            let error = name.place.error(format!("there is no calculation `{}`", name.value));
            return Err(error.hint(suggestion(&name, results.iter().map(|(known, _)| known.as_str()))));
        };
        let (result, mut inputs) = (result.keys(&["key", "numbers"])?, keys.require("inputs", read_inputs)?);
        // A fault in the model's fields is shown at its `from`, which must lie in its own file.
        inputs.iter_mut().take(1).for_each(|first| first.from.place = name.place.clone());
        let reads =
            keys.require("reads", |node| node.keys(&Vec::from_iter(inputs.iter().map(|input| input.name.as_str()))))?;
        let calculation = Calculation {
            reads: inputs.iter().map(|input| reads.require(&input.name, names)).collect::<Result<_>>()?,
            numbers: result.require("numbers", names)?,
            definition: keys.require("version", Node::scalar)?.value,
            name,
        };
        Ok(Query { body: Body::Calculation(calculation), key: result.require("key", Node::names)?, inputs })
    })
}
