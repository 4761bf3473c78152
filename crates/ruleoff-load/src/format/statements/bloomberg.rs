//! A reply from Bloomberg's Data License: to `getdata`, `gethistory` or `getsnap`. It gives a record for each security
//! and date, with the fields by their own names, such as `px_last`.

use std::collections::BTreeMap;
use std::io::BufRead;

use chrono::NaiveDate;
use ruleoff_schema::Date;

use super::Reader;
use super::pages::{Lines, Pages, date};
use crate::format::limits;
use crate::report::{Refusal, Reject};
use crate::spelling::cells::unreadable_cell;

pub(super) const READER: Reader = Reader {
    noun: "reply from Bloomberg's Data License",
    recognises: |start| {
        start.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#')) == Some("START-OF-FILE")
    },
    read,
};

/// Not available, not downloadable, not subscribed.
const NO_VALUE: [&str; 4] = ["N.A.", "N.D.", "N.S.", "FLD UNKNOWN"];

#[derive(Clone, Copy, Default, PartialEq)]
enum Part {
    #[default]
    Outside,
    Header,
    Fields,
    Data,
    Trailer,
}

#[derive(Default)]
struct Reply {
    part: Part,
    settings: BTreeMap<String, String>,
    fields: Vec<String>,
    /// How it writes dates, and parts values.
    date_format: &'static str,
    delimiter: char,
    is_history: bool,
    lines: usize,
    /// Of a history that has a block for each security and field: the security in hand, the field of the open block, and by
    /// date the first line and the values.
    security: String,
    block: Option<usize>,
    days: BTreeMap<Date, (u32, Vec<String>)>,
}

fn refusal(line: u32, message: impl Into<String>) -> Refusal {
    Reject::new(message, "fetch the reply again").on_line(line).into()
}

fn read(text: Box<dyn BufRead>, pages: &mut Pages) -> Result<(), Refusal> {
    let (mut lines, mut reply) = (Lines::new(text), Reply::default());
    while let Some((number, line)) = lines.next()? {
        match (reply.part, line.trim()) {
            (_, "") => {}
            (part, line) if line.starts_with('#') && part != Part::Data => {}
            (Part::Outside, "START-OF-FILE") => reply = Reply { part: Part::Header, ..Reply::default() },
            (Part::Header, "START-OF-FIELDS") => reply.part = Part::Fields,
            (Part::Fields, "END-OF-FIELDS") => reply.part = Part::Header,
            (Part::Fields, name) => {
                reply.fields.push(name.into());
                limits::check_columns(reply.fields.len())?;
            }
            (Part::Header, "START-OF-DATA") => reply.start_data(number, pages)?,
            (Part::Data, "END-OF-DATA") if reply.block.is_none() => {
                reply.part = reply.end_security(pages).map(|()| Part::Trailer)?
            }
            (Part::Data, line) => reply.line(number, line, pages)?,
            (Part::Trailer, "END-OF-FILE") => reply.part = pages.end().map(|()| Part::Outside)?,
            (Part::Header | Part::Trailer, line) => {
                let (name, value) = line.split_once('=').unwrap_or((line, ""));
                if name == "DATARECORDS" && !reply.is_history && value.trim().parse() != Ok(reply.lines) {
                    return Err(refusal(
                        number,
                        format!("it has {} lines of data, but says that it has {value}", reply.lines),
                    ));
                }
                if reply.settings.len() < 1000 {
                    reply.settings.insert(name.trim().into(), value.trim().into());
                }
            }
            (Part::Outside, _) => return Err(refusal(number, "this stands outside START-OF-FILE and END-OF-FILE")),
        }
    }
    if reply.part == Part::Outside { Ok(()) } else { Err(refusal(lines.number, "it is cut off before END-OF-FILE")) }
}

impl Reply {
    fn setting(&self, name: &str) -> &str {
        self.settings.get(name).map_or("", String::as_str)
    }

    fn start_data(&mut self, line: u32, pages: &mut Pages) -> Result<(), Refusal> {
        self.date_format = match &*self.setting("DATEFORMAT").to_lowercase() {
            "" | "mmddyyyy" | "mm/dd/yyyy" => "%m/%d/%Y",
            "ddmmyyyy" | "dd/mm/yyyy" => "%d/%m/%Y",
            "yyyymmdd" => "%Y%m%d",
            "yyyy/mm/dd" => "%Y/%m/%d",
            "yyyy-mm-dd" => "%Y-%m-%d",
            "mmddyy" => "%m/%d/%y",
            "ddmmyy" => "%d/%m/%y",
            "dd-mmm-yy" => "%d-%b-%y",
            other => {
                return Err(Reject::new(format!("its DATEFORMAT `{other}` is not known"), "ask for yyyymmdd")
                    .on_line(line)
                    .into());
            }
        };
        self.delimiter = self.setting("DELIMITER").chars().next().unwrap_or('|');
        (self.is_history, self.part) = (self.setting("PROGRAMNAME") == "gethistory", Part::Data);
        // Tue May 19 10:42:10 EDT 2009
        let started = match self.setting("TIMESTARTED").split_whitespace().collect::<Vec<_>>()[..] {
            [_, month, day, .., year] => {
                NaiveDate::parse_from_str(&format!("{day} {month} {year}"), "%d %b %Y").ok().map(Date::from)
            }
            _ => None,
        };
        pages.begin(line)?;
        pages.page.date = date(self.setting("RUNDATE")).or(started);
        Ok(())
    }

