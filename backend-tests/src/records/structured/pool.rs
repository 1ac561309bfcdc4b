//! Pooling.

use std::cmp::Ordering;

use sconce_core::{Backend, Pool1dOptions, Pool2dOptions, Pool3dOptions, Scalar};
use serde_json::{Value as Json, json};

use super::conv::by_key;
use super::{Entry, Results, Values};
use crate::case::set;
use crate::compare::Accuracy::{Equal, Summed};
use crate::generate::Draw;
use crate::generate::Values::{Special, Wild};
use crate::records::{FLOATS, Family, NUMBERS, Record};
use crate::reference::first_extreme;
use crate::value::{Value, each_index, real};

const KEYS: &[&str] = &["size", "stride", "padding", "dilation", "ceil_mode", "count_include_pad"];

/// Reads the next argument as `$Options`, with `$read` for each number that goes by axis.
macro_rules! options {
    ($args:ident, $Options:ident, $read:ident) => {{
        let given = $args.options(KEYS)?;
        let options = set($Options::default(), given.$read("size")?, $Options::size);
        let options = set(options, given.$read("stride")?, $Options::stride);
        let options = set(options, given.$read("padding")?, $Options::padding);
        let options = set(options, given.$read("dilation")?, $Options::dilation);
        let options = set(options, given.flag("ceil_mode")?, $Options::ceil_mode);
        set(options, given.flag("count_include_pad")?, $Options::count_include_pad)
    }};
}

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    // Only a batch or the channels may be empty.
    let pool = Record::of(Family::Neural).when(|shape| !shape[1..].contains(&0));
    let (greatest, average) =
        (pool.on(NUMBERS).with(Wild, Equal), pool.on(FLOATS).with(Special, Summed));
    vec![
        greatest.ranks(2..=3).options("Pool1dOptions").op(
            "max_pool1d",
            |d| draw(d, 1, true),
            |args| sliding(1, args, most),
            |args| Ok(vec![args.tensor()?.max_pool1d(options!(args, Pool1dOptions, count))?]),
        ),
        greatest.ranks(3..=4).options("Pool2dOptions").op(
            "max_pool2d",
            |d| draw(d, 2, true),
            |args| sliding(2, args, most),
            |args| Ok(vec![args.tensor()?.max_pool2d(options!(args, Pool2dOptions, array))?]),
        ),
        greatest.ranks(4..=5).options("Pool3dOptions").op(
            "max_pool3d",
            |d| draw(d, 3, true),
            |args| sliding(3, args, most),
            |args| Ok(vec![args.tensor()?.max_pool3d(options!(args, Pool3dOptions, array))?]),
        ),
        average.ranks(2..=3).options("Pool1dOptions").op(
            "avg_pool1d",
            |d| draw(d, 1, false),
            |args| sliding(1, args, mean),
            |args| Ok(vec![args.tensor()?.avg_pool1d(options!(args, Pool1dOptions, count))?]),
        ),
        average.ranks(3..=4).options("Pool2dOptions").op(
            "avg_pool2d",
            |d| draw(d, 2, false),
            |args| sliding(2, args, mean),
            |args| Ok(vec![args.tensor()?.avg_pool2d(options!(args, Pool2dOptions, array))?]),
        ),
        average.ranks(4..=5).options("Pool3dOptions").op(
            "avg_pool3d",
            |d| draw(d, 3, false),
            |args| sliding(3, args, mean),
            |args| Ok(vec![args.tensor()?.avg_pool3d(options!(args, Pool3dOptions, array))?]),
        ),
        greatest.ranks(2..=5).op(
            "adaptive_max_pool",
            draw_sizes,
            |args| adaptive(args.tensor()?, &args.counts()?, most),
            |args| Ok(vec![args.tensor()?.adaptive_max_pool(args.ints()?)?]),
        ),
        average.ranks(2..=5).op(
            "adaptive_avg_pool",
            draw_sizes,
            |args| adaptive(args.tensor()?, &args.counts()?, mean),
            |args| Ok(vec![args.tensor()?.adaptive_avg_pool(args.ints()?)?]),
        ),
    ]
}

