use std::fmt;
use std::str::FromStr;

use chrono::{Datelike, NaiveDate};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A calendar day, counted from 1970-01-01 as Arrow and Parquet count it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
#[schema(value_type = String, format = Date, description = "A calendar day")]
pub struct Date(pub i32);

const DAYS_BEFORE_1970: i32 = 719_163;

impl Date {
    /// 0001-01-01: the start of a row that has been in effect "since always".
    pub const ALWAYS: Date = Date(1 - DAYS_BEFORE_1970);
    /// 9999-12-31: the end of a row that does not end.
    pub const FOREVER: Date = Date(2_932_896);

    pub fn from_ymd(year: i32, month: u32, day: u32) -> Option<Date> {
        NaiveDate::from_ymd_opt(year, month, day).map(Date::from)
    }

    /// Any day of the year 9999 stands for "no end".
    pub fn is_open_end(self) -> bool {
        self > Date::FOREVER.plus(-365)
    }

    /// Stops at [`Date::ALWAYS`] and [`Date::FOREVER`].
    pub fn plus(self, days: i64) -> Date {
        let day = i64::from(self.0).saturating_add(days);
        Date(day.clamp(Date::ALWAYS.0.into(), Date::FOREVER.0.into()) as i32)
    }

    /// The date of a column's value, which holds it in 64 bits.
    pub fn from_days(days: i64) -> Date {
        Date(0).plus(days)
    }

    pub fn days(self) -> i64 {
        self.0.into()
    }

    pub fn naive(self) -> NaiveDate {
        NaiveDate::from_num_days_from_ce_opt(self.0.saturating_add(DAYS_BEFORE_1970)).unwrap_or(NaiveDate::MAX)
    }
}

impl From<NaiveDate> for Date {
    fn from(date: NaiveDate) -> Date {
        Date(date.num_days_from_ce() - DAYS_BEFORE_1970)
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.naive().fmt(f)
    }
}

impl FromStr for Date {
    type Err = String;

    fn from_str(text: &str) -> Result<Date, String> {
        match NaiveDate::parse_from_str(text, "%Y-%m-%d") {
            Ok(date) if (1000..=9999).contains(&date.year()) => Ok(date.into()),
            _ => Err(format!("`{text}` is not a date such as 2024-01-31")),
        }
    }
}

/// Reports spell a date out; the catalog's packed lists keep its number.
impl Serialize for Date {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { serializer.serialize_i32(self.0) }
    }
}

impl<'de> Deserialize<'de> for Date {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Date, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
        } else {
            i32::deserialize(deserializer).map(Date)
        }
    }
}

/// The days from `first` through `last`, both inclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct DateRange {
    pub first: Date,
    pub last: Date,
}

impl DateRange {
    pub const ALL: DateRange = DateRange { first: Date::ALWAYS, last: Date::FOREVER };

    pub fn day(date: Date) -> DateRange {
        DateRange { first: date, last: date }
    }

    /// The shortest range that holds all of `dates`.
    pub fn spanning(dates: impl IntoIterator<Item = Date>) -> Option<DateRange> {
        dates.into_iter().map(DateRange::day).reduce(DateRange::hull)
    }

    pub fn hull(self, other: DateRange) -> DateRange {
        DateRange { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    pub fn contains(self, date: Date) -> bool {
        self.first <= date && date <= self.last
    }

    pub fn overlaps(self, other: DateRange) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

impl fmt::Display for DateRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.first, self.last) {
            (Date::ALWAYS, Date::ALWAYS) => write!(f, "since always"),
            (Date::ALWAYS, Date::FOREVER) => write!(f, "always"),
            (Date::ALWAYS, last) => write!(f, "until {last}"),
            (first, Date::FOREVER) => write!(f, "from {first}"),
            (first, last) if first == last => write!(f, "{first}"),
            (first, last) => write!(f, "{first} to {last}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_of_time_are_the_years_1_and_9999() {
        assert_eq!(Date::ALWAYS.to_string(), "0001-01-01");
        assert_eq!(Date::FOREVER.to_string(), "9999-12-31");
        assert_eq!(Date(0).to_string(), "1970-01-01");
        assert!("9999-01-01".parse::<Date>().unwrap().is_open_end());
        assert!(!"9998-12-31".parse::<Date>().unwrap().is_open_end());
    }

    #[test]
    fn a_short_year_is_refused() {
        assert!("24-01-31".parse::<Date>().is_err());
    }
}
