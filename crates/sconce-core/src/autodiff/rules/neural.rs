//! The fused ops. What is cheap to compute again is not saved.

use sconce_cpu::neural;

use super::zeros;
use crate::autodiff::graph::{Link, Saved};
use crate::autodiff::sink::{Sink, summed_to};
use crate::ops::{AttentionOperands, AttentionWeights, Pairing, Rows};
use crate::structured::{Spec, shortcut};
use crate::{Backend, Result, Tensor};

pub(crate) fn rows<B: Backend>(
    name: &'static str,
    x: Tensor<B>,
    function: Rows<'_, B>,
) -> Result<Tensor<B>> {
    let (weight, bias, eps, centers) = match function {
        Rows::LayerNorm { weight, bias, eps } => (weight, bias, eps, true),
        Rows::RmsNorm { weight, eps } => (weight, None, eps, false),
        Rows::Softmax | Rows::LogSoftmax => return softmax(name, x, function),
    };
    let link = Link::new(name, [Some(&x), Some(weight), bias]);
    let (input, weight) = (link.save_for(&[0, 1], &x), link.save_for(&[0], weight));
    Ok(link.attach(x.rows(name, function)?, move |g, sink| {
        if !sink.wants(0) && !sink.wants(1) {
            return sink.give(2, || Ok(g));
        }
        let (x, weight) =
            (input.into_wide()?, sink.wants(0).then(|| weight.into_wide()).transpose()?);
        if let Some(weight) = weight.as_ref().filter(|&it| shortcut::suits_singles(&[&x, it, &g])) {
            let outputs = [&x, weight, weight].map(Spec::of);
            let gradients =
                shortcut::run(name, g.storage.device(), &[&x, weight, &g], outputs, &|call| {
                    let (x, weight, g) = (call.input(0)?, call.input(1)?, call.input(2)?);
                    neural::NormGradient { center: centers, eps, x, weight, g }.run(call.singles()?)
                })?;
            return give_each(sink, gradients);
        }
        sink.give(2, || Ok(g.clone()))?;
        let last = [x.last_axis()?].into_iter().collect();
        let x = if centers { x.centered(last)? } else { x };
        let (unit, scale) = x.over_root_mean_square(eps)?;
        sink.give(1, || &g * &unit)?;
        let Some(weight) = weight else { return Ok(()) };
        sink.give(0, || {
            let g = (g * weight)?;
            let along = (&g * &unit)?.mean_keepdim(-1)?;
            let mean = centers.then(|| g.clone().mean_keepdim(-1));
            mean.into_iter().try_fold((g - unit * along)?, Tensor::sub)? * scale
        })
    }))
}

fn give_each<B: Backend>(sink: &mut Sink<'_, B>, gradients: [Tensor<B>; 3]) -> Result<()> {
    gradients.into_iter().enumerate().try_for_each(|(input, it)| sink.give(input, || Ok(it)))
}

fn softmax<B: Backend>(
    name: &'static str,
    x: Tensor<B>,
    function: Rows<'_, B>,
) -> Result<Tensor<B>> {
    let (link, is_log) = (Link::new(name, [&x]), matches!(function, Rows::LogSoftmax));
    let y = x.rows(name, function)?;
    let output = Saved::of(&y);
    Ok(link.attach(y, move |g, sink| {
        let y = sink.result(output)?;
        sink.give(0, || {
            let has_long_rows = y.layout.is_contiguous() && y.shape().last() >= Some(&16);
            if has_long_rows && shortcut::suits_singles(&[&g, &y]) {
                return shortcut::over(name, g, &[&y], &|call| {
                    neural::through_softmax(
                        is_log,
                        call.optional(0),
                        call.input(1)?,
                        call.output()?,
                    )
                });
            }
            if !is_log {
                return through_softmax(g, y);
            }
            let spread = (y.exp()? * g.clone().sum_keepdim(-1))?;
            g - spread
        })
    }))
}

/// The gradient of the scores, given that of their softmax `y`.
fn through_softmax<B: Backend>(g: Tensor<B>, y: Tensor<B>) -> Result<Tensor<B>> {
    let mean = (&g * &y)?.sum_keepdim(-1)?;
    (g - mean)? * y
}

