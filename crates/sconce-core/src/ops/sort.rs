//! Sorting. It is stable in both directions, and NaN is the greatest value.

use std::cmp::Ordering;

use crate::args::{Integer, resolve_axis};
use crate::backend::HostSlice;
use crate::backend::host::zeros;
use crate::error::{ensure, op};
use crate::{Backend, DType, Element, Result, Tensor, match_dtype};

/// The direction of a sort.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Order {
    /// The least value first.
    #[default]
    Ascending,
    /// The greatest value first.
    Descending,
}

impl<B: Backend> Tensor<B> {
    /// The values sorted along `axis`.
    #[doc = example!(x = [2, 3, 1] => x.sort(0, Order::Descending)?.to_vec::<i32>()?, [3, 2, 1])]
    pub fn sort(self, axis: impl Integer, order: Order) -> Result<Self> {
        op("sort", || {
            let positions = self.clone().argsort(axis, order)?;
            self.gather_unchecked(resolve_axis(axis, positions.rank())?, &positions)
        })
    }

    /// The `I64` positions that sort along `axis`. Equal values keep their order.
    #[doc = example!(x = [2, 3, 1] => x.argsort(0, Order::Ascending)?.to_vec::<i64>()?, [2, 0, 1])]
    pub fn argsort(self, axis: impl Integer, order: Order) -> Result<Self> {
        op("argsort", || {
            let axis = resolve_axis(axis, self.rank())?;
            let len = self.shape()[axis];
            self.along_last(axis, |x| {
                let (cells, output) = (x.layout.rows(), x.layout.packed_row_major());
                let kernel = || B::argsort(x.view(&cells)?, order);
                match Self::try_compute(
                    x.storage.device(),
                    &[&x],
                    DType::I64,
                    output.clone(),
                    kernel,
                )? {
                    Some(positions) => Ok(positions),
                    None => {
                        let data = x.download_to_compute("argsort")?;
                        Self::upload(
                            sorting_positions(data.as_slice(), len, order)?.into(),
                            output,
                            &x.device(),
                        )
                    }
                }
            })
        })
    }

    /// The `k` greatest values along `axis`, greatest first, and their `I64` positions.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let (values, indices) = Tensor::<NdArray>::from_array([3, 9, 1, 9], &Device::default())?.topk(3, 0)?;
    /// assert_eq!(values.to_vec::<i32>()?, [9, 9, 3]);
    /// assert_eq!(indices.to_vec::<i64>()?, [1, 3, 0]);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn topk(self, k: usize, axis: impl Integer) -> Result<(Self, Self)> {
        op("topk", || {
            let axis = resolve_axis(axis, self.rank())?;
            let len = self.shape()[axis];
            ensure!(k <= len, InvalidArgument, "k is {k}, but axis {axis} has length {len}");
            let positions =
                self.clone().argsort(axis, Order::Descending)?.narrow(axis, 0, k)?.compact()?;
            Ok((self.gather_unchecked(axis, &positions)?, positions))
        })
    }
}

fn sorting_positions(cells: HostSlice<'_>, len: usize, order: Order) -> Result<Vec<i64>> {
    let mut positions = zeros::<i64>(cells.info().len)?;
    match_dtype!(cells.info().dtype, T => {
        let rows = cells.typed::<T>()?.chunks_exact(len);
        rows.zip(positions.chunks_exact_mut(len)).for_each(|(row, out)| sort_row(row, out, order));
        Ok(positions)
    })
}

fn sort_row<T: Element>(row: &[T], positions: &mut [i64], order: Order) {
    positions.iter_mut().zip(0..).for_each(|(slot, position)| *slot = position);
    // Breaking ties by position makes it stable without the scratch space of a stable sort.
    positions.sort_unstable_by(|&a, &b| {
        let ascending = nan_last(row[a as usize], row[b as usize]);
        if order == Order::Ascending { ascending } else { ascending.reverse() }.then(a.cmp(&b))
    });
}

fn nan_last<T: Element>(a: T, b: T) -> Ordering {
    let is_nan = |value: T| value.partial_cmp(&value).is_none();
    a.partial_cmp(&b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
}
