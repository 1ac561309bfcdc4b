//! Choosing between two elements by a mask.

use sconce_base::{HostSliceMut, Result, Side, match_dtype};

use crate::memory::strided::Source;
use crate::parallel::{self, CHEAP};
use crate::simd;

/// Keeps the elements of `out`, which is filled from `x` if there is one, where the mask picks `side`.
pub fn select(
    mask: Source<'_>,
    x: Option<Source<'_>>,
    side: Side,
    other: Source<'_>,
    out: HostSliceMut<'_>,
) -> Result<()> {
    let (mask, keep) = (mask.typed::<bool>()?, side == Side::Left);
    match_dtype!(out.dtype(), T => {
        let (x, other) = (x.map(Source::typed::<T>).transpose()?, other.typed::<T>()?);
        parallel::blocks(out.typed()?, CHEAP, &|start, block| {
            if let Some(x) = &x {
                x.read(start, block);
            }
            let choose = move |own, flag, other| if flag == keep { own } else { other };
            mask.with_block(start, block.len(), |mask| {
                other.with_block(start, mask.len(), |other| simd::zip2(block, mask, other, choose));
            });
        })
    })
}
