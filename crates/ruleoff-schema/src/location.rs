//! Where things are kept: the `[store]` section of `ruleoff.toml`, and the addresses that it shares with `[publish]`.

use std::path::Path;
use std::sync::Arc;

use url::Url;

use crate::document::{self, Node, Result};
use crate::project::{SETTINGS, read_file};
use crate::{ProjectError, ProjectFile};

/// By default, both are in the project's `store` folder.
#[derive(Clone, Debug, Default)]
pub struct StoreLocation {
    /// A PostgreSQL database.
    pub catalog: Option<Url>,
    /// A bucket or a folder.
    pub files: Option<Address>,
    /// The lines of the file that say so, counted from 1.
    lines: Vec<usize>,
}

impl StoreLocation {
    pub fn of_project(folder: &Path) -> Result<StoreLocation> {
        if folder.join(SETTINGS).exists() {
            StoreLocation::of_settings(&read_file(folder, SETTINGS)?)
        } else {
            Ok(StoreLocation::default())
        }
    }

    pub fn of_settings(text: &str) -> Result<StoreLocation> {
        document::read(&Arc::new(ProjectFile { path: SETTINGS.into(), text: text.into() }), |document| {
            let section = document.entries()?.into_iter().find(|(key, _)| key.value == "store");
            let Some((key, section)) = section else { return Ok(StoreLocation::default()) };
            let mut location = StoreLocation::read(section)?;
            location.lines.push(key.place.line());
            Ok(location)
        })
    }

    pub(crate) fn read(section: Node) -> Result<StoreLocation> {
        let keys = section.keys(&["catalog", "files"])?;
        let catalog = keys.get("catalog", |node| match Address::read(node)? {
            Address::Postgres(url) => Ok(url),
            _ => Err(node.place().error("a catalog is a postgres:// URL")),
        })?;
        let files = keys.get("files", |node| match Address::read(node)? {
            Address::Postgres(_) => Err(node.place().error("files go in a folder, or at an s3:// URL")),
            other => Ok(other),
        })?;
        Ok(StoreLocation {
            catalog,
            files,
            lines: section.entries()?.iter().map(|(key, _)| key.place.line()).collect(),
        })
    }

    /// The settings of a project whose store is in its own folder.
    pub fn left_out_of(settings: &str) -> Result<String> {
        let lines = StoreLocation::of_settings(settings)?.lines;
        let line = |(number, line)| format!("{}{line}", if lines.contains(&number) { "# " } else { "" });
        Ok((1..).zip(settings.split_inclusive('\n')).map(line).collect())
    }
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
    pub(crate) fn read(node: Node) -> Result<Address> {
        let text = node.text()?.value;
        // These errors quote no line, since it may hold a password.
        let at = |message: String| ProjectError::new(format!("ruleoff.toml:{}: {message}", node.place().line()));
        if !text.contains("://") {
            let is_setting = |word: &str| ["host=", "dbname=", "service="].iter().any(|key| word.starts_with(key));
            if text.starts_with('~') || text.split([' ', ';']).any(is_setting) {
                let error = at("this would be taken for a folder within the project".into());
                return Err(error.hint("give a postgres:// or s3:// URL, or a path without `~`"));
            }
            return Ok(Address::Folder(text));
        }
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
