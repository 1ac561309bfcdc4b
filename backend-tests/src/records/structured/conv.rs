//! Convolutions and their transposes, and windows as columns.

use sconce_core::{
    Backend, Conv1dOptions, Conv2dOptions, Conv3dOptions, ConvTranspose1dOptions,
    ConvTranspose2dOptions, ConvTranspose3dOptions, DType,
};
use serde_json::{Value as Json, json};

use super::{Entry, Results, Values};
use crate::case::{Fault, Options, set};
use crate::compare::Accuracy::Summed;
use crate::generate::Draw;
use crate::generate::Values::Tame;
use crate::records::neural::divisor;
use crate::records::{FLOATS, Family, NUMBERS, Record};
use crate::reference::{Total, pad};
use crate::value::{Value, each_index, real, with};

const KEYS: &[&str] = &["stride", "padding", "dilation", "groups", "output_padding"];

/// Reads the next argument as `$Options`, with `$read` for each number that goes by axis.
macro_rules! options {
    ($args:ident, $Options:ident, $read:ident) => {{
        let given = $args.options(&KEYS[..4])?;
        match given.is("padding", "same") {
            true => options!(@common given, $Options, $read).padding_same(),
            false => set(options!(@common given, $Options, $read), given.$read("padding")?, $Options::padding),
        }
    }};
    ($args:ident, transposed $Options:ident, $read:ident) => {{
        let given = $args.options(KEYS)?;
        let options = set(options!(@common given, $Options, $read), given.$read("padding")?, $Options::padding);
        set(options, given.$read("output_padding")?, $Options::output_padding)
    }};
    (@common $given:ident, $Options:ident, $read:ident) => {{
        let options = set($Options::default(), $given.$read("stride")?, $Options::stride);
        let options = set(options, $given.$read("dilation")?, $Options::dilation);
        set(options, $given.count("groups")?, $Options::groups)
    }};
}

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let layer = Record::of(Family::Neural).with(Tame, Summed);
    let forward = layer.on(NUMBERS).optional(&[2]);
    let back = layer.on(FLOATS).optional(&[2]).longest(500).when(|shape| !shape.contains(&0));
    vec![
        forward.ranks(2..=3).options("Conv1dOptions").op(
            "conv1d",
            |d| draw(d, 1),
            convolve,
            |args| {
                Ok(vec![args.tensor()?.conv1d(
                    args.tensor()?,
                    args.optional()?.as_ref(),
                    options!(args, Conv1dOptions, count),
                )?])
            },
        ),
        forward.ranks(3..=4).options("Conv2dOptions").op(
            "conv2d",
            |d| draw(d, 2),
            convolve,
            |args| {
                Ok(vec![args.tensor()?.conv2d(
                    args.tensor()?,
                    args.optional()?.as_ref(),
                    options!(args, Conv2dOptions, array),
                )?])
            },
        ),
        forward.ranks(4..=5).longest(40).options("Conv3dOptions").op(
            "conv3d",
            |d| draw(d, 3),
            convolve,
            |args| {
                Ok(vec![args.tensor()?.conv3d(
                    args.tensor()?,
                    args.optional()?.as_ref(),
                    options!(args, Conv3dOptions, array),
                )?])
            },
        ),
        back.ranks(2..=3).options("ConvTranspose1dOptions").op(
            "conv_transpose1d",
            |d| draw_transposed(d, 1),
            transposed,
            |args| {
                Ok(vec![args.tensor()?.conv_transpose1d(
                    args.tensor()?,
                    args.optional()?.as_ref(),
                    options!(args, transposed ConvTranspose1dOptions, count),
                )?])
            },
        ),
        back.ranks(3..=4).longest(66).options("ConvTranspose2dOptions").op(
            "conv_transpose2d",
            |d| draw_transposed(d, 2),
            transposed,
            |args| {
                Ok(vec![args.tensor()?.conv_transpose2d(
                    args.tensor()?,
                    args.optional()?.as_ref(),
                    options!(args, transposed ConvTranspose2dOptions, array),
                )?])
            },
        ),
        back.ranks(4..=5).longest(17).options("ConvTranspose3dOptions").op(
            "conv_transpose3d",
            |d| draw_transposed(d, 3),
            transposed,
            |args| {
                Ok(vec![args.tensor()?.conv_transpose3d(
                    args.tensor()?,
                    args.optional()?.as_ref(),
                    options!(args, transposed ConvTranspose3dOptions, array),
                )?])
            },
        ),
        Record::of(Family::Rearrangement).ranks(3..=4).longest(100).options("Conv2dOptions").op(
            "im2col",
            draw_im2col,
            im2col,
            |args| {
                Ok(vec![args.tensor()?.im2col(args.pair()?, options!(args, Conv2dOptions, array))?])
            },
        ),
        back.optional(&[]).ranks(2..=3).options("Conv2dOptions").op(
            "col2im",
            draw_col2im,
            col2im,
            |args| {
                Ok(vec![args.tensor()?.col2im(
                    args.pair()?,
                    args.pair()?,
                    options!(args, Conv2dOptions, array),
                )?])
            },
        ),
    ]
}

