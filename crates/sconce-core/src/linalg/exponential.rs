//! The matrix exponential, composed from products.

use crate::error::op;
use crate::{Backend, DType, Result, Tensor};

/// # The matrix exponential
impl<B: Backend> Tensor<B> {
    /// The exponential of each square matrix. One with an element that is not finite gives NaN.
    #[doc = example!(x = [[0.0, 3.0], [0.0, 0.0]] => x.matrix_exp()?.to_vec::<f64>()?, [1.0, 3.0, 0.0, 1.0])]
    #[doc(alias("expm"))]
    pub fn matrix_exp(self) -> Result<Self> {
        op("matrix_exp", || {
            let (dtype, [size, _]) = (self.dtype, self.matrices(true)?);
            if self.numel() == 0 {
                return Ok(self.unchanged());
            }
            // Each matrix is halved until its norm is at most 1, and its result is squared as often.
            let a = self.widen()?;
            let norms = a.clone().detach().abs()?.sum_keepdim(-1)?.max_keepdim(-2)?;
            let is_finite = norms.clone().is_finite()?;
            let halvings = is_finite.clone().where_cond(norms, 1)?.clamp_min(1)?.log2()?.ceil()?;
            let factors = is_finite.where_cond(halvings.clone().neg()?.exp2(), f64::NAN)?;
            let mut y = series((a * factors)?, size)?;
            let count = |halvings: Result<Self>| halvings?.cast(DType::I64)?.item::<i64>();
            let (fewest, most) =
                (count(halvings.clone().min(..))?, count(halvings.clone().max(..))?);
            for done in 0..most {
                let square = y.clone().matmul(&y)?;
                y = if done < fewest {
                    square
                } else {
                    halvings.clone().gt(done)?.where_cond(square, y)?
                };
            }
            y.cast(dtype)
        })
    }
}

/// Taylor's series, as a polynomial in `a⁴`. At a norm of 1, what it leaves out is below the dtype's rounding.
fn series<B: Backend>(a: Tensor<B>, size: usize) -> Result<Tensor<B>> {
    let (groups, identity) =
        (if a.dtype == DType::F64 { 5 } else { 3 }, Tensor::eye(size, a.dtype, &a.device())?);
    let square = a.clone().matmul(&a)?;
    let (cube, fourth) = (square.clone().matmul(&a)?, square.clone().matmul(&square)?);
    let group = |number: u32| {
        let factor = |power: u32| (1..=4 * number + power).map(f64::from).product::<f64>().recip();
        (((&cube * factor(3))? + &square * factor(2))? + &a * factor(1))? + &identity * factor(0)
    };
    (0..groups - 1)
        .rev()
        .try_fold(group(groups - 1)?, |sum, number| sum.matmul(&fourth)? + group(number))
}
