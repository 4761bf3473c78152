//! Which dates a model has cells on, and how far back each cell reaches.

use chrono::Months;
use chrono::{Datelike, Weekday};

use crate::{Date, DateRange};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dates {
    BusinessDay,
    MonthEnd,
    QuarterEnd,
    YearEnd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    Month,
    Quarter,
    Year,
    Inception,
}

/// The one date of an entity that an input reads, counted from the cell's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum At {
    #[default]
    RunDate,
    /// Its latest earlier date, and its first of all.
    Previous,
    Inception,
    /// These name a day. Where that is no business day of the entity, its last one before may stand for it.
    Latest,
    DayStart,
    Start(Period),
    YearsAgo(u32),
}

impl At {
    pub(crate) const NAMES: [(&str, At); 12] = [
        ("run_date", At::RunDate),
        ("previous", At::Previous),
        ("inception", At::Inception),
        ("latest", At::Latest),
        ("day_start", At::DayStart),
        ("month_start", At::Start(Period::Month)),
        ("quarter_start", At::Start(Period::Quarter)),
        ("year_start", At::Start(Period::Year)),
        ("1 year ago", At::YearsAgo(1)),
        ("3 years ago", At::YearsAgo(3)),
        ("5 years ago", At::YearsAgo(5)),
        ("10 years ago", At::YearsAgo(10)),
    ];

    pub fn name(self) -> &'static str {
        At::NAMES.iter().find(|(_, at)| *at == self).map_or("", |(name, _)| name)
    }

    /// The day that it names for a cell, if it names one. A day or a period starts with the close of the one before it.
    pub fn day(self, date: Date, ends_its_month: bool) -> Option<Date> {
        match self {
            At::RunDate | At::Previous | At::Inception => None,
            At::Latest => Some(date),
            At::DayStart => Some(date.plus(-1)),
            At::Start(period) => Some(period.through(date).first.plus(-1)),
            At::YearsAgo(years) => {
                let day = Date::from(date.naive().checked_sub_months(Months::new(12 * years))?);
                Some(if ends_its_month { day.month_end() } else { day })
            }
        }
    }
}

impl Dates {
    pub(crate) const NAMES: [(&str, Dates); 4] = [
        ("business_day", Dates::BusinessDay),
        ("month_end", Dates::MonthEnd),
        ("quarter_end", Dates::QuarterEnd),
        ("year_end", Dates::YearEnd),
    ];

    /// Holidays are left to each entity's calendar.
    pub fn includes(self, date: Date) -> bool {
        let ends = |period: Period| period.through(date.plus(1)).first > date;
        match self {
            Dates::BusinessDay => date.is_weekday(),
            Dates::MonthEnd => ends(Period::Month),
            Dates::QuarterEnd => ends(Period::Quarter),
            Dates::YearEnd => ends(Period::Year),
        }
    }
}

impl Period {
    pub(crate) const NAMES: [(&str, Period); 4] = [
        ("month_to_date", Period::Month),
        ("quarter_to_date", Period::Quarter),
        ("year_to_date", Period::Year),
        ("inception_to_date", Period::Inception),
    ];

    pub fn through(self, last: Date) -> DateRange {
        let month = match self {
            Period::Month => last.naive().month(),
            Period::Quarter => last.naive().month0() / 3 * 3 + 1,
            Period::Year => 1,
            Period::Inception => return DateRange { first: Date::ALWAYS, last },
        };
        DateRange { first: Date::from_ymd(last.naive().year(), month, 1).unwrap_or(last), last }
    }

    /// The last day of the period that starts on a day.
    pub fn end_of(self, first: Date) -> Date {
        let days = match self {
            Period::Month => 31,
            Period::Quarter => 92,
            Period::Year => 366,
            Period::Inception => return Date::FOREVER,
        };
        Some(self.through(first.plus(days)).first)
            .filter(|&next| next > first)
            .map_or(Date::FOREVER, |next| next.plus(-1))
    }
}

impl Date {
    pub fn month_end(self) -> Date {
        Period::Month.end_of(Period::Month.through(self).first)
    }

    pub fn is_weekday(self) -> bool {
        !matches!(self.naive().weekday(), Weekday::Sat | Weekday::Sun)
    }
}

impl DateRange {
    pub fn each_day(self) -> impl DoubleEndedIterator<Item = Date> {
        (self.first.0..=self.last.0).map(Date)
    }
}
