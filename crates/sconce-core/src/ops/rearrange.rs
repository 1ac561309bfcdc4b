//! Moving, repeating and blanking elements.

use crate::args::{Axes, Integer, Shape, resolve_axes, resolve_axis, resolve_counts};
use crate::autodiff::{Call, recorder};
use crate::error::{ensure, error, op};
use crate::layout::{Dims, Layout};
use crate::{Backend, DType, Result, Scalar, Tensor};

impl<B: Backend> Tensor<B> {
    /// Reverses the order along `axes`. This copies: strides are never negative.
    #[doc = example!(x = [1, 2, 3] => x.flip(0)?.to_vec::<i32>()?, [3, 2, 1])]
    pub fn flip(self, axes: impl Axes) -> Result<Self> {
        op("flip", || {
            resolve_axes(&axes, self.rank())?.into_iter().try_fold(self.unchanged(), |x, axis| {
                let len = x.shape()[axis];
                if x.numel() == 0 || len == 1 || x.layout.repeats(axis) {
                    return Ok(x);
                }
                x.index_select_unchecked(
                    axis,
                    Self::arange(len - 1, -1, -1, DType::I64, &x.device())?,
                )
            })
        })
    }

    /// Moves each element `shift` positions along `axis`, around the end.
    #[doc = example!(x = [1, 2, 3] => x.roll(1, 0)?.to_vec::<i32>()?, [3, 1, 2])]
    pub fn roll(self, shift: impl Integer, axis: impl Integer) -> Result<Self> {
        op("roll", || {
            let axis = resolve_axis(axis, self.rank())?;
            let len = self.shape()[axis];
            let shift = shift.widen().rem_euclid(len.max(1) as i128) as usize;
            let tail = self.clone().narrow(axis, len - shift, shift)?;
            Self::cat([tail, self.narrow(axis, 0, len - shift)?], axis)
        })
    }

    /// Repeats the whole tensor `counts` times along each axis. Counts belong to the last axes, and
    /// more counts than axes add leading ones.
    #[doc = example!(x = [1, 2] => x.tile([2])?.to_vec::<i32>()?, [1, 2, 1, 2])]
    pub fn tile(mut self, counts: impl Shape) -> Result<Self> {
        op("tile", || {
            let counts = resolve_counts(&counts.lengths())?;
            while self.rank() < counts.len() {
                self = self.unsqueeze(0)?;
            }
            let axes = (self.rank() - counts.len()..).zip(counts.iter().copied());
            let output = scaled(self.shape(), axes.clone())?;
            if output.numel() == 0 {
                return self.emptied(output.shape());
            }
            { axes }
                .try_fold(self.unchanged(), |x, (axis, count)| x.repeat(axis, count, Repeat::Whole))
        })
    }

    /// Repeats each element `count` times along `axis`.
    #[doc = example!(x = [1, 2] => x.repeat_interleave(2, 0)?.to_vec::<i32>()?, [1, 1, 2, 2])]
    pub fn repeat_interleave(self, count: usize, axis: impl Integer) -> Result<Self> {
        op("repeat_interleave", || {
            let axis = resolve_axis(axis, self.rank())?;
            self.repeat(axis, count, Repeat::Each)
        })
    }

    /// Adds `(before, after)` elements of `value` to each axis, axis 0 first.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::from_array([[1, 2]], &Device::default())?;
    /// assert_eq!(x.pad([(0, 0), (1, 2)], 9)?.to_vec::<i32>()?, [9, 1, 2, 9, 9]);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn pad(
        self,
        widths: impl AsRef<[(usize, usize)]>,
        value: impl Into<Scalar>,
    ) -> Result<Self> {
        op("pad", || {
            let (widths, inner, value) =
                (widths.as_ref(), self.shape(), value.into().fit(self.dtype)?);
            let fits = widths.len() == inner.len();
            ensure!(fits, Shape, "needs a pair for each axis of {inner:?}, got {widths:?}");
            let padded_len = |(len, &(before, after)): (&usize, &(usize, usize))| {
                len.saturating_add(before).saturating_add(after)
            };
            let shape: Dims = inner.iter().zip(widths).map(padded_len).collect();
            if shape.as_slice() == inner {
                return Ok(self.unchanged());
            }
            if let Some(record) = recorder([&self]) {
                return record(Call::Pad(self, widths, value));
            }
            let mut padded = Self::full(shape.as_slice(), value, self.dtype, &self.device())?;
            let narrow =
                |region: Layout, axis: usize| region.narrowed(axis, widths[axis].0, inner[axis]);
            padded.write_region((0..inner.len()).fold(padded.layout.clone(), narrow), &self)?;
            Ok(padded)
        })
    }

    /// Zeroes what lies above diagonal `k` of the last two axes. The main one is 0.
    #[doc = example!(x = [[1, 2], [3, 4]] => x.tril(0)?.to_vec::<i32>()?, [1, 0, 3, 4])]
    pub fn tril(self, k: impl Integer) -> Result<Self> {
        op("tril", || self.triangle(k.widen(), Self::gt))
    }

    /// Zeroes what lies below diagonal `k` of the last two axes. The main one is 0.
    #[doc = example!(x = [[1, 2], [3, 4]] => x.triu(0)?.to_vec::<i32>()?, [1, 2, 0, 4])]
    pub fn triu(self, k: impl Integer) -> Result<Self> {
        op("triu", || self.triangle(k.widen(), Self::lt))
    }

    /// Zeroes the elements whose `column - k` is `outside` their row.
    fn triangle(self, k: i128, outside: fn(Self, Self) -> Result<Self>) -> Result<Self> {
        let shape = self.shape();
        let &[.., rows, columns] = shape else {
            return Err(error!(Shape, "needs at least two axes, got the shape {shape:?}"));
        };
        if self.numel() == 0 {
            return Ok(self.unchanged());
        }
        let k = k.clamp(-(rows as i128), columns as i128) as i64;
        let mask = outside(self.positions(columns)?.sub(k)?, self.positions(rows)?.unsqueeze(1)?)?;
        self.masked_fill(mask, 0)
    }

    fn repeat(self, axis: usize, count: usize, what: Repeat) -> Result<Self> {
        let output = scaled(self.shape(), [(axis, count)])?;
        if output.numel() == 0 {
            return self.emptied(output.shape());
        }
        if count == 1 {
            return Ok(self.unchanged());
        }
        let split = axis + usize::from(what == Repeat::Each);
        let outer: usize = self.shape()[..split].iter().product();
        self.reshape((outer, 1, -1))?.expand((-1, count, -1))?.reshape(output.shape())
    }
}

#[derive(PartialEq)]
enum Repeat {
    Whole,
    Each,
}

/// The row-major layout of `shape` with some axes multiplied by a count.
fn scaled(shape: &[usize], counts: impl IntoIterator<Item = (usize, usize)>) -> Result<Layout> {
    let mut shape = Dims::from_slice(shape);
    for (axis, count) in counts {
        shape[axis] = shape[axis].saturating_mul(count);
    }
    Layout::row_major(&shape)
}
