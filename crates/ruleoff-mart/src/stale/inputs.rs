//! A cell that reads other entities' or dates' cells is stale while any of them is, and cannot be built over one that is
//! missing or has failed.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use ruleoff_schema::Date;
use ruleoff_schema::DateRange;

use super::cause::{Cause, Reason};
use super::examine::Examination;
use super::{Assessed, State, Survey};
use crate::error::Result;
use crate::frame::Entity;
use crate::model::Parts;
use crate::selection::Selection;
use crate::warehouse::CellInput;

/// The cells of one model and date that are not fresh.
pub(super) type Doubts = BTreeMap<Entity, Assessed>;

/// By model and dates, those of them on which it or one of its forerunners has any doubts. The cells of a date mostly read the same ones.
pub(super) type DoubtfulDays = HashMap<(usize, DateRange), Vec<(usize, Date, Arc<Doubts>)>>;

impl Survey<'_> {
    fn doubtful_days(&self, model: usize, reach: DateRange) -> Result<Vec<(usize, Date, Arc<Doubts>)>> {
        let reach = DateRange { last: reach.last.max(reach.first), ..reach };
        let mut dates = self.unsettled_dates(reach)?;
        // Those that a purge kept for later cells to read are among them.
        if reach.first < self.first_date {
            let kept = DateRange { last: self.first_date.plus(-1).min(reach.last), ..reach };
            dates.extend(self.head().cell_dates(&self.warehouse.mart.models[model].stored_as, kept)?);
        }
        let mut days = Vec::new();
        for date in dates {
            days.extend(Some((model, date, self.doubts(model, date)?)).filter(|(.., doubts)| !doubts.is_empty()));
        }
        Ok(days)
    }

    pub(super) fn doubts(&self, model: usize, date: Date) -> Result<Arc<Doubts>> {
        self.doubts.get((model, date), || {
            let chain = self.warehouse.mart.with_parents([model]);
            let mut doubts = Doubts::new();
            if self.fresh.get(model, date).is_some() {
                return Ok(doubts);
            }
            for records in self.records(&[date], &chain)? {
                let cells = self.examine(records, &chain, &Selection::default())?.cells.swap_remove(model);
                doubts.extend(
                    cells.into_iter().filter(|cell| cell.state != State::Fresh).map(|cell| (cell.entity.clone(), cell)),
                );
            }
            Ok(doubts)
        })
    }

    /// Whether a cell is other than a build would make it today, even if that was waived.
    pub(crate) fn has_moved(&self, model: usize, entity: &str, date: Date) -> Result<bool> {
        Ok(self.doubts(model, date)?.contains_key(entity))
    }
}

impl Examination<'_> {
    /// Gives the cause if a cell that it reads is stale, and spoils its input if one has no rows to trust.
    pub(super) fn doubt_inputs(&self, cell: &mut Assessed, known: &mut DoubtfulDays) -> Result<Option<Arc<Cause>>> {
        let (survey, mut cause) = (self.survey, None);
        let Some(base_rows) =
            cell.input.iter().filter_map(CellInput::shared).find(|rows| !rows.reaches.is_empty()).cloned()
        else {
            return Ok(None);
        };
        for reach in &base_rows.reaches {
            let days = match known.entry((reach.model, reach.dates)) {
                Entry::Occupied(days) => days.into_mut(),
                Entry::Vacant(slot) => {
                    let mut days = survey.doubtful_days(reach.model, reach.dates)?;
                    for (other, since) in survey.warehouse.mart.daily_forerunners(reach.model) {
                        days.extend(
                            survey.doubtful_days(other, reach.dates)?.into_iter().filter(|&(_, date, _)| date >= since),
                        );
                    }
                    slot.insert(days)
                }
            };
            for &(model, date, ref doubts) in &*days {
                let Some(input) = doubts.get(&reach.entity).filter(|input| !input.waived) else { continue };
                // A cell that is not there yet is no reason to think that there will be none.
                if model != reach.model && input.built().is_some() {
                    continue;
                }
                let (model, place) =
                    (survey.warehouse.mart.models[model].name.clone(), Some((reach.entity.clone(), date)));
                let reason = Reason::Upstream { model, place, state: input.state, why: input.reason() };
                // In a closed date, what was reported stands, and so does a batch's absence if it came late.
                let stands =
                    input.closed && (input.built().is_some() || input.state == State::Missing && !input.is_awaited());
                if input.state != State::Stale && !stands {
                    cell.input = Some(CellInput::Unusable(reason.to_string().into()));
                    return Ok(None);
                }
                cause.get_or_insert_with(|| {
                    Cause::new(Parts::rows(), reason, input.causes.iter().flat_map(|cause| &cause.commits).copied())
                });
            }
        }
        // A build brings open cells up to date first. It adds no field to closed ones, so a new cell must wait for that.
        if cell.closed
            && cell.built().is_none()
            && let Some(lack) = self.input().lack(&cell.entity, &base_rows)?
        {
            cell.input = Some(CellInput::Unusable(lack.into()));
        }
        Ok(cause)
    }
}