/// The numbers of each axis under `keys`, as options.
pub(super) fn by_key<const N: usize>(keys: [&str; N], axes: &[[usize; N]]) -> Json {
    let list = |at: usize| {
        if let [only] = axes { json!(only[at]) } else { axes.iter().map(|axis| axis[at]).collect() }
    };
    Json::Object(keys.iter().enumerate().map(|(at, &key)| (key.to_owned(), list(at))).collect())
}

/// A window's size, and options under which it fits the receiver's last `spatial` axes.
fn draw_window(d: &mut Draw<'_>, spatial: usize) -> (Vec<usize>, Json) {
    let (lengths, mut size, mut axes) =
        (d.shape[d.rank() - spatial..].to_vec(), Vec::new(), Vec::new());
    for &len in &lengths {
        let (pad, gap) = (d.between(usize::from(len == 0), 2), d.between(1, 2));
        size.push(d.between(1, (len + 2 * pad).div_ceil(gap).min(3)));
        axes.push([d.between(1, 3), pad, gap]);
    }
    let mut options = by_key(["stride", "padding", "dilation"], &axes);
    if !lengths.contains(&0) && d.chance(0.2) {
        (options["stride"], options["padding"]) = (Json::Null, json!("same"));
    }
    (size, options)
}

fn draw(d: &mut Draw<'_>, spatial: usize) -> Json {
    let (channels, (size, mut options)) =
        (d.shape[d.rank() - spatial - 1], draw_window(d, spatial));
    let groups = divisor(d, channels);
    let weight = [vec![groups * d.between(1, 2), channels / groups], size].concat();
    options["groups"] = json!(groups);
    json!([d.x(), d.tensor(&weight), d.bias(weight[0]), options])
}

/// How windows are placed along each axis.
struct Geometry {
    size: Vec<usize>,
    stride: Vec<usize>,
    dilation: Vec<usize>,
    /// Before and after.
    padding: Vec<(usize, usize)>,
}

impl Geometry {
    fn new(size: &[usize], options: &Options<'_>) -> Result<Self, Fault> {
        let list = |key, default| {
            Ok::<_, Fault>(options.per_axis(key, size.len())?.unwrap_or(vec![default; size.len()]))
        };
        let (stride, dilation) = (list("stride", 1)?, list("dilation", 1)?);
        let totals = match options.is("padding", "same") {
            true => size.iter().zip(&dilation).map(|(size, gap)| (size - 1) * gap).collect(),
            false => Vec::from_iter(list("padding", 0)?.iter().map(|width| 2 * width)),
        };
        Ok(Self {
            size: size.to_vec(),
            stride,
            dilation,
            padding: totals.iter().map(|total| (total / 2, total.div_ceil(2))).collect(),
        })
    }

    fn padded(&self, x: &Value) -> Value {
        pad(x, &[vec![(0, 0); x.rank() - self.size.len()], self.padding.clone()].concat(), 0.into())
    }

