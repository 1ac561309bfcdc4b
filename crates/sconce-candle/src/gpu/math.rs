//! Sconce's answers from candle's kernels. An op that is not here goes through the host.
//!
//! Floats arrive widened, and operands have one shape.

use candle_core::op::CmpOp;
use candle_core::{DType as Kind, Result, Tensor};
use sconce_core::DType;
use sconce_core::backend::{BinaryOp, CompareOp, ReduceOp, UnaryOp};

type Unary = fn(&Tensor) -> Result<Tensor>;
type Binary = fn(&Tensor, &Tensor) -> Result<Tensor>;

/// Whether candle converts as Rust's `as` does, in one rounding.
pub(super) fn casts(from: DType, to: DType) -> bool {
    match (from, to) {
        (_, DType::Bool) | (DType::F32, DType::F16 | DType::BF16) => true,
        (DType::Bool | DType::U8, DType::U8 | DType::I64) => true,
        (_, to) => to == from || matches!(to, DType::F32 | DType::F64),
    }
}

pub(super) fn unary(op: UnaryOp, dtype: DType) -> Option<Unary> {
    Some(match op {
        UnaryOp::Not if dtype == DType::Bool => |x| x.eq(0u8),
        _ if !dtype.is_float() => return None,
        UnaryOp::Exp => Tensor::exp,
        UnaryOp::Log => Tensor::log,
        UnaryOp::Sin => Tensor::sin,
        UnaryOp::Cos => Tensor::cos,
        UnaryOp::Tanh => Tensor::tanh,
        UnaryOp::Sqrt => Tensor::sqrt,
        UnaryOp::Rsqrt => |x| x.sqrt()?.recip(),
        // Metal has no strided form of it.
        UnaryOp::Recip => |x| x.contiguous()?.recip(),
        UnaryOp::Neg => Tensor::neg,
        UnaryOp::Abs => Tensor::abs,
        UnaryOp::Square => Tensor::sqr,
        UnaryOp::Floor => Tensor::floor,
        UnaryOp::Ceil => Tensor::ceil,
        UnaryOp::Erf if dtype == DType::F32 => Tensor::erf,
        UnaryOp::Gelu => {
            |x| (x * 0.5)?.mul(&((x * std::f64::consts::FRAC_1_SQRT_2)?.erf()? + 1.0)?)
        }
        UnaryOp::GeluTanh => Tensor::gelu,
        UnaryOp::Sigmoid => |x| (x.neg()?.exp()? + 1.0)?.recip(),
        UnaryOp::Silu => Tensor::silu,
        // candle's own drops NaN.
        UnaryOp::Relu => |x| x.lt(0.0)?.where_cond(&x.zeros_like()?, x),
        UnaryOp::IsNan => |x| x.ne(x),
        UnaryOp::IsInf => |x| x.abs()?.eq(f64::INFINITY),
        UnaryOp::IsFinite => |x| x.abs()?.lt(f64::INFINITY),
        _ => return None,
    })
}

pub(super) fn binary(op: BinaryOp, dtype: DType) -> Option<Binary> {
    Some(match (op, dtype) {
        (BinaryOp::Add, _) => Tensor::add,
        (BinaryOp::Sub, _) => Tensor::sub,
        (BinaryOp::Mul, _) | (BinaryOp::And, DType::Bool) => Tensor::mul,
        (BinaryOp::Div, _) if dtype.is_float() => Tensor::div,
        (BinaryOp::Or, DType::Bool) => |a, b| a.maximum(b),
        (BinaryOp::Xor, DType::Bool) => |a, b| a.ne(b),
        // candle's own drop NaN.
        (BinaryOp::Maximum, _) => |a, b| a.gt(b)?.maximum(&a.ne(a)?)?.where_cond(a, b),
        (BinaryOp::Minimum, _) => |a, b| a.lt(b)?.maximum(&a.ne(a)?)?.where_cond(a, b),
        _ => return None,
    })
}

