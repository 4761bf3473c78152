//! BAI2, in which American banks report balances and entries. Each of its three levels ends with the sum of all amounts in
//! it, whatever their meaning, and the number of its records:
//!
//! ```text
//! 01  file
//! 02    group      the date, and perhaps the currency
//! 03      account  type codes with amounts: 010 is the opening balance and 015 the closing one
//! 16        entry  100 to 399 are credits, and 400 to 699 debits
//! 88               goes on with the record above
//! 49, 98, 99       the totals of the account, the group and the file
//! ```

use std::io::BufRead;

use ruleoff_schema::Date;

use super::Reader;
use super::amount::Amount;
use super::pages::{Lines, Pages, date};
use crate::format::limits::{self, MOST_FIELD_BYTES};
use crate::report::{Refusal, Reject};

pub(super) const READER: Reader = Reader {
    noun: "account of BAI2",
    recognises: |start| {
        start.trim_start().starts_with("01,")
            && start.split(['\n', '\r', '/']).any(|record| record.trim_start().starts_with("02,"))
    },
    read,
};

/// The numbers of a statement that replaces all others of its day, and of one that any other replaces.
pub(crate) const CORRECTION: &str = "correction";
pub(crate) const INTERIM: &str = "interim";

/// That an amount leaves out its point before.
fn decimals(currency: &str) -> u32 {
    match currency {
        "BIF" | "CLP" | "DJF" | "GNF" | "ISK" | "JPY" | "KMF" | "KRW" | "PYG" | "RWF" | "UGX" | "VND" | "VUV"
        | "XAF" | "XOF" | "XPF" => 0,
        "BHD" | "IQD" | "JOD" | "KWD" | "LYD" | "OMR" | "TND" => 3,
        _ => 2,
    }
}

#[derive(Clone, Copy, Default)]
struct Level {
    is_open: bool,
    first_page: usize,
    /// The sum of its amounts and the number of its records: as they are, and as the totals within it state them.
    found: [(Amount, u32); 2],
    parts: u32,
}

#[derive(Default)]
struct File {
    /// The file, the group and the account.
    levels: [Level; 3],
    name: String,
    date: Option<Date>,
    currency: String,
    status: String,
    is_interim: bool,
    /// How often each account has stood in the file.
    accounts: hashbrown::HashMap<String, u8>,
}

fn read(text: Box<dyn BufRead>, pages: &mut Pages) -> Result<(), Refusal> {
    let (mut lines, mut file, mut record, mut place) = (Lines::new(text), File::default(), String::new(), (0, 0));
    while let Some((number, line)) = lines.next()? {
        let mut rest = line.trim_matches([' ', '\u{1a}']);
        while !rest.is_empty() {
            if let Some(more) = rest.strip_prefix("88,") {
                record.push(if Fields::is_in_text(&record) { ' ' } else { ',' });
                (rest, place.1) = (more, place.1 + 1);
            } else {
                file.record(&record, place, pages)?;
                record.clear();
                place = (number, 1);
            }
            // A slash ends a record, and another may follow on its line. But an entry's text has the rest of the line.
            let is_entry = record.starts_with("16,") || record.is_empty() && rest.starts_with("16,");
            let (own, after) = if is_entry {
                (rest.strip_suffix('/').unwrap_or(rest), "")
            } else {
                rest.split_once('/').unwrap_or((rest, ""))
            };
            record.push_str(own.trim_end());
            rest = after.trim_start();
        }
        if record.len() > MOST_FIELD_BYTES {
            return Err(limits::long_field(place.0));
        }
    }
    file.record(&record, place, pages)?;
    file.break_off(0, lines.number, pages)
}

struct Fields<'r>(&'r str);

