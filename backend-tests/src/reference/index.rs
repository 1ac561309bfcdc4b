//! Reading and writing by position.

use sconce_core::{DType, Scalar};

use super::elementwise::binary;
use super::reduce::combine;
use super::shape::Region;
use super::{Values, axis, broadcast, tensor, unknown};
use crate::case::Fault;
use crate::value::{Value, each_index, integer, real, with};

pub(super) fn read(op: &str, args: &mut Values<'_>) -> Result<Value, Fault> {
    let x = args.tensor()?;
    let mut elements = Vec::new();
    match op {
        "nonzero" => {
            each_index(&x.shape, |index| {
                elements.extend(
                    index.iter().filter(|_| x.real(index) != 0.0).map(|&at| Scalar::from(at)),
                )
            });
            let count = x.elements.iter().filter(|&&element| real(element) != 0.0).count();
            return Ok(Value { dtype: DType::I64, shape: vec![count, x.rank()], elements });
        }
        "masked_select" => {
            let mask = args.tensor()?;
            each_index(&broadcast(&x.shape, &mask.shape), |index| {
                elements.extend((mask.real(index) == 1.0).then(|| x.get(index)))
            });
            return Ok(Value { dtype: x.dtype, shape: vec![elements.len()], elements });
        }
        _ => {}
    }
    let axis = axis(args.int()?, x.rank());
    match op {
        "index_select" => {
            let indices = args.tensor()?.elements;
            let shape = with(&x.shape, axis, indices.len());
            Ok(x.remap(&shape, |index| with(index, axis, integer(indices[index[axis]]) as usize)))
        }
        "gather" => Ok(gather(&x, axis, &args.tensor()?)),
        _ => Err(unknown(op)),
    }
}

pub(super) fn update(op: &str, args: &mut Values<'_>) -> Result<Value, Fault> {
    let mut x = args.tensor()?;
    // Each write, as a place and a value.
    let mut writes = Vec::new();
    match op {
        "slice_assign" => {
            let region = Region::new(&x.shape, &args.slices()?);
            let source = tensor(args.operand()?, x.dtype);
            each_index(&region.shape, |index| {
                writes.push((region.source(index), source.get(index)))
            });
        }
        "scatter" | "scatter_add" | "index_add" => {
            let (axis, indices) = (axis(args.int()?, x.rank()), args.tensor()?);
            let source = tensor(args.operand()?, x.dtype);
            each_index(if op == "index_add" { &source.shape } else { &indices.shape }, |index| {
                let position =
                    indices.get(if op == "index_add" { &index[axis..=axis] } else { index });
                writes.push((with(index, axis, integer(position) as usize), source.get(index)));
            });
        }
        _ => return binary(op.trim_end_matches("_assign"), &x, args.operand()?),
    }
    for (place, value) in writes {
        let at = x.position(&place);
        x.elements[at] =
            if op.ends_with("_add") { combine("sum", x.elements[at], value) } else { value };
    }
    Ok(x.map(x.dtype, |element| element))
}

pub(crate) fn gather(x: &Value, axis: usize, indices: &Value) -> Value {
    x.remap(&indices.shape, |index| with(index, axis, integer(indices.get(index)) as usize))
}
