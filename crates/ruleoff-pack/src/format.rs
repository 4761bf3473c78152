//! A spreadsheet's formats, such as `#,##0.00` and `d mmm yyyy`, for a page.
//!
//! It works on a number's digits and never on a float, so 1.005 is 1.01 and a trillion keeps its cents.

use chrono::NaiveDate;

#[derive(Clone, Debug)]
pub(crate) enum Format {
    /// For any number, or for all but the negative ones, and for those.
    Number(Number, Option<Number>),
    /// As `strftime` takes it.
    Date(String),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Number {
    before: String,
    after: String,
    least_whole: usize,
    least_decimals: usize,
    most_decimals: usize,
    is_grouped: bool,
    /// The power of ten that the number is multiplied by.
    shift: isize,
    pub is_percent: bool,
}

/// Each character, and whether it stands for itself by being in quotes or after a backslash.
fn characters(code: &str) -> Option<Vec<(char, bool)>> {
    let (mut all, mut rest, mut is_quoted) = (Vec::new(), code.chars(), false);
    while let Some(c) = rest.next() {
        match c {
            '"' => is_quoted = !is_quoted,
            '\\' if !is_quoted => all.push((rest.next()?, true)),
            _ => all.push((c, is_quoted)),
        }
    }
    (!is_quoted).then_some(all)
}

impl Number {
    fn parse(code: &[(char, bool)]) -> Option<Number> {
        let start = code.iter().position(|part| matches!(part, ('0' | '#', false)))?;
        let digits: String =
            code[start..].iter().map_while(|&(c, is_plain)| (!is_plain && "0#,.".contains(c)).then_some(c)).collect();
        let pattern = digits.trim_end_matches(',');
        let (whole, fraction) = pattern.split_once('.').unwrap_or((pattern, ""));
        let literal = |part: &[(char, bool)]| -> Option<String> {
            part.iter().map(|&(c, is_plain)| (is_plain || "%$€£¥+-() ".contains(c)).then_some(c)).collect()
        };
        let percents = code.iter().filter(|part| **part == ('%', false)).count();
        (percents <= 1 && !fraction.contains([',', '.']) && !fraction.contains("#0")).then_some(())?;
        Some(Number {
            before: literal(&code[..start])?,
            after: literal(&code[start + digits.len()..])?,
            least_whole: whole.matches('0').count(),
            least_decimals: fraction.matches('0').count(),
            most_decimals: fraction.len(),
            is_grouped: whole.contains(','),
            shift: 2 * percents as isize - 3 * (digits.len() - pattern.len()) as isize,
            is_percent: percents == 1,
        })
    }

    /// Of a number without its sign. A half goes away from zero. It also says whether what is shown is zero.
    fn apply(&self, number: &str) -> (String, bool) {
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        // With room for a carry in front, and for the digit that decides the rounding behind.
        let room = self.shift.unsigned_abs() + self.least_whole + 1;
        let mut digits =
            ["0".repeat(room).as_str(), whole, fraction, &"0".repeat(room + self.most_decimals)].concat().into_bytes();
        let point = (room + whole.len()).saturating_add_signed(self.shift);
        let mut carries = digits[point + self.most_decimals] >= b'5';
        digits.truncate(point + self.most_decimals);
        for digit in digits.iter_mut().rev() {
            if carries {
                (*digit, carries) = if *digit == b'9' { (b'0', true) } else { (*digit + 1, false) };
            }
        }
        let first = digits[..point - self.least_whole].iter().take_while(|&&digit| digit == b'0').count();
        let spare = digits[point + self.least_decimals..].iter().rev().take_while(|&&digit| digit == b'0').count();
        let mut text = self.before.clone();
        for (place, &digit) in digits[..digits.len() - spare].iter().enumerate().skip(first) {
            text.extend((place == point).then_some('.'));
            text.extend(
                (self.is_grouped && place > first && place < point && (point - place).is_multiple_of(3)).then_some(','),
            );
            text.push(digit.into());
        }
        (text + &self.after, digits.iter().all(|&digit| digit == b'0'))
    }
}

impl Format {
    pub fn of_numbers(code: &str) -> Option<Format> {
        match characters(code)?.split(|part| *part == (';', false)).collect::<Vec<_>>()[..] {
            [all] => Some(Format::Number(Number::parse(all)?, None)),
            [rest, negative] => Some(Format::Number(Number::parse(rest)?, Some(Number::parse(negative)?))),
            _ => None,
        }
    }

    pub fn of_dates(code: &str) -> Option<Format> {
        let part = |run: &[(char, bool)]| {
            Some(match (run[0].0.to_ascii_lowercase(), run[0].1, run.len()) {
                ('%', true, count) => "%%".repeat(count),
                (_, true, count) | (' ' | '-' | '/' | '.' | ',', _, count) => run[0].0.to_string().repeat(count),
                ('y', _, 2) => "%y".into(),
                ('y', _, 4) => "%Y".into(),
                ('m', _, count) => ["%-m", "%m", "%b", "%B"].get(count - 1)?.to_string(),
                ('d', _, count) => ["%-d", "%d", "%a", "%A"].get(count - 1)?.to_string(),
                _ => return None,
            })
        };
        characters(code)?.chunk_by(|a, b| a == b).map(part).collect::<Option<_>>().map(Format::Date)
    }

    /// What is no plain number or date, such as `NaN`, stays as it is.
    pub fn apply(&self, value: &str) -> String {
        let (size, is_negative) = value.strip_prefix('-').map_or((value, false), |size| (size, true));
        match self {
            Format::Date(code) => value
                .get(..10)
                .and_then(|day| day.parse::<NaiveDate>().ok())
                .map_or(value.into(), |day| day.format(code).to_string()),
            _ if !size.bytes().all(|c| c.is_ascii_digit() || c == b'.') => value.into(),
            Format::Number(_, Some(negative)) if is_negative => negative.apply(size).0,
            Format::Number(number, _) => match number.apply(size) {
                (text, false) if is_negative => format!("-{text}"),
                (text, _) => text,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Format;

    #[test]
    fn numbers_are_rounded_by_their_digits() {
        for (code, value, shown) in [
            ("0.00", "1.005", "1.01"),
            ("0.00", "-1.005", "-1.01"),
            ("0.00", "-0.004", "0.00"),
            ("#,##0", "999999.5", "1,000,000"),
            ("#,##0.00", "123456789012345678.915", "123,456,789,012,345,678.92"),
            ("0.00%", "0.123456", "12.35%"),
            ("0%", "12", "1200%"),
            ("0.00\"%\"", "4.2", "4.20%"),
            ("0.0##", "7.5000", "7.5"),
            ("#,##0.0,,\" m\"", "7939771.74", "7.9 m"),
            ("0.000,,", "512", "0.001"),
            ("$#,##0;($#,##0)", "-1234", "($1,234)"),
            ("000", "7", "007"),
            ("0.00", "NaN", "NaN"),
        ] {
            assert_eq!(Format::of_numbers(code).unwrap().apply(value), shown, "{code}");
        }
        assert!(
            ["0.0E+00", "[Red]0", "0;0;0", "abc", "0\"", "0.0.0", "0%%"]
                .iter()
                .all(|code| Format::of_numbers(code).is_none())
        );
    }

    #[test]
    fn dates_take_names_and_quoted_text() {
        assert_eq!(Format::of_dates("d mmm yyyy").unwrap().apply("2024-03-05"), "5 Mar 2024");
        assert_eq!(Format::of_dates("\"%d \"mm/yy").unwrap().apply("2024-03-05"), "%d 03/24");
        assert!(Format::of_dates("yyy").is_none());
    }
}
