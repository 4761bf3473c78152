//! What a field's picture and usage say of its bytes, and those bytes as a cell. -123.45 in `PIC S9(3)V99`:
//!
//! ```text
//! DISPLAY   F1 F2 F3 F4 D5    a digit to a byte, with the sign in the last
//! COMP-3    12 34 5D          two to a byte, and then the sign
//! COMP      FF FF CF C7       a whole number
//! ```

use std::fmt::Write;

use ruleoff_schema::Floats;

use crate::spelling::cells::{TRUE_NUMBER, unreadable_cell};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Usage {
    Display,
    /// For display too, but with signs, points or blanks among its digits.
    Edited,
    Packed,
    Binary,
    Float(usize),
}

impl Usage {
    pub fn named(word: &str) -> Option<Usage> {
        Some(match &*word.replace("COMPUTATIONAL", "COMP") {
            "DISPLAY" => Usage::Display,
            "COMP-3" | "PACKED-DECIMAL" => Usage::Packed,
            "COMP" | "COMP-0" | "COMP-4" | "COMP-5" | "BINARY" => Usage::Binary,
            "COMP-1" => Usage::Float(4),
            "COMP-2" => Usage::Float(8),
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sign {
    pub is_separate: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Text,
    Float,
    /// `scale` is how many of its digits are decimals. It is negative where zeros follow them.
    Number {
        usage: Usage,
        is_signed: bool,
        scale: i32,
    },
}

/// How the bytes of a file are to be read.
pub(super) struct Letters {
    pub of_byte: [Option<char>; 256],
    pub is_ebcdic: bool,
    pub floats: Floats,
}

/// `S9(3)V99` as `S999V99`.
fn spelled_out(picture: &str) -> Option<String> {
    let (mut parts, mut all) = (picture.split('('), String::new());
    all.push_str(parts.next()?);
    for part in parts {
        let (count, rest) = part.split_once(')')?;
        let count = count.parse::<usize>().ok().filter(|&count| count <= 1 << 20 && all.len() <= 1 << 20)?;
        let symbol = all.pop()?;
        all.extend(std::iter::repeat_n(symbol, count).chain(rest.chars()));
    }
    Some(all)
}

impl Kind {
    /// With its length in bytes.
    pub fn of(picture: Option<&str>, usage: Usage, sign: Option<Sign>) -> Result<(Kind, usize), String> {
        if let Usage::Float(len) = usage {
            return Ok((Kind::Float, len));
        }
        let picture = picture.ok_or("has no picture")?;
        let symbols =
            spelled_out(picture).filter(|symbols| symbols.chars().all(|symbol| "XA9SVPZ*+-$.,B0/CRD".contains(symbol)));
        let symbols = symbols.ok_or(format!("has the picture {picture}, which is not read"))?;
        let count = |text: &str, of: &str| text.chars().filter(|symbol| of.contains(*symbol)).count();
        let (digits, shown) = (count(&symbols, "9Z*"), symbols.len() - count(&symbols, "SVP"));
        if count(&symbols, "XA/") > 0 && shown > 0 {
            return Ok((Kind::Text, shown));
        }
        let scale = match symbols.trim_start_matches('S') {
            rest if rest.trim_start_matches('V').starts_with('P') => (count(rest, "P") + digits) as i32,
            rest if rest.contains('P') => -(count(rest, "P") as i32),
            rest => rest.split_once('V').map_or(0, |(_, after)| count(after, "9Z*") as i32),
        };
        let is_separate = sign.is_some_and(|sign| sign.is_separate) && usage == Usage::Display;
        let len = match (usage, digits) {
            _ if shown == 0 || digits > 38 || scale.abs() > 76 => return Err("needs between 1 and 38 digits".into()),
            (Usage::Packed, _) => digits / 2 + 1,
            (Usage::Binary, ..5) => 2,
            (Usage::Binary, ..10) => 4,
            (Usage::Binary, ..19) => 8,
            (Usage::Binary, _) => ((digits as f64 * 10f64.log2() + 1.0) / 8.0).ceil() as usize,
            _ => shown + usize::from(is_separate),
        };
        let is_signed = is_separate || count(&symbols, "S+-R") > 0 || symbols.ends_with("DB");
        let is_edited = usage == Usage::Display && count(&symbols, "Z*+-$.,B0R") > 0;
        let usage = if is_edited { Usage::Edited } else { usage };
        Ok((Kind::Number { usage, is_signed, scale }, len))
    }

    /// Where `SYNC` has it start.
    pub fn alignment(self, len: usize) -> Option<usize> {
        match self {
            Kind::Float => Some(len),
            Kind::Number { usage: Usage::Binary, .. } => Some(len.min(4)),
            _ => None,
        }
    }

    /// Adds a field's cell to `cell`. One that has only spaces, or only the lowest or highest bytes, is empty.
    pub fn spell(self, bytes: &[u8], letters: &Letters, cell: &mut String) {
        let (start, space) = (cell.len(), if letters.is_ebcdic { 0x40 } else { b' ' });
        let is_blank = || bytes.iter().all(|&byte| byte == bytes[0]) && [0, space, 0xFF].contains(&bytes[0]);
        let (read, noun) = match self {
            Kind::Float => (float(bytes, letters.floats, cell), "a number"),
            Kind::Number { usage: Usage::Binary, is_signed, scale } => {
                let fill = if is_signed && bytes[0] >= 0x80 { -1 } else { 0 };
                let number = bytes.iter().fold(fill, |number: i128, &byte| number << 8 | i128::from(byte));
                let mut digits = itoa::Buffer::new();
                return number_as_cell(number < 0, digits.format(number.unsigned_abs()).as_bytes(), scale, false, cell);
            }
            _ if is_blank() => return,
            Kind::Text => (text(bytes, letters, cell), "text"),
            Kind::Number { usage: Usage::Packed, is_signed, scale } => {
                (packed(bytes, is_signed, scale, cell), "a packed number")
            }
            Kind::Number { usage, is_signed, scale } => {
                (shown(bytes, letters, usage == Usage::Edited, is_signed, scale, cell), "a number")
            }
        };
        if read.is_none() {
            let hex: String = bytes.iter().take(20).map(|byte| format!("{byte:02X}")).collect();
            cell.replace_range(start.., &unreadable_cell(&format!("X'{hex}'"), &format!("is not {noun}")));
        }
    }
}

fn text(bytes: &[u8], letters: &Letters, cell: &mut String) -> Option<()> {
    let is_padding = |byte: &&u8| matches!(letters.of_byte[usize::from(**byte)], Some(' ' | '\0'));
    for &byte in &bytes[..bytes.len() - bytes.iter().rev().take_while(is_padding).count()] {
        cell.push(letters.of_byte[usize::from(byte)].map(|letter| if letter == '\0' { ' ' } else { letter })?);
    }
    Some(())
}

/// `keeps_zeros` is for a number that may be an id.
fn number_as_cell(is_negative: bool, digits: &[u8], scale: i32, keeps_zeros: bool, cell: &mut String) {
    let digits =
        if keeps_zeros { digits } else { &digits[digits.iter().take_while(|&&digit| digit == b'0').count()..] };
    let (whole, decimals) = digits.split_at(digits.len().saturating_sub(scale.max(0) as usize));
    let zeros = |count: usize| std::iter::repeat_n('0', count);
    cell.push(TRUE_NUMBER);
    cell.extend((is_negative && !digits.is_empty()).then_some('-'));
    cell.extend(whole.iter().map(|&digit| char::from(digit)).chain(zeros(if whole.is_empty() {
        1
    } else {
        (-scale).max(0) as usize
    })));
    if scale > 0 {
        cell.push('.');
        cell.extend(zeros(scale as usize - decimals.len()).chain(decimals.iter().map(|&digit| char::from(digit))));
    }
}

fn packed(bytes: &[u8], is_signed: bool, scale: i32, cell: &mut String) -> Option<()> {
    let mut digits = [0; 40];
    bytes
        .iter()
        .zip(digits.chunks_mut(2))
        .for_each(|(byte, pair)| (pair[0], pair[1]) = (b'0' + (byte >> 4), b'0' + (byte & 15)));
    let (&sign, digits) = digits[..2 * bytes.len()].split_last()?;
    let is_negative = [0xB, 0xD].contains(&(sign - b'0'));
    (sign > b'9' && digits.iter().all(u8::is_ascii_digit) && (is_signed || !is_negative))
        .then(|| number_as_cell(is_negative, digits, scale, false, cell))
}

/// A digit that has a sign on it, and whether that is a minus.
fn punched(byte: u8, is_ebcdic: bool) -> Option<(u8, bool)> {
    match (byte, is_ebcdic) {
        (0xC0..=0xC9 | 0xD0..=0xD9, true) => Some((byte & 15, byte >= 0xD0)),
        (b'{' | b'}', false) => Some((0, byte == b'}')),
        (b'A'..=b'R', false) => Some(((byte - b'A') % 9 + 1, byte >= b'J')),
        (b'p'..=b'y', false) => Some((byte - b'p', true)),
        _ => None,
    }
}

/// A number whose digits are characters. Its sign is at either end, on a digit or beside it.
fn shown(
    bytes: &[u8],
    letters: &Letters,
    is_edited: bool,
    is_signed: bool,
    mut scale: i32,
    cell: &mut String,
) -> Option<()> {
    let (mut digits, mut count, mut signs, mut is_negative, mut point) = ([0; 80], 0, 0, false, None);
    let last = bytes.len() - 1;
    for (place, &byte) in bytes.iter().enumerate() {
        let is_at_end = is_signed && (place == 0 || place == last);
        let digit = match letters.of_byte[usize::from(byte)]? {
            digit @ '0'..='9' => digit as u8,
            // Programs that lack a leading zero put a space.
            ' ' if count == 0 || is_edited => continue,
            ',' | '$' | '*' if is_edited => continue,
            'R' | 'B' if is_edited && place == last && is_negative => continue,
            '.' if is_edited && point.is_none() => {
                point = Some(count);
                continue;
            }
            sign if ['+', '-'].contains(&sign) && (is_at_end || is_edited)
                || ['C', 'D'].contains(&sign) && is_edited && place + 1 == last =>
            {
                (signs, is_negative) = (signs + 1, sign != '+');
                continue;
            }
            _ => {
                // A field without a sign may still have a plus on its last digit.
                let (digit, is_minus) = punched(byte, letters.is_ebcdic)
                    .filter(|&(_, is_minus)| is_at_end || place == last && !is_minus && letters.is_ebcdic)?;
                (signs, is_negative) = (signs + 1, is_minus);
                b'0' + digit
            }
        };
        *digits.get_mut(count)? = digit;
        count += 1;
    }
    if let Some(point) = point {
        scale = (count - point) as i32;
    }
    (signs <= 1 && (count > 0 || is_edited))
        .then(|| number_as_cell(is_negative, &digits[..count], scale, !is_signed && !is_edited && scale == 0, cell))
}

fn float(bytes: &[u8], floats: Floats, cell: &mut String) -> Option<()> {
    let bits = bytes.iter().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
    let number = match (floats, bytes.len()) {
        (Floats::Ieee, 4) => f64::from(f32::from_bits(bits as u32)),
        (Floats::Ieee, _) => f64::from_bits(bits),
        // A sign, a power of 16 and a fraction.
        (Floats::Ibm, len) => {
            let (width, sign) = (8 * len as i32 - 8, if bytes[0] >= 0x80 { -1.0 } else { 1.0 });
            sign * (bits & ((1 << width) - 1)) as f64 * 2f64.powi(4 * (i32::from(bytes[0] & 0x7F) - 64) - width)
        }
    };
    // Four bytes hold about seven digits, and more would be noise.
    let written = if bytes.len() == 4 {
        write!(cell, "{TRUE_NUMBER}{:e}", number as f32)
    } else {
        write!(cell, "{TRUE_NUMBER}{number:e}")
    };
    written.ok().filter(|()| number.is_finite())
}
