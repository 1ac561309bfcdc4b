//! The product with many rounded rows.
//!
//! A run of weights for one or two vectors of results is unpacked and transposed into registers, and
//! stays there while every row passes by. The sums stay in the L1 cache.

use bytemuck::{bytes_of, cast, cast_slice_mut};

use super::rounding::{Rounded, add_group};
use super::unpack::{Format, Run};
use super::vectors::{LANES, Vectors, Work};
use crate::memory::matrix::MatrixMut;

/// The most rows that pass by at once. Their sums fill 16 KiB.
pub(super) const BAND: usize = 128;

/// The most results of one row that are worked on together.
pub(super) const PANEL: usize = 2 * 4 * LANES;

/// Fills `out`, of at most a [`BAND`] of rows, with the products of those and each row of the weight.
pub(super) struct ManyRows<'a> {
    /// From the band's first row on.
    pub(super) x: &'a [Rounded],
    /// How far apart a row's runs are in `x`.
    pub(super) stride: usize,
    pub(super) out: MatrixMut<'a>,
}

impl Work for ManyRows<'_> {
    #[inline(always)]
    fn run<V: Vectors, const FORMAT: usize>(mut self, v: V, blocks: &[u8]) {
        let (bytes, runs, zeros) = (Format::<FORMAT>::BYTES, Format::<FORMAT>::RUNS, v.splat(0));
        let ([rows, columns], width) = (self.out.shape(), V::TILE * 4 * V::LANES);
        let row_bytes = blocks.len() / columns;
        let mut sums = [[zeros; 2]; BAND];
        let mut unpacked =
            [[Run { codes: [zeros; 2], scales: [zeros; 2], offsets: [zeros; 2] }; 8]; 8];
        for (left, panel) in (0..).step_by(width).zip(blocks.chunks(width * row_bytes)) {
            let (sums, len) = (&mut sums[..rows], width.min(columns - left));
            sums.fill([zeros; 2]);
            for block in 0..row_bytes / bytes {
                for line in 0..(width * bytes).div_ceil(64) {
                    v.prefetch(
                        panel.as_ptr_range().end.wrapping_add(block * width * bytes + 64 * line),
                    );
                }
                // A transposition puts the lanes of four vectors in the order of the results.
                let firsts = (0..4 * V::TILE).map(|vector| vector / 4 * 4 * V::LANES + vector % 4);
                for (vector, first) in firsts.enumerate() {
                    let lane = |lane: usize| {
                        let row = first + lane % V::LANES * 4;
                        &panel[row.min(len - 1) * row_bytes + block * bytes..]
                    };
                    Format::<FORMAT>::unpack(
                        v,
                        [lane(0), lane(1), lane(2), lane(3)],
                        #[inline(always)]
                        |number, run| {
                            let to = &mut unpacked[number][vector];
                            (to.codes, to.scales) = (run.codes, run.scales);
                            if Format::<FORMAT>::HAS_OFFSET {
                                to.offsets = run.offsets;
                            }
                        },
                    );
                }
                for (number, unpacked) in unpacked[..runs].iter().enumerate() {
                    let x = &self.x[(block * runs + number) * self.stride..][..rows];
                    add_run::<V, FORMAT>(v, unpacked, x, sums);
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                let out = cast_slice_mut(&mut self.out.row(row)[left..][..len]);
                match len == width {
                    true => out[..4 * width].copy_from_slice(&bytes_of(sums)[..4 * width]),
                    false => out.copy_from_slice(&bytes_of(sums)[..4 * len]),
                }
            }
        }
    }
}

#[inline(always)]
fn add_run<V: Vectors, const FORMAT: usize>(
    v: V,
    unpacked: &[Run<V::Vector>; 8],
    x: &[Rounded],
    sums: &mut [[V::Vector; 2]],
) {
    let zeros = v.splat(0);
    let (mut codes, mut scales, mut offsets) = ([[zeros; 8]; 2], [[zeros; 2]; 2], [[zeros; 2]; 2]);
    for (tile, [a, b, c, d]) in unpacked.as_chunks().0[..V::TILE].iter().enumerate() {
        for half in 0..2 {
            macro_rules! transposed {
                ($field:ident) => {
                    v.transpose([a.$field[half], b.$field[half], c.$field[half], d.$field[half]])
                };
            }
            codes[tile][4 * half..][..4].copy_from_slice(&transposed!(codes));
            (scales[tile][half], offsets[tile][half]) =
                (transposed!(scales)[0], transposed!(offsets)[0]);
        }
    }
    let len = 8 / Format::<FORMAT>::GROUPS;
    for (x, sums) in x.iter().zip(sums) {
        let mut inputs = [zeros; 8];
        for (input, word) in inputs.iter_mut().zip(cast::<_, [u32; 8]>(x.codes)) {
            *input = v.splat(word);
        }
        for tile in 0..V::TILE {
            for group in 0..Format::<FORMAT>::GROUPS {
                let weights =
                    (&codes[tile][group * len..][..len], scales[tile][group], offsets[tile][group]);
                let inputs = (&inputs[group * len..][..len], x, group);
                sums[tile] = add_group::<V, FORMAT>(v, sums[tile], weights, inputs);
            }
        }
    }
}
