//! Runs a pack's queries for its entities, and says which cells are not fit to be reported.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use ruleoff_mart::State;
use ruleoff_query::{EachEntity, Met, Prepared, QueryError, Session, Stop};
use ruleoff_schema::{Date, ENTITY_ID, Located, Pack, ProjectError};
use ruleoff_store::{CellsRead, Closings, Control, Progress, all_cores};

use crate::document::{Document, Heading, Part, values_of};
use crate::wording::Words;
use crate::{PackError, Result, broken, page, workbook};

/// Of one section.
const MOST_ROWS: usize = 100_000;
/// So many entities' cells are read together, and held in memory.
const ENTITIES_TOGETHER: usize = 250;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    Html,
    Xlsx,
}

pub struct Order {
    pub pack: Pack,
    pub date: Date,
    /// None means all that have a cell on the date, and meet the pack's condition.
    pub entities: BTreeSet<String>,
    pub medium: Medium,
    pub is_draft: bool,
}

/// One entity's file.
pub struct Made {
    pub entity: String,
    pub is_closed: bool,
    pub bytes: Vec<u8>,
    pub cells: CellsRead,
    pub unready: Vec<Unready>,
}

/// A cell that is missing, failed, or open and stale.
pub struct Unready {
    /// `None` where the entity has no cell at all on the date.
    pub model: Option<String>,
    pub entity: String,
    pub date: Date,
    pub state: State,
}

/// An entity, whether it has any cell on the date, and its words.
type Addressee = (String, bool, Words);

/// A fault in a query is shown where the query stands.
fn at(sql: &Located<String>) -> impl Fn(QueryError) -> PackError {
    |error| match error {
        QueryError::Invalid { message, hint } => ProjectError { hint, ..sql.place.error(message) }.into(),
        QueryError::NotAQuery => sql.place.error(error.to_string()).into(),
        QueryError::Failed(message) => QueryError::Failed(sql.place.error(message).to_string()).into(),
        other => other.into(),
    }
}

async fn addressees(queries: &EachEntity, Order { pack, date, entities, .. }: &Order) -> Result<Vec<Addressee>> {
    let rows = async |sql: &str| queries.run(&queries.prepare(sql, *date).await?, "", usize::MAX).await;
    let quoted: Vec<String> = entities.iter().map(|entity| format!("'{}'", entity.replace('\'', "''"))).collect();
    let among = if let [only] = &quoted[..] { format!("entity_id = {only}") } else { "entity_id <> 'ALL'".into() };
    let built = format!("(select distinct entity_id from system.cells where effective_date = $date and {among})");
    let condition = pack.entities.as_ref().filter(|_| entities.is_empty());
    let sql = format!(
        "select entity_id from {built} left join as_of('entities', $date) using (entity_id) where ({}\n)",
        condition.map_or("true", |text| text)
    );
    let found = rows(&sql).await.map_err(at(condition.unwrap_or(&pack.title)))?;
    let found: BTreeSet<String> = values_of(found.column(0))?.into_iter().flatten().collect();

    let facts = rows("select * from as_of('entities', $date)").await?;
    let names = facts.schema_ref().fields().iter().map(|field| field.name().clone());
    let columns: BTreeMap<String, _> =
        names.zip(facts.columns()).map(|(name, array)| Ok((name, values_of(array)?))).collect::<Result<_>>()?;
    let places: BTreeMap<&String, usize> =
        columns[ENTITY_ID].iter().zip(0..).filter_map(|(id, row)| Some((id.as_ref()?, row))).collect();
    let addressee = |entity: &String| {
        let own = columns
            .iter()
            .map(|(name, values)| (name.clone(), places.get(entity).and_then(|&row| values[row].clone())));
        (entity.clone(), found.contains(entity), Words::new(entity, *date, own))
    };
    Ok(if entities.is_empty() { &found } else { entities }.iter().map(addressee).collect())
}

async fn prepare(queries: &EachEntity, pack: &Pack, date: Date) -> Result<Vec<(Prepared, Vec<Heading>)>> {
    let mut sections = Vec::new();
    for section in &pack.sections {
        let query = queries.prepare(&section.sql, date).await.map_err(at(&section.sql))?;
        let headings = Heading::all_of(section, query.schema())?;
        sections.push((query, headings));
    }
    Ok(sections)
}

