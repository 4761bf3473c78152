//! Loads a file through its draft, into a store that is thrown away, and says what came of it.

use std::path::Path;

use ruleoff_column::NO_ROW;
use ruleoff_column::{Heading, Rows};
use ruleoff_schema::{DateRange, Kind, Layout, Project, Table, counted, listed};
use ruleoff_store::{Note, Store};

use crate::error::Result;
use crate::options::LoadOptions;
use crate::report::Reject;
use crate::staged::reference::all_stored;

const NAME: &str = "draft";

pub(super) struct Trial {
    pub rows: usize,
    sums: Vec<String>,
    pub rejects: Vec<Reject>,
}

/// `set` and `layout` stand in for what the draft leaves open.
pub(super) fn run(
    project: &Project,
    feed: String,
    path: &Path,
    table: &Table,
    set: Vec<(String, String)>,
    layout: Layout,
) -> Result<Trial> {
    let mut files = project.files.clone();
    files.retain(|name, _| name.starts_with("tables/"));
    files.insert(format!("feeds/{NAME}.toml"), feed);
    let folder = tempfile::tempdir().map_err(ruleoff_store::StoreError::file("a scratch folder"))?;
    let (project, store) = (Project::from_files(files)?, Store::open(folder.path())?);
    let options =
        LoadOptions { paths: vec![path.into()], feed: Some(NAME.into()), set, layout, ..LoadOptions::default() };
    let mut rejects = crate::load(&project, &store, &options, &Note::default(), &[])?.rejects;
    rejects.retain(|reject| !reject.is_echo);
    let head = store.head()?;
    let rows = if table.kind == Kind::Reference {
        all_stored(&head, table, DateRange::ALL)?
    } else {
        let batches = head.batches(&table.name, DateRange::ALL)?;
        store.read(&Vec::from_iter(batches.values().flat_map(|batch| &batch.rows)), &Heading::of_table(table))?
    };
    Ok(Trial { rows: rows.len(), sums: sums(table, &rows), rejects })
}

/// Those in a row's own currency are added up by that.
fn sums(table: &Table, rows: &Rows) -> Vec<String> {
    let has_amounts = table.columns.iter().any(|column| column.additive);
    let sum = |(heading, values): (&Heading, &ruleoff_column::Column)| {
        let by = rows
            .sort_keys(heading.name.ends_with("_local").then_some("currency").filter(|name| rows.get(name).is_some()))
            .groups();
        let ids = by.ids.iter().enumerate().map(|(row, &id)| if values.is_null(row) { NO_ROW } else { id });
        let ids = Vec::from_iter(ids);
        let sums = values.sums(&ids, by.count());
        let part = |(group, &row): (usize, &u32)| {
            ids.contains(&(group as u32)).then_some(())?;
            let currency = rows
                .get("currency")
                .and_then(|codes| codes.text(row as usize))
                .filter(|_| heading.name.ends_with("_local"));
            Some(format!(
                "{}{}",
                currency.map(|code| format!("{code} ")).unwrap_or_default(),
                sums.spelled(group, heading.ty)?
            ))
        };
        format!("{} adds up to {}", heading.name, listed(by.first_rows.iter().enumerate().filter_map(part)))
    };
    let is_summed = |name: &str| {
        table
            .column(name)
            .is_some_and(|column| column.ty.is_exact() && (column.additive || !has_amounts && table.is_attribute(name)))
    };
    rows.iter()
        .filter(|(heading, values)| is_summed(&heading.name) && values.null_count() < values.len())
        .map(sum)
        .collect()
}

impl Trial {
    pub fn told(&self, table: &Table) -> Vec<String> {
        let mut lines =
            vec![format!("Tried on that file, it would load {} into {}.", counted(self.rows, "row"), table.name)];
        lines.extend(self.sums.iter().map(|sum| format!("  {sum}")));
        if let Some(first) = self.rejects.first() {
            lines.push(format!(
                "It would meet {}, and the first rejects {}:",
                counted(self.rejects.len(), "error"),
                first.rejected
            ));
            lines.extend([
                format!("  {}", Reject { file: "the file".into(), ..first.clone() }),
                format!("  {}", first.hint),
            ]);
        }
        lines
    }
}
