//! Losses over classes.

use sconce_core::args::IntoTensor;
use sconce_core::{Backend, DType, Error, ErrorKind, Result, Tensor};

use super::{Reduction, mismatch};
use crate::check::in_range;

/// The options of [`cross_entropy`] and [`nll`].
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

/// [`Tensor::cross_entropy`], with options. The targets are `I64` classes, or floats of the logits' shape that
/// give each class's chance.
pub fn cross_entropy<B: Backend>(
    logits: Tensor<B>,
    targets: impl IntoTensor<B>,
    options: CrossEntropyOptions,
) -> Result<Tensor<B>> {
    of_classes(logits, false, targets.into_tensor()?, None, options)
        .map_err(|error| error.in_op("cross_entropy"))
}

/// [`cross_entropy`] with a weight for each class. For `I64` targets, the mean divides by the sum of their weights.
pub fn weighted_cross_entropy<B: Backend>(
    logits: Tensor<B>,
    targets: impl IntoTensor<B>,
    weights: impl IntoTensor<B>,
    options: CrossEntropyOptions,
) -> Result<Tensor<B>> {
    of_classes(logits, false, targets.into_tensor()?, Some(weights.into_tensor()?), options)
        .map_err(|error| error.in_op("weighted_cross_entropy"))
}

/// The negative log-likelihood: [`cross_entropy`] of scores that have been through `log_softmax` already, with
/// a weight for each class if there are `weights`.
pub fn nll<B: Backend>(
    log_chances: Tensor<B>,
    targets: impl IntoTensor<B>,
    weights: Option<&Tensor<B>>,
    options: CrossEntropyOptions,
) -> Result<Tensor<B>> {
    of_classes(log_chances, true, targets.into_tensor()?, weights.cloned(), options)
        .map_err(|error| error.in_op("nll"))
}

fn of_classes<B: Backend>(
    scores: Tensor<B>,
    are_logs: bool,
    targets: Tensor<B>,
    weights: Option<Tensor<B>>,
    options: CrossEntropyOptions,
) -> Result<Tensor<B>> {
    let smoothing = in_range("the label smoothing", options.label_smoothing, 0.0..=1.0)?;
    let (dtype, wide, axis) =
        (scores.dtype(), scores.dtype().widened(), scores.rank().clamp(1, 2) - 1);
    let is_soft = targets.dtype().is_float() && targets.shape() == scores.shape();
    let wanted = scores.shape().iter().enumerate().filter(|it| is_soft || it.0 != axis);
    if !wanted.map(|(_, len)| len).eq(targets.shape()) {
        return Err(mismatch(&scores, &targets));
    }
    if !dtype.is_float() || (!is_soft && targets.dtype() != DType::I64) {
        let message = format!(
            "needs floats, and targets that must be I64 or chances, got {dtype} and {}",
            targets.dtype()
        );
        return Err(Error::new(ErrorKind::DType, message));
    }
    let logs = if are_logs { scores.cast(wide)? } else { scores.cast(wide)?.log_softmax(axis)? };
    let weights = weights.map(|it| per_class(it, &logs, axis)).transpose()?;
    let weighed = |x: Tensor<B>| weights.iter().try_fold(x, |x, weights| x * weights);
    if is_soft {
        let classes = logs.shape()[axis] as f64;
        let chances = ((targets.cast(wide)? * (1.0 - smoothing))? + smoothing / classes)?;
        return options.reduction.apply(weighed((logs * chances)?)?.sum(axis)?.neg()?)?.cast(dtype);
    }
    let ignored = targets.clone().eq(options.ignore_index)?;
    let places = targets.masked_fill(&ignored, 0)?.unsqueeze(axis)?;
    let picked = |x: Tensor<B>| x.gather(axis, &places)?.squeeze(axis);
    let shares = weights.clone().map(|it| picked(it.expand(logs.shape())?)).transpose()?;
    let mut each = shares.iter().try_fold(picked(logs.clone())?, |each, shares| each * shares)?;
    if smoothing > 0.0 {
        each = ((each * (1.0 - smoothing))? + weighed(logs)?.mean(axis)? * smoothing)?;
    }
    let each = each.neg()?.masked_fill(&ignored, 0)?;
    match (options.reduction, shares) {
        (Reduction::Mean, Some(shares)) => each.sum(..)? / shares.masked_fill(ignored, 0)?.sum(..),
        (Reduction::Mean, None) => each.sum(..)? / ignored.not()?.sum(..)?.cast(wide),
        (other, _) => other.apply(each),
    }?
    .cast(dtype)
}

/// `weights`, laid along `axis` of `logs`.
fn per_class<B: Backend>(weights: Tensor<B>, logs: &Tensor<B>, axis: usize) -> Result<Tensor<B>> {
    let (ours, theirs) = (logs.shape(), weights.shape());
    if ours.get(axis..=axis) != Some(theirs) {
        let message = format!("needs a weight for each class of {ours:?}, got {theirs:?}");
        return Err(Error::new(ErrorKind::Shape, message));
    }
    (axis + 1..logs.rank()).try_fold(weights.cast(logs.dtype())?, |weights, _| weights.unsqueeze(1))
}