async fn make_some(
    session: Session,
    order: &Order,
    closings: &Closings,
    addressees: Vec<Addressee>,
    control: Control,
) -> Result<Vec<Made>> {
    let &Order { ref pack, date, medium, is_draft, .. } = order;
    let queries =
        EachEntity::new(&session, addressees.iter().map(|(entity, ..)| entity.clone()), control.cancel.clone().into())?;
    let (sections, mut made) = (prepare(&queries, pack, date).await?, Vec::new());
    for (entity, has_cells, words) in addressees {
        let (fill, mut parts) =
            (|text: &Option<Located<String>>| text.as_ref().map(|text| words.fill(text)).transpose(), Vec::new());
        for (section, (query, headings)) in pack.sections.iter().zip(&sections) {
            let rows = queries.run(query, &entity, MOST_ROWS).await.map_err(at(&section.sql))?;
            let columns = headings
                .iter()
                .zip(rows.columns())
                .map(|(heading, array)| Ok((heading, values_of(array)?)))
                .collect::<Result<_>>()?;
            let part = Part { section, title: words.fill(&section.title)?, note: fill(&section.note)?, columns };
            parts.extend((rows.num_rows() > 0 || !section.hide_if_empty).then_some(part));
        }
        let (mut cells, mut unready) = (CellsRead::new(), Vec::new());
        unready.extend((!has_cells).then(|| Unready {
            model: None,
            entity: entity.clone(),
            date,
            state: State::Missing,
        }));
        for Met { model, entity, date, fault } in queries.take_cells() {
            let model = &session.mart().models[model];
            let is_new = cells.entry((model.stored_as.clone(), entity.to_string())).or_default().insert(date);
            unready.extend(fault.filter(|_| is_new).map(|state| Unready {
                model: Some(model.name.clone()),
                entity: entity.to_string(),
                date,
                state,
            }));
        }
        let is_closed = closings.covering(&entity, date).is_some();
        let stamp = format!(
            "{}Made from commit {}, at which {date} is {}.",
            if is_draft { "DRAFT. " } else { "" },
            session.commit(),
            if is_closed { "closed" } else { "open" }
        );
        let (title, subtitle, footer) = (words.fill(&pack.title)?, fill(&pack.subtitle)?, fill(&pack.footer)?);
        let document = Document { title, subtitle, footer, stamp, is_draft, color: pack.color, parts };
        let bytes = if medium == Medium::Html { page::html(&document) } else { workbook::xlsx(&document) }?;
        made.push(Made { entity, is_closed, bytes, cells, unready });
        control.report(Progress::Advanced { by: 1 });
    }
    Ok(made)
}

/// Runs `work` on threads whose stacks are deep enough for plans.
fn on_runtime<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    let runtime = ruleoff_query::runtime().map_err(broken)?;
    runtime.block_on(runtime.spawn(work)).map_err(broken)?
}

/// In the order of their entities.
pub fn make(session: &Session, order: Order, control: &Control) -> Result<Vec<Made>> {
    let (session, control) = (session.clone(), control.clone());
    let shared = Arc::new((order, session.snapshot().closings().map_err(QueryError::from)?));
    on_runtime(async move {
        let mut waiting = addressees(&EachEntity::new(&session, [], control.cancel.clone().into())?, &shared.0).await?;
        control.report(Progress::Begun { task: "Making packs", total: waiting.len() as u64 });
        let size = waiting.len().div_ceil(all_cores()).min(ENTITIES_TOGETHER);
        let shares =
            std::iter::from_fn(|| (!waiting.is_empty()).then(|| waiting.drain(..size.min(waiting.len())).collect()));
        let start = |share: Vec<Addressee>| {
            let (session, shared, control) = (session.clone(), shared.clone(), control.clone());
            tokio::spawn(async move { make_some(session, &shared.0, &shared.1, share, control).await })
        };
        let shares: Vec<Vec<Addressee>> = shares.collect();
        futures::stream::iter(shares)
            .map(start)
            .buffered(all_cores())
            .map(|made| made.map_err(broken)?)
            .try_concat()
            .await
    })
}

/// Finds the faults in a pack that show without running it.
pub fn check(session: &Session, pack: Pack) -> Result<()> {
    let (queries, date) = (EachEntity::new(session, [], Stop::default())?, Date(0));
    let columns = session.mart().project.tables["entities"].columns.iter().map(|column| (column.name.clone(), None));
    let (words, texts) = (
        Words::new("", date, columns),
        pack.sections.iter().flat_map(|section| section.note.iter().chain([&section.title])),
    );
    texts
        .chain([&pack.title])
        .chain(&pack.subtitle)
        .chain(&pack.footer)
        .try_for_each(|text| words.fill(text).map(drop))?;
    on_runtime(async move { prepare(&queries, &pack, date).await.map(drop) })
}
