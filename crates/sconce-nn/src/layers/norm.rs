//! Normalisation. A new layer's weights are ones, and its biases zeros. With `F32` weights, each also
//! takes half precision, and gives it back.

use sconce_core::{Backend, DType, Device, Error, ErrorKind, Result, Tensor};

use super::params::{constant, param, value_of};
use crate::check::in_range;
use crate::{Buffer, Init, Mode, Module, Param, is_recomputing};

/// [`Tensor::layer_norm`] with its weight and bias.
#[doc = example!(LayerNorm: "new(8, 1e-5, &device)?", F32 [2, 5, 8] => [2, 5, 8])]
#[derive(Clone, Debug, Module)]
#[module(crate = crate)]
pub struct LayerNorm<B: Backend> {
    /// `[width]`
    pub weight: Param<B>,
    /// `[width]`
    pub bias: Option<Param<B>>,
    eps: f64,
}

impl<B: Backend> LayerNorm<B> {
    /// A layer for a last axis of `width`.
    pub fn new(width: usize, eps: f64, device: &Device<B>) -> Result<Self> {
        Ok(Self { weight: weight(width, device)?, bias: bias(width, device)?, eps })
    }

    /// Normalises the last axis.
    pub fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        let (weight, bias) = (self.weight.get()?, value_of(&self.bias)?);
        in_dtype(weight.dtype(), x, |x| x.layer_norm(weight, bias.as_ref(), self.eps))
    }
}

/// [`Tensor::rms_norm`] with its weight.
#[doc = example!(RmsNorm: "new(8, 1e-6, &device)?", F32 [2, 5, 8] => [2, 5, 8])]
#[derive(Clone, Debug, Module)]
#[module(crate = crate)]
pub struct RmsNorm<B: Backend> {
    /// `[width]`
    pub weight: Param<B>,
    eps: f64,
}

impl<B: Backend> RmsNorm<B> {
    /// A layer for a last axis of `width`.
    pub fn new(width: usize, eps: f64, device: &Device<B>) -> Result<Self> {
        Ok(Self { weight: weight(width, device)?, eps })
    }

    /// Normalises the last axis.
    pub fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        let weight = self.weight.get()?;
        in_dtype(weight.dtype(), x, |x| x.rms_norm(weight, self.eps))
    }
}

/// [`Tensor::batch_norm`] over `[batch, channels, ..]`, with running statistics in buffers.
#[doc = example!(BatchNorm: "new(6, 1e-5, &device)?", F32 [2, 6, 4, 4] => [2, 6, 4, 4])]
#[derive(Clone, Debug, Module)]
#[module(crate = crate)]
pub struct BatchNorm<B: Backend> {
    /// `[channels]`
    pub weight: Param<B>,
    /// `[channels]`
    pub bias: Option<Param<B>>,
    /// `[channels]`
    pub running_mean: Buffer<B>,
    /// `[channels]`
    pub running_var: Buffer<B>,
    /// An `I64` scalar: how many batches the statistics have seen. As in PyTorch, a file may lack
    /// it, since older ones do.
    pub num_batches_tracked: Buffer<B>,
    eps: f64,
    momentum: f64,
    mode: Mode,
}

impl<B: Backend> BatchNorm<B> {
    /// A layer with a running mean of 0 and a running variance of 1.
    pub fn new(channels: usize, eps: f64, device: &Device<B>) -> Result<Self> {
        let statistic = |name, value| {
            let mut buffer = Buffer::new(constant(value, &[channels], device)?, name);
            buffer.of_norm = true;
            Result::<_>::Ok(buffer)
        };
        Ok(Self {
            weight: weight(channels, device)?,
            bias: bias(channels, device)?,
            running_mean: statistic("running_mean", 0.0)?,
            running_var: statistic("running_var", 1.0)?,
            num_batches_tracked: Buffer::new(Tensor::scalar(0i64, device)?, "num_batches_tracked")
                .optional(),
            eps,
            momentum: 0.1,
            mode: Mode::default(),
        })
    }

