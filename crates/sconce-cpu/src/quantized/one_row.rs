//! The product with one rounded row. It reads the weight once, and waits on memory.

use bytemuck::{bytes_of, pod_read_unaligned};

use super::rounding::{Rounded, add_group};
use super::unpack::Format;
use super::vectors::{Vectors, Work};

/// How many bytes ahead of its reading the loop asks for memory.
const AHEAD: usize = 8192;

/// Fills `out` with the product of each row of the weight with `x`, whose sums are in four shares.
pub(super) struct OneRow<'a> {
    pub(super) x: &'a [Rounded],
    pub(super) out: &'a mut [f32],
}

impl Work for OneRow<'_> {
    #[inline(always)]
    fn run<V: Vectors, const FORMAT: usize>(self, v: V, blocks: &[u8]) {
        let (bytes, runs) = (Format::<FORMAT>::BYTES, Format::<FORMAT>::RUNS);
        let row_bytes = self.x.len() / runs * bytes;
        for (rows, out) in blocks.chunks(V::LANES * row_bytes).zip(self.out.chunks_mut(V::LANES)) {
            let row = |lane: usize| {
                rows[(lane % V::LANES).min(out.len() - 1) * row_bytes..][..row_bytes]
                    .chunks_exact(bytes)
            };
            let lanes = row(0).zip(row(1)).zip(row(2).zip(row(3)));
            let (mut ahead, mut sums) =
                (rows.as_ptr().wrapping_add(AHEAD.max(rows.len())), [v.splat(0); 2]);
            for (((a, b), (c, d)), x) in lanes.zip(self.x.chunks_exact(runs)) {
                for line in 0..(V::LANES * bytes).div_ceil(64) {
                    v.prefetch(ahead.wrapping_add(64 * line));
                }
                ahead = ahead.wrapping_add(V::LANES * bytes);
                Format::<FORMAT>::unpack(
                    v,
                    [a, b, c, d],
                    #[inline(always)]
                    |number, run| {
                        let (x, len) = (&x[number], 2 / Format::<FORMAT>::GROUPS);
                        let inputs = [v.repeat(&x.codes[0]), v.repeat(&x.codes[1])];
                        for group in 0..Format::<FORMAT>::GROUPS {
                            let weights =
                                (&run.codes[group..][..len], run.scales[group], run.offsets[group]);
                            let inputs = (&inputs[group..][..len], x, group);
                            // Two sums take turns, so that neither waits for its last term.
                            sums = [sums[1], add_group::<V, FORMAT>(v, sums[0], weights, inputs)];
                        }
                    },
                );
            }
            let sums = v.mul_add(sums[0], v.splat(1f32.to_bits()), sums[1]);
            for (out, lane) in out.iter_mut().zip(bytes_of(&sums).chunks_exact(16)) {
                let [a, b, c, d]: [f32; 4] = pod_read_unaligned(lane);
                *out = (a + b) + (c + d);
            }
        }
    }
}
