//! Ops that move elements into new places, or make a tensor by a rule.

use std::f64::consts::{PI, TAU};

use sconce_core::{Backend, DType, PadMode, Tensor};
use serde_json::{Value as Json, json};

use super::{Entry, Results, Values};
use crate::compare::Accuracy::Absolute;
use crate::generate::Draw;
use crate::generate::Values::{Index, Wild};
use crate::records::{FLOATS, Family, Record};
use crate::reference::{axis, mean};
use crate::value::{Value, integer, with};

const MODES: [(&str, PadMode); 3] = [
    ("reflect", PadMode::Reflect),
    ("replicate", PadMode::Replicate),
    ("circular", PadMode::Circular),
];

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let (moves, made) = (Record::of(Family::Rearrangement), Record::of(Family::Creation));
    let (along, images, window) =
        (moves.ranks(1..=6), moves.ranks(3..=6), made.on(FLOATS).with(Wild, Absolute));
    vec![
        moves.op("pad_with", draw_pad_with, pad_with, |args| {
            Ok(vec![args.tensor()?.pad_with(args.pairs()?, args.choice(&MODES)?)?])
        }),
        along.op("pad_sequence", draw_pad_sequence, pad_sequence, |args| {
            Ok(vec![Tensor::pad_sequence(args.tensors()?, args.scalar()?)?])
        }),
        along.op("repeat_each", draw_repeat_each, repeat_each, |args| {
            Ok(vec![args.tensor()?.repeat_each(args.tensor()?, args.int()?)?])
        }),
        along.longest(33).op(
            "diag_embed",
            |d| d.x(),
            diag_embed,
            |args| Ok(vec![args.tensor()?.diag_embed()?]),
        ),
        images.mend(|shape| round_up(shape, 3..=3, 4)).op(
            "pixel_shuffle",
            draw_factor,
            pixel_shuffle,
            |args| Ok(vec![args.tensor()?.pixel_shuffle(args.count()?)?]),
        ),
        images.mend(|shape| round_up(shape, 1..=2, 2)).op(
            "pixel_unshuffle",
            draw_factor,
            pixel_unshuffle,
            |args| Ok(vec![args.tensor()?.pixel_unshuffle(args.count()?)?]),
        ),
        made.constructor(
            "eye_rect",
            |d| json!([d.between(0, 5), d.between(0, 5), d.dtype_name()]),
            eye_rect,
            |args, device| {
                Ok(Tensor::eye_rect(args.count()?, args.count()?, args.dtype()?, device)?)
            },
        ),
        window.constructor(
            "hann_window",
            |d| json!([d.between(0, 20), d.dtype_name()]),
            hann,
            |args, device| Ok(Tensor::hann_window(args.count()?, args.dtype()?, device)?),
        ),
        window.constructor("kaiser_window", draw_kaiser, kaiser, |args, device| {
            Ok(Tensor::kaiser_window(
                args.count()?,
                args.flag()?,
                args.real()?,
                args.dtype()?,
                device,
            )?)
        }),
    ]
}

fn draw_pad_with(d: &mut Draw<'_>) -> Json {
    let (name, mode) = d.rng().pick(&MODES);
    let shape = d.shape.clone();
    let widths = |len: usize| {
        let most = match mode {
            PadMode::Reflect => len.saturating_sub(1),
            PadMode::Circular => len,
            _ => 3 * len,
        };
        [0; 2].map(|_| d.rng().pick(&[0, 0, 1, 3]).min(most))
    };
    let widths: Vec<_> = shape.into_iter().map(widths).collect();
    json!([d.x(), widths, name])
}

fn pad_with(args: &mut Values<'_>) -> Results {
    let (x, widths, mode) = (args.tensor()?, args.pairs()?, args.choice(&MODES)?);
    let shape: Vec<_> =
        x.shape.iter().zip(&widths).map(|(len, (before, after))| before + len + after).collect();
    let source = |axis: usize, at: usize| {
        let (at, last) = (at as i64 - widths[axis].0 as i64, x.shape[axis] as i64 - 1);
        (match mode {
            PadMode::Reflect => last - (last - at.abs()).abs(),
            PadMode::Circular => at.rem_euclid(last + 1),
            _ => at.clamp(0, last),
        }) as usize
    };
    Ok(vec![x.remap(&shape, |index| {
        index.iter().enumerate().map(|(axis, &at)| source(axis, at)).collect()
    })])
}

fn draw_pad_sequence(d: &mut Draw<'_>) -> Json {
    let other = with(&d.shape.clone(), 0, d.between(0, 4));
    json!([[d.x(), d.tensor(&other)], d.number(Wild)])
}