    /// How many windows fit in `lengths` once those are padded.
    fn counts(&self, lengths: &[usize]) -> Vec<usize> {
        let count = |(axis, len): (usize, &usize)| {
            let room = len + self.padding[axis].0 + self.padding[axis].1
                - (self.size[axis] - 1) * self.dilation[axis];
            room.div_ceil(self.stride[axis])
        };
        lengths.iter().enumerate().map(count).collect()
    }

    /// Where a place of a window is in the padded input.
    fn place(&self, window: &[usize], tap: &[usize]) -> impl Iterator<Item = usize> {
        (0..self.size.len())
            .map(move |axis| window[axis] * self.stride[axis] + tap[axis] * self.dilation[axis])
    }

    /// Adds `term` to a place of a window in the channel that `leading` names, unless that is padding.
    fn add(&self, sums: &mut Value, leading: &[usize], [window, tap]: [&[usize]; 2], term: f64) {
        let unpadded = |(axis, at): (usize, usize)| {
            at.checked_sub(self.padding[axis].0).filter(|&at| at < sums.shape[leading.len() + axis])
        };
        if let Some(place) =
            self.place(window, tap).enumerate().map(unpadded).collect::<Option<Vec<_>>>()
        {
            let at = sums.position(&[leading, &place].concat());
            sums.elements[at] = (real(sums.elements[at]) + term).into();
        }
    }
}

fn convolve(args: &mut Values<'_>) -> Results {
    let (x, weight, bias, options) =
        (args.tensor()?, args.tensor()?, args.optional()?, args.options(KEYS)?);
    let (geometry, groups) =
        (Geometry::new(&weight.shape[2..], &options)?, options.count("groups")?.unwrap_or(1));
    let (padded, channel, mut total) =
        (geometry.padded(&x), x.rank() + 1 - weight.rank(), Total::new(x.dtype));
    let shape =
        [&x.shape[..channel], &weight.shape[..1], &geometry.counts(&x.shape[channel + 1..])]
            .concat();
    Ok(vec![Value::from_fn(x.dtype, &shape, |index| {
        let (out, mut place) = (index[channel], index.to_vec());
        each_index(&with(&weight.shape, 0, 1), |tap| {
            place.truncate(channel);
            place.push(out / (weight.shape[0] / groups) * weight.shape[1] + tap[1]);
            place.extend(geometry.place(&index[channel + 1..], &tap[2..]));
            total.add(&[
                padded.get(&place),
                weight.elements
                    [weight.position(tap) + out * weight.elements.len() / weight.shape[0]],
            ]);
        });
        bias.iter().for_each(|bias| total.add(&[bias.elements[out]]));
        total.take()
    })])
}

fn draw_transposed(d: &mut Draw<'_>, spatial: usize) -> Json {
    let channels = d.shape[d.rank() - spatial - 1];
    let (groups, mut axes) = (divisor(d, channels), Vec::new());
    let mut weight = vec![channels, d.between(1, 2)];
    for axis in d.rank() - spatial..d.rank() {
        let (size, stride, gap) =
            (d.between(1, 3), d.between(1, 4 - spatial.min(2)), d.between(1, 2));
        let reach = (d.shape[axis] - 1) * stride + (size - 1) * gap;
        axes.push([
            stride,
            d.between(0, (reach / 2).min(2)),
            gap,
            d.between(0, stride.max(gap) - 1),
        ]);
        weight.push(size);
    }
    let mut options = by_key(["stride", "padding", "dilation", "output_padding"], &axes);
    options["groups"] = json!(groups);
    json!([d.x(), d.tensor(&weight), d.bias(weight[1] * groups), options])
}

