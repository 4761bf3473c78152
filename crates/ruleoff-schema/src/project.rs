//! A project: the folder of TOML files that says what is stored and what is built.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use crate::document::{self, Node, Result, check_name};
use crate::edition::LATER_TABLES;
use crate::sources::read_rules;
use crate::{
    Body, Capital, EagleMap, Feed, Frtb, Located, Model, Place, ProjectError, ProjectFile, SourceRule, SourceRules,
    Table, Team,
};

/// A project's files by relative path. Each commit records them.
pub type ProjectFiles = BTreeMap<String, String>;

pub const SETTINGS: &str = "ruleoff.toml";
const EAGLEML: &str = "eagleml.toml";
const MOST_BYTES: u64 = 1 << 20;

/// For editors, by kind of file.
pub const JSON_SCHEMAS: [(&str, &str); 6] = [
    ("ruleoff", include_str!("../json/ruleoff.json")),
    ("table", include_str!("../json/table.json")),
    ("feed", include_str!("../json/feed.json")),
    ("model", include_str!("../json/model.json")),
    ("eagleml", include_str!("../json/eagleml.json")),
    ("pack", include_str!("../json/pack.json")),
];

macro_rules! built_in {
    ($folder:literal: $($name:literal),*) => { [$(($name, include_str!(concat!("../", $folder, "/", $name, ".toml")))),*] };
}

const BUILT_IN_TABLES: [(&str, &str); 37] = built_in!(
    "tables":
    "entities",
    "composite_members",
    "entity_identifiers",
    "securities",
    "identifiers",
    "issuers",
    "underlyings",
    "prices",
    "exchange_prices",
    "fx_rates",
    "holidays",
    "positions",
    "lots",
    "nav",
    "performance",
    "trades",
    "close_lots",
    "trade_quotes",
    "cash", "cash_balances", "accounts", "frtb.delta",
    "frtb.vega",
    "frtb.curvature",
    "frtb.drc",
    "frtb.rrao",
    "frtb.trades",
    "frtb.risk_factors",
    "frtb.underlyings",
    "frtb.books",
    "frtb.book_desks",
    "frtb.legal_entities",
    "frtb.vertices",
    "frtb.buckets",
    "frtb.equity_buckets",
    "frtb.csr_buckets",
    "frtb.own_parameters"
);

const BUILT_IN_FEEDS: [(&str, &str); 28] = built_in!(
    "feeds":
    "ark",
    "ishares",
    "ishares-de",
    "spdr",
    "invesco",
    "nport",
    "13f",
    "ecb", "vanguard", "mt535", "mt536", "mt940", "semt", "camt053", "bai2", "fundsxml", "ibflex", "bloomberg",
    "frtb",
    "frtb-drc",
    "frtb-rrao",
    "frtb-trades",
    "frtb-fx", "frtb-books", "frtb-legal-entities",
    "frtb-book-desks",
    "frtb-equity-buckets",
    "frtb-csr-buckets"
);

#[derive(Clone, Debug, Default)]
pub struct Project {
    pub files: ProjectFiles,
    pub tables: BTreeMap<String, Table>,
    /// With the built-in ones, unless a file of the same name takes their place.
    pub feeds: BTreeMap<String, Feed>,
    pub models: BTreeMap<String, Model>,
    pub sources: SourceRules,
    pub eagleml: EagleMap,
    /// The pivot currency of cross rates.
    pub fx_via: Option<String>,
    pub frtb: Frtb,
    pub capital: Capital,
    pub team: Team,
    displaced: Vec<String>,
}

/// How a table's derived columns come about.
pub struct Derivation {
    /// The stored column that they are mainly made of.
    pub from: &'static str,
    /// The section of `ruleoff.toml` that has their settings, and those settings as fingerprints take them.
    pub section: &'static str,
    pub settings: String,
}

impl Project {
    pub fn open(folder: &Path) -> Result<Project> {
        Project::from_files(Project::read_files(folder)?)
    }

    pub fn read_files(folder: &Path) -> Result<ProjectFiles> {
        if !folder.join(SETTINGS).is_file() {
            let error = ProjectError::new(format!("there is no {SETTINGS} in {}", folder.display()));
            return Err(error.hint("run `ruleoff init` to start a project, or name its folder with -C DIR"));
        }
        let mut paths = vec![SETTINGS.to_string()];
        paths.extend(folder.join(EAGLEML).is_file().then(|| EAGLEML.to_string()));
        for kind in ["tables", "feeds", "models"] {
            let names = toml_files(&folder.join(kind)).map_err(|error| unreadable(kind, error))?;
            paths.extend(names.iter().map(|name| format!("{kind}/{name}")));
        }
        let mut files = ProjectFiles::new();
        for path in paths {
            let text = read_file(folder, &path)?;
            // A shell makes the file before `feed draft > feeds/new.toml` has run.
            if !(path.starts_with("feeds/") && text.is_empty()) {
                files.insert(path, text);
            }
        }
        Ok(files)
    }

