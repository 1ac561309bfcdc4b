//! `x` times the transpose of a quantised weight, shared among threads.

use sconce_base::Result;

use super::Blocks;
use super::dequantize::Dequantize;
use super::many_rows::{BAND, ManyRows, PANEL};
use super::one_row::OneRow;
use super::rounding::Rounding;
use super::unpack::zero;
use crate::memory::matrix::{Matrix, MatrixMut};
use crate::memory::scratch::with_floats;
use crate::parallel;
use crate::product::gemm;

impl Blocks<'_> {
    /// Fills `out` with `x`, whose rows have `width` elements, times the transpose of the weights.
    pub fn linear(self, x: &[f32], width: usize, out: &mut [f32]) -> Result<()> {
        let (x, rows) = (Matrix::row_major(x, width), x.len() / width);
        let columns = out.len() / rows;
        // A slab of the weight is dequantised into the L1 cache for a few rows, and else into L2.
        let slab = ((if rows <= 4 { 1 << 12 } else { 1 << 16 }) / width)
            .max(1)
            .next_multiple_of(if rows <= 4 { 4 } else { PANEL });
        let threads = parallel::threads_for(gemm::work(columns * rows.max(4), width));
        let parts = MatrixMut::row_major(out, columns).into_grid([1, 8 * threads], [1, slab]);
        parallel::each(threads, parts, |([_, first], mut out)| {
            with_floats(slab * width, |weights| {
                let columns = out.shape()[1];
                (0..columns).step_by(slab).try_for_each(|left| {
                    let weights = &mut weights[..slab.min(columns - left) * width];
                    self.part((first + left) * width, weights.len()).run(Dequantize(weights));
                    let weights = Matrix::row_major(weights, width).transposed();
                    gemm::single(&x, weights, None, out.part([0, left], [rows, weights.shape()[1]]))
                })
            })
        })
    }

    /// As [`linear`](Self::linear), with each 32 elements of `x` rounded to 8 bits.
    pub fn rounded_linear(self, x: &[f32], width: usize, out: &mut [f32]) -> Result<()> {
        let (packing, rows) = (self.format.packing(), x.len() / width);
        let (columns, zero) = (out.len() / rows, zero(&packing, self.kernel.takes_signed()));
        let rounding = Rounding { packing, zero, shares: if rows == 1 { 4 } else { 1 } };
        rounding.with_rounded(Matrix::row_major(x, width), |x| {
            if rows == 1 {
                // Few tasks, since handing one over takes as long as reading some kilobytes.
                let unit = columns
                    .div_ceil(2 * parallel::threads_for(columns * width))
                    .next_multiple_of(16);
                return parallel::chunks(out, unit, unit * width, &|first, out| {
                    self.part(first * width, out.len() * width).run(OneRow { x, out });
                    Ok(())
                });
            }
            let threads = parallel::threads_for(gemm::work(columns * rows.max(4), width));
            let bands = rows.div_ceil(BAND);
            let counts = [bands, if threads > 1 { (8 * threads).div_ceil(bands) } else { 1 }];
            let parts = MatrixMut::row_major(out, columns).into_grid(counts, [1, PANEL]);
            parallel::each(threads, parts, |([top, first], out)| {
                let weights = self.part(first * width, out.shape()[1] * width);
                weights.run(ManyRows { x: &x[top..], stride: rows, out });
                Ok(())
            })
        })
    }
}
