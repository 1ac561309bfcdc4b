//! The arguments of the fused ops that hold views.

use sconce_cpu::neural::RowFunction;

use super::{Backend, View};
use crate::Result;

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
    /// For the suite: attention with no mask, at a scale of 1.
    #[doc(hidden)]
    pub fn new([queries, keys, values]: [View<'a, B>; 3]) -> Self {
        Self { queries, keys, values, mask: None, causal: false, scale: 1.0 }
    }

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

/// A function of a whole row. A weight or a bias has rank 1 and the row's length.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum RowOp<'a, B: Backend> {
    Softmax,
    LogSoftmax,
    LayerNorm { weight: View<'a, B>, bias: Option<View<'a, B>>, eps: f64 },
    RmsNorm { weight: View<'a, B>, eps: f64 },
}

impl<'a, B: Backend> RowOp<'a, B> {
    /// The op as the host kernel takes it.
    #[doc(hidden)]
    pub fn on_host(self) -> Result<RowFunction<'a>> {
        let norm = |center, weight: View<'a, B>, bias: Option<View<'a, B>>, eps| {
            let (weight, bias) = (weight.on_host()?, bias.map(View::on_host).transpose()?);
            Ok(RowFunction::Norm { center, weight, bias, eps })
        };
        match self {
            Self::Softmax => Ok(RowFunction::Softmax { log: false }),
            Self::LogSoftmax => Ok(RowFunction::Softmax { log: true }),
            Self::LayerNorm { weight, bias, eps } => norm(true, weight, bias, eps),
            Self::RmsNorm { weight, eps } => norm(false, weight, None, eps),
        }
    }

    /// The same op for a wrapped backend. See [`View::project`].
    pub fn project<C: Backend>(
        self,
        inner: impl Fn(&'a B::Storage) -> Result<&'a C::Storage> + Copy,
    ) -> Result<RowOp<'a, C>> {
        Ok(match self {
            Self::Softmax => RowOp::Softmax,
            Self::LogSoftmax => RowOp::LogSoftmax,
            Self::LayerNorm { weight, bias, eps } => RowOp::LayerNorm {
                weight: weight.project(inner)?,
                bias: bias.map(|bias| bias.project(inner)).transpose()?,
                eps,
            },
            Self::RmsNorm { weight, eps } => RowOp::RmsNorm { weight: weight.project(inner)?, eps },
        })
    }
}
