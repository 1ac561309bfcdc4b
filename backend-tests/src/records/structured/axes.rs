//! The views that split, move or add axes.

use sconce_core::{Backend, Tensor};
use serde_json::{Value as Json, json};

use super::{Entry, Results, Values};
use crate::generate::Draw;
use crate::records::neural::divisor;
use crate::records::{Family, Record};
use crate::reference::{axis, narrow, permute};
use crate::value::Value;

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let view = Record::of(Family::Views);
    let along = view.ranks(1..=6);
    vec![
        along.longest(66).when(|shape| !shape.contains(&0)).op(
            "unbind",
            draw_unbind,
            unbind,
            |args| Ok(args.tensor()?.unbind(args.int()?)?),
        ),
        along.op("tensor_split", draw_tensor_split, tensor_split, |args| {
            Ok(args.tensor()?.tensor_split(args.count()?, args.int()?)?)
        }),
        along.op("tensor_split_at", draw_tensor_split_at, tensor_split_at, |args| {
            Ok(args.tensor()?.tensor_split_at(args.ints()?, args.int()?)?)
        }),
        along.op("unflatten", draw_unflatten, unflatten, |args| {
            Ok(vec![args.tensor()?.unflatten(args.int()?, args.ints()?)?])
        }),
        along.op(
            "movedim",
            |d| json!([d.x(), d.axis().1, d.axis().1]),
            movedim,
            |args| Ok(vec![args.tensor()?.movedim(args.int()?, args.int()?)?]),
        ),
        view.ranks(2..=6).op("diagonal", draw_diagonal, diagonal, |args| {
            Ok(vec![args.tensor()?.diagonal(args.int()?, args.int()?, args.int()?)?])
        }),
        view.op(
            "atleast_1d",
            |d| d.x(),
            |args| at_least(1, args),
            |args| Ok(vec![args.tensor()?.atleast_1d()?]),
        ),
        view.op(
            "atleast_2d",
            |d| d.x(),
            |args| at_least(2, args),
            |args| Ok(vec![args.tensor()?.atleast_2d()?]),
        ),
        view.ranks(1..=1)
            .longest(2000)
            .op("meshgrid", draw_meshgrid, meshgrid, |args| Ok(Tensor::meshgrid(args.tensors()?)?)),
    ]
}

fn draw_unbind(d: &mut Draw<'_>) -> Json {
    let (axis, written) = d.axis();
    d.results = d.shape[axis];
    json!([d.x(), written])
}

fn unbind(args: &mut Values<'_>) -> Results {
    let x = args.tensor()?;
    let axis = axis(args.int()?, x.rank());
    Ok((0..x.shape[axis]).map(|at| narrow(&x, axis, at, 1).without_axis(axis)).collect())
}

fn draw_tensor_split(d: &mut Draw<'_>) -> Json {
    d.results = d.between(1, 4);
    json!([d.x(), d.results, d.axis().1])
}

fn tensor_split(args: &mut Values<'_>) -> Results {
    let (x, count) = (args.tensor()?, args.count()?);
    let axis = axis(args.int()?, x.rank());
    let dealt = |part: usize| (0..x.shape[axis]).filter(|at| at % count == part).count();
    Ok((0..count).map(|part| narrow(&x, axis, (0..part).map(dealt).sum(), dealt(part))).collect())
}

fn draw_tensor_split_at(d: &mut Draw<'_>) -> Json {
    d.results = d.between(1, 4);
    let positions: Vec<_> = (1..d.results).map(|_| d.rng().signed(6)).collect();
    json!([d.x(), positions, d.axis().1])
}

fn tensor_split_at(args: &mut Values<'_>) -> Results {
    let (x, positions) = (args.tensor()?, args.ints()?);
    let axis = axis(args.int()?, x.rank());
    let len = x.shape[axis] as i64;
    let cuts = [&[0], &positions[..], &[len]].concat();
    let cuts: Vec<_> =
        cuts.iter().map(|&at| if at < 0 { at + len } else { at }.clamp(0, len) as usize).collect();
    Ok(cuts
        .windows(2)
        .map(|pair| narrow(&x, axis, pair[0], pair[1].saturating_sub(pair[0])))
        .collect())
}

fn draw_unflatten(d: &mut Draw<'_>) -> Json {
    let (axis, written) = d.axis();
    let first = divisor(d, d.shape[axis]);
    let second = if d.chance(0.5) { -1 } else { (d.shape[axis] / first) as i64 };
    json!([d.x(), written, [first, second]])
}

fn unflatten(args: &mut Values<'_>) -> Results {
    let mut x = args.tensor()?;
    let (axis, first) = (axis(args.int()?, x.rank()), args.ints()?[0] as usize);
    x.shape[axis] /= first;
    x.shape.insert(axis, first);
    Ok(vec![x])
}

fn movedim(args: &mut Values<'_>) -> Results {
    let x = args.tensor()?;
    let mut order: Vec<_> = (0..x.rank()).collect();
    let moved = order.remove(axis(args.int()?, x.rank()));
    order.insert(axis(args.int()?, x.rank()), moved);
    Ok(vec![permute(&x, &order)])
}

fn draw_diagonal(d: &mut Draw<'_>) -> Json {
    let rank = d.rank();
    let order = d.rng().shuffled(rank);
    json!([d.x(), d.rng().signed(3), d.either_end(order[0], rank), d.either_end(order[1], rank)])
}

fn diagonal(args: &mut Values<'_>) -> Results {
    let (x, offset) = (args.tensor()?, args.int()?);
    let (a, b) = (axis(args.int()?, x.rank()), axis(args.int()?, x.rank()));
    let rows: Vec<_> = (0..x.shape[a])
        .filter(|&row| (0..x.shape[b] as i64).contains(&(row as i64 + offset)))
        .collect();
    let others: Vec<_> = (0..x.rank()).filter(|&axis| axis != a && axis != b).collect();
    let shape: Vec<_> = others.iter().map(|&axis| x.shape[axis]).chain([rows.len()]).collect();
    Ok(vec![x.remap(&shape, |index| {
        let mut source = vec![rows[index[others.len()]]; x.rank()];
        source[b] = (source[a] as i64 + offset) as usize;
        others.iter().zip(index).for_each(|(&axis, &at)| source[axis] = at);
        source
    })])
}

fn at_least(rank: usize, args: &mut Values<'_>) -> Results {
    Ok(vec![args.tensor()?.with_rank(rank)])
}

fn draw_meshgrid(d: &mut Draw<'_>) -> Json {
    d.results = d.between(1, 3);
    let lengths: Vec<_> = (1..d.results).map(|_| d.between(1, 3)).collect();
    let mut vectors: Vec<_> = lengths.into_iter().map(|len| d.tensor(&[len])).collect();
    vectors.insert(d.between(0, vectors.len()), d.x());
    json!([vectors])
}

fn meshgrid(args: &mut Values<'_>) -> Results {
    let vectors = args.tensors()?;
    let shape: Vec<_> = vectors.iter().map(|vector| vector.elements.len()).collect();
    let grid = |(axis, vector): (usize, &Value)| vector.remap(&shape, |index| vec![index[axis]]);
    Ok(vectors.iter().enumerate().map(grid).collect())
}
