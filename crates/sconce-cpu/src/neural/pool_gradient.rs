//! The gradient of max pooling in `F32`.

use std::hint::select_unpredictable;

use sconce_base::Result;

use super::Pooling;
use crate::memory::element::zeros;
use crate::memory::strided::Source;
use crate::parallel::{self, POLYNOMIAL};

impl Pooling {
    /// Fills `out` with the sum of `g` over the windows in which an element of `x` is the first
    /// greatest. `x` is contiguous.
    pub fn route(&self, x: Source<'_>, g: Source<'_>, out: &mut [f32]) -> Result<()> {
        let (x, g) = (x.typed::<f32>()?.elements, g.typed::<f32>()?);
        let ([height, width], [down, across]) = (self.input, self.dilation);
        let [rows, columns] = [0, 1]
            .map(|axis| Vec::from_iter((0..self.output[axis]).map(|at| self.window(axis, at))));
        let (area, count) = (height * width, rows.len() * columns.len());
        parallel::chunks(out, area, area.saturating_mul(POLYNOMIAL), &|start, chunk| {
            // The offsets in a window from its first element, for the shape of window that came last.
            let (mut shape, mut places, mut slopes) = ([0; 2], Vec::new(), zeros(count)?);
            for (plane, out) in (start / area..).zip(chunk.chunks_mut(area)) {
                let x = &x[plane * area..][..area];
                g.read_unmerged(plane * count, &mut slopes);
                out.fill(0.0);
                for (rows, slopes) in rows.iter().zip(slopes.chunks(columns.len())) {
                    for (columns, slope) in columns.iter().zip(slopes) {
                        if shape != [rows.len(), columns.len()] {
                            shape = [rows.len(), columns.len()];
                            let row = |y| (0..shape[1]).step_by(across).map(move |x| y * width + x);
                            places.clear();
                            places.extend((0..shape[0]).step_by(down).flat_map(row).skip(1));
                        }
                        let first = rows.start * width + columns.start;
                        out[first + first_greatest(&x[first..], &places)] += slope;
                    }
                }
            }
            Ok(())
        })
    }
}

/// Among the first element and those at `places`. NaN is the greatest.
#[inline(always)]
fn first_greatest(elements: &[f32], places: &[usize]) -> usize {
    let (mut best, mut found, mut sum) = (elements[0], 0, elements[0]);
    for &place in places {
        let value = elements[place];
        found = select_unpredictable(value > best, place, found);
        (best, sum) = (if value > best { value } else { best }, sum + value);
    }
    if sum.is_nan() {
        return [0]
            .iter()
            .chain(places)
            .copied()
            .find(|&at| elements[at].is_nan())
            .unwrap_or(found);
    }
    found
}
