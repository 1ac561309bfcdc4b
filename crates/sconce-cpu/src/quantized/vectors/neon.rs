//! NEON, with and without its dot product.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use bytemuck::cast;

use super::{LANES, Vectors, Work, intrinsics};

/// Only [`all`](Self::all) makes one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Set {
    has_dot: bool,
}

impl Set {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        let levels =
            [is_aarch64_feature_detected!("neon"), is_aarch64_feature_detected!("dotprod")];
        let sets = [Self { has_dot: false }, Self { has_dot: true }];
        sets.into_iter().zip(levels).filter(|it| it.1).map(|it| it.0)
    }

    pub(super) fn run<const FORMAT: usize>(self, blocks: &[u8], work: impl Work) {
        #[target_feature(enable = "neon")]
        fn plain<const FORMAT: usize>(blocks: &[u8], work: impl Work) {
            work.run::<_, FORMAT>(Neon::<false>, blocks);
        }

        #[target_feature(enable = "neon,dotprod")]
        fn with_dot<const FORMAT: usize>(blocks: &[u8], work: impl Work) {
            work.run::<_, FORMAT>(Neon::<true>, blocks);
        }

        // SAFETY: `all` found these features.
        unsafe {
            if self.has_dot {
                with_dot::<FORMAT>(blocks, work)
            } else {
                plain::<FORMAT>(blocks, work)
            }
        }
    }
}

/// The intrinsic for `sdot` is not stable.
#[inline]
#[target_feature(enable = "neon,dotprod")]
fn sdot(mut sums: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: it changes only `sums`.
    unsafe {
        asm!(
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
            inout(vreg) sums, in(vreg) a, in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

type Bytes = uint8x16_t;

#[derive(Clone, Copy)]
struct Neon<const DOT: bool>;

impl<const DOT: bool> Vectors for Neon<DOT> {
    type Vector = Bytes;

    const TILE: usize = 2;
    const TAKES_SIGNED: bool = true;

    #[inline(always)]
    fn gather(self, lanes: [&[u8; 16]; LANES]) -> Bytes {
        cast(*lanes[0])
    }

    #[inline(always)]
    fn repeat(self, lane: &[u8; 16]) -> Bytes {
        cast(*lane)
    }

    #[inline(always)]
    fn transpose(self, vectors: [Bytes; 4]) -> [Bytes; 4] {
        crate::simd::transposed(vectors)
    }

    intrinsics! {
        splat(word: u32) -> Bytes = cast(vdupq_n_u32(word));
        and(a: Bytes, b: Bytes) -> Bytes = vandq_u8(a, b);
        or(a: Bytes, b: Bytes) -> Bytes = vorrq_u8(a, b);
        add(a: Bytes, b: Bytes) -> Bytes = vaddq_u8(a, b);
        equal(a: Bytes, b: Bytes) -> Bytes = vceqq_u8(a, b);
        shift(a: Bytes, count: i32) -> Bytes = vshlq_u8(a, vdupq_n_s8(-count as i8));
        shuffle(a: Bytes, places: Bytes) -> Bytes = vqtbl1q_u8(a, places);
        // The intrinsics for `f16` are not stable either.
        widen(a: Bytes, at: usize) -> Bytes = {
            let mut halves = vqtbl1q_u8(a, cast(vdupq_n_u16(at as u16 * 0x101 + 0x100)));
            asm!("fcvtl {0:v}.4s, {0:v}.4h", inout(vreg) halves, options(pure, nomem, nostack));
            halves
        };
        convert(a: Bytes) -> Bytes = cast(vcvtq_f32_s32(cast(a)));
        mul(a: Bytes, b: Bytes) -> Bytes = cast(vmulq_f32(cast(a), cast(b)));
        mul_add(a: Bytes, b: Bytes, c: Bytes) -> Bytes = cast(vfmaq_f32(cast(c), cast(a), cast(b)));
        dot(sums: Bytes, codes: &[Bytes], inputs: &[Bytes], _bits: usize) -> Bytes = {
            let (mut sums, mut pairs) = (cast(sums), [vdupq_n_s32(0); 2]);
            for at in 0..codes.len() {
                let (a, b) = (cast(codes[at]), cast(inputs[at]));
                if DOT {
                    sums = sdot(sums, a, b);
                } else {
                    pairs[0] = vpadalq_s16(pairs[0], vmull_s8(vget_low_s8(a), vget_low_s8(b)));
                    pairs[1] = vpadalq_s16(pairs[1], vmull_high_s8(a, b));
                }
            }
            cast(if DOT { sums } else { vaddq_s32(sums, vpaddq_s32(pairs[0], pairs[1])) })
        };
        prefetch(place: *const u8) -> () =
            asm!("prfm pldl1keep, [{0}]", in(reg) place, options(readonly, nostack, preserves_flags));
    }
}
