//! What a statement's reader tells of its file: pages, and the records on them. It does so in the same way in both passes.

use std::fmt::{Display, Write};
use std::io::{BufRead, Read};

use ruleoff_schema::Date;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::amount::Amount;
use super::holdings::Values;
use super::proof::{Verdict, Verdicts};
use crate::format::limits::{self, MOST_FIELD_BYTES};
use crate::format::not_utf8;
use crate::format::records::Element;
use crate::report::{Refusal, Reject, unreadable};

/// A message, which is a whole statement or a part of one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Page {
    pub line: u32,
    pub account: String,
    pub currency: String,
    /// The statement's own, which is that of its end, and the dates of its opening balance and its earliest entry.
    pub date: Option<Date>,
    pub opening_date: Option<Date>,
    pub first_date: Option<Date>,
    /// What the sender calls the statement.
    pub number: String,
    /// Counted from 1, where the format counts them.
    pub page: Option<u32>,
    pub follows_another: bool,
    pub is_followed: bool,
    pub linking: Linking,
    pub opening: Option<Amount>,
    pub closing: Option<Amount>,
    /// Of its entries.
    pub net: Amount,
    pub entries: u32,
    /// Of a statement of holdings.
    pub values: Option<Box<Values>>,
    /// What the reader wants to know of the page from its start, in the second pass.
    pub hints: u8,
    /// Of all its records.
    pub digest: u64,
    /// The first, with its line.
    pub fault: Option<(u32, String)>,
}

/// What shows that a page is the next of another, beside their account.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Linking {
    /// They have one statement's number, and their own numbers follow each other.
    #[default]
    Statement,
    /// Just the latter, where each page may name its statement in its own way.
    Page,
    /// It opens with what the other closes with.
    Balance,
}

/// What the second pass gives.
pub(crate) enum Given<'g> {
    Record(&'g Element),
    /// In place of a statement's records: its account and date, why it is rejected, and the date of its earliest entry.
    Rejected(&'g Element, &'g Reject, Option<Date>),
}

type Take<'p> = &'p mut dyn FnMut(Given) -> Result<(), Refusal>;

pub(crate) struct Pages<'p> {
    /// The one in hand.
    pub page: Page,
    is_open: bool,
    count: usize,
    noted: Verdicts,
    giving: Option<(&'p Verdicts, Take<'p>)>,
    /// Whether the records of the page in hand are given, and the one that is being made.
    is_given: bool,
    record: Element,
    spelled: String,
    /// The error came from whoever takes the records, and not from the file.
    is_stopped: bool,
}

