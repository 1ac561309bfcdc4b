//! Complex numbers, as floats with a last axis of 2: the real part, and the imaginary one.

use crate::args::IntoTensor;
use crate::domain::Domain;
use crate::error::{ensure, op};
use crate::{Backend, Result, Tensor};

/// # Complex numbers
impl<B: Backend> Tensor<B> {
    /// The complex numbers that have these magnitudes and `angle`, in a new last axis. The two broadcast.
    #[doc = example!(x = [2.0], angle = [0.0] => x.polar(angle)?.to_vec::<f64>()?, [2.0, 0.0])]
    pub fn polar(self, angle: impl IntoTensor<B>) -> Result<Self> {
        let angle = angle.into_tensor()?;
        op("polar", || {
            self.check_same_kind(&angle)?;
            let (dtype, radius, angle) = (self.dtype, self.widen()?, angle.widen()?);
            Self::stack([angle.clone().cos()? * &radius, angle.sin()? * radius], -1)?.cast(dtype)
        })
    }

    /// The conjugates of complex numbers, which are a last axis of 2.
    #[doc = example!(x = [1.0, 2.0] => x.conj()?.to_vec::<f64>()?, [1.0, -2.0])]
    pub fn conj(self) -> Result<Self> {
        op("conj", || {
            self.complex_rank()?;
            let signs = self.vector_beside(vec![1f32, -1.0])?.cast(self.dtype)?;
            self.mul(signs)
        })
    }

    /// The products of complex numbers, which are a last axis of 2. The other axes broadcast.
    #[doc = example!(x = [0.0, 1.0] => x.clone().complex_mul(x)?.to_vec::<f64>()?, [-1.0, 0.0])]
    pub fn complex_mul(self, other: impl IntoTensor<B>) -> Result<Self> {
        let other = other.into_tensor()?;
        op("complex_mul", || {
            let dtype = self.dtype;
            self.check_same_kind(&other)?;
            let parts = |x: Self| x.complex_rank().and_then(|_| x.widen()?.unbind(-1));
            let (a, b) = (parts(self)?, parts(other)?);
            let real = (&a[0] * &b[0])? - &a[1] * &b[1];
            Self::stack([real, (&a[0] * &b[1])? + &a[1] * &b[0]], -1)?.cast(dtype)
        })
    }

    /// Checks that these are complex numbers, and gives their rank without the last axis.
    pub(super) fn complex_rank(&self) -> Result<usize> {
        Domain::Floats.check(self.dtype)?;
        let shape = self.shape();
        ensure!(
            shape.last() == Some(&2),
            Shape,
            "complex numbers need a last axis of 2, got {shape:?}"
        );
        Ok(shape.len() - 1)
    }
}
