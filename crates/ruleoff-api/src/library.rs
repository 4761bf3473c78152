//! The ready-made models, and the project that `init` starts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use ruleoff_schema::{Model, Project, ProjectFiles, listed, suggestion, with_model_renamed};
use serde::Serialize;
use utoipa::ToSchema;

use crate::difference::difference;
use crate::error::{Error, Result};
use crate::folder::compile;
use crate::handle::Ruleoff;

macro_rules! library {
    ($($name:ident)*) => {
        &[$((stringify!($name), include_str!(concat!("../templates/models/", stringify!($name), ".toml")))),*]
    };
}

const LIBRARY: &[(&str, &str)] = library!(
    position_details lot_details transaction_details cash_details security_details issuer_details by_security
    by_sector by_country by_rating by_currency top_ten fund_summary active_weights daily_change mtd_returns
    ytd_returns look_through custody_reconciliation cash_reconciliation lot_reconciliation nav_reconciliation price_checks
    returns period_returns monthly_returns security_returns contribution ytd_contribution attribution ytd_attribution
    composite_returns risk cash_flows outflow_signs trade_flows fund_flows flow_history valuations index_holdings index_returns
    own_returns member_values growth_to_month_end growth benchmark_growth sector_returns frtb_capital frtb_buckets frtb_allocation
);

/// The files of a new project, each with its text.
pub const STARTER: [(&str, &str); 6] = [
    ("ruleoff.toml", include_str!("../templates/starter/ruleoff.toml")),
    ("models/position_details.toml", include_str!("../templates/models/position_details.toml")),
    ("models/by_sector.toml", include_str!("../templates/models/by_sector.toml")),
    ("models/fund_summary.toml", include_str!("../templates/models/fund_summary.toml")),
    ("tests/sector_weights.toml", include_str!("../templates/starter/sector_weights.toml")),
    (".gitignore", "/store/\n"),
];

/// What [`Ruleoff::add_models`] did, or would do.
#[derive(Debug, Serialize, ToSchema)]
pub struct Added {
    pub files: Vec<String>,
    /// For each of those that the project had, the lines that go and come.
    pub differences: BTreeMap<String, Vec<String>>,
    pub dry_run: bool,
}

/// The name of each ready-made model, and what it is.
pub fn library() -> impl Iterator<Item = (&'static str, &'static str)> {
    LIBRARY.iter().map(|&(name, text)| (name, text.lines().next().unwrap_or_default().trim_start_matches("# ")))
}

/// Half a project file would hold up every command, so it is written whole or not at all. A link stays a link.
pub fn write_file(folder: &Path, name: &str, text: &str) -> Result<()> {
    let path = folder.join(name).canonicalize().unwrap_or_else(|_| folder.join(name));
    let written = ruleoff_store::write_whole(&path, &path.with_added_extension("draft"), text.as_bytes());
    written.map_err(|error| Error::refused(format!("cannot write {}: {error}", path.display())))
}

/// The library's models that one of them reads, by any means.
fn needs<'a>(library: &'a Project, name: &str) -> impl Iterator<Item = &'a String> {
    let read = library.models.get(name).into_iter().flat_map(|model| {
        let inputs = model.query.iter().flat_map(|query| &query.inputs).map(|input| &input.from.value);
        inputs.chain([&model.from.value]).chain(model.lookups.iter().map(|lookup| &lookup.table))
    });
    read.filter(|name| library.models.contains_key(*name))
}

/// The library, and some of its models, under the names that the project has given to its copies.
fn as_named_in(own: &ProjectFiles, names: &[String]) -> Result<(Project, Vec<String>)> {
    let mut files: ProjectFiles = LIBRARY.iter().map(|(name, text)| (Model::path_of(name), text.to_string())).collect();
    if let Some(name) = names.iter().find(|name| !files.contains_key(&Model::path_of(name))) {
        return Err(Error::wrong(format!("there is no ready-made model `{name}`"))
            .hint(suggestion(name, LIBRARY.iter().map(|(name, _)| *name))));
    }
    let mut names = names.to_vec();
    for Model { name, stored_as, .. } in Project::from_files(own.clone()).unwrap_or_default().models.values() {
        let [old, new] = [stored_as, name].map(|name| Model::path_of(name));
        if files.contains_key(&old) && !files.contains_key(&new) && !own.contains_key(&old) {
            files = with_model_renamed(files, [stored_as, name], stored_as)?;
            names.iter_mut().filter(|wanted| *wanted == stored_as).for_each(|wanted| wanted.clone_from(name));
        }
    }
    Ok((Project::from_files(files)?, names))
}

