//! Looking values up, and counting them.

use std::cmp::Ordering;

use sconce_core::{Backend, DType, Order, Scalar};
use serde_json::{Value as Json, json};

use super::sort::argsort;
use super::{Entry, Results, Values};
use crate::case::axes;
use crate::compare::Accuracy::{Equal, Exact};
use crate::generate::Draw;
use crate::generate::Values::{Eighths, Index, Wild};
use crate::records::{FLOATS, Family, INTEGERS, Record};
use crate::reference::{chosen, order};
use crate::value::{Value, integer, real, with};

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let (search, count) = (
        Record::of(Family::Indexing).gradient(false),
        Record::of(Family::Reductions).gradient(false),
    );
    let distinct = Record::of(Family::Indexing).with(Wild, Equal);
    let thrice = |d: &mut Draw<'_>| {
        d.results = 3;
        d.x()
    };
    vec![
        search.ranks(1..=6).op(
            "searchsorted",
            draw_searchsorted,
            |args| search_among(args.tensor()?, args.tensor()?, args.flag()?),
            |args| Ok(vec![args.tensor()?.searchsorted(args.tensor()?, args.flag()?)?]),
        ),
        search.op("bucketize", draw_bucketize, bucketize, |args| {
            Ok(vec![args.tensor()?.bucketize(args.tensor()?, args.flag()?)?])
        }),
        search.op("isin", draw_isin, isin, |args| Ok(vec![args.tensor()?.isin(args.tensor()?)?])),
        count.op(
            "count_nonzero",
            |d| json!([d.x(), d.axes()]),
            count_nonzero,
            |args| {
                let x = args.tensor()?;
                Ok(vec![axes!(args, axes => x.count_nonzero(axes))?])
            },
        ),
        count.on(INTEGERS).with(Index(9), Exact).ranks(1..=1).op(
            "bincount",
            |d| json!([d.x(), d.between(0, 12)]),
            bincount,
            |args| Ok(vec![args.tensor()?.bincount(args.count()?)?]),
        ),
        // On eighths, no rounding decides a bin.
        count.on(FLOATS).with(Eighths, Exact).op("histc", draw_histc, histc, |args| {
            Ok(vec![args.tensor()?.histc(args.count()?, args.real()?, args.real()?)?])
        }),
        distinct.op(
            "unique",
            thrice,
            |args| unique(true, args),
            |args| Ok(<[_; 3]>::from(args.tensor()?.unique()?).into()),
        ),
        distinct.op(
            "unique_consecutive",
            thrice,
            |args| unique(false, args),
            |args| Ok(<[_; 3]>::from(args.tensor()?.unique_consecutive()?).into()),
        ),
    ]
}

/// A tensor of `shape` that is sorted along its last axis.
fn draw_sorted(d: &mut Draw<'_>, shape: &[usize]) -> Json {
    let any = d.tensor(shape);
    d.step("sort", json!([any, -1, "ascending"]))
}

fn draw_searchsorted(d: &mut Draw<'_>) -> Json {
    let len = d.between(0, 9);
    let shape = if d.chance(0.5) { vec![len] } else { with(&d.shape, d.rank() - 1, len) };
    json!([draw_sorted(d, &shape), d.x(), d.chance(0.5)])
}

fn search_among(sorted: Value, values: Value, right: bool) -> Results {
    let last = sorted.rank() - 1;
    Ok(vec![Value::from_fn(DType::I64, &values.shape, |index| {
        let row = sorted.lane(last, if last == 0 { &[0] } else { index });
        let is_before = |element: &&Scalar| match order(**element, values.get(index)) {
            None => values.real(index).is_nan(),
            Some(found) => found == Ordering::Less || (right && found == Ordering::Equal),
        };
        row.iter().filter(is_before).count().into()
    })])
}

fn draw_bucketize(d: &mut Draw<'_>) -> Json {
    let len = d.between(0, 9);
    json!([d.x(), draw_sorted(d, &[len]), d.chance(0.5)])
}

fn bucketize(args: &mut Values<'_>) -> Results {
    let values = args.tensor()?;
    search_among(args.tensor()?, values, args.flag()?)
}

fn draw_isin(d: &mut Draw<'_>) -> Json {
    let shape = [d.between(0, 3), d.between(1, 4)];
    json!([d.x(), d.tensor(&shape)])
}

fn isin(args: &mut Values<'_>) -> Results {
    let (x, set) = (args.tensor()?, args.tensor()?);
    Ok(vec![x.map(DType::Bool, |element| set.elements.contains(&element).into())])
}

fn count_nonzero(args: &mut Values<'_>) -> Results {
    let x = args.tensor()?;
    let axes = chosen(args.axes()?, x.rank());
    Ok(vec![x.reduced(&axes, false, DType::I64, |elements| {
        elements.iter().filter(|&&element| real(element) != 0.0).count().into()
    })])
}

fn bincount(args: &mut Values<'_>) -> Results {
    let x = args.tensor()?;
    let len = x
        .elements
        .iter()
        .map(|&element| integer(element) as usize + 1)
        .fold(args.count()?, usize::max);
    Ok(vec![Value::from_fn(DType::I64, &[len], |at| {
        x.elements.iter().filter(|&&element| integer(element) == at[0] as i64).count().into()
    })])
}

fn draw_histc(d: &mut Draw<'_>) -> Json {
    let (low, high) = d.rng().pick(&[(0.0, 0.0), (-1.0, 1.0), (-0.25, 2.5)]);
    json!([d.x(), d.between(1, 7), low, high])
}

fn histc(args: &mut Values<'_>) -> Results {
    let (x, bins, mut low, mut high) = (args.tensor()?, args.count()?, args.real()?, args.real()?);
    let values = || x.elements.iter().map(|&element| real(element));
    if low == high && !x.elements.is_empty() {
        (low, high) = (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max));
    }
    let (low, high) = if low == high { (low - 1.0, high + 1.0) } else { (low, high) };
    let reaches = |value: f64, bin: usize| (value - low) * bins as f64 >= (high - low) * bin as f64;
    let is_in = |value: f64, bin: usize| {
        reaches(value, bin)
            && if bin + 1 == bins { value <= high } else { !reaches(value, bin + 1) }
    };
    Ok(vec![Value::from_fn(x.dtype, &[bins], |at| {
        values().filter(|&value| is_in(value, at[0])).count().into()
    })])
}

fn unique(sorts: bool, args: &mut Values<'_>) -> Results {
    let x = args.tensor()?;
    let flat = Value { shape: vec![x.elements.len()], ..x.clone() };
    let mut turns: Vec<_> = (0..flat.elements.len()).collect();
    if sorts {
        turns = argsort(&flat, 0, Order::Ascending)
            .elements
            .into_iter()
            .map(|at| integer(at) as usize)
            .collect();
    }
    let (mut runs, mut inverse) = (Vec::<(Scalar, usize)>::new(), vec![0; turns.len()]);
    for at in turns {
        match runs.last_mut() {
            Some((value, count)) if *value == x.elements[at] => *count += 1,
            _ => runs.push((x.elements[at], 1)),
        }
        inverse[at] = runs.len() - 1;
    }
    Ok(vec![
        Value::from_fn(x.dtype, &[runs.len()], |at| runs[at[0]].0),
        Value::from_fn(DType::I64, &x.shape, |index| inverse[x.position(index)].into()),
        Value::from_fn(DType::I64, &[runs.len()], |at| runs[at[0]].1.into()),
    ])
}
