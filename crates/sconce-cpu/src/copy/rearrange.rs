//! Copies that reverse or blank a part of each row.

use std::ops::Range;

use sconce_base::{HostSliceMut, Result, match_dtype};

use crate::memory::strided::Source;
use crate::parallel::{self, BLOCK};

/// Fills `out` with `x`, as `[.., len, inner]`, with its axis of `len` reversed.
pub fn flip(x: Source<'_>, [len, inner]: [usize; 2], out: HostSliceMut<'_>) -> Result<()> {
    let group = len * inner;
    let unit = BLOCK.next_multiple_of(group);
    match_dtype!(out.dtype(), T => {
        let x = x.typed::<T>()?;
        parallel::units(out.typed::<T>()?, unit, 2 * unit, &|number, out| {
            if inner == 1 && x.axes.is_contiguous() {
                for (out, row) in out.chunks_exact_mut(len).zip(x.elements[number * unit..].chunks_exact(len)) {
                    out.iter_mut().zip(row.iter().rev()).for_each(|(out, &element)| *out = element);
                }
                return Ok(());
            }
            x.read_unmerged(number * unit, out);
            out.chunks_exact_mut(group).for_each(<[T]>::reverse);
            if inner > 1 {
                out.chunks_exact_mut(inner).for_each(<[T]>::reverse);
            }
            Ok(())
        })
    })
}

/// Zeroes the elements of each row of `out` outside `kept` of its number. The others come from `x`, if
/// there is one, which is contiguous.
pub fn keep_columns(
    x: Option<Source<'_>>,
    width: usize,
    kept: &(dyn Fn(usize) -> Range<usize> + Sync),
    out: HostSliceMut<'_>,
) -> Result<()> {
    match_dtype!(out.dtype(), T => {
        let x = x.map(Source::typed::<T>).transpose()?;
        parallel::units(out.typed::<T>()?, width, width, &|row, out| {
            let kept = kept(row);
            if let Some(x) = x {
                out[kept.clone()].copy_from_slice(&x.elements[row * width..][kept.clone()]);
            }
            out[..kept.start].fill(T::default());
            out[kept.end..].fill(T::default());
            Ok(())
        })
    })
}
