//! The commonest ways to dress an amount up, as in `$1,234.50` and `(1,234)`. Such a number is held as a plain one is,
//! with a note of its dress, from which its very text can be had again. All other forms are left to `numbers::read`.

use ruleoff_column::format_decimal;

const CURRENCIES: [&str; 5] = ["", "$", "€", "£", "¥"];

/// The default is a plain number's.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Dress {
    currency: u8,
    minus: Minus,
    pub commas: u8,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Minus {
    #[default]
    First,
    AfterCurrency,
    Brackets,
}

/// Its units, scale and dress, as they are with a decimal point.
#[inline]
pub(super) fn undressed(text: &str) -> Option<(i64, u8, Dress)> {
    let (mut minus, rest) = match text.as_bytes() {
        [b'-', rest @ ..] => (Some(Minus::First), rest),
        [b'(', rest @ .., b')'] => (Some(Minus::Brackets), rest),
        all => (None, all),
    };
    let currency = if rest.first()?.is_ascii_digit() {
        0
    } else {
        (1..CURRENCIES.len()).find(|&sign| rest.starts_with(CURRENCIES[sign].as_bytes()))?
    };
    let mut rest = &rest[CURRENCIES[currency].len()..];
    if let ([b'-', digits @ ..], None) = (rest, minus) {
        (minus, rest) = (Some(Minus::AfterCurrency), digits);
    }
    let whole = rest.iter().position(|&byte| byte == b'.').unwrap_or(rest.len());
    let (whole, fraction) = (&rest[..whole], rest.get(whole + 1..));
    let is_grouped = whole.len() > 4 && whole[whole.len() - 4] == b',';
    if rest.len() > 18 || fraction.is_some_and(<[u8]>::is_empty) || matches!(whole, [] | [b'0', _, ..] | [b',', ..]) {
        return None;
    }
    let (mut units, mut is_right) = (0i64, true);
    let mut add = |byte: u8| {
        units = units.wrapping_mul(10).wrapping_add(i64::from(byte.wrapping_sub(b'0')));
        byte.is_ascii_digit()
    };
    for (from_end, &byte) in (1..=whole.len()).rev().zip(whole) {
        is_right &= if is_grouped && from_end % 4 == 0 { byte == b',' } else { add(byte) };
    }
    fraction.into_iter().flatten().for_each(|&byte| is_right &= add(byte));
    // A zero has no sign to be told by.
    let dress = Dress {
        currency: currency as u8,
        minus: minus.unwrap_or_default(),
        commas: if is_grouped { whole.len() as u8 / 4 } else { 0 },
    };
    (is_right && (units != 0 || minus.is_none()))
        .then(|| (if minus.is_some() { -units } else { units }, fraction.map_or(0, <[u8]>::len) as u8, dress))
}

impl Dress {
    /// The text that a number came as.
    pub fn on(self, units: i64, scale: u8) -> String {
        let mut text = format_decimal(&units.unsigned_abs().to_string(), scale.into(), scale.into());
        let whole = text.find('.').unwrap_or(text.len());
        (1..=usize::from(self.commas)).for_each(|group| text.insert(whole - 3 * group, ','));
        let currency = CURRENCIES[usize::from(self.currency)];
        match self.minus {
            _ if units >= 0 => format!("{currency}{text}"),
            Minus::First => format!("-{currency}{text}"),
            Minus::AfterCurrency => format!("{currency}-{text}"),
            Minus::Brackets => format!("({currency}{text})"),
        }
    }
}

#[cfg(test)]
mod tests {
    use ruleoff_schema::DecimalMark;

    use super::super::numbers;
    use super::*;

    #[test]
    fn it_agrees_with_the_general_reader_and_gives_the_text_back() {
        let (mut random, mut taken) = (fastrand::Rng::with_seed(1), 0);
        let parts = ["-", "$", "€", "(", ")", ",", ",", ".", "0", "1", "12", "345", ",678", ",000", ".50", " "];
        for _ in 0..200_000 {
            let text: String = (0..random.usize(1..7)).map(|_| parts[random.usize(..parts.len())]).collect();
            let Some((units, scale, dress)) = undressed(&text) else { continue };
            let general = numbers::read(&text, DecimalMark::Point).unwrap_or_else(|| panic!("{text} is no number"));
            assert_eq!(
                (general.units(scale.into()), general.scale),
                (Some((units.into(), false)), scale.into()),
                "{text}"
            );
            assert_eq!(dress.on(units, scale), text);
            taken += usize::from(dress != Dress::default());
        }
        assert!(taken > 2_000, "{taken}");
    }
}
