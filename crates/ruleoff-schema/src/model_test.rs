//! A test of models, as `tests/*.toml` declares it: some rows in, and the rows that must come out.

use std::path::Path;
use std::sync::Arc;

use crate::document::{self, Node, Result};
use crate::project::{read_file, toml_files, unreadable};
use crate::{Located, ProjectFile};

/// Each name comes with rows as CSV, under a header.
#[derive(Debug)]
pub struct ModelTest {
    /// Tables or feeds.
    pub given: Vec<(Located<String>, Located<String>)>,
    /// Models.
    pub expect: Vec<(Located<String>, Located<String>)>,
}

impl ModelTest {
    /// Those of a project, in order.
    pub fn names(folder: &Path) -> Result<Vec<String>> {
        let files = toml_files(&folder.join("tests")).map_err(|error| unreadable("tests", error))?;
        let mut names: Vec<String> =
            files.iter().filter_map(|name| name.strip_suffix(".toml")).map(String::from).collect();
        names.sort();
        Ok(names)
    }

    pub fn read(folder: &Path, name: &str) -> Result<ModelTest> {
        let path = format!("tests/{name}.toml");
        let rows = |section: Node| {
            let all = section
                .entries()?
                .into_iter()
                .map(|(name, node)| Ok((name, node.text()?)))
                .collect::<Result<Vec<_>>>()?;
            if all.is_empty() {
                Err(section.place().error("this section is empty, so the test would show nothing"))
            } else {
                Ok(all)
            }
        };
        document::read(&Arc::new(ProjectFile { text: read_file(folder, &path)?, path }), |document| {
            let keys = document.keys(&["given", "expect"])?;
            Ok(ModelTest { given: keys.require("given", rows)?, expect: keys.require("expect", rows)? })
        })
    }
}
