//! Parquet's two integer encodings: runs or bit-packed groups for codes, and bit-packed deltas for numbers.

/// Values are packed this many at a time, so that a group fills whole bytes at any width.
const GROUP: usize = 32;
const GROUPS_PER_BLOCK: usize = 4;

fn pack_at<const WIDTH: usize>(values: &[u64; GROUP], out: &mut Vec<u8>) {
    let mut words = [0u64; GROUP];
    for (index, value) in values.iter().enumerate() {
        let (word, shift) = (index * WIDTH / 64, index * WIDTH % 64);
        words[word] |= value << shift;
        if shift + WIDTH > 64 {
            words[word + 1] |= value >> (64 - shift);
        }
    }
    out.extend_from_slice(&words.map(u64::to_le_bytes).as_flattened()[..WIDTH * GROUP / 8]);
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

fn width_of(values: impl IntoIterator<Item = u64>) -> u32 {
    u64::BITS - values.into_iter().fold(0, |bits, value| bits | value).leading_zeros()
}

/// `RLE_DICTIONARY`: the width, then runs if the codes repeat enough, else one packed stretch.
pub fn codes(codes: &[u32], out: &mut Vec<u8>) {
    let width = width_of(codes.iter().map(|&code| code.into())).max(1);
    out.push(width as u8);
    let changes = codes.iter().zip(codes.iter().skip(1)).filter(|(a, b)| a != b).count();
    if changes * 24 <= codes.len() {
        for run in codes.chunk_by(|a, b| a == b) {
            varint((run.len() as u64) << 1, out);
            out.extend_from_slice(&run[0].to_le_bytes()[..width.div_ceil(8) as usize]);
        }
        return;
    }
    let eights = codes.len().div_ceil(8);
    varint((eights as u64) << 1 | 1, out);
    let end = out.len() + eights * width as usize;
    for codes in codes.chunks(GROUP) {
        let mut group = [0; GROUP];
        group.iter_mut().zip(codes).for_each(|(slot, &code)| *slot = code.into());
        pack(&group, width, out);
    }
    out.truncate(end);
}

/// `DELTA_BINARY_PACKED`, the only encoding in which Parquet packs numbers.
pub fn deltas(numbers: &[i64], out: &mut Vec<u8>) {
    const BLOCK: usize = GROUP * GROUPS_PER_BLOCK;
    for header in [BLOCK, GROUPS_PER_BLOCK, numbers.len()] {
        varint(header as u64, out);
    }
    zigzag(numbers.first().copied().unwrap_or(0), out);
    for (before, after) in numbers.chunks(BLOCK).zip(numbers.get(1..).unwrap_or_default().chunks(BLOCK)) {
        let mut deltas = [0i64; BLOCK];
        deltas.iter_mut().zip(before.iter().zip(after)).for_each(|(delta, (a, b))| *delta = b.wrapping_sub(*a));
        let least = deltas[..after.len()].iter().copied().min().unwrap_or(0);
        deltas[after.len()..].fill(least);
        let above = deltas.map(|delta| delta.wrapping_sub(least) as u64);
        let (groups, _) = above.as_chunks::<GROUP>();
        let widths: [u32; GROUPS_PER_BLOCK] = std::array::from_fn(|group| width_of(groups[group]));
        zigzag(least, out);
        out.extend(widths.map(|width| width as u8));
        groups.iter().zip(widths).for_each(|(group, width)| pack(group, width, out));
    }
}
