//! Connectionist temporal classification.

use sconce_core::{Backend, DType, Error, ErrorKind, Result, Tensor};

use super::Reduction;

/// The logarithm of a chance of 0. With `-inf`, the gradient of a sum of two such would be NaN.
const NEVER: f64 = -1e30;

/// The options of [`ctc`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CtcOptions {
    blank: usize,
    zero_infinity: bool,
    reduction: Reduction,
}

impl CtcOptions {
    /// The class that stands for no label. The default is 0.
    #[must_use]
    pub fn blank(self, blank: usize) -> Self {
        Self { blank, ..self }
    }

    /// Whether a target that its input is too short for adds 0, in place of infinity. It adds no gradient either way.
    #[must_use]
    pub fn zero_infinity(self, zero_infinity: bool) -> Self {
        Self { zero_infinity, ..self }
    }

    /// The default is the mean, in which each loss is first divided by its target's length.
    #[must_use]
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }
}

/// The negative log-likelihood of each target, over all ways to align it with its input.
///
/// `log_chances` is `[batch, length, classes]`, after `log_softmax`. PyTorch has the length first. Each sequence
/// has a target of classes other than the blank, and uses its first `lengths` steps.
///
/// ```
/// use sconce::nn::loss::{CtcOptions, ctc};
/// use sconce::{NdArray, prelude::*};
///
/// // Three of the four paths of two steps spell the target.
/// let logs = Tensor::<NdArray>::zeros([1, 2, 2], DType::F32, &Device::default())?.log_softmax(2)?;
/// let loss = ctc(logs, &[[1]], &[2], CtcOptions::default())?.item::<f32>()?;
/// assert!((loss + 0.75f32.ln()).abs() < 1e-6);
/// # Result::<()>::Ok(())
/// ```
pub fn ctc<B: Backend>(
    log_chances: Tensor<B>,
    targets: &[impl AsRef<[usize]>],
    lengths: &[usize],
    options: CtcOptions,
) -> Result<Tensor<B>> {
    let targets = Vec::from_iter(targets.iter().map(AsRef::as_ref));
    let loss = || {
        let (dtype, device) = (log_chances.dtype(), log_chances.device());
        check(&log_chances, &targets, lengths, options.blank)?;
        let each =
            likelihoods(log_chances.cast(dtype.widened())?, &targets, lengths, options.blank)?
                .neg()?;
        let is_impossible = each.clone().gt(-NEVER / 2.0)?;
        let each = each
            .masked_fill(is_impossible, if options.zero_infinity { 0.0 } else { f64::INFINITY })?;
        let sizes = Vec::from_iter(targets.iter().map(|it| it.len().max(1) as f32));
        match options.reduction {
            Reduction::Mean => (each
                / Tensor::from_vec(sizes, targets.len(), &device)?.cast(dtype.widened()))?
            .mean(..),
            other => other.apply(each),
        }?
        .cast(dtype)
    };
    loss().map_err(|error| error.in_op("ctc"))
}

fn check<B: Backend>(
    logs: &Tensor<B>,
    targets: &[&[usize]],
    lengths: &[usize],
    blank: usize,
) -> Result<()> {
    let [batch, length, classes] = logs.dims()?;
    let wrong_class =
        targets.iter().copied().flatten().find(|&&class| class >= classes || class == blank);
    let (kind, message) = match (wrong_class, lengths.iter().find(|&&it| it > length)) {
        _ if !logs.dtype().is_float() => {
            (ErrorKind::DType, format!("needs floats, got {}", logs.dtype()))
        }
        _ if [targets.len(), lengths.len()] != [batch; 2] => (
            ErrorKind::Shape,
            format!(
                "a batch of {batch} has {} targets and {} lengths",
                targets.len(),
                lengths.len()
            ),
        ),
        _ if blank >= classes => {
            (ErrorKind::Index, format!("the blank {blank} is not among {classes} classes"))
        }
        (Some(class), _) => (
            ErrorKind::Index,
            format!("the target {class} is the blank, or not among {classes} classes"),
        ),
        (_, Some(long)) => {
            (ErrorKind::Index, format!("a length of {long} is more than the input's {length}"))
        }
        (None, None) => return Ok(()),
    };
    Err(Error::new(kind, message))
}

/// A path walks through a target with a blank around each label. At each step it stays, moves on, or skips a
/// blank between two labels that differ.
fn likelihoods<B: Backend>(
    logs: Tensor<B>,
    targets: &[&[usize]],
    lengths: &[usize],
    blank: usize,
) -> Result<Tensor<B>> {
    let (batch, length, dtype, device) =
        (targets.len(), lengths.iter().copied().max().unwrap_or(0), logs.dtype(), logs.device());
    let places = 2 * targets.iter().map(|it| it.len()).max().unwrap_or(0) + 1;
    let class = |target: &[usize], place: usize| {
        *target.get(place / 2).filter(|_| place % 2 == 1).unwrap_or(&blank)
    };
    let table = |element: &dyn Fn(&[usize], usize) -> usize| {
        let elements = targets
            .iter()
            .flat_map(|target| (0..places).map(move |place| element(target, place) as i64));
        Tensor::<B>::from_vec(elements.collect(), [batch, places], &device)
    };
    let cannot_skip =
        table(&|target, at| usize::from(at < 2 || class(target, at) == class(target, at - 2)))?
            .cast(DType::Bool)?;
    let emitted = logs
        .narrow(1, 0, length)?
        .gather(2, table(&class)?.unsqueeze(1)?.expand([batch, length, places]))?;
    // Padding may hold anything.
    let used =
        Tensor::from_vec(lengths.iter().map(|&it| it as i64).collect(), [batch, 1, 1], &device)?;
    let is_padding = Tensor::arange(0, length, 1, DType::I64, &device)?.unsqueeze(1)?.ge(&used)?;
    let emitted = emitted.masked_fill(is_padding, 0)?.clamp_min(NEVER)?;

    let start = (table(&|_, place| usize::from(place > 0))?.cast(dtype)? * NEVER)?;
    let mut sums = vec![start];
    for (step, emitted) in emitted.unbind(1)?.into_iter().enumerate() {
        let padded = sums[step].clone().pad([(0, 0), (2, 0)], NEVER)?;
        let (skipping, moving) =
            (padded.clone().narrow(1, 0, places)?, padded.narrow(1, 1, places)?);
        let arriving =
            skipping.masked_fill(&cannot_skip, NEVER)?.logaddexp(moving)?.logaddexp(&sums[step])?;
        sums.push((arriving + emitted)?);
    }
    let last = Tensor::stack(sums, 1)?.gather(1, used.expand([batch, 1, places]))?.squeeze(1)?;
    let is_not_end = table(&|target, place| {
        usize::from(place > 2 * target.len() || place + 1 < 2 * target.len())
    })?;
    last.masked_fill(is_not_end.cast(DType::Bool), NEVER)?.logsumexp(1)
}