fn pad_sequence(args: &mut Values<'_>) -> Results {
    let (list, value) = (args.tensors()?, args.scalar()?);
    let longest = list.iter().map(|it| it.shape[0]).max().unwrap_or(0);
    let shape = [&[list.len(), longest], &list[0].shape[1..]].concat();
    Ok(vec![Value::from_fn(list[0].dtype, &shape, |index| {
        if index[1] < list[index[0]].shape[0] { list[index[0]].get(&index[1..]) } else { value }
    })])
}

fn draw_repeat_each(d: &mut Draw<'_>) -> Json {
    let (axis, written) = d.axis();
    let len = if d.chance(0.2) { 1 } else { d.shape[axis] };
    json!([d.x(), d.tensor_of(DType::I64, &[len], Index(3)), written])
}

fn repeat_each(args: &mut Values<'_>) -> Results {
    let (x, counts) = (args.tensor()?, args.tensor()?);
    let axis = axis(args.int()?, x.rank());
    let sources: Vec<_> =
        (0..x.shape[axis]).flat_map(|at| vec![at; integer(counts.get(&[at])) as usize]).collect();
    Ok(vec![x.remap(&with(&x.shape, axis, sources.len()), |index| {
        with(index, axis, sources[index[axis]])
    })])
}

fn diag_embed(args: &mut Values<'_>) -> Results {
    let x = args.tensor()?;
    let (rank, shape) = (x.rank(), [&x.shape[..], &x.shape[x.rank() - 1..]].concat());
    Ok(vec![Value::from_fn(x.dtype, &shape, |index| {
        if index[rank - 1] == index[rank] { x.get(&index[..rank]) } else { 0.into() }
    })])
}

/// Makes the axes that are `back` from the end multiples of `unit`.
fn round_up(shape: &mut [usize], back: std::ops::RangeInclusive<usize>, unit: usize) {
    for axis in back.map(|back| shape.len() - back).collect::<Vec<_>>() {
        shape[axis] = shape[axis].next_multiple_of(unit);
    }
}

fn draw_factor(d: &mut Draw<'_>) -> Json {
    json!([d.x(), d.rng().pick(&[1, 2, 2, 2])])
}

/// `numbers` with the last three changed.
fn in_image(numbers: &[usize], change: impl Fn(usize, usize, usize) -> [usize; 3]) -> Vec<usize> {
    let (leading, image) = numbers.split_at(numbers.len() - 3);
    [leading, &change(image[0], image[1], image[2])].concat()
}

fn pixel_shuffle(args: &mut Values<'_>) -> Results {
    let (x, r) = (args.tensor()?, args.count()?);
    let shape =
        in_image(&x.shape, |channels, height, width| [channels / r / r, height * r, width * r]);
    Ok(vec![x.remap(&shape, |index| {
        in_image(index, |c, y, x| [(c * r + y % r) * r + x % r, y / r, x / r])
    })])
}

fn pixel_unshuffle(args: &mut Values<'_>) -> Results {
    let (x, r) = (args.tensor()?, args.count()?);
    let shape =
        in_image(&x.shape, |channels, height, width| [channels * r * r, height / r, width / r]);
    Ok(vec![x.remap(&shape, |index| {
        in_image(index, |c, y, x| [c / r / r, y * r + c / r % r, x * r + c % r])
    })])
}

fn eye_rect(args: &mut Values<'_>) -> Results {
    let shape = [args.count()?, args.count()?];
    Ok(vec![Value::from_fn(args.dtype()?, &shape, |index| (index[0] == index[1]).into())])
}

fn hann(args: &mut Values<'_>) -> Results {
    let len = args.count()?;
    let height =
        |at: usize| if len == 1 { 1.0 } else { 0.5 - 0.5 * (TAU * at as f64 / len as f64).cos() };
    Ok(vec![Value::from_fn(args.dtype()?, &[len], |index| height(index[0]).into())])
}

fn draw_kaiser(d: &mut Draw<'_>) -> Json {
    json!([d.between(0, 20), d.chance(0.5), d.rng().pick(&[0.0, 3.5, 12.0]), d.dtype_name()])
}

fn kaiser(args: &mut Values<'_>) -> Results {
    let (len, periodic, beta) = (args.count()?, args.flag()?, args.real()?);
    // The Bessel function is the mean of `exp(x cos θ)`.
    let bessel =
        |x: f64| mean((0..64).map(|step| (x * (PI * (f64::from(step) + 0.5) / 64.0).cos()).exp()));
    let half = (len as f64 - f64::from(!periodic)) / 2.0;
    let height = |at: f64| bessel(beta * (1.0 - (at / half - 1.0).powi(2)).sqrt()) / bessel(beta);
    Ok(vec![Value::from_fn(args.dtype()?, &[len], |index| {
        if len == 1 { 1.0 } else { height(index[0] as f64) }.into()
    })])
}
