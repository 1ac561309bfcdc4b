//! Records of the element-wise ops and the reductions.

use serde_json::json;

use super::{BITS, FLOATS, Family, INTEGERS, NUMBERS, Record};
use crate::compare::Accuracy::{Absolute, Composite, Equal, Relative, Summed};
use crate::generate::Draw;
use crate::generate::Values::{Divisor, Exponent, Factors, Special, Tame, Wild};

pub(super) fn records() -> Vec<Record> {
    [unary(), binary(), selection(), reductions()].concat()
}

fn unary() -> Vec<Record> {
    let (exact, alone) = (Record::of(Family::Unary), |d: &mut Draw<'_>| d.x());
    [
        exact.on(FLOATS).with(Wild, Relative).ops(
            "exp expm1 log log1p log2 log10 sqrt rsqrt recip asin acos atan sinh cosh tanh asinh acosh atanh erf \
             exp2 erfc erfinv lgamma logit",
            alone,
        ),
        exact.on(FLOATS).with(Wild, Absolute).ops("sin cos tan sigmoid silu gelu gelu_tanh softplus \
             digamma log_sigmoid mish hardsigmoid hardswish", alone),
        exact.on(FLOATS).gradient(false).ops("is_nan is_inf is_finite", alone),
        exact.on(NUMBERS).ops("neg abs square floor ceil round trunc", alone),
        exact.on(NUMBERS).with(Wild, Equal).ops("sign relu", alone),
        exact.on(BITS).ops("not", alone),
    ]
    .concat()
}

fn binary() -> Vec<Record> {
    let (exact, pair) =
        (Record::of(Family::Binary), |d: &mut Draw<'_>| json!([d.x(), d.partner(Wild)]));
    let (close, equal) = (exact.with(Wild, Relative), exact.on(NUMBERS).with(Wild, Equal));
    [
        exact.on(NUMBERS).ops("add sub mul", pair),
        close.on(NUMBERS).ops("div floor_div rem fmod", |d| json!([d.x(), d.partner(Divisor)])),
        close.on(NUMBERS).ops("pow", |d| json!([d.x(), d.partner(Exponent)])),
        equal.ops("maximum minimum clamp_min clamp_max", pair),
        equal.ops("clamp", |d| json!([d.x(), d.partner(Wild), d.modifier(Wild)])),
        close.on(FLOATS).ops("atan2 hypot logaddexp xlogy", pair),
        exact.on(FLOATS).ops("copysign", pair),
        exact.gradient(false).ops("eq ne lt le gt ge", pair),
        exact.on(BITS).ops("and or xor", pair),
        exact.on(INTEGERS).ops("shl shr", pair),
    ]
    .concat()
}

fn selection() -> Vec<Record> {
    let exact = Record::of(Family::Selection);
    [
        exact.ops("where_cond", |d| {
            let (mask, other) = (d.mask(), d.partner(Wild));
            if d.chance(0.5) { json!([mask, d.x(), other]) } else { json!([mask, other, d.x()]) }
        }),
        exact.ops("masked_fill", |d| json!([d.x(), d.mask(), d.modifier(Wild)])),
    ]
    .concat()
}

fn reductions() -> Vec<Record> {
    let exact = Record::of(Family::Reductions);
    let (sum, product) = (exact.with(Special, Summed), exact.with(Factors, Summed));
    let over = |d: &mut Draw<'_>| json!([d.x(), d.axes()]);
    let along = |d: &mut Draw<'_>| json!([d.x(), d.axis().1]);
    [
        sum.ops("sum sum_keepdim", over),
        sum.on(FLOATS).ops("mean mean_keepdim", over),
        product.ops("prod prod_keepdim", over),
        exact.with(Wild, Equal).ops("max max_keepdim min min_keepdim", over),
        exact.gradient(false).ops("any any_keepdim all all_keepdim", over),
        exact.on(FLOATS).with(Special, Composite).ops("logsumexp logsumexp_keepdim", over),
        exact
            .on(FLOATS)
            .with(Tame, Composite)
            .ops("var var_keepdim std std_keepdim", |d| json!([d.x(), d.axes(), d.between(0, 1)])),
        exact
            .ranks(1..=6)
            .gradient(false)
            .ops("argmax argmax_keepdim argmin argmin_keepdim", along),
    ]
    .concat()
}
