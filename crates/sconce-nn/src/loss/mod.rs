//! Losses.
//!
//! ```
//! use sconce::nn::loss::{self, Reduction};
//! use sconce::{NdArray, prelude::*};
//!
//! let x = Tensor::<NdArray>::from_array([1.0f32, 3.0], &Device::default())?;
//! assert_eq!(loss::mse(x.clone(), x.zeros_like(), Reduction::Mean)?.item::<f32>()?, 5.0);
//! # Result::<()>::Ok(())
//! ```

mod classes;
mod ctc;

use std::ops::Bound;

use sconce_core::args::IntoTensor;
use sconce_core::{Backend, Error, ErrorKind, Result, Tensor};

pub use self::classes::{CrossEntropyOptions, cross_entropy, nll, weighted_cross_entropy};
pub use self::ctc::{CtcOptions, ctc};
use crate::check::in_range;

/// How the elements' losses become the result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean.
    #[default]
    Mean,
    /// Their sum.
    Sum,
    /// Each is kept.
    None,
    /// Their sum, over the length of the first axis.
    BatchMean,
}

/// The squared difference. The shapes must be equal: a broadcast here is nearly always a mistake.
pub fn mse<B: Backend>(
    predictions: Tensor<B>,
    targets: impl IntoTensor<B>,
    reduction: Reduction,
) -> Result<Tensor<B>> {
    of_pairs(predictions, targets, reduction, |x, t| (x - t)?.square())
        .map_err(|error| error.in_op("mse"))
}

/// The absolute difference. The shapes must be equal.
pub fn l1<B: Backend>(
    predictions: Tensor<B>,
    targets: impl IntoTensor<B>,
    reduction: Reduction,
) -> Result<Tensor<B>> {
    of_pairs(predictions, targets, reduction, |x, t| (x - t)?.abs())
        .map_err(|error| error.in_op("l1"))
}

/// `d² / (2 beta)` for a difference `d` under `beta`, and else `|d| - beta / 2`.
pub fn smooth_l1<B: Backend>(
    predictions: Tensor<B>,
    targets: impl IntoTensor<B>,
    beta: f64,
    reduction: Reduction,
) -> Result<Tensor<B>> {
    let each =
        |x: Tensor<B>, t: Tensor<B>| rounded_off((x - t)?, in_range("beta", beta, 0.0..=f64::MAX)?);
    of_pairs(predictions, targets, reduction, each).map_err(|error| error.in_op("smooth_l1"))
}

/// `d² / 2` for a difference `d` under `delta`, and else `delta (|d| - delta / 2)`.
pub fn huber<B: Backend>(
    predictions: Tensor<B>,
    targets: impl IntoTensor<B>,
    delta: f64,
    reduction: Reduction,
) -> Result<Tensor<B>> {
    let range = (Bound::Excluded(0.0), Bound::Included(f64::MAX));
    let each = |x: Tensor<B>, t: Tensor<B>| {
        rounded_off((x - t)?, in_range("delta", delta, range)?)? * delta
    };
    of_pairs(predictions, targets, reduction, each).map_err(|error| error.in_op("huber"))
}

/// `|gap|`, with a parabola within `beta` of its corner.
fn rounded_off<B: Backend>(gap: Tensor<B>, beta: f64) -> Result<Tensor<B>> {
    if beta == 0.0 {
        return gap.abs();
    }
    let is_far = gap.clone().abs()?.ge(beta)?;
    let near = gap.clone().masked_fill(&is_far, 0)?.square()? / (2.0 * beta);
    is_far.where_cond(gap.abs()? - beta / 2.0, near)
}