fn draw(d: &mut Draw<'_>, spatial: usize, dilates: bool) -> Json {
    // At times a window is larger than the input, and the padding makes it fit.
    let (most, spare) = if d.chance(0.25) { (6, 1) } else { (3, 0) };
    let mut axes = Vec::new();
    for axis in d.rank() - spatial..d.rank() {
        let len = d.shape[axis];
        let size = d.between(1, (len + spare).min(most));
        let gap = if dilates && 2 * size <= len && d.chance(0.3) { 2 } else { 1 };
        axes.push([size, d.between(1, 3), d.between(usize::from(size > len), size / 2), gap]);
    }
    let mut options = by_key(["size", "stride", "padding", "dilation"], &axes);
    if d.chance(0.4) {
        options["stride"] = Json::Null;
    }
    options["ceil_mode"] = json!(d.chance(0.3).then_some(true));
    options["count_include_pad"] = json!(d.chance(0.3).then_some(false));
    json!([d.x(), options])
}

/// The positions that a window has on one axis, and how many a mean counts.
type Window = (Vec<usize>, usize);

/// Makes one element of a window's, given how many a mean counts.
type Reduce = fn(&[Scalar], usize) -> Scalar;

fn most(elements: &[Scalar], _: usize) -> Scalar {
    elements[first_extreme(elements, Ordering::Greater)]
}

pub(super) fn mean(elements: &[Scalar], count: usize) -> Scalar {
    (elements.iter().map(|&element| real(element)).sum::<f64>() / count as f64).into()
}

fn sliding(spatial: usize, args: &mut Values<'_>, reduce: Reduce) -> Results {
    let (x, options) = (args.tensor()?, args.options(KEYS)?);
    let size = options.per_axis("size", spatial)?.unwrap_or(vec![2; spatial]);
    let (stride, padding, dilation) = (
        options.per_axis("stride", spatial)?,
        options.per_axis("padding", spatial)?,
        options.per_axis("dilation", spatial)?,
    );
    let (rounds_up, counts_padding) = (
        options.flag("ceil_mode")? == Some(true),
        options.flag("count_include_pad")? != Some(false),
    );
    let windows = |(axis, &len): (usize, &usize)| {
        let of =
            |list: &Option<Vec<usize>>, default| list.as_ref().map_or(default, |list| list[axis]);
        let (stride, pad, gap) = (of(&stride, size[axis]), of(&padding, 0), of(&dilation, 1));
        let overhang = if rounds_up { stride - 1 } else { 0 };
        let starts = (0..len + pad)
            .step_by(stride)
            .filter(|start| start + (size[axis] - 1) * gap < len + 2 * pad + overhang);
        let window = |start: usize| {
            let padded =
                (0..size[axis]).map(|tap| start + tap * gap).filter(|&at| at < len + 2 * pad);
            let inside: Vec<_> = padded
                .clone()
                .filter_map(|at| at.checked_sub(pad))
                .filter(|&at| at < len)
                .collect();
            let count = if counts_padding { padded.count() } else { inside.len() };
            (inside, count)
        };
        starts.map(window).collect()
    };
    pooled(
        &x,
        &Vec::from_iter(x.shape[x.rank() - spatial..].iter().enumerate().map(windows)),
        reduce,
    )
}

fn draw_sizes(d: &mut Draw<'_>) -> Json {
    let spatial = (d.rank() - d.between(1, 2)).clamp(1, 3);
    let sizes: Vec<_> = (0..spatial).map(|_| d.between(1, 6)).collect();
    json!([d.x(), sizes])
}

pub(super) fn adaptive(x: Value, sizes: &[usize], reduce: Reduce) -> Results {
    let windows = |(&len, &count): (&usize, &usize)| {
        let window = |number: usize| {
            Vec::from_iter(number * len / count..((number + 1) * len).div_ceil(count))
        };
        (0..count).map(window).map(|inside| (inside.clone(), inside.len())).collect()
    };
    pooled(
        &x,
        &Vec::from_iter(x.shape[x.rank() - sizes.len()..].iter().zip(sizes).map(windows)),
        reduce,
    )
}

fn pooled(x: &Value, axes: &[Vec<Window>], reduce: Reduce) -> Results {
    let first = x.rank() - axes.len();
    let shape: Vec<_> = x.shape[..first].iter().copied().chain(axes.iter().map(Vec::len)).collect();
    Ok(vec![Value::from_fn(x.dtype, &shape, |index| {
        let windows: Vec<_> =
            axes.iter().zip(&index[first..]).map(|(axis, &number)| &axis[number]).collect();
        let (mut place, mut elements) = (index.to_vec(), Vec::new());
        each_index(&Vec::from_iter(windows.iter().map(|window| window.0.len())), |tap| {
            (0..axes.len()).for_each(|axis| place[first + axis] = windows[axis].0[tap[axis]]);
            elements.push(x.get(&place));
        });
        reduce(&elements, windows.iter().map(|window| window.1).product())
    })])
}
