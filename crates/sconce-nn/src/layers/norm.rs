//! Normalisation. A new layer's weights are ones, and its biases zeros.

use sconce_core::{Backend, Device, Error, ErrorKind, Result, Tensor};

use super::params::{constant, param, value_of};
use crate::check::in_range;
use crate::{Buffer, Init, Mode, Module, Param};

/// [`Tensor::layer_norm`] with its weight and bias.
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
        x.layer_norm(self.weight.get(), value_of(&self.bias)?.as_ref(), self.eps)
    }
}

/// [`Tensor::rms_norm`] with its weight.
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
        x.rms_norm(self.weight.get(), self.eps)
    }
}

/// [`Tensor::batch_norm`] over `[batch, channels, ..]`, with running statistics in buffers.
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
        Ok(Self {
            weight: weight(channels, device)?,
            bias: bias(channels, device)?,
            running_mean: Buffer::new(constant(0.0, &[channels], device)?, "running_mean"),
            running_var: Buffer::new(constant(1.0, &[channels], device)?, "running_var"),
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
        let (mean, var) = (self.running_mean.get(), self.running_var.get());
        x.batch_norm(mean, var, self.weight.get(), value_of(&self.bias)?.as_ref(), self.eps)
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
        let unbiased = (var.detach() * (count as f64 / (count - 1) as f64))?;
        for (running, batch) in [(&self.running_mean, mean), (&self.running_var, unbiased)] {
            running.update(|running| {
                let step = ((batch - widen(running.clone()))? * momentum)?;
                running.add_assign(step.cast(dtype))
            })?;
        }
        self.num_batches_tracked.update(|batches| batches.add_assign(1))?;
        Ok(y)
    }
}

fn weight<B: Backend>(len: usize, device: &Device<B>) -> Result<Param<B>> {
    param("weight", Init::Constant(1.0), &[len], device)
}

fn bias<B: Backend>(len: usize, device: &Device<B>) -> Result<Option<Param<B>>> {
    param("bias", Init::Constant(0.0), &[len], device).map(Some)
}
