//! Counting how often values occur.

use crate::args::Axes;
use crate::domain::Domain;
use crate::error::{ensure, op};
use crate::{Backend, DType, Order, Result, Tensor};

/// # Counting
impl<B: Backend> Tensor<B> {
    /// How many elements over `axes` are not zero, as `I64`.
    #[doc = example!(x = [0, 4, 5] => x.count_nonzero(..)?.item::<i64>()?, 2)]
    pub fn count_nonzero(self, axes: impl Axes) -> Result<Self> {
        op("count_nonzero", || self.cast(DType::Bool)?.sum(axes))
    }

    /// How often each integer from 0 on occurs in this vector, as `I64`. The result reaches the greatest
    /// one, and has at least `min_length` elements.
    #[doc = example!(x = [2, 0, 2] => x.bincount(4)?.to_vec::<i64>()?, [1, 0, 2, 0])]
    pub fn bincount(self, min_length: usize) -> Result<Self> {
        op("bincount", || {
            Domain::Integers.check(self.dtype)?;
            let ([len], values) = (self.dims()?, self.cast(DType::I64)?);
            let greatest: i64 = if len == 0 { -1 } else { values.clone().max(0)?.item()? };
            let needed = usize::try_from(greatest).map_or(0, |greatest| greatest + 1);
            values.tally(needed.max(min_length))
        })
    }

    /// How many floats fall in each of `bins` equal parts of the range from `low` to `high`, in their own
    /// dtype. Both ends are inside. If the two are equal, the range is that of the elements.
    #[doc = example!(x = [0.5, 1.0, 2.0, 9.0] => x.histc(2, 0.0, 2.0)?.to_vec::<f64>()?, [1.0, 2.0])]
    #[doc(alias("histogram"))]
    pub fn histc(self, bins: usize, mut low: f64, mut high: f64) -> Result<Self> {
        op("histc", || {
            let dtype = self.dtype;
            Domain::Floats.check(dtype)?;
            ensure!(bins > 0, InvalidArgument, "the number of bins is 0");
            let x = self.detach().widen()?.flatten(0, -1)?;
            if low == high && x.numel() > 0 {
                low = x.clone().min(0)?.download_reals("histc")?[0];
                high = x.clone().max(0)?.download_reals("histc")?[0];
            }
            if low == high {
                (low, high) = (low - 1.0, high + 1.0);
            }
            let valid = low < high && (high - low).is_finite();
            ensure!(valid, InvalidArgument, "{low} to {high} is not a finite range");
            let is_inside = x.clone().ge(low)?.and(x.clone().le(high))?;
            let places =
                x.sub(low)?.mul(bins)?.div(high - low)?.cast(DType::I64)?.minimum(bins - 1)?;
            // What is outside is counted in one more bin.
            is_inside
                .where_cond(places, bins)?
                .tally(bins.saturating_add(1))?
                .narrow(0, 0, bins)?
                .cast(dtype)
        })
    }

    /// The distinct values in ascending order, the `I64` position among them of each element, and how
    /// often each occurs. No NaN equals another.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::from_array([7, 3, 7], &Device::default())?;
    /// let (values, inverse, counts) = x.unique()?;
    /// assert_eq!(values.to_vec::<i32>()?, [3, 7]);
    /// assert_eq!((inverse.to_vec::<i64>()?, counts.to_vec::<i64>()?), (vec![1, 0, 1], vec![1, 2]));
    /// # Result::<()>::Ok(())
    /// ```
    pub fn unique(self) -> Result<(Self, Self, Self)> {
        op("unique", || {
            let flat = self.clone().flatten(0, -1)?;
            if let Some((values, inverse, counts)) = flat.unique_by_counting()? {
                return Ok((values, inverse.reshape(self.shape())?, counts));
            }
            let order = flat.clone().argsort(0, Order::Ascending)?;
            let (values, runs, counts) = flat.gather_unchecked(0, &order)?.unique_consecutive()?;
            let mut inverse = runs.zeros_like()?;
            inverse.scatter_add(0, order, runs)?;
            Ok((values, inverse.reshape(self.shape())?, counts))
        })
    }

    /// As [`unique`](Self::unique), for each run of equal elements in row-major order.
    #[doc = example!(x = [7, 7, 3, 7] => x.unique_consecutive()?.0.to_vec::<i32>()?, [7, 3, 7])]
    pub fn unique_consecutive(self) -> Result<(Self, Self, Self)> {
        op("unique_consecutive", || {
            let (flat, len) = (self.clone().flatten(0, -1)?, self.numel());
            let (earlier, later) = flat.clone().neighbours(0)?;
            let starts_run = later.ne(earlier)?.pad_axis(0, (len.min(1), 0), true)?;
            let (values, runs) = (flat.masked_select(&starts_run)?, starts_run.cumsum(0)?.sub(1)?);
            let counts = runs.clone().tally(values.numel())?;
            Ok((values, runs.reshape(self.shape())?, counts))
        })
    }

    /// [`unique`](Self::unique) with no sort, if this is a vector of more integers than their range has.
    fn unique_by_counting(&self) -> Result<Option<(Self, Self, Self)>> {
        if !self.dtype.is_integer() || self.numel() == 0 {
            return Ok(None);
        }
        let wide = self.clone().cast(DType::I64)?;
        let (least, greatest): (i64, i64) =
            (wide.clone().min(0)?.item()?, wide.clone().max(0)?.item()?);
        let range = greatest.abs_diff(least);
        if range >= self.numel() as u64 {
            return Ok(None);
        }
        let bins = if least == 0 { wide } else { wide.sub(least)? };
        let counts = bins.clone().tally(range as usize + 1)?;
        let occurs = counts.clone().gt(0)?;
        let inverse = occurs.clone().cumsum(0)?.sub(1)?.index_select_unchecked(0, bins)?;
        let found = occurs.nonzero()?.select(1, 0)?;
        let counts = counts.index_select_unchecked(0, found.clone())?;
        Ok(Some((found.add(least)?.cast(self.dtype)?, inverse, counts)))
    }

    /// How often each of `0..len` occurs in this `I64` vector.
    fn tally(self, len: usize) -> Result<Self> {
        let mut counts = Self::zeros([len], DType::I64, &self.device())?;
        counts.scatter_add(0, self, 1).map(|()| counts)
    }
}
