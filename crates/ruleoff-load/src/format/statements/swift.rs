//! SWIFT's messages, with or without their envelopes, as fields:
//!
//! ```text
//! {1:…}{2:O535…}{4:       a message of type 535 begins
//! :35B:ISIN XS0000000001  a field, which goes on until the next tag
//! A NOTE OF 2029
//! -}{5:…}                 it ends
//! ```

use std::io::BufRead;

use ruleoff_schema::{Date, StatementFormat};

use super::amount::Amount;
use super::holdings::{Money, Security};
use super::pages::{Lines, Pages, date};
use crate::format::limits::{self, MOST_FIELD_BYTES};
use crate::report::Refusal;

pub(super) struct Field<'f> {
    pub line: u32,
    pub tag: &'f str,
    /// With a line feed between its lines.
    pub text: &'f str,
}

pub(super) trait Message {
    /// Whether a field starts a message, which is all that shows it where there is no envelope.
    fn starts(field: &Field) -> bool;
    fn field(&mut self, field: &Field, pages: &mut Pages) -> Result<(), Refusal>;
    /// `is_marked` says whether a line of its own marks the end.
    fn end(self, line: u32, is_marked: bool, pages: &mut Pages) -> Result<(), Refusal>;
}

fn format_in(envelope: &str) -> Option<Option<StatementFormat>> {
    Some(match envelope.split_once("{2:")?.1.get(1..4)? {
        "535" => Some(StatementFormat::Mt535),
        "536" => Some(StatementFormat::Mt536),
        "940" | "950" => Some(StatementFormat::Mt940),
        _ => None,
    })
}

pub(super) fn formats_in(text: Box<dyn BufRead>) -> Vec<StatementFormat> {
    let (mut lines, mut formats) = (Lines::new(text), std::collections::BTreeSet::new());
    while let Ok(Some((_, line))) = lines.next() {
        formats.extend((!line.starts_with(':')).then(|| format_in(line)).flatten().flatten());
    }
    formats.into_iter().collect()
}

/// The tag of a line that starts a field, and the rest.
fn tagged(line: &str) -> Option<(&str, &str)> {
    let end = match line.as_bytes() {
        [b':', b'0'..=b'9', b'0'..=b'9', b':', ..] | [b':', b'N', b'S', b':', ..] => 3,
        [b':', b'0'..=b'9', b'0'..=b'9', b'A'..=b'Z', b':', ..] => 4,
        _ => return None,
    };
    Some((&line[1..end], &line[end + 1..]))
}

struct Reading<'r, 'p, M> {
    pages: &'r mut Pages<'p>,
    message: Option<M>,
    /// The field in hand.
    line: u32,
    tag: String,
    text: String,
    is_in_envelope: bool,
    is_of_another_type: bool,
}

impl<M: Message + Default> Reading<'_, '_, M> {
    fn end_field(&mut self) -> Result<(), Refusal> {
        let text = std::mem::take(&mut self.text);
        let tag = std::mem::take(&mut self.tag);
        let field = Field { line: self.line, tag: &tag, text: text.trim() };
        if !tag.is_empty() && !self.is_of_another_type {
            if self.message.is_none() || M::starts(&field) {
                self.message.take().map_or(Ok(()), |message| message.end(field.line, true, self.pages))?;
                self.pages.begin(field.line)?;
            }
            self.message.get_or_insert_default().field(&field, self.pages)?;
        }
        (self.tag, self.text) = (tag, text);
        self.tag.clear();
        self.text.clear();
        Ok(())
    }

    fn end_message(&mut self, line: u32, is_marked: bool) -> Result<(), Refusal> {
        self.end_field()?;
        if let Some(message) = self.message.take() {
            if self.is_in_envelope && !is_marked {
                self.pages.fault(line, "it is cut off before the `-}` that ends it");
            }
            message.end(line, is_marked, self.pages)?;
        } else if self.is_in_envelope && !self.is_of_another_type {
            self.pages.begin(line)?;
            self.pages.fault(line, "it is cut off before its first field");
        }
        (self.is_in_envelope, self.is_of_another_type) = (false, false);
        self.pages.end()
    }
}

