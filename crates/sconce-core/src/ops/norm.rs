//! Softmax, the norms, and the loss that is built on softmax.

use sconce_cpu::neural;
use smallvec::SmallVec;

use crate::args::{Integer, IntoTensor, OptionalTensor, resolve_axis};
use crate::autodiff::{Call, recorder};
use crate::backend::RowOp;
use crate::domain::Domain;
use crate::error::{ensure, op};
use crate::layout::{Dims, dims};
use crate::structured::shortcut;
use crate::{Backend, DType, Result, Tensor, memory};

/// A [`RowOp`] whose parameters are still tensors.
#[derive(Clone, Copy)]
pub(crate) enum Rows<'a, B: Backend> {
    Softmax,
    LogSoftmax,
    LayerNorm { weight: &'a Tensor<B>, bias: Option<&'a Tensor<B>>, eps: f64 },
    RmsNorm { weight: &'a Tensor<B>, eps: f64 },
}

/// # Softmax and layer norms
impl<B: Backend> Tensor<B> {
    /// `exp(x) / sum(exp(x))` along `axis`, shifted by the maximum. A row of only `-inf` gives NaN.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::from_array([-2e4f32, -2e4], &Device::default())?;
    /// assert_eq!(x.softmax(-1)?.to_vec::<f32>()?, [0.5, 0.5]);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn softmax(self, axis: impl Integer) -> Result<Self> {
        self.rows_along("softmax", Rows::Softmax, axis)
    }

    /// The logarithm of [`softmax`](Self::softmax), accurate where that is tiny.
    #[doc = example!(x = [0.0, -900.0] => x.log_softmax(0)?.to_vec::<f64>()?, [0.0, -900.0])]
    pub fn log_softmax(self, axis: impl Integer) -> Result<Self> {
        self.rows_along("log_softmax", Rows::LogSoftmax, axis)
    }

    /// `(x - mean) / sqrt(variance + eps) * weight + bias` over the last axes that the weight has, or over
    /// the last one if it is `None`.
    #[doc = example!(
        x = [1.0, 5.0], w = [1.0, 3.0] => x.layer_norm(w, None, 0.0)?.to_vec::<f64>()?, [-1.0, 3.0]
    )]
    pub fn layer_norm(
        self,
        weight: impl OptionalTensor<B>,
        bias: Option<&Self>,
        eps: f64,
    ) -> Result<Self> {
        let weight = weight.into_option()?;
        op("layer_norm", || self.norm_over(Norm::Layer, axes_of(&weight), weight, bias, eps))
    }

    /// [`layer_norm`](Self::layer_norm) over the last `axes` axes, which a weight or bias must have.
    #[doc = example!(x = [[1.0], [5.0]] => x.layer_norm_over(2, None, None, 0.0)?.to_vec::<f64>()?, [-1.0, 1.0])]
    pub fn layer_norm_over(
        self,
        axes: usize,
        weight: impl OptionalTensor<B>,
        bias: Option<&Self>,
        eps: f64,
    ) -> Result<Self> {
        let weight = weight.into_option()?;
        op("layer_norm_over", || self.norm_over(Norm::Layer, axes, weight, bias, eps))
    }

    /// `x / sqrt(mean(x²) + eps) * weight` over the last axes that the weight has, or over the last one if
    /// it is `None`.
    #[doc = example!(
        x = [2.0, -2.0], w = [1.0, 3.0] => x.rms_norm(w, 0.0)?.to_vec::<f64>()?, [1.0, -3.0]
    )]
    pub fn rms_norm(self, weight: impl OptionalTensor<B>, eps: f64) -> Result<Self> {
        let weight = weight.into_option()?;
        op("rms_norm", || self.norm_over(Norm::Rms, axes_of(&weight), weight, None, eps))
    }

    /// [`rms_norm`](Self::rms_norm) over the last `axes` axes, which a weight must have.
    #[doc = example!(x = [[2.0], [-2.0]] => x.rms_norm_over(2, None, 0.0)?.to_vec::<f64>()?, [1.0, -1.0])]
    pub fn rms_norm_over(
        self,
        axes: usize,
        weight: impl OptionalTensor<B>,
        eps: f64,
    ) -> Result<Self> {
        let weight = weight.into_option()?;
        op("rms_norm_over", || self.norm_over(Norm::Rms, axes, weight, None, eps))
    }

    /// The mean of `-log_softmax` at the `I64` classes in `targets`.
    ///
    /// The scores are `[batch, classes, ..]` with targets `[batch, ..]`, or `[classes]` with a scalar.
    #[doc = example!(
        x = [[0.0, 0.0]], at = [1i64] => x.cross_entropy(at)?.item::<f64>()?, 2f64.ln()
    )]
    pub fn cross_entropy(self, targets: impl IntoTensor<B>) -> Result<Self> {
        let targets = targets.into_tensor()?;
        op("cross_entropy", || {
            let dtype = self.dtype;
            Domain::Floats.check(dtype)?;
            self.check_role("targets", &targets, DType::I64)?;
            let classes = self.last_axis()?.min(1);
            let mut wanted = Dims::from_slice(self.shape());
            wanted.remove(classes);
            let (scores, found) = (self.shape(), targets.shape());
            ensure!(
                found == wanted.as_slice(),
                Shape,
                "scores of {scores:?} need targets of {wanted:?}, got {found:?}"
            );
            let picked =
                self.widen()?.log_softmax(classes)?.gather(classes, targets.unsqueeze(classes)?)?;
            picked.mean(..)?.neg()?.cast(dtype)
        })
    }

    /// A weight that was given, or ones of `shape`.
    pub(super) fn or_ones(&self, weight: Option<Self>, shape: &[usize]) -> Result<Self> {
        weight.map_or_else(|| Self::ones((), self.dtype, &self.device())?.broadcast_to(shape), Ok)
    }

    fn norm_over(
        self,
        norm: Norm,
        axes: usize,
        weight: Option<Self>,
        bias: Option<&Self>,
        eps: f64,
    ) -> Result<Self> {
        let eps = checked_eps(eps)?;
        let run = |x: Self, weight: &Self, bias: Option<&Self>| match norm {
            Norm::Layer => x.rows("layer_norm", Rows::LayerNorm { weight, bias, eps }),
            Norm::Rms => x.rows("rms_norm", Rows::RmsNorm { weight, eps }),
        };
        if let (1, Some(weight)) = (axes, &weight) {
            return run(self, weight, bias);
        }
        Domain::Floats.check(self.dtype)?;
        let shape = dims(self.shape());
        ensure!(
            (1..=shape.len()).contains(&axes),
            Shape,
            "cannot normalise the last {axes} axes of {shape:?}"
        );
        let first = shape.len() - axes;
        let flat = |role, parameter: Self| {
            self.check_parameter(role, &parameter, &shape[first..])?;
            parameter.flatten(0, -1)
        };
        let weight = flat("weight", self.or_ones(weight, &shape[first..])?)?;
        let bias = bias.map(|bias| flat("bias", bias.clone())).transpose()?;
        run(self.flatten(first, -1)?, &weight, bias.as_ref())?.reshape(shape.as_slice())
    }

    fn rows_along(
        self,
        name: &'static str,
        function: Rows<'_, B>,
        axis: impl Integer,
    ) -> Result<Self> {
        op(name, || {
            let axis = resolve_axis(axis, self.rank())?;
            self.along_last(axis, |x| x.rows(name, function))
        })
    }

    /// Tries the backend's kernel in place, then into a new buffer, and else composes the op.
    pub(crate) fn rows(mut self, name: &'static str, function: Rows<'_, B>) -> Result<Self> {
        Domain::Floats.check(self.dtype)?;
        let len = self.shape()[self.last_axis()?];
        let parameters = function.parameters();
        for (role, parameter) in ["weight", "bias"].into_iter().zip(&parameters) {
            self.check_parameter(role, parameter, &[len])?;
        }
        if let Some(record) = recorder(parameters.iter().copied().chain([&self])) {
            return record(Call::Rows(name, self, function));
        }
        if self.numel() == 0 {
            return Ok(self.detach());
        }
        if let Some(log) = function.is_log()
            && let Some(inner) = self.column_stride()
        {
            let layouts = [self.layout.as_flat(), self.layout.clone()];
            return shortcut::over_elements(name, self, layouts, &|call| {
                neural::softmax_of_columns(
                    log,
                    call.optional(0),
                    [len, inner],
                    call.output()?.typed()?,
                )
            });
        }
        let (elements, output, fused) =
            (self.layout.rows(), self.layout.packed_row_major(), function.fused()?);
        let why = match self.overwrite(&elements, |_, x| B::rows_in_place(fused, x))? {
            Ok(()) => return Ok(self.with_layout(output.at(elements.offset()))),
            Err(why) => why,
        };
        let inputs: SmallVec<[&Self; 3]> = parameters.into_iter().chain([&self]).collect();
        let kernel = || B::rows(fused, self.view(&elements)?);
        if let Some(result) =
            Self::try_compute(self.storage.device(), &inputs, self.dtype, output, kernel)?
        {
            memory::record_refusal(name, why);
            return Ok(result);
        }
        drop(inputs);
        let dtype = self.dtype;
        function.composed(self.widen()?)?.cast(dtype)
    }

    /// The stride of the last axis, if that runs down columns which a host kernel takes many of at once.
    fn column_stride(&self) -> Option<usize> {
        let (&len, &stride) = self.shape().last().zip(self.layout.strides().last())?;
        let is_column = stride >= 16 && (2..=neural::LONGEST_COLUMN).contains(&len);
        (is_column && self.layout.is_dense() && shortcut::suits_singles(&[self])).then_some(stride)
    }
}

