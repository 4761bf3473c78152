//! Reads one date or timestamp: `2021-08-04`, `20210804`, `8/4/2021`, `Dec 30, 2022`, `30-Dec-2022`, `31.Juli2026`.

use chrono::format::{Item, Numeric, StrftimeItems};
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime};
use ruleoff_schema::Date;

use super::months;
use super::months::month;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DayOrder {
    MonthFirst,
    DayFirst,
}

/// What may stand among a date's parts: `3rd`, `1er`, `1º`, `31 de julio de 2026`, `3rd of May`.
const FILLERS: [&str; 9] = ["st", "nd", "rd", "th", "er", "º", "de", "del", "of"];

fn day(text: &str, order: DayOrder) -> Option<NaiveDate> {
    let number = |text: &str| text.parse::<u32>().ok().filter(|_| text.len() <= 2);
    let date =
        |year: &str, month, day| NaiveDate::from_ymd_opt(year.parse().ok().filter(|_| year.len() == 4)?, month, day);
    let is_part = |run: &&str| {
        !run.chars().all(|mark| [' ', '\u{a0}', '-', '/', '.', ','].contains(&mark))
            && !FILLERS.iter().any(|filler| filler.eq_ignore_ascii_case(run))
    };
    let words: Vec<&str> = months::runs(text).filter(is_part).collect();
    match words[..] {
        [digits] if digits.len() == 8 && digits.is_ascii() => {
            date(&digits[..4], number(&digits[4..6])?, number(&digits[6..])?)
        }
        [year, middle, last] if year.len() == 4 && month(year).is_none() => {
            date(year, number(middle).or(month(middle))?, number(last)?)
        }
        [first, second, year] => match (month(first), month(second), order) {
            (Some(month), ..) => date(year, month, number(second)?),
            (_, Some(month), _) => date(year, month, number(first)?),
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
    let translated = || {
        let english = months::in_english(text);
        (english != text && format.is_some()).then(|| read(&english, order, format)).flatten()
    };
    let read = format.and_then(stated).or_else(usual).or_else(|| DateTime::parse_from_rfc3339(text).ok().map(zoned));
    let read = read.or_else(translated);
    // Given "21", %Y would read the year 21.
    read.filter(|(time, _)| time.year() >= 1000 && time.year() <= 9999 || Date::from(time.date()) == Date::ALWAYS)
}

/// Of a text that [`read`] takes: whether its year has two digits, and so leaves the century open.
pub(super) fn lacks_century(text: &str, format: &str) -> bool {
    let has_short_year = |item| matches!(item, Item::Numeric(Numeric::YearMod100, _));
    StrftimeItems::new(format).any(has_short_year) && read(text, DayOrder::MonthFirst, None).is_none()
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
    fn months_have_their_names_in_the_main_european_languages() {
        for (text, month) in [
            ("1.Juli2026", 7),
            ("01.Mär.2026", 3),
            ("1er février 2026", 2),
            ("01-août-2026", 8),
            ("1 juil. 2026", 7),
            ("1 juin 2026", 6),
            ("1 de enero de 2026", 1),
            ("01/mag/2026", 5),
            ("1º de março de 2026", 3),
            ("01-out-2026", 10),
            ("1 mrt 2026", 3),
            ("1 maj 2026", 5),
            ("1. des. 2026", 12),
            ("1 września 2026", 9),
        ] {
            let date = read(text, MonthFirst, None).map(|(time, _)| time.date());
            assert_eq!(date, NaiveDate::from_ymd_opt(2026, month, 1), "{text}");
        }
        assert_eq!(read("1 jui 2026", DayFirst, None), None);
        assert_eq!(read("03-Okt-22", DayFirst, Some("%d-%b-%y")), read("2022-10-03", DayFirst, None));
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
