//! Non-maximum suppression.

use sconce_base::Result;

use crate::memory::element::{Real, convert, match_real, zeros};
use crate::memory::strided::Source;
use crate::simd::vectorized;

/// Says of each box whether it is kept: whether no earlier box of its group that is kept overlaps it
/// by more than `threshold`. `corners` is `[4, boxes]`, and `groups` has an `I64` for each box.
pub fn suppress_overlaps(
    corners: Source<'_>,
    groups: Source<'_>,
    threshold: f64,
    kept: &mut [bool],
) -> Result<()> {
    let groups = groups.typed::<i64>()?.to_wide()?;
    match_real!(corners.dtype(), T => {
        suppress(&corners.typed::<T>()?.to_wide()?, &groups, threshold, kept)
    })
}

fn suppress<T: Real>(
    corners: &[T],
    groups: &[i64],
    threshold: f64,
    kept: &mut [bool],
) -> Result<()> {
    let len = kept.len();
    let [left, top, right, bottom] = [0, 1, 2, 3].map(|side| &corners[side * len..][..len]);
    let (mut areas, groups) = (zeros::<T>(len)?, &groups[..len]);
    (0..len).for_each(|at| areas[at] = (right[at] - left[at]) * (bottom[at] - top[at]));
    kept.fill(true);
    vectorized(
        #[inline(always)]
        || {
            for a in 0..len {
                if !kept[a] {
                    continue;
                }
                for b in a + 1..len {
                    let width = (right[a].min(right[b]) - left[a].max(left[b])).max(T::zero());
                    let height = (bottom[a].min(bottom[b]) - top[a].max(top[b])).max(T::zero());
                    let shared = width * height;
                    let overlap: f64 = convert(shared / (areas[a] + areas[b] - shared));
                    kept[b] &= !((overlap > threshold) & (groups[a] == groups[b]));
                }
            }
        },
    );
    Ok(())
}
