//! Adding elements at the ends of axes.

use super::cat::first_of;
use crate::args::IntoTensor;
use crate::autodiff::{Call, recorder};
use crate::error::{ensure, op};
use crate::layout::{Dims, Layout, dims, merge_axes};
use crate::structured::{Spec, shortcut};
use crate::{Backend, Result, Scalar, Tensor};

/// What [`Tensor::pad_with`] adds around `1 2 3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PadMode {
    /// `3 2 | 1 2 3 | 2 1`. A width must be less than the length.
    Reflect,
    /// `1 1 | 1 2 3 | 3 3`.
    Replicate,
    /// `2 3 | 1 2 3 | 1 2`. A width may be at most the length.
    Circular,
}

/// # Padding
impl<B: Backend> Tensor<B> {
    /// Adds `(before, after)` elements of `value` to each axis.
    ///
    /// `widths` has a pair for every axis, with axis 0 first, as in NumPy. PyTorch starts from the last axis, so
    /// its `pad(x, (left, right, top, bottom))` is `[(top, bottom), (left, right)]` here.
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
            self.check_widths(widths)?;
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
            let narrow =
                |region: Layout, axis: usize| region.narrowed(axis, widths[axis].0, inner[axis]);
            let region = (0..inner.len()).fold(Layout::row_major(&shape)?, narrow);
            if shortcut::suits(&[&self]) {
                return self.clone().surrounded(&shape, region, value);
            }
            let mut padded = Self::full(shape.as_slice(), value, self.dtype, &self.device())?;
            padded.write_region(region, &self)?;
            Ok(padded)
        })
    }

    /// A tensor of `shape` that has this one at `region`, and `value` elsewhere.
    fn surrounded(self, shape: &[usize], region: Layout, value: Scalar) -> Result<Self> {
        let mut layouts = [region, self.layout.clone()];
        merge_axes(&mut layouts);
        let ([region, elements], output) = (layouts, Spec::new(self.dtype, shape)?);
        let x = self.with_layout(elements);
        let [padded] = shortcut::run("pad", x.storage.device(), &[&x], [output], &|call| {
            let (x, place) = (call.input(0)?, (region.offset(), region.strides()));
            sconce_cpu::copy::surround(call.output()?, place, x, value)
        })?;
        Ok(padded)
    }

    /// As [`pad`](Self::pad), with elements that are taken from the tensor itself.
    #[doc = example!(
        x = [1, 2, 3] => x.pad_with([(2, 1)], PadMode::Reflect)?.to_vec::<i32>()?, [3, 2, 1, 2, 3, 2]
    )]
    pub fn pad_with(self, widths: impl AsRef<[(usize, usize)]>, mode: PadMode) -> Result<Self> {
        op("pad_with", || {
            self.check_widths(widths.as_ref())?;
            let mut padded = widths.as_ref().iter().enumerate().filter(|it| *it.1 != (0, 0));
            padded.try_fold(self.unchanged(), |x, (axis, &widths)| x.extended(axis, widths, mode))
        })
    }

    /// Stacks tensors that differ in the length of their first axis, as `[count, longest, ..]`. Each is
    /// followed by `value`.
    #[doc = example!(
        x = [1], y = [2, 3] => Tensor::pad_sequence([x, y], 0)?.to_vec::<i32>()?, [1, 0, 2, 3]
    )]
    pub fn pad_sequence(
        sequences: impl IntoIterator<Item: IntoTensor<B>>,
        value: impl Into<Scalar>,
    ) -> Result<Self> {
        let (sequences, value) = (Self::list(sequences)?, value.into());
        op("pad_sequence", || {
            first_of(&sequences)?;
            sequences.iter().try_for_each(|sequence| sequence.last_axis().map(drop))?;
            let longest = sequences.iter().map(|it| it.shape()[0]).max().unwrap_or(0);
            let padded = |sequence: Self| {
                let missing = longest - sequence.shape()[0];
                sequence.pad_axis(0, (0, missing), value)
            };
            Self::stack(sequences.into_iter().map(padded), 0)
        })
    }

    pub(super) fn pad_axis(
        self,
        axis: usize,
        width: (usize, usize),
        value: impl Into<Scalar>,
    ) -> Result<Self> {
        let mut widths = vec![(0, 0); self.rank()];
        widths[axis] = width;
        self.pad(widths, value)
    }

    pub(super) fn extended(
        self,
        axis: usize,
        (before, after): (usize, usize),
        mode: PadMode,
    ) -> Result<Self> {
        let (len, widest) = (self.shape()[axis], before.max(after));
        let fits = match mode {
            PadMode::Reflect => widest < len,
            PadMode::Replicate => len > 0,
            PadMode::Circular => widest <= len,
        };
        ensure!(
            fits,
            InvalidArgument,
            "axis {axis} of length {len} is too short for {widest} of {mode:?} padding"
        );
        let part = |start: usize, count: usize| self.clone().narrow(axis, start, count);
        let repeated = |at: usize, count: usize| {
            let mut shape = dims(self.shape());
            shape[axis] = count;
            part(at, 1)?.broadcast_to(&shape)
        };
        let [first, last] = match mode {
            PadMode::Reflect => {
                [part(1, before)?.flip(axis), part(len - 1 - after, after)?.flip(axis)]
            }
            PadMode::Replicate => [repeated(0, before), repeated(len - 1, after)],
            PadMode::Circular => [part(len - before, before), part(0, after)],
        };
        Self::cat([first?, self, last?], axis)
    }

    fn check_widths(&self, widths: &[(usize, usize)]) -> Result<()> {
        let (shape, fits) = (self.shape(), widths.len() == self.rank());
        ensure!(fits, Shape, "needs a pair for each axis of {shape:?}, got {widths:?}");
        Ok(())
    }
}
