//! Records of the ops that read or write by position.

use serde_json::{Value as Json, json};

use super::{Family, NUMBERS, Record};
use crate::compare::Accuracy::{Relative, Summed};
use crate::generate::Draw;
use crate::generate::Values::{Divisor, Special, Wild};
use crate::value::with;

pub(super) fn records() -> Vec<Record> {
    let (read, update) = (Record::of(Family::Indexing), Record::of(Family::Updates));
    let (along, adds) = (read.ranks(1..=6), update.ranks(1..=6).on(NUMBERS).with(Special, Summed));
    [
        read.gradient(false).ops("nonzero", |d| d.x()),
        read.ops("masked_select", |d| json!([d.x(), d.mask()])),
        along.ops("index_select", |d| {
            let (axis, indices, _) = list(d);
            json!([d.x(), axis, indices])
        }),
        along.ops("gather", |d| {
            let (axis, indices, _) = grid(d);
            json!([d.x(), axis, indices])
        }),
        update.ops("slice_assign", |d| {
            let (slices, region) = d.slices();
            let shape = d.within(&region);
            json!([d.x(), slices, d.operand(&shape, Wild)])
        }),
        update.ranks(1..=6).ops("scatter", |d| {
            let (axis, indices, shape) = grid(d);
            json!([d.x(), axis, indices, d.operand(&shape, Wild)])
        }),
        adds.ops("scatter_add", |d| {
            let (axis, indices, shape) = grid(d);
            json!([d.x(), axis, indices, d.tensor(&shape)])
        }),
        adds.ops("index_add", |d| {
            let (axis, indices, shape) = list(d);
            json!([d.x(), axis, indices, d.tensor(&shape)])
        }),
        update
            .on(NUMBERS)
            .ops("add_assign sub_assign mul_assign", |d| json!([d.x(), d.modifier(Wild)])),
        update
            .on(NUMBERS)
            .with(Wild, Relative)
            .ops("div_assign", |d| json!([d.x(), d.modifier(Divisor)])),
    ]
    .concat()
}

/// How many indices to take on `axis`: none if it is empty, and often its length.
fn count(d: &mut Draw<'_>, axis: usize) -> usize {
    let len = d.shape[axis];
    if len == 0 || d.chance(0.4) { len } else { d.between(0, len + 2) }
}

/// An axis, a vector of indices on it, and the shape of what they select.
pub(super) fn list(d: &mut Draw<'_>) -> (i64, Json, Vec<usize>) {
    let (axis, written) = d.axis();
    let count = count(d, axis);
    (written, d.indices(&[count], axis), with(&d.shape, axis, count))
}

/// An axis, indices on it for a corner of the receiver, and a shape that covers theirs.
pub(super) fn grid(d: &mut Draw<'_>) -> (i64, Json, Vec<usize>) {
    let (axis, written) = d.axis();
    let covering = with(&d.shape.clone(), axis, count(d, axis));
    let shape: Vec<_> =
        covering.iter().map(|&len| len - usize::from(len > 1 && d.chance(0.2))).collect();
    (written, d.indices(&shape, axis), covering)
}