pub(super) fn comparison(op: CompareOp) -> CmpOp {
    match op {
        CompareOp::Eq => CmpOp::Eq,
        CompareOp::Ne => CmpOp::Ne,
        CompareOp::Lt => CmpOp::Lt,
        CompareOp::Le => CmpOp::Le,
        CompareOp::Gt => CmpOp::Gt,
        CompareOp::Ge => CmpOp::Ge,
    }
}

/// Reduces each row of a contiguous matrix.
pub(super) fn reduction(op: ReduceOp, dtype: DType) -> Option<Unary> {
    Some(match op {
        ReduceOp::Sum if dtype.is_float() => sum,
        ReduceOp::Sum => |x| x.to_dtype(Kind::I64)?.sum(1),
        ReduceOp::Mean => |x| sum(x)? / x.dim(1)? as f64,
        ReduceOp::Max => |x| mended(x, x.max(1)?),
        ReduceOp::Min => |x| mended(x, x.min(1)?),
        ReduceOp::ArgMax => |x| first_place(x, &mended(x, x.max(1)?)?),
        ReduceOp::ArgMin => |x| first_place(x, &mended(x, x.min(1)?)?),
        _ => return None,
    })
}

/// In blocks, so that no total takes many terms, whichever way candle adds them.
fn sum(x: &Tensor) -> Result<Tensor> {
    const BLOCK: usize = 64;
    let (rows, len) = x.dims2()?;
    if len <= BLOCK {
        return x.sum(1);
    }
    let blocks = len.div_ceil(BLOCK);
    sum(&x.pad_with_zeros(1, 0, blocks * BLOCK - len)?.reshape((rows, blocks, BLOCK))?.sum(2)?)
}

/// `extremes`, but NaN for each row that has one, which candle drops. A row of one value gets that:
/// Metal starts from a finite number, and so misses a row of infinities.
fn mended(x: &Tensor, extremes: Tensor) -> Result<Tensor> {
    if !x.dtype().is_float() {
        return Ok(extremes);
    }
    let first = x.narrow(1, 0, 1)?.contiguous()?;
    let extremes = x.broadcast_eq(&first)?.min(1)?.where_cond(&first.squeeze(1)?, &extremes)?;
    x.ne(x)?.max(1)?.where_cond(&(&extremes * f64::NAN)?, &extremes)
}

/// Where each row first has its value in `wanted`, or a NaN. candle does not say which tie it gives.
fn first_place(x: &Tensor, wanted: &Tensor) -> Result<Tensor> {
    let len = x.dim(1)? as i64;
    let is_found = x.broadcast_eq(&wanted.unsqueeze(1)?)?.maximum(&x.ne(x)?)?;
    let places = Tensor::arange(0, len, x.device())?.broadcast_as(x.shape())?;
    is_found.where_cond(&places, &Tensor::new(len, x.device())?.broadcast_as(x.shape())?)?.min(1)
}

/// `[batch.., m, k]` by `[batch.., k, n]`.
pub(super) fn matmul(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    /// A kernel may add its terms one by one, which drifts when there are many more than this.
    const MOST_TERMS: usize = 1 << 15;
    let (last, depth) = (a.rank() - 1, a.dims()[a.rank() - 1]);
    if depth > MOST_TERMS {
        let part =
            |start, len| matmul(&a.narrow(last, start, len)?, &b.narrow(last - 1, start, len)?);
        return part(0, depth / 2)? + part(depth / 2, depth - depth / 2)?;
    }
    let as_batch = |x: &Tensor| x.flatten_to(x.rank() - 3);
    let (a, b) = (as_batch(a)?.contiguous()?, as_batch(b)?);
    // One transposed weight is read with no copy. candle is wrong for some other strides.
    let is_weight =
        b.dim(0)? == 1 && b.dims()[1..].iter().all(|&len| len > 1) && b.t()?.is_contiguous();
    if is_weight { a.squeeze(0)?.matmul(&b.squeeze(0)?) } else { a.matmul(&b.contiguous()?) }
}
