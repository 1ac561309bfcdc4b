//! `interpolate` and `grid_sample`.

use sconce_core::{
    Backend, GridSampleMode, GridSampleOptions, GridSamplePadding, InterpolateMode,
    InterpolateOptions, Scalar,
};
use serde_json::{Value as Json, json};

use super::{Entry, Results, Values, pool};
use crate::case::set;
use crate::compare::Accuracy::Composite;
use crate::generate::Draw;
use crate::generate::Values::{Eighths, Tame};
use crate::records::{FLOATS, Family, Record};
use crate::value::{Value, each_index};

const RESIZING: &[&str] = &["mode", "align_corners", "antialias", "scales"];
const FILTERS: [(&str, InterpolateMode); 5] = [
    ("nearest", InterpolateMode::Nearest),
    ("nearest_exact", InterpolateMode::NearestExact),
    ("area", InterpolateMode::Area),
    ("linear", InterpolateMode::Linear),
    ("cubic", InterpolateMode::Cubic),
];

const SAMPLING: &[&str] = &["mode", "padding", "align_corners"];
const MODES: [(&str, GridSampleMode); 2] =
    [("linear", GridSampleMode::Linear), ("nearest", GridSampleMode::Nearest)];
const PADDINGS: [(&str, GridSamplePadding); 3] = [
    ("zeros", GridSamplePadding::Zeros),
    ("border", GridSamplePadding::Border),
    ("reflect", GridSamplePadding::Reflect),
];

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let images =
        Record::of(Family::Neural).with(Tame, Composite).when(|shape| !shape[2..].contains(&0));
    vec![
        images.ranks(3..=5).longest(200).options("InterpolateOptions").op(
            "interpolate",
            draw_resizing,
            interpolate,
            |args| {
                let (x, sizes, given) = (args.tensor()?, args.ints()?, args.options(RESIZING)?);
                let options = set(
                    InterpolateOptions::default(),
                    given.choice("mode", &FILTERS)?,
                    InterpolateOptions::mode,
                );
                let options =
                    set(options, given.flag("align_corners")?, InterpolateOptions::align_corners);
                let options = set(options, given.flag("antialias")?, InterpolateOptions::antialias);
                Ok(vec![x.interpolate(sizes, options.scales(given.reals("scales")?))?])
            },
        ),
        images.on(FLOATS).ranks(4..=5).options("GridSampleOptions").op(
            "grid_sample",
            draw_grid,
            grid_sample,
            |args| {
                let (x, grid, given) = (args.tensor()?, args.tensor()?, args.options(SAMPLING)?);
                let options = set(
                    GridSampleOptions::default(),
                    given.choice("mode", &MODES)?,
                    GridSampleOptions::mode,
                );
                let options =
                    set(options, given.choice("padding", &PADDINGS)?, GridSampleOptions::padding);
                Ok(vec![x.grid_sample(
                    grid,
                    set(options, given.flag("align_corners")?, GridSampleOptions::align_corners),
                )?])
            },
        ),
    ]
}

/// The samples that one new sample reads on one axis, with their weights.
pub(super) type Taps = Vec<(usize, f64)>;

/// The weighted sum of the samples of `x` after `leading`, over each axis's taps.
pub(super) fn weighted(x: &Value, leading: &[usize], axes: &[Taps]) -> Scalar {
    let (mut place, mut sum) = ([leading, &vec![0; axes.len()]].concat(), 0.0);
    each_index(&Vec::from_iter(axes.iter().map(Vec::len)), |tap| {
        (0..axes.len()).for_each(|axis| place[leading.len() + axis] = axes[axis][tap[axis]].0);
        sum +=
            x.real(&place) * (0..axes.len()).map(|axis| axes[axis][tap[axis]].1).product::<f64>();
    });
    sum.into()
}

fn draw_resizing(d: &mut Draw<'_>) -> Json {
    let choice =
        if d.dtype.is_float() { d.rng().pick(&[0, 1, 2, 3, 3, 4, 4]) } else { d.between(0, 1) };
    let (blends, old) = (choice > 2, d.shape[2..].to_vec());
    let mut options = json!({"mode": FILTERS[choice].0, "align_corners": blends && d.chance(0.3), "antialias": blends && d.chance(0.4)});
    let mut sizes: Vec<_> = old.iter().map(|&len| d.between(1, len + 4)).collect();
    if d.chance(0.25) {
        options["scales"] = old
            .iter()
            .map(|&len| d.rng().pick(&[1.25, 1.5, if len > 1 { 0.75 } else { 2.0 }]))
            .collect();
        sizes.clear();
    }
    json!([d.x(), sizes, options])
}

