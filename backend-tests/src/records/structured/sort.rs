//! Sorting, and elements by their rank.

use std::cmp::Ordering;

use sconce_core::{Backend, DType, Order, Scalar};
use serde_json::{Value as Json, json};

use super::Entry;
use crate::case::{Args, Fault};
use crate::compare::Accuracy::Composite;
use crate::generate::Draw;
use crate::generate::Values::Tame;
use crate::records::{FLOATS, Family, NUMBERS, Record};
use crate::reference::{axis, chosen, first_extreme, gather, map_lanes, narrow, order};
use crate::value::{Value, real};

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let along = Record::of(Family::Indexing).ranks(1..=6);
    let filled = along.when(|shape| !shape.contains(&0));
    vec![
        along.op(
            "sort",
            draw,
            |args| Ok(vec![sorted(args)?.0]),
            |args| Ok(vec![args.tensor()?.sort(args.int()?, args.order()?)?]),
        ),
        along.gradient(false).op(
            "argsort",
            draw,
            |args| Ok(vec![sorted(args)?.1]),
            |args| Ok(vec![args.tensor()?.argsort(args.int()?, args.order()?)?]),
        ),
        along.op("topk", draw_topk, topk, |args| {
            Ok(<[_; 2]>::from(args.tensor()?.topk(args.count()?, args.int()?)?).into())
        }),
        filled.op(
            "max_with_indices",
            draw_pair,
            |args| extreme(Ordering::Greater, args),
            |args| Ok(<[_; 2]>::from(args.tensor()?.max_with_indices(args.int()?)?).into()),
        ),
        filled.op(
            "min_with_indices",
            draw_pair,
            |args| extreme(Ordering::Less, args),
            |args| Ok(<[_; 2]>::from(args.tensor()?.min_with_indices(args.int()?)?).into()),
        ),
        filled.on(NUMBERS).op(
            "median",
            |d| json!([d.x(), d.axis().1]),
            median,
            |args| Ok(vec![args.tensor()?.median(args.int()?)?]),
        ),
        filled.on(FLOATS).with(Tame, Composite).op("quantile", draw_quantile, quantile, |args| {
            Ok(vec![args.tensor()?.quantile(args.real()?, args.int()?)?])
        }),
    ]
}

fn draw(d: &mut Draw<'_>) -> Json {
    json!([d.x(), d.axis().1, d.rng().pick(&["ascending", "descending"])])
}

/// A few of many are found by other means than most of them.
fn draw_topk(d: &mut Draw<'_>) -> Json {
    let (axis, written) = d.axis();
    let most = if d.chance(0.5) { d.shape[axis] } else { d.shape[axis].min(40) };
    d.results = 2;
    json!([d.x(), d.between(0, most), written])
}

/// The values, and their positions.
fn sorted(args: &mut Args<'_, Value>) -> Result<(Value, Value), Fault> {
    let x = args.tensor()?;
    let axis = axis(args.int()?, x.rank());
    let positions = argsort(&x, axis, args.order()?);
    Ok((gather(&x, axis, &positions), positions))
}

fn topk(args: &mut Args<'_, Value>) -> Result<Vec<Value>, Fault> {
    let (x, k) = (args.tensor()?, args.count()?);
    let axis = axis(args.int()?, x.rank());
    let positions = narrow(&argsort(&x, axis, Order::Descending), axis, 0, k);
    Ok(vec![gather(&x, axis, &positions), positions])
}

pub(super) fn argsort(x: &Value, axis: usize, direction: Order) -> Value {
    let is_nan = |element: Scalar| real(element).is_nan();
    let ascending =
        |a: Scalar, b: Scalar| -> Ordering { order(a, b).unwrap_or(is_nan(a).cmp(&is_nan(b))) };
    map_lanes(x, axis, DType::I64, |lane| {
        let mut positions: Vec<_> = (0..lane.len()).collect();
        positions.sort_by(|&a, &b| match direction {
            Order::Ascending => ascending(lane[a], lane[b]),
            Order::Descending => ascending(lane[b], lane[a]),
        });
        positions.into_iter().map(Scalar::from).collect()
    })
}

fn draw_pair(d: &mut Draw<'_>) -> Json {
    d.results = 2;
    json!([d.x(), d.axis().1])
}

fn extreme(beyond: Ordering, args: &mut Args<'_, Value>) -> Result<Vec<Value>, Fault> {
    let x = args.tensor()?;
    let axes = chosen(Some(args.ints()?), x.rank());
    Ok(vec![
        x.reduced(&axes, false, x.dtype, |elements| elements[first_extreme(elements, beyond)]),
        x.reduced(&axes, false, DType::I64, |elements| first_extreme(elements, beyond).into()),
    ])
}

/// What `pick` makes of each sorted lane along the axis that is the next argument.
fn of_sorted(
    x: &Value,
    args: &mut Args<'_, Value>,
    pick: impl Fn(&[Scalar]) -> Scalar,
) -> Result<Vec<Value>, Fault> {
    let named = args.int()?;
    let axis = axis(named, x.rank());
    let sorted = gather(x, axis, &argsort(x, axis, Order::Ascending));
    let or_nan = |elements: &[Scalar]| {
        elements.iter().copied().find(|&element| real(element).is_nan()).unwrap_or(pick(elements))
    };
    Ok(vec![sorted.reduced(&chosen(Some(vec![named]), x.rank()), false, x.dtype, or_nan)])
}

fn median(args: &mut Args<'_, Value>) -> Result<Vec<Value>, Fault> {
    of_sorted(&args.tensor()?, args, |elements| elements[elements.len().div_ceil(2) - 1])
}

fn draw_quantile(d: &mut Draw<'_>) -> Json {
    json!([d.x(), d.rng().pick(&[0.0, 0.3, 0.5, 0.99, 1.0]), d.axis().1])
}

fn quantile(args: &mut Args<'_, Value>) -> Result<Vec<Value>, Fault> {
    let (x, q) = (args.tensor()?, args.real()?);
    of_sorted(&x, args, |elements| {
        let share =
            |at: usize| (1.0 - (q * (elements.len() - 1) as f64 - at as f64).abs()).max(0.0);
        (0..elements.len()).map(|at| share(at) * real(elements[at])).sum::<f64>().into()
    })
}
