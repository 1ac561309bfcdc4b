//! Norms of vectors, and the distances and angles between them.

use sconce_core::{Backend, DType, ErrorKind};
use serde_json::{Value as Json, json};

use super::{Entry, Results, Values};
use crate::case::{Fault, axes, scalar_json};
use crate::compare::Accuracy::Composite;
use crate::generate::Draw;
use crate::generate::Values::Tame;
use crate::records::neural::{eps, last, width};
use crate::records::{FLOATS, Family, Record};
use crate::reference::{axis, broadcast, chosen, map_lanes};
use crate::value::{Value, real};

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let smooth = Record::of(Family::Reductions).on(FLOATS).with(Tame, Composite);
    let (along, over) =
        (smooth.ranks(1..=6), |d: &mut Draw<'_>| json!([d.x(), power(d, true), d.axes()]));
    vec![
        smooth.op(
            "norm",
            over,
            |args| norm(false, args),
            |args| {
                let (x, p) = (args.tensor()?, args.real()?);
                Ok(vec![axes!(args, axes => x.norm(p, axes))?])
            },
        ),
        smooth.op(
            "norm_keepdim",
            over,
            |args| norm(true, args),
            |args| {
                let (x, p) = (args.tensor()?, args.real()?);
                Ok(vec![axes!(args, axes => x.norm_keepdim(p, axes))?])
            },
        ),
        along.op(
            "normalize",
            |d| json!([d.x(), d.rng().pick(&[1.0, 2.0, 3.0]), d.axis().1, eps(d)]),
            normalize,
            |args| Ok(vec![args.tensor()?.normalize(args.real()?, args.int()?, args.real()?)?]),
        ),
        along.op("cosine_similarity", draw_cosine, cosine, |args| {
            Ok(vec![args.tensor()?.cosine_similarity(args.tensor()?, args.int()?, args.real()?)?])
        }),
        smooth.ranks(2..=6).op("cdist", draw_cdist, cdist, |args| {
            Ok(vec![args.tensor()?.cdist(args.tensor()?, args.real()?)?])
        }),
    ]
}

fn power(d: &mut Draw<'_>, may_be_negative: bool) -> Json {
    let powers = [0.0, 1.0, 2.0, 2.0, 1.5, 3.0, f64::INFINITY, f64::NEG_INFINITY];
    scalar_json(d.rng().pick(&powers[..7 + usize::from(may_be_negative)]).into())
}

fn length(p: f64, values: impl Iterator<Item = f64>) -> f64 {
    match p {
        0.0 => values.filter(|&value| value != 0.0).count() as f64,
        f64::INFINITY => values.map(f64::abs).fold(0.0, f64::max),
        f64::NEG_INFINITY => values.map(f64::abs).fold(f64::INFINITY, f64::min),
        _ => values.map(|value| value.abs().powf(p)).sum::<f64>().powf(1.0 / p),
    }
}

fn norm(keeps: bool, args: &mut Values<'_>) -> Results {
    let (x, p) = (args.tensor()?, args.real()?);
    let axes = chosen(args.axes()?, x.rank());
    if p.is_infinite() && x.shape.iter().zip(&axes).any(|(&len, &reduced)| reduced && len == 0) {
        return Err(Fault::of(ErrorKind::Shape));
    }
    Ok(vec![x.reduced(&axes, keeps, x.dtype, |elements| {
        length(p, elements.iter().map(|&element| real(element))).into()
    })])
}

fn unit(x: &Value, p: f64, axis: usize, eps: f64) -> Value {
    map_lanes(x, axis, DType::F64, |lane| {
        let length = length(p, lane.iter().map(|&element| real(element))).max(eps);
        lane.iter().map(|&element| (real(element) / length).into()).collect()
    })
}

fn normalize(args: &mut Values<'_>) -> Results {
    let (x, p) = (args.tensor()?, args.real()?);
    Ok(vec![unit(&x, p, axis(args.int()?, x.rank()), args.real()?).map(x.dtype, |element| element)])
}

fn draw_cosine(d: &mut Draw<'_>) -> Json {
    let shape = d.within(&d.shape.clone());
    json!([d.x(), d.tensor(&shape), d.axis().1, eps(d)])
}

fn cosine(args: &mut Values<'_>) -> Results {
    let (x, y, named, eps) = (args.tensor()?, args.tensor()?, args.int()?, args.real()?);
    let [a, b] = [&x, &y]
        .map(|it| unit(&it.remap(&x.shape, <[_]>::to_vec), 2.0, axis(named, x.rank()), eps));
    let products =
        Value::from_fn(DType::F64, &x.shape, |index| (a.real(index) * b.real(index)).into());
    let sum = |elements: &[_]| elements.iter().map(|&element| real(element)).sum::<f64>().into();
    Ok(vec![products.reduced(&chosen(Some(vec![named]), x.rank()), false, x.dtype, sum)])
}

fn draw_cdist(d: &mut Draw<'_>) -> Json {
    let mut shape = d.within(&d.shape.clone()[..d.rank() - 2]);
    shape.extend([width(d), last(d)]);
    let (other, p) = (d.tensor(&shape), power(d, false));
    if d.chance(0.5) { json!([d.x(), other, p]) } else { json!([other, d.x(), p]) }
}

fn cdist(args: &mut Values<'_>) -> Results {
    let (a, b, p) = (args.tensor()?, args.tensor()?, args.real()?);
    let batch = broadcast(&a.shape[..a.rank() - 2], &b.shape[..b.rank() - 2]);
    let shape = [&batch[..], &[a.shape[a.rank() - 2], b.shape[b.rank() - 2]]].concat();
    Ok(vec![Value::from_fn(a.dtype, &shape, |index| {
        let row = |x: &Value, at: usize| {
            x.position(&[&index[..batch.len()], &[index[batch.len() + at], 0]].concat())
        };
        let (ours, theirs) = (row(&a, 0), row(&b, 1));
        length(
            p,
            (0..a.shape[a.rank() - 1])
                .map(|at| real(a.elements[ours + at]) - real(b.elements[theirs + at])),
        )
        .into()
    })])
}
