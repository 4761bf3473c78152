//! One key of a reference table over time: the value that wins on each day, and why it wins.

use std::collections::BTreeMap;

use ruleoff_column::{Heading, NO_ROW, Rows};
use ruleoff_schema::{
    CommitId, Date, DateRange, EFFECTIVE_DATE, END_DATE, ENTITY_ID, Edition, Kind, Project, Right, SOURCE, SourceRule,
    Table, listed, suggestion,
};
use ruleoff_store::{COMMIT, FILE, Origin, REMOVED, Story, Timeline};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{Error, Result};
use crate::handle::{Ruleoff, View};

/// Of a table whose rows expire, such as prices, so many days are read unless others are asked for.
const USUAL_DAYS: i64 = 366;

#[derive(Default, Serialize, ToSchema)]
pub struct KeyTimeline {
    /// The days that were looked at. Null is open.
    pub from: Option<Date>,
    pub to: Option<Date>,
    /// Those that ever have a value. Each list of values is in this order.
    pub fields: Vec<String>,
    /// The source rule, best first.
    pub ranks: Vec<Rank>,
    pub max_age_days: Option<u32>,
    /// Earliest first. One without values is a gap, in which no row is in effect.
    pub periods: Vec<Period>,
    /// What each source says, whether or not it wins.
    pub versions: Vec<SourceVersion>,
    /// Rows that a later load replaced or removed.
    pub corrections: Vec<Correction>,
}

#[derive(Serialize, ToSchema)]
pub struct Rank {
    pub source: String,
    pub from: Option<Date>,
    pub through: Option<Date>,
}

#[derive(Serialize, ToSchema)]
pub struct Period {
    pub from: Option<Date>,
    pub through: Option<Date>,
    pub values: Vec<Winner>,
}

#[derive(Default, Serialize, ToSchema)]
pub struct Winner {
    /// Null too where sources are in dispute.
    pub value: Option<String>,
    pub source: Option<String>,
    pub why: String,
    pub is_disputed: bool,
    pub file: Option<String>,
    pub commit_id: Option<CommitId>,
}

#[derive(Serialize, ToSchema)]
pub struct SourceVersion {
    pub source: String,
    pub from: Option<Date>,
    pub through: Option<Date>,
    pub values: Vec<Option<String>>,
}

#[derive(Serialize, ToSchema)]
pub struct Correction {
    pub source: String,
    /// The start of the row.
    pub from: Option<Date>,
    pub commit_id: CommitId,
    pub file: Option<String>,
    pub is_removal: bool,
    pub changes: Vec<Corrected>,
}

#[derive(Serialize, ToSchema)]
pub struct Corrected {
    pub field: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

fn stated(date: Date) -> Option<Date> {
    Some(date).filter(|date| ![Date::ALWAYS, Date::FOREVER].contains(date))
}

pub(crate) fn reference_table<'p>(project: &'p Project, name: &str) -> Result<&'p Table> {
    let references = || project.tables.values().filter(|table| table.kind == Kind::Reference);
    references().find(|table| table.name == name).ok_or_else(|| {
        Error::wrong(format!("there is no reference table `{name}`"))
            .hint(suggestion(name, references().map(|table| table.name.as_str())))
    })
}

pub(crate) fn value(rows: &Rows, row: usize, field: &str) -> Option<String> {
    rows.entry(field).and_then(|(heading, column)| column.spelled(row, heading.ty))
}

struct Teller<'a> {
    table: &'a Table,
    rule: &'a SourceRule,
    story: &'a Story,
    dates: DateRange,
    fields: &'a [String],
    shows_files: bool,
}

