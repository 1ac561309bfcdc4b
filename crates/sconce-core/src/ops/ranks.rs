//! Elements by their rank along an axis.

use crate::args::{Integer, resolve_axis};
use crate::domain::Domain;
use crate::error::{ensure, op};
use crate::{Backend, Order, Result, Tensor};

/// # Extremes and quantiles
impl<B: Backend> Tensor<B> {
    /// [`max`](Self::max) and [`argmax`](Self::argmax) along `axis`. Only the element that is named gets
    /// a gradient.
    #[doc = example!(x = [4, 9, 9] => x.max_with_indices(0)?.1.item::<i64>()?, 1)]
    pub fn max_with_indices(self, axis: impl Integer) -> Result<(Self, Self)> {
        op("max_with_indices", || self.clone().argmax_keepdim(axis)?.with_values_of(self, axis))
    }

    /// [`min`](Self::min) and [`argmin`](Self::argmin) along `axis`. Only the element that is named gets
    /// a gradient.
    #[doc = example!(x = [4, 9, 1] => x.min_with_indices(0)?.0.item::<i32>()?, 1)]
    pub fn min_with_indices(self, axis: impl Integer) -> Result<(Self, Self)> {
        op("min_with_indices", || self.clone().argmin_keepdim(axis)?.with_values_of(self, axis))
    }

    /// The middle value along `axis`, the lower of two, or NaN if there is one.
    #[doc = example!(x = [4, 1, 9, 7] => x.median(0)?.item::<i32>()?, 4)]
    pub fn median(self, axis: impl Integer) -> Result<Self> {
        op("median", || {
            Domain::Numbers.check(self.dtype)?;
            let (axis, last) = self.ranked_axis(axis)?;
            let [middle] = self.ranked(axis, [last / 2])?;
            Ok(middle)
        })
    }

    /// The value along `axis` that a share `q` of the floats is below, or NaN if there is one. Between
    /// two elements it is interpolated linearly.
    #[doc = example!(x = [4.0, 0.0, 8.0] => x.quantile(0.25, 0)?.item::<f64>()?, 2.0)]
    #[doc(alias("percentile"))]
    pub fn quantile(self, q: f64, axis: impl Integer) -> Result<Self> {
        op("quantile", || {
            Domain::Floats.check(self.dtype)?;
            ensure!((0.0..=1.0).contains(&q), InvalidArgument, "q must be from 0 to 1, got {q}");
            let (axis, last) = self.ranked_axis(axis)?;
            let rank = q * last as f64;
            let [below, above] =
                self.ranked(axis, [rank.floor(), rank.ceil()].map(|it| last.min(it as usize)))?;
            if rank.fract() == 0.0 { Ok(below) } else { below.lerp(above, rank.fract()) }
        })
    }

    /// The elements of `x` at these positions, which have kept `axis`, and the positions.
    fn with_values_of(self, x: Self, axis: impl Integer) -> Result<(Self, Self)> {
        let axis = resolve_axis(axis, x.rank())?;
        Ok((x.gather_unchecked(axis, &self)?.select(axis, 0)?, self.select(axis, 0)?))
    }

    /// An axis that is not empty, and its last position.
    fn ranked_axis(&self, axis: impl Integer) -> Result<(usize, usize)> {
        let (axis, shape) = (resolve_axis(axis, self.rank())?, self.shape());
        ensure!(shape[axis] > 0, Shape, "axis {axis} of {shape:?} is empty");
        Ok((axis, shape[axis] - 1))
    }

    /// The elements that would be at `ranks` once sorted, or a NaN, which sorts last.
    fn ranked<const N: usize>(self, axis: usize, ranks: [usize; N]) -> Result<[Self; N]> {
        let order = self.clone().argsort(axis, Order::Ascending)?;
        let at = |rank: isize| {
            self.gather_unchecked(axis, &order.clone().narrow(axis, rank, 1)?)?.select(axis, 0)
        };
        let (last, mut found) = (at(-1)?, ranks.map(|_| self.clone()));
        for (found, rank) in found.iter_mut().zip(ranks) {
            *found = last.clone().ne(&last)?.where_cond(&last, at(rank.cast_signed()))?;
        }
        Ok(found)
    }
}
