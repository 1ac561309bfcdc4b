//! Fourier transforms, each as its sum.

use std::f64::consts::TAU;

use sconce_core::{Backend, DType, StftOptions};
use serde_json::{Value as Json, json};

use super::products::as_complex;
use super::{Entry, Results, Values};
use crate::case::{Args, Fault, Options, set};
use crate::compare::Accuracy::Composite;
use crate::generate::Draw;
use crate::generate::Values::{Positive, Tame};
use crate::records::neural::last;
use crate::records::{FLOATS, Family, Record};
use crate::reference::axis;
use crate::value::{Value, real, with};

const KEYS: &[&str] = &["hop", "center", "length"];

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let signal = Record::of(Family::Algebra)
        .on(FLOATS)
        .with(Tame, Composite)
        .longest(66)
        .when(|shape| !shape.contains(&0));
    let (samples, complex) = (signal.ranks(1..=6), signal.ranks(2..=6).mend(as_complex));
    let along = |d: &mut Draw<'_>| json!([d.x(), complex_axis(d)]);
    vec![
        complex.op(
            "fft",
            along,
            |args| fft(-1.0, args),
            |args| Ok(vec![args.tensor()?.fft(args.int()?)?]),
        ),
        complex.op(
            "ifft",
            along,
            |args| fft(1.0, args),
            |args| Ok(vec![args.tensor()?.ifft(args.int()?)?]),
        ),
        samples.op(
            "rfft",
            |d| json!([d.x(), d.axis().1]),
            rfft,
            |args| Ok(vec![args.tensor()?.rfft(args.int()?)?]),
        ),
        complex.op(
            "irfft",
            |d| json!([d.x(), d.between(1, 12), complex_axis(d)]),
            irfft,
            |args| Ok(vec![args.tensor()?.irfft(args.count()?, args.int()?)?]),
        ),
        samples.options("StftOptions").op("stft", draw_stft, stft, |args| {
            Ok(vec![args.tensor()?.stft(args.tensor()?, options(args)?)?])
        }),
        complex.ranks(3..=6).longest(20).options("StftOptions").op(
            "istft",
            draw_istft,
            istft,
            |args| Ok(vec![args.tensor()?.istft(args.tensor()?, options(args)?)?]),
        ),
    ]
}

fn complex_axis(d: &mut Draw<'_>) -> i64 {
    let axis = d.between(0, d.rank() - 2);
    d.either_end(axis, d.rank() - 1)
}

/// The real or imaginary `part` of the sum of the `terms`, the `k`th turned by `k * turns` of a circle.
fn turned_sum(terms: impl Iterator<Item = [f64; 2]>, turns: f64, part: usize) -> f64 {
    let turned = |([re, im], k): ([f64; 2], u32)| {
        let (sin, cos) = (TAU * (turns * f64::from(k)).fract()).sin_cos();
        [re * cos - im * sin, re * sin + im * cos][part]
    };
    terms.zip(0..).map(turned).sum()
}

/// The complex number of `x` at `index`, but for `at` on `axis`. `index` has a last axis, which is not read.
fn number(x: &Value, index: &[usize], axis: usize, at: usize) -> [f64; 2] {
    let first = x.position(&with(&with(index, axis, at), x.rank() - 1, 0));
    [0, 1].map(|part| real(x.elements[first + part]))
}

fn fft(sign: f64, args: &mut Values<'_>) -> Results {
    let x = args.tensor()?;
    let (axis, last) = (axis(args.int()?, x.rank() - 1), x.rank() - 1);
    let len = x.shape[axis] as f64;
    Ok(vec![Value::from_fn(x.dtype, &x.shape, |index| {
        let sum = turned_sum(
            (0..x.shape[axis]).map(|at| number(&x, index, axis, at)),
            sign * index[axis] as f64 / len,
            index[last],
        );
        (sum / if sign > 0.0 { len } else { 1.0 }).into()
    })])
}

fn rfft(args: &mut Values<'_>) -> Results {
    let x = args.tensor()?;
    let (axis, rank) = (axis(args.int()?, x.rank()), x.rank());
    let (len, shape) =
        (x.shape[axis], [with(&x.shape, axis, x.shape[axis] / 2 + 1), vec![2]].concat());
    Ok(vec![Value::from_fn(x.dtype, &shape, |index| {
        let samples = (0..len).map(|at| [x.real(&with(&index[..rank], axis, at)), 0.0]);
        turned_sum(samples, -(index[axis] as f64) / len as f64, index[rank]).into()
    })])
}

