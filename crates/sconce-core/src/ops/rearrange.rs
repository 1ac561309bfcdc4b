//! Moving, repeating and blanking elements.

use std::iter::repeat_n;

use sconce_base::with_capacity;
use sconce_cpu::copy;
use sconce_cpu::index::SHORTEST_ROW;

use crate::args::{Axes, Integer, IntoTensor, Shape, resolve_axes, resolve_axis, resolve_counts};
use crate::error::{ensure, error, op};
use crate::layout::{Dims, Layout};
use crate::structured::{Spec, shortcut};
use crate::{Backend, DType, Result, Tensor};

/// # Rearranging
impl<B: Backend> Tensor<B> {
    /// Reverses the order along `axes`. This copies: strides are never negative.
    #[doc = example!(x = [1, 2, 3] => x.flip(0)?.to_vec::<i32>()?, [3, 2, 1])]
    #[doc(alias("fliplr", "flipud"))]
    pub fn flip(self, axes: impl Axes) -> Result<Self> {
        op("flip", || {
            resolve_axes(&axes, self.rank())?.into_iter().try_fold(self.unchanged(), |x, axis| {
                let len = x.shape()[axis];
                if x.numel() == 0 || len == 1 || x.layout.repeats(axis) {
                    return Ok(x);
                }
                let inner = x.shape()[axis + 1..].iter().product();
                if inner < SHORTEST_ROW && shortcut::suits(&[&x]) {
                    let [y] = shortcut::run(
                        "flip",
                        x.storage.device(),
                        &[&x],
                        [Spec::of(&x)],
                        &|call| copy::flip(call.input(0)?, [len, inner], call.output()?),
                    )?;
                    return Ok(y);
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
    #[doc(alias("repeat"))]
    pub fn tile(mut self, counts: impl Shape) -> Result<Self> {
        op("tile", || {
            let counts = resolve_counts(&counts.lengths())?;
            self = self.with_rank(counts.len())?;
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
    #[doc(alias("repeat"))]
    pub fn repeat_interleave(self, count: usize, axis: impl Integer) -> Result<Self> {
        op("repeat_interleave", || {
            let axis = resolve_axis(axis, self.rank())?;
            self.repeat(axis, count, Repeat::Each)
        })
    }

    /// Repeats each position of `axis` as often as its element of the `I64` vector `counts` says. One
    /// count serves for all.
    #[doc = example!(x = [1, 2, 3], n = [2i64, 0, 1] => x.repeat_each(n, 0)?.to_vec::<i32>()?, [1, 1, 3])]
    pub fn repeat_each(self, counts: impl IntoTensor<B>, axis: impl Integer) -> Result<Self> {
        let counts = counts.into_tensor()?;
        op("repeat_each", || {
            let axis = resolve_axis(axis, self.rank())?;
            self.check_role("counts", &counts, DType::I64)?;
            let (len, shape) = (self.shape()[axis], counts.shape());
            let fits = matches!(shape, [] | [1]) || shape == [len];
            ensure!(fits, Shape, "axis {axis} of length {len} needs as many counts, got {shape:?}");
            let counts: Vec<i64> = counts.download_to_compute("repeat_each")?.into_vec()?;
            let negative = counts.iter().find(|&&count| count < 0).unwrap_or(&0);
            ensure!(*negative == 0, InvalidArgument, "a count is negative: {negative}");
            let times = |&count: &i64| usize::try_from(count).unwrap_or(usize::MAX);
            if let [count] = &counts[..] {
                return self.repeat(axis, times(count), Repeat::Each);
            }
            let mut indices =
                with_capacity(counts.iter().map(times).fold(0, usize::saturating_add))?;
            indices
                .extend((0i64..).zip(&counts).flat_map(|(at, count)| repeat_n(at, times(count))));
            self.index_select_unchecked(axis, self.vector_beside(indices)?)
        })
    }

    /// Turns `[.., channels * r * r, height, width]` into `[.., channels, height * r, width * r]`.
    #[doc = example!(x = [[[1]], [[2]], [[3]], [[4]]] => x.pixel_shuffle(2)?.shape(), [1, 2, 2])]
    pub fn pixel_shuffle(self, r: usize) -> Result<Self> {
        op("pixel_shuffle", || {
            let [channels, height, width] = self.image_lengths(r)?;
            let area = r.saturating_mul(r);
            ensure!(
                channels.is_multiple_of(area),
                Shape,
                "{r} times {r} does not divide {channels} channels"
            );
            let joined = [channels / area, height.saturating_mul(r), width.saturating_mul(r)];
            self.regroup([channels / area, r, r, height, width], [0, 3, 1, 4, 2], joined)
        })
    }

    /// The reverse of [`pixel_shuffle`](Self::pixel_shuffle).
    #[doc = example!(x = [[[1, 2], [3, 4]]] => x.pixel_unshuffle(2)?.shape(), [4, 1, 1])]
    pub fn pixel_unshuffle(self, r: usize) -> Result<Self> {
        op("pixel_unshuffle", || {
            let [channels, height, width] = self.image_lengths(r)?;
            let divides = height.is_multiple_of(r) && width.is_multiple_of(r);
            ensure!(
                divides,
                Shape,
                "{r} does not divide the height {height} and the width {width}"
            );
            let joined = [channels.saturating_mul(r).saturating_mul(r), height / r, width / r];
            self.regroup([channels, height / r, r, width / r, r], [0, 2, 4, 1, 3], joined)
        })
    }

    /// Puts the last axis on the diagonal of square matrices of zeros.
    #[doc = example!(x = [1, 2] => x.diag_embed()?.to_vec::<i32>()?, [1, 0, 0, 2])]
    #[doc(alias("diag"))]
    pub fn diag_embed(self) -> Result<Self> {
        op("diag_embed", || {
            let len = self.shape()[self.last_axis()?];
            Tensor::eye(len, DType::Bool, &self.device())?.where_cond(self.unsqueeze(-2), 0)
        })
    }

    /// Zeroes the elements above diagonal `k` of the last two axes. The main one is 0.
    #[doc = example!(x = [[1, 2], [3, 4]] => x.tril(0)?.to_vec::<i32>()?, [1, 0, 3, 4])]
    pub fn tril(self, k: impl Integer) -> Result<Self> {
        op("tril", || self.triangle(Triangle::Lower, k.widen()))
    }

    /// Zeroes the elements below diagonal `k` of the last two axes. The main one is 0.
    #[doc = example!(x = [[1, 2], [3, 4]] => x.triu(0)?.to_vec::<i32>()?, [1, 2, 0, 4])]
    pub fn triu(self, k: impl Integer) -> Result<Self> {
        op("triu", || self.triangle(Triangle::Upper, k.widen()))
    }

    fn image_lengths(&self, factor: usize) -> Result<[usize; 3]> {
        ensure!(factor > 0, InvalidArgument, "the factor is 0");
        let shape = self.shape();
        let lengths = shape.last_chunk().copied();
        lengths.ok_or_else(|| error!(Shape, "needs [.., channels, height, width], got {shape:?}"))
    }

    /// Splits the last three axes into five, puts those in `order`, and joins them again.
    fn regroup(self, split: [usize; 5], order: [usize; 5], joined: [usize; 3]) -> Result<Self> {
        let leading = self.shape()[..self.rank() - 3].to_vec();
        let images = [leading.iter().product::<usize>()];
        let order: Dims = [0].into_iter().chain(order.map(|axis| axis + 1)).collect();
        self.reshape([&images[..], &split].concat())?
            .permute(order.as_slice())?
            .reshape([&leading[..], &joined].concat())
    }

    /// Zeroes all but the `kept` side of diagonal `k`.
    fn triangle(self, kept: Triangle, k: i128) -> Result<Self> {
        let shape = self.shape();
        let &[.., rows, columns] = shape else {
            return Err(error!(Shape, "needs at least two axes, got the shape {shape:?}"));
        };
        if self.numel() == 0 {
            return Ok(self.unchanged());
        }
        let k = k.clamp(-(rows as i128), columns as i128) as i64;
        let (name, outside): (_, fn(Self, Self) -> Result<Self>) = match kept {
            Triangle::Lower => ("tril", Self::gt),
            Triangle::Upper => ("triu", Self::lt),
        };
        if self.layout.is_contiguous() && shortcut::suits(&[&self]) {
            let column = |at: i64| at.clamp(0, columns as i64) as usize;
            let range = |row: usize| match kept {
                Triangle::Lower => 0..column((row % rows) as i64 + k + 1),
                Triangle::Upper => column((row % rows) as i64 + k)..columns,
            };
            return shortcut::over(name, self, &[], &|call| {
                copy::keep_columns(call.optional(0), columns, &range, call.output()?)
            });
        }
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

#[derive(Clone, Copy)]
enum Triangle {
    Lower,
    Upper,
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