impl<'a, B: Backend> Rows<'a, B> {
    /// For a softmax, whether it gives the logarithm.
    fn is_log(self) -> Option<bool> {
        match self {
            Self::Softmax => Some(false),
            Self::LogSoftmax => Some(true),
            Self::LayerNorm { .. } | Self::RmsNorm { .. } => None,
        }
    }

    fn parameters(&self) -> SmallVec<[&'a Tensor<B>; 2]> {
        match *self {
            Self::Softmax | Self::LogSoftmax => SmallVec::new(),
            Self::LayerNorm { weight, bias, .. } => [weight].into_iter().chain(bias).collect(),
            Self::RmsNorm { weight, .. } => SmallVec::from_slice(&[weight]),
        }
    }

    fn fused(&self) -> Result<RowOp<'a, B>> {
        let view = |tensor: &'a Tensor<B>| tensor.view(&tensor.layout);
        Ok(match *self {
            Self::Softmax => RowOp::Softmax,
            Self::LogSoftmax => RowOp::LogSoftmax,
            Self::LayerNorm { weight, bias, eps } => {
                RowOp::LayerNorm { weight: view(weight)?, bias: bias.map(view).transpose()?, eps }
            }
            Self::RmsNorm { weight, eps } => RowOp::RmsNorm { weight: view(weight)?, eps },
        })
    }

    fn composed(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        let shifted = |x: Tensor<B>| {
            let max = x.clone().max_keepdim(-1)?;
            x - max
        };
        let rms_norm = |x: Tensor<B>, weight: &Tensor<B>, eps: f64| {
            x.over_root_mean_square(eps)?.0.mul(weight.clone().widen()?)
        };
        match *self {
            Self::Softmax => {
                let powers = shifted(x)?.exp()?;
                let total = powers.clone().sum_keepdim(-1)?;
                powers / total
            }
            Self::LogSoftmax => {
                let x = shifted(x)?;
                let log_total = x.clone().exp()?.sum_keepdim(-1)?.log()?;
                x - log_total
            }
            Self::LayerNorm { weight, bias, eps } => {
                let last = [x.last_axis()?].into_iter().collect();
                rms_norm(x.centered(last)?, weight, eps)?.add_bias(bias.cloned())
            }
            Self::RmsNorm { weight, eps } => rms_norm(x, weight, eps),
        }
    }
}

#[derive(Clone, Copy)]
enum Norm {
    Layer,
    Rms,
}

fn axes_of<B: Backend>(weight: &Option<Tensor<B>>) -> usize {
    weight.as_ref().map_or(1, |weight| weight.rank().max(1))
}

pub(super) fn checked_eps(eps: f64) -> Result<f64> {
    ensure!(
        eps >= 0.0 && eps.is_finite(),
        InvalidArgument,
        "eps must be finite and at least 0, got {eps}"
    );
    Ok(eps)
}
