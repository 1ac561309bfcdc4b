//! Records of the views, and of the other ops that only move elements.

use sconce_core::DType;
use serde_json::{Value as Json, json};

use super::{Family, Record};
use crate::generate::{Draw, Values};
use crate::value::with;

pub(super) fn records() -> Vec<Record> {
    let (view, moves) = (Record::of(Family::Views), Record::of(Family::Rearrangement));
    let (along, moves_along) = (view.ranks(1..=6), moves.ranks(1..=6));
    [
        view.ops("contiguous compact to_device to_backend", |d| d.x()),
        // Case files have its gradient.
        view.gradient(false).ops("cast", |d| json!([d.x(), d.rng().pick(DType::ALL).to_string()])),
        view.ops("slice", |d| json!([d.x(), d.slices().0])),
        view.ops("slice_clamped", |d| {
            let count = d.between(0, d.rank());
            let lengths = d.shape[..count].to_vec();
            let slice = |len| {
                json!([d.rng().signed(len + 2), d.rng().signed(len + 2), d.rng().pick(&[1, 2, -1])])
            };
            let slices: Json = lengths.into_iter().map(slice).collect();
            json!([d.x(), slices])
        }),
        view.ops("reshape", reshape),
        view.ops("permute", |d| {
            let rank = d.rank();
            let order: Json =
                d.rng().shuffled(rank).into_iter().map(|axis| d.either_end(axis, rank)).collect();
            json!([d.x(), order])
        }),
        view.ops("flatten", |d| {
            let rank = d.rank().max(1);
            let first = d.between(0, rank - 1);
            let last = d.between(first, rank - 1);
            json!([d.x(), d.either_end(first, rank), d.either_end(last, rank)])
        }),
        view.ops("unsqueeze", |d| json!([d.x(), new_axis(d)])),
        view.ops("expand", |d| {
            let lengths = d.shape.clone();
            let stretch = |len| {
                if len == 1 { d.between(0, 3) as i64 } else { d.rng().pick(&[len as i64, -1]) }
            };
            let mut shape: Vec<_> = lengths.into_iter().map(stretch).collect();
            shape.splice(..0, d.chance(0.5).then_some(2));
            json!([d.x(), shape])
        }),
        along.ops("squeeze", |d| json!([d.x(), d.axis().1])),
        along.ops("transpose", |d| json!([d.x(), d.axis().1, d.axis().1])),
        along.ops("narrow", |d| {
            let (axis, written) = d.axis();
            let len = d.shape[axis];
            let start = d.between(0, len / 2);
            json!([
                d.x(),
                written,
                d.either_end(start, len),
                d.between((len - start) / 2, len - start)
            ])
        }),
        along.when(|shape| shape.iter().any(|&len| len > 0)).ops("select", |d| {
            loop {
                let (axis, written) = d.axis();
                if let Some(last) = d.shape[axis].checked_sub(1) {
                    let index = d.between(0, last);
                    return json!([d.x(), written, d.either_end(index, last + 1)]);
                }
            }
        }),
        along.ops("unfold", |d| {
            let (axis, written) = d.axis();
            json!([
                d.x(),
                written,
                d.between(d.shape[axis].min(1), d.shape[axis].min(3)),
                d.between(1, 3)
            ])
        }),
        along.ops("split", |d| {
            let (axis, written) = d.axis();
            let first = d.between(0, d.shape[axis]);
            d.results = 2;
            json!([d.x(), [first, d.shape[axis] - first], written])
        }),
        along.ops("chunk", |d| {
            let (count, axis) = chunking(d);
            json!([d.x(), count, axis])
        }),
        along.ops("chunks", |d| json!([d.x(), chunking(d).1])),
        moves.ops("flip", |d| json!([d.x(), d.axes()])),
        moves.ops("stack", |d| json!([list(d, None), new_axis(d)])),
        moves.ops("tile", |d| {
            let mut counts = vec![1; d.between(1, d.rank() + 1)];
            let axis = d.between(0, counts.len() - 1);
            (counts[0], counts[axis]) = (d.between(1, 2), d.between(0, 2));
            json!([d.x(), counts])
        }),
        moves.ops("pad", |d| {
            let widths: Vec<_> =
                (0..d.rank()).map(|_| [0; 2].map(|_| d.rng().pick(&[0, 0, 1, 2]))).collect();
            json!([d.x(), widths, d.number(Values::Wild)])
        }),
        moves_along.ops("cat", |d| {
            let (axis, written) = d.axis();
            json!([list(d, Some(axis)), written])
        }),
        moves_along.ops("roll", |d| json!([d.x(), d.rng().signed(9), d.axis().1])),
        moves_along.ops("repeat_interleave", |d| json!([d.x(), d.between(0, 3), d.axis().1])),
        moves.ranks(2..=6).ops("tril triu", |d| json!([d.x(), d.rng().signed(4)])),
    ]
    .concat()
}

fn new_axis(d: &mut Draw<'_>) -> i64 {
    let axis = d.between(0, d.rank());
    d.either_end(axis, d.rank() + 1)
}

/// Regroups the receiver's lengths, in any order.
fn reshape(d: &mut Draw<'_>) -> Json {
    let mut lengths = d.shape.clone();
    if d.chance(0.3) {
        lengths.reverse();
    }
    let mut shape: Vec<i64> = Vec::new();
    for len in lengths.into_iter().map(|len| len as i64) {
        match shape.last_mut() {
            Some(last) if d.chance(0.4) => *last *= len,
            _ if len % 2 == 0 && d.chance(0.4) => shape.extend([2, len / 2]),
            _ => shape.push(len),
        }
    }
    shape.extend(d.chance(0.2).then_some(1));
    if !shape.is_empty() && !shape.contains(&0) && d.chance(0.4) {
        let open = d.between(0, shape.len() - 1);
        shape[open] = -1;
    }
    json!([d.x(), shape])
}

/// A number of chunks to ask for, and the axis. Fewer may come.
fn chunking(d: &mut Draw<'_>) -> (usize, i64) {
    let ((axis, written), count) = (d.axis(), d.between(1, 4));
    let len = d.shape[axis];
    d.results = if len == 0 { count } else { len.div_ceil(len.div_ceil(count)) };
    (count, written)
}

/// The receiver among up to two tensors that differ from it only on `axis`.
fn list(d: &mut Draw<'_>, axis: Option<usize>) -> Vec<Json> {
    let mut list = Vec::new();
    for _ in 0..d.between(0, 2) {
        let (shape, len) = (d.shape.clone(), d.between(0, 3));
        let shape =
            axis.filter(|_| d.chance(0.5)).map_or(shape.clone(), |axis| with(&shape, axis, len));
        list.push(d.tensor(&shape));
    }
    list.insert(d.between(0, list.len()), d.x());
    list
}
