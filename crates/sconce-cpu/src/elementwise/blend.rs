//! Functions of floats that take a number or two besides.

use sconce_base::{DType, Element, HostSliceMut, Result, Scalar, match_dtype, unsupported};

use super::binary::{maximum, minimum};
use crate::memory::element::Numeric;
use crate::memory::strided::Source;
use crate::parallel::{self, CHEAP};
use crate::simd;

/// Raises `out` to one bound and lowers it to the other, after filling it from `x` if there is one.
pub fn clamp(x: Option<Source<'_>>, bounds: [Scalar; 2], out: HostSliceMut<'_>) -> Result<()> {
    if out.dtype() == DType::F32 {
        return super::one_pass::clamp_singles(x, bounds.map(f32::from_scalar), out);
    }
    match_dtype!(out.dtype(), T,
        bool => Err(unsupported("clamping bools")),
        integer => Err(unsupported("clamping integers in one pass")),
        float => {
            let x = x.map(Source::typed::<T>).transpose()?;
            let [low, high] = bounds.map(<T as Numeric>::Wide::from_scalar);
            parallel::blocks(out.typed::<T>()?, CHEAP, &|start, block| {
                x.inspect(|x| x.read(start, block));
                T::update_wide(block, |block| simd::map(block, move |x| minimum(maximum(x, low), high)));
            })
        },
    )
}

/// Fills `out` with `x`, or without one itself, moved toward `end` by `weight`. All are contiguous.
pub fn lerp(x: Option<Source<'_>>, end: Source<'_>, weight: Scalar, out: &mut [f32]) -> Result<()> {
    let (x, end) = (x.map(Source::typed::<f32>).transpose()?, end.typed::<f32>()?.elements);
    let weight = f32::from_scalar(weight);
    // Measured from the nearer of the two, so that a weight of 0 or 1 gives that one exactly.
    let is_near_end = weight.abs() >= 0.5;
    let step = if is_near_end { weight - 1.0 } else { weight };
    let blend = move |x: f32, end: f32| (end - x) * step + if is_near_end { end } else { x };
    parallel::blocks(out, CHEAP, &|start, block| match x {
        Some(x) => {
            simd::zip2(block, &x.elements[start..], &end[start..], move |_, x, end| blend(x, end))
        }
        None => simd::zip(block, &end[start..], blend),
    })
}
