//! Delimited files that use EagleML's element names or Eagle's tags as headers, or that have a `batch_key` column.

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_expr::Compiler;
use ruleoff_schema::{Mode, Project, Table, counted};

use super::record::DIRECT;
use super::{Router, Transaction};
use crate::delivery::Delivered;
use crate::format::TableReader;
use crate::format::header::{Header, squashed};
use crate::format::records::{Element, Records};
use crate::map::Mapping;
use crate::options::LoadOptions;
use crate::report::{Refusal, Reject};

const BATCH_KEY: &str = "batchKey";

/// The names that the map's expressions use, roughly. They only help to find the header row.
pub(crate) fn wanted_names(project: &Project) -> Vec<&str> {
    let texts =
        project.eagleml.records.values().flatten().flat_map(|publish| &publish.columns).map(|(_, text)| text.as_str());
    let words =
        texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_')).filter(|word| word.contains('_'));
    words.chain(DIRECT).chain([BATCH_KEY]).chain(project.eagleml.tags.keys().map(String::as_str)).collect()
}

pub(crate) struct FlatFile<'a> {
    record: &'a str,
    /// With tags, and the fields that are read directly, under EagleML's names.
    header: Header,
}

impl<'a> FlatFile<'a> {
    /// `None` unless the file has something of Eagle's that `table` would not take by name. Without a table, the record
    /// type is the one that has most of its columns.
    pub fn recognise<'c>(
        project: &'a Project,
        compiler: impl Fn() -> &'c Compiler,
        header: &Header,
        table: Option<&Table>,
    ) -> Option<FlatFile<'a>> {
        let own: BTreeSet<String> =
            table.into_iter().flat_map(Table::loadable).map(|(name, _)| squashed(name)).collect();
        let (foreign, eagles): (BTreeSet<_>, BTreeSet<_>) = (
            header.names.iter().map(|name| squashed(name)).collect(),
            wanted_names(project).into_iter().map(squashed).collect(),
        );
        if header.is_open || (&foreign - &own).is_disjoint(&eagles) {
            return None;
        }
        let known = |name: &String| {
            let name = project.eagleml.tags.get(&name.to_uppercase()).unwrap_or(name);
            let direct = DIRECT
                .into_iter()
                .chain([BATCH_KEY, "processingOptions"])
                .find(|direct| squashed(direct) == squashed(name));
            direct.or((squashed(name) == "source").then_some("sourceName")).map_or(name.clone(), String::from)
        };
        let header = Header { names: header.names.iter().map(known).collect(), ..header.clone() };
        let records = project.eagleml.records.iter().filter(|(_, publish)| {
            table.is_none_or(|table| publish.iter().any(|publish| publish.table.value == table.name))
        });
        let mut scores: BTreeMap<usize, Vec<&String>> = BTreeMap::new();
        for (record, publish) in records {
            let mapping = Mapping::of_record(project, compiler(), publish, None, None, &LoadOptions::default()).ok()?;
            let is_telling = |name: &String| {
                !own.contains(name) && (table.is_some() || !DIRECT.iter().any(|direct| squashed(direct) == *name))
            };
            scores
                .entry(header.count_of(&mapping.wanted().into_iter().map(squashed).filter(is_telling).collect()))
                .or_default()
                .push(record);
        }
        let (score, records) = scores.pop_last()?;
        let has = |name: &str| header.names.iter().any(|known| known == name);
        // One such column in a file that loads by name anyway is a coincidence.
        let is_eagles = has(BATCH_KEY)
            || has("primaryAssetId")
            || score >= 2
            || score == 1
                && table.is_some_and(|table| Mapping::by_name(table, &header, &LoadOptions::default()).is_err());
        // Lots have all that positions have, and close lots much of a trade's. A file that has no more is of the latter.
        let table_of = |record: &&String| &project.tables[&project.eagleml.records[*record][0].table.value];
        let is_detail = |record: &&String| {
            table_of(record).rolls_up_into.is_some() || project.eagleml.records[*record][0].requires.is_some()
        };
        let record = *records.iter().min_by_key(|record| is_detail(record))?;
        let is_rival = |other: &&String| {
            table_of(other).name != table_of(&record).name && (is_detail(&record) || !is_detail(other))
        };
        (is_eagles && (table.is_some() || score > 0 && !records.iter().any(is_rival)))
            .then_some(FlatFile { record, header })
    }

    #[tracing::instrument(level = "debug", skip_all, name = "read_flat_eagleml")]
    pub fn read(self, mut router: Router<'_, 'a>, table: Box<dyn TableReader>) -> Result<Delivered<'a>, Refusal> {
        let names = &self.header.names;
        router.header = Some(self.header.clone());
        let has_procedures = names.iter().any(|name| name == "procedureMode" || name == "updateSwitch");
        let (mut element, mut firsts) = (Element::default(), BTreeMap::new());
        let mut take = |block: &Records| {
            for &record in block.records.iter().filter(|&&record| block.fields_of(record).any(|text| !text.is_empty()))
            {
                if (record.width as usize) < names.len()
                    || block.fields_of(record).skip(names.len()).any(|text| !text.is_empty())
                {
                    let message = format!(
                        "it has {}, and the header has {}",
                        counted(record.width as usize, "field"),
                        names.len()
                    );
                    return Err(Reject::new(
                        message,
                        "a value with the delimiter in it needs quotes; the file may also have been cut off",
                    )
                    .on_line(record.line)
                    .into());
                }
                let field = |wanted: &str| {
                    names
                        .iter()
                        .zip(block.fields_of(record))
                        .find(|(name, text)| *name == wanted && !text.is_empty())
                        .map(|(_, text)| text.to_string())
                };
                let (batch_key, options) = (field(BATCH_KEY), field("processingOptions").unwrap_or_default());
                // All rows of one key are one transaction, wherever they stand.
                let line =
                    batch_key.as_ref().map_or(record.line, |key| *firsts.entry(key.clone()).or_insert(record.line));
                let name = format!("the transaction from line {line}");
                let transaction = Transaction {
                    name,
                    line,
                    serial: line as usize,
                    batch_key,
                    options,
                    mode: has_procedures.then_some(Mode::Upsert),
                    ..Transaction::default()
                };
                element.begin(record.line);
                let fields = names
                    .iter()
                    .zip(block.fields_of(record))
                    .filter(|(name, _)| *name != BATCH_KEY && *name != "processingOptions");
                fields.for_each(|(name, text)| element.push(name, text));
                let has_record = element.fields().any(|(_, text)| !text.is_empty());
                router.route(&transaction, self.record, has_record.then_some(&element))?;
            }
            Ok(())
        };
        table.read_text(&(0..names.len()).collect::<Vec<_>>(), &mut take)?;
        router.finish()
    }
}