fn transposed(args: &mut Values<'_>) -> Results {
    let (x, weight, bias, options) =
        (args.tensor()?, args.tensor()?, args.optional()?, args.options(KEYS)?);
    let (geometry, groups) =
        (Geometry::new(&weight.shape[2..], &options)?, options.count("groups")?.unwrap_or(1));
    let (channel, added) =
        (x.rank() + 1 - weight.rank(), options.per_axis("output_padding", weight.rank() - 2)?);
    let less_one = |numbers: &[usize]| Vec::from_iter(numbers.iter().map(|len| len - 1));
    let (window, tap) = (less_one(&x.shape[channel + 1..]), less_one(&geometry.size));
    let len = |(axis, last): (usize, usize)| {
        last + 1 + added.as_ref().map_or(0, |it| it[axis]) - 2 * geometry.padding[axis].0
    };
    let lengths: Vec<_> = geometry.place(&window, &tap).enumerate().map(len).collect();
    let shape = [&x.shape[..channel], &[weight.shape[1] * groups], &lengths].concat();
    let mut sums = Value::from_fn(DType::F64, &shape, |index| {
        bias.as_ref().map_or(0.into(), |bias| bias.elements[index[channel]])
    });
    each_index(&x.shape, |index| {
        each_index(&with(&weight.shape, 0, 1), |tap| {
            let out = index[channel] / (weight.shape[0] / groups) * weight.shape[1] + tap[1];
            let term = x.real(index) * weight.real(&with(tap, 0, index[channel]));
            geometry.add(
                &mut sums,
                &with(&index[..=channel], channel, out),
                [&index[channel + 1..], &tap[2..]],
                term,
            );
        });
    });
    Ok(vec![sums.map(x.dtype, |element| element)])
}

fn draw_im2col(d: &mut Draw<'_>) -> Json {
    let (size, options) = draw_window(d, 2);
    json!([d.x(), size, options])
}

fn im2col(args: &mut Values<'_>) -> Results {
    let (x, size @ [height, width]) = (args.tensor()?, args.pair()?);
    let (geometry, channel) = (Geometry::new(&size, &args.options(KEYS)?)?, x.rank() - 3);
    let counts = geometry.counts(&x.shape[channel + 1..]);
    let shape =
        [&x.shape[..channel], &[x.shape[channel] * height * width, counts[0] * counts[1]]].concat();
    Ok(vec![geometry.padded(&x).remap(&shape, |index| {
        let (row, column) = (index[channel], index[channel + 1]);
        let (window, tap) =
            ([column / counts[1], column % counts[1]], [row / width % height, row % width]);
        with(&index[..=channel], channel, row / width / height)
            .into_iter()
            .chain(geometry.place(&window, &tap))
            .collect()
    })])
}

fn draw_col2im(d: &mut Draw<'_>) -> Json {
    let (rows, columns) = (d.shape[d.rank() - 2], d.shape[d.rank() - 1]);
    let (height, down) = (divisor(d, rows), divisor(d, columns));
    let (size, counts) = ([height, divisor(d, rows / height)], [down, columns / down]);
    let (mut output, mut axes) = (Vec::new(), Vec::new());
    for axis in 0..2 {
        let (stride, gap) = (d.between(1, 3), d.between(1, 2));
        let padded = (counts[axis] - 1) * stride + (size[axis] - 1) * gap + d.between(1, stride);
        let pad = d.between(0, ((padded - 1) / 2).min(2));
        output.push(padded - 2 * pad);
        axes.push([stride, pad, gap]);
    }
    json!([d.x(), output, size, by_key(["stride", "padding", "dilation"], &axes)])
}

fn col2im(args: &mut Values<'_>) -> Results {
    let (x, output, size @ [height, width]) = (args.tensor()?, args.pair()?, args.pair()?);
    let (geometry, channel) = (Geometry::new(&size, &args.options(KEYS)?)?, x.rank() - 2);
    let shape = [&x.shape[..channel], &[x.shape[channel] / height / width], &output].concat();
    let (across, mut sums) =
        (geometry.counts(&output)[1], Value::from_fn(DType::F64, &shape, |_| 0.into()));
    each_index(&x.shape, |index| {
        let (row, column) = (index[channel], index[channel + 1]);
        let (window, tap) =
            ([column / across, column % across], [row / width % height, row % width]);
        geometry.add(
            &mut sums,
            &with(&index[..=channel], channel, row / width / height),
            [&window, &tap],
            x.real(index),
        );
    });
    Ok(vec![sums.map(x.dtype, |element| element)])
}