impl<'r> Fields<'r> {
    fn next(&mut self) -> &'r str {
        let field;
        (field, self.0) = self.0.split_once(',').unwrap_or((self.0, ""));
        field.trim()
    }

    fn nth(&mut self, skipped: usize) -> &'r str {
        (0..=skipped).map(|_| self.next()).last().unwrap_or_default()
    }

    /// Passes over when the money can be used, and gives its value date if it has one.
    fn funds(&mut self) -> Option<Date> {
        match self.next() {
            "V" => return date([self.next(), self.next()][0]),
            "S" => self.nth(2),
            "D" => match self.next().parse::<usize>() {
                Ok(count @ 1..1000) => self.nth(2 * count - 1),
                _ => "",
            },
            _ => "",
        };
        None
    }

    /// Whether a record is an entry whose text has begun.
    fn is_in_text(record: &'r str) -> bool {
        let mut fields = Fields(record);
        fields.next() == "16" && {
            fields.nth(1);
            fields.funds();
            fields.nth(1);
            !fields.0.is_empty()
        }
    }
}

fn whole(text: &str, line: u32, pages: &mut Pages) -> Option<Amount> {
    if text.is_empty() {
        None
    } else {
        pages.known(Amount::read(text, '.').filter(|_| !text.contains('.')), line, text, "an amount")
    }
}

impl File {
    /// Rejects all that is in the levels from `level` down, if they are still open.
    fn break_off(&mut self, level: usize, line: u32, pages: &mut Pages) -> Result<(), Refusal> {
        let Some(open) = (level..3).find(|&level| self.levels[level].is_open) else { return Ok(()) };
        let why = format!("it is cut off before its record {}", ["99", "98", "49"][open]);
        pages.end()?;
        pages.fault_since(self.levels[open].first_page, line, &why);
        self.levels[level..].fill(Level::default());
        Ok(())
    }

    fn count(&mut self, amount: Amount, records: u32) {
        let found = self.levels.iter_mut().filter(|level| level.is_open).flat_map(|level| &mut level.found);
        found.for_each(|found| *found = (found.0 + amount, found.1.saturating_add(records)));
    }

    fn record(&mut self, record: &str, (line, records): (u32, u32), pages: &mut Pages) -> Result<(), Refusal> {
        let mut fields = Fields(record);
        let code = fields.next();
        if let Some(level) = ["01", "02", "03"].iter().position(|known| *known == code) {
            self.break_off(level, line, pages)?;
            self.levels[level] = Level { is_open: true, first_page: pages.count(), ..Level::default() };
        }
        self.count(Amount::ZERO, records);
        match code {
            _ if record.is_empty() => {}
            "01" => {
                (self.name, self.accounts) =
                    ([fields.nth(2), fields.next(), fields.next()].join("-"), Default::default())
            }
            "02" if self.levels[0].is_open => {
                (self.status, self.date, self.currency) =
                    (fields.nth(2).into(), date(fields.next()), fields.nth(1).into());
                self.is_interim = ["1", "3"].contains(&fields.next());
            }
            "03" if self.levels[1].is_open => self.account(fields, line, pages)?,
            "16" if self.levels[2].is_open => self.entry(fields, line, pages)?,
            "49" if self.levels[2].is_open => self.totals(2, fields, line, pages)?,
            "98" if self.levels[1].is_open => self.totals(1, fields, line, pages)?,
            "99" if self.levels[0].is_open => self.totals(0, fields, line, pages)?,
            _ if pages.is_open() => pages.fault(line, "one of its lines is no record of BAI2"),
            _ => {
                return Err(Reject::new(
                    "this is no record of BAI2, or it is out of its place",
                    "ask for the file again",
                )
                .on_line(line)
                .into());
            }
        }
        Ok(())
    }