/// The files to write, and the models that they read of which the project keeps another version.
fn chosen(own: &ProjectFiles, library: &Project, names: &[String]) -> (ProjectFiles, BTreeSet<String>) {
    let (mut wanted, mut seen): (Vec<&String>, _) = (names.iter().collect(), BTreeSet::new());
    let (mut files, mut kept) = (ProjectFiles::new(), BTreeSet::new());
    while let Some(name) = wanted.pop() {
        let (path, is_new) = (Model::path_of(name), seen.insert(name));
        let text = &library.files[&path];
        match own.get(&path) {
            Some(theirs) if theirs != text && !names.contains(name) => {
                kept.insert(name.clone());
                continue;
            }
            Some(theirs) if theirs == text => {}
            _ => drop(files.insert(path, text.clone())),
        }
        wanted.extend(needs(library, name).filter(|_| is_new));
    }
    (files, kept)
}

impl Ruleoff {
    /// Starts a project with the models `position_details`, `by_sector` and `fund_summary`, and opens it.
    pub fn init(folder: impl Into<PathBuf>) -> Result<Ruleoff> {
        let folder = folder.into();
        if let Some((name, _)) = STARTER.iter().find(|(name, _)| name.ends_with(".toml") && folder.join(name).exists())
        {
            return Err(Error::refused(format!("{} already has {name}", folder.display()))
                .hint("start the project in another folder"));
        }
        for (name, text) in STARTER {
            // Positions must not reach git by accident, and an ignore file that is there already is kept.
            let kept =
                fs::read_to_string(folder.join(name)).map(|old| format!("{}\n", old.trim_end())).unwrap_or_default();
            write_file(&folder, name, &(kept + text))?;
        }
        ["tables", "feeds", "packs"].iter().try_for_each(|empty| fs::create_dir_all(folder.join(empty)))?;
        Ruleoff::open(folder)
    }

    /// Copies ready-made models into `models/`, with those that they need. With `replace`, the project's own copies go.
    pub fn add_models(&self, asked: &[String], replace: bool, dry_run: bool) -> Result<Added> {
        self.only_admin("model add")?;
        // The copy that is to be replaced may be one that cannot be read.
        let own = Project::read_files(&self.folder.path)?;
        let (library, names) = as_named_in(&own, asked)?;
        let (files, kept) = chosen(&own, &library, &names);
        if let Some(name) = names.iter().find(|name| !replace && own.contains_key(&Model::path_of(name))) {
            return Err(Error::refused(format!("the project already has {}", Model::path_of(name)))
                .hint("--replace shows how it differs from the library's, and replaces it"));
        }
        // The project's own version of a model that they read may lack a field, and its other models may need one that goes.
        let compile = |files: ProjectFiles| compile(Project::from_files(files)?);
        compile(own.clone().into_iter().chain(files.clone()).collect()).map_err(|fault| {
            let path = fault.place.as_ref().map(|place| place.file.path.clone()).unwrap_or_default();
            let fault = Error { message: format!("{}; no file was changed", fault.message), ..fault };
            let is_suspect = |name: &String| {
                if files.contains_key(&path) { kept.contains(name) } else { Model::path_of(name) == path }
            };
            let others: Vec<&str> = library
                .models
                .values()
                .filter(|model| is_suspect(&model.name))
                .map(|model| model.stored_as.as_str())
                .collect();
            if others.is_empty() {
                return fault;
            }
            let (all, others) = (format!("{} {}", asked.join(" "), others.join(" ")), listed(others));
            fault.hint(format!("the project's {others} may be out of date; try `ruleoff model add {all} --replace`"))
        })?;

        let differences =
            files.iter().filter_map(|(path, text)| Some((path.clone(), difference(own.get(path)?, text)))).collect();
        if !dry_run {
            let _editing = self.folder.editing.write();
            write_files(&self.folder.path, &files, &own)?;
        }
        Ok(Added { files: files.into_keys().collect(), differences, dry_run })
    }
}

/// All or none, since a model without one that it reads would hold up every command.
fn write_files(folder: &Path, files: &ProjectFiles, before: &ProjectFiles) -> Result<()> {
    for (count, (path, text)) in files.iter().enumerate() {
        write_file(folder, path, text).inspect_err(|_| {
            // The new files go first, which makes room for the old ones.
            let (replaced, added): (Vec<_>, Vec<_>) =
                files.keys().take(count).partition(|path| before.contains_key(*path));
            added.into_iter().for_each(|path| drop(std::fs::remove_file(folder.join(path))));
            replaced.into_iter().for_each(|path| drop(write_file(folder, path, &before[path])));
        })?;
    }
    Ok(())
}
