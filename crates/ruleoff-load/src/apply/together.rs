//! Files that make one delivery between them, so that a later one does not replace an earlier one's batch.

use std::collections::BTreeMap;

use ruleoff_schema::StatementFormat;
use ruleoff_schema::{Duplicates, Kind, Mode};

use super::Applier;
use super::bad_rows::collapsed;
use crate::delivery::{Delivery, Terms};
use crate::error::Result;
use crate::rejects::omissions::with_all_of;
use crate::report::Reject;

impl<'a> Applier<'a> {
    /// Takes deliveries of several files, where those for one snapshot table add to each other. Only as `--parts` may
    /// one key stand in two of them.
    pub fn add_together(&mut self, deliveries: Vec<Delivery<'a>>) -> Result<()> {
        let (store, mut joint) = (self.staged.snapshot.store(), BTreeMap::new());
        for mut delivery in deliveries {
            let (table, is_whole) = (delivery.table, self.options.parts || delivery.terms.mode == Mode::Batch);
            if table.kind == Kind::Reference {
                self.add(vec![delivery])?;
                continue;
            }
            let duplicates = if self.options.parts { delivery.terms.duplicates } else { Duplicates::Error };
            let terms = Terms { duplicates, ..delivery.terms.clone() };
            let (all, is_short) =
                joint.entry(&table.name).or_insert((Delivery::new(table, &delivery.file, terms), false));
            if !self.admits(std::slice::from_mut(&mut delivery))? {
                *is_short |= is_whole;
                continue;
            }
            delivery.rows.each_part(store, |rows| {
                all.rows.add(store, collapsed(table, &delivery.terms, rows, &mut delivery.bad))
            })?;
            all.bad.append(&mut delivery.bad);
            all.rounded += delivery.rounded;
        }
        for (all, is_short) in joint.into_values() {
            // Without one of its files, a whole batch would remove that file's rows, and a sum would be short.
            if !is_short {
                self.add(vec![all])?;
            } else if !all.rows.is_empty() {
                let reject = Reject::new("one of the files of its delivery is rejected", "correct that file");
                let reject =
                    Reject { rejected: format!("all files for {}", all.table.name), ..reject.of_file(&all.file) };
                self.staged.rejects.extend(with_all_of(&mut [all], vec![reject], store)?);
            }
        }
        Ok(())
    }
}

/// By format, the files whose statements go on in a later one: their deliveries so far, and whether one was rejected.
#[derive(Default)]
pub(crate) struct Joined<'a>(BTreeMap<StatementFormat, (Vec<Delivery<'a>>, bool)>);

impl<'a> Joined<'a> {
    /// Takes any file's deliveries, or `None` if it was rejected. `statements` is as `Routed::statements` gives it.
    pub fn add(
        &mut self,
        applier: &mut Applier<'a>,
        statements: Option<(StatementFormat, bool)>,
        file: Option<Vec<Delivery<'a>>>,
    ) -> Result<()> {
        let Some((format, goes_on)) = statements.filter(|(format, goes_on)| *goes_on || self.0.contains_key(format))
        else {
            return file.map_or(Ok(()), |file| applier.add(file));
        };
        let (store, (mut all, mut is_short)) =
            (applier.staged.snapshot.store(), self.0.remove(&format).unwrap_or_default());
        is_short |= file.is_none();
        for mut delivery in file.into_iter().flatten() {
            let Some(joint) = all.iter_mut().find(|joint| joint.table.name == delivery.table.name) else {
                all.push(delivery);
                continue;
            };
            delivery.rows.each_part(store, |rows| joint.rows.add(store, rows))?;
            joint.bad.append(&mut delivery.bad);
            joint.covered.append(&mut delivery.covered);
            (joint.is_collapsed, joint.rounded) = (false, joint.rounded + delivery.rounded);
            joint.has_identifiers |= delivery.has_identifiers;
            joint.needs_resolving |= delivery.needs_resolving;
        }
        match all.first().filter(|_| is_short) {
            _ if goes_on => drop(self.0.insert(format, (all, is_short))),
            Some(first) => {
                let reject = Reject::new(
                    "another file with pages of its statements is rejected",
                    "correct that file, and load both again",
                )
                .of_file(&first.file);
                applier.staged.rejects.extend(with_all_of(&mut all, vec![reject], store)?);
            }
            None => applier.add(all)?,
        }
        Ok(())
    }
}
