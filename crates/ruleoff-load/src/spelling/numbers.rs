//! Reads one number: `1234.5`, `$1,234.50`, `(12.50)`, `12.50-`, `2.333.143,86`, `1 234,5`, `9.97%`, `1.5E+3`, `12.50 DR`.

use ruleoff_schema::DecimalMark;

/// The commonest form, `-123.45`, as units below 10^18 and a scale. It must be quick, and leaves all else to [`read`].
#[inline(always)]
pub fn plain(text: &[u8]) -> Option<(i64, u8)> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let (units, scale) = match (digits.first_chunk(), digits.last_chunk()) {
        (Some(first), Some(last)) if digits.len() <= 16 => at_once(digits.len(), *first, *last)?,
        _ => one_by_one(digits)?,
    };
    Some((if digits.len() < text.len() { -units } else { units }, scale))
}

#[inline(always)]
fn one_by_one(digits: &[u8]) -> Option<(i64, u8)> {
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
    Some((units, point.map_or(0, |point| digits.len() - point - 1) as u8))
}

/// Reads 8 to 16 bytes, given by their first and last eight, as one wide number with a digit in each byte.
#[inline(always)]
fn at_once(len: usize, first: [u8; 8], last: [u8; 8]) -> Option<(i64, u8)> {
    const ONES: u128 = u128::MAX / 255;
    let value = |eight| u128::from(u64::from_le_bytes(eight) ^ (ONES as u64 * u64::from(b'0')));
    let mut digits = value(first) << (8 * (16 - len)) | value(last) << 64;
    let others = (digits.wrapping_add(ONES * 0x76) | digits) & (ONES * 0x80);
    let mut scale = 0;
    if others != 0 {
        let at = others.trailing_zeros() - 7;
        if others.count_ones() > 1 || (digits >> at) as u8 != b'.' ^ b'0' {
            return None;
        }
        // The digits before the point move up into its place.
        let before = (1u128 << at) - 1;
        digits = (digits & before) << 8 | digits & !(before << 8 | 0xff);
        scale = 15 - at as u8 / 8;
    }
    let number = |eight: u64| {
        let twos = (eight * 10 + (eight >> 8)) & 0x00ff_00ff_00ff_00ff;
        let fours = (twos * 100 + (twos >> 16)) & 0x0000_ffff_0000_ffff;
        (fours.wrapping_mul(10_000) + (fours >> 32)) & 0xffff_ffff
    };
    Some(((number(digits as u64) * 100_000_000 + number((digits >> 64) as u64)) as i64, scale))
}

/// Whether a program wrote it, with a point that cannot stand between thousands: `-0.12345678901234567`, `1.2345e-7`.
pub fn is_plainly_pointed(text: &str) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let (number, exponent) = text
        .strip_prefix('-')
        .unwrap_or(text)
        .split_once(['e', 'E'])
        .unwrap_or((text.strip_prefix('-').unwrap_or(text), "0"));
    let is_exponent = exponent.parse::<i32>().is_ok_and(|exponent| exponent.unsigned_abs() <= 400);
    is_exponent
        && number.split_once('.').is_some_and(|(whole, rest)| is_digits(whole) && is_digits(rest) && rest.len() > 3)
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

/// As [`Number::units`], for units that are at the scale `own`.
#[inline]
pub(super) fn rescaled(units: i128, own: u32, scale: u32) -> Option<(i128, bool)> {
    if own <= scale {
        return Some((units.checked_mul(10i128.checked_pow(scale - own)?)?, false));
    }
    let divisor = 10i128.checked_pow(own - scale)?;
    let (kept, dropped) = (units / divisor, (units % divisor).abs());
    Some((if dropped >= divisor - dropped { kept + units.signum() } else { kept }, dropped != 0))
}

const SIGNS: [char; 3] = ['-', '\u{2212}', '+'];
const CURRENCIES: [char; 7] = ['$', '€', '£', '¥', '₹', '₩', '₣'];
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '\u{2019}'];

pub fn without_currency(text: &str) -> &str {
    text.trim_matches(|c: char| CURRENCIES.contains(&c) || c.is_whitespace())
}

/// How a statement marks an amount. It is read from the account holder's side, so a debit is negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Credit,
    Debit,
}

/// The mark after or before an amount, and the amount without it.
pub fn entry(text: &str) -> Option<(Entry, &str)> {
    let named = |mark: &str| {
        let marks = [("CR", Entry::Credit), ("DR", Entry::Debit), ("DB", Entry::Debit)];
        marks.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(mark)).map(|(_, entry)| entry)
    };
    let undotted = text.strip_suffix('.').unwrap_or(text);
    let after = undotted.split_at_checked(undotted.len().saturating_sub(2)).map(|(amount, mark)| (mark, amount));
    after.into_iter().chain(text.split_at_checked(2)).find_map(|(mark, amount)| Some((named(mark)?, amount)))
}

pub fn read(text: &str, mark: DecimalMark) -> Option<Number> {
    let text = without_currency(text);
    match entry(text) {
        // With a sign as well, either could be the one that counts.
        Some((entry, amount)) => read_signed(amount, mark)
            .filter(|number| !number.negative)
            .map(|number| Number { negative: entry == Entry::Debit, ..number }),
        None => read_signed(text, mark),
    }
}

fn read_signed(text: &str, mark: DecimalMark) -> Option<Number> {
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
            ("1,200.00 CR", Point, 120_000),
            ("$1,200.00DR", Point, -120_000),
            ("7,50 Dr.", Comma, -750),
            ("DB 7.5", Point, -750),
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
            "-1 DR",
            "CR",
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
        let mut random = fastrand::Rng::with_seed(1);
        for len in (7..19).cycle().take(20_000) {
            let byte =
                |_| *random.choice(b"01234567890123456789012345678901234567890123456789..-/:e \xb9\xff").unwrap();
            let text: Vec<u8> = (0..len).map(byte).collect();
            let digits = text.strip_prefix(b"-").unwrap_or(&text);
            assert_eq!(plain(&text).map(|(units, scale)| (units.abs(), scale)), one_by_one(digits), "{text:?}");
        }
        assert_eq!(plain(b"."), None);
        assert_eq!(plain(b"9999999999999999999"), None);
    }
}
