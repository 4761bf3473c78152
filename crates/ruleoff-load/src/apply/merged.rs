//! A file may go on naming a security that has been merged into another. Its rows are loaded under the new one.

use ruleoff_schema::{Kind, Mode};

use crate::delivery::Delivery;
use crate::error::Result;
use crate::report::Reject;
use crate::staged::Staged;
use crate::staged::merges::{names_security, repointed, unbound};

pub(super) fn follow_merges(staged: &mut Staged, delivery: &mut Delivery) -> Result<()> {
    let (table, mut followed) = (delivery.table, Vec::new());
    if table.security_columns().is_empty() || staged.rules.merges()?.is_empty() {
        return Ok(());
    }
    let (merges, is_correction) =
        (staged.rules.merges()?, table.kind == Kind::Snapshot && delivery.terms.mode == Mode::Upsert);
    delivery.revise(staged.snapshot.store(), |rows| {
        let mut faults = Vec::new();
        for merge in merges {
            let named = names_security(table, rows, &merge.old);
            // The stored row may be the sum of both, which a part of it must not replace.
            let message = format!("{} was merged into {} in commit {}", merge.old, merge.new, merge.commit);
            let reject = Reject::new(message, format!("send the whole holding of {}, or the whole batch", merge.new));
            faults.extend((0..rows.len()).filter(|&row| is_correction && named[row]).map(|row| (row, reject.clone())));
            followed.extend((!is_correction && named.contains(&true)).then(|| [merge.old.clone(), merge.new.clone()]));
            *rows = repointed(table, unbound(table, rows.clone(), merge), std::slice::from_ref(merge));
        }
        faults.sort_by_key(|&(row, _)| row);
        faults.dedup_by_key(|(row, _)| *row);
        Ok(faults)
    })?;
    delivery.is_collapsed &= followed.is_empty();
    staged.changes.merges.extend(followed);
    Ok(())
}
