//! Reading and writing at positions that a tensor of indices gives.

use sconce_core::backend::{HostSliceMut, ScatterOp, unsupported};
use sconce_core::{MAX_RANK, Result, match_dtype};

use crate::cell::Cell;
use crate::parallel::{self, BLOCK};
use crate::strided::{Axes, Source, Strided};
use crate::unary::POLYNOMIAL;

/// Rows shorter than this are gathered faster element by element.
pub(crate) const SHORTEST_ROW: usize = 8;

/// Finds the cell that each index names.
struct Places<'a> {
    indices: Strided<'a, i64>,
    /// The indexed tensor's strides, with 0 for the indexed axis.
    strides: [usize; MAX_RANK],
    axis_stride: usize,
}

impl<'a> Places<'a> {
    fn new(indexed: &[usize], axis: usize, indices: Source<'a>) -> Result<Self> {
        let mut strides = [0; MAX_RANK];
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

pub(crate) fn gather(
    x: Source<'_>,
    axis: usize,
    indices: Source<'_>,
    out: HostSliceMut<'_>,
) -> Result<()> {
    let places = Places::new(x.layout.strides(), axis, indices)?;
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
pub(crate) fn select_rows(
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

/// Runs on one thread, because the order of writes to one place matters.
pub(crate) fn scatter(
    op: ScatterOp,
    target: HostSliceMut<'_>,
    strides: &[usize],
    axis: usize,
    indices: Source<'_>,
    source: Source<'_>,
) -> Result<()> {
    let places = Places::new(strides, axis, indices)?;
    match op {
        ScatterOp::Assign => {
            match_dtype!(target.dtype(), T => send::<T>(target, &places, source, |_, new| new))
        }
        ScatterOp::Add => match_dtype!(target.dtype(), T,
            bool => Err(unsupported(op)),
            integer => send(target, &places, source, T::wrapping_add),
            float => send(target, &places, source, |old: T, new| old + new),
        ),
        _ => Err(unsupported(op)),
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
