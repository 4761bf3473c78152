//! A project: the folder of TOML files that says what is stored and what is built.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use crate::document::{self, Node, Result, check_name};
use crate::sources::read_rules;
use crate::{Feed, Located, Model, Place, ProjectError, ProjectFile, SourceRule, SourceRules, Table};

/// A project's files by relative path. Each commit records them.
pub type ProjectFiles = BTreeMap<String, String>;

const SETTINGS: &str = "ruleoff.toml";

macro_rules! built_in {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../tables/", $name, ".toml")))),*] };
}

const BUILT_IN_TABLES: [(&str, &str); 16] = built_in!(
    "entities",
    "composite_members",
    "securities",
    "identifiers",
    "issuers",
    "underlyings",
    "prices",
    "fx_rates",
    "holidays",
    "positions",
    "lots",
    "nav",
    "performance",
    "trades",
    "close_lots",
    "cash"
);

#[derive(Clone, Debug, Default)]
pub struct Project {
    pub files: ProjectFiles,
    pub tables: BTreeMap<String, Table>,
    pub feeds: BTreeMap<String, Feed>,
    pub models: BTreeMap<String, Model>,
    pub sources: SourceRules,
    /// The pivot currency of cross rates.
    pub fx_via: Option<String>,
}

impl Project {
    pub fn open(folder: &Path) -> Result<Project> {
        if !folder.join(SETTINGS).is_file() {
            let error = ProjectError::new(format!("there is no {SETTINGS} in {}", folder.display()));
            return Err(error.hint("run `ruleoff init` to start a project, or name its folder with -C DIR"));
        }
        let mut paths = vec![SETTINGS.to_string()];
        for kind in ["tables", "feeds", "models"] {
            let names = toml_files(&folder.join(kind)).map_err(|error| unreadable(kind, error))?;
            paths.extend(names.iter().map(|name| format!("{kind}/{name}")));
        }
        let mut files = ProjectFiles::new();
        for path in paths {
            let bytes = fs::read(folder.join(&path)).map_err(|error| unreadable(&path, error))?;
            let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
            if malformed {
                return Err(ProjectError::new(format!("{path} is not UTF-8 text")).hint("save it as UTF-8"));
            }
            files.insert(path, text.into_owned());
        }
        Project::from_files(files)
    }

    pub fn from_files(files: ProjectFiles) -> Result<Project> {
        let mut project = Project::default();
        for (name, text) in BUILT_IN_TABLES {
            let file = Arc::new(ProjectFile { path: format!("built-in table {name}"), text: text.into() });
            project.tables.insert(name.into(), document::read(&file, |node| Table::read(name, node, None))?);
        }
        for (name, file) in named_files(&files, "tables/") {
            check_name(&name)?;
            let built_in = project.tables.remove(&name.value);
            let table = document::read(&file, |node| Table::read(&name, node, built_in))?;
            project.tables.insert(name.value, table);
        }
        let settings = ProjectFile { path: SETTINGS.into(), text: files.get(SETTINGS).cloned().unwrap_or_default() };
        document::read(&Arc::new(settings), |node| project.read_settings(node))?;
        for (name, file) in named_files(&files, "feeds/") {
            let feed = document::read(&file, |node| Feed::read(&name, node, &project.tables))?;
            project.feeds.insert(name.value, feed);
        }
        for (name, file) in named_files(&files, "models/") {
            check_name(&name)?;
            let model = document::read(&file, |node| Model::read(&name, node, &project.tables))?;
            project.models.insert(name.value, model);
        }
        Ok(Project { files, ..project })
    }

    fn read_settings(&mut self, document: Node) -> Result<()> {
        let keys = document.keys(&["sources", "fx"])?;
        self.sources = keys.or_default("sources", |node| read_rules(node, &self.tables))?;
        self.fx_via = keys.or_default("fx", |fx| fx.keys(&["via"])?.get("via", Node::text))?.map(|via| via.value);
        Ok(())
    }

    /// The rule for a table: the model's own if it has one, else the project's.
    pub fn source_rule(&self, table: &str, model: Option<&Model>) -> SourceRule {
        model.and_then(|model| model.sources.get(table)).or(self.sources.get(table)).cloned().unwrap_or_default()
    }
}

fn unreadable(path: &str, error: io::Error) -> ProjectError {
    ProjectError::new(format!("cannot read {path}: {error}"))
}

/// The names of a folder's TOML files, without editors' hidden ones.
fn toml_files(folder: &Path) -> io::Result<Vec<String>> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.ends_with(".toml") && !name.starts_with('.') {
            names.push(name);
        }
    }
    Ok(names)
}

/// The files of one folder, each with the name of what it defines.
fn named_files(files: &ProjectFiles, folder: &str) -> Vec<(Located<String>, Arc<ProjectFile>)> {
    let named = |(path, text): (&String, &String)| {
        let name = path.strip_prefix(folder)?.strip_suffix(".toml")?;
        let file = Arc::new(ProjectFile { path: path.clone(), text: text.clone() });
        Some((Located { value: name.into(), place: Place { file: file.clone(), span: 0..0 } }, file))
    };
    files.iter().filter_map(named).collect()
}
