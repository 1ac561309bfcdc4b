//! From windows back to the volume that they cover: each place is added where it came from.

use std::ops::Range;

use sconce_base::{HostSliceMut, Result, with_capacity};

use super::Sliding;
use super::depthwise::Depthwise;
use crate::memory::element::{Real, match_real, zeros};
use crate::memory::matrix::{Matrix, MatrixMut};
use crate::memory::scratch::with_floats;
use crate::memory::strided::{Axes, Source, Strided};
use crate::parallel;
use crate::product::gemm::{self, Base, Factor, Single};
use crate::product::matmul::{match_single, write_wide};
use crate::simd::vectorized;

/// About how many rows of places a task multiplies at once. It packs the same windows as the other
/// tasks do, and this many make that cheap.
const PLACES: usize = 144;

/// How many windows those rows have, so that they stay in the L2 cache until they are added.
const WINDOWS: usize = 384;

impl Sliding {
    /// The transpose of [`convolve`](Self::convolve), plus a `bias`. `y` is `[batch, channels, windows]`.
    pub fn convolve_transposed(
        &self,
        y: Source<'_>,
        weight: Source<'_>,
        bias: Option<Source<'_>>,
        out: HostSliceMut<'_>,
    ) -> Result<()> {
        let (groups, places, count) = (self.groups, self.places(), self.count());
        let (inputs, outputs, volume) =
            (weight.shape[0] / groups, weight.shape[1], self.input.iter().product());
        let per_task = outputs.div_ceil((outputs * places).div_ceil(PLACES));
        match_single!(out.dtype(), T => {
            let bias = bias.map(|bias| bias.typed::<T>()?.to_wide()).transpose()?;
            let (y, filters, out) = (y.typed::<T>()?, weight.typed::<T>()?, out.typed::<T>()?);
            let (filters, strides) = (filters.to_wide()?, y.axes.strides);
            // These two multiply the padding of `y` too, which an infinite weight would make NaN of.
            if filters.iter().fold(true, |all, weight| all & weight.is_finite()) {
                if let Some(depthwise) = ([inputs, outputs] == [1; 2]).then(|| Depthwise::new(self)).flatten() {
                    return depthwise.convolve_transposed(y, &filters, bias.as_deref(), out);
                }
                if let Some(reverse) = self.reversed().filter(|_| outputs >= 12) {
                    return reverse.convolve_flipped(y, &filters, bias.as_deref(), out);
                }
            }
            let work = gemm::work(out.len() / volume * places, count.saturating_mul(inputs + 8));
            let mut tasks = with_capacity(out.len() / volume / outputs * outputs.div_ceil(per_task))?;
            for (number, group) in out.chunks_mut(outputs * volume).enumerate() {
                let parts = (0..).step_by(per_task).zip(group.chunks_mut(per_task * volume));
                tasks.extend(parts.map(|(first, out)| (number / groups, number % groups, first, out)));
            }
            parallel::each(parallel::threads_for(work).min(tasks.len()), tasks.into_iter(), |task| {
                let (image, group, first, out) = task;
                let (rows, depth) = (out.len() / volume * places, outputs * places);
                let elements = &y.elements[image * strides[0] + group * inputs * strides[1]..];
                let y = Matrix::new(elements, [inputs, count], [strides[1], strides[2]]);
                let filters = Matrix::new(&filters[group * inputs * depth + first * places..], [rows, inputs], [1, depth]);
                write_wide(out, |out| {
                    for (channel, out) in (group * outputs + first..).zip(out.chunks_mut(volume)) {
                        out.fill(bias.as_ref().map_or(0.0, |bias| bias[channel]));
                    }
                    self.add_product(filters, y, out)
                })
            })
        })
    }

    /// The windows of the convolution that this one's transpose is, if its stride is 1.
    fn reversed(&self) -> Option<Self> {
        let pad = |axis: usize| {
            let reach = (self.size[axis] - 1) * self.dilation[axis];
            let is_whole = self.input[axis] + 2 * self.padding[axis] == self.output[axis] + reach;
            reach.checked_sub(self.padding[axis]).filter(|_| is_whole && self.stride[axis] == 1)
        };
        let padding = [pad(0)?, pad(1)?, pad(2)?];
        Some(Self { input: self.output, output: self.input, padding, ..*self })
    }

    /// Convolves `y`, `[batch, channels, windows]`, with each filter reversed, and with the roles of
    /// the channels swapped.
    fn convolve_flipped<T: Single>(
        &self,
        y: Strided<'_, T>,
        filters: &[f32],
        bias: Option<&[f32]>,
        out: &mut [T],
    ) -> Result<()> {
        let (places, inputs, len) =
            (self.places(), y.axes.shape[1] / self.groups, filters.len() / self.groups);
        let (outputs, mut flipped) = (len / inputs / places, zeros(filters.len())?);
        parallel::units(&mut flipped, inputs * places, 2 * inputs * places, &|filter, out| {
            let own = &filters[filter / outputs * len + filter % outputs * places..];
            for (out, weights) in out.chunks_mut(places).zip(own.chunks(outputs * places)) {
                out.iter_mut().rev().zip(weights).for_each(|(out, &weight)| *out = weight);
            }
            Ok(())
        })?;
        let ([depth, height, width], Axes { shape, strides }) = (self.input, y.axes);
        let (shape, step) = ([shape[0], shape[1], depth, height, width], strides[2]);
        let strides = [strides[0], strides[1], height * width * step, width * step, step];
        self.convolve_by(y.part(0, Axes { shape: &shape, strides: &strides }), &flipped, bias, out)
    }