    /// Where a feed's copybook is: in the project's folder, or beside the feed.
    pub fn copybook_in(folder: &Path, named: &Path) -> PathBuf {
        let beside = Path::new("feeds").join(named);
        if !folder.join(named).exists() && folder.join(&beside).exists() { beside } else { named.into() }
    }

    /// The files in a project's folder that no commit keeps: its tests, its packs, and its feeds' copybooks.
    pub fn read_companions(folder: &Path, files: &ProjectFiles) -> Result<ProjectFiles> {
        let mut own = Vec::new();
        for kind in ["tests", "packs"] {
            let names = toml_files(&folder.join(kind)).map_err(|error| unreadable(kind, error))?;
            own.extend(names.iter().map(|name| format!("{kind}/{name}")));
        }
        let feeds = Project::from_files(files.clone()).map(|project| project.feeds).unwrap_or_default();
        let copybooks =
            feeds.values().filter_map(|feed| Some(Project::copybook_in(folder, feed.layout.copybook.as_ref()?)));
        let is_inside = |path: &PathBuf| {
            path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
                && folder.join(path).is_file()
        };
        let paths = own.into_iter().chain(copybooks.filter(is_inside).map(|path| path.display().to_string()));
        paths.map(|path| read_file(folder, &path).map(|text| (path, text))).collect()
    }

    pub fn from_files(files: ProjectFiles) -> Result<Project> {
        let mut project = Project::default();
        for (name, text) in BUILT_IN_TABLES {
            let file = Arc::new(ProjectFile { path: format!("built-in table {name}"), text: text.into() });
            project.tables.insert(name.into(), document::read(&file, |node| Table::read(name, node, None))?);
        }
        let map = ProjectFile { path: "built-in eagleml.toml".into(), text: include_str!("../eagleml.toml").into() };
        document::read(&Arc::new(map), |node| project.eagleml.extend(node, &project.tables))?;
        for name in LATER_TABLES.into_iter().filter(|name| files.contains_key(&format!("models/{name}.toml"))) {
            project.displace(name);
        }
        for (name, file) in named_files(&files, "tables/") {
            check_name(&name)?;
            let table = document::read(&file, |node| {
                if LATER_TABLES.contains(&name.as_str()) && node.entries()?.iter().any(|(key, _)| key.value == "kind") {
                    project.displace(&name);
                }
                Table::read(&name, node, project.tables.remove(&name.value))
            })?;
            project.tables.insert(name.value, table);
        }
        project.tables.values().try_for_each(|table| project.check_roll_up(table))?;
        project
            .tables
            .values()
            .filter_map(|table| table.sign.as_ref())
            .try_for_each(|sign| sign.check(&project.tables))?;
        if let Some(text) = files.get(EAGLEML) {
            let file = Arc::new(ProjectFile { path: EAGLEML.into(), text: text.into() });
            document::read(&file, |node| project.eagleml.extend(node, &project.tables))?;
        }
        for (name, text) in BUILT_IN_FEEDS {
            if project.displaced.iter().any(|table| text.contains(&format!("[publish.{table}]"))) {
                continue;
            }
            let file = Arc::new(ProjectFile { path: format!("built-in feed {name}"), text: text.into() });
            let feed = document::read(&file, |node| Feed::read(name, node, &project.tables))?;
            project.feeds.insert(name.into(), Feed { is_built_in: true, ..feed });
        }
        for (name, file) in named_files(&files, "feeds/") {
            let feed = document::read(&file, |node| Feed::read(&name, node, &project.tables))?;
            project.feeds.insert(name.value, feed);
        }
        let models = named_files(&files, "models/");
        let names: Vec<&str> = models.iter().map(|(name, _)| name.as_str()).collect();
        for (name, file) in &models {
            check_name(name)?;
            let model = document::read(file, |node| Model::read(name, node, &project.tables, &names))?;
            if let Some(other) = project.models.values().find(|other| other.stored_as == model.stored_as) {
                let (first, stored) = (&other.name, &model.stored_as);
                let error = name
                    .place
                    .error(format!("`{first}` and `{}` would both keep their cells as `{stored}`", name.value));
                return Err(error.hint(format!(
                    "in the file of the one that is new, write `stored_as = \"{stored}_2\"` at the top"
                )));
            }
            project.models.insert(name.value.clone(), model);
        }
        let settings = ProjectFile { path: SETTINGS.into(), text: files.get(SETTINGS).cloned().unwrap_or_default() };
        document::read(&Arc::new(settings), |node| project.read_settings(node))?;
        Ok(Project { files, ..project })
    }

