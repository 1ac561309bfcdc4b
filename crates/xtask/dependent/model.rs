//! A library that is generic over the backend, and enables none.

use sconce::AttentionOptions;
use sconce::prelude::*;

/// A transformer block over `[batch, length, 2]`, and the chances of two classes.
pub fn classify<B: Backend>(x: Tensor<B>, weight: &Tensor<B>) -> Result<Tensor<B>> {
    let scale = Tensor::ones([2], x.dtype(), &x.device())?;
    let heads = x.clone().linear(weight, None)?.unsqueeze(1)?;
    let mixed = heads.clone().attention(&heads, &heads, AttentionOptions::default().causal(true))?;
    let x = (x + mixed.squeeze(1))?.layer_norm(&scale, None, 1e-5)?;
    let x = (x.clone().linear(weight, None)?.gelu()? + x)?;
    x.mean([0, 1])?.softmax(-1)
}
