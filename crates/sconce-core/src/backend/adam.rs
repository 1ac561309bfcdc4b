//! Adam's update, which a backend may fuse. As separate ops it takes a dozen passes over memory.

use super::Backend;
use crate::{Result, Tensor, memory, no_grad};

/// The numbers of one update by Adam, with its corrections for bias folded in:
///
/// ```text
/// mean = betas[0] * mean + (1 - betas[0]) * gradient
/// square = betas[1] * square + (1 - betas[1]) * gradient²
/// value = shrink * value - rate * mean / (sqrt(square) + eps)
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct AdamStep {
    pub betas: [f64; 2],
    pub rate: f64,
    pub eps: f64,
    pub shrink: f64,
}

/// For `sconce-nn` alone.
#[doc(hidden)]
impl AdamStep {
    /// The step of a parameter's `update`th update, counted from 1.
    pub fn new(update: u64, betas: [f64; 2], rate: f64, eps: f64, shrink: f64) -> Self {
        let [first, second] = betas.map(|beta| 1.0 - beta.powf(update as f64));
        Self { betas, rate: rate * second.sqrt() / first, eps: eps * second.sqrt(), shrink }
    }

    /// `state` is the value, the mean and the square.
    pub fn apply<B: Backend>(self, state: [&mut Tensor<B>; 3], gradient: Tensor<B>) -> Result<()> {
        let [value, mean, square] = state;
        no_grad(|| {
            for part in [&*value, mean, square] {
                gradient.check_parameter("state", part, gradient.shape())?;
            }
            if gradient.numel() == 0 || self.fused([value, mean, square], &gradient)? {
                return Ok(());
            }
            let [first, second] = self.betas;
            mean.mul_assign(first)?;
            mean.add_assign(&gradient * (1.0 - first))?;
            square.mul_assign(second)?;
            square.add_assign(gradient.square()? * (1.0 - second))?;
            let change = ((&*mean / (square.clone().sqrt()? + self.eps))? * self.rate)?;
            value.mul_assign(self.shrink)?;
            value.sub_assign(change)
        })
    }

    fn fused<B: Backend>(
        self,
        mut state: [&mut Tensor<B>; 3],
        gradient: &Tensor<B>,
    ) -> Result<bool> {
        state.iter_mut().try_for_each(|part| part.make_writable("adam"))?;
        if !state.iter().all(|part| part.layout.is_contiguous()) {
            return Ok(false);
        }
        let (elements, gradient_elements) =
            (state.each_ref().map(|part| part.layout.as_flat()), gradient.layout.merged());
        let [value, mean, square] = state;
        let state = [
            value.view_mut(&elements[0])?,
            mean.view_mut(&elements[1])?,
            square.view_mut(&elements[2])?,
        ];
        let gradient = gradient.view(&gradient_elements)?;
        memory::isolated(|| B::adam(self, state, gradient))
    }
}
