//! The values of the weights.

use bytemuck::{bytes_of, pod_read_unaligned};

use super::unpack::{Format, RUN, Run, zero};
use super::vectors::{Vectors, Work};

/// Fills a slice with the weights. The lanes take consecutive blocks.
pub(super) struct Dequantize<'a>(pub(super) &'a mut [f32]);

impl Work for Dequantize<'_> {
    #[inline(always)]
    fn run<V: Vectors, const FORMAT: usize>(self, v: V, blocks: &[u8]) {
        let (bytes, len) = (Format::<FORMAT>::BYTES, Format::<FORMAT>::RUNS * RUN);
        let zero = i32::from(zero(&Format::<FORMAT>::PACKING, V::TAKES_SIGNED));
        let mut runs =
            [Run { codes: [v.splat(0); 2], scales: [v.splat(0); 2], offsets: [v.splat(0); 2] }; 8];
        for (blocks, out) in blocks.chunks(V::LANES * bytes).zip(self.0.chunks_mut(V::LANES * len))
        {
            let lanes =
                [0, 1, 2, 3].map(|lane| &blocks[(lane * bytes).min(blocks.len() - bytes)..]);
            Format::<FORMAT>::unpack(
                v,
                lanes,
                #[inline(always)]
                |number, run| runs[number] = run,
            );
            for (lane, out) in out.chunks_exact_mut(len).enumerate() {
                for (number, out) in out.as_chunks_mut::<16>().0.iter_mut().enumerate() {
                    let (run, half) = (&runs[number / 2], number % 2);
                    let first =
                        |vector| pod_read_unaligned::<f32>(&bytes_of(vector)[16 * lane..][..4]);
                    let (scale, offset) = (first(&run.scales[half]), first(&run.offsets[half]));
                    let codes = &bytes_of(&run.codes[half])[16 * lane..][..16];
                    for at in 0..16 {
                        let code = match V::TAKES_SIGNED {
                            true => i32::from(codes[at].cast_signed()),
                            false => i32::from(codes[at]),
                        };
                        let scaled = scale * (code - zero) as f32;
                        out[at] =
                            if Format::<FORMAT>::HAS_OFFSET { scaled + offset } else { scaled };
                    }
                }
            }
        }
    }
}
