//! Rotary position embeddings in one pass.

use sconce_base::Result;

use crate::memory::strided::Source;
use crate::parallel;
use crate::simd::vectorized;

/// Fills `out` with the rows of `x`, each turned by the row of `cos` and `sin` for its position. The
/// last stride of each is 1. An element turns with its neighbour, or else with the one half a row on.
pub fn rope([x, cos, sin]: [Source<'_>; 3], neighbours: bool, out: &mut [f32]) -> Result<()> {
    let (length, half) = (cos.shape[0], cos.shape[1]);
    let (x, cos, sin) = (x.typed::<f32>()?, cos.typed::<f32>()?, sin.typed::<f32>()?);
    let outer = x.axes.split_at(x.axes.shape.len() - 1).0;
    parallel::chunks(out, 2 * half, 2 * half, &|start, out| {
        let first = start / (2 * half);
        outer.runs(first, out.len() / (2 * half), |element, rows| {
            vectorized(
                #[inline(always)]
                || {
                    let top = (first + rows.start) % length;
                    for (step, row) in rows.enumerate() {
                        let cos = &cos.elements[(top + step) * cos.axes.strides[0]..][..half];
                        let sin = &sin.elements[(top + step) * sin.axes.strides[0]..][..half];
                        let x = &x.elements[element + step * outer.inner_stride()..][..2 * half];
                        turn(x, cos, sin, neighbours, &mut out[row * 2 * half..][..2 * half]);
                    }
                },
            );
        });
        Ok(())
    })
}

#[inline(always)]
fn turn(x: &[f32], cos: &[f32], sin: &[f32], neighbours: bool, out: &mut [f32]) {
    let turned =
        |a: f32, b: f32, (&cos, &sin): (&f32, &f32)| [a * cos - b * sin, b * cos + a * sin];
    let angles = cos.iter().zip(sin);
    if neighbours {
        for ((out, &[a, b]), angle) in
            out.as_chunks_mut().0.iter_mut().zip(x.as_chunks().0).zip(angles)
        {
            *out = turned(a, b, angle);
        }
        return;
    }
    let ((a, b), (low, high)) = (x.split_at(cos.len()), out.split_at_mut(cos.len()));
    for (((low, high), (&a, &b)), angle) in
        low.iter_mut().zip(high).zip(a.iter().zip(b)).zip(angles)
    {
        [*low, *high] = turned(a, b, angle);
    }
}
