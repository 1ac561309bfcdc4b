//! Limiting the size of a step.

use std::collections::HashSet;

use sconce_core::{Backend, Gradients, Result, Tensor};

use crate::Param;
use crate::check::in_range;

/// Scales the gradients of `parameters` alike, so that their joint Euclidean norm is at most `max`,
/// and gives the norm that they had. If that is not finite they are left alone: skip the step.
pub fn clip_grad_norm<B: Backend, N>(
    parameters: &[(N, Param<B>)],
    gradients: &mut Gradients<B>,
    max: f64,
) -> Result<f64> {
    in_range("the greatest norm", max, 0.0..)?;
    let mut seen = HashSet::new();
    let distinct = parameters.iter().filter(|(_, param)| seen.insert(param.id()));
    let values = distinct.map(|(_, param)| param.slot.leaf()).collect::<Result<Vec<_>>>()?;
    let squares = values.iter().filter_map(|value| gradients.get(value)).map(sum_of_squares);
    let norm = squares.sum::<Result<f64>>()?.abs().sqrt();
    // As in PyTorch, a little less than would just fit.
    let scale = max / (norm + 1e-6);
    for value in values.iter().filter(|_| norm.is_finite() && scale < 1.0) {
        gradients.get_mut(value).into_iter().try_for_each(|gradient| gradient.mul_assign(scale))?;
    }
    Ok(norm)
}

fn sum_of_squares<B: Backend>(x: &Tensor<B>) -> Result<f64> {
    let total = x.clone().cast(x.dtype().widened())?.square()?.sum(..)?;
    total.item::<f32>().map(f64::from).or_else(|_| total.item())
}
