//! Convolution of images in which each channel is a group, and its gradients. A matrix product would
//! have one row, so these add shifted copies of the plane instead.
//!
//! A padded plane is dealt into phases, one for each remainder of its row and column by the stride.
//! Then each place of a window is a fixed shift in one phase, and a whole plane is one run of vectors.
//! What that run gives between the rows is dropped.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};
use sconce_base::Result;

use super::Sliding;
use crate::memory::element::convert;
use crate::memory::matrix::{Matrix, MatrixMut};
use crate::memory::scratch::{LINE, with_floats};
use crate::memory::strided::Strided;
use crate::parallel;
use crate::product::gemm::{Factor, Single};
use crate::product::matmul::write_wide;

/// A run is a whole number of these floats, which are four of the widest vectors.
const GROUP: usize = 4 * LINE;

pub(super) struct Depthwise<'a> {
    sliding: &'a Sliding,
    /// The rows and columns of a phase.
    phase: [usize; 2],
    /// The offset of each place of the first window.
    places: Vec<usize>,
}

/// The pixels of the input that one phase holds.
struct Phase {
    /// The first pixel, and where it is in the phase.
    first: [usize; 2],
    corner: [usize; 2],
    shape: [usize; 2],
    start: usize,
}

impl<'a> Depthwise<'a> {
    /// Unless the windows are in a volume, or far apart, or mostly on padding.
    pub(super) fn new(sliding: &'a Sliding) -> Option<Self> {
        let Sliding { input, size, stride, padding, dilation, .. } = *sliding;
        let is_usual = |axis: usize| stride[axis] <= 4 && padding[axis] <= input[axis] + 16;
        if [input[0], size[0], padding[0] + 1] != [1; 3] || !is_usual(1) || !is_usual(2) {
            return None;
        }
        let phase = [1, 2].map(|axis| (input[axis] + 2 * padding[axis]).div_ceil(stride[axis]));
        let place = |at: usize| {
            let (y, x) = (at / size[2] * dilation[1], at % size[2] * dilation[2]);
            let number = y % stride[1] * stride[2] + x % stride[2];
            (number * phase[0] + y / stride[1]) * phase[1] + x / stride[2]
        };
        Some(Self { sliding, phase, places: (0..sliding.places()).map(place).collect() })
    }

    /// Fills each channel of `out` from its own of `x`, or from the one that it shares with its neighbours.
    pub(super) fn convolve<T: Single>(
        &self,
        x: Strided<'_, T>,
        filters: &[f32],
        bias: Option<&[f32]>,
        out: &mut [T],
    ) -> Result<()> {
        let (count, places, phases) = (self.sliding.count(), &self.places[..], self.phases());
        let (channels, [_, rows, columns]) = (filters.len() / places.len(), self.sliding.output);
        parallel::chunks(out, count, self.work(), &|start, chunk| {
            self.with_zeros([self.padded_len(), self.run_len()], |padded, sums| {
                for (number, out) in (start / count..).zip(chunk.chunks_mut(count)) {
                    let (image, channel) = (number / channels, number % channels);
                    let group = channel / (channels / self.sliding.groups);
                    self.deal(&phases, plane(x, image, group), padded);
                    let weights = &filters[channel * places.len()..];
                    let base = bias.map_or(0.0, |bias| bias[channel]);
                    Weigh { elements: padded, places, weights, base, out: sums }.dispatch();
                    let sums = Matrix::new(sums, [rows, columns], [self.phase[1], 1]);
                    write_wide(out, |out| {
                        sums.read([0, 0], &mut MatrixMut::row_major(out, columns));
                        Ok(())
                    })?;
                }
                Ok(())
            })
        })
    }

