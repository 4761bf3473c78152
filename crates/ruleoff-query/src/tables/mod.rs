//! The names that a query can read.

mod as_of;
mod audit;
mod details;
mod filters;
mod listing;
mod lookups;
mod mart;
mod parameters;
mod scan;
mod sieve;
mod system;
mod together;
mod warehouse;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, MemoryCatalogProvider, SchemaProvider, TableProvider};
use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::SessionContext;
use parking_lot::Mutex;
use ruleoff_column::{Column, Heading, Rows};
use ruleoff_mart::{Mart, State, Visibility};
use ruleoff_schema::{Date, ENTITY_ID, FRTB, Table, Type};
use ruleoff_store::Snapshot;

use crate::Doubt;
pub(crate) use filters::Filters;
pub(crate) use listing::Listing;
pub(crate) use mart::{headings as model_headings, read_cells};
pub(crate) use scan::{Scanned, batch_of, schema_of};
use warehouse::Sources;

pub use together::Met;
pub(crate) use together::Together;

pub const CATALOG: &str = "ruleoff";

/// A cell's date and entity.
type Place = (Date, Arc<str>);

/// What one query reads from.
pub struct Reader {
    pub mart: Arc<Mart>,
    pub snapshot: Snapshot,
    visibility: Visibility,
    /// By model and state, the cells that were in a scan's reach and are not fresh.
    doubtful: Mutex<BTreeMap<(String, State), BTreeSet<Place>>>,
    /// Where the same queries run for one entity after another.
    pub(crate) together: Option<Together>,
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "commit {}", self.snapshot.commit())
    }
}

fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(error.into())
}

#[derive(Clone, Copy, Debug)]
enum Group {
    Mart,
    Warehouse,
    System,
    Frtb,
}

/// The first is that of a table which is named without one.
pub const SCHEMAS: [&str; 4] = ["mart", "warehouse", "system", FRTB];
const GROUPS: [(&str, Group); 4] =
    [(SCHEMAS[0], Group::Mart), (SCHEMAS[1], Group::Warehouse), (SCHEMAS[2], Group::System), (SCHEMAS[3], Group::Frtb)];

impl Reader {
    pub fn new(mart: Arc<Mart>, snapshot: Snapshot, visibility: Visibility) -> Reader {
        Reader { mart, snapshot, visibility, doubtful: Mutex::default(), together: None }
    }

    fn names_in(&self, group: Group) -> Vec<String> {
        match group {
            Group::Mart => {
                self.mart.project.models.keys().filter(|name| self.visibility.shows_model(name)).cloned().collect()
            }
            Group::Warehouse => self.mart.project.tables.keys().filter(|name| !name.contains('.')).cloned().collect(),
            Group::Frtb => {
                let tables = self.mart.project.tables.keys().filter_map(|name| name.strip_prefix("frtb."));
                tables.chain(details::NAMES).chain([parameters::NAME]).map(String::from).collect()
            }
            Group::System => system::NAMES.into_iter().chain(audit::NAMES).map(String::from).collect(),
        }
    }

    pub fn table_names(&self) -> Vec<String> {
        GROUPS
            .iter()
            .flat_map(|&(schema, group)| self.names_in(group).into_iter().map(move |name| format!("{schema}.{name}")))
            .collect()
    }

    /// `wanted`, and what [`Reader::visible`] goes by.
    fn with_entity(&self, table: &Table, wanted: &[Heading]) -> Vec<Heading> {
        let entity = table.column(ENTITY_ID).map(|column| Heading::new(ENTITY_ID, column.ty));
        wanted
            .iter()
            .cloned()
            .chain(entity.filter(|entity| self.visibility.is_limited() && !wanted.contains(entity)))
            .collect()
    }

    /// Whether a row of a reference table is shared by all entities, or is of one that is visible.
    fn is_visible(&self, table: &Table, rows: &Rows, row: usize) -> bool {
        !self.visibility.is_limited()
            || table.column(ENTITY_ID).is_none()
            || self.visibility.shows_entity(&rows.shown(row, ENTITY_ID))
    }

    /// Those of `places` in a reference table's rows that are visible.
    fn visible(&self, table: &Table, rows: &Rows, places: impl Iterator<Item = u32>) -> Rows {
        let mut rows = rows.take(&places.filter(|&row| self.is_visible(table, rows, row as usize)).collect::<Vec<_>>());
        let benchmark = Heading::new("benchmark_id", Type::Text);
        if let Some(ids) = rows.get(&benchmark.name).filter(|_| table.name == "entities") {
            let shown = Column::from_texts(
                (0..ids.len()).map(|row| ids.text(row).filter(|id| self.visibility.shows_entity(id))),
            );
            rows.set(benchmark, shown);
        }
        rows
    }

    /// The same store, with no doubts so far.
    pub(crate) fn for_entities(&self, entities: BTreeSet<String>) -> Reader {
        Reader {
            together: Some(Together::new(entities)),
            ..Reader::new(self.mart.clone(), self.snapshot.clone(), self.visibility.clone())
        }
    }

    pub fn doubts(&self) -> Vec<Doubt> {
        let mut doubts: BTreeMap<String, BTreeMap<State, usize>> = BTreeMap::new();
        for ((model, state), cells) in self.doubtful.lock().iter() {
            doubts.entry(model.clone()).or_default().insert(*state, cells.len());
        }
        doubts.into_iter().map(|(model, cells)| Doubt { model, cells }).collect()
    }
}

pub fn register(context: &SessionContext, reader: &Arc<Reader>) -> Result<()> {
    let catalog = MemoryCatalogProvider::new();
    for (name, group) in GROUPS {
        catalog.register_schema(name, Arc::new(Schema { reader: reader.clone(), group }))?;
    }
    context.register_catalog(CATALOG, Arc::new(catalog));
    lookups::register(context, reader);
    context.register_udtf("as_of", Arc::new(as_of::AsOf(reader.clone())));
    for function in datafusion::execution::SessionStateDefaults::default_table_functions() {
        context.register_udtf(function.name(), function.function().clone());
    }
    Ok(())
}

#[derive(Debug)]
struct Schema {
    reader: Arc<Reader>,
    group: Group,
}

#[async_trait]
impl SchemaProvider for Schema {
    fn table_names(&self) -> Vec<String> {
        self.reader.names_in(self.group)
    }

    fn table_exist(&self, name: &str) -> bool {
        self.table_names().iter().any(|known| known == name)
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if !self.table_exist(name) {
            return Ok(None);
        }
        let table: Scanned = match self.group {
            Group::Mart => mart::table(&self.reader, name)?,
            Group::Warehouse => warehouse::table(&self.reader, name, Sources::All),
            Group::System if audit::NAMES.contains(&name) => audit::table(&self.reader, name)?,
            Group::System => system::table(&self.reader, name),
            Group::Frtb if details::NAMES.contains(&name) => {
                return Ok(Some(Arc::new(details::view(&self.reader, name).await?)));
            }
            Group::Frtb if name == parameters::NAME => {
                return Ok(Some(Arc::new(parameters::view(&self.reader).await?)));
            }
            Group::Frtb => warehouse::table(&self.reader, &format!("{FRTB}.{name}"), Sources::All),
        };
        Ok(Some(Arc::new(table)))
    }
}