/// The `len` samples that the half spectra along `axis` stand for, in `F64`.
fn samples(x: &Value, len: usize, axis: usize) -> Value {
    Value::from_fn(DType::F64, &with(&x.shape[..x.rank() - 1], axis, len), |index| {
        let bin = |at: usize| {
            if at < x.shape[axis] { number(x, &[index, &[0]].concat(), axis, at) } else { [0.0; 2] }
        };
        let whole = (0..len)
            .map(|at| if at <= len / 2 { bin(at) } else { [bin(len - at)[0], -bin(len - at)[1]] });
        (turned_sum(whole, index[axis] as f64 / len as f64, 0) / len as f64).into()
    })
}

fn irfft(args: &mut Values<'_>) -> Results {
    let (x, len) = (args.tensor()?, args.count()?);
    Ok(vec![samples(&x, len, axis(args.int()?, x.rank() - 1)).map(x.dtype, |element| element)])
}

fn options<T>(args: &mut Args<'_, T>) -> Result<StftOptions, Fault> {
    let given = args.options(KEYS)?;
    let options = set(StftOptions::default(), given.count("hop")?, StftOptions::hop);
    let options = set(options, given.flag("center")?, StftOptions::center);
    Ok(set(options, given.count("length")?, StftOptions::length))
}

fn draw_options(d: &mut Draw<'_>, size: usize) -> Json {
    json!({"hop": (size < 4 || d.chance(0.7)).then(|| d.between(1, size)), "center": d.chance(0.5).then_some(false)})
}

/// The hop, and how many samples are added at each end.
fn framing(options: &Options<'_>, size: usize) -> Result<(usize, usize), Fault> {
    Ok((
        options.count("hop")?.unwrap_or(size / 4),
        if options.flag("center")? == Some(false) { 0 } else { size / 2 },
    ))
}

fn draw_stft(d: &mut Draw<'_>) -> Json {
    let size = d.between(1, last(d).min(12));
    json!([d.x(), d.tensor(&[size]), draw_options(d, size)])
}

fn stft(args: &mut Values<'_>) -> Results {
    let (x, window) = (args.tensor()?, args.tensor()?);
    let (last, size) = (x.rank() - 1, window.shape[0]);
    let ((hop, margin), end) = (framing(&args.options(KEYS)?, size)?, x.shape[last] - 1);
    let shape =
        [&x.shape[..last], &[size / 2 + 1, (end + 1 + 2 * margin - size) / hop + 1, 2]].concat();
    Ok(vec![Value::from_fn(x.dtype, &shape, |index| {
        let sample = |at: usize| {
            x.real(&with(&index[..=last], last, end - end.abs_diff(at.abs_diff(margin))))
        };
        let frame =
            (0..size).map(|at| [sample(index[last + 1] * hop + at) * window.real(&[at]), 0.0]);
        turned_sum(frame, -(index[last] as f64) / size as f64, index[last + 2]).into()
    })])
}

fn draw_istft(d: &mut Draw<'_>) -> Json {
    let size = (2 * d.shape[d.rank() - 3] - d.between(1, 2)).max(1);
    let (window, mut options) = (d.tensor_of(d.dtype, &[size], Positive), draw_options(d, size));
    options["length"] = json!(d.chance(0.3).then(|| d.between(0, 20)));
    json!([d.x(), window, options])
}

fn istft(args: &mut Values<'_>) -> Results {
    let (x, window, options) = (args.tensor()?, args.tensor()?, args.options(KEYS)?);
    let (last, size) = (x.rank() - 3, window.shape[0]);
    let ((hop, margin), frames, count) =
        (framing(&options, size)?, samples(&x, size, last), x.shape[last + 1]);
    let length = options.count("length")?.unwrap_or((count - 1) * hop + size - 2 * margin);
    Ok(vec![Value::from_fn(x.dtype, &with(&x.shape[..=last], last, length), |index| {
        let (mut sum, mut envelope) = (0.0, 0.0);
        for frame in 0..count {
            if let Some(at) =
                (index[last] + margin).checked_sub(frame * hop).filter(|&at| at < size)
            {
                sum += window.real(&[at]) * frames.real(&[&index[..last], &[at, frame]].concat());
                envelope += window.real(&[at]).powi(2);
            }
        }
        if envelope == 0.0 { 0.0 } else { sum / envelope }.into()
    })])
}
