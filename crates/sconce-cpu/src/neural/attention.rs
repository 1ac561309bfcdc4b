//! Attention, for a band of queries at a time, so that the scores never exist as a whole.

use sconce_base::{DType, HostSliceMut, Result};

use super::rows;
use crate::memory::element::{Numeric, convert};
use crate::memory::matrix::{Matrix, MatrixMut};
use crate::memory::scratch::with_floats;
use crate::memory::strided::{Source, Strided};
use crate::product::gemm::{self, Single};
use crate::product::matmul::{match_single, write_wide};
use crate::{parallel, simd};

/// The most queries whose scores are held at once.
const BAND: usize = 128;

/// The operands are `[batch, heads, length, width]`, and the mask `[batch, heads, queries, keys]`.
#[allow(missing_docs)]
pub struct Attention<'a> {
    pub queries: Source<'a>,
    pub keys: Source<'a>,
    pub values: Source<'a>,
    pub mask: Option<Source<'a>>,
    pub causal: bool,
    pub scale: f32,
}

/// Some consecutive queries of one head.
#[derive(Clone, Copy)]
pub(super) struct Band {
    pub(super) batch: usize,
    pub(super) head: usize,
    pub(super) first: usize,
    pub(super) count: usize,
}

impl Attention<'_> {
    /// Fills `out`, which is `[batch, queries, heads, value width]`.
    pub fn run(&self, out: HostSliceMut<'_>) -> Result<()> {
        let (shape, values) = (self.queries.shape, self.values.shape);
        let (heads, queries, value_width) = (shape[1], shape[2], values[3]);
        let len = queries * heads * value_width;
        let work =
            gemm::work(heads * queries, values[2].saturating_mul(shape[3] + value_width + 32));
        match_single!(out.dtype(), T => {
            if self.is_step() {
                return write_wide(out.typed::<T>()?, |out| self.step::<T>(out));
            }
            parallel::divisible_units(out.typed::<T>()?, len, work, &|batch, out| write_wide(out, |out| {
                let out = MatrixMut::row_major(out, heads * value_width);
                let bands = out.into_grid([queries.div_ceil(BAND), heads], [1, value_width]);
                parallel::each(parallel::threads_for(work), bands, |([first, left], out)| {
                    self.band::<T>(Band { batch, head: left / value_width, first, count: out.shape()[0] }, out)
                })
            }))
        })
    }

    fn band<T: Single>(&self, band: Band, mut out: MatrixMut<'_>) -> Result<()> {
        let ([count, value_width], len) = (out.shape(), self.keys_seen(band));
        let v = self.of_key_head::<T>(self.values, band)?.part([0, 0], [len, value_width]);
        with_floats(count.saturating_mul(len), |weights| {
            let blind = self.weights::<T>(band, weights)?;
            gemm::single(
                &Matrix::row_major(weights, len),
                v,
                None,
                out.part([0, 0], [count, value_width]),
            )?;
            (0..count).filter(|&row| blind[row]).for_each(|row| out.row(row).fill(0.0));
            Ok(())
        })
    }

    /// How many keys the query in a row of the band is late enough for.
    fn reach(&self, band: Band, row: usize) -> usize {
        let (queries, keys) = (self.queries.shape[2], self.keys.shape[2]);
        if self.causal { (band.first + row + 1 + keys).saturating_sub(queries) } else { keys }
    }

    /// How many weights each query of the band gets.
    pub(super) fn keys_seen(&self, band: Band) -> usize {
        self.reach(band, band.count - 1).max(1)
    }

    fn of_key_head<'x, T: Single>(&self, x: Source<'x>, band: Band) -> Result<Matrix<'x, T>> {
        Ok(of_head(x.typed()?, band.batch, band.head / (self.queries.shape[1] / x.shape[1])))
    }

    /// Fills `out` with a row for each query, and says which of those may attend to nothing.
    pub(super) fn weights<T: Single>(&self, band: Band, out: &mut [f32]) -> Result<[bool; BAND]> {
        let (len, width) = (out.len() / band.count, self.queries.shape[3]);
        let q = of_head(self.queries.typed::<T>()?, band.batch, band.head);
        let k = self.of_key_head::<T>(self.keys, band)?.part([0, 0], [len, width]);
        let q = q.part([band.first, 0], [band.count, width]);
        gemm::single(&q, k.transposed(), None, MatrixMut::row_major(out, len))?;
        let mut blind = [false; BAND];
        for (row, scores) in out.chunks_mut(len).enumerate() {
            let (seen, later) = scores.split_at_mut(self.reach(band, row));
            blind[row] = seen.is_empty() || !self.adjust::<T>(band, row, seen)?;
            if blind[row] {
                seen.fill(0.0)
            } else {
                rows::softmax_single(seen)
            }
            later.fill(0.0);
        }
        Ok(blind)
    }

    /// Scales and masks one query's scores, and says whether it may attend to any key.
    fn adjust<T: Single>(&self, band: Band, row: usize, scores: &mut [f32]) -> Result<bool> {
        const HIDDEN: f32 = f32::NEG_INFINITY;
        let scale = self.scale;
        let Some(mask) = self.mask else {
            simd::map(scores, move |score| score * scale);
            return Ok(true);
        };
        let place = (band, band.first + row);
        if mask.dtype() == DType::Bool {
            let masked = move |score, attends| if attends { score * scale } else { HIDDEN };
            return Ok(apply(mask.typed()?, place, scores, masked, |attends: bool| attends));
        }
        let attends = |bias: T| convert::<T, f32>(bias) != HIDDEN;
        let masked = move |score, bias: T| match attends(bias) {
            true => score * scale + convert::<T, f32>(bias),
            false => HIDDEN,
        };
        Ok(apply(mask.typed()?, place, scores, masked, attends))
    }
}

/// Replaces each score with `masked` of it and its element of the mask, and says whether any element
/// `attends`.
#[inline(always)]
fn apply<M: Numeric>(
    mask: Strided<'_, M>,
    (band, query): (Band, usize),
    scores: &mut [f32],
    masked: impl Fn(f32, M) -> f32 + Copy,
    attends: impl Fn(M) -> bool,
) -> bool {
    let strides = mask.axes.strides;
    let first = band.batch * strides[0] + band.head * strides[1] + query * strides[2];
    let (elements, mut any) = (mask.part(first, mask.axes.split_at(3).1), false);
    for (start, scores) in (0..).step_by(parallel::BLOCK).zip(scores.chunks_mut(parallel::BLOCK)) {
        elements.with_block(start, scores.len(), |elements| {
            any = any || elements.iter().any(|&element| attends(element));
            simd::zip(scores, elements, masked);
        });
    }
    any
}

pub(super) fn of_head<T: Single>(x: Strided<'_, T>, batch: usize, head: usize) -> Matrix<'_, T> {
    Matrix::of(x.part(batch * x.axes.strides[0] + head * x.axes.strides[1], x.axes.split_at(2).1))
}
