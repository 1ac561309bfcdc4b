//! Products of vectors and matrices that are composed from others.

use crate::args::{Integer, IntoTensor, resolve_axis};
use crate::domain::Domain;
use crate::error::{ensure, op};
use crate::layout::{Dims, broadcast_shapes};
use crate::{Backend, Result, Scalar, Tensor};

/// # Other products
impl<B: Backend> Tensor<B> {
    /// The matrix of each element of this vector times each of `other`.
    #[doc = example!(x = [1, 2], y = [3, 4] => x.outer(y)?.to_vec::<i32>()?, [3, 4, 6, 8])]
    pub fn outer(self, other: impl IntoTensor<B>) -> Result<Self> {
        let other = other.into_tensor()?;
        op("outer", || {
            let (ours, theirs) = (self.shape(), other.shape());
            ensure!(
                [ours.len(), theirs.len()] == [1, 1],
                Shape,
                "needs two vectors, got {ours:?} and {theirs:?}"
            );
            self.unsqueeze(1)?.mul(other)
        })
    }

    /// The cross product of vectors along `axis`, which has length 3. The other axes broadcast.
    #[doc = example!(x = [1, 0, 0], y = [0, 1, 0] => x.cross(y, 0)?.to_vec::<i32>()?, [0, 0, 1])]
    pub fn cross(self, other: impl IntoTensor<B>, axis: impl Integer) -> Result<Self> {
        let other = other.into_tensor()?;
        op("cross", || {
            self.check_same_kind(&other)?;
            let (dtype, rank) = (self.dtype, self.rank().max(other.rank()));
            Domain::Numbers.check(dtype)?;
            let axis = resolve_axis(axis, rank)?;
            let (a, b) = (self.widen()?.with_rank(rank)?, other.widen()?.with_rank(rank)?);
            let (ours, theirs) = (a.shape(), b.shape());
            ensure!(
                [ours[axis], theirs[axis]] == [3, 3],
                Shape,
                "axis {axis} must have length 3 in {ours:?} and {theirs:?}"
            );
            let (a, b) = (a.unbind(axis)?, b.unbind(axis)?);
            let part = |(i, j): (usize, usize)| (&a[i] * &b[j])? - &a[j] * &b[i];
            Self::stack([(1, 2), (2, 0), (0, 1)].map(part), axis)?.cast(dtype)
        })
    }

    /// The Kronecker product: a copy of `other` for each element, times that element.
    #[doc = example!(x = [1, 10], y = [2, 3] => x.kron(y)?.to_vec::<i32>()?, [2, 3, 20, 30])]
    pub fn kron(self, other: impl IntoTensor<B>) -> Result<Self> {
        let other = other.into_tensor()?;
        op("kron", || {
            let rank = self.rank().max(other.rank());
            let (a, b) = (self.with_rank(rank)?, other.with_rank(rank)?);
            let shape: Dims =
                a.shape().iter().zip(b.shape()).map(|(a, &b)| a.saturating_mul(b)).collect();
            let outer: Dims = a.shape().iter().flat_map(|&len| [len, 1]).collect();
            let inner: Dims = b.shape().iter().flat_map(|&len| [1, len]).collect();
            a.reshape(outer.as_slice())?.mul(b.reshape(inner.as_slice()))?.reshape(shape.as_slice())
        })
    }

    /// The sum of a matrix's main diagonal. Integers and bools give `I64`.
    #[doc = example!(x = [[1, 2], [3, 4]] => x.trace()?.item::<i64>()?, 5)]
    pub fn trace(self) -> Result<Self> {
        op("trace", || {
            self.dims::<2>()?;
            self.diagonal(0, 0, 1)?.sum(0)
        })
    }

    /// `beta * self + alpha * a.matmul(b)`. This tensor broadcasts to the product, and is not read if
    /// `beta` is 0.
    #[doc = example!(x = [[[1]]], a = [[[2, 3]]], b = [[[4], [5]]] => x.baddbmm(a, b, 100, 1)?.item::<i32>()?, 123)]
    #[doc(alias("addmm"))]
    pub fn baddbmm(
        self,
        a: impl IntoTensor<B>,
        b: impl IntoTensor<B>,
        beta: impl Into<Scalar>,
        alpha: impl Into<Scalar>,
    ) -> Result<Self> {
        let (a, b, dtype) = (a.into_tensor()?, b.into_tensor()?, self.dtype);
        op("baddbmm", || {
            self.check_same_kind(&a)?;
            self.check_same_kind(&b)?;
            let product = a.widen()?.matmul(b.widen())?.mul(alpha.into())?;
            self.layout.expanded(product.shape())?;
            let own = match beta.into().fit(dtype.widened())? {
                Scalar::Int(0) | Scalar::Float(0.0) => {
                    Self::scalar(false, &self.device())?.where_cond(self.widen(), 0)
                }
                beta => self.widen()?.mul(beta),
            };
            product.add(own)?.cast(dtype)
        })
    }

    /// Gives two stacks of matrices the same batch axes.
    pub(crate) fn broadcast_batches(pair: [Self; 2]) -> Result<[Self; 2]> {
        let [ours, theirs] = pair.each_ref().map(|x| &x.shape()[..x.rank() - 2]);
        let batch = broadcast_shapes(ours, theirs)?;
        let [a, b] = pair.map(|x| {
            let shape = [&batch[..], &x.shape()[x.rank() - 2..]].concat();
            x.broadcast_to(&shape)
        });
        Ok([a?, b?])
    }
}
