//! Reading and writing at positions that a tensor of indices gives.

use sconce_base::exhaustive::ScatterOp;
use sconce_base::{HostSliceMut, MAX_RANK, Result, match_dtype, unsupported};

use crate::memory::cell::Cell;
use crate::memory::strided::{Axes, Source, Strided};
use crate::parallel::{self, BLOCK, POLYNOMIAL};
use crate::simd::vectorized;

/// Rows shorter than this are gathered faster element by element.
pub const SHORTEST_ROW: usize = 8;

/// Finds the cell that each index names.
struct Places<'a> {
    indices: Strided<'a, i64>,
    /// The indexed tensor's strides, with 0 for the indexed axis.
    strides: [usize; MAX_RANK + 1],
    axis_stride: usize,
}

impl<'a> Places<'a> {
    fn new(indexed: &[usize], axis: usize, indices: Source<'a>) -> Result<Self> {
        let mut strides = [0; MAX_RANK + 1];
        strides[..indexed.len()].copy_from_slice(indexed);
        let axis_stride = std::mem::take(&mut strides[axis]);
        Ok(Self { indices: indices.typed()?, strides, axis_stride })
    }

    /// Lends the cells of a block of indices.
    fn with_cells(&self, start: usize, len: usize, body: &mut dyn FnMut(&[i64])) {
        let shape = self.indices.axes.shape;
        let axes = Axes { shape, strides: &self.strides[..shape.len()] };
        parallel::with_scratch(len, 0, |cells| {
            self.indices.read(start, cells);
            axes.runs(start, len, |first, run| {
                for (step, cell) in cells[run].iter_mut().enumerate() {
                    *cell = (first + step * axes.inner_stride() + *cell as usize * self.axis_stride)
                        as i64;
                }
            });
            body(cells);
        });
    }
}

/// Fills `out` with the element of `x` that each index names on `axis`.
pub fn gather(
    x: Source<'_>,
    axis: usize,
    indices: Source<'_>,
    out: HostSliceMut<'_>,
) -> Result<()> {
    let places = Places::new(x.strides, axis, indices)?;
    match_dtype!(out.dtype(), T => {
        let x = x.typed::<T>()?.cells;
        parallel::blocks(out.typed::<T>()?, POLYNOMIAL, &|start, block| {
            places.with_cells(start, block.len(), &mut |cells| {
                block.iter_mut().zip(cells).for_each(|(out, &cell)| *out = x[cell as usize]);
            });
        })
    })
}

/// Copies the part of `x` after `axis` for each index, and for each position before `axis`.
pub fn select_rows(
    x: Source<'_>,
    axis: usize,
    indices: Source<'_>,
    out: HostSliceMut<'_>,
) -> Result<()> {
    let indices = indices.typed::<i64>()?;
    let count = indices.axes.numel();
    match_dtype!(out.dtype(), T => {
        let x = x.typed::<T>()?;
        let (outer, row) = (x.axes.split_at(axis).0, x.axes.split_at(axis + 1).1);
        parallel::units(out.typed()?, row.numel(), row.numel(), &|number, out| {
            let index = indices.cells[indices.axes.cell(number % count)] as usize;
            x.part(outer.cell(number / count) + index * x.axes.strides[axis], row).read(0, out);
            Ok(())
        })
    })
}

/// The reverse of [`gather`]. It runs on one thread, because the order of writes to one place matters.
pub fn scatter(
    op: sconce_base::ScatterOp,
    target: HostSliceMut<'_>,
    strides: &[usize],
    axis: usize,
    indices: Source<'_>,
    source: Source<'_>,
) -> Result<()> {
    let places = Places::new(strides, axis, indices)?;
    match op.exhaustive() {
        ScatterOp::Assign => {
            match_dtype!(target.dtype(), T => send::<T>(target, &places, source, |_, new| new))
        }
        ScatterOp::Add => match_dtype!(target.dtype(), T,
            bool => Err(unsupported(op)),
            integer => send(target, &places, source, T::wrapping_add),
            float => send(target, &places, source, |old: T, new| old + new),
        ),
    }
}

fn send<T: Cell>(
    target: HostSliceMut<'_>,
    places: &Places<'_>,
    source: Source<'_>,
    combine: impl Fn(T, T) -> T,
) -> Result<()> {
    let (target, source) = (target.typed::<T>()?, source.typed::<T>()?);
    let total = source.axes.numel();
    for start in (0..total).step_by(BLOCK) {
        places.with_cells(start, BLOCK.min(total - start), &mut |cells| {
            source.with_block(start, cells.len(), |values| {
                for (&cell, &value) in cells.iter().zip(values) {
                    target[cell as usize] = combine(target[cell as usize], value);
                }
            });
        });
    }
    Ok(())
}

/// Whether each of the `I64` `indices` is in `0..len`.
pub fn all_below(indices: Source<'_>, len: usize) -> Result<bool> {
    let indices = indices.typed::<i64>()?;
    // A broadcast axis repeats its indices, so one position of it is enough.
    let (mut shape, mut strides, mut rank) = ([1; MAX_RANK + 1], [1; MAX_RANK + 1], 0);
    for (&len, &stride) in indices.axes.shape.iter().zip(indices.axes.strides) {
        if stride > 0 {
            (shape[rank], strides[rank], rank) = (len, stride, rank + 1);
        }
    }
    let distinct =
        indices.part(0, Axes { shape: &shape[..rank.max(1)], strides: &strides[..rank.max(1)] });
    let count = distinct.axes.numel();
    Ok((0..count).step_by(BLOCK).all(|start| {
        distinct.with_block(start, BLOCK.min(count - start), |block| {
            vectorized(
                #[inline(always)]
                || block.iter().fold(true, |all, index| all & (index.cast_unsigned() < len as u64)),
            )
        })
    }))
}
