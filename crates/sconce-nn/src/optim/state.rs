//! What an optimiser keeps from one step to the next.

use sconce_core::{Backend, Tensor};

/// What an algorithm remembers of one parameter.
#[derive(Debug, Default)]
pub(super) struct State<B: Backend> {
    /// How many gradients it has had.
    pub(super) updates: u64,
    /// In the widened form of its dtype. There are none before the first update.
    pub(super) moments: Vec<Tensor<B>>,
    /// The `F32` value that a parameter in half precision is rounded from.
    pub(super) master: Option<Tensor<B>>,
}
