//! What every command that bears on reported numbers must keep to, in any history.
//!
//! - **A dry run and its command agree**, in what they refuse, what they report and which cells they write.
//! - **Four eyes.** Where approval is asked for, nothing is written until another author has given it, once.
//! - **The record is whole.** `system.restatements`, laid over what was first reported, gives today's closed cells.

use std::collections::BTreeSet;

use ruleoff_api::{Format, Involvement, Kind, Result, Ruled, Ruleoff, Signing};
use ruleoff_schema::CommitId;
use ruleoff_store::Snapshot;
use serde_json::{Value, json};

use super::*;

fn head(handle: &Ruleoff) -> Snapshot {
    handle.store().unwrap().head().unwrap()
}

pub fn query(handle: &Ruleoff, sql: &str) -> Vec<Vec<String>> {
    let mut text = Vec::new();
    handle.query(sql).unwrap().write(Format::Csv { verbatim: true }, &mut text).unwrap();
    let text = String::from_utf8(text).unwrap().replace('"', "");
    text.lines().skip(1).map(|line| line.split(',').map(String::from).collect()).collect()
}

fn report_of(ruled: &Ruled) -> Value {
    let mut report = json!(ruled.report);
    report.as_object_mut().unwrap().retain(|name, _| !name.starts_with("commit") && name != "estimate");
    report
}

/// Runs a command dry, then in earnest, and then has it approved if it asks for that.
pub fn agreed(handle: &Ruleoff, command: impl Fn(&Ruleoff, Signing) -> Result<Ruled>) -> Result<Ruled> {
    let before = head(handle).commit();
    let dry = command(handle, Signing { dry_run: true, ..Signing::default() });
    assert_eq!(head(handle).commit(), before, "a dry run made a commit");
    let real = command(handle, Signing { reviewed: Some(before), .."a reason".into() });
    let (dry, mut real) = match (dry, real) {
        (Ok(dry), Ok(real)) => (dry, real),
        (dry, real) => {
            let (foreseen, refusal) =
                (dry.map_or_else(|error| Some(error.message), |dry| dry.refusal), real.unwrap_err());
            assert_eq!((foreseen.as_ref(), head(handle).commit()), (Some(&refusal.message), before));
            return Err(refusal);
        }
    };
    assert_eq!(
        (dry.needs_approval, dry.changes_anything, report_of(&dry)),
        (real.needs_approval, real.changes_anything, report_of(&real))
    );
    assert_eq!(head(handle).commit() > before, real.changes_anything);
    if let Some(id) = real.proposal_id {
        assert!(head(handle).written_since(before).unwrap().is_empty(), "a proposal changed something");
        assert_eq!(handle.approve(id, false).unwrap_err().kind, Kind::Forbidden);
        let other = handle.clone().acting_as("a second author");
        real = other.approve(id, false).unwrap();
        assert_eq!((report_of(&real), other.approve(id, false).unwrap_err().kind), (report_of(&dry), Kind::Refused));
    }
    if ["restate", "waive"].iter().any(|verb| dry.summary.starts_with(verb)) {
        let cells = dry.preview.unwrap().cells.into_iter();
        let is_written = |cell: &ruleoff_api::Touched| {
            cell.involvement != Involvement::InTheWay && !cell.what.contains("usual_source")
        };
        let foreseen =
            cells.filter(is_written).map(|cell| (cell.stored_as.to_string(), cell.effective_date, cell.entity_id));
        let (after, mut written) = (head(handle), BTreeSet::new());
        for (model, dates) in after.cells_written_since(before).unwrap() {
            for (date, day) in after.cell_days(&model, dates).unwrap() {
                written.extend(
                    day.since(before).versions().unwrap().into_iter().map(|(entity, _)| (model.clone(), date, entity)),
                );
            }
        }
        assert_eq!(foreseen.collect::<BTreeSet<_>>(), written);
    }
    Ok(real)
}

/// Without nulls.
fn plain(rows: Option<&Rows>) -> Rows {
    let mut rows = rows.cloned().unwrap_or_default();
    rows.values_mut().for_each(|row| row.retain(|_, value| value.is_some()));
    rows
}

impl History {
    /// With faults, it may have run once already.
    pub(super) fn rule(
        &mut self,
        licence: &Licence,
        command: impl Fn(&Ruleoff, Signing) -> ruleoff_api::Result<Ruled>,
    ) -> ruleoff_api::Result<Ruled> {
        let before = self.head();
        let attempt = |own: &History| {
            let ruled = command(&own.handle(), "a reason".into())?;
            ruled.proposal_id.map_or(Ok(ruled), |id| own.handle().acting_as("a second author").approve(id, false))
        };
        self.try_with_fault(attempt);
        let ruled = agreed(&self.handle(), &command);
        // Whatever the first try did, it did whole.
        assert!(
            !self.has_faults
                || !licence.restates
                || ruled.iter().all(|ruled| !ruled.changes_anything
                    || self.store.at(ruled.looked_at).unwrap().cells_written_since(before).unwrap().is_empty())
        );
        self.log.push(format!("  {ruled:?}"));
        ruled
    }

