//! Reads one number: `1234.5`, `$1,234.50`, `(12.50)`, `12.50-`, `2.333.143,86`, `1 234,5`, `9.97%`, `1.5E+3`.

use ruleoff_schema::DecimalMark;

/// The commonest form, `-123.45`, as units and a scale. It must be quick, and leaves all else to [`read`].
#[inline]
pub fn plain(text: &[u8]) -> Option<(i64, u8)> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    if digits.is_empty() || digits.len() > 18 {
        return None;
    }
    let (mut units, mut point) = (0i64, None);
    for (index, &byte) in digits.iter().enumerate() {
        match byte.wrapping_sub(b'0') {
            digit @ 0..=9 => units = units * 10 + i64::from(digit),
            _ if byte == b'.' && point.is_none() && digits.len() > 1 => point = Some(index),
            _ => return None,
        }
    }
    let scale = point.map_or(0, |point| digits.len() - point - 1);
    Some((if digits.len() < text.len() { -units } else { units }, scale as u8))
}

/// `digits` × 10^-`scale`, of any length.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Number {
    pub negative: bool,
    pub digits: String,
    pub scale: i32,
}

impl Number {
    pub fn double(&self) -> Option<f64> {
        let size: f64 = format!("{}e{}", self.digits, -self.scale).parse().ok()?;
        size.is_finite().then_some(if self.negative { -size } else { size })
    }

    /// Its units at `scale`, rounded half away from zero, and whether that lost a digit. `None` if they pass 128 bits.
    pub fn units(&self, scale: u32) -> Option<(i128, bool)> {
        let extra = self.scale - scale as i32;
        let padded = format!("{:0>width$}", self.digits, width = extra.max(0) as usize + 1);
        let (kept, dropped) = padded.split_at(padded.len() - extra.max(0) as usize);
        let units = match kept.parse::<i128>().ok()? {
            0 => 0,
            units => units.checked_mul(10i128.checked_pow(extra.min(0).unsigned_abs())?)?,
        };
        let units = units.checked_add(dropped.starts_with(['5', '6', '7', '8', '9']).into())?;
        Some((if self.negative { -units } else { units }, dropped.contains(|digit| digit != '0')))
    }
}

const SIGNS: [char; 3] = ['-', '\u{2212}', '+'];
const CURRENCIES: [char; 7] = ['$', '€', '£', '¥', '₹', '₩', '₣'];
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '\u{2019}'];

pub fn without_currency(text: &str) -> &str {
    text.trim_matches(|c: char| CURRENCIES.contains(&c) || c.is_whitespace())
}

pub fn read(text: &str, mark: DecimalMark) -> Option<Number> {
    let text = without_currency(text);
    let text = text.strip_suffix('%').unwrap_or(text).trim_end();
    let (negative, text) = match text.strip_prefix('(').and_then(|text| text.strip_suffix(')')) {
        Some(inner) => (true, inner.strip_suffix('%').unwrap_or(inner)),
        None => match text.strip_prefix(SIGNS).or_else(|| text.strip_suffix(SIGNS)) {
            Some(rest) => (!text.starts_with('+') && !text.ends_with('+'), rest),
            None => (false, text),
        },
    };
    let text = without_currency(text);
    let (text, exponent) = match text.split_once(['e', 'E']) {
        Some((text, exponent)) => {
            (text, exponent.parse::<i32>().ok().filter(|exponent| (-400..=400).contains(exponent))?)
        }
        None => (text, 0),
    };
    let (point, grouper) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let (whole, fraction) = text.split_once(point).unwrap_or((text, ""));
    let separator = whole.chars().find(|c| *c == grouper || SPACERS.contains(c));
    let groups: Vec<&str> = separator.map_or(vec![whole], |separator| whole.split(separator).collect());
    // Thousands, or India's lakhs and crores, in which all groups but the last have two digits.
    let well_grouped = match groups[..] {
        [first, ref middle @ .., last] => {
            let sized =
                |size: usize| (1..=size).contains(&first.len()) && middle.iter().all(|group| group.len() == size);
            !first.starts_with('0') && last.len() == 3 && (sized(3) || sized(2))
        }
        _ => true,
    };
    let digits = groups.concat() + fraction;
    let is_number =
        well_grouped && (1..=1000).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| Number { negative, digits, scale: fraction.len() as i32 - exponent })
}

#[cfg(test)]
mod tests {
    use DecimalMark::{Comma, Point};

    use super::*;

    fn cents(text: &str, mark: DecimalMark) -> Option<i128> {
        Some(read(text, mark)?.units(2)?.0)
    }

    #[test]
    fn numbers_read_as_people_write_them() {
        for (text, mark, expected) in [
            ("$1,234.00", Point, 123_400),
            ("-$1,234.5", Point, -123_450),
            ("$-7", Point, -700),
            ("($12.50)", Point, -1250),
            ("$ (12.50)", Point, -1250),
            ("12.50-", Point, -1250),
            ("\u{2212}3", Point, -300),
            ("+.5", Point, 50),
            ("9.97%", Point, 997),
            ("1.5E+3", Point, 150_000),
            ("1'234'567.8", Point, 123_456_780),
            ("12,34,567.00", Point, 123_456_700),
            ("2.333.143,86", Comma, 233_314_386),
            ("1\u{a0}234,5 €", Comma, 123_450),
            ("0.005", Point, 1),
            ("-0.005", Point, -1),
            ("0.00499", Point, 0),
        ] {
            assert_eq!(cents(text, mark), Some(expected), "{text}");
        }
    }

    #[test]
    fn what_is_not_a_number_is_refused() {
        for text in [
            "",
            ".",
            "-",
            "1,23",
            "1,2345",
            "0,123",
            "1234,567",
            "1.2.3",
            "12 abc",
            "--1",
            "-(1)",
            "1e",
            "NaN",
            "1,234 567",
        ] {
            assert_eq!(read(text, Point), None, "{text}");
        }
    }

    #[test]
    fn the_quick_reader_agrees_with_the_full_one() {
        for text in ["0", "-0.5", "12.", ".25", "007", "999999999999999999", "-1.000"] {
            let (units, scale) = plain(text.as_bytes()).unwrap();
            assert_eq!(read(text, Point).unwrap().units(scale.into()), Some((units.into(), false)), "{text}");
        }
        assert_eq!(plain(b"."), None);
        assert_eq!(plain(b"9999999999999999999"), None);
    }
}