    fn displace(&mut self, table: &str) {
        self.tables.remove(table);
        self.displaced.push(table.into());
        self.eagleml.records.retain(|_, publishes| {
            let is_for_others_too =
                publishes.is_empty() || publishes.iter().any(|publish| publish.table.value != table);
            publishes.retain(|publish| publish.table.value != table);
            is_for_others_too
        });
    }

    /// `None` where the project has something of its own by that name.
    pub fn built_in_table(&self, name: &str) -> Option<&Table> {
        self.tables.get(name).filter(|_| !self.displaced.iter().any(|displaced| displaced == name))
    }

    fn read_settings(&mut self, document: Node) -> Result<()> {
        let keys = document.keys(&[&["sources", "fx", "returns", "frtb", "store"], &Team::KEYS[..]].concat())?;
        keys.get("store", crate::StoreLocation::read)?;
        for (name, value) in crate::returns::settings(keys.node("returns"))? {
            self.models.values_mut().for_each(|model| model.fill_in(name, &value));
        }
        self.team = Team::read(&keys, &self.models)?;
        (self.frtb, self.capital) = keys.or_default("frtb", crate::frtb::read)?;
        for query in self.models.values_mut().flat_map(|model| &mut model.query) {
            if let Body::Calculation(calculation) = &mut query.body {
                calculation.definition += &self.capital.definition();
            }
        }
        self.sources = keys.or_default("sources", |node| read_rules(node, &self.tables))?;
        self.fx_via = keys.or_default("fx", |fx| fx.keys(&["via"])?.get("via", Node::text))?.map(|via| via.value);
        Ok(())
    }

    fn check_roll_up(&self, table: &Table) -> Result<()> {
        let Some(name) = &table.rolls_up_into else { return Ok(()) };
        let fits = |into: &&Table| {
            let is_alike =
                |column: &crate::TableColumn| table.column(&column.name).is_none_or(|ours| column.ty.holds(ours.ty));
            into.kind == table.kind
                && into.rolls_up_into.is_none()
                && into.key.iter().all(|key| table.is_key(key))
                && into.columns.iter().all(is_alike)
        };
        let rivals = self
            .tables
            .values()
            .filter(|other| other.rolls_up_into.as_ref().is_some_and(|into| into.value == name.value));
        if self.tables.get(&name.value).filter(fits).is_none() || rivals.count() > 1 {
            let error = name.place.error(format!("`{}` cannot roll up into `{}`", table.name, name.value));
            return Err(error.hint("that must be a snapshot table with part of this one's key and the same types, and no other may roll up into it"));
        }
        Ok(())
    }

    /// The name that the rows of a table or a model are kept under.
    pub fn stored_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.models.get(name).filter(|_| !self.tables.contains_key(name)).map_or(name, |model| &model.stored_as)
    }

    /// `None` where a table has no derived columns.
    pub fn derivation(&self, table: &Table) -> Option<Derivation> {
        let derives = table.columns.iter().any(|column| column.is_derived);
        derives.then(|| Derivation { from: "amounts", section: crate::FRTB, settings: self.frtb.definition() })
    }

    /// The rule for a table: the model's own if it has one, else the project's.
    pub fn source_rule(&self, table: &str, model: Option<&Model>) -> SourceRule {
        model.and_then(|model| model.sources.get(table)).or(self.sources.get(table)).cloned().unwrap_or_default()
    }
}

pub(crate) fn read_file(folder: &Path, path: &str) -> Result<String> {
    let mut bytes = Vec::new();
    let read = fs::File::open(folder.join(path)).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| unreadable(path, error))? as u64 > MOST_BYTES {
        return Err(
            ProjectError::new(format!("{path} is larger than 1 MB")).hint("long lists of values belong in a table")
        );
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        return Err(ProjectError::new(format!("{path} is not UTF-8 text")).hint("save it as UTF-8"));
    }
    Ok(text.into_owned())
}

pub(crate) fn unreadable(path: &str, error: io::Error) -> ProjectError {
    ProjectError::new(format!("cannot read {path}: {error}"))
}

/// The names of a folder's TOML files, without editors' hidden ones.
pub(crate) fn toml_files(folder: &Path) -> io::Result<Vec<String>> {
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
