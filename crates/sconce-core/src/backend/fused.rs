//! The arguments of the fused ops that have many.

use super::{Backend, View};
use crate::Result;

/// How a convolution's window slides. A pair is `[height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Convolution {
    /// How far apart the windows are.
    pub stride: [usize; 2],
    /// How many zeros are added at both ends.
    pub padding: [usize; 2],
    /// How far apart the elements of a window are.
    pub dilation: [usize; 2],
    /// Into how many separate groups the channels fall.
    pub groups: usize,
    /// How many windows there are.
    pub output: [usize; 2],
}

/// The operands of [`Tensor::attention`](crate::Tensor::attention), which gives the rules.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Attention<'a, B: Backend> {
    /// `[batch, heads, queries, width]`
    pub queries: View<'a, B>,
    /// `[batch, key heads, keys, width]`
    pub keys: View<'a, B>,
    /// `[batch, key heads, keys, value width]`
    pub values: View<'a, B>,
    /// `[batch, heads, queries, keys]`, of `Bool` or of the queries' dtype.
    pub mask: Option<View<'a, B>>,
    /// Whether later keys are hidden. The last query lines up with the last key.
    pub causal: bool,
    /// What the scores are multiplied by.
    pub scale: f64,
}

impl<'a, B: Backend> Attention<'a, B> {
    /// The same operands for a wrapped backend. See [`View::project`].
    pub fn project<C: Backend>(
        self,
        inner: impl Fn(&'a B::Storage) -> Result<&'a C::Storage> + Copy,
    ) -> Result<Attention<'a, C>> {
        Ok(Attention {
            queries: self.queries.project(inner)?,
            keys: self.keys.project(inner)?,
            values: self.values.project(inner)?,
            mask: self.mask.map(|mask| mask.project(inner)).transpose()?,
            causal: self.causal,
            scale: self.scale,
        })
    }
}
