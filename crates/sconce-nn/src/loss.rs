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

use sconce_core::args::IntoTensor;
use sconce_core::{Backend, DType, Error, ErrorKind, Result, Tensor};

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
    let each = |x: Tensor<B>, t: Tensor<B>| {
        let (beta, gap) = (in_range("beta", beta, 0.0..=f64::MAX)?, (x - t)?);
        if beta == 0.0 {
            return gap.abs();
        }
        let is_far = gap.clone().abs()?.ge(beta)?;
        let near = gap.clone().masked_fill(&is_far, 0)?.square()? / (2.0 * beta);
        is_far.where_cond(gap.abs()? - beta / 2.0, near)
    };
    of_pairs(predictions, targets, reduction, each).map_err(|error| error.in_op("smooth_l1"))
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

/// The options of [`cross_entropy`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CrossEntropyOptions {
    ignore_index: i64,
    label_smoothing: f64,
    reduction: Reduction,
}

impl Default for CrossEntropyOptions {
    fn default() -> Self {
        Self { ignore_index: -100, label_smoothing: 0.0, reduction: Reduction::Mean }
    }
}

impl CrossEntropyOptions {
    /// A target that adds no loss, and does not count in the mean. The default is -100.
    #[must_use]
    pub fn ignore_index(self, ignore_index: i64) -> Self {
        Self { ignore_index, ..self }
    }

    /// The share of each target, from 0 to 1, that is spread over all classes. The default is 0.
    #[must_use]
    pub fn label_smoothing(self, label_smoothing: f64) -> Self {
        Self { label_smoothing, ..self }
    }

    /// The default is the mean. That is NaN if every target is ignored.
    #[must_use]
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }
}

/// [`Tensor::cross_entropy`], with options.
pub fn cross_entropy<B: Backend>(
    logits: Tensor<B>,
    targets: impl IntoTensor<B>,
    options: CrossEntropyOptions,
) -> Result<Tensor<B>> {
    let targets = &targets.into_tensor()?;
    let loss = || {
        let smoothing = in_range("the label smoothing", options.label_smoothing, 0.0..=1.0)?;
        let (dtype, classes) = (logits.dtype(), logits.rank().clamp(1, 2) - 1);
        let wanted = logits.shape().iter().enumerate().filter(|&(axis, _)| axis != classes);
        if !wanted.map(|(_, len)| len).eq(targets.shape()) {
            return Err(mismatch(&logits, targets));
        }
        if targets.dtype() != DType::I64 {
            return Err(Error::new(
                ErrorKind::DType,
                format!("the targets must be I64, got {}", targets.dtype()),
            ));
        }
        let ignored = targets.clone().eq(options.ignore_index)?;
        let places = targets.clone().masked_fill(&ignored, 0)?.unsqueeze(classes)?;
        let logs = logits.cast(dtype.widened())?.log_softmax(classes)?;
        let mut each = logs.clone().gather(classes, places)?.squeeze(classes)?;
        if smoothing > 0.0 {
            each = ((each * (1.0 - smoothing))? + logs.mean(classes)? * smoothing)?;
        }
        let each = each.neg()?.masked_fill(&ignored, 0)?;
        match options.reduction {
            Reduction::Mean => each.sum(..)? / ignored.not()?.sum(..)?.cast(dtype.widened()),
            other => other.apply(each),
        }?
        .cast(dtype)
    };
    loss().map_err(|error| error.in_op("cross_entropy"))
}

impl Reduction {
    fn apply<B: Backend>(self, each: Tensor<B>) -> Result<Tensor<B>> {
        match self {
            Self::Mean => each.mean(..),
            Self::Sum => each.sum(..),
            Self::None => Ok(each),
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