pub(crate) fn rope<B: Backend>(
    [x, cos, sin]: [Tensor<B>; 3],
    pairing: Pairing,
) -> Result<Tensor<B>> {
    let link = Link::new("rope", [&x, &cos, &sin]);
    let (input, tables) =
        (link.save_for(&[1, 2], &x), [&cos, &sin].map(|it| link.save_for(&[0], it)));
    Ok(link.attach(x.rotate(cos, sin, pairing)?, move |g, sink| {
        if sink.wants(1) || sink.wants(2) {
            let ([a, b], [g_a, g_b]) =
                (pairing.members(&input.into_wide()?)?, pairing.members(&g)?);
            sink.give(1, || (&g_a * &a)? + &g_b * &b)?;
            sink.give(2, || (g_b * a)? - g_a * b)?;
        }
        sink.give(0, || g.rotate(tables[0].wide()?, tables[1].wide()?.neg()?, pairing))
    }))
}

/// The weights are computed again, a band at a time, so memory still grows only with the length.
pub(crate) fn attention<B: Backend>(operands: AttentionOperands<B>) -> Result<Tensor<B>> {
    let AttentionOperands { queries, keys, values, mask, .. } = &operands;
    let link = Link::new("attention", [Some(queries), Some(keys), Some(values), mask.as_ref()]);
    Ok(link.attach(operands.run()?, move |g, sink| {
        through_attention(&operands.map(Tensor::widen)?, &g, sink)
    }))
}

fn through_attention<B: Backend>(
    op: &AttentionOperands<B>,
    g: &Tensor<B>,
    sink: &mut Sink<'_, B>,
) -> Result<()> {
    let AttentionOperands { queries, keys, values, scale, .. } = op;
    if op.is_empty() {
        let mut inputs = op.tensors().enumerate();
        return inputs.try_for_each(|(input, x)| sink.give(input, || zeros(x.shape(), g)));
    }
    // A hidden key may hold anything, and its gradient of 0 must not make NaN of that. A key that is
    // seen and not finite has made NaN of the weights already.
    let finite_keys = match op.hides_keys() && sink.wants(0) {
        true => keys.clone().is_finite()?.where_cond(keys, 0)?,
        false => keys.clone(),
    };
    if !sink.wants(3)
        && let Some(gradients) = op.gradients_on_host(g, &finite_keys)?
    {
        return give_each(sink, gradients);
    }
    let (mut of_queries, mut of_mask) = (op.by_bands(), op.by_bands());
    let mut dropout = op.dropout.clone();
    for band in op.bands() {
        let rows = |x: &Tensor<B>| x.clone().narrow(2, band.start, band.len());
        let AttentionWeights { softmax: weights, sees, capped } = op.weights(band.clone(), keys)?;
        let shape: [usize; 4] = weights.dims()?;
        let weights =
            sees.into_iter().try_fold(weights, |weights, sees| sees.where_cond(weights, 0))?;
        let (weights, g) = (op.by_key_head(weights)?, op.by_key_head(rows(g)?)?);
        let kept = dropout
            .as_mut()
            .map(|(p, generator)| weights.ones_like()?.dropout(*p, generator))
            .transpose()?;
        let dropped = |x: Tensor<B>| kept.iter().try_fold(x, Tensor::mul);
        sink.give(2, || dropped(weights.clone())?.transpose(2, 3)?.matmul(&g))?;
        let scores = through_softmax(dropped(g.matmul(values.clone().transpose(2, 3))?)?, weights)?;
        if let Some(mask) = op.mask_of(&band).filter(|_| sink.wants(3)) {
            let part = summed_to(scores.clone().reshape(shape)?, mask?.shape())?;
            if op.masks_each_query() {
                of_mask.put(band.start, part)?;
            } else {
                sink.give(3, || Ok(part))?;
            }
        }
        let slope = capped.map(|tanh| op.by_key_head((1.0 - tanh.nan_to_num(0, 0, 0)?.square()?)?));
        let scores = slope.into_iter().try_fold((scores * *scale)?, Tensor::mul)?;
        sink.give(1, || scores.clone().transpose(2, 3)?.matmul(op.by_key_head(rows(queries)?)))?;
        if sink.wants(0) {
            let shape = [shape[0], shape[1], shape[2], keys.shape()[3]];
            of_queries.put(band.start, scores.matmul(&finite_keys)?.reshape(shape)?)?;
        }
    }
    if op.masks_each_query() {
        sink.give(3, || of_mask.whole())?;
    }
    sink.give(0, || of_queries.whole())
}
