//! Records of the ops that make tensors. Most use only the receiver's shape and dtype.

use sconce_core::DType;
use serde_json::{Value as Json, json};

use super::{ANY, FLOATS, Family, NUMBERS, Record};
use crate::compare::Accuracy;
use crate::generate::{Draw, Values};
use crate::value::limits;

pub(super) fn records() -> Vec<Record> {
    let (made, random) = (Record::of(Family::Creation), Record::of(Family::Random).on(FLOATS));
    let spaced = made.on(NUMBERS).with(Values::Wild, Accuracy::Absolute);
    let normal = random.with(Values::Wild, Accuracy::Absolute);
    let shaped = |d: &mut Draw<'_>| json!([d.shape, d.dtype_name(), seed(d)]);
    let like = |d: &mut Draw<'_>| json!([d.x(), seed(d)]);
    [
        made.ops("zeros ones", |d| json!([d.shape, d.dtype_name()])),
        made.ops("full", |d| json!([d.shape, d.number(Values::Wild), d.dtype_name()])),
        made.ops("zeros_like ones_like", |d| d.x()),
        made.ops("full_like", |d| json!([d.x(), d.number(Values::Wild)])),
        made.ops("eye", |d| json!([d.between(0, 6), d.dtype_name()])),
        spaced.ops("arange", |d| {
            let (start, end, step) = (point(d), point(d), 1.0 + point(d) / 8.0);
            let step = if d.dtype.is_float() { step } else { step.floor() };
            json!([start, end, step.copysign(end - start), d.dtype_name()])
        }),
        spaced.ops("linspace", |d| json!([point(d), point(d), d.between(0, 9), d.dtype_name()])),
        random.ops("rand", shaped),
        random.ops("rand_like", like),
        normal.ops("randn", shaped),
        normal.ops("randn_like", like),
        random.on(ANY).ops("randint", |d| {
            let (dtype, whole_range) = (d.dtype, d.chance(0.5));
            let (low, high) = match dtype {
                DType::Bool => (0, 2),
                _ if dtype.is_integer() && whole_range => limits(dtype),
                _ => (d.between(0, 5) as i64, d.between(6, 99) as i64),
            };
            json!([low, high, d.shape, d.dtype_name(), seed(d)])
        }),
        random
            .with(Values::Wild, Accuracy::Relative)
            .gradient(true)
            .ops("dropout", |d| json!([d.x(), d.rng().pick(&[0.0, 0.1, 0.5, 1.0]), seed(d)])),
        random
            .with(Values::Positive, Accuracy::Exact)
            .ranks(1..=6)
            .when(|shape| shape[shape.len() - 1] > 0)
            .ops("multinomial", |d| {
                let len = d.shape[d.rank() - 1];
                json!([d.x(), d.between(1, len.min(5)), seed(d)])
            }),
    ]
    .concat()
}

fn seed(d: &mut Draw<'_>) -> Json {
    json!(d.between(0, 9999))
}

/// A number that every dtype of numbers holds exactly.
fn point(d: &mut Draw<'_>) -> f64 {
    d.between(0, 40) as f64 / if d.dtype.is_float() { 4.0 } else { 1.0 }
}
