//! A client's report, as `packs/*.toml` declares it: some titles, and a query for each section.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use crate::document::{self, Node, Result};
use crate::project::{read_file, toml_files, unreadable};
use crate::{Located, ProjectError, ProjectFile, suggestion};

const BUILT_IN: [(&str, &str); 1] = [("factsheet", include_str!("../packs/factsheet.toml"))];

#[derive(Clone, Debug)]
pub struct Pack {
    pub name: String,
    pub file: Arc<ProjectFile>,
    pub title: Located<String>,
    pub subtitle: Option<Located<String>>,
    pub footer: Option<Located<String>>,
    /// As 0xRRGGBB.
    pub color: u32,
    /// A condition on `entities`, for when none is named.
    pub entities: Option<Located<String>>,
    pub sections: Vec<Section>,
}

#[derive(Clone, Debug)]
pub struct Section {
    pub title: Located<String>,
    pub sql: Located<String>,
    pub note: Option<Located<String>>,
    /// Both by column.
    pub formats: BTreeMap<String, Located<String>>,
    pub labels: BTreeMap<String, Located<String>>,
    pub chart: Option<Chart>,
    pub rows: RowsAs,
    pub is_half_width: bool,
    pub hide_if_empty: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chart {
    Bar,
    Line,
    Area,
}

/// How a page shows a section's rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RowsAs {
    #[default]
    Table,
    /// Each value in large type, under its label.
    Figures,
    /// Only its chart is shown.
    Hidden,
}

impl Pack {
    /// The project's, and the built-in ones.
    pub fn names(folder: &Path) -> Result<Vec<String>> {
        let files = toml_files(&folder.join("packs")).map_err(|error| unreadable("packs", error))?;
        let own = files.iter().filter_map(|name| name.strip_suffix(".toml"));
        let mut names: Vec<String> = own.chain(BUILT_IN.map(|(name, _)| name)).map(String::from).collect();
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// A file of the project's takes the place of a built-in pack.
    pub fn open(folder: &Path, name: &str) -> Result<Pack> {
        let (names, path) = (Pack::names(folder)?, format!("packs/{name}.toml"));
        if !names.iter().any(|known| known == name) {
            return Err(ProjectError::new(format!("there is no pack `{name}`"))
                .hint(suggestion(name, names.iter().map(String::as_str))));
        }
        // A shell makes the file before `pack factsheet --show > packs/factsheet.toml` has run.
        let text = if folder.join(&path).exists() { read_file(folder, &path)? } else { String::new() };
        match BUILT_IN.iter().find(|(known, _)| *known == name && text.is_empty()) {
            Some((_, text)) => {
                Pack::read(name, ProjectFile { path: format!("built-in pack {name}"), text: text.to_string() })
            }
            None => Pack::read(name, ProjectFile { path, text }),
        }
    }

    pub fn read(name: &str, file: ProjectFile) -> Result<Pack> {
        let file = Arc::new(file);
        document::read(&file, |document| {
            let keys = document.keys(&["title", "subtitle", "footer", "color", "entities", "section"])?;
            Ok(Pack {
                name: name.into(),
                file: file.clone(),
                title: keys.require("title", Node::text)?,
                subtitle: keys.get("subtitle", Node::text)?,
                footer: keys.get("footer", Node::text)?,
                color: keys.get("color", color)?.unwrap_or(0x17406d),
                entities: keys.get("entities", Node::text)?,
                sections: keys
                    .require("section", |sections| sections.items().into_iter().map(Section::read).collect())?,
            })
        })
    }
}

fn color(node: Node) -> Result<u32> {
    let text = node.text()?;
    let digits = text
        .strip_prefix('#')
        .filter(|digits| digits.len() == 6 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
    digits
        .and_then(|digits| u32::from_str_radix(digits, 16).ok())
        .ok_or_else(|| text.place.error("write a color as `#17406d`"))
}

impl Section {
    fn read(node: Node) -> Result<Section> {
        let keys =
            node.keys(&["title", "sql", "note", "formats", "labels", "chart", "rows", "width", "hide_if_empty"])?;
        let by_column =
            |node: Node| node.entries()?.into_iter().map(|(name, text)| Ok((name.value, text.text()?))).collect();
        Ok(Section {
            title: keys.require("title", Node::text)?,
            sql: keys.require("sql", Node::text)?,
            note: keys.get("note", Node::text)?,
            formats: keys.or_default("formats", by_column)?,
            labels: keys.or_default("labels", by_column)?,
            chart: keys.get("chart", |node| {
                node.choice(&[("bar", Chart::Bar), ("line", Chart::Line), ("area", Chart::Area)])
            })?,
            rows: keys.or_default("rows", |node| {
                node.choice(&[("table", RowsAs::Table), ("figures", RowsAs::Figures), ("hidden", RowsAs::Hidden)])
            })?,
            is_half_width: keys.or_default("width", |node| node.choice(&[("full", false), ("half", true)]))?,
            hide_if_empty: keys.or_default("hide_if_empty", Node::boolean)?,
        })
    }
}
