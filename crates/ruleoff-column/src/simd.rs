//! Loops that the compiler turns into the vector instructions of the processor at hand.

use arrow::buffer::{BooleanBuffer, Buffer};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

/// Runs `work` as compiled for the widest vectors that there are. Mark it, and what it calls, `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    dispatch!(Level::new(), _ => work())
}

/// No magnitude is larger than this, and the largest is more than half of it.
pub(crate) fn magnitude(units: &[i64]) -> u64 {
    vectorized(
        #[inline(always)]
        || units.iter().fold(0, |bits, unit| bits | unit.unsigned_abs()),
    )
}

/// The least and the greatest.
pub(crate) fn extremes(units: &[i64]) -> (i64, i64) {
    vectorized(
        #[inline(always)]
        || units.iter().fold((i64::MAX, i64::MIN), |(least, most), &unit| (least.min(unit), most.max(unit))),
    )
}

/// For each 64 bytes and each of `wanted`, a bit where it stands.
pub fn marks(bytes: &[u8], wanted: [u8; 4]) -> Vec<[u64; 4]> {
    let ((whole, rest), mut last) = (bytes.as_chunks::<64>(), [0; 64]);
    last[..rest.len()].copy_from_slice(rest);
    let mut marks = vec![[0; 4]; whole.len() + 1];
    dispatch!(Level::new(), simd => {
        for (block, marks) in whole.iter().chain([&last]).zip(&mut marks) {
            let block = u8x64::from_slice(simd, block);
            for (mark, byte) in marks.iter_mut().zip(wanted) {
                *mark = block.simd_eq(byte).to_bitmask();
            }
        }
    });
    marks
}

/// A bit for each of up to 64 values that passes `test`.
#[inline(always)]
fn bits_of<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> u64 {
    let mut flags = [0u8; 64];
    flags.iter_mut().zip(values).for_each(|(flag, &value)| *flag = test(value).into());
    // The multiplication moves the low bit of each of eight bytes into the top byte.
    let pack = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |bits, eight| bits << 8 | pack(eight))
}

/// Which values are not `absent`. `None` if none is.
pub fn present<T: Copy + PartialEq>(values: &[T], absent: T) -> Option<BooleanBuffer> {
    vectorized(
        #[inline(always)]
        || {
            if !values.iter().fold(false, |found, &value| found | (value == absent)) {
                return None;
            }
            let (whole, rest) = values.as_chunks::<64>();
            let mut words = Vec::with_capacity(whole.len() + 1);
            for values in whole {
                words.push(bits_of(values, |value| value != absent).to_le());
            }
            words.push(bits_of(rest, |value| value != absent).to_le());
            Some(BooleanBuffer::new(Buffer::from_vec(words), 0, values.len()))
        },
    )
}
