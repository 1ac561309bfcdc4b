//! The norms that take their statistics from their input.

use sconce_core::Backend;
use serde_json::{Value as Json, json};

use super::{Entry, Results, Values};
use crate::compare::Accuracy::Composite;
use crate::generate::Draw;
use crate::generate::Values::Tame;
use crate::records::neural::{divisor, eps};
use crate::records::{FLOATS, Family, Record};
use crate::reference::mean;
use crate::value::{Value, real};

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let layer = Record::of(Family::Neural).on(FLOATS).with(Tame, Composite).ranks(1..=6);
    vec![
        layer.optional(&[1, 2]).op(
            "layer_norm",
            |d| draw(d, false, true),
            |args| over_last(args, false, true),
            |args| {
                Ok(vec![args.tensor()?.layer_norm(
                    args.optional()?.as_ref(),
                    args.optional()?.as_ref(),
                    args.real()?,
                )?])
            },
        ),
        layer.optional(&[2, 3]).op(
            "layer_norm_over",
            |d| draw(d, true, true),
            |args| over_last(args, true, true),
            |args| {
                Ok(vec![args.tensor()?.layer_norm_over(
                    args.count()?,
                    args.optional()?.as_ref(),
                    args.optional()?.as_ref(),
                    args.real()?,
                )?])
            },
        ),
        layer.optional(&[1]).op(
            "rms_norm",
            |d| draw(d, false, false),
            |args| over_last(args, false, false),
            |args| Ok(vec![args.tensor()?.rms_norm(args.optional()?.as_ref(), args.real()?)?]),
        ),
        layer.optional(&[2]).op(
            "rms_norm_over",
            |d| draw(d, true, false),
            |args| over_last(args, true, false),
            |args| {
                Ok(vec![args.tensor()?.rms_norm_over(
                    args.count()?,
                    args.optional()?.as_ref(),
                    args.real()?,
                )?])
            },
        ),
        layer.ranks(2..=6).optional(&[2, 3]).op("group_norm", draw_groups, over_groups, |args| {
            Ok(vec![args.tensor()?.group_norm(
                args.count()?,
                args.optional()?.as_ref(),
                args.optional()?.as_ref(),
                args.real()?,
            )?])
        }),
    ]
}

/// A norm that `names_axes` is told how many it has, and one that `centers` has a bias.
fn draw(d: &mut Draw<'_>, names_axes: bool, centers: bool) -> Json {
    let axes = if d.chance(0.7) { 1 } else { d.between(1, d.rank()) };
    let shape = d.shape[d.rank() - axes..].to_vec();
    let weight = if names_axes || axes == 1 { d.optional(&shape) } else { d.tensor(&shape) };
    let args = [
        Some(d.x()),
        names_axes.then(|| json!(axes)),
        Some(weight),
        centers.then(|| d.optional(&shape)),
        Some(json!(eps(d))),
    ];
    args.into_iter().flatten().collect()
}

/// Normalises each run of `len` elements, and applies the parameters at the index that `place` gives.
fn normalized(
    x: &Value,
    len: usize,
    centers: bool,
    eps: f64,
    [weight, bias]: [Option<Value>; 2],
    place: fn(&[usize]) -> &[usize],
) -> Results {
    let statistics = |run: &[_]| {
        let values = run.iter().map(|&element| real(element));
        let center = if centers { mean(values.clone()) } else { 0.0 };
        (center, (mean(values.map(|value| (value - center).powi(2))) + eps).sqrt())
    };
    let runs: Vec<_> = x.elements.chunks(len.max(1)).map(statistics).collect();
    Ok(vec![Value::from_fn(x.dtype, &x.shape, |index| {
        let (center, spread) = runs[x.position(index) / len];
        let of = |parameter: &Option<Value>, none| {
            parameter.as_ref().map_or(none, |it| it.real(place(index)))
        };
        ((x.real(index) - center) / spread * of(&weight, 1.0) + of(&bias, 0.0)).into()
    })])
}

fn over_last(args: &mut Values<'_>, names_axes: bool, centers: bool) -> Results {
    let (x, axes, weight) =
        (args.tensor()?, names_axes.then(|| args.count()).transpose()?, args.optional()?);
    let axes = axes.or(weight.as_ref().map(Value::rank)).unwrap_or(1);
    let parameters = [weight, if centers { args.optional()? } else { None }];
    normalized(
        &x,
        x.shape[x.rank() - axes..].iter().product(),
        centers,
        args.real()?,
        parameters,
        |index| index,
    )
}

fn draw_groups(d: &mut Draw<'_>) -> Json {
    let channels = d.shape[1];
    json!([d.x(), divisor(d, channels), d.bias(channels), d.bias(channels), eps(d)])
}

fn over_groups(args: &mut Values<'_>) -> Results {
    let (x, groups, parameters) =
        (args.tensor()?, args.count()?, [args.optional()?, args.optional()?]);
    normalized(
        &x,
        x.shape[1..].iter().product::<usize>() / groups,
        true,
        args.real()?,
        parameters,
        |index| &index[1..2],
    )
}
