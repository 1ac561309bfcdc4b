//! Reductions, with their axes kept at length 1, and running totals.

use crate::args::AxisSet;
use crate::autodiff::graph::{Link, Saved};
use crate::backend::{ReduceOp, ScanOp};
use crate::layout::dims;
use crate::{Backend, DType, Result, Tensor};

pub(crate) fn reduce<B: Backend>(op: ReduceOp, x: Tensor<B>, axes: AxisSet) -> Result<Tensor<B>> {
    let (link, shape, count) = (Link::new("reduction", [&x]), dims(x.shape()), x.count(axes));
    if matches!(op, ReduceOp::Sum | ReduceOp::Mean) {
        return Ok(link.attach(x.reduce(op, axes)?, move |g, sink| {
            sink.give(0, || {
                if op == ReduceOp::Mean { g.div(count)? } else { g }.broadcast_to(&shape)
            })
        }));
    }
    let input = Saved::of(&x);
    Ok(link.attach(x.reduce(op, axes)?, move |g, sink| {
        let x = input.into_wide()?;
        let how_many = |flags: Tensor<B>| flags.reduce(ReduceOp::Sum, axes);
        sink.give(0, || {
            if op == ReduceOp::Prod {
                // The product of the others, with no division by zero.
                let is_zero = x.clone().eq(0)?;
                let x = x.masked_fill(&is_zero, 1)?;
                let has_other_zero = how_many(is_zero.clone())?.gt(is_zero.cast(DType::I64))?;
                return g * (x.clone().reduce(op, axes)? / x)?.masked_fill(has_other_zero, 0);
            }
            let wins = x.clone().eq(x.reduce(op, axes))?;
            let (ties, wins) = (how_many(wins.clone())?.cast(g.dtype)?, wins.cast(g.dtype)?);
            (g / ties)? * wins
        })
    }))
}

pub(crate) fn log_sum_exp<B: Backend>(x: Tensor<B>, axes: AxisSet) -> Result<Tensor<B>> {
    let (link, input) = (Link::new("logsumexp", [&x]), Saved::of(&x));
    let (dtype, wide) = (x.dtype, x.widen()?.log_sum_exp(axes)?);
    let output = Saved::of(&wide);
    Ok(link.attach(wide.cast(dtype)?, move |g, sink| {
        sink.give(0, || (input.into_wide()? - output.into_wide())?.exp()? * g)
    }))
}

pub(crate) fn scan<B: Backend>(
    name: &'static str,
    op: ScanOp,
    x: Tensor<B>,
    axis: usize,
) -> Result<Tensor<B>> {
    let link = Link::new(name, [&x]);
    let sum_of_later = move |x: Tensor<B>| x.flip(axis)?.cumsum(axis)?.flip(axis);
    if op == ScanOp::Sum {
        return Ok(link.attach(x.cumsum(axis)?, move |g, sink| sink.give(0, || sum_of_later(g))));
    }
    let input = Saved::of(&x);
    Ok(link.attach(x.cumprod(axis)?, move |g, sink| {
        let x = input.into_wide()?;
        // The first zero gets what it would as a 1, and everything after it gets nothing.
        let (is_zero, zeros_so_far) = (x.clone().eq(0)?, x.clone().eq(0)?.cumsum(axis)?);
        let is_first = is_zero.and(zeros_so_far.clone().eq(1))?;
        let weighted = |x: Tensor<B>| sum_of_later((x.cumprod(axis)? * &g)?);
        let at_first = weighted(x.clone().masked_fill(&is_first, 1)?)?;
        let elsewhere = (weighted(x.clone())? / x)?.masked_fill(zeros_so_far.gt(0), 0)?;
        sink.give(0, || is_first.where_cond(at_first, elsewhere))
    }))
}
