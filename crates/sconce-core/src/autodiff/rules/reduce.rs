//! Reductions, with their axes kept at length 1.

use sconce_base::exhaustive::ReduceOp::*;

use crate::args::AxisSet;
use crate::autodiff::graph::{Link, Saved};
use crate::autodiff::is_recording;
use crate::backend::{ReduceOp, unsupported};
use crate::layout::{Dims, dims};
use crate::{Backend, DType, Result, Tensor};

pub(crate) fn reduce<B: Backend>(op: ReduceOp, x: Tensor<B>, axes: AxisSet) -> Result<Tensor<B>> {
    let (link, shape, count) = (Link::new("reduction", [&x]), dims(x.shape()), x.count(axes));
    let is_linear = matches!(op, ReduceOp::Sum | ReduceOp::Mean);
    let input = if is_linear { Saved::NOTHING } else { Saved::of(&x) };
    Ok(link.attach(x.reduce(op, axes)?, move |g, sink| {
        sink.give(0, || match op.exhaustive() {
            Sum => g.broadcast_to(&shape),
            Mean => g.div(count)?.broadcast_to(&shape),
            Prod => g * product_of_others(input.into_wide()?, axes),
            Max | Min => {
                let x = input.into_wide()?.detach();
                let wins = x.clone().eq(x.reduce(op, axes))?;
                let ties = wins.clone().reduce(ReduceOp::Sum, axes)?.cast(g.dtype)?;
                let wins = wins.cast(g.dtype)?;
                (g / ties)? * wins
            }
            ArgMax | ArgMin => Err(unsupported(op)),
        })
    }))
}

/// For each element, the product of the others over `axes`.
fn product_of_others<B: Backend>(x: Tensor<B>, axes: AxisSet) -> Result<Tensor<B>> {
    let (dtype, total) = (x.dtype, x.clone().detach().reduce(ReduceOp::Prod, axes)?);
    let least = if dtype == DType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
    let is_normal = total.clone().abs()?.ge(least)?.and(total.clone().is_finite())?;
    if !is_recording() && is_normal.all(..)?.item()? {
        return total / x;
    }
    // A part of the product may overflow where the whole does not.
    others_without_division(x.widest()?, axes)?.cast(dtype)
}

/// The product of the elements before each one, times that of those after it. It takes more passes
/// than a division, but is right at zeros, and so are its derivatives.
fn others_without_division<B: Backend>(x: Tensor<B>, axes: AxisSet) -> Result<Tensor<B>> {
    if x.numel() == 0 {
        return Ok(x);
    }
    let (mut order, mut back): (Dims, Dims) = ((0..x.rank()).collect(), (0..x.rank()).collect());
    order.sort_by_key(|&axis| axes.contains(axis));
    back.sort_by_key(|&place| order[place]);
    let (count, x) = (x.count(axes), x.permute(order.as_slice())?);
    let (shape, rows) = (dims(x.shape()), x.reshape((-1, count))?);
    let after = rows.clone().flip(1)?.product_before(1)?.flip(1)?;
    (rows.product_before(1)? * after)?.reshape(shape.as_slice())?.permute(back.as_slice())
}

/// The gradient is the softmax. Subtracting the result instead would lose it for large inputs.
pub(crate) fn log_sum_exp<B: Backend>(x: Tensor<B>, axes: AxisSet) -> Result<Tensor<B>> {
    let (link, input, dtype) = (Link::new("logsumexp", [&x]), Saved::of(&x), x.dtype);
    let (total, shift) = x.shifted_total(axes)?;
    let y = (total.clone().log()? + &shift)?.cast(dtype)?;
    Ok(link.attach(y, move |g, sink| {
        sink.give(0, || {
            let powers = (input.into_wide()? - shift)?.exp()?;
            // The saved total is not tracked.
            let total =
                if is_recording() { powers.clone().reduce(ReduceOp::Sum, axes)? } else { total };
            powers * (g / total)
        })
    }))
}
