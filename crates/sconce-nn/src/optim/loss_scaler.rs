//! Keeping small gradients from vanishing in `F16`.

use sconce_core::{Backend, Gradients, Result, Tensor};

use crate::check::in_range;

/// The largest scale, at which a loss in `F32` is still far from overflow.
const LARGEST: f64 = (1u64 << 60) as f64;

/// Multiplies a loss, and divides its gradients, by a scale that it adjusts as PyTorch's `GradScaler` does.
///
/// ```
/// use sconce::nn::LossScaler;
/// use sconce::{NdArray, prelude::*};
///
/// let x = Tensor::<NdArray>::ones([1], DType::F16, &Device::default())?.requires_grad()?;
/// let mut scaler = LossScaler::default();
/// let loss = (x.clone().cast(DType::F32)? * 1e-9)?;
/// let mut gradients = scaler.scaled(loss)?.backward()?;
/// if scaler.unscale(&mut gradients)? {
///     // Clip the gradients and take the step here.
/// }
/// assert!(gradients.get(&x).unwrap().item::<f32>()? > 0.0);
/// # Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct LossScaler {
    scale: f64,
    growth_interval: u64,
    /// How many sets of gradients in a row have been finite, since the scale last changed.
    good_steps: u64,
}

/// It starts at 2¹⁶, and grows after 2,000 steps.
impl Default for LossScaler {
    fn default() -> Self {
        Self { scale: 65536.0, growth_interval: 2000, good_steps: 0 }
    }
}

impl LossScaler {
    /// Starts at `scale`, which doubles after `growth_interval` steps in a row with finite gradients. It stays
    /// between 2⁻⁶⁰ and 2⁶⁰.
    pub fn new(scale: f64, growth_interval: u64) -> Result<Self> {
        Ok(Self {
            scale: in_range("the loss scale", scale, LARGEST.recip()..=LARGEST)?,
            growth_interval,
            good_steps: 0,
        })
    }

    /// The present scale.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// `loss` times the scale, in at least `F32`.
    pub fn scaled<B: Backend>(&self, loss: Tensor<B>) -> Result<Tensor<B>> {
        let wide = loss.dtype().widened();
        loss.cast(wide)? * self.scale
    }

    /// Divides all `gradients` by the scale, as at least `F32`, and says whether they are finite. If not, the
    /// scale is halved, and the step must be skipped. Call it once for each step.
    pub fn unscale<B: Backend>(&mut self, gradients: &mut Gradients<B>) -> Result<bool> {
        let mut are_finite = true;
        for gradient in gradients.values_mut() {
            *gradient = gradient.clone().cast(gradient.dtype().widened())?;
            gradient.div_assign(self.scale)?;
            are_finite = are_finite && gradient.clone().is_finite()?.all(..)?.item()?;
        }
        self.good_steps = self.good_steps.saturating_add(1);
        if !are_finite || self.good_steps >= self.growth_interval {
            let scale = self.scale * if are_finite { 2.0 } else { 0.5 };
            (self.scale, self.good_steps) = (scale.clamp(LARGEST.recip(), LARGEST), 0);
        }
        Ok(are_finite)
    }

    pub(super) fn saved(&self) -> String {
        format!("{} {}", self.scale, self.good_steps)
    }

    pub(super) fn restored(&self, text: &str) -> Result<Self, String> {
        let parse = |(scale, steps): (&str, &str)| {
            Some(Self {
                good_steps: steps.parse().ok()?,
                ..Self::new(scale.parse().ok()?, self.growth_interval).ok()?
            })
        };
        text.split_once(' ').and_then(parse).ok_or(format!("has the damaged loss scale {text:?}"))
    }
}
