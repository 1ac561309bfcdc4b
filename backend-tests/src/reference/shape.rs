//! Ops that only move elements.

use sconce_core::Scalar;

use super::{Values, axis, unknown};
use crate::case::{Fault, SliceArg};
use crate::value::{Value, with};

pub(super) fn view(op: &str, args: &mut Values<'_>) -> Result<Value, Fault> {
    let x = args.tensor()?;
    let (rank, mut shape) = (x.rank(), x.shape.clone());
    match op {
        "contiguous" | "compact" | "to_device" | "to_backend" => {}
        "cast" => return Ok(x.map(args.dtype()?, |element| element)),
        "slice" | "slice_clamped" => {
            let region = Region::new(&x.shape, &args.slices()?);
            return Ok(x.remap(&region.shape, |index| region.source(index)));
        }
        "narrow" => {
            let axis = axis(args.int()?, rank);
            return Ok(narrow(&x, axis, from_end(args.int()?, shape[axis]), args.count()?));
        }
        "select" => {
            let axis = axis(args.int()?, rank);
            let picked = narrow(&x, axis, from_end(args.int()?, shape.remove(axis)), 1);
            return Ok(Value { shape, ..picked });
        }
        "transpose" => {
            let mut order: Vec<_> = (0..rank).collect();
            order.swap(axis(args.int()?, rank), axis(args.int()?, rank));
            return Ok(permute(&x, &order));
        }
        "permute" => {
            return Ok(permute(
                &x,
                &args.ints()?.into_iter().map(|a| axis(a, rank)).collect::<Vec<_>>(),
            ));
        }
        "expand" => {
            let wanted = args.ints()?;
            let len = |(at, &len): (usize, &i64)| {
                if len < 0 { shape[at + rank - wanted.len()] } else { len as usize }
            };
            return Ok(
                x.remap(&wanted.iter().enumerate().map(len).collect::<Vec<_>>(), <[_]>::to_vec)
            );
        }
        "unfold" => {
            let (axis, size, step) = (axis(args.int()?, rank), args.count()?, args.count()?);
            shape[axis] = (0..=shape[axis] - size).step_by(step).count();
            shape.push(size);
            return Ok(x.remap(&shape, |index| {
                with(&index[..rank], axis, index[axis] * step + index[rank])
            }));
        }
        "reshape" => {
            let wanted = args.ints()?;
            let known = wanted.iter().filter(|&&len| len >= 0).product::<i64>() as usize;
            shape = wanted
                .iter()
                .map(|&len| if len < 0 { x.elements.len() / known } else { len as usize })
                .collect();
        }
        "flatten" if rank == 0 => shape = vec![1],
        "flatten" => {
            let (first, last) = (axis(args.int()?, rank), axis(args.int()?, rank));
            shape.splice(first..=last, [x.shape[first..=last].iter().product()]);
        }
        "squeeze" => {
            let axis = axis(args.int()?, rank);
            if shape[axis] == 1 {
                shape.remove(axis);
            }
        }
        "unsqueeze" => shape.insert(axis(args.int()?, rank + 1), 1),
        _ => return Err(unknown(op)),
    }
    Ok(Value { shape, ..x })
}

pub(super) fn pieces(op: &str, args: &mut Values<'_>, named: usize) -> Result<Vec<Value>, Fault> {
    let x = args.tensor()?;
    let (sizes, count) = match op {
        "split" => (Some(args.counts()?), 0),
        "chunk" => (None, args.count()?),
        _ => (None, named),
    };
    let axis = axis(args.int()?, x.rank());
    let sizes = sizes.unwrap_or_else(|| match x.shape[axis] {
        0 => vec![0; count],
        len => vec![(); len].chunks(len.div_ceil(count)).map(<[_]>::len).collect(),
    });
    Ok((0..sizes.len())
        .map(|piece| narrow(&x, axis, sizes[..piece].iter().sum(), sizes[piece]))
        .collect())
}