pub(super) fn read<M: Message + Default>(
    format: StatementFormat,
    text: Box<dyn BufRead>,
    pages: &mut Pages,
) -> Result<(), Refusal> {
    let (mut lines, (tag, text)) = (Lines::new(text), Default::default());
    let mut reading =
        Reading::<M> { pages, message: None, line: 0, tag, text, is_in_envelope: false, is_of_another_type: false };
    while let Some((number, line)) = lines.next()? {
        // Some gateways put control codes or a dollar sign around a message.
        let mut line = line.trim_matches(['\u{1}', '\u{3}', '\u{1a}']);
        if !line.starts_with(':') {
            // In an envelope, a lone dash is a line of a text.
            if line.starts_with("-}")
                || !reading.is_in_envelope
                    && ["-", "$"].contains(&line.trim_end())
                    && !(reading.tag == "86" && format == StatementFormat::Mt940)
            {
                reading.end_message(number, true)?;
            }
            if line.starts_with(['{', '-', '$'])
                && (line.contains("{1:") || line.contains("{2:") || line.contains("{4:"))
            {
                if reading.message.is_some() || !reading.tag.is_empty() {
                    reading.end_message(number, false)?;
                }
                if let Some(own) = format_in(line)
                    && own != Some(format)
                {
                    reading.is_of_another_type = true;
                    reading.pages.pass_over(number)?;
                }
                reading.is_in_envelope = true;
                line = line.split_once("{4:").map_or("", |(_, rest)| rest);
            }
        }
        if let Some((tag, rest)) = tagged(line) {
            reading.end_field()?;
            reading.line = number;
            reading.tag.push_str(tag);
            // The end may stand on the last field's line.
            let (rest, is_last) = rest
                .bytes()
                .any(|byte| byte == b'}')
                .then(|| rest.split_once("-}"))
                .flatten()
                .filter(|_| reading.is_in_envelope)
                .map_or((rest, false), |(rest, _)| (rest, true));
            reading.text.push_str(rest);
            if is_last {
                reading.end_message(number, true)?;
            }
        } else if !reading.tag.is_empty() {
            reading.text.extend(["\n", line]);
            if reading.text.len() > MOST_FIELD_BYTES {
                return Err(limits::long_field(reading.line));
            }
        }
    }
    reading.end_message(lines.number, false)
}

/// As `split_once`, which is slow to start on texts so short.
fn at_slash(text: &str) -> Option<(&str, &str)> {
    text.bytes().position(|byte| byte == b'/').map(|at| (&text[..at], &text[at + 1..]))
}

impl<'f> Field<'f> {
    /// Of `:AGGR//FAMT/100,`: `AGGR`, and `FAMT/100,`.
    pub fn qualified(&self) -> (&'f str, &'f str) {
        let parts = self.text.strip_prefix(':').and_then(at_slash);
        parts.map_or(("", self.text), |(qualifier, rest)| (qualifier, at_slash(rest).map_or(rest, |(_, value)| value)))
    }

    /// An `N` before it is a minus.
    pub fn amount(&self, text: &str, pages: &mut Pages) -> Option<Amount> {
        let digits = text.strip_prefix('N').unwrap_or(text);
        let amount = Amount::read(digits, ',').filter(|_| !digits.starts_with(['-', '+']));
        pages.known(amount, self.line, text, "an amount").map(|amount| amount.negated_if(digits.len() < text.len()))
    }

    /// `USD12,5`, and `NNOK1,` for minus one krone.
    pub fn money(&self, text: &str, pages: &mut Pages) -> Option<Money> {
        let (letters, digits) = text.split_at(text.find(|c: char| !c.is_ascii_uppercase()).unwrap_or(0));
        let currency = letters.strip_prefix('N').filter(|rest| rest.len() == 3).unwrap_or(letters);
        pages.known(Some(()).filter(|()| currency.len() == 3), self.line, text, "a currency and an amount")?;
        Some((currency.into(), self.amount(digits, pages)?.negated_if(letters.len() == 4)))
    }

    /// `FAMT/100,`
    pub fn quantity(&self, text: &str, pages: &mut Pages) -> Option<(&'static str, Amount)> {
        let (kind, amount) = pages.known(text.split_once('/'), self.line, text, "a quantity")?;
        Some((["FAMT", "AMOR"].into_iter().find(|known| *known == kind).unwrap_or("UNIT"), self.amount(amount, pages)?))
    }

    /// It may have a time after it.
    pub fn date(&self, text: &str, pages: &mut Pages) -> Option<Date> {
        pages.known(text.get(..8).and_then(date), self.line, text, "a date")
    }