    /// The transpose, for one filter of finite weights in each group. `y` is `[batch, channels, windows]`.
    pub(super) fn convolve_transposed<T: Single>(
        &self,
        y: Strided<'_, T>,
        filters: &[f32],
        bias: Option<&[f32]>,
        out: &mut [T],
    ) -> Result<()> {
        let Sliding { input: [_, height, width], stride, groups, .. } = *self.sliding;
        let (area, phases) = (self.phase[0] * self.phase[1], self.phases());
        let lead = self.places.iter().map(|place| place % area).max().unwrap_or(0);
        let lens = [lead + area + GROUP, area.next_multiple_of(GROUP)];
        parallel::chunks(out, height * width, self.work(), &|start, chunk| {
            let (mut shifts, mut weights) = (Vec::new(), Vec::new());
            self.with_zeros(lens, |spread, sums| {
                for (number, out) in
                    (start / height / width..).zip(chunk.chunks_mut(height * width))
                {
                    let (image, channel) = (number / groups, number % groups);
                    self.spread(y, image, channel, &mut spread[lead..]);
                    let filter = &filters[channel * self.places.len()..];
                    let base = bias.map_or(0.0, |bias| bias[channel]);
                    for phase in &phases {
                        shifts.clear();
                        weights.clear();
                        for (place, &weight) in self.places.iter().zip(filter) {
                            if (phase.start..phase.start + area).contains(place) {
                                shifts.push(lead + phase.start - place);
                                weights.push(weight);
                            }
                        }
                        Weigh {
                            elements: spread,
                            places: &shifts,
                            weights: &weights,
                            base,
                            out: sums,
                        }
                        .dispatch();
                        for row in 0..phase.shape[0] {
                            let from = (phase.corner[0] + row) * self.phase[1] + phase.corner[1];
                            let to = (phase.first[0] + row * stride[1]) * width + phase.first[1];
                            write_every(stride[2], &sums[from..][..phase.shape[1]], &mut out[to..]);
                        }
                    }
                }
                Ok(())
            })
        })
    }

    /// Fills `out` with the gradient of one filter in each group. An infinity in `x` makes NaN of more
    /// of it than it should.
    pub(super) fn correlate<T: Single>(
        &self,
        x: Strided<'_, T>,
        g: Strided<'_, T>,
        out: &mut [T],
    ) -> Result<()> {
        let (batch, len, phases) = (x.axes.shape[0], self.places.len(), self.phases());
        parallel::chunks(out, len, self.work().saturating_mul(batch), &|start, chunk| {
            self.with_zeros([self.padded_len(), self.run_len()], |padded, spread| {
                for (channel, out) in (start / len..).zip(chunk.chunks_mut(len)) {
                    let mut totals = vec![0.0; len];
                    for image in 0..batch {
                        self.deal(&phases, plane(x, image, channel), padded);
                        self.spread(g, image, channel, spread);
                        let totals = &mut totals;
                        Correlate { elements: padded, places: &self.places, spread, totals }
                            .dispatch();
                    }
                    out.iter_mut().zip(totals).for_each(|(out, total)| *out = convert(total));
                }
                Ok(())
            })
        })
    }

    fn work(&self) -> usize {
        self.run_len().saturating_mul(2 + self.places.len() / 4)
    }

    /// From the first window to the last.
    fn run_len(&self) -> usize {
        let [_, rows, columns] = self.sliding.output;
        ((rows - 1) * self.phase[1] + columns).next_multiple_of(GROUP)
    }

    fn padded_len(&self) -> usize {
        let [_, down, across] = self.sliding.stride;
        down * across * self.phase[0] * self.phase[1] + GROUP
    }

    fn with_zeros(
        &self,
        lens: [usize; 2],
        body: impl FnOnce(&mut [f32], &mut [f32]) -> Result<()>,
    ) -> Result<()> {
        with_floats(lens[0] + lens[1], |space| {
            space.fill(0.0);
            let (second, first) = space.split_at_mut(lens[1]);
            body(first, second)
        })
    }

    /// Those that hold any of the input.
    fn phases(&self) -> Vec<Phase> {
        let Sliding { input, stride, padding, .. } = *self.sliding;
        let firsts = |axis: usize| 0..stride[axis].min(input[axis]);
        let phase = |first: [usize; 2]| {
            let [y, x] = [first[0] + padding[1], first[1] + padding[2]];
            Phase {
                first,
                corner: [y / stride[1], x / stride[2]],
                shape: [1, 2].map(|axis| (input[axis] - first[axis - 1]).div_ceil(stride[axis])),
                start: (y % stride[1] * stride[2] + x % stride[2]) * self.phase[0] * self.phase[1],
            }
        };
        firsts(1).flat_map(|y| firsts(2).map(move |x| phase([y, x]))).collect()
    }