    fn date(&self, text: &str) -> Option<Date> {
        let has_form = text.len() >= 6 && text.starts_with(|c: char| c.is_ascii_digit());
        if self.date_format == "%Y%m%d" && text.len() == 8 {
            return date(text);
        }
        has_form
            .then(|| {
                NaiveDate::parse_from_str(text, self.date_format)
                    .ok()
                    .map(Date::from)
                    .or_else(|| date(text).filter(|_| text.len() > 6))
            })
            .flatten()
    }

    /// `day` is that of a history's values.
    fn give<'v>(
        &self,
        line: u32,
        security: &str,
        day: Option<Date>,
        values: impl Iterator<Item = &'v str>,
        pages: &mut Pages,
    ) -> Result<(), Refusal> {
        pages.record("quote", line).text("security", security).some("history_date", day);
        for (name, value) in
            self.fields.iter().zip(values.map(str::trim)).filter(|(_, value)| !NO_VALUE.contains(value))
        {
            let is_dated = name.ends_with("_DT") || name.ends_with("DATE") || name == "MATURITY";
            match is_dated.then(|| self.date(value)).flatten() {
                Some(date) => pages.some(name, Some(date)),
                None => pages.text(name, value),
            };
        }
        pages.give()
    }

    fn end_security(&mut self, pages: &mut Pages) -> Result<(), Refusal> {
        let days = std::mem::take(&mut self.days);
        days.iter().try_for_each(|(&day, (line, values))| {
            self.give(*line, &self.security, Some(day), values.iter().map(String::as_str), pages)
        })
    }

    /// A security that Bloomberg could not answer for is a bad row.
    fn unanswered(&self, line: u32, security: &str, code: &str, pages: &mut Pages) -> Result<(), Refusal> {
        let price = unreadable_cell(security, &format!("has Bloomberg's return code {code}, and no values"));
        pages.record("quote", line).text("security", security).text("failure", &price).give()
    }

    fn line(&mut self, number: u32, line: &str, pages: &mut Pages) -> Result<(), Refusal> {
        let values: Vec<&str> = line
            .strip_suffix(self.delimiter)
            .unwrap_or(line)
            .split(self.delimiter)
            .map(|value| value.trim().trim_matches('"'))
            .collect();
        let undated = |text: &str| refusal(number, format!("`{text}` is not a date in the reply's DATEFORMAT"));
        match (&values[..], self.block) {
            (["SECURITIES", "ERROR CODE", _, names @ ..], None) if self.lines == 0 => {
                self.fields = names.iter().skip(self.is_history.into()).map(|&name| name.into()).collect();
                return limits::check_columns(self.fields.len());
            }
            (["START SECURITY", security, field], None) => {
                if *security != self.security {
                    self.end_security(pages)?;
                }
                self.security = (*security).into();
                self.block = Some(
                    self.fields
                        .iter()
                        .position(|known| known == field)
                        .ok_or_else(|| refusal(number, format!("{field} is not among its fields")))?,
                );
            }
            (["END SECURITY", security, _, code], Some(field)) => {
                // The other codes say that the security has no such field, or no history.
                if ["10", "11"].contains(code) && field == 0 {
                    self.unanswered(number, security, code, pages)?;
                }
                self.block = None;
            }
            ([security, day, value], Some(field)) if *security == self.security => {
                if !day.is_empty() {
                    let day = self.date(day).ok_or_else(|| undated(day))?;
                    self.days.entry(day).or_insert_with(|| (number, vec![String::new(); self.fields.len()])).1[field] =
                        (*value).into();
                }
            }
            ([security, code, ..], None) if *code != "0" && code.parse::<i32>().is_ok() => {
                self.unanswered(number, security, code, pages)?
            }
            ([security, "0", _, day, values @ ..], None) if self.is_history && values.len() == self.fields.len() => {
                if !day.is_empty() {
                    self.give(
                        number,
                        security,
                        Some(self.date(day).ok_or_else(|| undated(day))?),
                        values.iter().copied(),
                        pages,
                    )?;
                }
            }
            ([security, "0", _, values @ ..], None) if !self.is_history && values.len() == self.fields.len() => {
                self.give(number, security, None, values.iter().copied(), pages)?
            }
            _ if line.starts_with('#') => return Ok(()),
            _ => {
                return Err(refusal(
                    number,
                    format!(
                        "this line does not fit the reply's {}, or the reply is cut off",
                        ruleoff_schema::counted(self.fields.len(), "field")
                    ),
                ));
            }
        }
        self.lines += 1;
        Ok(())
    }
}
