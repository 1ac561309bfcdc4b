//! The distance between each pair of points of two sets.

use sconce_base::{HostSliceMut, Result};

use crate::memory::cell::{Real, convert, match_real};
use crate::memory::strided::Source;
use crate::parallel::{self, BLOCK, SCALAR, with_scratch};
use crate::simd;

/// How many terms are summed before they join the total, so that a long sum keeps its digits.
const TERMS: usize = 256;

/// Fills `out` with the `p`-norm of each row of `a`, `[.., rows, width]`, less each column of `b`,
/// `[.., width, columns]`.
pub fn distances(a: Source<'_>, b: Source<'_>, p: f64, out: HostSliceMut<'_>) -> Result<()> {
    let last = a.shape.len() - 1;
    let (rows, width, columns) = (a.shape[last - 1], a.shape[last], b.shape[last]);
    let cost = if [1.0, 2.0, f64::INFINITY].contains(&p) { 1 } else { SCALAR };
    match_real!(out.dtype(), T => {
        let (a, b) = (a.typed::<T>()?.to_wide()?, b.typed::<T>()?.to_wide()?);
        let work = (width * columns).saturating_mul(cost);
        parallel::units(out.typed::<T>()?, columns, work, &|row, out| {
            let (point, others) = (&a[row * width..][..width], &b[row / rows * width * columns..]);
            for (first, out) in (0..).step_by(BLOCK).zip(out.chunks_mut(BLOCK)) {
                from_point(point, &others[first..], columns, p, out);
            }
            Ok(())
        })
    })
}

/// Each coordinate of the `others` is a row, and those are `stride` apart.
fn from_point<T: Real>(point: &[T], others: &[T], stride: usize, p: f64, out: &mut [T]) {
    let greater = |a: T, b: T| if b > a || b.is_nan() { b } else { a };
    let exponent: T = convert(p);
    out.fill(T::zero());
    with_scratch(out.len(), T::zero(), |part| {
        for (first, coordinates) in (0..).step_by(TERMS).zip(point.chunks(TERMS)) {
            part.fill(T::zero());
            for (&x, row) in coordinates.iter().zip(others[first * stride..].chunks(stride)) {
                match p {
                    0.0 => simd::zip(part, row, |sum, y| sum + convert(x - y != T::zero())),
                    1.0 => simd::zip(part, row, |sum, y| sum + (x - y).abs()),
                    2.0 => simd::zip(part, row, |sum, y| sum + (x - y) * (x - y)),
                    f64::INFINITY => simd::zip(part, row, |most, y| greater(most, (x - y).abs())),
                    _ => simd::zip(part, row, |sum, y| sum + (x - y).abs().powf(exponent)),
                }
            }
            simd::zip(out, part, |a, b| if p == f64::INFINITY { greater(a, b) } else { a + b });
        }
    });
    match p {
        0.0 | 1.0 | f64::INFINITY => {}
        2.0 => simd::map(out, T::sqrt),
        _ => simd::map(out, |sum| sum.powf(exponent.recip())),
    }
}