impl<'p> Pages<'p> {
    pub(super) fn noting() -> Pages<'p> {
        let (page, noted, record, spelled) = Default::default();
        Pages {
            page,
            is_open: false,
            count: 0,
            noted,
            giving: None,
            is_given: false,
            record,
            spelled,
            is_stopped: false,
        }
    }

    pub(super) fn giving(verdicts: &'p Verdicts, take: Take<'p>) -> Pages<'p> {
        Pages { giving: Some((verdicts, take)), ..Pages::noting() }
    }

    /// A file that breaks off within a statement costs just that one.
    pub(super) fn noted(mut self, read: Result<(), Refusal>) -> Result<Verdicts, Refusal> {
        if let Err(error) = read {
            if !self.is_open || self.page.account.is_empty() {
                return Err(error);
            }
            self.page.fault = Some((
                error.line.unwrap_or(self.page.line),
                format!("{}, and nothing after that was read", error.message),
            ));
            self.end()?;
        }
        Ok(self.noted)
    }

    pub(super) fn given(mut self, read: Result<(), Refusal>) -> Result<(), Refusal> {
        if read.is_err() && (self.is_stopped || !self.is_open || self.is_given) {
            return read;
        }
        self.end()?;
        if self.giving.is_some_and(|(verdicts, _)| verdicts.pages.len() == self.count) {
            Ok(())
        } else {
            Err(changed())
        }
    }

    fn verdict(&self) -> Option<&'p (Page, Verdict)> {
        self.giving.as_ref()?.0.pages.get(self.count)
    }

    /// In the second pass, the page in hand as it was at its end.
    pub fn foreseen(&self) -> Option<&'p Page> {
        self.verdict().map(|(page, _)| page)
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn is_given(&self) -> bool {
        self.is_given
    }

    /// How many have ended.
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn begin(&mut self, line: u32) -> Result<(), Refusal> {
        self.end()?;
        (self.page, self.is_open) = (Page { line, ..Page::default() }, true);
        self.is_given = matches!(self.verdict(), Some((_, Verdict::Stands { .. })));
        Ok(())
    }

    pub fn end(&mut self) -> Result<(), Refusal> {
        if !std::mem::take(&mut self.is_open) {
            return Ok(());
        }
        match self.verdict() {
            None if self.giving.is_some() => return Err(changed()),
            None => self.noted.pages.push((std::mem::take(&mut self.page), Verdict::PassedOver)),
            Some((page, Verdict::Stands { .. })) if page.digest != self.page.digest => return Err(changed()),
            Some((page, Verdict::Stands { whole, .. }))
                if !page.is_followed && page.date.is_some() && !page.account.is_empty() =>
            {
                self.record("statement", page.line)
                    .text("currency", &page.currency)
                    .text("statement", &whole.described);
                self.some("opening_balance", whole.opening).some("closing_balance", page.closing).give()?;
            }
            Some((page, Verdict::Rejected(reject))) => {
                self.record.begin(page.line);
                self.record.push("account", &page.account);
                page.date.iter().for_each(|date| self.record.push("date", &date.to_string()));
                self.hand_on(Some((reject, page.first_date)))?;
            }
            Some(_) => {}
        }
        (self.count, self.is_given) = (self.count + 1, false);
        Ok(())
    }

    /// Rejects the statement of the page in hand. `why` follows "the statement of the account A".
    pub fn fault(&mut self, line: u32, why: impl Display) {
        if self.page.fault.is_none() {
            self.page.fault = Some((line, why.to_string()));
        }
    }

    /// Rejects the statements of the pages that have ended, from the `first` on.
    pub fn fault_since(&mut self, first: usize, line: u32, why: &str) {
        for (page, _) in self.noted.pages.iter_mut().skip(first) {
            page.fault.get_or_insert_with(|| (line, why.into()));
        }
    }

    /// A value that could not be read is a fault.
    pub fn known<T>(&mut self, value: Option<T>, line: u32, text: &str, noun: &str) -> Option<T> {
        if value.is_none() {
            self.fault(line, format_args!("`{}` is not {noun}", text.chars().take(80).collect::<String>()));
        }
        value
    }

    /// Keeps a record of the first pass for the second, for a format that names a thing before it describes it.
    pub fn remember(&mut self, key: &str, record: &Element) {
        if self.giving.is_none() {
            self.noted.remembered.insert(key.into(), record.clone());
        }
    }

    pub fn recall(&self, key: &str) -> Option<&'p Element> {
        self.giving.as_ref()?.0.remembered.get(key)
    }

    /// Starts a record, which [`Pages::give`] ends.
    pub fn record(&mut self, kind: &str, line: u32) -> &mut Self {
        let date = if let Some((_, Verdict::Stands { whole, .. })) = self.verdict() { &*whole.date } else { "" };
        self.record_without_date(kind, line).extra("date", date)
    }

    /// For one that has a date of its own.
    pub fn record_without_date(&mut self, kind: &str, line: u32) -> &mut Self {
        if let Some((page, Verdict::Stands { whole, .. })) = self.verdict() {
            self.record.begin(line);

            self.extra("record", kind).extra("account", &page.account).extra("statement_id", &whole.id);
        }
        self
    }

    /// An empty one is left out.
    pub fn text(&mut self, name: &str, value: &str) -> &mut Self {
        if !value.is_empty() {
            self.page.digest = xxh3_64_with_seed(value.as_bytes(), self.page.digest ^ name.len() as u64);
        }
        self.extra(name, value)
    }

    pub fn some(&mut self, name: &str, value: Option<impl Display>) -> &mut Self {
        let mut spelled = std::mem::take(&mut self.spelled);
        spelled.clear();
        value.and_then(|value| write!(spelled, "{value}").ok());
        self.text(name, &spelled);
        self.spelled = spelled;
        self
    }

    /// A field that only the second pass knows.
    pub fn extra(&mut self, name: &str, value: &str) -> &mut Self {
        if self.is_given && !value.is_empty() {
            self.record.push(name, value);
        }
        self
    }

    /// Starts the record of a bank's entry, which counts towards the balance. Without a date it has the statement's.
    pub fn entry(&mut self, line: u32, amount: Amount, date: Option<Date>) -> &mut Self {
        self.page.net += amount;
        self.page.entries += 1;
        self.page.first_date = self.page.first_date.into_iter().chain(date).min();
        self.record_without_date("entry", line).some("amount", Some(amount));
        if let Some((page, Verdict::Stands { whole, entries_before })) = self.verdict() {
            let number = itoa::Buffer::new().format(entries_before + self.page.entries).to_string();
            self.record.push_joined("entry_id", [&whole.id, "-", &"00000"[number.len().min(5)..], &number]);
            let date = date.filter(|&date| Some(date) != page.date).map(|date| date.to_string());
            self.extra("currency", &page.currency).extra("date", date.as_ref().unwrap_or(&whole.date));
        }
        self
    }

    pub fn give(&mut self) -> Result<(), Refusal> {
        if self.is_given { self.hand_on(None) } else { Ok(()) }
    }

    /// Tells of something that no feed reads, so that the load's report lists its line.
    pub fn pass_over(&mut self, line: u32) -> Result<(), Refusal> {
        self.record.begin(line);
        self.record.push("record", "other");
        self.hand_on(None)
    }

    fn hand_on(&mut self, rejected: Option<(&Reject, Option<Date>)>) -> Result<(), Refusal> {
        let Some((_, take)) = &mut self.giving else { return Ok(()) };
        let given = rejected
            .map_or(Given::Record(&self.record), |(reject, first)| Given::Rejected(&self.record, reject, first));
        self.record.check_size().and_then(|()| take(given)).inspect_err(|_| self.is_stopped = true)
    }
}

