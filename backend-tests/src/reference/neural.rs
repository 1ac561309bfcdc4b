//! The layers of neural networks, each straight from its formula.

use sconce_core::{DType, Scalar};

use super::reduce::{map_lanes, mean};
use super::{Values, axis, unknown};
use crate::case::Fault;
use crate::value::{Value, each_index, integer, real, with};

pub(super) fn layer(op: &str, args: &mut Values<'_>) -> Result<Value, Fault> {
    let x = args.tensor()?;
    let (dtype, last) = (x.dtype, x.rank() - 1);
    Ok(match op {
        "softmax" => rows(&x, axis(args.int()?, x.rank()), dtype, |row| {
            log_softmax(row).into_iter().map(f64::exp).collect()
        }),
        "log_softmax" => rows(&x, axis(args.int()?, x.rank()), dtype, log_softmax),
        "rope" | "rope_interleaved" => {
            let (cos, sin, half) = (args.tensor()?, args.tensor()?, x.shape[last] / 2);
            Value::from_fn(dtype, &x.shape, |index| {
                let column = index[last];
                let (angle, partner) = if op == "rope" {
                    (column % half, (column + half) % (2 * half))
                } else {
                    (column / 2, column ^ 1)
                };
                let (angle, sign) =
                    ([index[last - 1], angle], if column < partner { -1.0 } else { 1.0 });
                (x.real(index) * cos.real(&angle)
                    + sign * x.real(&with(index, last, partner)) * sin.real(&angle))
                .into()
            })
        }
        "cross_entropy" => {
            let (targets, classes) = (args.tensor()?, last.min(1));
            let (logs, mut losses) = (rows(&x, classes, DType::F64, log_softmax), Vec::new());
            each_index(&targets.shape, |index| {
                let mut place = index.to_vec();
                place.insert(classes, integer(targets.get(index)) as usize);
                losses.push(-logs.real(&place));
            });
            Value::from_fn(dtype, &[], |_| mean(losses.iter().copied()).into())
        }
        _ => return Err(unknown(op)),
    })
}

fn rows(x: &Value, axis: usize, dtype: DType, function: impl Fn(&[f64]) -> Vec<f64>) -> Value {
    map_lanes(x, axis, dtype, |lane| {
        function(&lane.iter().map(|&element| real(element)).collect::<Vec<_>>())
            .into_iter()
            .map(Scalar::Float)
            .collect()
    })
}

pub(crate) fn log_softmax(row: &[f64]) -> Vec<f64> {
    let max = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let log_total = row.iter().map(|value| (value - max).exp()).sum::<f64>().ln();
    row.iter().map(|value| value - max - log_total).collect()
}
