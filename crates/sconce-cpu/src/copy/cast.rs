//! Converting elements.

use sconce_base::{Element, HostSlice, HostSliceMut, MAX_RANK, Result, match_dtype};

use super::strided::copy_into;
use crate::memory::element::{Numeric, convert};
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

fn run<T: Numeric, U: Numeric>(x: Strided<'_, T>, out: &mut [U]) -> Result<()> {
    parallel::blocks(out, CHEAP, &|start, block| {
        x.with_wide(start, block.len(), &mut |wide| convert_block(wide, block))
    })
}

#[inline(never)]
fn convert_block<W: Numeric, U: Numeric>(from: &[W], to: &mut [U]) {
    // These are `const`, so that no loop is compiled for a pair that never reaches it.
    if const { W::DTYPE as u8 == U::Wide::DTYPE as u8 } {
        return HostSlice::from(from).typed().into_iter().for_each(|wide| U::narrow(wide, to));
    }
    if const { W::DTYPE.is_float() && U::DTYPE.is_integer() } && truncate(from, to) {
        return;
    }
    simd::zip(to, from, |_, element| convert(element));
}

/// What `as` does, which has no vector instruction. It gives up unless each result fits an `i32`.
fn truncate<W: Numeric, U: Numeric>(from: &[W], to: &mut [U]) -> bool {
    let [least, most] = [f64::MIN, f64::MAX].map(|end| convert::<U, i64>(convert(end)));
    let [least, most] = [least, most].map(|end| end.clamp(i32::MIN.into(), i32::MAX.into()) as i32);
    let [low, high]: [W; 2] = [convert(-2e9), convert(2e9)];
    simd::vectorized(
        #[inline(always)]
        move || {
            let inside =
                from.iter().map(|&element| u32::from(low < element) & u32::from(element < high));
            let fits = inside.sum::<u32>() as usize == from.len();
            for (out, &element) in to.iter_mut().zip(if fits { from } else { &[] }) {
                // SAFETY: each element is a number between `low` and `high`, which an `i32` holds.
                let whole: i32 = unsafe { convert::<W, f64>(element).to_int_unchecked() };
                *out = convert(whole.max(least).min(most));
            }
            fits
        },
    )
}
