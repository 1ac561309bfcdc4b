//! What each op should give: a naive model that always copies, and computes one scalar at a time
//! in `f64` or `i128`.
//!
//! Backends share the core and some kernels, and so can share faults. This shares nothing with
//! them. It is given valid shapes and dtypes, and finds only the errors that depend on more.

mod algebra;
pub(crate) mod blocks;
mod create;
mod elementwise;
mod index;
mod neural;
mod reduce;
mod shape;
mod special;

use std::collections::BTreeMap;

use sconce_core::{DType, Scalar};

pub(crate) use self::algebra::{Total, matmul};
pub(crate) use self::create::{exponential, fraction, normal, seeded, uniform_below};
pub(crate) use self::elementwise::order;
pub(crate) use self::index::gather;
pub(crate) use self::neural::log_softmax;
pub(crate) use self::reduce::{chosen, combine, first_extreme, identity, map_lanes, mean};
pub(crate) use self::shape::{narrow, pad, permute};
use crate::case::{Args, Fault, Operand, Step};
use crate::records::{self, Family};
use crate::value::{Value, cast};

type Values<'a> = Args<'a, Value>;

/// The results of `step`, whose operands are in `pool`.
pub(crate) fn apply(step: &Step, pool: &BTreeMap<String, Value>) -> Result<Vec<Value>, Fault> {
    let mut fetch = |name: &str, _| pool.get(name).cloned();
    let (op, args) = (&*step.op, &mut Args::new(step, &mut fetch));
    let record = match op {
        "drop" => return args.tensor().map(|_| Vec::new()),
        "clone" | "requires_grad" | "detach" => return Ok(vec![args.tensor()?]),
        "split" | "chunk" | "chunks" => return shape::pieces(op, args, step.out.len()),
        _ => records::find(op).ok_or_else(|| unknown(op))?,
    };
    if let Some(reference) = record.reference {
        return reference(args);
    }
    let result = match record.family {
        Family::Creation => create::by_rule(op, args),
        Family::Random => create::by_chance(op, args),
        Family::Views => shape::view(op, args),
        Family::Rearrangement => shape::rearrange(op, args),
        Family::Unary => elementwise::unary(op, &args.tensor()?),
        Family::Binary => elementwise::with_operands(op, args),
        Family::Selection => elementwise::select(op, args),
        Family::Reductions => reduce::reduce(op, args),
        Family::Indexing => index::read(op, args),
        Family::Updates => index::update(op, args),
        Family::Algebra => algebra::product(op, args),
        Family::Neural => neural::layer(op, args),
    };
    Ok(vec![result?])
}

/// The position among `rank` axes of one that may be negative.
pub(crate) fn axis(axis: i64, rank: usize) -> usize {
    axis.rem_euclid(rank as i64) as usize
}

pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Vec<usize> {
    let rank = a.len().max(b.len());
    let len = |shape: &[usize], axis: usize| {
        (axis + shape.len()).checked_sub(rank).map_or(1, |own| shape[own])
    };
    (0..rank).map(|axis| if len(a, axis) == 1 { len(b, axis) } else { len(a, axis) }).collect()
}

/// An operand as a tensor. A number becomes a scalar of `dtype`.
pub(crate) fn tensor(operand: Operand<Value>, dtype: DType) -> Value {
    match operand {
        Operand::Tensor(value) => value,
        Operand::Number(number) => Value::from_fn(dtype, &[], |_| number),
    }
}

/// A float result, rounded to `F32` first if that is what `dtype` computes in.
pub(crate) fn computed(value: f64, dtype: DType) -> Scalar {
    cast(Scalar::Float(value), dtype.widened())
}

fn unknown(op: &str) -> Fault {
    Fault::Malformed(format!("the reference has no `{op}`"))
}