pub(super) fn rearrange(op: &str, args: &mut Values<'_>) -> Result<Value, Fault> {
    if matches!(op, "cat" | "stack") {
        let mut parts = args.tensors()?;
        let axis = axis(args.int()?, parts[0].rank() + usize::from(op == "stack"));
        if op == "stack" {
            parts.iter_mut().for_each(|part| part.shape.insert(axis, 1));
        }
        let owners: Vec<_> =
            parts.iter().flat_map(|part| (0..part.shape[axis]).map(move |at| (part, at))).collect();
        return Ok(Value::from_fn(
            parts[0].dtype,
            &with(&parts[0].shape, axis, owners.len()),
            |index| {
                let (part, at) = owners[index[axis]];
                part.get(&with(index, axis, at))
            },
        ));
    }
    let x = args.tensor()?;
    let (rank, shape) = (x.rank(), &x.shape);
    Ok(match op {
        "flip" => {
            let axes = super::reduce::chosen(args.axes()?, rank);
            x.remap(shape, |index| {
                (0..rank)
                    .map(|a| if axes[a] { shape[a] - 1 - index[a] } else { index[a] })
                    .collect()
            })
        }
        "roll" => {
            let (shift, axis) = (args.int()?, axis(args.int()?, rank));
            x.remap(shape, |index| {
                with(
                    index,
                    axis,
                    (index[axis] as i64 - shift).rem_euclid(shape[axis] as i64) as usize,
                )
            })
        }
        "tile" => {
            let counts = args.counts()?;
            let padded =
                |list: &[usize]| [&vec![1; rank.max(counts.len()) - list.len()], list].concat();
            let lengths = padded(shape);
            let tiled: Vec<_> =
                lengths.iter().zip(padded(&counts)).map(|(len, count)| len * count).collect();
            x.remap(&tiled, |index| index.iter().zip(&lengths).map(|(at, len)| at % len).collect())
        }
        "repeat_interleave" => {
            let (count, axis) = (args.count()?, axis(args.int()?, rank));
            x.remap(&with(shape, axis, shape[axis] * count), |index| {
                with(index, axis, index[axis] / count)
            })
        }
        "pad" => pad(&x, &args.pairs()?, args.scalar()?),
        "tril" | "triu" => {
            let k = args.int()?;
            Value::from_fn(x.dtype, shape, |index| {
                let diagonal = index[rank - 1] as i64 - index[rank - 2] as i64;
                let kept = if op == "tril" { diagonal <= k } else { diagonal >= k };
                if kept { x.get(index) } else { 0.into() }
            })
        }
        _ => return Err(unknown(op)),
    })
}

pub(crate) fn pad(x: &Value, widths: &[(usize, usize)], value: Scalar) -> Value {
    let shape: Vec<_> =
        x.shape.iter().zip(widths).map(|(len, (before, after))| before + len + after).collect();
    Value::from_fn(x.dtype, &shape, |index| {
        let inside =
            |axis: usize| index[axis].checked_sub(widths[axis].0).filter(|&at| at < x.shape[axis]);
        (0..x.rank()).map(inside).collect::<Option<Vec<_>>>().map_or(value, |inner| x.get(&inner))
    })
}

pub(crate) fn narrow(x: &Value, axis: usize, start: usize, len: usize) -> Value {
    x.remap(&with(&x.shape, axis, len), |index| with(index, axis, start + index[axis]))
}

pub(crate) fn permute(x: &Value, order: &[usize]) -> Value {
    x.remap(&order.iter().map(|&axis| x.shape[axis]).collect::<Vec<_>>(), |index| {
        let mut source = vec![0; order.len()];
        order.iter().zip(index).for_each(|(&axis, &at)| source[axis] = at);
        source
    })
}

fn from_end(position: i64, len: usize) -> usize {
    if position < 0 {
        len.saturating_sub(position.unsigned_abs() as usize)
    } else {
        len.min(position as usize)
    }
}

/// What slices take: a list of positions for each axis, and whether the axis stays.
pub(super) struct Region {
    axes: Vec<(Vec<usize>, bool)>,
    pub(super) shape: Vec<usize>,
}

impl Region {
    pub(super) fn new(shape: &[usize], slices: &[SliceArg]) -> Self {
        let ellipsis = slices.iter().position(|slice| matches!(slice, SliceArg::Ellipsis));
        let slice_of = |axis: usize| match ellipsis {
            Some(place) if axis >= place => {
                slices.get(place.max((axis + slices.len()).saturating_sub(shape.len())))
            }
            _ => slices.get(axis),
        };
        let take = |(axis, &len): (usize, &usize)| match slice_of(axis) {
            None | Some(SliceArg::Ellipsis) => ((0..len).collect(), true),
            Some(&SliceArg::Index(index)) => (vec![from_end(index, len)], false),
            Some(&SliceArg::Range { start, end, step }) => {
                let mut range: Vec<_> = (start.map_or(0, |at| from_end(at, len))
                    ..end.map_or(len, |at| from_end(at, len)))
                    .collect();
                if step < 0 {
                    range.reverse();
                }
                (range.into_iter().step_by(step.unsigned_abs() as usize).collect(), true)
            }
        };
        let axes: Vec<(Vec<usize>, bool)> = shape.iter().enumerate().map(take).collect();
        Self { shape: axes.iter().filter(|axis| axis.1).map(|axis| axis.0.len()).collect(), axes }
    }

    /// The index in the whole tensor of `index` in the region.
    pub(super) fn source(&self, index: &[usize]) -> Vec<usize> {
        let mut index = index.iter();
        self.axes
            .iter()
            .map(|(positions, kept)| positions[if *kept { *index.next().unwrap_or(&0) } else { 0 }])
            .collect()
    }
}
