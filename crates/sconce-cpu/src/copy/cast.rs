//! Converting elements.

use sconce_base::{Element, HostSlice, HostSliceMut, MAX_RANK, Result, match_dtype};

use super::strided::copy_into;
use crate::elementwise::series::ROUNDER;
use crate::memory::cell::{Cell, convert};
use crate::memory::strided::{Source, Strided};
use crate::parallel::{self, CHEAP};
use crate::simd;

/// Fills `out` with the elements of `x`, in row-major order.
pub fn cast(x: Source<'_>, out: HostSliceMut<'_>) -> Result<()> {
    let from = x.dtype();
    if from == out.dtype() {
        let shape = x.shape;
        let mut strides = [1; MAX_RANK + 1];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis];
        }
        return copy_into(out, &strides[..shape.len()], x);
    }
    match_dtype!(from, T => {
        let x = x.typed::<T>()?;
        match_dtype!(out.dtype(), U => run::<T, U>(x, out.typed()?))
    })
}

fn run<T: Cell, U: Cell>(x: Strided<'_, T>, out: &mut [U]) -> Result<()> {
    parallel::blocks(out, CHEAP, &|start, block| {
        x.with_wide(start, block.len(), &mut |wide| convert_block(wide, block))
    })
}

fn convert_block<W: Cell, U: Cell>(from: &[W], to: &mut [U]) {
    if W::DTYPE == U::Wide::DTYPE
        && let Ok(wide) = HostSlice::from(from).typed()
    {
        return U::narrow(wide, to);
    }
    if W::DTYPE.is_float() && U::DTYPE.is_integer() && truncate(from, to) {
        return;
    }
    simd::zip(to, from, |_, cell| convert(cell));
}

/// What `as` does, which has no vector instruction. It gives up on a result past 2⁵¹.
fn truncate<W: Cell, U: Cell>(from: &[W], to: &mut [U]) -> bool {
    let [least, most] = [f64::MIN, f64::MAX].map(|end| convert::<U, f64>(convert(end)));
    simd::vectorized(
        #[inline(always)]
        || {
            let mut fits = true;
            for (out, &cell) in to.iter_mut().zip(from) {
                let value = convert::<W, f64>(cell).clamp(least, most).trunc();
                let value = if value.is_nan() { 0.0 } else { value };
                fits &= value.abs() < ROUNDER / 3.0;
                let whole = (value + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits());
                *out = convert(whole.cast_signed());
            }
            fits
        },
    )
}
