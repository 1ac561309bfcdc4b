//! Tensors as text, in NumPy's manner.

use std::fmt;

use crate::{Backend, DType, Element, Result, Scalar, Tensor};

/// A tensor with more elements than this shows only the edges of its axes.
const ELIDE_ABOVE: usize = 1000;
const EDGE: usize = 3;
/// Even the edges of many axes multiply to too much, so beyond this the outer ones show less.
const MOST_SHOWN: usize = 2000;
const LINE_WIDTH: usize = 80;
const DEFAULT_DECIMALS: usize = 4;
/// No `f64` has more.
const MOST_DECIMALS: usize = 1074;

/// The shape, the dtype and the device, but no values.
impl<B: Backend> fmt::Debug for Tensor<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({:?}, {}, {})", self.shape(), self.dtype, self.storage.device())
    }
}

/// The values, in aligned rows. Above 1000 elements only the edges of each axis are shown. Floats
/// get up to four decimals, or exactly as many as `{:.2}` asks for.
///
/// ```
/// # use sconce::{NdArray, prelude::*};
/// let x = Tensor::<NdArray>::from_array([[1.0, -2.5], [30.0, 0.25]], &Device::default())?;
/// assert_eq!(x.to_string(), "[[ 1.00, -2.50],\n [30.00,  0.25]]");
/// # Result::<()>::Ok(())
/// ```
impl<B: Backend> fmt::Display for Tensor<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.numel() == 0 {
            return write!(f, "[] (shape {:?})", self.shape());
        }
        let axes = shown_axes(self.shape());
        let mut values = Vec::new();
        // `to_string` panics on `fmt::Error`, so a device's failure has to be text.
        if let Err(error) = self.read_shown(&axes, &mut values) {
            return write!(f, "{self:?} cannot be read: {error}");
        }
        let elements = format_elements(
            &values,
            self.dtype,
            f.precision().map(|decimals| decimals.min(MOST_DECIMALS)),
        );
        let width = elements.iter().map(String::len).max().unwrap_or(0);
        write_nested(f, &axes, 0, width, &mut elements.iter())
    }
}

/// The positions of one axis that are printed: the first `head` and the last `tail`.
struct Shown {
    len: usize,
    head: usize,
    tail: usize,
}

impl<B: Backend> Tensor<B> {
    fn read_shown(&self, axes: &[Shown], values: &mut Vec<Scalar>) -> Result<()> {
        if axes.iter().all(|axis| axis.head == axis.len) {
            let data = self.download()?;
            values.extend((0..self.numel()).map(|element| data.as_slice().scalar(element)));
            return Ok(());
        }
        let Shown { len, head, tail } = axes[0];
        (0..head)
            .chain(len - tail..len)
            .try_for_each(|at| self.clone().select(0, at)?.read_shown(&axes[1..], values))
    }
}

fn shown_axes(shape: &[usize]) -> Vec<Shown> {
    let elide = shape.iter().product::<usize>() > ELIDE_ABOVE;
    let mut count = 1;
    let show = |&len: &usize| {
        let edges = [(EDGE, EDGE), (1, 1)].into_iter();
        let mut affordable =
            edges.filter(|(head, tail)| count * len.min(head + tail) <= MOST_SHOWN);
        let (head, tail) = affordable.next().unwrap_or((1, 0));
        let (head, tail) = if elide && len > head + tail { (head, tail) } else { (len, 0) };
        count *= head + tail;
        Shown { len, head, tail }
    };
    let mut axes: Vec<_> = shape.iter().rev().map(show).collect();
    axes.reverse();
    axes
}

fn format_elements(values: &[Scalar], dtype: DType, decimals: Option<usize>) -> Vec<String> {
    if !dtype.is_float() {
        return values.iter().map(Scalar::to_string).collect();
    }
    let floats = || values.iter().map(|&value| f64::from_scalar(value));
    let finite = || floats().filter(|value| value.is_finite());
    let scientific = finite().any(|value| value != 0.0 && !(1e-4..1e8).contains(&value.abs()));
    let format = |value: f64, decimals: usize| match value {
        _ if value.is_nan() => "nan".to_owned(),
        _ if scientific => format!("{value:.decimals$e}"),
        _ => format!("{value:.decimals$}"),
    };
    let needed = |value: f64| {
        let text = format(value, DEFAULT_DECIMALS);
        let digits = text.split(['.', 'e']).nth(1).unwrap_or_default();
        digits.trim_end_matches('0').len()
    };
    let decimals = decimals.unwrap_or_else(|| finite().map(needed).fold(1, usize::max));
    floats().map(|value| format(value, decimals)).collect()
}

fn write_nested(
    f: &mut fmt::Formatter<'_>,
    axes: &[Shown],
    depth: usize,
    width: usize,
    elements: &mut std::slice::Iter<'_, String>,
) -> fmt::Result {
    let Some((axis, inner)) = axes.split_first() else {
        return write!(f, "{:>width$}", elements.next().map_or("", String::as_str));
    };
    let indent = depth + 1;
    let per_line = (LINE_WIDTH.saturating_sub(indent) / (width + 2)).max(1);
    let gap = usize::from(axis.head + axis.tail < axis.len);
    f.write_str("[")?;
    for item in 0..axis.head + gap + axis.tail {
        match (item, inner.len()) {
            (0, _) => {}
            (_, 0) if item % per_line != 0 => f.write_str(", ")?,
            (_, 0 | 1) => write!(f, ",\n{:indent$}", "")?,
            _ => write!(f, ",\n\n{:indent$}", "")?,
        }
        if gap == 1 && item == axis.head {
            f.write_str("...")?;
        } else {
            write_nested(f, inner, indent, width, elements)?;
        }
    }
    f.write_str("]")
}
