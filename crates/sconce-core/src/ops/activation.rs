//! Activation functions that take an argument.

use crate::args::{Arg, Integer, IntoTensor, resolve_axis};
use crate::backend::{BinaryOp, Side};
use crate::domain::Domain;
use crate::error::{ensure, op};
use crate::{Backend, Result, Tensor};

/// # Activations with parameters
impl<B: Backend> Tensor<B> {
    /// `x` above 0, and else `slope * x`.
    #[doc = example!(x = [-2.0, 3.0] => x.leaky_relu(0.25)?.to_vec::<f64>()?, [-0.5, 3.0])]
    pub fn leaky_relu(mut self, slope: f64) -> Result<Self> {
        self.binary("leaky_relu", BinaryOp::LeakyRelu, Side::Left, Arg::Number(slope.into()))
    }

    /// `x` above 0, and else `alpha * (eˣ - 1)`.
    #[doc = example!(x = [-1.0] => format!("{:.4}", x.elu(1.0)?), "[-0.6321]")]
    pub fn elu(mut self, alpha: f64) -> Result<Self> {
        self.binary("elu", BinaryOp::Elu, Side::Left, Arg::Number(alpha.into()))
    }

    /// [`leaky_relu`](Self::leaky_relu) with slopes that are learned: one in all, or a vector with one
    /// for each position of axis 1.
    #[doc = example!(
        x = [[-2.0, -2.0]], slopes = [0.5, 0.25] => x.prelu(slopes)?.to_vec::<f64>()?, [-1.0, -0.5]
    )]
    pub fn prelu(mut self, weight: impl IntoTensor<B>) -> Result<Self> {
        let weight = weight.into_tensor()?;
        op("prelu", || {
            let slopes = if weight.rank() <= 1 && weight.numel() == 1 {
                weight.reshape(())?
            } else {
                self.check_parameter("weight", &weight, &[*self.shape().get(1).unwrap_or(&1)])?;
                (2..self.rank()).try_fold(weight, |column, _| column.unsqueeze(-1))?
            };
            self.binary("prelu", BinaryOp::LeakyRelu, Side::Left, Arg::Tensor(slopes))
        })
    }

    /// The first half of `axis` times the sigmoid of the second.
    #[doc = example!(x = [3.0, 0.0] => x.glu(0)?.to_vec::<f64>()?, [1.5])]
    pub fn glu(self, axis: impl Integer) -> Result<Self> {
        op("glu", || {
            let (axis, dtype) = (resolve_axis(axis, self.rank())?, self.dtype);
            Domain::Floats.check(dtype)?;
            let len = self.shape()[axis];
            ensure!(
                len.is_multiple_of(2),
                Shape,
                "axis {axis} must have an even length, got {len}"
            );
            let [values, gates] = self.widen()?.chunks(axis)?;
            gates.sigmoid()?.mul(values)?.cast(dtype)
        })
    }
}
