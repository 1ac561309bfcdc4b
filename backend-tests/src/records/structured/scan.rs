//! Running totals, and differences.

use std::cmp::Ordering;

use sconce_core::{Backend, DType, Scalar};
use serde_json::{Value as Json, json};

use super::Entry;
use crate::case::{Args, Fault};
use crate::compare::Accuracy::{Composite, Summed};
use crate::generate::Draw;
use crate::generate::Values::{Factors, Special};
use crate::records::{FLOATS, Family, Record};
use crate::reference::{axis, combine, computed, first_extreme, identity, map_lanes};
use crate::value::{Value, integer, real, with};

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let scan = Record::of(Family::Reductions).ranks(1..=6);
    vec![
        scan.with(Special, Summed).op(
            "cumsum",
            draw,
            |args| totals("sum", args),
            |args| Ok(vec![args.tensor()?.cumsum(args.int()?)?]),
        ),
        scan.with(Factors, Summed).op(
            "cumprod",
            draw,
            |args| totals("prod", args),
            |args| Ok(vec![args.tensor()?.cumprod(args.int()?)?]),
        ),
        scan.op(
            "cummax",
            draw,
            |args| extremes(Ordering::Greater, args),
            |args| Ok(vec![args.tensor()?.cummax(args.int()?)?]),
        ),
        scan.op(
            "cummin",
            draw,
            |args| extremes(Ordering::Less, args),
            |args| Ok(vec![args.tensor()?.cummin(args.int()?)?]),
        ),
        scan.on(FLOATS).with(Special, Composite).op("logcumsumexp", draw, log_sums, |args| {
            Ok(vec![args.tensor()?.logcumsumexp(args.int()?)?])
        }),
        scan.op("diff", draw, diff, |args| Ok(vec![args.tensor()?.diff(args.int()?)?])),
    ]
}

fn draw(d: &mut Draw<'_>) -> Json {
    json!([d.x(), d.axis().1])
}

fn totals(kind: &str, args: &mut Args<'_, Value>) -> Result<Vec<Value>, Fault> {
    let x = args.tensor()?;
    let (axis, floats) = (axis(args.int()?, x.rank()), x.dtype.is_float());
    Ok(vec![map_lanes(&x, axis, if floats { x.dtype } else { DType::I64 }, |lane| {
        let mut total = identity(kind, floats);
        let advance = |&element| {
            total = combine(kind, total, element);
            total
        };
        lane.iter().map(advance).collect()
    })])
}

fn extremes(beyond: Ordering, args: &mut Args<'_, Value>) -> Result<Vec<Value>, Fault> {
    let x = args.tensor()?;
    Ok(vec![map_lanes(&x, axis(args.int()?, x.rank()), x.dtype, |lane| {
        let advance = |best: &mut Option<Scalar>, &element: &Scalar| {
            let pair = [element, best.unwrap_or(element)];
            Some(*best.insert(pair[first_extreme(&pair, beyond)]))
        };
        lane.iter().scan(None, advance).collect()
    })])
}

fn log_sums(args: &mut Args<'_, Value>) -> Result<Vec<Value>, Fault> {
    let x = args.tensor()?;
    Ok(vec![map_lanes(&x, axis(args.int()?, x.rank()), x.dtype, |lane| {
        let advance = |sum: &mut f64, &element: &Scalar| {
            *sum += real(element).exp();
            Some(sum.ln().into())
        };
        lane.iter().scan(0.0, advance).collect()
    })])
}

fn diff(args: &mut Args<'_, Value>) -> Result<Vec<Value>, Fault> {
    let x = args.tensor()?;
    let axis = axis(args.int()?, x.rank());
    let shape = with(&x.shape, axis, x.shape[axis].saturating_sub(1));
    Ok(vec![Value::from_fn(x.dtype, &shape, |index| {
        match (x.get(index), x.get(&with(index, axis, index[axis] + 1))) {
            (Scalar::Float(earlier), later) => computed(real(later) - earlier, x.dtype),
            (earlier, later) => integer(later).wrapping_sub(integer(earlier)).into(),
        }
    })])
}
