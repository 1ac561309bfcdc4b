//! A rule of the user's own.

use sconce_core::{Backend, Result, Tensor};

/// How a parameter changes, given its gradient. [`Optimizer::with_rule`](crate::Optimizer::with_rule) takes one,
/// and then keeps and saves its state as it does that of the built-in rules.
///
/// ```
/// use sconce::nn::{Linear, Module, Optimizer, Update, UpdateRule};
/// use sconce::{NdArray, prelude::*};
///
/// struct Adagrad;
///
/// impl<B: Backend> UpdateRule<B> for Adagrad {
///     fn name(&self) -> &str {
///         "adagrad"
///     }
///
///     fn state_names(&self) -> &[&str] {
///         &["sum"]
///     }
///
///     fn update(&self, Update { value, gradient, state, rate, .. }: Update<'_, B>) -> Result<()> {
///         state[0].add_assign(gradient.clone().square())?;
///         value.sub_assign((gradient * rate)? / (state[0].clone().sqrt()? + 1e-10))
///     }
/// }
///
/// let layer = Linear::new(2, 2, &Device::<NdArray>::default())?;
/// let optimizer = Optimizer::with_rule(layer.parameters(), Adagrad, 0.01)?;
/// # Result::<()>::Ok(())
/// ```
pub trait UpdateRule<B: Backend>: Send + Sync + 'static {
    /// What a training file calls it. A file with another name is refused.
    fn name(&self) -> &str;

    /// The tensors that it keeps for each parameter. They differ from each other, and from `step` and `master`.
    fn state_names(&self) -> &[&str];

    /// Changes one parameter. Nothing is recorded for gradients.
    fn update(&self, update: Update<'_, B>) -> Result<()>;
}

/// What an [`UpdateRule`] works on. The tensors are on one device, and are all `F32` or all `F64`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Update<'a, B: Backend> {
    /// The parameter, or the `F32` form of one in half precision.
    pub value: &'a mut Tensor<B>,
    /// Its gradient.
    pub gradient: Tensor<B>,
    /// One for each of the rule's names. Each starts as zeros like the parameter, and may be given any shape.
    pub state: &'a mut [Tensor<B>],
    /// The learning rate.
    pub rate: f64,
    /// How many gradients this parameter has had, with this one.
    pub step: u64,
}