impl Teller<'_> {
    /// A timeline is right only on the days that were asked for.
    fn spans<'t>(&self, timeline: &'t Timeline) -> impl Iterator<Item = (u32, DateRange)> + use<'t> {
        let DateRange { first, last } = self.dates;
        (0..timeline.rows().len() as u32).map(move |number| {
            let span = timeline.span(number);
            (number, DateRange { first: span.first.max(first), last: span.last.min(last) })
        })
    }

    fn periods(&self) -> Vec<Period> {
        let period = |first, last, values| Period { from: stated(first), through: stated(last), values };
        let (mut periods, mut next) = (Vec::new(), None);
        for (span, DateRange { first, last }) in self.spans(&self.story.merged) {
            periods.extend(next.filter(|&next| next < first).map(|next| period(next, first.plus(-1), Vec::new())));
            periods.push(period(
                first,
                last,
                self.fields.iter().map(|field| self.winner(field, span, first)).collect(),
            ));
            next = (last < self.dates.last).then(|| last.plus(1));
        }
        periods.extend(next.map(|next| period(next, self.dates.last, Vec::new())));
        periods
    }

    fn winner(&self, field: &str, span: u32, day: Date) -> Winner {
        let merged = &self.story.merged;
        if let Some(dispute) = merged.dispute(field, span) {
            return Winner { why: dispute.into(), is_disputed: true, ..Winner::default() };
        }
        let value = value(merged.rows(), span as usize, field);
        let Some(origin) = merged.origin(field, span) else {
            let why = if value.is_some() {
                "no source gives a value, so the table's own rule does"
            } else {
                "no source gives a value"
            };
            return Winner { value, why: why.into(), ..Winner::default() };
        };
        let others = self.story.sources.iter().filter(|(name, _)| *name != origin.source);
        let rivals = others.filter(|(_, timeline)| timeline.key_count() > 0).filter_map(|(_, timeline)| {
            Some(timeline.find(0, day)).filter(|&span| span != NO_ROW).and_then(|span| timeline.origin(field, span))
        });
        let reasons: Vec<String> = rivals.map(|rival| self.advantage(&origin, &rival, day)).collect();
        let why = if reasons.is_empty() { "is the only source with a value".into() } else { listed(reasons) };
        Winner {
            value,
            why: format!("{} {why}", origin.source),
            is_disputed: false,
            file: origin.file.filter(|_| self.shows_files),
            commit_id: Some(origin.commit),
            source: Some(origin.source),
        }
    }

    fn advantage(&self, winner: &Origin, rival: &Origin, day: Date) -> String {
        let (rank, other) = (|origin: &Origin| self.rule.rank(&origin.source, day, Edition::Current), &rival.source);
        let expires = self.table.expires(Edition::Current);
        if rank(winner) < rank(rival) {
            format!("ranks before {other}")
        } else if expires && winner.span.first > rival.span.first {
            format!("has a later row than {other}'s of {}", rival.span.first)
        } else if expires && rival.span.first < day {
            format!("states an end, so its row counts as later than {other}'s of {}", rival.span.first)
        } else {
            format!("agrees with {other}, which ranks alike")
        }
    }

    fn versions(&self) -> Vec<SourceVersion> {
        let mut versions = Vec::new();
        for (source, timeline) in &self.story.sources {
            versions.extend(self.spans(timeline).map(|(span, DateRange { first, last })| SourceVersion {
                source: source.clone(),
                from: stated(first),
                through: stated(last),
                values: self.fields.iter().map(|field| value(timeline.rows(), span as usize, field)).collect(),
            }));
        }
        versions
    }

    fn corrections(&self, fields: &[String]) -> Vec<Correction> {
        let (sent, mut latest, mut corrections) = (&self.story.sent, BTreeMap::new(), Vec::new());
        let is_removal = |row| sent.get(REMOVED).is_some_and(|removed| removed.is_true(row));
        for row in (0..sent.len()).filter(|&row| self.table.key.iter().all(|part| value(sent, row, part).is_some())) {
            let (source, start) =
                (sent.shown(row, SOURCE), sent.get(EFFECTIVE_DATE).and_then(|starts| starts.date(row)));
            let Some(before) = latest.insert((source.clone(), start), row).filter(|&before| !is_removal(before)) else {
                continue;
            };
            let change = |field: &str| {
                let (old, new) = (value(sent, before, field), value(sent, row, field).filter(|_| !is_removal(row)));
                (old != new).then(|| Corrected { field: field.into(), old, new })
            };
            corrections.push(Correction {
                source,
                from: start.and_then(stated),
                commit_id: CommitId(sent.get(COMMIT).and_then(|commits| commits.integer(row)).unwrap_or_default()),
                file: value(sent, row, FILE).filter(|_| self.shows_files && !is_removal(row)),
                is_removal: is_removal(row),
                changes: fields.iter().map(String::as_str).chain([END_DATE]).filter_map(change).collect(),
            });
        }
        corrections
    }
}

impl Ruleoff {
    /// `key` has the text of each of the key's columns. It goes by the project's source rule, and by no model's own.
    pub fn timeline(&self, table: &str, key: &[String], from: Option<Date>, to: Option<Date>) -> Result<KeyTimeline> {
        let View { mart, snapshot, visibility } = self.view(Right::Sql)?;
        let table = reference_table(&mart.project, table)?;
        if key.len() != table.key.len() {
            return Err(Error::wrong(format!("a key of {} has the parts {}", table.name, listed(&table.key))));
        }
        let mut dates = DateRange { first: from.unwrap_or(Date::ALWAYS), last: to.unwrap_or(Date::FOREVER) };
        if dates.first > dates.last {
            return Err(Error::wrong(format!("`from` {} is after `to` {}", dates.first, dates.last)));
        }
        if from.is_none() && table.max_age_days.is_some() {
            let latest = snapshot.segments(&table.name, dates)?.iter().map(|segment| segment.starts.last).max();
            dates.first =
                latest.and_then(stated).map_or(dates.first, |latest| latest.min(dates.last).plus(-USUAL_DAYS));
        }
        let rule = mart.project.source_rule(&table.name, None);
        let story = Story::read(&snapshot, table, rule.clone(), key, dates)?;
        let blank =
            KeyTimeline { from: stated(dates.first), to, max_age_days: table.max_age_days, ..KeyTimeline::default() };
        let mut owners = (0..story.sent.len()).filter_map(|row| value(&story.sent, row, ENTITY_ID));
        if owners.any(|entity| !visibility.shows_entity(&entity)) {
            return Ok(blank);
        }
        // A benchmark is another entity, which a limited role may not be allowed to know of.
        let is_shown = |name: &String| table.is_attribute(name) && !(visibility.is_limited() && name == "benchmark_id");
        let all: Vec<String> =
            Heading::of_table(table).into_iter().map(|heading| heading.name).filter(is_shown).collect();
        let was_sent = |field: &&String| story.sent.get(field).is_some_and(|column| column.null_count() < column.len());
        let fields: Vec<String> = all.iter().filter(was_sent).cloned().collect();
        let teller =
            Teller { table, rule: &rule, story: &story, dates, fields: &fields, shows_files: !visibility.is_limited() };
        let (periods, versions, corrections) = (teller.periods(), teller.versions(), teller.corrections(&all));
        let ranks = rule.0.iter().map(|entry| Rank {
            source: entry.source.clone(),
            from: stated(entry.dates.first),
            through: stated(entry.dates.last),
        });
        Ok(KeyTimeline { fields, ranks: ranks.collect(), periods, versions, corrections, ..blank })
    }
}