    /// Adds `filters` times `y`, which gives windows, to the channels of `out`.
    fn add_product<T: Single>(
        &self,
        filters: Matrix<'_, f32>,
        y: Matrix<'_, T>,
        out: &mut [f32],
    ) -> Result<()> {
        let ([rows, inputs], count) = (filters.shape(), self.count());
        with_floats(rows * (inputs + WINDOWS.min(count)), |space| {
            let (turned, products) = space.split_at_mut(rows * inputs);
            filters.read([0, 0], &mut MatrixMut::row_major(turned, inputs));
            for first in (0..count).step_by(WINDOWS) {
                let len = WINDOWS.min(count - first);
                let products = &mut products[..rows * len];
                let filters = Matrix::row_major(turned, inputs);
                gemm::blocked(
                    &filters,
                    &y.part([0, first], [inputs, len]),
                    Base::Zero,
                    MatrixMut::row_major(products, len),
                )?;
                let volume = self.input.iter().product();
                for (rows, channel) in
                    products.chunks(self.places() * len).zip(out.chunks_mut(volume))
                {
                    self.add_windows(rows, first..first + len, channel);
                }
            }
            Ok(())
        })
    }

    /// Fills each channel of `out` with the sum of its windows in `columns`, `[.., places, windows]`.
    pub fn fold(&self, columns: Source<'_>, out: HostSliceMut<'_>) -> Result<()> {
        let (volume, len) = (self.input.iter().product(), self.places() * self.count());
        match_real!(out.dtype(), T => {
            let columns = columns.typed::<T>()?;
            parallel::chunks(out.typed::<T>()?, volume, len.saturating_add(volume), &|start, chunk| {
                let mut rows = zeros(len)?;
                for (number, channel) in (start / volume..).zip(chunk.chunks_mut(volume)) {
                    columns.read_unmerged(number * len, &mut rows);
                    channel.fill(0.0);
                    self.add_windows(&rows, 0..self.count(), channel);
                }
                Ok(())
            })
        })
    }

    /// Adds `rows`, one for each place of the `windows`, to one channel.
    fn add_windows<T: Real>(&self, rows: &[T], windows: Range<usize>, channel: &mut [T]) {
        let Self { input, size, stride, padding, dilation, output, .. } = *self;
        // Where a place of a window is on `axis`, unless that is in the padding.
        let inside = |axis: usize, window: usize, place: usize| {
            let at = (window * stride[axis] + place * dilation[axis]).checked_sub(padding[axis]);
            at.filter(|&at| at < input[axis])
        };
        vectorized(
            #[inline(always)]
            || {
                for (place, row) in rows.chunks(windows.len()).enumerate() {
                    let [deep, down, across] =
                        [place / size[2] / size[1], place / size[2] % size[1], place % size[2]];
                    let shift = across * dilation[2];
                    let [least, most] = [padding[2], padding[2] + input[2]]
                        .map(|at| at.saturating_sub(shift).div_ceil(stride[2]));
                    let first_line = windows.start / output[2];
                    let (mut z, mut y) = (first_line / output[1], first_line % output[1]);
                    for line in (first_line * output[2]..windows.end).step_by(output[2]) {
                        let start = windows.start.max(line + least);
                        let end = windows.end.min(line + most.min(output[2]));
                        if let (Some(z), Some(y), true) =
                            (inside(0, z, deep), inside(1, y, down), start < end)
                        {
                            let x = (start - line) * stride[2] + shift - padding[2];
                            let elements = &mut channel[(z * input[1] + y) * input[2] + x..];
                            add_every(
                                stride[2],
                                elements,
                                &row[start - windows.start..end - windows.start],
                            );
                        }
                        (z, y) = if y + 1 == output[1] { (z + 1, 0) } else { (z, y + 1) };
                    }
                }
            },
        );
    }
}

#[inline(always)]
fn add_every<T: Real>(stride: usize, elements: &mut [T], terms: &[T]) {
    match stride {
        1 => elements.iter_mut().zip(terms).for_each(|(element, &term)| *element = *element + term),
        2 => {
            let (last, pairs) = (terms.len() - 1, elements.as_chunks_mut::<2>().0);
            pairs
                .iter_mut()
                .zip(&terms[..last])
                .for_each(|(pair, &term)| *pair = [pair[0] + term, pair[1]]);
            elements[2 * last] = elements[2 * last] + terms[last];
        }
        _ => elements
            .iter_mut()
            .step_by(stride)
            .zip(terms)
            .for_each(|(element, &term)| *element = *element + term),
    }
}