    pub(super) fn reopen(&mut self) -> Licence {
        let (entities, from) = (self.selection().0.entities, pick(&mut self.rng, &DAYS[..3]));
        self.log.push(format!("reopen {entities:?} from {from}"));
        self.rule(&Licence::default(), |handle, signing| handle.reopen(day_date(from), entities.clone(), signing))
            .unwrap();
        for (place, seen) in view(&self.mart, &self.store.head().unwrap()) {
            let (was, is_named) =
                (&self.view[&place], place.2 >= from && (entities.is_empty() || entities.contains(place.1)));
            assert_eq!(
                (seen.closed, seen.waived, &seen.rows),
                (was.closed && !is_named, was.waived && !is_named, &was.rows),
                "{place:?}"
            );
        }
        Licence::default()
    }

    pub(super) fn restate_fields(&mut self) -> Licence {
        let (field, licence) = (
            pick(&mut self.rng, &["price", "quantity"]),
            Licence { restates: true, may_touch_fresh: true, ..Licence::default() },
        );
        let options = BuildOptions {
            fields: vec![field.into()],
            ..Selection { models: vec!["details".into()], ..self.selection().0 }.into()
        };
        self.log.push(format!("restate {options:?}"));
        self.rule(&Licence::default(), |handle, signing| handle.restate(options.clone(), signing)).unwrap();
        let other = if field == "price" { "quantity" } else { "price" };
        for (place, seen) in
            view(&self.mart, &self.store.head().unwrap()).into_iter().filter(|(place, _)| place.0 == "details")
        {
            let others = |rows: &Option<Rows>| {
                Vec::from_iter(rows.iter().flatten().map(|(key, row)| (key.clone(), row[other].clone())))
            };
            assert_eq!(
                others(&seen.rows),
                others(&self.view[&place].rows),
                "--fields {field} changed more of {place:?}"
            );
        }
        licence
    }

    /// It is all or nothing, and later cells stay as they are.
    pub(super) fn purge(&mut self) {
        let before = pick(&mut self.rng, &DAYS[1..]);
        self.log.push(format!("purge before {before}"));
        let purged = self.rule(&Licence::default(), |handle, signing| handle.purge(day_date(before), true, signing));
        assert!(
            purged.is_err() || self.view.iter().all(|(place, seen)| seen.closed || place.2 >= before),
            "an open cell was purged"
        );
        let first = self.store.head().unwrap().purge().unwrap().before;
        self.view.retain(|place, _| Some(day_date(place.2)) >= first);
        assert_eq!(view(&self.mart, &self.store.head().unwrap()), self.view);
        self.store.compact().unwrap();
        let damage = self.store.verify().unwrap().damage;
        assert!(damage.is_empty(), "{damage:?}");
    }

    /// Follows the step that came after a commit.
    pub(super) fn check_record(&mut self, after: CommitId, is_ruling: bool) {
        let closings = self.store.head().unwrap().closings().unwrap();
        let sql = "select model, entity_id, effective_date, change, field, old_value, new_value, key from system.restatements";
        let lines = if is_ruling {
            query(&self.handle(), &format!("{sql} where commit_id > {after} order by commit_id"))
        } else {
            Vec::new()
        };
        for line in &lines {
            let ([model, entity, date, change, field, old, new], key) = line.split_first_chunk().unwrap();
            let is_it = |place: &&Place| (place.0, place.1, &day_date(place.2).to_string()) == (model, entity, date);
            let Some(&place) = self.reported.keys().find(is_it) else { continue };
            let (rows, key) = (self.reported.get_mut(&place).unwrap(), key.join(","));
            let was = rows.get(&key).and_then(|row| row.get(field).cloned().flatten());
            match change.as_str() {
                "removed" => drop(rows.remove(&key)),
                _ => {
                    assert_eq!(&was.unwrap_or_default(), old, "{line:?}");
                    rows.entry(key).or_default().insert(field.clone(), Some(new.clone()).filter(|new| !new.is_empty()));
                }
            }
        }
        let places = self
            .design
            .models()
            .flat_map(|model| ENTITIES.iter().flat_map(move |entity| DAYS.map(|day| (model, entity.0, day))));
        for place in places.filter(|place| closings.covering(place.1, day_date(place.2)).is_some()) {
            let today = plain(self.view.get(&place).and_then(|seen| seen.rows.as_ref()));
            // A build can only have back-filled, which the audit has seen to. That is a first report.
            if let Some(reported) = self.reported.insert(place, today.clone()).filter(|_| is_ruling) {
                assert_eq!(plain(Some(&reported)), today, "the record of {place:?} has a gap: {lines:?}");
            }
        }
    }
}
