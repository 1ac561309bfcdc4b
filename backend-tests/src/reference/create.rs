//! Tensors made by a rule or by chance.

use std::f64::consts::TAU;

use sconce_core::{DType, Scalar};

use super::{Values, computed, unknown};
use crate::case::Fault;
use crate::generate::Rng;
use crate::value::{Value, cast, format, integer, real, with};

pub(super) fn by_rule(op: &str, args: &mut Values<'_>) -> Result<Value, Fault> {
    let (stem, shape, like) = shape_or_like(op, args, &["zeros", "ones", "full"])?;
    let value = match stem {
        "zeros" => Scalar::Int(0),
        "ones" => Scalar::Int(1),
        "full" => args.scalar()?,
        "eye" => {
            let size = args.count()?;
            return Ok(Value::from_fn(args.dtype()?, &[size, size], |index| {
                (index[0] == index[1]).into()
            }));
        }
        "arange" => {
            let (start, end, step) = (args.real()?, args.real()?, args.real()?);
            let len =
                (0..).take_while(|&at| (end - (start + f64::from(at) * step)) * step > 0.0).count();
            return Ok(Value::from_fn(args.dtype()?, &[len], |index| {
                (start + index[0] as f64 * step).into()
            }));
        }
        "linspace" => {
            let (start, end, count) = (args.real()?, args.real()?, args.count()?);
            let last = count.max(2) as f64 - 1.0;
            let point = |at: f64| (start * (last - at) + end * at) / last;
            return Ok(Value::from_fn(args.dtype()?, &[count], |index| {
                point(index[0] as f64).into()
            }));
        }
        _ => return Err(unknown(op)),
    };
    Ok(Value::from_fn(like.map_or_else(|| args.dtype(), Ok)?, &shape, |_| value))
}

/// This pins the streams: a seed must give the same numbers in every release.
pub(super) fn by_chance(op: &str, args: &mut Values<'_>) -> Result<Value, Fault> {
    let (stem, shape, like) = shape_or_like(op, args, &["rand", "randn"])?;
    match stem {
        "rand" | "randn" => {
            let dtype = like.map_or_else(|| args.dtype(), Ok)?;
            let (mut rng, mut spare) = (seeded(args)?, None);
            let mut next_normal = |rng: &mut Rng| {
                spare.take().unwrap_or_else(|| {
                    let [first, second] = normal(rng);
                    spare = Some(second);
                    first
                })
            };
            let mut draw = || {
                if stem == "rand" {
                    fraction(&mut rng, format(dtype).0)
                } else {
                    next_normal(&mut rng)
                }
            };
            Ok(Value::from_fn(dtype, &shape, |_| draw().into()))
        }
        "randint" => {
            let (low, high, shape, dtype) =
                (args.int()?, args.int()?, args.counts()?, args.dtype()?);
            let (mut rng, range) = (seeded(args)?, high.abs_diff(low));
            Ok(Value::from_fn(dtype, &shape, |_| {
                ((i128::from(low) + i128::from(uniform_below(&mut rng, range))) as i64).into()
            }))
        }
        "dropout" => {
            let (x, p, mut rng) = (args.tensor()?, args.real()?, seeded(args)?);
            let scale = real(computed(1.0 / (1.0 - p), x.dtype));
            Ok(x.map(x.dtype, |element| {
                if fraction(&mut rng, 53) < p {
                    0.into()
                } else {
                    computed(real(element) * scale, x.dtype)
                }
            }))
        }
        "multinomial" => {
            let (weights, count, mut rng) = (args.tensor()?, args.count()?, seeded(args)?);
            let last = weights.rank() - 1;
            let mut elements = Vec::new();
            for row in weights.elements.chunks(weights.shape[last]) {
                let mut arrivals: Vec<_> = row
                    .iter()
                    .map(|&weight| exponential(&mut rng) / real(weight))
                    .zip(0i64..)
                    .collect();
                arrivals.sort_by(|a, b| a.0.total_cmp(&b.0));
                elements.extend(
                    arrivals[..count]
                        .iter()
                        .map(|&(_, position)| cast(position.into(), DType::I64)),
                );
            }
            Ok(Value { dtype: DType::I64, shape: with(&weights.shape, last, count), elements })
        }
        _ => Err(unknown(op)),
    }
}

/// The op without `_like`, and for one of `shaped` its shape, with the dtype if a tensor gave both.
fn shape_or_like<'a>(
    op: &'a str,
    args: &mut Values<'_>,
    shaped: &[&str],
) -> Result<(&'a str, Vec<usize>, Option<DType>), Fault> {
    match op.strip_suffix("_like") {
        Some(stem) => args.tensor().map(|like| (stem, like.shape, Some(like.dtype))),
        None if shaped.contains(&op) => Ok((op, args.counts()?, None)),
        None => Ok((op, Vec::new(), None)),
    }
}

pub(crate) fn seeded(args: &mut Values<'_>) -> Result<Rng, Fault> {
    Ok(Rng::new(integer(args.scalar()?) as u64))
}

pub(crate) fn fraction(rng: &mut Rng, digits: i32) -> f64 {
    libm::ldexp((rng.bits() >> (64 - digits)) as f64, -digits)
}

pub(crate) fn exponential(rng: &mut Rng) -> f64 {
    -(fraction(rng, 52) + libm::ldexp(1.0, -53)).ln()
}

pub(crate) fn normal(rng: &mut Rng) -> [f64; 2] {
    let (radius, angle) = ((2.0 * exponential(rng)).sqrt(), TAU * fraction(rng, 53));
    [radius * angle.cos(), radius * angle.sin()]
}

pub(crate) fn uniform_below(rng: &mut Rng, range: u64) -> u64 {
    let is_fair = |bits: &u64| u128::from(*bits) >= (1 << 64) % u128::from(range);
    std::iter::repeat_with(|| rng.bits()).find(is_fair).unwrap_or(0) % range
}
