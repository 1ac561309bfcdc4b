//! Reductions.

use std::cmp::Ordering;

use sconce_core::{DType, ErrorKind, Scalar};

use super::elementwise::order;
use super::{Values, axis};
use crate::case::Fault;
use crate::value::{Value, each_index, integer, real, with};

pub(super) fn reduce(op: &str, args: &mut Values<'_>) -> Result<Value, Fault> {
    let x = args.tensor()?;
    let total_dtype = if x.dtype.is_float() { x.dtype } else { DType::I64 };
    let (stem, axes) = (op.trim_end_matches("_keepdim"), chosen(args.axes()?, x.rank()));
    let correction = if matches!(stem, "var" | "std") { args.count()? } else { 0 };
    let over_nothing = x.shape.iter().zip(&axes).any(|(&len, &reduced)| reduced && len == 0);
    let dtype = match stem {
        "max" | "min" | "argmax" | "argmin" if over_nothing => {
            return Err(Fault::of(ErrorKind::Shape));
        }
        "argmax" | "argmin" => DType::I64,
        "any" | "all" => DType::Bool,
        "sum" | "prod" => total_dtype,
        _ => x.dtype,
    };
    let one = |elements: &[Scalar]| {
        let reals = || elements.iter().map(|&element| real(element));
        let variance = || {
            let mean = mean(reals());
            reals().map(|value| (value - mean).powi(2)).sum::<f64>()
                / elements.len().saturating_sub(correction) as f64
        };
        match stem {
            "sum" | "prod" => {
                elements.iter().fold(identity(stem, dtype.is_float()), |total, &element| {
                    combine(stem, total, element)
                })
            }
            "mean" => mean(reals()).into(),
            "max" => elements[first_extreme(elements, Ordering::Greater)],
            "min" => elements[first_extreme(elements, Ordering::Less)],
            "argmax" => first_extreme(elements, Ordering::Greater).into(),
            "argmin" => first_extreme(elements, Ordering::Less).into(),
            "any" => reals().any(|value| value != 0.0).into(),
            "all" => reals().all(|value| value != 0.0).into(),
            "logsumexp" => reals().map(f64::exp).sum::<f64>().ln().into(),
            "var" => variance().into(),
            _ => variance().sqrt().into(),
        }
    };
    Ok(x.reduced(&axes, stem != op, dtype, one))
}

/// For each of `rank` axes, whether `axes` names it.
pub(crate) fn chosen(axes: Option<Vec<i64>>, rank: usize) -> Vec<bool> {
    (0..rank)
        .map(|at| {
            axes.as_ref().is_none_or(|axes| axes.iter().any(|&named| axis(named, rank) == at))
        })
        .collect()
}

/// Replaces each line of elements along `axis` with what `function` makes of it.
pub(crate) fn map_lanes(
    x: &Value,
    axis: usize,
    dtype: DType,
    function: impl Fn(&[Scalar]) -> Vec<Scalar>,
) -> Value {
    let mut result = x.clone();
    each_index(&with(&x.shape, axis, 1), |start| {
        let places: Vec<_> =
            (0..x.shape[axis]).map(|at| x.position(&with(start, axis, at))).collect();
        let lane: Vec<_> = places.iter().map(|&place| x.elements[place]).collect();
        places
            .iter()
            .zip(function(&lane))
            .for_each(|(&place, element)| result.elements[place] = element);
    });
    result.map(dtype, |element| element)
}

pub(crate) fn identity(kind: &str, floats: bool) -> Scalar {
    let value = u8::from(kind == "prod");
    if floats { f64::from(value).into() } else { value.into() }
}

/// The next `"sum"` or `"prod"`, exact for integers but for wrapping, and in `f64` for floats.
pub(crate) fn combine(kind: &str, total: Scalar, element: Scalar) -> Scalar {
    match (kind, total) {
        ("sum", Scalar::Float(total)) => (total + real(element)).into(),
        ("sum", _) => integer(total).wrapping_add(integer(element)).into(),
        (_, Scalar::Float(total)) => (total * real(element)).into(),
        _ => integer(total).wrapping_mul(integer(element)).into(),
    }
}

pub(crate) fn mean(values: impl Iterator<Item = f64> + Clone) -> f64 {
    values.clone().sum::<f64>() / values.count() as f64
}

/// The position of the first NaN, or else of the first element that no other is `beyond`.
pub(crate) fn first_extreme(elements: &[Scalar], beyond: Ordering) -> usize {
    let further = |best: usize, at: usize| {
        if order(elements[at], elements[best]) == Some(beyond) { at } else { best }
    };
    elements
        .iter()
        .position(|&element| real(element).is_nan())
        .unwrap_or_else(|| (0..elements.len()).fold(0, further))
}
