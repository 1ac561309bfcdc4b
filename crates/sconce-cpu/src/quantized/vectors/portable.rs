//! One lane as an array, for any CPU.

use std::array::from_fn;

use bytemuck::cast;
use half::f16;

use super::{LANES, Vectors, Work};

type Bytes = [u8; 16];

#[inline(never)]
pub(super) fn run<const FORMAT: usize>(blocks: &[u8], work: impl Work) {
    work.run::<_, FORMAT>(Portable, blocks);
}

#[derive(Clone, Copy)]
struct Portable;

#[inline(always)]
fn floats(a: Bytes) -> [f32; 4] {
    cast(a)
}

impl Vectors for Portable {
    type Vector = Bytes;

    const TILE: usize = 1;
    const TAKES_SIGNED: bool = true;

    #[inline]
    fn gather(self, lanes: [&Bytes; LANES]) -> Bytes {
        *lanes[0]
    }

    #[inline]
    fn repeat(self, lane: &Bytes) -> Bytes {
        *lane
    }

    #[inline]
    fn splat(self, word: u32) -> Bytes {
        cast([word; 4])
    }

    #[inline]
    fn and(self, a: Bytes, b: Bytes) -> Bytes {
        from_fn(|at| a[at] & b[at])
    }

    #[inline]
    fn or(self, a: Bytes, b: Bytes) -> Bytes {
        from_fn(|at| a[at] | b[at])
    }

    #[inline]
    fn add(self, a: Bytes, b: Bytes) -> Bytes {
        from_fn(|at| a[at].wrapping_add(b[at]))
    }

    #[inline]
    fn equal(self, a: Bytes, b: Bytes) -> Bytes {
        from_fn(|at| if a[at] == b[at] { u8::MAX } else { 0 })
    }

    #[inline]
    fn shift(self, a: Bytes, count: i32) -> Bytes {
        a.map(|byte| if count < 0 { byte << -count } else { byte >> count })
    }

    #[inline]
    fn shuffle(self, a: Bytes, places: Bytes) -> Bytes {
        places.map(|at| a.get(usize::from(at)).copied().unwrap_or(0))
    }

    #[inline]
    fn transpose(self, vectors: [Bytes; 4]) -> [Bytes; 4] {
        let words = vectors.map(cast::<_, [u32; 4]>);
        from_fn(|word| cast(words.map(|words| words[word])))
    }

    #[inline]
    fn widen(self, a: Bytes, at: usize) -> Bytes {
        cast([f16::from_le_bytes([a[at], a[at + 1]]).to_f32_const(); 4])
    }

    #[inline]
    fn convert(self, a: Bytes) -> Bytes {
        cast(cast::<_, [i32; 4]>(a).map(|word| word as f32))
    }

    #[inline]
    fn mul(self, a: Bytes, b: Bytes) -> Bytes {
        cast::<[f32; 4], _>(from_fn(|at| floats(a)[at] * floats(b)[at]))
    }

    #[inline]
    fn mul_add(self, a: Bytes, b: Bytes, c: Bytes) -> Bytes {
        cast::<[f32; 4], _>(from_fn(|at| floats(a)[at] * floats(b)[at] + floats(c)[at]))
    }

    #[inline(never)]
    fn dot(self, sums: Bytes, codes: &[Bytes], inputs: &[Bytes], _: usize) -> Bytes {
        let (mut sums, mut products) = (cast::<_, [i32; 4]>(sums), [0; 16]);
        for (codes, inputs) in codes.iter().zip(inputs) {
            for (at, product) in products.iter_mut().enumerate() {
                *product +=
                    i32::from(codes[at].cast_signed()) * i32::from(inputs[at].cast_signed());
            }
        }
        for (sum, products) in sums.iter_mut().zip(products.chunks(4)) {
            *sum += products.iter().sum::<i32>();
        }
        cast(sums)
    }
}
