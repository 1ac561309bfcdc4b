//! Ops that only move elements.

use super::zeros;
use crate::autodiff::graph::Link;
use crate::autodiff::sink::summed_to;
use crate::autodiff::{is_recording, no_grad, recorder};
use crate::layout::{Layout, dims};
use crate::{Backend, Result, Scalar, Tensor};

pub(crate) fn copy<B: Backend>(
    name: &'static str,
    x: Tensor<B>,
    copy: &dyn Fn(Tensor<B>) -> Result<Tensor<B>>,
) -> Result<Tensor<B>> {
    let (link, shape, device) = (Link::new(name, [&x]), dims(x.shape()), x.device());
    Ok(link.attach(copy(x)?, move |g, sink| {
        sink.give(0, || g.to_device(&device)?.reshape(shape.as_slice()))
    }))
}

/// The same view of a row-major tensor says where each element came from.
pub(crate) fn view<B: Backend>(
    x: Tensor<B>,
    change: &dyn Fn(Layout) -> Result<Layout>,
) -> Result<Tensor<B>> {
    let (link, whole) = (Link::new("view", [&x]), x.layout.packed_row_major());
    let (y, region) = (x.map_layout(change)?, change(whole.clone())?);
    Ok(link.attach(y, move |g, sink| {
        let part = (g.numel() > 0 && !is_recording()).then(|| region.clone().without_repeats());
        let Some(region) = part.filter(|part| part.numel() < whole.numel()) else {
            return sink.give(0, || put_back(g, region, whole.shape()));
        };
        sink.add_in_place(0, &g.device(), |total| {
            *total = total.take().contiguous()?;
            total.make_writable("backward")?;
            let (g, offset) =
                (summed_to(g, region.shape())?, total.layout.offset() + region.offset());
            add_windows(total, region.at(offset), g)
        })
    }))
}

/// Adds each element of `g` at its place in `region`, in a row-major tensor of `shape`.
fn put_back<B: Backend>(g: Tensor<B>, region: Layout, shape: &[usize]) -> Result<Tensor<B>> {
    if recorder([&g]).is_some() {
        let (link, total) =
            (Link::new("view", [&g]), no_grad(|| put_back(g, region.clone(), shape))?);
        return Ok(link.attach(total, move |g, sink| {
            let take = |whole: Layout| Ok(region.clone().at(whole.offset() + region.offset()));
            sink.give(0, || g.contiguous()?.map_layout(take))
        }));
    }
    if g.numel() == 0 {
        return zeros(shape, &g);
    }
    let region = region.without_repeats();
    let g = summed_to(g, region.shape())?;
    if region.is_dense() && region.numel() == shape.iter().product() {
        return g.permute(region.memory_order().as_slice())?.reshape(shape);
    }
    let mut total = zeros(shape, &g)?;
    match region.overlapping_axis() {
        None => total.write_region(region, &g)?,
        Some(_) => add_windows(&mut total, region, g)?,
    }
    Ok(total)
}

/// Takes overlapping windows apart, until no two elements of a part share memory.
fn add_windows<B: Backend>(total: &mut Tensor<B>, region: Layout, g: Tensor<B>) -> Result<()> {
    let Some(axis) = region.overlapping_axis() else {
        let sum = g.add(total.clone().with_layout(region.clone()))?;
        return total.write_region(region, &sum);
    };
    (0..region.shape()[axis]).try_for_each(|at| {
        add_windows(total, region.clone().selected(axis, at), g.clone().select(axis, at)?)
    })
}

pub(crate) fn cat<B: Backend>(pieces: Vec<Tensor<B>>, axis: usize) -> Result<Tensor<B>> {
    let link = Link::new("cat", &pieces);
    let sizes: Vec<_> =
        pieces.iter().filter_map(|piece| piece.shape().get(axis).copied()).collect();
    Ok(link.attach(Tensor::cat(pieces, axis)?, move |g, sink| {
        let mut parts = g.split(sizes, axis)?.into_iter().enumerate();
        parts.try_for_each(|(piece, part)| sink.give(piece, || Ok(part)))
    }))
}

pub(crate) fn pad<B: Backend>(
    x: Tensor<B>,
    widths: &[(usize, usize)],
    value: Scalar,
) -> Result<Tensor<B>> {
    let link = Link::new("pad", [&x]);
    let inner: Vec<_> = widths.iter().zip(x.shape()).map(|(width, &len)| (width.0, len)).collect();
    Ok(link.attach(x.pad(widths, value)?, move |g, sink| {
        let mut axes = inner.into_iter().enumerate();
        sink.give(0, || axes.try_fold(g, |g, (axis, (start, len))| g.narrow(axis, start, len)))
    }))
}
