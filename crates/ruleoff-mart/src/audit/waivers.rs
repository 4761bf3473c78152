//! All that has been waived, and whether each waiver still holds.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use ruleoff_schema::{CommitId, Date, DateRange, Right};
use ruleoff_store::{Cell, FailedCheck, WaivedRow};

use super::Audit;
use crate::error::Result;
use crate::model::CHECK;
use crate::selection::Selection;
use crate::stale::{Survey, USUAL_SOURCE};

/// One waiver. What does not apply to its kind is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Accepted {
    pub commit: CommitId,
    /// `difference`, `check` or `reject`.
    pub kind: &'static str,
    pub model: Option<String>,
    pub entity: Option<String>,
    pub date: Option<Date>,
    pub check: Option<String>,
    pub key: Option<String>,
    pub reject: Option<String>,
    /// It still lets something stand that would otherwise need attention.
    pub holds: bool,
}

/// Something about a cell that can be waived.
pub(super) enum Subject<'a> {
    Difference(CommitId),
    /// By its field.
    Check(&'a str, Option<&'a WaivedRow>),
}

impl fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Subject::Difference(_) => f.write_str("its difference"),
            Subject::Check(field, None) => write!(f, "`{}`", field.trim_start_matches(CHECK)),
            Subject::Check(field, Some(row)) => {
                write!(f, "`{}` in the row {}", field.trim_start_matches(CHECK), row.key)
            }
        }
    }
}

fn failed_checks(record: &Cell) -> impl Iterator<Item = &FailedCheck> {
    record.built.iter().flat_map(|built| &built.failed_checks)
}

impl Subject<'_> {
    fn is_accepted_in(&self, record: &Cell) -> bool {
        match *self {
            Subject::Difference(through) => record.waiver.as_ref().is_some_and(|waiver| waiver.through == through),
            Subject::Check(field, row) => failed_checks(record).any(|failed| {
                failed.field == field && row.map_or(failed.waived, |row| failed.waived_rows.contains(row))
            }),
        }
    }
}

/// What one record of a cell accepts, and the one before did not.
pub(super) fn newly_accepted<'a>(old: &Cell, new: &'a Cell) -> Vec<Subject<'a>> {
    let of_check = |failed: &'a FailedCheck| {
        failed.waived_rows.iter().map(Some).chain([None]).map(|row| Subject::Check(&failed.field, row))
    };
    let all = new
        .waiver
        .iter()
        .map(|waiver| Subject::Difference(waiver.through))
        .chain(failed_checks(new).flat_map(of_check));
    all.filter(|subject| subject.is_accepted_in(new) && !subject.is_accepted_in(old)).collect()
}

impl Audit {
    /// Oldest first. It may give more than `selection` has.
    pub fn waivers(&self, selection: &Selection) -> Result<Vec<Accepted>> {
        let survey = Survey::new(&self.mart, self.head.clone())?;
        let mut found = self.of_cells(&survey, selection)?;
        self.add_stand_ins(&survey, selection, &mut found)?;
        let mut rejects = BTreeMap::<_, bool>::new();
        for (commit, id, omission, holds) in self.head.reject_waivers()? {
            if self.visibility.shows_all(&omission.entity) {
                *rejects.entry((commit, id, omission.entity, omission.date)).or_default() |= holds;
            }
        }
        for ((commit, id, entity, date), holds) in rejects {
            found.push(Accepted {
                commit,
                kind: "reject",
                entity,
                date,
                reject: Some(id.to_string()),
                holds,
                ..Accepted::default()
            });
        }
        found.sort_by_key(|accepted| accepted.commit);
        Ok(found)
    }

    fn of_cells(&self, survey: &Survey, selection: &Selection) -> Result<Vec<Accepted>> {
        let ((places, commits), mut found) = (self.places_of(Right::Waive.name())?, Vec::new());
        self.each_day(&places, selection, |cells| {
            for cell in cells {
                for (place, record) in
                    cell.records.iter().enumerate().filter(|(_, record)| commits.contains(&record.commit))
                {
                    let before = cell.records[..place].last().cloned().unwrap_or_default();
                    for subject in newly_accepted(&before, record) {
                        let (kind, check, key) = match subject {
                            Subject::Difference(_) => ("difference", None, None),
                            Subject::Check(field, row) => {
                                ("check", Some(field.trim_start_matches(CHECK).into()), row.map(|row| row.key.clone()))
                            }
                        };
                        let holds = cell.records[place..].iter().all(|later| subject.is_accepted_in(later));
                        let (model, entity) = (Some(cell.model.into()), Some(cell.entity.to_string()));
                        found.push(Accepted {
                            commit: record.commit,
                            kind,
                            model,
                            entity,
                            date: Some(cell.date),
                            check,
                            key,
                            reject: None,
                            holds,
                        });
                    }
                }
            }
            Ok(())
        })?;
        // A difference is accepted only for as long as it stays the same, which takes a look at today's data.
        let mut in_doubt: BTreeMap<Date, Vec<&mut Accepted>> = BTreeMap::new();
        for accepted in found.iter_mut().filter(|accepted| accepted.holds && accepted.kind == "difference") {
            in_doubt.entry(accepted.date.unwrap_or(Date::ALWAYS)).or_default().push(accepted);
        }
        for (date, mut waivers) in in_doubt {
            let entities = waivers.iter().filter_map(|accepted| accepted.entity.clone()).collect();
            waivers.iter_mut().for_each(|accepted| accepted.holds = false);
            survey.each_day(&Selection { entities, dates: DateRange::day(date), ..Selection::all() }, |day| {
                for Accepted { model, entity, holds, .. } in waivers.iter_mut().map(|accepted| &mut **accepted) {
                    let model = model.as_ref().and_then(|name| self.mart.model_index(name).ok());
                    *holds = model
                        .zip(entity.as_ref())
                        .and_then(|(model, entity)| day.cell(model, entity))
                        .is_some_and(|cell| cell.waived);
                }
                Ok(())
            })?;
        }
        Ok(found)
    }

    fn add_stand_ins(&self, survey: &Survey, selection: &Selection, found: &mut Vec<Accepted>) -> Result<()> {
        let mut accepted = self.head.accepted_stand_ins(selection.dates)?;
        accepted.retain(|(_, record)| self.visibility.shows_entity(&record.accepted_for));
        let Some(dates) = DateRange::spanning(accepted.iter().map(|(_, record)| record.date)) else { return Ok(()) };
        let standing: hashbrown::HashSet<_> = survey
            .stand_ins(&Selection { dates, ..Selection::all() })?
            .into_iter()
            .map(|stand_in| stand_in.record)
            .collect();
        let waivers = accepted.into_iter().map(|(commit, record)| Accepted {
            commit,
            kind: "check",
            entity: Some(record.accepted_for.to_string()),
            date: Some(record.date),
            check: Some(USUAL_SOURCE.into()),
            key: Some(format!("{},{}", record.table, record.source)),
            holds: standing.contains(&record),
            ..Accepted::default()
        });
        found.extend(waivers.collect::<BTreeSet<_>>());
        Ok(())
    }
}
