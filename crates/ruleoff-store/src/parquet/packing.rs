//! Parquet's two integer encodings: runs or bit-packed groups for codes, and bit-packed deltas for numbers.

use std::ops::BitOr;

use ruleoff_column::vectorized;

/// Values are packed this many at a time, so that a group fills whole bytes at any width.
const GROUP: usize = 32;

fn pack_at<const WIDTH: usize>(values: &[u64; GROUP], out: &mut Vec<u8>) {
    let (mut words, mut word, mut filled) = ([[0u8; 8]; GROUP], 0u64, 0);
    for (index, value) in values.iter().enumerate() {
        let shift = index * WIDTH % 64;
        word |= value << shift;
        if shift + WIDTH >= 64 {
            words[filled] = word.to_le_bytes();
            (word, filled) = (if shift + WIDTH > 64 { value >> (64 - shift) } else { 0 }, filled + 1);
        }
    }
    if filled < GROUP {
        words[filled] = word.to_le_bytes();
    }
    out.extend_from_slice(&words.as_flattened()[..WIDTH * GROUP / 8]);
}

/// A constant width lets the compiler unroll the loop into fixed shifts.
fn pack(values: &[u64; GROUP], width: u32, out: &mut Vec<u8>) {
    macro_rules! widths {
        ($($width:literal)*) => {
            match width {
                $($width => pack_at::<$width>(values, out),)*
                _ => {}
            }
        };
    }
    widths!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40
        41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64)
}

pub fn varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn zigzag(value: i64, out: &mut Vec<u8>) {
    varint(((value << 1) ^ (value >> 63)) as u64, out);
}

#[inline(always)]
fn width_of<T: Copy + Default + BitOr<Output = T> + Into<u64>>(values: &[T]) -> u32 {
    u64::BITS - values.iter().fold(T::default(), |bits, &value| bits | value).into().leading_zeros()
}

/// `RLE_DICTIONARY`: the width, and then the codes.
pub fn codes(codes: &[u32], out: &mut Vec<u8>) {
    let width = vectorized(
        #[inline(always)]
        || width_of(codes),
    )
    .max(1);
    out.push(width as u8);
    runs(codes, width, out);
}

/// Runs if the codes repeat enough, else one packed stretch.
pub fn runs(codes: &[u32], width: u32, out: &mut Vec<u8>) {
    vectorized(
        #[inline(always)]
        || {
            let after = codes.get(1..).unwrap_or_default();
            let changes = codes.iter().zip(after).fold(0u32, |count, (a, b)| count + u32::from(a != b)) as usize;
            if changes * 24 <= codes.len() {
                let mut rest = codes;
                while let Some(&code) = rest.first() {
                    let alike =
                        rest.as_chunks::<GROUP>().0.iter().take_while(|&&group| group == [code; GROUP]).count() * GROUP;
                    let run = alike + rest[alike..].iter().take_while(|&&other| other == code).count();
                    varint((run as u64) << 1, out);
                    out.extend_from_slice(&code.to_le_bytes()[..width.div_ceil(8) as usize]);
                    rest = &rest[run..];
                }
                return;
            }
            let eights = codes.len().div_ceil(8);
            varint((eights as u64) << 1 | 1, out);
            let end = out.len() + eights * width as usize;
            let ((whole, rest), mut last) = (codes.as_chunks::<GROUP>(), [0; GROUP]);
            last[..rest.len()].copy_from_slice(rest);
            for codes in whole.iter().chain([&last]) {
                let mut group = [0; GROUP];
                group.iter_mut().zip(codes).for_each(|(slot, &code)| *slot = code.into());
                pack(&group, width, out);
            }
            out.truncate(end);
        },
    )
}

/// Deltas share a width this many at a time. The library unpacks fewer one by one.
const MINIBLOCK: usize = 2 * GROUP;
const MINIBLOCKS: usize = 4;
const BLOCK: usize = MINIBLOCK * MINIBLOCKS;

/// `DELTA_BINARY_PACKED`, the only encoding in which Parquet packs numbers.
pub fn deltas(numbers: &[i64], out: &mut Vec<u8>) {
    for header in [BLOCK, MINIBLOCKS, numbers.len()] {
        varint(header as u64, out);
    }
    zigzag(numbers.first().copied().unwrap_or(0), out);
    vectorized(
        #[inline(always)]
        || {
            let (mut deltas, mut above) = ([0i64; BLOCK], [0u64; BLOCK]);
            for (before, after) in numbers.chunks(BLOCK).zip(numbers.get(1..).unwrap_or_default().chunks(BLOCK)) {
                deltas.iter_mut().zip(before.iter().zip(after)).for_each(|(delta, (a, b))| *delta = b.wrapping_sub(*a));
                let least = deltas[..after.len()].iter().fold(i64::MAX, |least, &delta| least.min(delta));
                deltas[after.len()..].fill(least);
                above.iter_mut().zip(&deltas).for_each(|(above, delta)| *above = delta.wrapping_sub(least) as u64);

                zigzag(least, out);
                let widths = out.len();
                out.extend([0; MINIBLOCKS]);
                for (nth, miniblock) in above.as_chunks::<MINIBLOCK>().0.iter().enumerate() {
                    let width = width_of(miniblock);
                    out[widths + nth] = width as u8;
                    miniblock.as_chunks().0.iter().for_each(|group| pack(group, width, out));
                }
            }
        },
    )
}
