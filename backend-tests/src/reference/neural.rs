//! The layers of neural networks, each straight from its formula.

use sconce_core::{DType, Scalar};

use super::algebra::Total;
use super::reduce::{map_lanes, mean};
use super::shape::pad;
use super::{Values, axis, unknown};
use crate::case::Fault;
use crate::value::{Value, each_index, integer, real, with};

pub(super) fn layer(op: &str, args: &mut Values<'_>) -> Result<Value, Fault> {
    let x = args.tensor()?;
    let (dtype, last) = (x.dtype, x.rank() - 1);
    let at = |vector: &Option<Value>, position: usize| {
        vector.as_ref().map_or(0.0, |vector| vector.real(&[position]))
    };
    Ok(match op {
        "softmax" => rows(&x, axis(args.int()?, x.rank()), dtype, |row| {
            log_softmax(row).into_iter().map(f64::exp).collect()
        }),
        "log_softmax" => rows(&x, axis(args.int()?, x.rank()), dtype, log_softmax),
        "layer_norm" | "rms_norm" => {
            let weight = args.tensor()?;
            let (bias, eps) =
                (if op == "layer_norm" { args.optional()? } else { None }, args.real()?);
            rows(&x, last, dtype, |row| {
                let center = if op == "layer_norm" { mean(row.iter().copied()) } else { 0.0 };
                let spread = (mean(row.iter().map(|value| (value - center).powi(2))) + eps).sqrt();
                (0..row.len())
                    .map(|i| (row[i] - center) / spread * weight.real(&[i]) + at(&bias, i))
                    .collect()
            })
        }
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
        "attention" => attention(&x, args)?,
        "conv1d" | "conv2d" => convolution(&x, args)?,
        _ => return Err(unknown(op)),
    })
}

fn rows(x: &Value, axis: usize, dtype: DType, function: impl Fn(&[f64]) -> Vec<f64>) -> Value {
    map_lanes(x, axis, dtype, |lane| {
        function(&lane.iter().map(|&cell| real(cell)).collect::<Vec<_>>())
            .into_iter()
            .map(Scalar::Float)
            .collect()
    })
}

fn log_softmax(row: &[f64]) -> Vec<f64> {
    let max = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let log_total = row.iter().map(|value| (value - max).exp()).sum::<f64>().ln();
    row.iter().map(|value| value - max - log_total).collect()
}

fn attention(q: &Value, args: &mut Values<'_>) -> Result<Value, Fault> {
    let (k, v, options) =
        (args.tensor()?, args.tensor()?, args.options(&["mask", "causal", "scale"])?);
    let (mask, causal) =
        (args.option_tensor(&options, "mask")?, options.scalar("causal")? == Some(true.into()));
    let (queries, keys, width) = (q.shape[2], k.shape[2], q.shape[3]);
    let scale = options.scalar("scale")?.map_or(1.0 / (width as f64).sqrt(), real);
    let mut cells = Vec::new();
    each_index(&q.shape[..3], |index| {
        let (batch, head, query) = (index[0], index[1], index[2]);
        let key_head = head / (q.shape[1] / k.shape[1]);
        let score = |key: usize| {
            let term = |at| {
                scale * q.real(&[batch, head, query, at]) * k.real(&[batch, key_head, key, at])
            };
            let bias = match mask.as_ref().map(|mask| mask.get(&[batch, head, query, key])) {
                _ if causal && key + queries > query + keys => f64::NEG_INFINITY,
                Some(Scalar::Bool(false)) => f64::NEG_INFINITY,
                Some(Scalar::Float(bias)) => bias,
                _ => 0.0,
            };
            (0..width).map(term).sum::<f64>() + bias
        };
        let scores: Vec<_> = (0..keys).map(score).collect();
        let seen = if scores.iter().all(|&score| score == f64::NEG_INFINITY) { 0 } else { keys };
        let logs = log_softmax(&scores);
        let mix = |at| {
            (0..seen).map(|key| logs[key].exp() * v.real(&[batch, key_head, key, at])).sum::<f64>()
        };
        cells.extend((0..v.shape[3]).map(mix).map(Scalar::Float));
    });
    Ok(Value { dtype: DType::F64, shape: with(&q.shape, 3, v.shape[3]), cells }
        .map(q.dtype, |cell| cell))
}

/// The shape of `padded`, with each of its last axes as long as the number of windows along it.
pub(crate) fn slid(
    padded: &[usize],
    size: &[usize],
    stride: [usize; 2],
    dilation: [usize; 2],
) -> Vec<usize> {
    let first = padded.len() - size.len();
    let windows = |axis: usize| {
        (0..padded[first + axis] - (size[axis] - 1) * dilation[axis]).step_by(stride[axis]).count()
    };
    padded[..first].iter().copied().chain((0..size.len()).map(windows)).collect()
}

pub(crate) fn pad_last(x: &Value, padding: &[usize], value: Scalar) -> Value {
    let widths = vec![0; x.rank() - padding.len()].into_iter().chain(padding.iter().copied());
    pad(x, &widths.map(|width| (width, width)).collect::<Vec<_>>(), value)
}

fn convolution(x: &Value, args: &mut Values<'_>) -> Result<Value, Fault> {
    let (weight, bias) = (args.tensor()?, args.optional()?);
    let options = args.options(&["stride", "padding", "dilation", "groups"])?;
    let (stride, dilation) =
        (options.pair("stride")?.unwrap_or([1; 2]), options.pair("dilation")?.unwrap_or([1; 2]));
    let (size, groups) = (&weight.shape[2..], options.count("groups")?.unwrap_or(1));
    let padded = pad_last(x, &options.pair("padding")?.unwrap_or([0; 2])[..size.len()], 0.into());
    let channel = x.rank() - size.len() - 1;
    let shape = with(&slid(&padded.shape, size, stride, dilation), channel, weight.shape[0]);
    let mut total = Total::new(x.dtype);
    Ok(Value::from_fn(x.dtype, &shape, |index| {
        let (out, mut place) = (index[channel], index.to_vec());
        each_index(&with(&weight.shape, 0, 1), |tap| {
            place[channel] = out / (weight.shape[0] / groups) * weight.shape[1] + tap[1];
            for axis in 0..size.len() {
                place[channel + 1 + axis] =
                    index[channel + 1 + axis] * stride[axis] + tap[2 + axis] * dilation[axis];
            }
            total.add(&[padded.get(&place), weight.get(&with(tap, 0, out))]);
        });
        bias.iter().for_each(|bias| total.add(&[bias.cells[out]]));
        total.take()
    }))
}
