//! Resampling the last two axes: each new sample is a weighted sum of consecutive old ones.
//!
//! A row is resampled across once, and kept while rows of the result need it. Where there are far fewer
//! of those, the rows are summed first, which runs on vectors.

use std::ops::Range;

use sconce_base::{DType, HostSliceMut, Result, with_capacity};

use crate::memory::element::{Numeric, Real, convert, match_real, zeros};
use crate::memory::runs::read_run;
use crate::memory::strided::{Source, Strided};
use crate::parallel;
use crate::simd::vectorized;

/// A sum of more terms than this is taken in `f64`.
const MOST_SINGLE_TERMS: usize = 32;

/// How one axis is resampled: a matrix whose rows are zero outside of one range.
#[derive(Clone, Debug)]
pub struct Taps {
    input: usize,
    /// For each new sample, the first old one that it reads, and where its weights are.
    windows: Vec<(usize, Range<usize>)>,
    weights: Vec<f64>,
}

impl Taps {
    /// Asks `window` for each of `output` samples. It pushes the weights, and gives the first of the
    /// `input` samples that they belong to.
    pub fn new(
        input: usize,
        output: usize,
        mut window: impl FnMut(usize, &mut Vec<f64>) -> usize,
    ) -> Result<Self> {
        let (mut windows, mut weights) =
            (with_capacity(output)?, with_capacity(input.max(output))?);
        for sample in 0..output {
            let before = weights.len();
            let first = window(sample, &mut weights);
            windows.push((first, before..weights.len()));
        }
        Ok(Self { input, windows, weights })
    }

    /// Leaves an axis of `len` samples as it is.
    pub fn identity(len: usize) -> Result<Self> {
        Self::new(len, len, |sample, weights| {
            weights.push(1.0);
            sample
        })
    }

    /// The number of new samples.
    pub fn output(&self) -> usize {
        self.windows.len()
    }

    /// For each new sample, the first old one that it reads, and its weights.
    pub fn windows(&self) -> impl Iterator<Item = (usize, &[f64])> {
        self.windows.iter().map(|(first, weights)| (*first, &self.weights[weights.clone()]))
    }

    /// The most weights that a new sample has.
    pub fn widest(&self) -> usize {
        self.windows().map(|(_, weights)| weights.len()).max().unwrap_or(0)
    }

    /// Sets `sums` to the new row `sample`, where each old sample is a `row`.
    #[inline(always)]
    fn weigh<'a, T: Numeric, A: Real>(
        &self,
        sample: usize,
        row: impl Fn(usize) -> &'a [T],
        sums: &mut [A],
    ) {
        let (first, factors) = &self.windows[sample];
        sums.fill(if factors.is_empty() { A::zero() } else { A::neg_zero() });
        for (y, &factor) in (*first..).zip(&self.weights[factors.clone()]) {
            let factor: A = convert(factor);
            sums.iter_mut().zip(row(y)).for_each(|(sum, &x)| *sum = *sum + factor * convert(x));
        }
    }

    /// The transposed matrix, which takes a gradient back.
    pub fn transposed(&self) -> Result<Self> {
        let mut readers = with_capacity(self.input)?;
        readers.resize(self.input, 0..0);
        for (sample, (first, weights)) in self.windows().enumerate() {
            for readers in &mut readers[first..][..weights.len()] {
                *readers = (if readers.end == 0 { sample } else { readers.start })..sample + 1;
            }
        }
        Self::new(self.output(), self.input, |old, weights| {
            weights.extend(self.windows[readers[old].clone()].iter().map(|(first, own)| {
                let at = old.checked_sub(*first);
                at.and_then(|at| self.weights[own.clone()].get(at)).copied().unwrap_or(0.0)
            }));
            readers[old].start
        })
    }
}