/// `-(t log(p) + (1 - t) log(1 - p))`, for chances `p` and targets `t` of one shape.
///
/// As in PyTorch, each logarithm is at least -100, and a chance outside 0 to 1 is an error.
pub fn binary_cross_entropy<B: Backend>(
    chances: Tensor<B>,
    targets: impl IntoTensor<B>,
    reduction: Reduction,
) -> Result<Tensor<B>> {
    let each = |chances: Tensor<B>, targets: Tensor<B>| {
        let (p, t) = (chances.clone().detach(), targets.clone().detach());
        if !p.clone().ge(0)?.and(p.clone().le(1))?.all(..)?.item()? {
            let message = "a chance is outside 0 to 1: for raw scores, use the form `_with_logits`";
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let logs =
            |p: &Tensor<B>| Ok([p.clone().log()?.maximum(-100)?, (-p)?.log1p()?.maximum(-100)?]);
        let [yes, no] = logs(&p)?;
        let loss = (((&t - 1.0)? * no)? - t * yes)?;
        // The composed gradient would be 0 times infinity at a chance of 0 or 1.
        loss.with_differentiable_gradient([chances, targets], move |g, inputs| {
            let (p, t) = (&inputs[0], &inputs[1]);
            let spread = ((1.0 - p)? * p)?.maximum(1e-12f32)?;
            let of_chances = ((&g * (p - t))? / spread)?;
            // The gradient of targets that are not tracked is never read.
            let of_targets =
                if t.is_tracked() { logs(p).and_then(|[yes, no]| g * (no - yes))? } else { g };
            Ok(vec![of_chances, of_targets])
        })
    };
    of_pairs(chances, targets, reduction, each).map_err(|error| error.in_op("binary_cross_entropy"))
}

/// [`binary_cross_entropy`] of the sigmoid of `logits`, which stays accurate for large ones.
pub fn binary_cross_entropy_with_logits<B: Backend>(
    logits: Tensor<B>,
    targets: impl IntoTensor<B>,
    reduction: Reduction,
) -> Result<Tensor<B>> {
    // A term whose weight is 0 does not count, even if it is infinite.
    let term = |weight: Tensor<B>, x: Tensor<B>| {
        let is_void = x.clone().eq(f64::INFINITY)?.and(weight.clone().eq(0))?;
        x.masked_fill(is_void, 0)?.softplus()? * weight
    };
    let each = |x: Tensor<B>, t: Tensor<B>| term(t.clone(), (-&x)?)? + term((1.0 - t)?, x);
    of_pairs(logits, targets, reduction, each)
        .map_err(|error| error.in_op("binary_cross_entropy_with_logits"))
}

/// `t (log(t) - x)`, for the logarithms `x` of chances and target chances `t` of one shape. A target of 0 adds
/// nothing. [`Reduction::BatchMean`] gives the Kullback-Leibler divergence itself.
pub fn kl_div<B: Backend>(
    log_chances: Tensor<B>,
    targets: impl IntoTensor<B>,
    reduction: Reduction,
) -> Result<Tensor<B>> {
    let each = |x: Tensor<B>, t: Tensor<B>| {
        let is_zero = t.clone().eq(0)?;
        (t.clone().masked_fill(&is_zero, 1)?.log()? - x.masked_fill(is_zero, 0))? * t
    };
    of_pairs(log_chances, targets, reduction, each).map_err(|error| error.in_op("kl_div"))
}

impl Reduction {
    fn apply<B: Backend>(self, each: Tensor<B>) -> Result<Tensor<B>> {
        match self {
            Self::Mean => each.mean(..),
            Self::Sum => each.sum(..),
            Self::None => Ok(each),
            Self::BatchMean => {
                each.clone().sum(..)? / each.shape().first().map_or(1.0, |&len| len as f64)
            }
        }
    }
}

/// Checks that the two go together, and computes in their widened dtype.
fn of_pairs<B: Backend>(
    predictions: Tensor<B>,
    targets: impl IntoTensor<B>,
    reduction: Reduction,
    each: impl FnOnce(Tensor<B>, Tensor<B>) -> Result<Tensor<B>>,
) -> Result<Tensor<B>> {
    let targets = targets.into_tensor()?;
    let (dtype, theirs) = (predictions.dtype(), targets.dtype());
    if predictions.shape() != targets.shape() {
        return Err(mismatch(&predictions, &targets));
    }
    if dtype != theirs || !dtype.is_float() {
        return Err(Error::new(
            ErrorKind::DType,
            format!("needs floats of one dtype, got {dtype} and {theirs}"),
        ));
    }
    let wide = dtype.widened();
    reduction.apply(each(predictions.cast(wide)?, targets.cast(wide)?)?)?.cast(dtype)
}

fn mismatch<B: Backend>(predictions: &Tensor<B>, targets: &Tensor<B>) -> Error {
    let (ours, theirs) = (predictions.shape(), targets.shape());
    Error::new(
        ErrorKind::Shape,
        format!("predictions of {ours:?} do not go with targets of {theirs:?}"),
    )
}
