//! Draws that depend on a tensor, and permutations.

use std::cmp::Ordering;

use sconce_core::{Backend, DType, Scalar, Tensor};
use serde_json::{Value as Json, json};

use super::{Entry, Results, Values};
use crate::compare::Accuracy::{Composite, Exact};
use crate::generate::Values::{Chances, Positive, Tame};
use crate::generate::{Draw, Rng};
use crate::records::{FLOATS, Family, Record};
use crate::reference::{
    axis, exponential, first_extreme, fraction, log_softmax, map_lanes, normal, seeded,
    uniform_below,
};
use crate::value::{Value, real};

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let random = Record::of(Family::Random);
    vec![
        random.constructor(
            "randperm",
            |d| json!([d.between(0, 40), d.between(0, 9999)]),
            permutation,
            |args, device| Ok(Tensor::randperm(args.count()?, &mut args.generator()?, device)?),
        ),
        random.op(
            "randint_like",
            |d| json!([d.x(), 0, 2, d.between(0, 9999)]),
            integers,
            |args| {
                Ok(vec![args.tensor()?.randint_like(
                    args.int()?,
                    args.int()?,
                    &mut args.generator()?,
                )?])
            },
        ),
        random.on(FLOATS).with(Chances, Exact).op(
            "bernoulli",
            |d| json!([d.x(), d.between(0, 9999)]),
            |args| for_each(args, |rng, p| f64::from(fraction(rng, 53) < p)),
            |args| Ok(vec![args.tensor()?.bernoulli(&mut args.generator()?)?]),
        ),
        random.on(FLOATS).with(Positive, Composite).op(
            "rand_gamma",
            |d| json!([d.x(), d.between(0, 9999)]),
            |args| for_each(args, gamma),
            |args| Ok(vec![args.tensor()?.rand_gamma(&mut args.generator()?)?]),
        ),
        random.on(FLOATS).with(Tame, Composite).ranks(1..=6).longest(300).gradient(true).op(
            "gumbel_softmax",
            draw_gumbel_softmax,
            gumbel_softmax,
            |args| {
                Ok(vec![args.tensor()?.gumbel_softmax(
                    args.real()?,
                    args.flag()?,
                    args.int()?,
                    &mut args.generator()?,
                )?])
            },
        ),
    ]
}

fn permutation(args: &mut Values<'_>) -> Results {
    let (mut left, mut rng) = (Vec::from_iter(0..args.count()?), seeded(args)?);
    let mut elements = Vec::new();
    while !left.is_empty() {
        let chosen = uniform_below(&mut rng, left.len() as u64);
        elements.insert(0, Scalar::from(left.swap_remove(chosen as usize)));
    }
    Ok(vec![Value { dtype: DType::I64, shape: vec![elements.len()], elements }])
}

fn integers(args: &mut Values<'_>) -> Results {
    let (x, low, high, mut rng) = (args.tensor()?, args.int()?, args.int()?, seeded(args)?);
    Ok(vec![x.map(x.dtype, |_| (low + uniform_below(&mut rng, high.abs_diff(low)) as i64).into())])
}

fn for_each(args: &mut Values<'_>, draw: fn(&mut Rng, f64) -> f64) -> Results {
    let (x, mut rng) = (args.tensor()?, seeded(args)?);
    Ok(vec![x.map(x.dtype, |element| draw(&mut rng, real(element)).into())])
}

/// The check of distributions holds this method to the right moments.
fn gamma(rng: &mut Rng, shape: f64) -> f64 {
    let d = shape + if shape < 1.0 { 2.0 / 3.0 } else { -1.0 / 3.0 };
    let accepted = std::iter::repeat_with(|| {
        let x = normal(rng)[0];
        let v = (1.0 + x / (3.0 * d.sqrt())).powi(3);
        (v > 0.0 && (-exponential(rng)).exp() < (0.5 * x * x + d - d * v).exp() * v.powf(d))
            .then_some(d * v)
    });
    let drawn = accepted.flatten().next().unwrap_or_default();
    if shape < 1.0 { drawn * (-exponential(rng)).exp().powf(1.0 / shape) } else { drawn }
}

/// A hard draw has the soft one's gradient, which differences do not show. So only the dtypes that the
/// checks of gradients never use get one.
fn draw_gumbel_softmax(d: &mut Draw<'_>) -> Json {
    let hard = d.dtype != d.dtype.widened() && d.chance(0.5);
    json!([d.x(), d.rng().pick(&[0.5, 1.0, 3.0]), hard, d.axis().1, d.between(0, 9999)])
}

fn gumbel_softmax(args: &mut Values<'_>) -> Results {
    let (x, tau, hard) = (args.tensor()?, args.real()?, args.flag()?);
    let (axis, mut rng) = (axis(args.int()?, x.rank()), seeded(args)?);
    let noisy =
        x.map(DType::F64, |element| ((real(element) - exponential(&mut rng).ln()) / tau).into());
    Ok(vec![map_lanes(&noisy, axis, x.dtype, |lane| {
        let (logs, best) = (
            log_softmax(&Vec::from_iter(lane.iter().map(|&element| real(element)))),
            first_extreme(lane, Ordering::Greater),
        );
        (0..lane.len())
            .map(|at| if hard { f64::from(at == best) } else { logs[at].exp() }.into())
            .collect()
    })])
}
