//! `sort`, `argsort` and `topk`.

use std::cmp::Ordering;

use sconce_core::{Backend, DType, Order, Scalar};
use serde_json::{Value as Json, json};

use super::Entry;
use crate::case::{Args, Fault};
use crate::generate::Draw;
use crate::records::{Family, Record};
use crate::reference::{axis, gather, map_lanes, narrow, order};
use crate::value::{Value, real};

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let along = Record::of(Family::Indexing).ranks(1..=6);
    vec![
        along.op(
            "sort",
            draw,
            |args| Ok(vec![sorted(args)?.0]),
            |args| Ok(vec![args.tensor()?.sort(args.int()?, args.order()?)?]),
        ),
        along.op(
            "argsort",
            draw,
            |args| Ok(vec![sorted(args)?.1]),
            |args| Ok(vec![args.tensor()?.argsort(args.int()?, args.order()?)?]),
        ),
        along.op("topk", draw_topk, topk, |args| {
            Ok(<[_; 2]>::from(args.tensor()?.topk(args.count()?, args.int()?)?).into())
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

fn argsort(x: &Value, axis: usize, direction: Order) -> Value {
    let is_nan = |cell: Scalar| real(cell).is_nan();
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
