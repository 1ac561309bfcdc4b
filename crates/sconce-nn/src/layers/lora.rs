//! Low-rank adaptation.

use sconce_core::{Backend, DType, Error, ErrorKind, Generator, Result, Tensor};

use crate::check::in_range;
use crate::{Dropout, Init, Linear, Module, Param};

/// A frozen [`Linear`], quantised or not, plus a product of two thin matrices that is trained in its place.
///
/// The layer's tensors keep their names, beside `lora_A.weight` and `lora_B.weight`, as in PEFT.
///
/// ```
/// use sconce::nn::{Linear, Lora, Module};
/// use sconce::{Generator, NdArray, prelude::*};
///
/// let base = Linear::new(64, 64, &Device::<NdArray>::default())?;
/// let layer = Lora::new(base, 4, 8.0, &mut Generator::seed(0))?;
/// assert_eq!(layer.adapter.parameters()[0].1.shape(), [4, 64]);
/// let merged: Linear<_> = layer.merged()?;
/// # Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, Module)]
#[module(crate = crate)]
#[non_exhaustive]
pub struct Lora<B: Backend> {
    /// The layer that is adapted.
    #[module(flatten)]
    pub base: Linear<B>,
    /// What is trained. Save this alone, to keep only that.
    #[module(flatten)]
    pub adapter: LoraAdapter<B>,
}

/// The trained part of a [`Lora`].
#[derive(Clone, Debug, Module)]
#[module(crate = crate)]
pub struct LoraAdapter<B: Backend> {
    #[module(rename = "lora_A")]
    down: Linear<B>,
    #[module(rename = "lora_B")]
    up: Linear<B>,
    dropout: Dropout,
    scale: f64,
}

impl<B: Backend> Lora<B> {
    /// Freezes `base`, and adds an adapter of `rank` whose result is scaled by `alpha / rank`. The adapter is
    /// `F32` (or `F64` beside that), asks for gradients, and starts by adding nothing.
    pub fn new(
        base: Linear<B>,
        rank: usize,
        alpha: f64,
        generator: &mut Generator,
    ) -> Result<Self> {
        let (shape, device, dtype) =
            (base.weight.shape(), base.weight.device(), base.weight.dtype().widened());
        let (&[outputs, inputs], 1..) = (&shape[..], rank) else {
            let message =
                format!("Lora: needs a matrix and a rank above 0, got {shape:?} and {rank}");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        };
        let scale = in_range("LoRA's alpha", alpha, 0.0..=f64::MAX)? / rank as f64;
        let (down, mut up) = (
            Linear::new(inputs, rank, &device)?.without_bias(),
            Linear::new(rank, outputs, &device)?.without_bias(),
        );
        up.weight = Param::new(Tensor::zeros([outputs, rank], DType::F32, &device)?, "weight")
            .with_init(Init::Constant(0.0));
        let adapter = LoraAdapter { down, up, dropout: Dropout::new(0.0)?, scale };
        adapter.to_dtype(dtype)?;
        adapter.down.initialize(generator)?;
        adapter.requires_grad(true)?;
        base.requires_grad(false).map(|()| Self { base, adapter })
    }

    /// Drops the adapter's inputs with the chance `p`, after [`Module::train`].
    pub fn dropout(mut self, p: f64) -> Result<Self> {
        self.adapter.dropout = Dropout::new(p)?;
        Ok(self)
    }

    /// Turns `[.., inputs]` into `[.., outputs]`.
    pub fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        let LoraAdapter { down, up, dropout, scale } = &self.adapter;
        let y = self.base.forward(x.clone())?;
        let thin = x.cast(down.weight.dtype())?.apply(dropout)?.apply(down)?;
        (thin * *scale)?.apply(up)?.cast(y.dtype())? + y
    }

    /// A new layer whose weight includes the adapter. A quantised weight becomes `F32`.
    pub fn merged(&self) -> Result<Linear<B>> {
        let (LoraAdapter { down, up, scale, .. }, mut merged) =
            (&self.adapter, self.base.deep_copy()?);
        let (weight, change) =
            (self.base.weight.get()?, (up.weight.get()?.matmul(&down.weight)? * *scale)?);
        let dtype = weight.dtype();
        merged.weight =
            Param::new((weight.cast(change.dtype())? + change)?.cast(dtype)?.detach(), "weight");
        Ok(merged)
    }
}
