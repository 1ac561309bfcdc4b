//! Running sums and products.

use crate::args::{Integer, resolve_axis};
use crate::autodiff::{Call, recorder};
use crate::backend::{HostData, ScanOp, unsupported};
use crate::error::op;
use crate::{Backend, DType, Result, Tensor};

impl<B: Backend> Tensor<B> {
    /// The running sum along `axis`. Integers and bools give `I64`.
    #[doc = example!(x = [1, 2, 3] => x.cumsum(0)?.to_vec::<i64>()?, [1, 3, 6])]
    pub fn cumsum(self, axis: impl Integer) -> Result<Self> {
        self.scan("cumsum", ScanOp::Sum, axis)
    }

    /// The running product along `axis`. Integers and bools give `I64`.
    #[doc = example!(x = [1, 2, 3] => x.cumprod(0)?.to_vec::<i64>()?, [1, 2, 6])]
    pub fn cumprod(self, axis: impl Integer) -> Result<Self> {
        self.scan("cumprod", ScanOp::Prod, axis)
    }

    fn scan(self, name: &'static str, function: ScanOp, axis: impl Integer) -> Result<Self> {
        op(name, || {
            let axis = resolve_axis(axis, self.rank())?;
            if let Some(record) = recorder([&self]) {
                return record(Call::Scan(name, function, self, axis));
            }
            let dtype = if self.dtype.is_float() { self.dtype } else { DType::I64 };
            let totals = self.cast(dtype.widened())?.along_last(axis, |x| {
                let (cells, output) = (x.layout.rows(), x.layout.packed_row_major());
                let kernel = || B::scan(function, x.view(&cells)?);
                match Self::try_compute(x.storage.device(), &[&x], x.dtype, output.clone(), kernel)?
                {
                    Some(totals) => Ok(totals),
                    None => {
                        let mut data = x.download_to_compute(name)?;
                        accumulate(function, &mut data, cells.shape()[cells.rank() - 1])?;
                        Self::upload(data, output, &x.device())
                    }
                }
            });
            totals?.cast(dtype)
        })
    }

    /// Runs `along` with `axis` as the last axis.
    pub(super) fn along_last(
        self,
        axis: usize,
        along: impl FnOnce(Self) -> Result<Self>,
    ) -> Result<Self> {
        if axis + 1 == self.rank() {
            return along(self);
        }
        along(self.transpose(axis, -1)?)?.transpose(axis, -1)
    }
}

fn accumulate(function: ScanOp, data: &mut HostData, len: usize) -> Result<()> {
    let adds = function == ScanOp::Sum;
    let start = u8::from(!adds);
    let float = |a: f64, b: f64| if adds { a + b } else { a * b };
    let integer = |a: i64, b: i64| if adds { a.wrapping_add(b) } else { a.wrapping_mul(b) };
    match data {
        HostData::I64(cells) => each_row(cells, len, start.into(), integer, |total| total),
        HostData::F64(cells) => each_row(cells, len, start.into(), float, |total| total),
        // An `f32` total would stop growing at 2²⁴ times the elements.
        HostData::F32(cells) => each_row(cells, len, start.into(), float, |total| total as f32),
        other => return Err(unsupported(other.as_slice().info().dtype)),
    }
    Ok(())
}

fn each_row<T: Copy + Into<A>, A: Copy>(
    cells: &mut [T],
    len: usize,
    start: A,
    step: impl Fn(A, A) -> A,
    narrow: impl Fn(A) -> T,
) {
    for row in cells.chunks_exact_mut(len) {
        let mut total = start;
        for cell in row {
            total = step(total, (*cell).into());
            *cell = narrow(total);
        }
    }
}
