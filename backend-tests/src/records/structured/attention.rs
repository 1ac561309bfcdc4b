//! `attention`.

use sconce_core::{AttentionOptions, Backend, DType, Element, Generator, Scalar, Tensor};
use serde_json::{Value as Json, json};

use super::{Entry, Results, Values};
use crate::case::{Args, Fault, Options, set};
use crate::compare::Accuracy::Composite;
use crate::generate::Values::{Bias, Tame};
use crate::generate::{Draw, Rng};
use crate::records::neural::{divisor, last, width};
use crate::records::{FLOATS, Family, Record};
use crate::reference::{fraction, log_softmax};
use crate::value::{Value, each_index, with};

const KEYS: &[&str] = &["mask", "causal", "scale", "window", "softcap", "dropout"];

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let layer = Record::of(Family::Neural).on(FLOATS).with(Tame, Composite).ranks(4..=4);
    vec![layer.options("AttentionOptions").op("attention", draw, reference, |args| {
        Ok(vec![args.tensor()?.attention(args.tensor()?, args.tensor()?, options(args)?)?])
    })]
}

fn draw(d: &mut Draw<'_>) -> Json {
    let (batch, heads, queries) = (d.shape[0], d.shape[1], d.shape[2]);
    let key_heads = divisor(d, heads);
    let keys = if queries < 9 && d.chance(0.4) { queries } else { width(d) };
    let value_width = if last(d) < 40 && d.chance(0.5) { last(d) } else { width(d) };
    // At times the batch axis is left out.
    let first = usize::from(batch == 1 && d.chance(0.5));
    let q = if first == 1 { d.step("select", json!([d.x(), 0, 0])) } else { d.x() };
    let [k, v] =
        [last(d), value_width].map(|width| d.tensor(&[batch, key_heads, keys, width][first..]));
    let mut options = json!({"causal": d.chance(0.4)});
    if d.chance(0.6) {
        let shape = d.within(&[batch, heads, queries, keys][first..]);
        let dtype = if d.chance(0.6) { DType::Bool } else { d.dtype };
        options["mask"] = d.tensor_of(dtype, &shape, Bias);
    }
    options["scale"] = json!(d.chance(0.3).then_some(0.125));
    options["softcap"] = json!(d.chance(0.2).then_some(1.5));
    match d.between(0, 9) {
        0..=2 => options["window"] = json!(d.between(1, 4)),
        3 => options["dropout"] = json!([0.25, d.between(0, 9999)]),
        _ => {}
    }
    json!([q, k, v, options])
}

/// A case gives the chance, or that and a seed.
fn dropout(options: &Options<'_>) -> Result<Option<(f64, u64)>, Fault> {
    let numbers = options.reals("dropout")?;
    Ok(numbers.first().map(|&p| (p, numbers.get(1).map_or(0, |&seed| seed as u64))))
}

fn options<B: Backend>(args: &mut Args<'_, Tensor<B>>) -> Result<AttentionOptions<B>, Fault> {
    let given = args.options(KEYS)?;
    let options = set(
        AttentionOptions::default(),
        args.option_tensor(&given, "mask")?,
        AttentionOptions::mask,
    );
    let options =
        set(options, given.scalar("causal")?.map(bool::from_scalar), AttentionOptions::causal);
    let options = set(options, given.real("scale")?, AttentionOptions::scale);
    let options = set(options, given.count("window")?, AttentionOptions::window);
    let options = set(options, given.real("softcap")?, AttentionOptions::softcap);
    Ok(set(options, dropout(&given)?, |options, (p, seed)| {
        options.dropout(p, &mut Generator::seed(seed))
    }))
}

fn reference(args: &mut Values<'_>) -> Results {
    let (q, k, v, options) = (args.tensor()?, args.tensor()?, args.tensor()?, args.options(KEYS)?);
    let shape = with(&q.shape, q.rank() - 1, v.shape[q.rank() - 1]);
    let [q, k, v] = [q, k, v].map(|x| x.with_rank(4));
    let (mask, window, cap) =
        (args.option_tensor(&options, "mask")?, options.count("window")?, options.real("softcap")?);
    let causal = window.is_some() || options.flag("causal")? == Some(true);
    let (queries, keys, width) = (q.shape[2], k.shape[2], q.shape[3]);
    let scale = options.real("scale")?.unwrap_or(1.0 / (width as f64).sqrt());
    let (p, seed) = dropout(&options)?.unwrap_or_default();
    let (mut rng, mut elements) = (Rng::new(Rng::new(seed).bits()), Vec::new());
    each_index(&q.shape[..3], |index| {
        let (batch, head, query) = (index[0], index[1], index[2]);
        let key_head = head / (q.shape[1] / k.shape[1]);
        let score = |key: usize| {
            let term = |at| {
                scale * q.real(&[batch, head, query, at]) * k.real(&[batch, key_head, key, at])
            };
            let age = (query + keys).checked_sub(key + queries);
            let bias = match mask.as_ref().map(|mask| mask.get(&[batch, head, query, key])) {
                _ if causal && age.is_none_or(|age| age >= window.unwrap_or(keys)) => {
                    f64::NEG_INFINITY
                }
                Some(Scalar::Bool(false)) => f64::NEG_INFINITY,
                Some(Scalar::Float(bias)) => bias,
                _ => 0.0,
            };
            let score = (0..width).map(term).sum::<f64>();
            cap.map_or(score, |cap| cap * (score / cap).tanh()) + bias
        };
        let scores: Vec<_> = (0..keys).map(score).collect();
        let seen = if scores.iter().all(|&score| score == f64::NEG_INFINITY) { 0 } else { keys };
        let weight =
            |log: f64| if fraction(&mut rng, 53) < p { 0.0 } else { log.exp() / (1.0 - p) };
        let weights: Vec<_> = log_softmax(&scores).into_iter().map(weight).collect();
        let mix = |at| {
            (0..seen).map(|key| weights[key] * v.real(&[batch, key_head, key, at])).sum::<f64>()
        };
        elements.extend((0..v.shape[3]).map(mix).map(Scalar::Float));
    });
    Ok(vec![Value { dtype: DType::F64, shape, elements }.map(q.dtype, |element| element)])
}