fn interpolate(args: &mut Values<'_>) -> Results {
    let (x, mut sizes, options) = (args.tensor()?, args.counts()?, args.options(RESIZING)?);
    let (scales, aligns) = (options.reals("scales")?, options.flag("align_corners")? == Some(true));
    let (mode, smooths) = (
        options.choice("mode", &FILTERS)?.unwrap_or_default(),
        options.flag("antialias")? == Some(true),
    );
    sizes.extend(
        scales.iter().zip(&x.shape[2..]).map(|(scale, &len)| (len as f64 * scale).floor() as usize),
    );
    let shape = [&x.shape[..2], &sizes].concat();
    let step = |axis: usize| match (x.shape[axis] as f64, shape[axis] as f64) {
        (old, new) if aligns => {
            if new > 1.0 {
                (old - 1.0) / (new - 1.0)
            } else {
                0.0
            }
        }
        (old, new) => scales.get(axis - 2).map_or(old / new, |scale| 1.0 / scale),
    };
    let nearest = |offset: f32| {
        let source = |axis: usize, at: usize| {
            (((at as f32 + offset) * step(axis) as f32) as usize).min(x.shape[axis] - 1)
        };
        x.remap(&shape, |index| {
            index
                .iter()
                .enumerate()
                .map(|(axis, &at)| if axis < 2 { at } else { source(axis, at) })
                .collect()
        })
    };
    let (reach, a) = match mode {
        InterpolateMode::Nearest => return Ok(vec![nearest(0.0)]),
        InterpolateMode::NearestExact => return Ok(vec![nearest(0.5)]),
        InterpolateMode::Area => return pool::adaptive(x, &sizes, pool::mean),
        InterpolateMode::Linear => (1.0, 0.0),
        _ => (2.0, if smooths { -0.5 } else { -0.75 }),
    };
    let filter = |distance: f64| match distance.abs() {
        d if d >= reach => 0.0,
        d if reach == 1.0 => 1.0 - d,
        d if d <= 1.0 => (a + 2.0) * d.powi(3) - (a + 3.0) * d.powi(2) + 1.0,
        d => a * (d.powi(3) - 5.0 * d.powi(2) + 8.0 * d - 4.0),
    };
    let taps = |axis: usize, at: usize| -> Taps {
        let (len, centre) = (x.shape[axis], step(axis) * (at as f64 + 0.5) - 0.5);
        let mut taps: Taps = match () {
            () if smooths => (0..len)
                .map(|old| (old, filter((old as f64 - centre) / step(axis).max(1.0))))
                .collect(),
            () if reach == 1.0 && len == shape[axis] => vec![(at, 1.0)],
            () => {
                let centre = if aligns { step(axis) * at as f64 } else { centre };
                (-3..len as i64 + 3)
                    .map(|old| (old.clamp(0, len as i64 - 1) as usize, filter(old as f64 - centre)))
                    .collect()
            }
        };
        taps.retain(|tap| tap.1 != 0.0);
        let total: f64 = taps.iter().map(|tap| tap.1).sum();
        taps.into_iter().map(|(old, weight)| (old, weight / total)).collect()
    };
    let tables: Vec<Vec<_>> =
        (2..x.rank()).map(|axis| (0..shape[axis]).map(|at| taps(axis, at)).collect()).collect();
    Ok(vec![Value::from_fn(x.dtype, &shape, |index| {
        weighted(
            &x,
            &index[..2],
            &Vec::from_iter(tables.iter().zip(&index[2..]).map(|(table, &at)| table[at].clone())),
        )
    })])
}

/// On eighths, no rounding decides the nearest sample.
fn draw_grid(d: &mut Draw<'_>) -> Json {
    let (axes, longest) =
        (d.rank() - 2, if d.shape.iter().product::<usize>() > 1000 { 60 } else { 3 });
    let mut points = d.rng().shape(axes, 3);
    (points[0], points[1]) = (d.between(1, longest), d.between(1, longest));
    let grid = d.tensor_of(d.dtype, &[&[d.shape[0]], &points[..], &[axes]].concat(), Eighths);
    let mode = MODES[usize::from(d.chance(0.3))].0;
    json!([d.x(), grid, {"mode": mode, "padding": d.rng().pick(&PADDINGS).0, "align_corners": d.chance(0.5)}])
}

fn grid_sample(args: &mut Values<'_>) -> Results {
    let (x, grid, options) = (args.tensor()?, args.tensor()?, args.options(SAMPLING)?);
    let (axes, inset) =
        (x.rank() - 2, if options.flag("align_corners")? == Some(true) { 0.0 } else { 0.5 });
    let taps = |mut coordinate: f64, len: usize| -> Taps {
        while options.is("padding", "reflect") && coordinate.abs() > 1.0 {
            coordinate = 2.0 * coordinate.signum() - coordinate;
        }
        let last = len as f64 - 1.0;
        let mut at = (-inset * (1.0 - coordinate) + (last + inset) * (1.0 + coordinate)) / 2.0;
        if options.is("padding", "reflect") || options.is("padding", "border") {
            at = at.clamp(0.0, last);
        }
        if options.is("mode", "nearest") {
            at = at.round_ties_even();
        }
        let sides =
            [at.floor(), at.floor() + 1.0].into_iter().filter(|side| (0.0..=last).contains(side));
        sides.map(|side| (side as usize, 1.0 - (side - at).abs())).collect()
    };
    Ok(vec![Value::from_fn(x.dtype, &[&x.shape[..2], &grid.shape[1..=axes]].concat(), |index| {
        let coordinate =
            |axis: usize| grid.real(&[&index[..1], &index[2..], &[axes - 1 - axis]].concat());
        weighted(
            &x,
            &index[..2],
            &Vec::from_iter((0..axes).map(|axis| taps(coordinate(axis), x.shape[2 + axis]))),
        )
    })])
}
