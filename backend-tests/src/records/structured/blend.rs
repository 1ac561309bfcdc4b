//! Activations that take an argument, and element-wise ops that are composed.

use sconce_core::{Backend, DType, Scalar};
use serde_json::{Value as Json, json};

use super::{Entry, Results, Values};
use crate::case::operand;
use crate::compare::Accuracy::{Composite, Relative};
use crate::generate::Draw;
use crate::generate::Values::{Eighths, Tame, Wild};
use crate::records::{FLOATS, Family, Record};
use crate::reference::{axis, broadcast, computed, tensor};
use crate::value::{Value, integer, real, with};

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let exact = Record::of(Family::Selection);
    let (close, smooth) =
        (exact.on(FLOATS).with(Wild, Relative), exact.on(FLOATS).with(Tame, Composite));
    let sloped = |d: &mut Draw<'_>| json!([d.x(), d.rng().pick(&[0.01, 0.7, -2.0])]);
    vec![
        close.op(
            "leaky_relu",
            sloped,
            |args| below_zero(|x| x, args),
            |args| Ok(vec![args.tensor()?.leaky_relu(args.real()?)?]),
        ),
        close.op(
            "elu",
            sloped,
            |args| below_zero(f64::exp_m1, args),
            |args| Ok(vec![args.tensor()?.elu(args.real()?)?]),
        ),
        close
            .op("prelu", draw_prelu, prelu, |args| Ok(vec![args.tensor()?.prelu(args.tensor()?)?])),
        smooth.ranks(1..=6).mend(|shape| shape[0] += shape[0] % 2).op(
            "glu",
            draw_glu,
            glu,
            |args| Ok(vec![args.tensor()?.glu(args.int()?)?]),
        ),
        smooth.op(
            "lerp",
            |d| json!([d.x(), d.partner(Tame), d.modifier(Tame)]),
            lerp,
            |args| {
                let x = args.tensor()?;
                Ok(vec![operand!(args, end => operand!(args, weight => x.lerp(end, weight)))?])
            },
        ),
        exact.op(
            "nan_to_num",
            |d| json!([d.x(), d.number(Tame), d.number(Tame), d.number(Tame)]),
            nan_to_num,
            |args| {
                Ok(vec![args.tensor()?.nan_to_num(
                    args.scalar()?,
                    args.scalar()?,
                    args.scalar()?,
                )?])
            },
        ),
        // On eighths, no rounding decides the answer.
        exact.with(Eighths, Relative).gradient(false).op(
            "isclose",
            draw_isclose,
            isclose,
            |args| {
                let x = args.tensor()?;
                Ok(vec![operand!(args, other => x.isclose(other, args.real()?, args.real()?))?])
            },
        ),
    ]
}

fn below_zero(curve: fn(f64) -> f64, args: &mut Values<'_>) -> Results {
    let x = args.tensor()?;
    let factor = real(computed(args.real()?, x.dtype));
    let function = |x: f64| if x > 0.0 { x } else { factor * curve(x) };
    Ok(vec![x.map(x.dtype, |element| computed(function(real(element)), x.dtype))])
}

fn draw_prelu(d: &mut Draw<'_>) -> Json {
    let len = if d.rank() > 1 && d.chance(0.7) { d.shape[1] } else { 1 };
    json!([d.x(), d.tensor(&[len])])
}

fn prelu(args: &mut Values<'_>) -> Results {
    let (x, slopes) = (args.tensor()?, args.tensor()?);
    Ok(vec![Value::from_fn(x.dtype, &x.shape, |index| {
        let slope =
            if x.real(index) > 0.0 { 1.0 } else { slopes.real(&[*index.get(1).unwrap_or(&0)]) };
        computed(slope * x.real(index), x.dtype)
    })])
}

fn draw_glu(d: &mut Draw<'_>) -> Json {
    let even: Vec<_> = (0..d.rank()).filter(|&axis| d.shape[axis].is_multiple_of(2)).collect();
    let axis = d.rng().pick(&even);
    json!([d.x(), d.either_end(axis, d.rank())])
}

fn glu(args: &mut Values<'_>) -> Results {
    let x = args.tensor()?;
    let axis = axis(args.int()?, x.rank());
    let half = x.shape[axis] / 2;
    Ok(vec![Value::from_fn(x.dtype, &with(&x.shape, axis, half), |index| {
        (x.real(index) / (1.0 + (-x.real(&with(index, axis, index[axis] + half))).exp())).into()
    })])
}

fn lerp(args: &mut Values<'_>) -> Results {
    let x = args.tensor()?;
    let [end, weight] = [args.operand()?, args.operand()?].map(|it| tensor(it, x.dtype.widened()));
    let shape = broadcast(&x.shape, &broadcast(&end.shape, &weight.shape));
    Ok(vec![Value::from_fn(x.dtype, &shape, |at| {
        (x.real(at) + weight.real(at) * (end.real(at) - x.real(at))).into()
    })])
}

fn nan_to_num(args: &mut Values<'_>) -> Results {
    let (x, nan, high, low) = (args.tensor()?, args.scalar()?, args.scalar()?, args.scalar()?);
    Ok(vec![x.map(x.dtype, |element| match real(element) {
        f64::INFINITY => high,
        f64::NEG_INFINITY => low,
        value if value.is_nan() => nan,
        _ => element,
    })])
}

fn draw_isclose(d: &mut Draw<'_>) -> Json {
    json!([d.x(), d.partner(Eighths), d.rng().pick(&[0.0, 0.25]), d.rng().pick(&[0.0, 0.5, 2.0])])
}

fn isclose(args: &mut Values<'_>) -> Results {
    let x = args.tensor()?;
    let (y, rtol, atol) = (tensor(args.operand()?, x.dtype), args.real()?, args.real()?);
    Ok(vec![Value::from_fn(DType::Bool, &broadcast(&x.shape, &y.shape), |index| {
        let distance = match (x.get(index), y.get(index)) {
            (Scalar::Float(a), Scalar::Float(b)) => (a - b).abs(),
            (a, b) => integer(a).abs_diff(integer(b)) as f64,
        };
        (distance <= atol + rtol * y.real(index).abs()).into()
    })])
}
