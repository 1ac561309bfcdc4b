//! Resizing signals, images and volumes.

use sconce_cpu::signal::Taps;

use super::create::generate;
use crate::args::{Shape, resolve_counts};
use crate::domain::Domain;
use crate::error::{ensure, op};
use crate::layout::{Dims, check_shape};
use crate::{Backend, DType, Result, Tensor};

/// How [`Tensor::interpolate`] finds a new sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum InterpolateMode {
    /// The old sample in which the new one starts. This is PyTorch's and OpenCV's `nearest`.
    #[default]
    Nearest,
    /// The old sample in which the new one has its centre, as in Pillow.
    NearestExact,
    /// Linear on each axis: PyTorch's `linear`, `bilinear` and `trilinear`.
    Linear,
    /// Cubic on each axis: PyTorch's `bicubic`.
    Cubic,
    /// The mean of the old samples that the new one touches.
    Area,
}

/// The options of [`Tensor::interpolate`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct InterpolateOptions {
    mode: InterpolateMode,
    align_corners: bool,
    antialias: bool,
    /// The first three, and how many were given.
    scales: ([f64; 3], usize),
}

impl InterpolateOptions {
    /// The default is [`Nearest`](InterpolateMode::Nearest).
    #[must_use]
    pub fn mode(self, mode: InterpolateMode) -> Self {
        Self { mode, ..self }
    }

    /// Lines up the centres of the first and last samples, in place of their outer edges. Only the linear
    /// and cubic modes take it.
    #[must_use]
    pub fn align_corners(self, align_corners: bool) -> Self {
        Self { align_corners, ..self }
    }

    /// Widens the filter on an axis that shrinks, as Pillow does. Only the linear and cubic modes take it.
    #[must_use]
    pub fn antialias(self, antialias: bool) -> Self {
        Self { antialias, ..self }
    }

    /// How much each axis is stretched, in place of its new length over its old one: PyTorch's
    /// `scale_factor`. If the sizes are `()`, they are the old lengths times these, rounded down.
    #[must_use]
    pub fn scales(self, scales: impl AsRef<[f64]>) -> Self {
        let scales = scales.as_ref();
        Self {
            scales: (
                std::array::from_fn(|axis| scales.get(axis).copied().unwrap_or(1.0)),
                scales.len(),
            ),
            ..self
        }
    }

    /// Checks everything, and describes each axis.
    fn stretches(self, shape: &[usize], mut sizes: Dims) -> Result<Vec<Stretch>> {
        let (Self { mode, scales: (scales, count), .. }, old) =
            (self, shape.get(2..).unwrap_or_default());
        let blends = matches!(mode, InterpolateMode::Linear | InterpolateMode::Cubic);
        ensure!(
            blends || !(self.align_corners || self.antialias),
            InvalidArgument,
            "the mode {mode:?} takes neither align_corners nor antialias"
        );
        let valid = scales[..count.min(3)].iter().all(|scale| scale.is_finite() && *scale > 0.0);
        ensure!(
            valid,
            InvalidArgument,
            "scales must be finite and above 0, got {:?}",
            &scales[..count.min(3)]
        );
        ensure!(
            count == 0 || count == old.len(),
            Shape,
            "{count} scales do not go with [batch, channels, ..] of {shape:?}"
        );
        if sizes.is_empty() {
            sizes.extend(
                old.iter()
                    .zip(scales)
                    .take(count)
                    .map(|(&len, scale)| (len as f64 * scale) as usize),
            );
        }
        let fits = (1..=3).contains(&old.len()) && sizes.len() == old.len();
        ensure!(
            fits,
            Shape,
            "needs [batch, channels, ..] and a size for each of 1 to 3 more axes, got {shape:?} and {sizes:?}"
        );
        ensure!(
            !old.contains(&0) && !sizes.contains(&0),
            Shape,
            "cannot resize {old:?} to {sizes:?}"
        );
        check_shape(&[&shape[..2], &sizes].concat())?;
        let stretch = |axis: usize| Stretch {
            input: old[axis],
            output: sizes[axis],
            scale: (count > 0).then_some(scales[axis]),
            options: self,
        };
        Ok((0..old.len()).map(stretch).collect())
    }
}