/// Fills `out` with each plane of `x`, resampled `down` and `across`.
pub fn resample(x: Source<'_>, [down, across]: [&Taps; 2], out: HostSliceMut<'_>) -> Result<()> {
    if out.dtype() == DType::F32 && down.widest().max(across.widest()) <= MOST_SINGLE_TERMS {
        return run::<f32, f32>(x.typed()?, down, across, out.typed()?);
    }
    match_real!(out.dtype(), T => run::<T, f64>(x.typed()?, down, across, out.typed()?))
}

/// `A` is the type of the sums.
fn run<T: Numeric, A: Real>(
    x: Strided<'_, T>,
    down: &Taps,
    across: &Taps,
    out: &mut [T],
) -> Result<()> {
    let (planes, plane) = x.axes.split_at(x.axes.shape.len() - 2);
    let (height, width, slots) = (down.output(), across.output(), down.widest().max(1));
    let mut weights = zeros::<A>(across.weights.len())?;
    weights.iter_mut().zip(&across.weights).for_each(|(to, &from)| *to = convert(from));
    let work =
        (across.weights.len() * down.input.div_ceil(height).min(slots) + width * slots).max(16);
    if down.input >= 2 * height && plane.strides[1] == 1 {
        return parallel::chunks(
            out,
            width,
            across.input * slots / 2 + work / slots,
            &|start, chunk| {
                let (mut sums, mut line) = (zeros::<A>(across.input)?, zeros::<A>(width)?);
                vectorized(
                    #[inline(always)]
                    || {
                        for (row, out) in (start / width..).zip(chunk.chunks_mut(width)) {
                            let rows = &x.elements[planes.element(row / height)..];
                            down.weigh(row % height, |y| &rows[y * plane.strides[0]..], &mut sums);
                            resample_line(&sums, &across.windows, &weights, &mut line);
                            out.iter_mut().zip(&line).for_each(|(out, &sum)| *out = convert(sum));
                        }
                    },
                );
                Ok(())
            },
        );
    }
    parallel::chunks(out, width, work, &|start, chunk| {
        let (mut gathered, mut sums) = (zeros::<T>(across.input)?, zeros::<A>(width)?);
        // Row `y` is kept in the slot `y % slots`, with its plane and its number.
        let (mut kept, mut labels) = (zeros::<A>(slots * width)?, vec![None; slots]);
        vectorized(
            #[inline(always)]
            || {
                for (row, out) in (start / width..).zip(chunk.chunks_mut(width)) {
                    let (number, (first, factors)) = (row / height, &down.windows[row % height]);
                    sums.fill(if factors.is_empty() { A::zero() } else { A::neg_zero() });
                    for (y, &factor) in (*first..).zip(&down.weights[factors.clone()]) {
                        let line = &mut kept[y % slots * width..][..width];
                        if labels[y % slots].replace((number, y)) != Some((number, y)) {
                            let mut elements =
                                &x.elements[planes.element(number) + y * plane.strides[0]..];
                            if plane.strides[1] != 1 {
                                read_run(elements, plane.strides[1], &mut gathered);
                                elements = &gathered;
                            }
                            resample_line(elements, &across.windows, &weights, line);
                        }
                        let factor: A = convert(factor);
                        sums.iter_mut().zip(line).for_each(|(sum, x)| *sum = *sum + factor * *x);
                    }
                    out.iter_mut().zip(&sums).for_each(|(out, &sum)| *out = convert(sum));
                }
            },
        );
        Ok(())
    })
}

#[inline(always)]
fn resample_line<T: Numeric, A: Real>(
    elements: &[T],
    windows: &[(usize, Range<usize>)],
    weights: &[A],
    line: &mut [A],
) {
    let term = |at: usize, weight: A| convert::<T, A>(elements[at]) * weight;
    for (out, (first, own)) in line.iter_mut().zip(windows) {
        *out = match weights[own.clone()] {
            [] => A::zero(),
            [a] => term(*first, a),
            [a, b] => term(*first, a) + term(first + 1, b),
            ref many => {
                (*first..).zip(many).fold(A::neg_zero(), |sum, (at, &it)| sum + term(at, it))
            }
        };
    }
}
