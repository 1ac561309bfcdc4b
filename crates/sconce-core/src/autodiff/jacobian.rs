//! Whole matrices of derivatives.

use super::{GradOptions, enable_grad};
use crate::args::IntoTensor;
use crate::error::op;
use crate::{Backend, Result, Tensor};

/// # Jacobians and Hessians
impl<B: Backend> Tensor<B> {
    /// The derivative of each element of this tensor by each of `x`, in this shape followed by that of `x`.
    ///
    /// It takes one backward pass for each element of this tensor, and keeps the graph. With
    /// [`create_graph`](GradOptions::create_graph), the result can be differentiated.
    ///
    /// ```
    /// # use sconce::{GradOptions, NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::from_array([1.0f32, 2.0], &Device::default())?.requires_grad()?;
    /// let jacobian = x.clone().square()?.jacobian(&x, GradOptions::default())?;
    /// assert_eq!(jacobian.to_vec::<f32>()?, [2.0, 0.0, 0.0, 4.0]);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn jacobian(&self, x: impl IntoTensor<B>, options: GradOptions) -> Result<Self> {
        let x = x.into_tensor()?;
        op("jacobian", || {
            let (shape, options) = ([self.shape(), x.shape()].concat(), options.retain_graph(true));
            if self.numel() == 0 {
                return Self::zeros(shape, x.dtype, &x.device());
            }
            enable_grad(|| {
                let flat = self.clone().flatten(0, -1)?;
                let row =
                    |at: usize| Ok(flat.clone().select(0, at)?.gradients([&x], options)?.remove(0));
                Self::stack((0..self.numel()).map(row), 0)?.reshape(shape)
            })
        })
    }

    /// The second derivatives of this loss, which has one element, in the shape of `x` twice. It is the
    /// [`jacobian`](Self::jacobian) of the gradient.
    ///
    /// ```
    /// # use sconce::{GradOptions, NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::from_array([1.0f32, 2.0], &Device::default())?.requires_grad()?;
    /// let hessian = x.clone().prod(..)?.hessian(&x, GradOptions::default())?;
    /// assert_eq!(hessian.to_vec::<f32>()?, [0.0, 1.0, 1.0, 0.0]);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn hessian(&self, x: impl IntoTensor<B>, options: GradOptions) -> Result<Self> {
        let x = x.into_tensor()?;
        op("hessian", || {
            let gradient =
                self.gradients([&x], GradOptions::default().create_graph(true))?.remove(0);
            if gradient.is_tracked() {
                return gradient.jacobian(&x, options);
            }
            Self::zeros(x.shape().repeat(2), x.dtype, &x.device())
        })
    }
}