    fn account(&mut self, mut fields: Fields, line: u32, pages: &mut Pages) -> Result<(), Refusal> {
        pages.begin(line)?;
        let (account, currency) =
            (fields.next(), [fields.next(), &self.currency, "USD"].into_iter().find(|code| !code.is_empty()));
        let nth = *self.accounts.entry_ref(account).and_modify(|count| *count = count.wrapping_add(1)).or_default();
        let page = &mut pages.page;
        // An account that stands twice has two statements, however alike they are.
        (page.account, page.currency, page.date, page.hints) =
            (account.into(), currency.unwrap_or_default().into(), self.date, nth);
        page.number = match &*self.status {
            "3" if nth == 0 => CORRECTION.into(),
            _ if self.is_interim => INTERIM.into(),
            _ => format!("{}-{}", self.name, u32::from(nth) + 1),
        };
        match &*self.status {
            "2" => pages.fault(line, "it deletes an earlier statement, whose load `ruleoff undo` takes back"),
            "4" => pages.fault(line, "its group says that it is only a test"),
            _ if account.is_empty() || self.date.is_none() => pages.fault(line, "it lacks its account or its date"),
            _ => {}
        }
        while !fields.0.is_empty() {
            let (kind, amount, _, _) =
                (fields.next(), whole(fields.next(), line, pages), fields.next(), fields.funds());
            self.count(amount.unwrap_or_default(), 0);
            let amount = amount.map(|amount| amount.shifted(decimals(&pages.page.currency)));
            match kind {
                "010" => pages.page.opening = amount,
                "015" => pages.page.closing = amount,
                _ => {}
            }
        }
        Ok(())
    }

    fn entry(&mut self, mut fields: Fields, line: u32, pages: &mut Pages) -> Result<(), Refusal> {
        let (kind, amount, value_date) = (fields.next(), whole(fields.next(), line, pages), fields.funds());
        self.count(amount.unwrap_or_default(), 0);
        let is_debit = match (kind.parse::<u16>(), amount) {
            // Information that moves no money.
            (Ok(890), _) => return pages.pass_over(line),
            (Ok(100..400 | 720..730 | 920..960), Some(_)) => false,
            (Ok(400..700 | 760 | 960..1000), Some(_)) => true,
            _ => {
                pages.fault(
                    line,
                    format_args!("an entry of the type `{kind}` has no amount, or is neither a credit nor a debit"),
                );
                return Ok(());
            }
        };
        let amount = amount.unwrap_or_default().shifted(decimals(&pages.page.currency)).negated_if(is_debit);
        pages
            .entry(line, amount, None)
            .some("value_date", value_date)
            .text("type", kind)
            .text("bank_reference", fields.next());
        pages.text("reference", fields.next()).text("description", fields.0.trim()).give()
    }

    /// An account that is off must not take its group with it, whether its entries or its own total are to blame.
    fn totals(&mut self, level: usize, mut fields: Fields, line: u32, pages: &mut Pages) -> Result<(), Refusal> {
        self.break_off(level + 1, line, pages)?;
        let (Level { first_page, found, parts, .. }, noun) =
            (std::mem::take(&mut self.levels[level]), ["file", "group", "account"][level]);
        let total = Amount::read(fields.next(), '.');
        let (stated_parts, records) =
            (if level < 2 { fields.next().parse().ok() } else { Some(0) }, fields.next().parse::<u32>().ok());
        pages.end()?;
        let why = match total.zip(records) {
            None => Some(format!("the totals of its {noun} cannot be read")),
            Some((total, _)) if found.iter().all(|found| found.0 != total) => Some(format!(
                "the amounts of its {noun} add up to {}, but the control total is {total}: a difference of {}",
                found[0].0,
                (found[0].0 - total).abs()
            )),
            Some((_, records)) if found.iter().all(|found| found.1 != records) => {
                Some(format!("its {noun} has {} records, but says that it has {records}", found[0].1))
            }
            _ => (stated_parts != Some(parts)).then(|| {
                format!("its {noun} has {parts} {}, and gives another number", ["groups", "accounts", ""][level])
            }),
        };
        why.iter().for_each(|why| pages.fault_since(first_page, line, why));
        let (total, records) = total.zip(records).unwrap_or(found[0]);
        if let Some(outer) = level.checked_sub(1) {
            self.levels[outer].parts += 1;
        }
        for Level { found: [_, stated], .. } in &mut self.levels[..level] {
            *stated = (stated.0 + total - found[1].0, stated.1.wrapping_add(records).wrapping_sub(found[1].1));
        }
        Ok(())
    }
}
