//! How sources and entities have been spelled, so that a load can tell a second spelling without reading any table.

use std::collections::BTreeSet;

use ruleoff_column::Heading;
use ruleoff_schema::{DateRange, ENTITY_ID, Kind, Naming, Project, SOURCE, Table, Type};
use serde::{Deserialize, Serialize};

use crate::catalog::Shelf;
use crate::{Result, Snapshot};

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Names {
    /// Each after its table.
    pub sources: BTreeSet<(String, String)>,
    pub entities: BTreeSet<String>,
}

impl Snapshot {
    /// All that loads have noted, also those of rows that have gone since. `None` if none has noted any.
    pub fn noted_names(&self) -> Result<Option<Names>> {
        let mut all: Option<Names> = None;
        for entry in self.entries(Shelf::Names, "", DateRange::ALL)? {
            let (all, Names { sources, entities }) =
                (all.get_or_insert_default(), postcard::from_bytes(&entry.packed)?);
            all.sources.extend(sources);
            all.entities.extend(entities);
        }
        Ok(all)
    }

    /// Those that the tables have now. It reads the whole catalog, and a column of each reference table.
    pub fn names_in_use(&self, project: &Project) -> Result<Names> {
        let mut names = Names::default();
        for table in project.tables.values().filter(|table| table.kind == Kind::Reference) {
            let heading = Heading::new(SOURCE, Type::Text);
            for segment in self.segments(&table.name, DateRange::ALL)? {
                let sources =
                    self.store().read_segments(&[segment], std::slice::from_ref(&heading))?.column_or_nulls(&heading);
                let distinct = sources.distinct_texts().into_iter();
                names.sources.extend(distinct.map(|(source, _)| (table.name.clone(), source.into())));
            }
        }
        self.note_batches(project, &mut names)?;
        self.note_listed_entities(project, &mut names)?;
        Ok(names)
    }

    /// As [`Snapshot::names_in_use`], without reading prices and the like.
    pub fn entities_in_use(&self, project: &Project) -> Result<BTreeSet<String>> {
        let mut names = Names::default();
        self.note_batches(project, &mut names)?;
        self.note_listed_entities(project, &mut names)?;
        Ok(names.entities)
    }

    fn note_batches(&self, project: &Project, names: &mut Names) -> Result<()> {
        for table in project.tables.values().filter(|table| table.kind != Kind::Reference) {
            for day in self.batch_days(&table.name, DateRange::ALL)?.values() {
                for (key, _) in day.batches()? {
                    names.sources.insert((table.name.clone(), key.source.to_string()));
                    names.entities.insert(key.entity.to_string());
                }
            }
        }
        Ok(())
    }

    fn note_listed_entities(&self, project: &Project, names: &mut Names) -> Result<()> {
        let lists = |table: &&Table| table.kind == Kind::Reference && table.naming(ENTITY_ID) > Some(Naming::Mention);
        for table in project.tables.values().filter(lists) {
            let rows = self.reference_rows(table, &[], DateRange::ALL, None::<fn(&_) -> _>)?;
            let entities = rows.column_or_nulls(&Heading::new(ENTITY_ID, Type::Text));
            names.entities.extend(entities.distinct_texts().into_iter().map(|(entity, _)| entity.into()));
        }
        Ok(())
    }
}
