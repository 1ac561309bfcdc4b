//! Reading and writing by position.

use crate::args::Slice;
use crate::autodiff::graph::Link;
use crate::backend::ScatterOp;
use crate::{Backend, DType, Result, Tensor};

pub(crate) fn index_select<B: Backend>(
    x: &Tensor<B>,
    axis: usize,
    indices: Tensor<B>,
) -> Result<Tensor<B>> {
    let y = x.index_select_unchecked(axis, indices.clone())?;
    let indices = indices.spread(axis, y.shape())?;
    Ok(picked("index_select", x, y, axis, indices))
}

pub(crate) fn gather<B: Backend>(
    x: &Tensor<B>,
    axis: usize,
    indices: &Tensor<B>,
) -> Result<Tensor<B>> {
    Ok(picked("gather", x, x.gather_unchecked(axis, indices)?, axis, indices.clone()))
}

/// Ties `y` to the `x` that it was gathered from.
fn picked<B: Backend>(
    name: &'static str,
    x: &Tensor<B>,
    y: Tensor<B>,
    axis: usize,
    indices: Tensor<B>,
) -> Tensor<B> {
    Link::new(name, [x]).attach(y, move |g, sink| {
        sink.add_in_place(0, &g.device(), |total| {
            total.scatter_unchecked(name, ScatterOp::Add, axis, &indices, g)
        })
    })
}

/// Of several writes to one place, only the last gets a gradient. PyTorch gives each one, and
/// documents that as wrong.
pub(crate) fn scatter<B: Backend>(
    name: &'static str,
    op: ScatterOp,
    x: &mut Tensor<B>,
    axis: usize,
    indices: &Tensor<B>,
    source: Tensor<B>,
) -> Result<Tensor<B>> {
    let (link, indices) = (Link::new(name, [&*x, &source]), indices.clone());
    x.scatter_unchecked(name, op, axis, &indices, source)?;
    Ok(link.attach(x.take(), move |mut g, sink| {
        sink.give(1, || {
            let reached = g.gather_unchecked(axis, &indices)?;
            if op == ScatterOp::Add {
                return Ok(reached);
            }
            let turns = g.positions(indices.shape()[axis])?.spread(axis, indices.shape())?;
            let mut last = Tensor::zeros(g.shape(), DType::I64, &g.device())?;
            last.scatter_unchecked(name, op, axis, &indices, turns.clone())?;
            reached.masked_fill(last.gather_unchecked(axis, &indices)?.ne(turns), 0)
        })?;
        sink.give(0, || {
            if op == ScatterOp::Assign {
                g.scatter(axis, indices, 0)?;
            }
            Ok(g)
        })
    }))
}

pub(crate) fn slice_assign<B: Backend>(
    x: &mut Tensor<B>,
    slices: &[Slice],
    source: Tensor<B>,
) -> Result<Tensor<B>> {
    let (link, slices) = (Link::new("slice_assign", [&*x, &source]), slices.to_vec());
    x.slice_assign(&slices, source)?;
    Ok(link.attach(x.take(), move |mut g, sink| {
        // A view would hold `g`, and make the next line copy all of it.
        sink.give(1, || g.clone().slice(&slices)?.compact())?;
        sink.give(0, || g.slice_assign(&slices, 0).map(|()| g))
    }))
}
