//! Softmax and the norms: several passes over one row, while it is in the cache.

use rten_simd::{SimdOp, SimdUnaryOp};
use rten_vecmath as vecmath;
use sconce_base::exhaustive::UnaryOp;
use sconce_base::{DType, Element, HostSliceMut, Result, match_dtype, unsupported};

use super::short_softmax;
use crate::elementwise::unary::Functions;
use crate::memory::element::{Numeric, Real, as_singles, convert, zeros};
use crate::memory::strided::Source;
use crate::parallel::{self, BLOCK, POLYNOMIAL, with_scratch};
use crate::product::matmul::match_single;
use crate::reduction::fold::{Extreme, Fold, Sum, SumOfSquares};
use crate::reduction::single_sums;
use crate::simd;

/// A function of a row. A norm that does not `center` is an RMS norm.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum RowFunction<'a> {
    Softmax { log: bool },
    Norm { center: bool, weight: Source<'a>, bias: Option<Source<'a>>, eps: f64 },
}

/// Applies `op` to each `len` elements of `out`, after filling them from `x` if there is one.
pub fn map_rows(
    op: RowFunction<'_>,
    x: Option<Source<'_>>,
    len: usize,
    out: HostSliceMut<'_>,
) -> Result<()> {
    match_dtype!(out.dtype(), T,
        bool => Err(unsupported("a function of rows of bools")),
        integer => Err(unsupported("a function of rows of integers")),
        float => match op {
            RowFunction::Softmax { log } if T::DTYPE != DType::F64 && len <= short_softmax::LONGEST => {
                match_single!(T::DTYPE, S => short_softmax::run::<S>(log, x.map(Source::typed).transpose()?, len, out.typed()?))
            }
            RowFunction::Softmax { log: false } if <T as Numeric>::Wide::DTYPE == DType::F32 => {
                match_single!(T::DTYPE, S => run::<S>(x, len, out, &|_, row| softmax_single(row)))
            }
            RowFunction::Softmax { log } => {
                let exp = <T as Numeric>::Wide::kernel(UnaryOp::Exp)?.run;
                run::<T>(x, len, out, &|_, row| if log { log_softmax(row, exp) } else { softmax(row, exp) })
            }
            RowFunction::Norm { center, weight, bias, eps } => {
                let weight = weight.typed::<T>()?.to_wide()?;
                let bias = bias.map(|bias| bias.typed::<T>()?.to_wide()).transpose()?;
                run::<T>(x, len, out, &|_, row| norm(row, center, &weight, bias.as_deref(), eps))
            }
        },
    )
}

/// Divides each `len` elements of the contiguous `x`, or else of `out`, by their length as a vector, or
/// by `eps` if that is greater.
pub fn unit_rows(x: Option<Source<'_>>, len: usize, eps: f64, out: &mut [f32]) -> Result<()> {
    let x = x.map(Source::typed::<f32>).transpose()?;
    parallel::units(out, len, 2 * len, &|number, out| {
        let row = x.map(|x| &x.elements[number * len..][..len]);
        let length = (single_sums::moments(row.unwrap_or(out), 0.0)[1] as f32).sqrt();
        let divisor = if length < eps as f32 { eps as f32 } else { length };
        match row {
            Some(row) => simd::zip(out, row, move |_, x| x / divisor),
            None => simd::map(out, move |x| x / divisor),
        }
        Ok(())
    })
}

/// `function` also gets the number of the row.
pub(super) fn run<T: Numeric>(
    x: Option<Source<'_>>,
    len: usize,
    out: HostSliceMut<'_>,
    function: &(dyn Fn(usize, &mut [T::Wide]) + Sync),
) -> Result<()> {
    let x = x.map(Source::typed::<T>).transpose()?;
    parallel::chunks(
        out.typed()?,
        len,
        len.saturating_mul(POLYNOMIAL),
        &|start, chunk: &mut [T]| {
            let mut widened = zeros(if T::as_wide(chunk).is_some() { 0 } else { len })?;
            for (number, row) in (start / len..).zip(chunk.chunks_mut(len)) {
                if let Some(x) = &x {
                    x.read_unmerged(number * len, row);
                }
                if let Some(row) = T::as_wide_mut(row) {
                    function(number, row);
                } else {
                    T::widen(row, &mut widened);
                    function(number, &mut widened);
                    T::narrow(&widened, row);
                }
            }
            Ok(())
        },
    )
}

