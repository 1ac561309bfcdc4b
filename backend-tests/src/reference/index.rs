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
    let mut cells = Vec::new();
    match op {
        "nonzero" => {
            each_index(&x.shape, |index| {
                cells.extend(
                    index.iter().filter(|_| x.real(index) != 0.0).map(|&at| Scalar::from(at)),
                )
            });
            let count = x.cells.iter().filter(|&&cell| real(cell) != 0.0).count();
            return Ok(Value { dtype: DType::I64, shape: vec![count, x.rank()], cells });
        }
        "masked_select" => {
            let mask = args.tensor()?;
            each_index(&broadcast(&x.shape, &mask.shape), |index| {
                cells.extend((mask.real(index) == 1.0).then(|| x.get(index)))
            });
            return Ok(Value { dtype: x.dtype, shape: vec![cells.len()], cells });
        }
        _ => {}
    }
    let axis = axis(args.int()?, x.rank());
    match op {
        "index_select" => {
            let indices = args.tensor()?.cells;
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
        x.cells[at] = if op.ends_with("_add") { combine("sum", x.cells[at], value) } else { value };
    }
    Ok(x.map(x.dtype, |cell| cell))
}

pub(crate) fn gather(x: &Value, axis: usize, indices: &Value) -> Value {
    x.remap(&indices.shape, |index| with(index, axis, integer(indices.get(index)) as usize))
}
