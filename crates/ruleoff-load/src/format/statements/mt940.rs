//! SWIFT's MT940 and MT950, a bank account's statement. An entry is one line:
//!
//! ```text
//! :61:240131 0201 RC R 12,50 NTRF INV-7//B4411
//!     value  booked │  │ amount type  references
//!                   │  └ the last letter of the currency, if the bank likes
//!                   └ C or D, after an R if it reverses such an entry
//! ```

use chrono::Datelike;
use ruleoff_schema::{Date, StatementFormat};

use super::Reader;
use super::amount::Amount;
use super::pages::{Linking, Pages, date};
use super::swift::{self, Field, Message};
use crate::report::Refusal;

pub(super) const READER: Reader = Reader {
    noun: "MT940 or MT950 message",
    recognises: |start| {
        [":20:", ":25"]
            .iter()
            .all(|tag| start.split(['\n', '\r', '{']).any(|line| line.trim_start_matches("4:").starts_with(tag)))
    },
    read: |text, pages| swift::read::<Mt940>(StatementFormat::Mt940, text, pages),
};

/// A statement of more days than these is no daily one, whatever weekend lies in it.
const MOST_DAYS_OF_ONE: i64 = 4;

#[derive(Default)]
struct Mt940 {
    /// An entry waits for its description.
    has_entry: bool,
    description: String,
    reference: String,
}

/// Banks that count thirty days to a month give values on 30 February.
fn value_date(text: &str) -> Option<Date> {
    date(text).or_else(|| {
        ["29", "28"]
            .iter()
            .find_map(|day| date(&format!("{}{day}", text.get(..4)?)))
            .filter(|_| text.ends_with("0229") || text.ends_with("0230"))
    })
}

/// An entry's value date, the day that it was booked if it says so, its amount, and the rest.
fn entry(text: &str) -> Option<(Date, Option<Date>, Amount, &str)> {
    let (value, rest) = (value_date(text.get(..6)?)?, &text[6..]);
    let (booked, rest) = match rest.get(..4).filter(|day| day.bytes().all(|byte| byte.is_ascii_digit())) {
        Some(day) => {
            let (year, month, day) = (value.naive().year(), day[..2].parse().ok()?, day[2..].parse().ok()?);
            let near = (year - 1..=year + 1)
                .filter_map(|year| Date::from_ymd(year, month, day))
                .min_by_key(|date| date.days().abs_diff(value.days()));
            (Some(near?), &rest[4..])
        }
        None => (None, rest.trim_start()),
    };
    let (is_negative, rest) = [("RC", true), ("RD", false), ("C", false), ("D", true)]
        .into_iter()
        .find_map(|(mark, is_negative)| Some((is_negative, rest.strip_prefix(mark)?)))?;
    let rest = rest.strip_prefix(|c: char| c.is_ascii_uppercase()).unwrap_or(rest);
    let (amount, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != ',').unwrap_or(rest.len()));
    Some((value, booked, Amount::read(amount, ',').filter(|_| !rest.starts_with('.'))?.negated_if(is_negative), rest))
}

/// `C240131EUR12,50`
fn balance(text: &str) -> Option<(Date, &str, Amount)> {
    let is_negative = ["C", "D"].iter().position(|mark| text.starts_with(mark))? == 1;
    let currency = text.get(7..10).filter(|code| code.bytes().all(|byte| byte.is_ascii_uppercase()))?;
    let amount = Amount::read(text[10..].lines().next()?.trim_end(), ',').filter(|amount| *amount >= Amount::ZERO)?;
    Some((value_date(text.get(1..7)?)?, currency, amount.negated_if(is_negative)))
}

impl Mt940 {
    fn end_entry(&mut self, pages: &mut Pages) -> Result<(), Refusal> {
        if std::mem::take(&mut self.has_entry) {
            pages.text("description", self.description.trim()).give()?;
        }
        self.description.clear();
        Ok(())
    }

    fn describe(&mut self, text: &str) {
        text.lines().for_each(|line| self.description.extend([" ", line.trim()]));
    }

    fn entry(&mut self, field: &Field, pages: &mut Pages) {
        if pages.page.opening.is_none() || pages.page.closing.is_some() {
            pages.fault(field.line, "an entry stands outside its balances");
        }
        let (first, details) = field.text.split_once('\n').unwrap_or((field.text, ""));
        let Some((value, booked, amount, rest)) = pages.known(entry(first), field.line, first, "an entry") else {
            return;
        };
        // An entry that names no day of booking was booked within the statement's days, whatever its value date.
        let days = pages.foreseen().and_then(|page| page.opening_date.zip(page.date));
        let is_within = |&(opening, closing): &(Date, Date)| {
            value <= closing
                && (value > opening || value == opening && closing.days() - opening.days() > MOST_DAYS_OF_ONE)
        };
        let (kind, references) = rest.split_at_checked(4).unwrap_or((rest, ""));
        let (own, banks) = references.split_once("//").unwrap_or((references, ""));
        pages
            .entry(field.line, amount, booked.or(days.filter(is_within).map(|_| value)))
            .some("value_date", Some(value))
            .text("type", kind);
        pages
            .text("reference", if own.trim() == "NONREF" { "" } else { own.trim() })
            .text("bank_reference", banks.trim());
        self.has_entry = true;
        self.describe(details);
    }
}

impl Message for Mt940 {
    fn starts(field: &Field) -> bool {
        field.tag == "20"
    }

    fn field(&mut self, field: &Field, pages: &mut Pages) -> Result<(), Refusal> {
        if !["86", "NS"].contains(&field.tag) {
            self.end_entry(pages)?;
        }
        let first = field.text.lines().next().unwrap_or_default().trim();
        match field.tag {
            "20" => self.reference = first.into(),
            "25" | "25P" => pages.page.account = first.into(),
            "28" | "28C" => {
                let (number, page) = first.split_once('/').unwrap_or((first, ""));
                (pages.page.number, pages.page.page) = (number.trim_start_matches('0').into(), page.parse().ok());
            }
            "61" => self.entry(field, pages),
            "86" if self.has_entry => self.describe(field.text),
            "60F" | "60M" | "62F" | "62M" => {
                let Some((date, currency, amount)) = pages.known(balance(field.text), field.line, first, "a balance")
                else {
                    return Ok(());
                };
                let (page, is_between) = (&mut pages.page, field.tag.ends_with('M'));
                let is_odd = if field.tag.starts_with("60") {
                    (page.opening_date, page.currency, page.follows_another, page.linking) =
                        (Some(date), currency.into(), is_between, Linking::Balance);
                    page.opening.replace(amount).is_some()
                } else {
                    (page.date, page.is_followed) = (Some(date), is_between);
                    page.closing.replace(amount).is_some() || page.currency != currency
                };
                if is_odd {
                    pages.fault(field.line, "it needs one opening and one closing balance, in one currency");
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn end(mut self, line: u32, _: bool, pages: &mut Pages) -> Result<(), Refusal> {
        self.end_entry(pages)?;
        if pages.page.closing.is_none() {
            pages.fault(line, "it is cut off before its closing balance");
        } else if pages.page.account.is_empty() {
            pages.fault(line, "it names no account");
        }
        // Some banks give every statement the number 0.
        if pages.page.number.is_empty() {
            pages.page.number = self.reference;
        }
        Ok(())
    }
}
