//! Quantised weights, one at a time, with each format spelled out.

use half::f16;
use sconce_core::BlockFormat::{self, *};

/// The places of a block's `f16` scales.
pub(crate) fn scale_places(format: BlockFormat) -> &'static [usize] {
    match format {
        Q4_1 | Q5_1 | Q4_K | Q5_K => &[0, 2],
        Q2_K => &[80, 82],
        Q3_K => &[108],
        Q6_K => &[208],
        _ => &[0],
    }
}

pub(crate) fn dequantize(bytes: &[u8], format: BlockFormat) -> Vec<f32> {
    let blocks = bytes.chunks(format.block_bytes());
    blocks
        .flat_map(|block| (0..format.block_len()).map(move |at| weight(block, format, at)))
        .collect()
}

fn weight(block: &[u8], format: BlockFormat, at: usize) -> f32 {
    let half = |which: usize| {
        let place = scale_places(format)[which];
        f16::from_le_bytes([block[place], block[place + 1]]).to_f32()
    };
    let bits = |byte: usize, shift: usize, count: usize| {
        f32::from(block[byte] >> shift & ((1 << count) - 1))
    };
    let signed = |byte: usize| f32::from(block[byte].cast_signed());
    let nibble = |first: usize| bits(first + at % 16, at / 16 * 4, 4);
    let fifth = |first: usize| 16.0 * bits(first + at / 8, at % 8, 1);
    let pair = |first: usize| bits(first + at / 128 * 32 + at % 32, at % 128 / 32 * 2, 2);
    let (group, run) = (at / 16, at / 32);
    match format {
        Q4_0 => half(0) * (nibble(2) - 8.0),
        Q4_1 => half(0) * nibble(4) + half(1),
        Q5_0 => half(0) * (nibble(6) + fifth(2) - 16.0),
        Q5_1 => half(0) * (nibble(8) + fifth(4)) + half(1),
        Q8_0 => half(0) * signed(2 + at),
        Q2_K => half(0) * bits(group, 0, 4) * pair(16) - half(1) * bits(group, 4, 4),
        Q3_K => {
            let scale = bits(96 + group % 8, group / 8 * 4, 4)
                + 16.0 * bits(104 + group % 4, group / 4 * 2, 2);
            half(0) * (scale - 32.0) * (pair(32) + 4.0 * bits(at % 32, run, 1) - 4.0)
        }
        Q4_K | Q5_K => {
            let [scale, minimum] = [0, 4].map(|which| match run {
                0..4 => bits(4 + which + run, 0, 6),
                _ => bits(8 + run, which, 4) + 16.0 * bits(which + run, 6, 2),
            });
            let low = |first: usize| bits(first + at / 64 * 32 + at % 32, run % 2 * 4, 4);
            let code =
                if format == Q4_K { low(16) } else { low(48) + 16.0 * bits(16 + at % 32, run, 1) };
            half(0) * scale * code - half(1) * minimum
        }
        Q6_K => {
            let low = bits(at / 128 * 64 + at % 64, at % 128 / 64 * 4, 4);
            half(0) * signed(192 + group) * (low + 16.0 * pair(128) - 32.0)
        }
        _ => f32::NAN,
    }
}

/// Each 32 values as the nearest multiples of 1/127 of their largest magnitude.
pub(crate) fn rounded(x: &[f32]) -> Vec<f32> {
    let round = |run: &[f32]| {
        let largest = run.iter().fold(f32::MIN_POSITIVE * 128.0, |most, x| x.abs().max(most));
        Vec::from_iter(
            run.iter().map(|x| (x * (127.0 / largest)).round_ties_even() * (largest / 127.0)),
        )
    };
    x.chunks(32).flat_map(round).collect()
}

/// Each row of `x` times each row of `weights`, with the sum of the magnitudes of its terms.
pub(crate) fn product(x: &[f32], weights: &[f32], width: usize) -> Vec<[f64; 2]> {
    let dot = |x: &[f32], row: &[f32]| {
        let terms = x.iter().zip(row).map(|(&x, &weight)| f64::from(x) * f64::from(weight));
        [terms.clone().sum(), terms.map(f64::abs).sum()]
    };
    x.chunks(width).flat_map(|x| weights.chunks(width).map(move |row| dot(x, row))).collect()
}
