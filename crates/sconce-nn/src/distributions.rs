//! Probability distributions whose parameters are tensors, as in `torch.distributions`.
//!
//! The parameters of one distribution broadcast together, and a sample has their shape.
//!
//! ```
//! use sconce::nn::distributions::{Categorical, Distribution};
//! use sconce::{Generator, NdArray, prelude::*};
//!
//! let logits = Tensor::<NdArray>::from_array([[0.0f32, f32::NEG_INFINITY]], &Device::default())?;
//! let policy = Categorical::from_logits(logits)?;
//! let action = policy.sample(&mut Generator::seed(0))?;
//! assert_eq!(policy.log_prob(&action)?.to_vec::<f32>()?, [0.0]);
//! # Result::<()>::Ok(())
//! ```

use std::f64::consts::TAU;

use sconce_core::args::IntoTensor;
use sconce_core::{Backend, Error, ErrorKind, Generator, Result, Tensor};

/// What every distribution can do.
pub trait Distribution<B: Backend> {
    /// Draws one value for each element of the parameters.
    fn sample(&self, generator: &mut Generator) -> Result<Tensor<B>>;

    /// The logarithm of the density, or of the probability, at `value`. It has gradients.
    fn log_prob(&self, value: &Tensor<B>) -> Result<Tensor<B>>;
}

/// The normal distribution. A sample has gradients, as PyTorch's `rsample` has.
#[derive(Clone, Debug)]
pub struct Normal<B: Backend>([Tensor<B>; 2]);

impl<B: Backend> Normal<B> {
    /// `std` must be above 0.
    pub fn new(mean: impl IntoTensor<B>, std: impl IntoTensor<B>) -> Result<Self> {
        together(mean.into_tensor()?, positive("std", std)?).map(Self)
    }
}

impl<B: Backend> Distribution<B> for Normal<B> {
    fn sample(&self, generator: &mut Generator) -> Result<Tensor<B>> {
        let [mean, std] = &self.0;
        (mean.randn_like(generator) * std)? + mean
    }

    fn log_prob(&self, value: &Tensor<B>) -> Result<Tensor<B>> {
        let [mean, std] = &self.0;
        ((((value - mean) / std)?.square()? + TAU.ln())? * -0.5)? - std.clone().log()
    }
}

/// The Gumbel distribution. A sample has gradients.
#[derive(Clone, Debug)]
pub struct Gumbel<B: Backend>([Tensor<B>; 2]);

impl<B: Backend> Gumbel<B> {
    /// `scale` must be above 0.
    pub fn new(location: impl IntoTensor<B>, scale: impl IntoTensor<B>) -> Result<Self> {
        together(location.into_tensor()?, positive("scale", scale)?).map(Self)
    }
}

impl<B: Backend> Distribution<B> for Gumbel<B> {
    fn sample(&self, generator: &mut Generator) -> Result<Tensor<B>> {
        let [location, scale] = &self.0;
        let (dtype, device) = (scale.dtype(), scale.device());
        let unit = Tensor::rand(scale.shape(), dtype.widened(), generator, &device)?;
        let noise = unit.maximum(f32::MIN_POSITIVE)?.log()?.neg()?.log()?.cast(dtype);
        location - noise * scale
    }

    fn log_prob(&self, value: &Tensor<B>) -> Result<Tensor<B>> {
        let [location, scale] = &self.0;
        let z = ((location - value) / scale)?;
        (&z - z.clone().exp())? - scale.clone().log()
    }
}

/// The beta distribution. A sample has no gradients.
#[derive(Clone, Debug)]
pub struct Beta<B: Backend>([Tensor<B>; 2]);

impl<B: Backend> Beta<B> {
    /// Both must be above 0. The mean is `alpha / (alpha + beta)`.
    pub fn new(alpha: impl IntoTensor<B>, beta: impl IntoTensor<B>) -> Result<Self> {
        together(positive("alpha", alpha)?, positive("beta", beta)?).map(Self)
    }
}

impl<B: Backend> Distribution<B> for Beta<B> {
    fn sample(&self, generator: &mut Generator) -> Result<Tensor<B>> {
        // A gamma draw of a small shape `a` underflows. Its logarithm is that of a draw of `a + 1`,
        // plus `log(uniform) / a`.
        let mut log_gamma = |shape: &Tensor<B>| {
            let shape = shape.clone().detach().cast(shape.dtype().widened())?;
            let boost = shape.rand_like(generator)?.neg()?.log1p() / &shape;
            (shape + 1)?.rand_gamma(generator)?.log()? + boost
        };
        (log_gamma(&self.0[0])? - log_gamma(&self.0[1]))?.sigmoid()?.cast(self.0[0].dtype())
    }

