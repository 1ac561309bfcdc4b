//! The commonest reduction: sums of consecutive `f32`.
//!
//! A block is added in `f32`, which is twice as fast as widening each element, and the blocks in
//! `f64`. No lane gets more than 32 terms, so the rounding stays under a relative 3e-6.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};
use sconce_base::{DType, Result};

use crate::memory::strided::{Source, Strided};
use crate::parallel::{self, THRESHOLD};

/// Whether the last `axes` axes of `x` are such rows, long enough for vectors. A very long one is
/// better shared among threads.
pub(crate) fn suits(x: Source<'_>, axes: usize) -> bool {
    let is_row = |len: &usize| (128..THRESHOLD).contains(len) && x.strides.ends_with(&[1]);
    axes == 1 && x.dtype() == DType::F32 && x.shape.last().is_some_and(is_row)
}

pub(crate) fn run(x: Strided<'_, f32>, is_mean: bool, out: &mut [f32]) -> Result<()> {
    let len = x.axes.numel() / out.len();
    let divisor = if is_mean { len as f64 } else { 1.0 };
    parallel::chunks(out, 1, len, &|first, out| {
        Rows { x, first, divisor, out }.dispatch();
        Ok(())
    })
}

struct Rows<'a> {
    x: Strided<'a, f32>,
    first: usize,
    divisor: f64,
    out: &'a mut [f32],
}

impl SimdOp for Rows<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (kept, row) = self.x.axes.split_at(self.x.axes.shape.len() - 1);
        for (out, number) in self.out.iter_mut().zip(self.first..) {
            let cells = &self.x.cells[kept.cell(number)..][..row.shape[0]];
            let quick = sum(isa, cells);
            // A block may overflow where the whole sum does not.
            *out = (if quick.is_finite() { quick } else { wide_sum(cells) } / self.divisor) as f32;
        }
    }
}

#[inline(always)]
fn sum<I: Isa>(isa: I, cells: &[f32]) -> f64 {
    let (ops, group) = (isa.f32(), 4 * isa.f32().len());
    let (whole, rest) = cells.split_at(cells.len() / group * group);
    let mut total = wide_sum(rest);
    for block in whole.chunks(32 * group) {
        let mut sums = [ops.zero(); 4];
        for cells in block.chunks_exact(group) {
            for (sum, vector) in sums.iter_mut().zip(ops.load_many::<4>(cells)) {
                *sum = ops.add(*sum, vector);
            }
        }
        total += f64::from(ops.sum(ops.add(ops.add(sums[0], sums[1]), ops.add(sums[2], sums[3]))));
    }
    total
}

#[inline]
fn wide_sum(cells: &[f32]) -> f64 {
    cells.iter().fold(0.0, |sum, &cell| sum + f64::from(cell))
}
