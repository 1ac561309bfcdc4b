//! The ops of object detectors.

use sconce_core::{Backend, DType, Order, RoiAlignOptions};
use serde_json::{Value as Json, json};

use super::resample::{Taps, weighted};
use super::sort::argsort;
use super::{Entry, Results, Values};
use crate::case::set;
use crate::compare::Accuracy::{Composite, Exact};
use crate::generate::Draw;
use crate::generate::Values::{Eighths, Index, Tame};
use crate::records::{FLOATS, Family, Record};
use crate::value::{Value, integer};

const KEYS: &[&str] = &["spatial_scale", "sampling_ratio", "aligned"];

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let layer = Record::of(Family::Neural).on(FLOATS);
    // On eighths, no rounding decides which box stays.
    let boxes = layer
        .with(Eighths, Exact)
        .ranks(2..=2)
        .longest(300)
        .mend(|shape| shape[1] = 4)
        .gradient(false);
    let images = layer
        .with(Tame, Composite)
        .ranks(4..=4)
        .when(|shape| !shape[2..].contains(&0) && shape[0] > 0);
    vec![
        boxes.op(
            "nms",
            |d| draw_boxes(d, false),
            |args| suppress(false, args),
            |args| Ok(vec![args.tensor()?.nms(args.tensor()?, args.real()?)?]),
        ),
        boxes.op(
            "batched_nms",
            |d| draw_boxes(d, true),
            |args| suppress(true, args),
            |args| {
                Ok(vec![args.tensor()?.batched_nms(
                    args.tensor()?,
                    args.tensor()?,
                    args.real()?,
                )?])
            },
        ),
        images.options("RoiAlignOptions").op("roi_align", draw_regions, roi_align, |args| {
            let (x, boxes, size, given) =
                (args.tensor()?, args.tensor()?, args.pair()?, args.options(KEYS)?);
            let options = set(
                RoiAlignOptions::default(),
                given.real("spatial_scale")?,
                RoiAlignOptions::spatial_scale,
            );
            let options =
                set(options, given.count("sampling_ratio")?, RoiAlignOptions::sampling_ratio);
            Ok(vec![x.roi_align(
                boxes,
                size,
                set(options, given.flag("aligned")?, RoiAlignOptions::aligned),
            )?])
        }),
    ]
}

fn draw_boxes(d: &mut Draw<'_>, has_classes: bool) -> Json {
    let (count, mut boxes) = ([d.shape[0]], d.x());
    // Most boxes get their right side after their left, so that many overlap.
    if d.dtype.is_float() && d.chance(0.8) {
        let spread = d.constant(&[4], |_, index| if index[0] < 2 { 0 } else { 3 });
        boxes = d.step("add", json!([boxes, spread]));
    }
    let args = [
        Some(boxes),
        Some(d.tensor(&count)),
        has_classes.then(|| d.tensor_of(DType::I64, &count, Index(2))),
    ];
    args.into_iter().flatten().chain([json!(d.rng().pick(&[0.0, 0.25, 0.5]))]).collect()
}

fn suppress(has_classes: bool, args: &mut Values<'_>) -> Results {
    let (boxes, scores) = (args.tensor()?, args.tensor()?);
    let (classes, threshold) = (has_classes.then(|| args.tensor()).transpose()?, args.real()?);
    let corners = |at: usize| [0, 1, 2, 3].map(|side| boxes.real(&[at, side]));
    let drops = |a: usize, b: usize| {
        let ([p, q], area) =
            ([a, b].map(corners), |it: [f64; 4]| (it[2] - it[0]) * (it[3] - it[1]));
        let shared: f64 = (0..2)
            .map(|axis| (p[axis + 2].min(q[axis + 2]) - p[axis].max(q[axis])).max(0.0))
            .product();
        shared / (area(p) + area(q) - shared) > threshold
            && classes.as_ref().is_none_or(|it| it.elements[a] == it.elements[b])
    };
    let mut kept = Vec::new();
    for at in
        argsort(&scores, 0, Order::Descending).elements.into_iter().map(|at| integer(at) as usize)
    {
        kept.extend((!kept.iter().any(|&better| drops(better, at))).then_some(at));
    }
    Ok(vec![Value::from_fn(DType::I64, &[kept.len()], |at| kept[at[0]].into())])
}

fn draw_regions(d: &mut Draw<'_>) -> Json {
    let (batch, count) = (d.shape[0], d.between(0, 3));
    let boxes = d.constant(&[count, 5], |rng, index| match index[1] {
        0 => rng.between(0, batch - 1) as i64,
        1 | 2 => rng.signed(5),
        _ => rng.between(3, 16) as i64,
    });
    let options = json!({"spatial_scale": d.rng().pick(&[0.25, 0.5, 1.0]), "sampling_ratio": d.rng().pick(&[0, 0, 1, 2]), "aligned": d.chance(0.5)});
    json!([d.x(), boxes, [d.rng().pick(&[1, 2, 4]), d.rng().pick(&[1, 2])], options])
}

fn roi_align(args: &mut Values<'_>) -> Results {
    let (x, boxes, size, options) =
        (args.tensor()?, args.tensor()?, args.pair()?, args.options(KEYS)?);
    let (scale, ratio) = (
        options.real("spatial_scale")?.unwrap_or(1.0),
        options.count("sampling_ratio")?.unwrap_or(0),
    );
    let aligned = options.flag("aligned")? == Some(true);
    Ok(vec![Value::from_fn(x.dtype, &[boxes.shape[0], x.shape[1], size[0], size[1]], |index| {
        let taps = |axis: usize| -> Taps {
            let [start, end] = [2, 4].map(|side| {
                boxes.real(&[index[0], side - axis]) * scale - if aligned { 0.5 } else { 0.0 }
            });
            let (bin, len) = (
                if aligned { end - start } else { (end - start).max(1.0) } / size[axis] as f64,
                x.shape[2 + axis] as f64,
            );
            let count = if ratio > 0 { ratio } else { bin.ceil() as usize };
            let points = (0..count).map(|at| {
                start + bin * index[2 + axis] as f64 + bin * (at as f64 + 0.5) / count as f64
            });
            let sides = |at: f64| [(at.floor(), 1.0 - at.fract()), (at.ceil(), at.fract())];
            let inside =
                points.filter(|&at| at >= -1.0 && at <= len).map(|at| at.clamp(0.0, len - 1.0));
            inside
                .flat_map(sides)
                .map(|(side, weight)| (side as usize, weight / count as f64))
                .collect()
        };
        weighted(&x, &[boxes.real(&[index[0], 0]) as usize, index[1]], &[taps(0), taps(1)])
    })])
}
