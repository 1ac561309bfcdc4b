//! WebAssembly's vectors. A module cannot ask whether it has them, so they are chosen when it is compiled.

use std::arch::wasm32::*;

use bytemuck::cast;

use super::{LANES, NOTHING, Vectors, Work};

#[inline(never)]
pub(super) fn run<const FORMAT: usize>(blocks: &[u8], work: impl Work) {
    work.run::<_, FORMAT>(Simd128, blocks);
}

#[derive(Clone, Copy)]
struct Simd128;

macro_rules! inlined {
    ($($name:ident($($argument:ident: $Type:ty),+) -> $Output:ty = $body:expr;)+) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $Type),+) -> $Output {
            $body
        }
    )+};
}

impl Vectors for Simd128 {
    type Vector = v128;

    // The runtime may have only the 16 registers of x86-64.
    const TILE: usize = 1;
    const TAKES_SIGNED: bool = true;

    inlined! {
        gather(lanes: [&[u8; 16]; LANES]) -> v128 = cast(*lanes[0]);
        repeat(lane: &[u8; 16]) -> v128 = cast(*lane);
        splat(word: u32) -> v128 = u32x4_splat(word);
        and(a: v128, b: v128) -> v128 = v128_and(a, b);
        or(a: v128, b: v128) -> v128 = v128_or(a, b);
        add(a: v128, b: v128) -> v128 = u8x16_add(a, b);
        equal(a: v128, b: v128) -> v128 = u8x16_eq(a, b);
        shift(a: v128, count: i32) -> v128 =
            if count < 0 { u16x8_shl(a, count.unsigned_abs()) } else { u16x8_shr(a, count as u32) };
        shuffle(a: v128, places: v128) -> v128 = u8x16_swizzle(a, places);
        transpose(vectors: [v128; 4]) -> [v128; 4] = crate::simd::transposed(vectors);
        // There is no instruction for `f16`. Its bits move into place, and a product corrects the exponent.
        widen(a: v128, at: usize) -> v128 = {
            let places = u32::from_le_bytes([NOTHING, NOTHING, at as u8, at as u8 + 1]);
            let half = u8x16_swizzle(a, u32x4_splat(places));
            let sign = v128_and(half, u32x4_splat(1 << 31));
            let bits = u32x4_shr(v128_xor(half, sign), 3);
            let magnitude = f32x4_mul(bits, u32x4_splat((127 + 112) << 23));
            let is_special = i32x4_ge(bits, u32x4_splat(31 << 23));
            v128_or(v128_or(magnitude, sign), v128_and(is_special, u32x4_splat(255 << 23)))
        };
        convert(a: v128) -> v128 = f32x4_convert_i32x4(a);
        mul(a: v128, b: v128) -> v128 = f32x4_mul(a, b);
        mul_add(a: v128, b: v128, c: v128) -> v128 = f32x4_add(f32x4_mul(a, b), c);
        dot(sums: v128, codes: &[v128], inputs: &[v128], _bits: usize) -> v128 = {
            let (odd, even) = (|x| i16x8_shr(x, 8), |x| i16x8_shr(i16x8_shl(x, 8), 8));
            codes.iter().zip(inputs).fold(sums, |sums, (&a, &b)| {
                let sums = i32x4_add(sums, i32x4_dot_i16x8(even(a), even(b)));
                i32x4_add(sums, i32x4_dot_i16x8(odd(a), odd(b)))
            })
        };
    }
}
