//! Reads one date or timestamp: `2021-08-04`, `20210804`, `8/4/2021`, `Dec 30, 2022`, `30-Dec-2022`, `24.Feb.2022`.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime};
use ruleoff_schema::Date;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DayOrder {
    MonthFirst,
    DayFirst,
}

/// In English, then what German spells otherwise. Three letters or more of a name are enough.
const MONTHS: [&[&str]; 12] = [
    &["january", "januar"],
    &["february", "februar"],
    &["march", "märz", "mrz"],
    &["april"],
    &["may", "mai"],
    &["june", "juni"],
    &["july", "juli"],
    &["august"],
    &["september"],
    &["october", "oktober"],
    &["november"],
    &["december", "dezember"],
];

fn month(word: &str) -> Option<u32> {
    let word = word.to_lowercase();
    let index = MONTHS.iter().position(|names| word.len() >= 3 && names.iter().any(|name| name.starts_with(&word)))?;
    Some(index as u32 + 1)
}

fn day(text: &str, order: DayOrder) -> Option<NaiveDate> {
    let number = |text: &str| text.parse::<u32>().ok().filter(|_| text.len() <= 2);
    let ordinal = |text: &str| {
        number(["st", "nd", "rd", "th"].iter().find_map(|suffix| text.strip_suffix(suffix)).unwrap_or(text))
    };
    let date =
        |year: &str, month, day| NaiveDate::from_ymd_opt(year.parse().ok().filter(|_| year.len() == 4)?, month, day);
    let words: Vec<&str> = text.split([' ', '-', '/', '.', ',']).filter(|word| !word.is_empty()).collect();
    match words[..] {
        [digits] if digits.len() == 8 && digits.is_ascii() => {
            date(&digits[..4], number(&digits[4..6])?, number(&digits[6..])?)
        }
        // As SAS writes it: 30DEC2022.
        [word] if word.len() == 9 && word.is_ascii() => date(&word[5..], month(&word[2..5])?, number(&word[..2])?),
        [year, middle, last] if year.len() == 4 && month(year).is_none() => {
            date(year, number(middle).or(month(middle))?, number(last)?)
        }
        [first, second, year] => match (month(first), month(second), order) {
            (Some(month), ..) => date(year, month, ordinal(second)?),
            (_, Some(month), _) => date(year, month, ordinal(first)?),
            (.., DayOrder::MonthFirst) => date(year, number(first)?, number(second)?),
            (.., DayOrder::DayFirst) => date(year, number(second)?, number(first)?),
        },
        _ => None,
    }
}

/// The day and time as they are written, and the zone's offset from UTC in seconds.
pub fn read(text: &str, order: DayOrder, format: Option<&str>) -> Option<(NaiveDateTime, i32)> {
    let midnight = |date: NaiveDate| date.and_time(NaiveTime::MIN);
    let zoned = |time: DateTime<chrono::FixedOffset>| (time.naive_local(), time.offset().local_minus_utc());
    let stated = |format| {
        let plain = || {
            NaiveDateTime::parse_from_str(text, format)
                .or_else(|_| NaiveDate::parse_from_str(text, format).map(midnight))
        };
        DateTime::parse_from_str(text, format).map(zoned).or_else(|_| plain().map(|time| (time, 0))).ok()
    };
    // A stated format leaves no room for guessing, but a form that reads only one way is still welcome.
    let day = |text: &str| match format {
        Some(format) => NaiveDate::parse_from_str(text, format)
            .ok()
            .or_else(|| day(text, DayOrder::MonthFirst).filter(|&date| Some(date) == day(text, DayOrder::DayFirst))),
        None => day(text, order),
    };
    let with_time = || {
        let (date, time) = text.split_at(text[..text.find(':')?].rfind([' ', 'T'])?);
        let time = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"]
            .iter()
            .find_map(|form| NaiveTime::parse_from_str(&time[1..], form).ok());
        Some(day(date)?.and_time(time?))
    };
    let usual = || day(text).map(midnight).or_else(with_time).map(|time| (time, 0));
    let read = format.and_then(stated).or_else(usual).or_else(|| DateTime::parse_from_rfc3339(text).ok().map(zoned));
    // Given "21", %Y would read the year 21.
    read.filter(|(time, _)| time.year() >= 1000 && time.year() <= 9999 || Date::from(time.date()) == Date::ALWAYS)
}

#[cfg(test)]
mod tests {
    use super::DayOrder::{DayFirst, MonthFirst};
    use super::*;

    #[test]
    fn dates_read_as_people_write_them() {
        for text in [
            "2022-12-03",
            "2022/12/3",
            "20221203",
            "12/3/2022",
            "12-03-2022",
            "Dec 3, 2022",
            "December 3rd, 2022",
            "03-DEC-2022",
            "3.Dez.2022",
            "03DEC2022",
            "2022-Dec-03",
            "2022-12-03 00:00:00",
            "12/3/2022 12:00 AM",
            "2022-12-03T23:30:00-05:00",
        ] {
            assert_eq!(
                read(text, MonthFirst, None).map(|(time, _)| time.date()),
                NaiveDate::from_ymd_opt(2022, 12, 3),
                "{text}"
            );
        }
        assert_eq!(read("3.12.2022", DayFirst, None), read("20221203", DayFirst, None));
    }

    #[test]
    fn a_short_year_is_read_only_by_a_format_that_says_so() {
        assert_eq!(read("12/3/22", MonthFirst, None), None);
        assert_eq!(read("12/3/22", MonthFirst, Some("%m/%d/%Y")), None);
        assert_eq!(read("12/3/22", MonthFirst, Some("%m/%d/%y")), read("2022-12-03", MonthFirst, None));
    }

    #[test]
    fn a_stated_format_is_not_second_guessed() {
        assert_eq!(read("31/12/2022", MonthFirst, Some("%m/%d/%Y")), None);
        assert_eq!(read("3.12.2022", MonthFirst, Some("%d/%m/%Y")), None);
        assert!(read("2022-12-03", MonthFirst, Some("%d/%m/%Y")).is_some());
    }
}