    /// A price in percent has no currency. A yield, a discount or a premium is no price.
    pub fn price(&self, text: &str, pages: &mut Pages) -> Option<Money> {
        match text.split_once('/')? {
            ("PRCT", rate) => Some((String::new(), self.amount(rate, pages)?)),
            ("ACTU", money) => self.money(money, pages),
            _ => None,
        }
    }

    /// Of field 35B.
    pub fn security(&self) -> Security {
        let mut security = Security::default();
        for line in self.text.lines().map(str::trim) {
            match (line.strip_prefix("ISIN "), line.strip_prefix('/').and_then(|rest| rest.split_once('/'))) {
                (Some(isin), _) if security.isin.is_empty() => security.isin = isin.trim().into(),
                (_, Some((scheme, id))) if scheme.len() == 2 => security.add_identifier(scheme, id),
                _ => security.name.extend([if security.name.is_empty() { "" } else { " " }, line]),
            }
        }
        security
    }
}

/// The blocks of a message about securities, which `:16R:` opens and `:16S:` closes, and what its first block says.
#[derive(Default)]
pub(super) struct Blocks {
    open: Vec<String>,
    has_begun: bool,
    pub has_activity: bool,
    /// That the latest block `SUBSAFE` names, if it names one.
    pub sub_account: String,
}

impl Blocks {
    pub fn starts(field: &Field) -> bool {
        field.tag == "16R" && field.text == "GENL"
    }

    pub fn innermost(&self) -> &str {
        self.open.last().map_or("", String::as_str)
    }

    pub fn field(&mut self, field: &Field, pages: &mut Pages) {
        let (qualifier, value) = field.qualified();
        if (field.tag, field.text) == ("16R", "SUBSAFE") {
            self.sub_account.clear();
        }
        match (self.innermost(), field.tag, qualifier) {
            (_, "16R", _) if self.open.len() < 20 => self.open.push(field.text.into()),
            (open, "16S", _) if open == field.text => drop(self.open.pop()),
            (open, "16R" | "16S", _) => pages.fault(field.line, format_args!("its block {open} is never closed")),
            ("GENL", "28E", _) => {
                let parts = field.text.split_once('/').and_then(|(page, more)| Some((page.parse::<u32>().ok()?, more)));
                if let Some((page, more)) = pages.known(
                    parts.filter(|(_, more)| ["ONLY", "MORE", "LAST"].contains(more)),
                    field.line,
                    field.text,
                    "a page, such as 1/ONLY",
                ) {
                    (pages.page.page, pages.page.follows_another, pages.page.is_followed) =
                        (Some(page), page > 1 && more != "ONLY", more == "MORE");
                }
            }
            ("GENL", "13A" | "13J", "STAT") => pages.page.number.insert_str(0, value),
            ("GENL", "22F", "STBA") => {
                pages.page.number.push_str(value);
                pages.page.values.iter_mut().for_each(|values| values.is_by_trade_date = value == "TRAD");
            }
            ("GENL", "23G", _) if value.starts_with("CANC") => {
                pages.fault(field.line, "it cancels an earlier statement, whose load `ruleoff undo` takes back")
            }
            ("GENL", "97A" | "97D", "SAFE" | "BCAW") => pages.page.account = value.into(),
            ("GENL", "97B", "SAFE") => {
                pages.page.account = value.split_once('/').map_or(value, |(_, account)| account).into()
            }
            ("SUBSAFE", "97A" | "97B", "SAFE") => self.sub_account = value.into(),
            ("GENL", "17B", "ACTI") => self.has_activity = value == "Y",
            _ => {}
        }
        self.has_begun |= Blocks::starts(field);
    }

    /// `has_body` says whether anything came after its first block.
    pub fn end(&self, line: u32, is_marked: bool, has_body: bool, pages: &mut Pages) {
        if !self.open.is_empty() {
            pages.fault(
                line,
                format_args!("it is cut off, and never closes {}", ruleoff_schema::listed(self.open.iter().rev())),
            );
        } else if self.has_activity && !has_body && !is_marked {
            pages.fault(line, "it is cut off after its first block");
        } else if !self.has_begun || pages.page.account.is_empty() || pages.page.date.is_none() {
            pages.fault(line, "it has no block GENL with its account and date");
        }
    }
}
