//! How far off a sensitivity is: `0.5`, `6M`, `1Y6M`, `2W`, `ON`, or a date.

use ruleoff_schema::{Date, DayCount};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tenor {
    After { years: f64, days: f64 },
    On(Date),
}

/// More is a date that has lost its dashes, or a spreadsheet's number for one.
const MOST_YEARS: f64 = 1000.0;

fn number(text: &str) -> Option<f64> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || b".,".contains(&byte));
    text.replace(',', ".").parse().ok().filter(|_| is_plain)
}

impl Tenor {
    /// A date must be written as `2024-01-31`.
    pub fn parse(text: &str) -> Option<Tenor> {
        let label = text.to_ascii_uppercase().replace(' ', "");
        let (mut years, mut days) = (0.0, 0.0);
        match (text.parse(), number(&label), label.as_str()) {
            (Ok(date), ..) => return Some(Tenor::On(date)),
            // On its own, `1,2` may be two tenors.
            (_, Some(number), _) if !label.contains(',') => years = number,
            (.., "ON" | "O/N") => days = 1.0,
            (.., "") => return None,
            _ => {
                for part in label.split_inclusive(['Y', 'M', 'W', 'D']) {
                    let (count, unit) = part.split_at_checked(part.len() - 1)?;
                    match (number(count)?, unit) {
                        (count, "Y") => years += count,
                        (count, "M") => years += count / 12.0,
                        (count, "W") => days += count * 7.0,
                        (count, "D") => days += count,
                        _ => return None,
                    }
                }
            }
        }
        (years + days / 365.0 < MOST_YEARS).then_some(Tenor::After { years, days })
    }

    pub fn years(self, as_of: Date, day_count: DayCount) -> f64 {
        let year = if day_count == DayCount::Actual360 { 360.0 } else { 365.0 };
        match self {
            Tenor::After { years, days } => years + days / year,
            Tenor::On(date) => (date.days() - as_of.days()) as f64 / year,
        }
    }
}