    fn log_prob(&self, value: &Tensor<B>) -> Result<Tensor<B>> {
        let [alpha, beta] = self.0.clone();
        let density = ((&alpha - 1)?.xlogy(value)? + (&beta - 1)?.xlogy(1.0 - value))?;
        ((density + (&alpha + &beta)?.lgamma())? - alpha.lgamma())? - beta.lgamma()
    }
}

/// Floats that are 1 or 0.
#[derive(Clone, Debug)]
pub struct Bernoulli<B: Backend> {
    logits: Tensor<B>,
}

impl<B: Backend> Bernoulli<B> {
    /// Each is 1 with the chance `sigmoid(logit)`.
    pub fn from_logits(logits: impl IntoTensor<B>) -> Result<Self> {
        Ok(Self { logits: logits.into_tensor()? })
    }

    /// Each is 1 with its chance in `probs`, from 0 to 1.
    pub fn from_probs(probs: impl IntoTensor<B>) -> Result<Self> {
        let probs = probs.into_tensor()?;
        require(probs.clone().ge(0)?.and(probs.clone().le(1)), "probability", "from 0 to 1")?;
        Self::from_logits(probs.logit())
    }
}

impl<B: Backend> Distribution<B> for Bernoulli<B> {
    fn sample(&self, generator: &mut Generator) -> Result<Tensor<B>> {
        self.logits.clone().detach().sigmoid()?.bernoulli(generator)
    }

    fn log_prob(&self, value: &Tensor<B>) -> Result<Tensor<B>> {
        value.clone().ne(0)?.where_cond(&self.logits, -&self.logits)?.log_sigmoid()
    }
}

/// `I64` classes, whose scores are along the last axis. A sample lacks that axis.
#[derive(Clone, Debug)]
pub struct Categorical<B: Backend> {
    log_probs: Tensor<B>,
}

impl<B: Backend> Categorical<B> {
    /// The chances are the softmax of `logits`.
    pub fn from_logits(logits: impl IntoTensor<B>) -> Result<Self> {
        Ok(Self { log_probs: logits.into_tensor()?.log_softmax(-1)? })
    }

    /// The chances are in proportion to `probs`, which must not be negative.
    pub fn from_probs(probs: impl IntoTensor<B>) -> Result<Self> {
        let probs = probs.into_tensor()?;
        require(probs.clone().ge(0), "probability", "at least 0")?;
        // The logarithm of 0 would make every gradient NaN.
        let is_zero = probs.clone().eq(0)?;
        let logs = probs.masked_fill(&is_zero, 1)?.log()?;
        Self::from_logits(logs.masked_fill(is_zero, f64::NEG_INFINITY))
    }
}

impl<B: Backend> Distribution<B> for Categorical<B> {
    fn sample(&self, generator: &mut Generator) -> Result<Tensor<B>> {
        let (shape, chances) = (self.log_probs.shape(), self.log_probs.clone().detach().exp()?);
        let rows = chances.atleast_2d()?.flatten(0, -2)?;
        rows.multinomial(1, generator)?.reshape(&shape[..shape.len() - 1])
    }

    fn log_prob(&self, value: &Tensor<B>) -> Result<Tensor<B>> {
        let classes = &self.log_probs.shape()[self.log_probs.rank() - 1..];
        let places = value.clone().unsqueeze(-1)?;
        let rows = self.log_probs.clone().expand([value.shape(), classes].concat())?;
        rows.gather(-1, places)?.squeeze(-1)
    }
}

/// The two, broadcast to one shape.
fn together<B: Backend>(a: Tensor<B>, b: Tensor<B>) -> Result<[Tensor<B>; 2]> {
    let both = a.clone().eq(&b)?;
    Ok([a.expand(both.shape())?, b.expand(both.shape())?])
}

fn positive<B: Backend>(name: &str, tensor: impl IntoTensor<B>) -> Result<Tensor<B>> {
    let tensor = tensor.into_tensor()?;
    require(tensor.clone().gt(0), name, "above 0").map(|()| tensor)
}

fn require<B: Backend>(holds: Result<Tensor<B>>, name: &str, rule: &str) -> Result<()> {
    if holds?.all(..)?.item()? {
        return Ok(());
    }
    Err(Error::new(ErrorKind::InvalidArgument, format!("each {name} must be {rule}")))
}
