//! Converting elements.

use sconce_base::{Element, HostSlice, HostSliceMut, MAX_RANK, Result, match_dtype};

use super::strided::copy_into;
use crate::memory::cell::{Cell, convert};
use crate::memory::strided::{Source, Strided};
use crate::parallel::{self, CHEAP};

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
    to.iter_mut().zip(from).for_each(|(out, &cell)| *out = convert(cell));
}
