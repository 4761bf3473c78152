//! Which dates a model has cells on, and how far back each cell reaches.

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
    pub fn is_weekday(self) -> bool {
        !matches!(self.naive().weekday(), Weekday::Sat | Weekday::Sun)
    }
}

impl DateRange {
    pub fn each_day(self) -> impl DoubleEndedIterator<Item = Date> {
        (self.first.0..=self.last.0).map(Date)
    }
}
