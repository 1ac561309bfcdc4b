//! Writing one value everywhere.

use sconce_base::{Element, HostSliceMut, Result, Scalar, match_dtype};

use crate::parallel::{self, CHEAP};

/// Sets each element of `out` to `value`.
pub fn fill(out: HostSliceMut<'_>, value: Scalar) -> Result<()> {
    match_dtype!(out.dtype(), T => {
        parallel::blocks(out.typed::<T>()?, CHEAP, &|_, block| block.fill(T::from_scalar(value)))
    })
}
