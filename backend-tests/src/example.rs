//! A whole backend on plain `Vec`s, with only the required methods.
//!
//! It is the example for a backend's author, and uses nothing but Sconce's public API. The suite
//! also holds other backends' errors and fused kernels against it.

use std::cmp::Ordering;
use std::f64::consts::{FRAC_1_SQRT_2, PI};
use std::fmt;
use std::str::FromStr;

use sconce_core::backend::*;
use sconce_core::{DType, Element, Error, ErrorKind, Result, Scalar, match_dtype};

/// The example backend. It is correct, and slow.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plain;

/// Its one device, `plain`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PlainDevice;

impl fmt::Display for PlainDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("plain")
    }
}

impl FromStr for PlainDevice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "plain" => Ok(Self),
            _ => Err(Error::new(ErrorKind::Device, format!("unknown device {text:?}"))),
        }
    }
}

impl Backend for Plain {
    type Device = PlainDevice;
    type Storage = HostData;

    fn describe(storage: &HostData) -> BufferInfo {
        storage.as_slice().info()
    }

    fn upload(_: &PlainDevice, data: HostData) -> Result<HostData> {
        Ok(data)
    }

    fn download(x: View<'_, Self>) -> Result<HostData> {
        Self::cast(x, x.dtype())
    }

    fn fill(_: &PlainDevice, dtype: DType, len: usize, value: Scalar) -> Result<HostData> {
        collect(dtype, len, std::iter::repeat(Ok(value)))
    }

    fn cast(x: View<'_, Self>, dtype: DType) -> Result<HostData> {
        collect(dtype, x.layout().numel(), elements(x))
    }

    fn copy_into(target: ViewMut<'_, Self>, source: View<'_, Self>) -> Result<()> {
        let (offsets, storage) = (target.layout().offsets(), target.into_storage());
        offsets.zip(elements(source)).try_for_each(|(offset, value)| set(storage, offset, value?))
    }

    fn unary(op: UnaryOp, x: View<'_, Self>) -> Result<HostData> {
        collect(op.output(x.dtype()), x.layout().numel(), elements(x).map(|x| unary(op, x?)))
    }

    fn binary(op: BinaryOp, lhs: Operand<'_, Self>, rhs: Operand<'_, Self>) -> Result<HostData> {
        let like = lhs.view_or(rhs)?;
        let wide = like.dtype().widened();
        // Half precision computes in `F32`, so a result is rounded to that first.
        let results =
            operand(lhs).zip(operand(rhs)).map(|(a, b)| convert(binary(op, a?, b?)?, wide));
        collect(like.dtype(), like.layout().numel(), results)
    }

    fn compare(op: CompareOp, lhs: View<'_, Self>, rhs: Operand<'_, Self>) -> Result<HostData> {
        let holds = |order: Option<Ordering>| match op {
            CompareOp::Eq => order == Some(Ordering::Equal),
            CompareOp::Ne => order != Some(Ordering::Equal),
            CompareOp::Lt => order.is_some_and(Ordering::is_lt),
            CompareOp::Le => order.is_some_and(Ordering::is_le),
            CompareOp::Gt => order.is_some_and(Ordering::is_gt),
            CompareOp::Ge => order.is_some_and(Ordering::is_ge),
        };
        let results = elements(lhs).zip(operand(rhs)).map(|(a, b)| Ok(holds(order(a?, b?)).into()));
        collect(DType::Bool, lhs.layout().numel(), results)
    }

    fn select(
        mask: View<'_, Self>,
        on_true: View<'_, Self>,
        on_false: View<'_, Self>,
    ) -> Result<HostData> {
        let choices = elements(mask).zip(elements(on_true).zip(elements(on_false)));
        let results = choices.map(|(flag, (a, b))| if bool::from_scalar(flag?) { a } else { b });
        collect(on_true.dtype(), mask.layout().numel(), results)
    }

