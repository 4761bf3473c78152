//! Statements from custodians, banks, brokers and vendors. Each has records of several kinds, and must prove itself.
//!
//! A reader goes through its file twice. The first time only its pages are noted, and once all of a load's files have been
//! seen, the pages are put together and judged (`proof.rs`). The second time gives the records of the statements that stand:
//!
//! ```text
//! a.sta   page 1 of 2   100 + 30 = 130 ─┐
//! b.sta   page 2 of 2   130 - 10 = 120 ─┴─ stands:    entry, entry, statement
//! b.sta   another       500 + 10 ≠ 520 ─── rejected
//! ```
//!
//! So nothing is held but a few numbers for each page, however long a statement is. A new format is a file here with a
//! [`Reader`] in it, a line in [`reader`], and a feed.

mod amount;
mod bai2;
mod bloomberg;
mod camt053;
mod fundsxml;
mod holdings;
mod ibflex;
mod mt535;
mod mt536;
mod mt940;
mod pages;
mod proof;
mod semt;
mod swift;

use std::io::BufRead;

use ruleoff_schema::{Layout, StatementFormat};

use super::text_of;
use crate::report::{Refusal, Reject};
use crate::source::{Meter, Source};
pub(crate) use amount::Amount;
pub(crate) use bai2::{CORRECTION, INTERIM};
pub(crate) use pages::Given;
use pages::Pages;
pub(crate) use proof::{Verdicts, judge};

struct Reader {
    /// Of a file with none of its statements: "it has no …".
    noun: &'static str,
    /// Is given the first few thousand characters.
    recognises: fn(&str) -> bool,
    read: fn(Box<dyn BufRead>, &mut Pages) -> Result<(), Refusal>,
}

fn reader(format: StatementFormat) -> &'static Reader {
    match format {
        StatementFormat::Mt535 => &mt535::READER,
        StatementFormat::Mt536 => &mt536::READER,
        StatementFormat::Mt940 => &mt940::READER,
        StatementFormat::Semt => &semt::READER,
        StatementFormat::Camt053 => &camt053::READER,
        StatementFormat::Bai2 => &bai2::READER,
        StatementFormat::FundsXml => &fundsxml::READER,
        StatementFormat::IbFlex => &ibflex::READER,
        StatementFormat::Bloomberg => &bloomberg::READER,
    }
}

/// A file of SWIFT messages may have several types, and so several formats. `all` gives the whole of it.
pub(crate) fn formats_of(start: &str, all: impl FnOnce() -> Option<Box<dyn BufRead>>) -> Vec<StatementFormat> {
    let in_envelopes = start.contains("{1:").then(all).flatten().map(swift::formats_in).unwrap_or_default();
    let first = || StatementFormat::all().find(|&format| (reader(format).recognises)(start));
    if in_envelopes.is_empty() { first().into_iter().collect() } else { in_envelopes }
}

/// The first pass.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn survey(
    source: &dyn Source,
    meter: &Meter,
    layout: &Layout,
    format: StatementFormat,
) -> Result<Verdicts, Refusal> {
    let mut pages = Pages::noting();
    let read = (reader(format).read)(text_of(source, meter, layout)?, &mut pages);
    let verdicts = pages.noted(read)?;
    if verdicts.pages.is_empty() {
        return Err(Reject::new(
            format!("it has no {}", reader(format).noun),
            "check that it is the file that was meant, and whole",
        )
        .into());
    }
    Ok(verdicts)
}

/// A file that is open for its second pass.
pub(crate) struct Statements {
    text: Box<dyn BufRead>,
    format: StatementFormat,
    verdicts: std::sync::Arc<Verdicts>,
}

impl Statements {
    pub fn open(
        source: &dyn Source,
        meter: &Meter,
        layout: &Layout,
        format: StatementFormat,
        verdicts: std::sync::Arc<Verdicts>,
    ) -> Result<Statements, Refusal> {
        Ok(Statements { text: text_of(source, meter, layout)?, format, verdicts })
    }

    pub fn read(self, take: &mut dyn FnMut(Given) -> Result<(), Refusal>) -> Result<(), Refusal> {
        let mut pages = Pages::giving(&self.verdicts, take);
        let read = (reader(self.format).read)(self.text, &mut pages);
        pages.given(read)
    }
}
