//! Lays files over the warehouse for one report.

use ruleoff_load::LoadOptions;
use ruleoff_schema::{Body, Date, DateRange, Kind, Project, shell_word};
use ruleoff_store::{BatchKey, Note, Snapshot, Store};

use crate::error::{Error, Result};
use crate::loading::load_into;

/// A calculation's files go to the feed that makes its first table, unless they are named after another table that it reads
/// or a feed's pattern takes them.
pub(crate) fn lay_over(
    project: &Project,
    trial: &Store,
    files: LoadOptions,
    (model, date): (&str, Date),
    note: &Note,
) -> Result<()> {
    let query = project.models[model].query.as_ref().filter(|query| matches!(query.body, Body::Calculation(_)));
    let tables: Vec<&str> = query.iter().flat_map(|query| &query.inputs).map(|input| input.from.as_str()).collect();
    let (feed, before) = (tables.first().and_then(|&first| project.tables[first].made_by_feed.clone()), trial.head()?);
    let (named, others): (Vec<_>, _) = files.paths.into_iter().partition(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_of = |table: &&str| name.starts_with(table) && project.tables[*table].made_by_feed.is_none();
        feed.is_none() || tables.iter().any(is_of) || project.feeds.values().any(|feed| feed.claims(&name))
    });
    // With files of both kinds, the constants are for the feed's.
    let of_named = if others.is_empty() { files.set.clone() } else { Vec::new() };
    for (paths, feed, set) in
        [(named, None, of_named), (others, feed, files.set)].into_iter().filter(|(paths, ..)| !paths.is_empty())
    {
        if let Some(reject) =
            load_into(project, trial, &LoadOptions { paths, feed, set, ..LoadOptions::default() }, note)?
                .rejects
                .first()
        {
            return Err(Error::refused(reject).hint(&reject.hint));
        }
    }
    let dated = tables.into_iter().filter(|&table| project.tables[table].kind != Kind::Reference);
    refuse_strays(&Vec::from_iter(dated), [&before, &trial.head()?], date)
}

/// Rows that do not join a book which is stored would leave its figures as they are, as if they cost nothing.
fn refuse_strays(tables: &[&str], [before, after]: [&Snapshot; 2], date: Date) -> Result<()> {
    let (mut stored, mut sent) = (Vec::<(&str, BatchKey)>::new(), Vec::new());
    for &table in tables {
        for (key, batch) in after.batches(table, DateRange::ALL)? {
            sent.extend((batch.commit > before.commit()).then_some((table, key)));
        }
        stored.extend(before.batches(table, DateRange::day(date))?.into_keys().map(|key| (table, key)));
    }
    for (table, key) in sent.iter().filter(|sent| !stored.contains(sent)) {
        let rival = stored.iter().find(|(other, known)| other == table && known.entity == key.entity);
        let stranger = stored.first().filter(|_| stored.iter().all(|(_, known)| known.entity != key.entity));
        let (column, sent, known) = match (rival, stranger) {
            _ if key.date != date => ("effective_date", key.date.to_string(), date.to_string()),
            (Some((_, known)), _) => ("source", key.source.to_string(), known.source.to_string()),
            (_, Some((_, known))) => ("entity_id", key.entity.to_string(), known.entity.to_string()),
            _ => continue,
        };
        let error = Error::refused(format!(
            "the trial rows of {table} have the {column} {sent}, so they would not join the stored ones of {date}"
        ));
        return Err(error.hint(format!("give --set {}", shell_word(&format!("{column}={known}")))));
    }
    Ok(())
}
