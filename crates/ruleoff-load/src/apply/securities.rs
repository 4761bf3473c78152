//! Counts the securities that a load names and that the master lacks. They are no error, since the master may be late.

use ruleoff_column::{Interner, Rows};
use ruleoff_schema::{SECURITY_ID, Table};

use crate::error::Result;
use crate::rows::note_securities;
use crate::staged::resolve::SECURITIES;
use crate::staged::rules::Rules;

#[derive(Default)]
pub(crate) struct Securities {
    /// Those that this load sends to the master, and those that its other rows name.
    mastered: Interner,
    named: Interner,
}

impl Securities {
    pub fn note(&mut self, table: &Table, rows: &Rows) {
        if table.column(SECURITY_ID).is_some_and(|column| column.default.is_none()) {
            note_securities(rows, if table.name == SECURITIES { &mut self.mastered } else { &mut self.named });
        }
    }

    /// The securities of these rows are about to be in the master.
    pub fn note_mastered(&mut self, rows: &Rows) {
        note_securities(rows, &mut self.mastered);
    }

    /// How many of the securities that the load names are not in the master.
    pub fn unknown(&self, rules: &Rules) -> Result<usize> {
        let named = 0..self.named.size() as u32;
        let mut is_unknown: Vec<bool> = named.map(|code| self.mastered.find(self.named.get(code)).is_none()).collect();
        if is_unknown.contains(&true) {
            let stored = rules.stored_securities()?.column(SECURITY_ID)?.clone();
            let codes = (0..stored.len()).filter_map(|row| self.named.find(stored.text(row)?));
            codes.for_each(|code| is_unknown[code as usize] = false);
        }
        Ok(is_unknown.into_iter().filter(|&is_unknown| is_unknown).count())
    }

    /// Every key that `securities` has or is about to have.
    pub fn known(&self, rules: &Rules) -> Result<Interner> {
        let mut known = Interner::default();
        note_securities(&rules.stored_securities()?, &mut known);
        for code in 0..self.mastered.size() as u32 {
            known.intern(self.mastered.get(code));
        }
        Ok(known)
    }
}
