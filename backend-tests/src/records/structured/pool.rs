//! `max_pool2d` and `avg_pool2d`.

use std::cmp::Ordering;

use sconce_core::{Backend, Pool2dOptions, Scalar};
use serde_json::{Value as Json, json};

use super::Entry;
use crate::case::{Args, Fault, set};
use crate::compare::Accuracy::{Equal, Summed};
use crate::generate::Draw;
use crate::generate::Values::{Special, Wild};
use crate::records::{FLOATS, Family, NUMBERS, Record};
use crate::reference::{first_extreme, mean, pad_last, slid};
use crate::value::{Value, each_index, real};

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let has_pixels = |shape: &[usize]| !shape[shape.len() - 2..].contains(&0);
    let pool = Record::of(Family::Neural).ranks(3..=4).when(has_pixels).options("Pool2dOptions");
    vec![
        pool.on(NUMBERS).with(Wild, Equal).op("max_pool2d", draw, greatest, |args| {
            Ok(vec![args.tensor()?.max_pool2d(options(args)?)?])
        }),
        pool.on(FLOATS).with(Special, Summed).op("avg_pool2d", draw, average, |args| {
            Ok(vec![args.tensor()?.avg_pool2d(options(args)?)?])
        }),
    ]
}

fn draw(d: &mut Draw<'_>) -> Json {
    // At times a window is larger than the input, and the padding makes it fit.
    let (most, spare) = if d.chance(0.25) { (6, 1) } else { (3, 0) };
    let lengths = [2, 1].map(|back| d.shape[d.rank() - back]);
    let size = lengths.map(|len| d.between(1, (len + spare).min(most)));
    let padding = [0, 1].map(|at| d.between(usize::from(size[at] > lengths[at]), size[at] / 2));
    let mut options = json!({"size": size, "padding": padding});
    if d.chance(0.6) {
        options["stride"] = json!([d.between(1, 3), d.between(1, 3)]);
    }
    json!([d.x(), options])
}

fn options<T>(args: &mut Args<'_, T>) -> Result<Pool2dOptions, Fault> {
    let given = args.options(&["size", "stride", "padding"])?;
    let options = set(Pool2dOptions::default(), given.pair("size")?, Pool2dOptions::size);
    let options = set(options, given.pair("stride")?, Pool2dOptions::stride);
    Ok(set(options, given.pair("padding")?, Pool2dOptions::padding))
}

fn greatest(args: &mut Args<'_, Value>) -> Result<Vec<Value>, Fault> {
    pooled(args, f64::NEG_INFINITY, |window| window[first_extreme(window, Ordering::Greater)])
}

fn average(args: &mut Args<'_, Value>) -> Result<Vec<Value>, Fault> {
    pooled(args, 0.0, |window| mean(window.iter().map(|&cell| real(cell))).into())
}

fn pooled(
    args: &mut Args<'_, Value>,
    fill: f64,
    reduce: fn(&[Scalar]) -> Scalar,
) -> Result<Vec<Value>, Fault> {
    let (x, options) = (args.tensor()?, args.options(&["size", "stride", "padding"])?);
    let size = options.pair("size")?.unwrap_or([2; 2]);
    let (stride, first) = (options.pair("stride")?.unwrap_or(size), x.rank() - 2);
    let padded = pad_last(&x, &options.pair("padding")?.unwrap_or([0; 2]), fill.into());
    Ok(vec![Value::from_fn(x.dtype, &slid(&padded.shape, &size, stride, [1; 2]), |index| {
        let (mut place, mut window) = (index.to_vec(), Vec::new());
        each_index(&size, |tap| {
            for axis in 0..2 {
                place[first + axis] = index[first + axis] * stride[axis] + tap[axis];
            }
            window.push(padded.get(&place));
        });
        reduce(&window)
    })])
}