/// # Resizing
impl<B: Backend> Tensor<B> {
    /// Resizes the one to three axes after `[batch, channels]` to `sizes`. The nearest modes take any
    /// dtype, and the others floats.
    ///
    /// ```
    /// # use sconce::{InterpolateMode, InterpolateOptions, NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::from_array([[[0.0, 4.0]]], &Device::default())?;
    /// let linear = InterpolateOptions::default().mode(InterpolateMode::Linear);
    /// assert_eq!(x.clone().interpolate([4], linear)?.to_vec::<f64>()?, [0.0, 1.0, 3.0, 4.0]);
    /// let doubled = x.interpolate((), InterpolateOptions::default().scales([2.0]))?;
    /// assert_eq!(doubled.to_vec::<f64>()?, [0.0, 0.0, 4.0, 4.0]);
    /// # Result::<()>::Ok(())
    /// ```
    #[doc(alias("upsample", "resize"))]
    pub fn interpolate(self, sizes: impl Shape, options: InterpolateOptions) -> Result<Self> {
        op("interpolate", || {
            let stretches = options.stretches(self.shape(), resolve_counts(&sizes.lengths())?)?;
            match options.mode {
                InterpolateMode::Area => {
                    self.adaptive_avg_pool(Vec::from_iter(stretches.iter().map(|it| it.output)))
                }
                InterpolateMode::Nearest | InterpolateMode::NearestExact
                    if !self.dtype.is_float() =>
                {
                    (2..self.rank()).zip(stretches).rev().try_fold(self, |x, (axis, stretch)| {
                        let positions =
                            generate(stretch.output, DType::I64, |sample| stretch.nearest(sample))?;
                        x.index_select_unchecked(axis, Self::vector(positions, &x.device())?)
                    })
                }
                _ => {
                    Domain::Floats.check(self.dtype)?;
                    self.resampled(
                        "interpolate",
                        stretches.iter().map(Stretch::taps).collect::<Result<_>>()?,
                    )
                }
            }
        })
    }
}

/// How one axis is resized.
struct Stretch {
    input: usize,
    output: usize,
    scale: Option<f64>,
    options: InterpolateOptions,
}

impl Stretch {
    fn taps(&self) -> Result<Taps> {
        let InterpolateOptions { mode, antialias, .. } = self.options;
        if mode == InterpolateMode::Linear && !antialias && self.input == self.output {
            return Taps::identity(self.input);
        }
        Taps::new(self.input, self.output, |sample, weights| match mode {
            InterpolateMode::Linear if antialias => self.widened(sample, 1.0, triangle, weights),
            InterpolateMode::Linear => self.blended(sample, 1, triangle, weights),
            InterpolateMode::Cubic if antialias => {
                self.widened(sample, 2.0, |x| cubic(x, -0.5), weights)
            }
            InterpolateMode::Cubic => self.blended(sample, 2, |x| cubic(x, -0.75), weights),
            _ => {
                weights.push(1.0);
                self.nearest(sample)
            }
        })
    }

    /// How many old samples apart the new ones are.
    fn step(&self) -> f64 {
        match (self.options.align_corners, self.scale) {
            (true, _) if self.output == 1 => 0.0,
            (true, _) => (self.input - 1) as f64 / (self.output - 1) as f64,
            (false, Some(scale)) => scale.recip(),
            (false, None) => self.input as f64 / self.output as f64,
        }
    }

    /// It rounds in `f32` as PyTorch does, which decides the samples that are on an edge.
    fn nearest(&self, sample: usize) -> usize {
        let offset = if self.options.mode == InterpolateMode::NearestExact { 0.5 } else { 0.0 };
        let at = match self.input.max(self.output) < 1 << f32::MANTISSA_DIGITS {
            true => f64::from((sample as f32 + offset) * self.step() as f32),
            false => (sample as f64 + f64::from(offset)) * self.step(),
        };
        (at as usize).min(self.input - 1)
    }

    /// A filter of `reach` samples on each side. Those beyond an end stand for the one at that end.
    fn blended(
        &self,
        sample: usize,
        reach: isize,
        filter: impl Fn(f64) -> f64,
        weights: &mut Vec<f64>,
    ) -> usize {
        let offset = if self.options.align_corners { 0.0 } else { 0.5 };
        let at = (self.step() * (sample as f64 + offset) - offset).min(self.input as f64);
        let before = at.floor().min((self.input - 1) as f64);
        let clamped =
            |tap: isize| (before as isize + tap).clamp(0, self.input as isize - 1) as usize;
        let (first, start) = (clamped(1 - reach), weights.len());
        weights.resize(start + clamped(reach) + 1 - first, 0.0);
        (1 - reach..=reach).for_each(|tap| {
            weights[start + clamped(tap) - first] += filter(at - before - tap as f64)
        });
        first
    }

    /// A filter that is as wide as the step, with the weights that are inside scaled to a sum of 1.
    fn widened(
        &self,
        sample: usize,
        reach: f64,
        filter: impl Fn(f64) -> f64,
        weights: &mut Vec<f64>,
    ) -> usize {
        let (centre, width, start) =
            (self.step() * (sample as f64 + 0.5), self.step().max(1.0), weights.len());
        let [first, end] =
            [-reach, reach].map(|reach| ((centre + reach * width + 0.5) as usize).min(self.input));
        weights.extend((first..end).map(|at| filter((at as f64 + 0.5 - centre) / width)));
        let total: f64 = weights[start..].iter().sum();
        weights[start..].iter_mut().filter(|_| total != 0.0).for_each(|weight| *weight /= total);
        first
    }
}

fn triangle(x: f64) -> f64 {
    (1.0 - x.abs()).max(0.0)
}

/// Keys's kernel, whose slope at 1 is `a`.
fn cubic(x: f64, a: f64) -> f64 {
    match x.abs() {
        x @ ..1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
        x @ ..2.0 => a * (x - 1.0) * (x - 2.0) * (x - 2.0),
        _ => 0.0,
    }
}
