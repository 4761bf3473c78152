//! Runs a project's `tests/*.toml`, each in a store of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use ruleoff_load::LoadOptions;
use ruleoff_mart::{BuildOptions, Mart, Selection, Visibility};
use ruleoff_query::{Format, Session};
use ruleoff_schema::{EFFECTIVE_DATE, ENTITY_ID, Located, ModelTest, StoreLocation, suggestion};
use ruleoff_store::{Store, unobserved};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{Error, Result};
use crate::handle::Ruleoff;
use crate::loading::load_into;
use crate::querying::Query;

#[derive(Debug, Serialize, ToSchema)]
pub struct Tested {
    pub test: String,
    pub passed: bool,
    /// Rows that were rejected, and cells that failed.
    pub faults: Vec<String>,
    pub differences: Vec<Mismatched>,
}

/// Rows as lines of CSV.
#[derive(Debug, Serialize, ToSchema)]
pub struct Mismatched {
    pub model: String,
    pub header: String,
    /// That were expected, and did not come.
    pub missing: Vec<String>,
    pub unexpected: Vec<String>,
}

/// The lines of a TOML text may be indented. The first record is the header.
fn records(text: &str) -> std::result::Result<Vec<Vec<String>>, csv::Error> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).trim(csv::Trim::All).from_reader(text.as_bytes());
    reader.deserialize().collect()
}

fn unindented(text: &str) -> String {
    text.lines().map(str::trim_start).filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect()
}

/// So that 1.50 is 1.5.
fn by_value(number: &str) -> &str {
    if number.contains('.') && !number.contains(['e', 'E']) {
        number.trim_end_matches('0').trim_end_matches('.')
    } else {
        number
    }
}

impl Ruleoff {
    /// Runs the named tests, or with none all of them. The project's own store is not opened.
    pub fn test(&self, names: &[String]) -> Result<Vec<Tested>> {
        self.only_admin("test")?;
        let (mart, all) = (self.compiled()?, ModelTest::names(&self.folder.path)?);
        let names: Vec<&str> =
            names.iter().map(|name| name.trim_start_matches("tests/").trim_end_matches(".toml")).collect();
        if let Some(name) = names.iter().find(|name| !all.iter().any(|known| known == **name)) {
            return Err(Error::wrong(format!("there is no test `{name}`"))
                .hint(suggestion(name, all.iter().map(String::as_str))));
        }
        let chosen = all.iter().filter(|name| names.is_empty() || names.contains(&name.as_str()));
        chosen.map(|name| self.run_test(&mart, name, &ModelTest::read(&self.folder.path, name)?)).collect()
    }

    fn run_test(&self, mart: &Arc<Mart>, name: &str, test: &ModelTest) -> Result<Tested> {
        let (folder, note) = (tempfile::tempdir()?, self.note("test"));
        let store = Store::open_at(folder.path(), &StoreLocation::default(), unobserved())?.under(self.control.clone());
        let mut options = LoadOptions {
            staged_in: Some(folder.path().into()),
            project_folder: self.folder.path.clone(),
            ..LoadOptions::default()
        };
        for (table, rows) in &test.given {
            let known = || mart.project.tables.keys().chain(mart.project.feeds.keys());
            if !known().any(|known| *known == table.value) {
                let error = table.place.error(format!("there is no table or feed `{}`", table.value));
                return Err(error.hint(suggestion(table, known().map(String::as_str))).into());
            }
            options.paths.push(folder.path().join(format!("{}.csv", table.value)));
            std::fs::write(&options.paths[options.paths.len() - 1], unindented(rows))?;
        }
        for (model, _) in &test.expect {
            mart.model_index(model)
                .map_err(|error| model.place.error(error.message).hint(error.hint.unwrap_or_default()))?;
        }
        let mut faults: Vec<String> =
            load_into(&mart.project, &store, &options, &note)?.rejects.iter().map(ToString::to_string).collect();
        let selection = Selection {
            models: test.expect.iter().map(|(model, _)| model.value.clone()).collect(),
            ..Selection::all()
        };
        let built = ruleoff_mart::build(mart, &store, &BuildOptions { no_details: true, ..selection.into() }, &note)?;
        let failures = built.failures.iter().filter(|failure| !failure.is_knock_on);
        faults.extend(failures.map(|cell| {
            format!("{} failed for {} on {}: {}", cell.model, cell.entity_id, cell.effective_date, cell.reason)
        }));
        let mut differences = Vec::new();
        for (model, expected) in &test.expect {
            differences.extend(self.compare(
                Session::new(mart.clone(), store.head()?, Visibility::default())?,
                model,
                expected,
            )?);
        }
        Ok(Tested { test: name.into(), passed: faults.is_empty() && differences.is_empty(), faults, differences })
    }

    /// In the columns that `expected` has, and in any order of rows.
    fn compare(&self, session: Session, model: &str, expected: &Located<String>) -> Result<Option<Mismatched>> {
        let wanted = records(&unindented(expected))
            .map_err(|error| expected.place.error(format!("these rows cannot be read: {error}")))?;
        let (header, wanted) =
            wanted.split_first().ok_or_else(|| expected.place.error("this needs at least a header"))?;
        let columns = session.mart().models[session.mart().model_index(model)?].columns();
        let known = || columns.iter().map(|column| column.name.as_str()).chain([ENTITY_ID, EFFECTIVE_DATE]);
        if let Some(name) = header.iter().find(|name| !known().any(|known| known == *name)) {
            return Err(expected
                .place
                .error(format!("{model} has no column `{name}`"))
                .hint(suggestion(name, known()))
                .into());
        }
        let (sql, mut text) = (format!("select \"{}\" from mart.\"{model}\"", header.join("\", \"")), Vec::new());
        Query { handle: self.clone(), session, sql }.write(Format::Csv { verbatim: true }, &mut text)?;
        let found = records(&String::from_utf8_lossy(&text)).map_err(Error::cannot("read a test's result"))?;
        let is_number: Vec<bool> = header
            .iter()
            .map(|name| columns.iter().any(|column| column.name == *name && column.ty.is_number()))
            .collect();
        let mut rows: BTreeMap<Vec<&str>, [Vec<String>; 2]> = BTreeMap::new();
        for (side, row) in wanted.iter().map(|row| (0, row)).chain(found.iter().skip(1).map(|row| (1, row))) {
            let values =
                row.iter().zip(&is_number).map(|(value, &is_number)| if is_number { by_value(value) } else { value });
            rows.entry(values.collect()).or_default()[side].push(row.join(","));
        }
        let beyond = |side: usize| {
            rows.values().flat_map(|both| both[side].iter().skip(both[1 - side].len()).cloned()).collect::<Vec<_>>()
        };
        let mismatched =
            Mismatched { model: model.into(), header: header.join(","), missing: beyond(0), unexpected: beyond(1) };
        Ok(Some(mismatched).filter(|rows| !rows.missing.is_empty() || !rows.unexpected.is_empty()))
    }
}