/// Softmax in three passes, for a row that is short enough for its sum to be taken in `f32`.
pub(crate) fn softmax_single(row: &mut [f32]) {
    if row.len() <= 4 * BLOCK {
        vecmath::Softmax::new_mut(row).dispatch();
    } else {
        softmax(row, |row| vecmath::Exp {}.map_mut(row));
    }
}

fn softmax<T: Real>(row: &mut [T], exp: fn(&mut [T])) {
    let max = Extreme::<true>::all(row, 0);
    simd::map(row, move |x| x - max);
    exp(row);
    let scale: T = convert(Sum::<f64>::all(row, 0).recip());
    simd::map(row, move |x| x * scale);
}

fn log_softmax<T: Real>(row: &mut [T], exp: fn(&mut [T])) {
    let max = Extreme::<true>::all(row, 0);
    let of_block = |block: &[T]| {
        with_scratch(block.len(), T::zero(), |powers| {
            simd::zip(powers, block, move |_, x| x - max);
            exp(powers);
            Sum::<f64>::all(powers, 0)
        })
    };
    let total = match as_singles(row) {
        Some(row) => single_sums::sum_of_powers(row, convert(max)),
        None => row.chunks(BLOCK).map(of_block).sum(),
    };
    let log_total: T = convert(total.ln());
    simd::map(row, move |x| x - max - log_total);
}

fn norm<T: Real>(row: &mut [T], center: bool, weight: &[T], bias: Option<&[T]>, eps: f64) {
    let standard = Standard::of(row, center, eps);
    match bias {
        Some(bias) => {
            simd::zip2(row, weight, bias, move |x, weight, bias| standard.unit(x) * weight + bias)
        }
        None => simd::zip(row, weight, move |x, weight| standard.unit(x) * weight),
    }
}

/// What normalises a row.
#[derive(Clone, Copy)]
pub(super) struct Standard<T> {
    /// In two parts, because a large mean is rounded by more than the elements differ.
    mean: [T; 2],
    factor: T,
    /// What the row has been scaled by already.
    step: f64,
}

impl<T: Real> Standard<T> {
    /// It may shift and scale `row`, and is then for what that leaves.
    pub(super) fn of(row: &mut [T], center: bool, eps: f64) -> Self {
        let quick = as_singles(row).and_then(|row| Self::of_tame(row, center, eps));
        quick.unwrap_or_else(|| Self::of_any(row, center, eps))
    }

    #[inline(always)]
    pub(super) fn unit(self, x: T) -> T {
        (x - self.mean[0] - self.mean[1]) * self.factor
    }

    /// The reciprocal of the root mean square, for the row as it first was.
    pub(super) fn scale(self) -> f64 {
        convert::<T, f64>(self.factor) * self.step
    }

    /// With sums in `f32`, unless those overflow, vanish or cancel.
    fn of_tame(row: &[f32], center: bool, eps: f64) -> Option<Self> {
        let len = row.len() as f64;
        let high = if center { (single_sums::sum(row) / len) as f32 } else { 0.0 };
        let [low, square] = single_sums::moments(row, high).map(|sum| sum / len);
        let low = if center { low } else { 0.0 };
        let factor = convert((square - low * low + eps).sqrt().recip());
        ((1e-20..1e30).contains(&square) && 1e4 * low * low < square && eps < 1e30).then(|| Self {
            mean: [convert(high), convert(low)],
            factor,
            step: 1.0,
        })
    }

    fn of_any(row: &mut [T], center: bool, eps: f64) -> Self {
        let len = row.len() as f64;
        if center {
            let mean = Sum::<f64>::all(row, 0) / len;
            let high: T = convert(mean);
            let low: T = convert(mean - convert::<T, f64>(high));
            simd::map(row, move |x| x - high - low);
        }
        let mut spread = SumOfSquares::<f64>::all(row, 0) / len + eps;
        let step = rescaling::<T>(spread);
        if let Some(step) = step {
            simd::map(row, move |x| x * convert(step));
            spread = SumOfSquares::<f64>::all(row, 0) / len + eps * step * step;
        }
        Self {
            mean: [T::zero(); 2],
            factor: convert(spread.sqrt().recip()),
            step: step.unwrap_or(1.0),
        }
    }
}

/// A power of two to scale a row by first, if its mean square `spread` is so large or small that it,
/// or the reciprocal of its root in `T`, loses its digits.
fn rescaling<T: Real>(spread: f64) -> Option<f64> {
    let (limit, step) = if T::DTYPE == DType::F64 { (900, 600) } else { (240, 60) };
    let (limit, step) = (2f64.powi(limit), 2f64.powi(step));
    (spread > limit).then(|| step.recip()).or((spread < limit.recip()).then_some(step))
}
