//! Records of the products and the layers of neural networks.

use sconce_core::DType;
use serde_json::{Value as Json, json};

use super::{FLOATS, Family, NUMBERS, Record};
use crate::compare::Accuracy::{Composite, Summed};
use crate::generate::Draw;
use crate::generate::Values::{Special, Tame};

pub(super) fn records() -> Vec<Record> {
    let product = Record::of(Family::Algebra).on(NUMBERS).with(Special, Summed);
    let layer = Record::of(Family::Neural).on(FLOATS).with(Tame, Composite).ranks(1..=6);
    [
        product.ranks(1..=6).ops("matmul", matmul),
        product.ranks(1..=6).optional(&[2]).ops("linear", |d| {
            let shape = [width(d), last(d)];
            let dtype = if d.dtype == DType::F32 {
                d.rng().pick(&[DType::F32, DType::F32, DType::F16, DType::BF16])
            } else {
                d.dtype
            };
            json!([d.x(), d.tensor_of(dtype, &shape, Special), d.bias(shape[0])])
        }),
        product.with(Tame, Summed).ops("einsum", einsum),
        layer.with(Special, Composite).ops("softmax log_softmax", |d| json!([d.x(), d.axis().1])),
        layer.ranks(2..=6).when(|shape| shape[shape.len() - 1].is_multiple_of(2)).ops(
            "rope rope_interleaved",
            |d| {
                let shape = [d.shape[d.rank() - 2], last(d) / 2];
                json!([d.x(), d.tensor(&shape), d.tensor(&shape)])
            },
        ),
        layer.when(|shape| shape[1.min(shape.len() - 1)] > 0).ops("cross_entropy", |d| {
            let (classes, mut shape) = (1.min(d.rank() - 1), d.shape.clone());
            shape.remove(classes);
            json!([d.x(), d.indices(&shape, classes)])
        }),
    ]
    .concat()
}

pub(super) fn last(d: &Draw<'_>) -> usize {
    d.shape[d.rank() - 1]
}

/// The length of a new axis: at times beyond a SIMD tile, if the receiver is small.
pub(super) fn width(d: &mut Draw<'_>) -> usize {
    let is_small = d.shape.iter().product::<usize>() < 200;
    if is_small && d.chance(0.15) {
        d.between(15, 35)
    } else {
        d.rng().pick(&[0, 1, 1, 2, 2, 3, 3, 4, 5])
    }
}

/// Large enough that a row of equal values does not magnify its rounding.
pub(super) fn eps(d: &mut Draw<'_>) -> f64 {
    d.rng().pick(&[0.02, 0.5])
}

fn matmul(d: &mut Draw<'_>) -> Json {
    let (depth, shape) = (last(d), d.shape.clone());
    if d.chance(0.15) {
        return json!([d.x(), d.tensor(&[depth])]);
    }
    let batch = &shape[..shape.len().saturating_sub(2)];
    let mut other =
        if shape.iter().product::<usize>() < 200 { d.beside(batch) } else { d.within(batch) };
    // At times the receiver is the right operand, so that each of its layouts is met there too.
    if shape.len() > 1 && d.chance(0.4) {
        other.extend([width(d), shape[shape.len() - 2]]);
        return json!([d.tensor(&other), d.x()]);
    }
    other.extend([depth, if d.chance(0.2) && depth < 40 { depth } else { width(d) }]);
    json!([d.x(), d.tensor(&other)])
}

/// The receiver alone, or with operands that share some of its letters and add others.
fn einsum(d: &mut Draw<'_>) -> Json {
    let (shape, dots) =
        (d.shape.clone(), if d.chance(0.3) { Some(d.between(0, d.rank())) } else { None });
    let mut letters: Vec<(char, usize)> = Vec::new();
    let mut first = if dots.is_some() { "..." } else { "" }.to_owned();
    for (letter, &len) in ('a'..).zip(&shape[dots.unwrap_or(0)..]) {
        let twin = letters.iter().copied().find(|known| known.1 == len).filter(|_| d.chance(0.3));
        first.push(twin.map_or(letter, |twin| twin.0));
        letters.extend(twin.is_none().then_some((letter, len)));
    }
    let (mut terms, mut operands) = (vec![first], vec![d.x()]);
    let is_small = shape.iter().product::<usize>() < 200;
    for extra in ['X', 'y'].into_iter().take(d.between(0, 1 + usize::from(is_small))) {
        letters.extend(is_small.then(|| (extra, d.between(1, 3))));
        let (order, count) = (d.rng().shuffled(letters.len()), d.between(0, letters.len().min(3)));
        let (term, shape): (String, Vec<_>) = order[..count].iter().map(|&at| letters[at]).unzip();
        letters.retain(|known| known.0 != extra || term.contains(extra));
        terms.push(term);
        operands.push(d.tensor(&shape));
    }
    let (order, count) = (d.rng().shuffled(letters.len()), d.between(0, letters.len()));
    let kept: String = order[..count].iter().map(|&at| letters[at].0).collect();
    let output = if d.chance(0.2) {
        String::new()
    } else {
        format!("->{kept}{}", if dots.is_some() { "..." } else { "" })
    };
    json!([terms.join(",") + &output, operands])
}

/// A small number that divides `len`.
pub(super) fn divisor(d: &mut Draw<'_>, len: usize) -> usize {
    let divisors: Vec<_> = (1..=5).filter(|&divisor| len.is_multiple_of(divisor)).collect();
    d.rng().pick(&divisors)
}