    /// How far each batch moves the running statistics toward its own, from 0 to 1. The default is 0.1.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// Normalises by the running statistics, or after [`Module::train`] is
    /// [`forward_train`](Self::forward_train).
    pub fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        if self.mode.training().is_some() {
            return self.forward_train(x);
        }
        let (mean, var) = (&self.running_mean, &self.running_var);
        let (weight, bias) = (self.weight.get()?, value_of(&self.bias)?);
        in_dtype(weight.dtype(), x, |x| x.batch_norm(mean, var, weight, bias.as_ref(), self.eps))
    }

    /// In any mode, normalises by the batch's own statistics, and updates the running ones.
    pub fn forward_train(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        let momentum = in_range("batch norm's momentum", self.momentum, 0.0..=1.0)?;
        let axes: Vec<_> = (0..x.rank()).filter(|&axis| axis != 1).collect();
        let count: usize = axes.iter().map(|&axis| x.shape()[axis]).product();
        if count < 2 {
            let message = format!(
                "batch_norm: training needs two values for each channel, got the shape {:?}",
                x.shape()
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        // A variance soon overflows `F16`.
        let (dtype, wide) = (x.dtype(), x.dtype().widened());
        let widen = |x: Tensor<B>| if x.dtype() == dtype { x.cast(wide) } else { Ok(x) };
        let (x, weight, bias) =
            (widen(x)?, widen(self.weight.get()?)?, value_of(&self.bias)?.map(widen).transpose()?);
        let (mean, var) = (x.clone().mean(&axes)?, x.clone().var(&axes, 0)?);
        let y = x.batch_norm(&mean, &var, weight, bias.as_ref(), self.eps)?.cast(dtype)?;
        if is_recomputing() {
            return Ok(y);
        }
        let unbiased = (var.detach() * (count as f64 / (count - 1) as f64))?;
        for (running, batch) in [(&self.running_mean, mean), (&self.running_var, unbiased)] {
            running.update(|running| {
                let step = ((batch - widen(running.clone()))? * momentum)?;
                running.add_assign(step.cast(running.dtype()))
            })?;
        }
        self.num_batches_tracked.update(|batches| batches.add_assign(1))?;
        Ok(y)
    }
}

/// [`Tensor::group_norm`] with its weight and bias.
#[doc = example!(GroupNorm: "new(3, 6, 1e-5, &device)?", F32 [2, 6, 4, 4] => [2, 6, 4, 4])]
#[derive(Clone, Debug, Module)]
#[module(crate = crate)]
pub struct GroupNorm<B: Backend> {
    /// `[channels]`
    pub weight: Param<B>,
    /// `[channels]`
    pub bias: Option<Param<B>>,
    groups: usize,
    eps: f64,
}

impl<B: Backend> GroupNorm<B> {
    /// A layer that cuts `channels` into `groups` of one size.
    pub fn new(groups: usize, channels: usize, eps: f64, device: &Device<B>) -> Result<Self> {
        if groups == 0 || !channels.is_multiple_of(groups) {
            let message = format!("{groups} groups do not divide {channels} channels");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(Self { weight: weight(channels, device)?, bias: bias(channels, device)?, groups, eps })
    }

    /// Normalises each group of each sample of `[batch, channels, ..]`.
    pub fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        let (weight, bias) = (self.weight.get()?, value_of(&self.bias)?);
        in_dtype(weight.dtype(), x, |x| x.group_norm(self.groups, weight, bias.as_ref(), self.eps))
    }
}

/// Normalises each channel of each sample by its own statistics. It keeps no running ones.
#[doc = example!(InstanceNorm: "new(6, 1e-5)", F32 [2, 6, 4, 4] => [2, 6, 4, 4])]
#[derive(Clone, Debug, Module)]
#[module(crate = crate)]
pub struct InstanceNorm<B: Backend> {
    /// `[channels]`
    pub weight: Option<Param<B>>,
    /// `[channels]`
    pub bias: Option<Param<B>>,
    channels: usize,
    eps: f64,
}

impl<B: Backend> InstanceNorm<B> {
    /// A layer with no weight or bias, as PyTorch's is by default.
    pub fn new(channels: usize, eps: f64) -> Self {
        Self { weight: None, bias: None, channels, eps }
    }

    /// A layer with a weight and a bias.
    pub fn affine(channels: usize, eps: f64, device: &Device<B>) -> Result<Self> {
        let (weight, bias) = (Some(weight(channels, device)?), bias(channels, device)?);
        Ok(Self { weight, bias, channels, eps })
    }

    /// Takes `[batch, channels, ..]`, with one or more axes after the channels.
    pub fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        let Self { channels, eps, .. } = *self;
        if x.rank() < 3 || x.shape()[1] != channels {
            let message =
                format!("InstanceNorm needs [batch, {channels}, ..], got {:?}", x.shape());
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let (weight, bias) = (value_of(&self.weight)?, value_of(&self.bias)?);
        let dtype = weight.as_ref().unwrap_or(&x).dtype();
        in_dtype(dtype, x, |x| x.group_norm(channels, weight.as_ref(), bias.as_ref(), eps))
    }
}

/// Runs `norm` in the dtype of its `weights`, if that is what `x` widens to.
fn in_dtype<B: Backend>(
    weights: DType,
    x: Tensor<B>,
    norm: impl FnOnce(Tensor<B>) -> Result<Tensor<B>>,
) -> Result<Tensor<B>> {
    let dtype = x.dtype();
    let is_mixed = dtype != weights && dtype.is_float() && dtype.widened() == weights;
    if is_mixed { norm(x.cast(weights)?)?.cast(dtype) } else { norm(x) }
}

fn weight<B: Backend>(len: usize, device: &Device<B>) -> Result<Param<B>> {
    vector("weight", 1.0, len, device)
}

fn bias<B: Backend>(len: usize, device: &Device<B>) -> Result<Option<Param<B>>> {
    vector("bias", 0.0, len, device).map(Some)
}

fn vector<B: Backend>(name: &str, value: f64, len: usize, device: &Device<B>) -> Result<Param<B>> {
    let mut vector = param(name, Init::Constant(value), &[len], device)?;
    vector.of_norm = true;
    Ok(vector)
}
