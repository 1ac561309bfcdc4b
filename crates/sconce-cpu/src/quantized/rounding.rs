//! Rounding activations to 8 bits, for a product in integers.

use bytemuck::{Pod, Zeroable};
use sconce_base::Result;
use sconce_base::blocks::Packing;

use super::unpack::{Format, RUN, zero};
use super::vectors::Vectors;
use crate::memory::matrix::Matrix;
use crate::memory::scratch::with_floats;
use crate::parallel;
use crate::simd::vectorized;

/// A [`RUN`] of activations, each of which is about `scale * code`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Rounded {
    pub(super) codes: [[u8; 16]; 2],
    pub(super) scale: f32,
    /// What each group of weights needs of the sum of its activations. With an offset, that is the sum
    /// as an `f32`. With a code for zero, it is the `i32` that the products start from.
    pub(super) sums: [u32; 2],
}

// SAFETY: it is 44 bytes of integers and floats, with no padding.
unsafe impl Zeroable for Rounded {}
// SAFETY: as above.
unsafe impl Pod for Rounded {}

/// How activations are rounded for one format and one kernel.
#[derive(Clone, Copy)]
pub(super) struct Rounding {
    pub(super) packing: Packing,
    pub(super) zero: u8,
    /// How many of a kernel's partial sums each take their share of a group's sum: 1 or 4.
    pub(super) shares: i32,
}

impl Rounding {
    /// Lends the first run of each row of `x`, then the second of each, and so on.
    pub(super) fn with_rounded(
        self,
        x: Matrix<'_, f32>,
        body: impl FnOnce(&[Rounded]) -> Result<()>,
    ) -> Result<()> {
        let [rows, width] = x.shape();
        with_floats(rows * width / RUN * (size_of::<Rounded>() / size_of::<f32>()), |space| {
            let rounded = bytemuck::cast_slice_mut::<_, Rounded>(space);
            parallel::chunks(rounded, rows, 2 * rows * RUN, &|start, rounded| {
                vectorized(
                    #[inline(always)]
                    || {
                        for (run, rounded) in (start / rows..).zip(rounded.chunks_mut(rows)) {
                            for (row, rounded) in rounded.iter_mut().enumerate() {
                                self.round(&x.row(row).as_chunks().0[run], rounded);
                            }
                        }
                    },
                );
                Ok(())
            })?;
            body(rounded)
        })
    }

    #[inline(always)]
    fn round(self, x: &[f32; RUN], out: &mut Rounded) {
        /// Adding this leaves a small number's nearest integer in the low bits.
        const SHIFT: f32 = (3 << 22) as f32;
        // The bits of NaN are above those of every magnitude.
        let largest = f32::from_bits(x.iter().fold(0, |bits, x| x.abs().to_bits().max(bits)));
        let factor = if largest > 1e-36 { 127.0 / largest } else { 0.0 };
        let mut sums = [0i32; 2];
        for ((codes, x), sum) in out.codes.iter_mut().zip(x.as_chunks::<16>().0).zip(&mut sums) {
            for at in 0..16 {
                codes[at] = (x[at] * factor + SHIFT).to_bits() as u8;
                *sum += i32::from(codes[at].cast_signed());
            }
        }
        if self.packing.group_len() == RUN {
            sums[0] += sums[1];
        }
        out.scale = if largest.is_finite() { largest / 127.0 } else { f32::NAN };
        let (zero, share) = (i32::from(self.zero) / self.shares, out.scale / self.shares as f32);
        out.sums = match self.packing.offset {
            Some(_) => sums.map(|sum| (sum as f32 * share).to_bits()),
            None => sums.map(|sum| (-zero * sum).cast_unsigned()),
        };
    }
}

/// `sum` plus the products of a group of weights with its activations.
#[inline(always)]
pub(super) fn add_group<V: Vectors, const FORMAT: usize>(
    v: V,
    sum: V::Vector,
    (codes, scale, offset): (&[V::Vector], V::Vector, V::Vector),
    (inputs, x, group): (&[V::Vector], &Rounded, usize),
) -> V::Vector {
    let has_zero = zero(&Format::<FORMAT>::PACKING, V::TAKES_SIGNED) != 0;
    let start = v.splat(if has_zero { x.sums[group] } else { 0 });
    let products = v.convert(v.dot(start, codes, inputs, Format::<FORMAT>::BITS));
    let scale = v.mul(scale, v.splat(x.scale.to_bits()));
    match Format::<FORMAT>::HAS_OFFSET {
        true => v.mul_add(products, scale, v.mul_add(offset, v.splat(x.sums[group]), sum)),
        false => v.mul_add(products, scale, sum),
    }
}