    /// Writes the pixels of `plane` to their places, and leaves the padding.
    fn deal<T: Single>(&self, phases: &[Phase], plane: Matrix<'_, T>, padded: &mut [f32]) {
        let ([down, across], stride) = (plane.strides(), self.sliding.stride);
        for &Phase { first, corner, shape, start } in phases {
            let elements = &plane.elements()[first[0] * down + first[1] * across..];
            let out = &mut padded[start + corner[0] * self.phase[1] + corner[1]..];
            Matrix::new(elements, shape, [down * stride[1], across * stride[2]])
                .read([0, 0], &mut MatrixMut::new(out, shape, self.phase[1]));
        }
    }

    /// Writes one channel of `y`, `[batch, channels, windows]`, to where its windows start.
    fn spread<T: Single>(&self, y: Strided<'_, T>, image: usize, channel: usize, out: &mut [f32]) {
        let ([_, rows, columns], strides) = (self.sliding.output, y.axes.strides);
        let elements = &y.elements[image * strides[0] + channel * strides[1]..];
        Matrix::new(elements, [rows, columns], [columns * strides[2], strides[2]])
            .read([0, 0], &mut MatrixMut::new(out, [rows, columns], self.phase[1]));
    }
}

fn plane<T: Single>(x: Strided<'_, T>, image: usize, channel: usize) -> Matrix<'_, T> {
    let (strides, plane) = (x.axes.strides, x.axes.split_at(x.axes.shape.len() - 2).1);
    Matrix::of(x.part(image * strides[0] + channel * strides[1], plane))
}

fn write_every<T: Single>(stride: usize, sums: &[f32], out: &mut [T]) {
    match stride {
        1 => T::narrow(sums, &mut out[..sums.len()]),
        _ => out.iter_mut().step_by(stride).zip(sums).for_each(|(out, &sum)| *out = convert(sum)),
    }
}

/// Sets `out` to `base` plus `elements` from each of `places` on, times that place's weight.
struct Weigh<'a> {
    elements: &'a [f32],
    places: &'a [usize],
    weights: &'a [f32],
    base: f32,
    out: &'a mut [f32],
}

impl SimdOp for Weigh<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (ops, lanes) = (isa.f32(), isa.f32().len());
        for (number, out) in self.out.chunks_exact_mut(4 * lanes).enumerate() {
            let (elements, mut sums) =
                (&self.elements[number * 4 * lanes..], [ops.splat(self.base); 4]);
            for (&place, &weight) in self.places.iter().zip(self.weights) {
                let (weight, vectors) = (ops.splat(weight), ops.load_many::<4>(&elements[place..]));
                for at in 0..4 {
                    sums[at] = ops.mul_add(weight, vectors[at], sums[at]);
                }
            }
            for (at, sum) in sums.into_iter().enumerate() {
                ops.store(sum, &mut out[at * lanes..]);
            }
        }
    }
}

/// Adds to each place's total the dot product of `spread` with `elements` from that place on.
struct Correlate<'a> {
    elements: &'a [f32],
    places: &'a [usize],
    spread: &'a [f32],
    totals: &'a mut [f64],
}

impl SimdOp for Correlate<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        const TERMS: usize = 32 * GROUP;
        let (ops, group) = (isa.f32(), 4 * isa.f32().len());
        for (number, spread) in self.spread.chunks(TERMS).enumerate() {
            for (total, &place) in self.totals.iter_mut().zip(self.places) {
                let (elements, mut sums) =
                    (&self.elements[number * TERMS + place..], [ops.zero(); 4]);
                for (a, b) in spread.chunks_exact(group).zip(elements.chunks_exact(group)) {
                    let (a, b) = (ops.load_many::<4>(a), ops.load_many::<4>(b));
                    for at in 0..4 {
                        sums[at] = ops.mul_add(a[at], b[at], sums[at]);
                    }
                }
                let sum = ops.add(ops.add(sums[0], sums[1]), ops.add(sums[2], sums[3]));
                *total += f64::from(ops.sum(sum));
            }
        }
    }
}