    fn reduce(op: ReduceOp, x: View<'_, Self>, axes: usize) -> Result<HostData> {
        let count: usize = x.layout().shape().iter().rev().take(axes).product();
        let mut values = elements(x);
        let results = std::iter::repeat_with(|| reduce(op, values.by_ref().take(count), count));
        collect(op.output(x.dtype()), x.layout().numel() / count, results)
    }

    fn matmul(lhs: View<'_, Self>, rhs: View<'_, Self>) -> Result<HostData> {
        let rank = lhs.layout().rank();
        let (rows, depth) = (lhs.layout().shape()[rank - 2], lhs.layout().shape()[rank - 1]);
        let columns = rhs.layout().shape()[rank - 1];
        let len = lhs.layout().numel() / depth * columns;
        let results = (0..len).map(|at| {
            let (row, column) = (at / columns, at % columns);
            let term = |k| {
                let in_rhs = (row / rows * depth + k) * columns + column;
                binary(BinaryOp::Mul, element(lhs, row * depth + k)?, element(rhs, in_rhs)?)
            };
            reduce(ReduceOp::Sum, (0..depth).map(term), depth)
        });
        collect(lhs.dtype(), len, results)
    }

    fn gather(x: View<'_, Self>, axis: usize, indices: View<'_, Self>) -> Result<HostData> {
        let results = places(x.layout(), axis, indices).map(|offset| get(x.storage(), offset?));
        collect(x.dtype(), indices.layout().numel(), results)
    }

    fn scatter(
        op: ScatterOp,
        target: ViewMut<'_, Self>,
        axis: usize,
        indices: View<'_, Self>,
        source: View<'_, Self>,
    ) -> Result<()> {
        let (offsets, storage) = (places(target.layout(), axis, indices), target.into_storage());
        for (offset, value) in offsets.zip(elements(source)) {
            let (offset, value) = (offset?, value?);
            let value = match op {
                ScatterOp::Assign => value,
                ScatterOp::Add => binary(BinaryOp::Add, get(storage, offset)?, value)?,
                _ => return Err(unsupported(op)),
            };
            set(storage, offset, value)?;
        }
        Ok(())
    }
}

/// Allocates first, so that a result that cannot fit is an error before any work is done.
fn collect(
    dtype: DType,
    len: usize,
    values: impl Iterator<Item = Result<Scalar>>,
) -> Result<HostData> {
    let mut data = HostData::zeros(dtype, len)?;
    (0..len).zip(values).try_for_each(|(offset, value)| set(&mut data, offset, value?))?;
    Ok(data)
}

fn get(data: &HostData, offset: usize) -> Result<Scalar> {
    match_dtype!(Plain::describe(data).dtype, T => Ok(data.as_slice().typed::<T>()?[offset].into()))
}

fn set(data: &mut HostData, offset: usize, value: Scalar) -> Result<()> {
    match_dtype!(Plain::describe(data).dtype, T => {
        data.as_mut_slice().typed::<T>()?[offset] = T::from_scalar(value);
        Ok(())
    })
}

fn convert(value: Scalar, dtype: DType) -> Result<Scalar> {
    match_dtype!(dtype, T => Ok(T::from_scalar(value).into()))
}

fn elements(x: View<'_, Plain>) -> impl Iterator<Item = Result<Scalar>> {
    x.layout().offsets().map(move |offset| get(x.storage(), offset))
}

fn operand(operand: Operand<'_, Plain>) -> Box<dyn Iterator<Item = Result<Scalar>> + '_> {
    match operand {
        Operand::View(view) => Box::new(elements(view)),
        Operand::Scalar(value) => Box::new(std::iter::repeat(Ok(value))),
    }
}

/// The axes from the last to the first, each with the index along it of a row-major `position`.
fn unravel(shape: &[usize], mut position: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..shape.len()).rev().map(move |axis| {
        let index = position % shape[axis];
        position /= shape[axis];
        (axis, index)
    })
}

