//! The cheapest functions of floats, which would wait on a copy of each block. They read their operands
//! directly, and give the bits that the kernels over blocks do.

use half::bf16;
use sconce_base::exhaustive::{BinaryOp, UnaryOp};
use sconce_base::{DType, HostSliceMut, Result, Scalar};

use super::activations::{hardswish, leaky_relu, relu};
use super::binary::{maximum, minimum, product, sum};
use crate::memory::element::{Numeric, Real, nearest_bf16, widened_bf16};
use crate::memory::strided::{Input, Source, TypedInput};
use crate::parallel::{self, BLOCK};
use crate::simd;

/// A row of the right operand with at least this many elements is worth a call of its own.
const LONG_ROW: usize = 96;

/// A float type whose conversions are a few vector instructions.
trait Lane: Numeric<Wide: Real> {
    fn up(self) -> Self::Wide;
    fn down(wide: Self::Wide) -> Self;
}

macro_rules! lanes {
    ($($Lane:ty: $up:path, $down:path;)+) => {$(
        impl Lane for $Lane {
            #[inline(always)]
            fn up(self) -> Self::Wide {
                $up(self)
            }

            #[inline(always)]
            fn down(wide: Self::Wide) -> Self {
                $down(wide)
            }
        }
    )+};
}

lanes! {
    f32: std::convert::identity, std::convert::identity;
    f64: std::convert::identity, std::convert::identity;
    bf16: widened_bf16, nearest_bf16;
}

/// The right operands of a run of results.
enum Run<'a, T: Numeric> {
    Elements(&'a [T]),
    Value(T::Wide),
}

/// Fills a run of results. Without elements for the left operands, those are the run itself.
type Pass<'a, T> = &'a (dyn Fn(&mut [T], Option<&[T]>, Run<'_, T>) + Sync);

/// A whole op. Without a view on the left, it works in place.
pub(super) type Op = fn(Option<Source<'_>>, Input<'_>, HostSliceMut<'_>) -> Result<()>;

pub(super) const NO_OPERAND: Input<'static> = Input::Number(Scalar::Int(0));

macro_rules! for_lanes {
    ($dtype:expr, $table:ident($($argument:expr),*)) => {
        match $dtype {
            DType::F32 => $table::<f32>($($argument),*),
            DType::F64 => $table::<f64>($($argument),*),
            DType::BF16 => $table::<bf16>($($argument),*),
            _ => None,
        }
    };
}

#[inline]
pub(super) fn of_one(op: UnaryOp, dtype: DType) -> Option<Op> {
    for_lanes!(dtype, unary_table(op))
}

#[inline]
pub(super) fn of_two(op: BinaryOp, dtype: DType) -> Option<Op> {
    for_lanes!(dtype, binary_table(op))
}

pub(super) fn clamp_singles(
    x: Option<Source<'_>>,
    [low, high]: [f32; 2],
    out: HostSliceMut<'_>,
) -> Result<()> {
    let clamp = move |x| minimum(maximum(x, low), high);
    run::<f32>(x, NO_OPERAND, out, &move |out, from, _| map(out, from, clamp))
}

fn unary_table<T: Lane>(op: UnaryOp) -> Option<Op> {
    use num_traits::Float;
    macro_rules! op {
        ($function:expr) => {
            Some(|x, other, out| run::<T>(x, other, out, &|out, from, _| map(out, from, $function)))
        };
    }
    match op {
        UnaryOp::Neg => op!(|x: T::Wide| -x),
        UnaryOp::Abs => op!(Float::abs),
        UnaryOp::Square => op!(|x| x * x),
        UnaryOp::Relu => op!(relu),
        UnaryOp::Hardswish => op!(hardswish),
        UnaryOp::Floor => op!(Float::floor),
        UnaryOp::Ceil => op!(Float::ceil),
        UnaryOp::Round => op!(Real::round_even),
        UnaryOp::Trunc => op!(Float::trunc),
        _ => None,
    }
}

fn binary_table<T: Lane>(op: BinaryOp) -> Option<Op> {
    macro_rules! op {
        ($function:expr) => {
            Some(|x, other, out| {
                run::<T>(x, other, out, &|out, from, other| zip(out, from, other, $function))
            })
        };
    }
    match op {
        BinaryOp::Add => op!(sum),
        BinaryOp::Sub => op!(|a, b| a - b),
        BinaryOp::Mul => op!(product),
        BinaryOp::Div => op!(|a, b| a / b),
        BinaryOp::Maximum => op!(maximum),
        BinaryOp::Minimum => op!(minimum),
        BinaryOp::LeakyRelu => op!(leaky_relu),
        _ => None,
    }
}

#[inline(always)]
fn map<T: Lane>(out: &mut [T], from: Option<&[T]>, function: impl Fn(T::Wide) -> T::Wide) {
    match from {
        Some(from) => simd::zip(out, from, move |_, x| T::down(function(x.up()))),
        None => simd::map(out, move |x| T::down(function(x.up()))),
    }
}

#[inline(always)]
fn zip<T: Lane>(
    out: &mut [T],
    from: Option<&[T]>,
    other: Run<'_, T>,
    function: impl Fn(T::Wide, T::Wide) -> T::Wide,
) {
    match (from, other) {
        (_, Run::Value(b)) => map(out, from, move |a| function(a, b)),
        (Some(a), Run::Elements(b)) => {
            simd::zip2(out, a, b, |_, a, b| T::down(function(a.up(), b.up())))
        }
        (None, Run::Elements(b)) => simd::zip(out, b, |a, b| T::down(function(a.up(), b.up()))),
    }
}

#[inline(never)]
fn run<T: Lane>(
    x: Option<Source<'_>>,
    other: Input<'_>,
    out: HostSliceMut<'_>,
    pass: Pass<'_, T>,
) -> Result<()> {
    let (x, other, out) =
        (x.map(Source::typed::<T>).transpose()?, other.typed::<T>()?, out.typed()?);
    let in_order = x.filter(|x| x.axes.is_contiguous()).map(|x| x.elements);
    let is_gathered = matches!(&other, TypedInput::Elements(view)
        if !matches!((view.axes.shape, view.axes.strides), ([_] | [.., LONG_ROW..=usize::MAX], [.., 0 | 1])));
    let part = |start: usize, out: &mut [T]| {
        let from = in_order.map(|elements| &elements[start..]);
        x.filter(|_| from.is_none()).inspect(|x| x.read(start, out));
        match &other {
            TypedInput::Number(value) => pass(out, from, Run::Value(*value)),
            TypedInput::Elements(view) if is_gathered => {
                view.with_block(start, out.len(), |elements| {
                    pass(out, from, Run::Elements(elements))
                });
            }
            TypedInput::Elements(view) => view.axes.runs(start, out.len(), |element, run| {
                let other = match view.axes.inner_stride() {
                    0 => Run::Value(view.elements[element].up()),
                    _ => Run::Elements(&view.elements[element..]),
                };
                pass(&mut out[run.clone()], from.map(|from| &from[run]), other);
            }),
        }
    };
    let len = if is_gathered { BLOCK } else { 4 * BLOCK };
    if out.len() <= len {
        part(0, out);
        return Ok(());
    }
    parallel::units(out, len, len, &|number, out| {
        part(number * len, out);
        Ok(())
    })
}
