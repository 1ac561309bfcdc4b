//! Rotary position embeddings.

use crate::args::IntoTensor;
use crate::autodiff::{Call, recorder};
use crate::domain::Domain;
use crate::error::{ensure, error, op};
use crate::layout::Layout;
use crate::structured::{Spec, shortcut};
use crate::{Backend, Result, Tensor};

/// Which two elements of a row turn together.
#[derive(Clone, Copy)]
pub(crate) enum Pairing {
    Halves,
    Neighbours,
}

impl Pairing {
    /// The first or the second element of each pair.
    fn member(self, layout: &Layout, which: usize) -> Layout {
        let last = layout.rank() - 1;
        let half = layout.shape()[last] / 2;
        match self {
            Self::Halves => layout.clone().narrowed(last, which * half, half),
            Self::Neighbours => layout.clone().stepped(last, which, half, 2),
        }
    }

    pub(crate) fn members<B: Backend>(self, x: &Tensor<B>) -> Result<[Tensor<B>; 2]> {
        let member = |which| x.clone().map_layout(|layout| Ok(self.member(&layout, which)));
        Ok([member(0)?, member(1)?])
    }
}

/// # Rotary positions
impl<B: Backend> Tensor<B> {
    /// Rotates `[.., length, width]` by the angles whose `cos` and `sin` are `[length, width / 2]`.
    /// Each element of a row's first half turns with the one at its place in the second.
    #[doc = example!(
        x = [[1.0, 2.0, 3.0, 4.0]], cos = [[0.0; 2]], sin = [[1.0; 2]] =>
        x.rope(cos, sin)?.to_vec::<f64>()?, [-3.0, -4.0, 1.0, 2.0]
    )]
    pub fn rope(self, cos: impl IntoTensor<B>, sin: impl IntoTensor<B>) -> Result<Self> {
        let (cos, sin) = (cos.into_tensor()?, sin.into_tensor()?);
        op("rope", || self.rotate(cos, sin, Pairing::Halves))
    }

    /// As [`rope`](Self::rope), but each element at an even position turns with the next.
    #[doc = example!(
        x = [[1.0, 2.0, 3.0, 4.0]], cos = [[0.0; 2]], sin = [[1.0; 2]] =>
        x.rope_interleaved(cos, sin)?.to_vec::<f64>()?, [-2.0, 1.0, -4.0, 3.0]
    )]
    pub fn rope_interleaved(
        self,
        cos: impl IntoTensor<B>,
        sin: impl IntoTensor<B>,
    ) -> Result<Self> {
        let (cos, sin) = (cos.into_tensor()?, sin.into_tensor()?);
        op("rope_interleaved", || self.rotate(cos, sin, Pairing::Neighbours))
    }

    pub(crate) fn rotate(self, cos: Self, sin: Self, pairing: Pairing) -> Result<Self> {
        let (dtype, shape) = (self.dtype, self.shape());
        Domain::Floats.check(dtype)?;
        let &[.., length, width] = shape else {
            return Err(error!(Shape, "needs [.., length, width], got {shape:?}"));
        };
        ensure!(width.is_multiple_of(2), Shape, "the width must be even, got the shape {shape:?}");
        let half = width / 2;
        self.check_parameter("cos table", &cos, &[length, half])?;
        self.check_parameter("sin table", &sin, &[length, half])?;

        if let Some(record) = recorder([&self, &cos, &sin]) {
            return record(Call::Rope([self, cos, sin], pairing));
        }
        let (x, cos, sin) = (self.widen()?, cos.widen()?, sin.widen()?);
        let inputs = [&x, &cos, &sin];
        if shortcut::suits_singles(&inputs)
            && inputs.iter().all(|it| it.layout.strides().ends_with(&[1]))
        {
            let neighbours = matches!(pairing, Pairing::Neighbours);
            let [turned] =
                shortcut::run("rope", x.storage.device(), &inputs, [Spec::of(&x)], &|call| {
                    let inputs = [call.input(0)?, call.input(1)?, call.input(2)?];
                    sconce_cpu::neural::rope(inputs, neighbours, call.output()?.typed()?)
                })?;
            return turned.cast(dtype);
        }
        let [a, b] = pairing.members(&x)?;
        let mut turned = x.zeros_like()?;
        turned.write_region(pairing.member(&turned.layout, 0), &((&a * &cos)? - &b * &sin)?)?;
        turned.write_region(pairing.member(&turned.layout, 1), &((b * cos)? + a * sin)?)?;
        turned.cast(dtype)
    }
}