fn element(x: View<'_, Plain>, position: usize) -> Result<Scalar> {
    let layout = x.layout();
    let steps =
        unravel(layout.shape(), position).map(|(axis, index)| index * layout.strides()[axis]);
    get(x.storage(), layout.offset() + steps.sum::<usize>())
}

/// The offset in `indexed` that each index names.
fn places(
    indexed: &Layout,
    axis: usize,
    indices: View<'_, Plain>,
) -> impl Iterator<Item = Result<usize>> {
    elements(indices).enumerate().map(move |(position, named)| {
        let named = i64::from_scalar(named?) as usize;
        let step = |(a, index)| if a == axis { named } else { index } * indexed.strides()[a];
        Ok(indexed.offset() + unravel(indices.layout().shape(), position).map(step).sum::<usize>())
    })
}

fn order(a: Scalar, b: Scalar) -> Option<Ordering> {
    match (a, b) {
        (Scalar::Float(a), Scalar::Float(b)) => a.partial_cmp(&b),
        _ => Some(i64::from_scalar(a).cmp(&i64::from_scalar(b))),
    }
}

/// Whether `a` is strictly further in the direction `way` than `b` is. NaN is furthest in both.
fn beats(a: Scalar, b: Scalar, way: Ordering) -> bool {
    order(a, b).map_or(order(b, b).is_some(), |order| order == way)
}

fn reduce(
    op: ReduceOp,
    values: impl Iterator<Item = Result<Scalar>>,
    count: usize,
) -> Result<Scalar> {
    let (mut total, mut found_at) = (Scalar::Int(0), 0);
    for (position, value) in values.enumerate() {
        let value = value?;
        let way = if matches!(op, ReduceOp::Max | ReduceOp::ArgMax) {
            Ordering::Greater
        } else {
            Ordering::Less
        };
        match op {
            _ if position == 0 => total = value,
            ReduceOp::Sum | ReduceOp::Mean => total = binary(BinaryOp::Add, total, value)?,
            ReduceOp::Prod => total = binary(BinaryOp::Mul, total, value)?,
            _ if beats(value, total, way) => (total, found_at) = (value, position),
            _ => {}
        }
    }
    match op {
        ReduceOp::Sum | ReduceOp::Prod | ReduceOp::Max | ReduceOp::Min => Ok(total),
        ReduceOp::Mean => Ok((f64::from_scalar(total) / count as f64).into()),
        ReduceOp::ArgMax | ReduceOp::ArgMin => Ok(found_at.into()),
        _ => Err(unsupported(op)),
    }
}

/// Computes in `i64` or `f64`. Storing the result wraps or rounds it to the dtype.
fn unary(op: UnaryOp, x: Scalar) -> Result<Scalar> {
    use UnaryOp::*;
    Ok(match (op, x) {
        (Not, Scalar::Bool(x)) => (!x).into(),
        (Not, Scalar::Int(x)) => (!x).into(),
        (Neg, Scalar::Int(x)) => x.wrapping_neg().into(),
        (Abs, Scalar::Int(x)) => x.wrapping_abs().into(),
        (Sign, Scalar::Int(x)) => x.signum().into(),
        (Square, Scalar::Int(x)) => x.wrapping_mul(x).into(),
        (Relu, Scalar::Int(x)) => x.max(0).into(),
        (IsNan, Scalar::Float(x)) => x.is_nan().into(),
        (IsInf, Scalar::Float(x)) => x.is_infinite().into(),
        (IsFinite, Scalar::Float(x)) => x.is_finite().into(),
        (_, Scalar::Float(x)) => Scalar::Float(match op {
            Exp => x.exp(),
            Expm1 => x.exp_m1(),
            Log => x.ln(),
            Log1p => x.ln_1p(),
            Log2 => x.log2(),
            Log10 => x.log10(),
            Sqrt => x.sqrt(),
            Rsqrt => x.sqrt().recip(),
            Recip => x.recip(),
            Sin => x.sin(),
            Cos => x.cos(),
            Tan => x.tan(),
            Asin => x.asin(),
            Acos => x.acos(),
            Atan => x.atan(),
            Sinh => x.sinh(),
            Cosh => x.cosh(),
            Tanh => x.tanh(),
            Asinh => libm::asinh(x),
            Acosh if x < 1.0 => f64::NAN,
            Acosh => libm::acosh(x),
            Atanh => libm::atanh(x),
            Erf => libm::erf(x),
            Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Silu => x / (1.0 + (-x).exp()),
            Gelu => x / 2.0 * (1.0 + libm::erf(x * FRAC_1_SQRT_2)),
            GeluTanh => x / 2.0 * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x * x * x)).tanh()),
            Softplus if x > 20.0 => x,
            Softplus => x.exp().ln_1p(),
            Floor => x.floor(),
            Ceil => x.ceil(),
            Round => x.round_ties_even(),
            Trunc => x.trunc(),
            Neg => -x,
            Abs => x.abs(),
            Sign => f64::from(i8::from(x > 0.0) - i8::from(x < 0.0)),
            Square => x * x,
            Relu if x < 0.0 => 0.0,
            Relu => x,
            _ => return Err(unsupported(op)),
        }),
        _ => return Err(unsupported(op)),
    })
}

