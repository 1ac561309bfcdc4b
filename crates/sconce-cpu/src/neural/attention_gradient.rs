//! The gradients of attention in `F32`. The weights are computed again, a band at a time.

use sconce_base::Result;

use super::attention::{Attention, Band, of_head};
use super::gradients::through_softmax_row;
use crate::memory::matrix::{Matrix, MatrixMut};
use crate::memory::scratch::with_floats;
use crate::memory::strided::Source;
use crate::parallel;
use crate::product::gemm::{self, Base};

/// The most queries whose weights are held at once.
const BAND: usize = 96;

impl Attention<'_> {
    /// Fills the gradients of the queries, the keys and the values, given that of the result.
    /// `finite_keys` are the keys, with 0 for what is not finite if a key may be hidden.
    pub fn gradients(
        &self,
        g: Source<'_>,
        finite_keys: Source<'_>,
        [of_queries, of_keys, of_values]: [&mut [f32]; 3],
    ) -> Result<()> {
        let [_, heads, queries, width] = [0, 1, 2, 3].map(|axis| self.queries.shape[axis]);
        let [_, key_heads, keys, value_width] = [0, 1, 2, 3].map(|axis| self.values.shape[axis]);
        let sharing = heads / key_heads;
        let work =
            gemm::work(of_queries.len() / width, keys.saturating_mul(width + value_width + 32));
        let tasks = of_queries
            .chunks_mut(sharing * queries * width)
            .zip(of_keys.chunks_mut(keys * width).zip(of_values.chunks_mut(keys * value_width)));
        let threads = parallel::threads_for(work).min(tasks.len());
        parallel::each(
            threads,
            tasks.enumerate(),
            |(number, (of_queries, (of_keys, of_values)))| {
                of_keys.fill(0.0);
                of_values.fill(0.0);
                let (batch, key_head) = (number / key_heads, number % key_heads);
                let k = of_head::<f32>(finite_keys.typed()?, batch, key_head);
                let v = of_head::<f32>(self.values.typed()?, batch, key_head);
                for (head, out) in
                    (key_head * sharing..).zip(of_queries.chunks_mut(queries * width))
                {
                    for (first, out) in (0..).step_by(BAND).zip(out.chunks_mut(BAND * width)) {
                        let band = Band { batch, head, first, count: out.len() / width };
                        let rows = |x, width| {
                            of_head::<f32>(x, batch, head).part([first, 0], [band.count, width])
                        };
                        let (q, g) =
                            (rows(self.queries.typed()?, width), rows(g.typed()?, value_width));
                        let len = self.keys_seen(band);
                        with_floats(band.count.saturating_mul(2 * len), |space| {
                            let (weights, slopes) = space.split_at_mut(band.count * len);
                            self.weights::<f32>(band, weights)?;
                            add_weighted(weights, g, of_values)?;
                            let v = v.part([0, 0], [len, value_width]).transposed();
                            gemm::single(&g, v, None, MatrixMut::row_major(slopes, len))?;
                            for (slopes, weights) in slopes.chunks_mut(len).zip(weights.chunks(len))
                            {
                                through_softmax_row(slopes, weights, self.scale);
                            }
                            add_weighted(slopes, q, of_keys)?;
                            let (slopes, k) =
                                (Matrix::row_major(slopes, len), k.part([0, 0], [len, width]));
                            gemm::single(&slopes, k, None, MatrixMut::row_major(out, width))
                        })?;
                    }
                }
                Ok(())
            },
        )
    }
}

/// Adds the transpose of `weights`, which has a row for each of `rows`, times `rows` to the start of `out`.
fn add_weighted(weights: &[f32], rows: Matrix<'_, f32>, out: &mut [f32]) -> Result<()> {
    let ([count, width], len) = (rows.shape(), weights.len() / rows.shape()[0]);
    let turned = Matrix::new(weights, [len, count], [1, len]);
    gemm::blocked(&turned, &rows, Base::Held, MatrixMut::row_major(&mut out[..len * width], width))
}