fn changed() -> Refusal {
    unreadable("it changed while it was read")
}

const CHUNK_BYTES: u64 = 64 << 10;

/// A file's lines, however they end.
pub(super) struct Lines {
    text: Box<dyn BufRead>,
    /// Many lines, up to a line feed, and how much of that has been given.
    chunk: String,
    given: usize,
    pub number: u32,
}

impl Lines {
    pub fn new(text: Box<dyn BufRead>) -> Lines {
        Lines { text, chunk: String::new(), given: 0, number: 0 }
    }

    /// With its number.
    pub fn next(&mut self) -> Result<Option<(u32, &str)>, Refusal> {
        self.number += 1;
        if self.given == self.chunk.len() {
            let mut bytes = std::mem::take(&mut self.chunk).into_bytes();
            bytes.clear();
            (&mut self.text).take(CHUNK_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
            (&mut self.text)
                .take(limits::MOST_RECORD_BYTES as u64)
                .read_until(b'\n', &mut bytes)
                .map_err(unreadable)?;
            (self.chunk, self.given) = (
                String::from_utf8(bytes).map_err(|error| {
                    let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                    not_utf8(self.number + memchr::memchr_iter(b'\n', good).count() as u32)
                })?,
                0,
            );
        }
        let rest = &self.chunk[self.given..];
        if rest.is_empty() {
            self.number -= 1;
            return Ok(None);
        }
        let end = memchr::memchr2(b'\r', b'\n', rest.as_bytes()).unwrap_or(rest.len());
        // Some programs double the carriage return before a line feed.
        let returns = rest[end..].bytes().take(3).take_while(|&byte| byte == b'\r').count();
        self.given +=
            rest.len().min(end + 1 + if rest.as_bytes().get(end + returns) == Some(&b'\n') { returns } else { 0 });
        if end > MOST_FIELD_BYTES {
            Err(limits::long_field(self.number))
        } else {
            Ok(Some((self.number, &rest[..end])))
        }
    }
}

/// `20240131`, `240131` or `2024-01-31`, with any time after the last.
pub(super) fn date(text: &str) -> Option<Date> {
    let number = |range| {
        text.get(range).filter(|part: &&str| part.bytes().all(|byte| byte.is_ascii_digit()))?.parse::<u32>().ok()
    };
    let (year, month, day) = match text.len() {
        6 => (number(0..2).map(|year| year + if year < 80 { 2000 } else { 1900 })?, 2, 4),
        8 => (number(0..4)?, 4, 6),
        _ if text.get(4..5) == Some("-") => (number(0..4)?, 5, 8),
        _ => return None,
    };
    Date::from_ymd(year as i32, number(month..month + 2)?, number(day..day + 2)?)
}

/// Tells apart the things of one statement that have no id, even where two are alike.
#[derive(Default)]
pub(super) struct Numbering(hashbrown::HashMap<u64, u32>);

impl Numbering {
    pub fn id<'t>(&mut self, content: impl IntoIterator<Item = &'t str>) -> String {
        let hash = content.into_iter().fold(0, |hash, part| xxh3_64_with_seed(part.as_bytes(), hash));
        let nth = self.0.entry(hash).and_modify(|count| *count += 1).or_insert(1);
        format!("{hash:016x}-{nth}")
    }
}