fn binary(op: BinaryOp, a: Scalar, b: Scalar) -> Result<Scalar> {
    match (op, a, b) {
        (BinaryOp::Maximum, ..) => Ok(if beats(b, a, Ordering::Greater) { b } else { a }),
        (BinaryOp::Minimum, ..) => Ok(if beats(b, a, Ordering::Less) { b } else { a }),
        (_, Scalar::Float(a), Scalar::Float(b)) => float_binary(op, a, b).map(Scalar::Float),
        _ => integer_binary(op, i64::from_scalar(a), i64::from_scalar(b)).map(Scalar::Int),
    }
}

fn integer_binary(op: BinaryOp, a: i64, b: i64) -> Result<i64> {
    let rounded_up = || i64::from(a.wrapping_rem(b) != 0 && (a < 0) != (b < 0));
    let square_and_multiply = |power: i64, bit: u32| {
        power.wrapping_mul(power).wrapping_mul(if b >> bit & 1 == 1 { a } else { 1 })
    };
    Ok(match op {
        BinaryOp::Add => a.wrapping_add(b),
        BinaryOp::Sub => a.wrapping_sub(b),
        BinaryOp::Mul => a.wrapping_mul(b),
        BinaryOp::Div => a.wrapping_div(b),
        BinaryOp::FloorDiv => a.wrapping_div(b) - rounded_up(),
        BinaryOp::Rem => a.wrapping_rem(b) + rounded_up() * b,
        BinaryOp::Pow => (0..63).rev().fold(1, square_and_multiply),
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        _ => return Err(unsupported(op)),
    })
}

fn float_binary(op: BinaryOp, a: f64, b: f64) -> Result<f64> {
    let rounded_up = || a % b != 0.0 && (a < 0.0) != (b < 0.0);
    Ok(match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div => a / b,
        BinaryOp::FloorDiv if b == 0.0 => a / b,
        BinaryOp::FloorDiv => ((a - a % b) / b).round() - f64::from(u8::from(rounded_up())),
        BinaryOp::Rem if rounded_up() => a % b + b,
        BinaryOp::Rem => a % b,
        BinaryOp::Pow => a.powf(b),
        BinaryOp::Atan2 => a.atan2(b),
        BinaryOp::Hypot => a.hypot(b),
        BinaryOp::LogAddExp if a == b => a + 2f64.ln(),
        BinaryOp::LogAddExp => a.max(b) + (-(a - b).abs()).exp().ln_1p(),
        BinaryOp::CopySign => a.copysign(b),
        _ => return Err(unsupported(op)),
    })
}
