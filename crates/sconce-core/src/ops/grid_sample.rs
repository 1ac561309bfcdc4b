//! Sampling images and volumes at given points.

use sconce_cpu::signal::{Beyond, GridSampling};

use crate::args::IntoTensor;
use crate::autodiff::{Backward, Replay};
use crate::domain::Domain;
use crate::error::{ensure, op};
use crate::structured::{self, Definition, HostCall, Kernel, Needs, Spec};
use crate::{Backend, DType, Result, Tensor};

/// How [`Tensor::grid_sample`] reads a point between samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GridSampleMode {
    /// Linear on each axis.
    #[default]
    Linear,
    /// The nearest sample, and of two the one at an even position.
    Nearest,
}

/// What [`Tensor::grid_sample`] reads outside its input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GridSamplePadding {
    /// Zeros.
    #[default]
    Zeros,
    /// The nearest sample of the border.
    Border,
    /// The input, mirrored at its borders.
    Reflect,
}

/// The options of [`Tensor::grid_sample`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GridSampleOptions {
    mode: GridSampleMode,
    padding: GridSamplePadding,
    align_corners: bool,
}

impl GridSampleOptions {
    /// The default is [`Linear`](GridSampleMode::Linear).
    #[must_use]
    pub fn mode(self, mode: GridSampleMode) -> Self {
        Self { mode, ..self }
    }

    /// The default is [`Zeros`](GridSamplePadding::Zeros).
    #[must_use]
    pub fn padding(self, padding: GridSamplePadding) -> Self {
        Self { padding, ..self }
    }

    /// Puts -1 and 1 at the centres of the first and last samples, in place of their outer edges.
    #[must_use]
    pub fn align_corners(self, align_corners: bool) -> Self {
        Self { align_corners, ..self }
    }
}

/// # Sampling at points
impl<B: Backend> Tensor<B> {
    /// Reads `[batch, channels, height, width]` at the points of `grid`, `[batch, rows, columns, 2]`, and
    /// gives `[batch, channels, rows, columns]`.
    ///
    /// A point is `(x, y)`, each from -1 to 1 across the image. One that is NaN reads 0. A volume has one
    /// more axis, and points of `(x, y, z)`.
    #[doc = example!(
        x = [[[[2.0, 4.0]]]], grid = [[[[0.0, 0.0]]]] => x.grid_sample(grid, Default::default())?.item::<f64>()?, 3.0
    )]
    pub fn grid_sample(self, grid: impl IntoTensor<B>, options: GridSampleOptions) -> Result<Self> {
        let grid = grid.into_tensor()?;
        op("grid_sample", || {
            let (dtype, ours, theirs) = (self.dtype, self.shape(), grid.shape());
            self.check_role("grid", &grid, dtype)?;
            Domain::Floats.check(dtype)?;
            let rank = ours.len();
            let fits = matches!(rank, 4 | 5)
                && theirs.len() == rank
                && [theirs[0], theirs[rank - 1]] == [ours[0], rank - 2];
            ensure!(
                fits,
                Shape,
                "needs [batch, channels, height, width] and [batch, rows, columns, 2], or volumes, got {ours:?} and {theirs:?}"
            );
            ensure!(!ours[2..].contains(&0), Shape, "there are no samples in {ours:?}");
            let shape = [&ours[..2], &theirs[1..rank - 1]].concat();
            let beyond = match options.padding {
                GridSamplePadding::Zeros => Beyond::Zeros,
                GridSamplePadding::Border => Beyond::Border,
                GridSamplePadding::Reflect => Beyond::Reflect,
            };
            let sampling = GridSampling {
                nearest: options.mode == GridSampleMode::Nearest,
                beyond,
                align_corners: options.align_corners,
            };
            structured::single(Sample(sampling), [self.widen()?, grid.widen()?.flatten(1, -2)?])?
                .reshape(shape)?
                .cast(dtype)
        })
    }
}

/// Its grid is `[batch, points, axes]`.
struct Sample(GridSampling);

impl Sample {
    fn composed<B: Backend>(&self, x: Tensor<B>, grid: Tensor<B>) -> Result<Tensor<B>> {
        let shape = [x.shape()[0], x.shape()[1], grid.shape()[1]];
        let coordinates = grid.unsqueeze(1)?.unbind(-1)?.into_iter().rev();
        let mut corners = vec![Corner::of_no_axes(&x)?];
        for (coordinate, &len) in coordinates.zip(&x.shape()[2..]) {
            let sides = self.neighbours(coordinate, len)?;
            let pairs = corners
                .iter()
                .flat_map(|corner| sides.iter().map(move |side| corner.then(side, len)));
            corners = pairs.collect::<Result<_>>()?;
        }
        let flat = x.flatten(2, -1)?;
        corners.into_iter().try_fold(
            Tensor::zeros(shape, flat.dtype, &flat.device())?,
            |sum, corner| {
                let values = flat.gather_unchecked(2, &corner.position.broadcast_to(&shape)?)?;
                sum + corner.is_inside.where_cond(values, 0)? * corner.weight
            },
        )
    }

    /// The samples that a coordinate from -1 to 1 is between.
    fn neighbours<B: Backend>(&self, coordinate: Tensor<B>, len: usize) -> Result<Vec<Corner<B>>> {
        let last = (len - 1) as f64;
        let (span, margin) = if self.0.align_corners { (last, 0.0) } else { (last + 1.0, 0.5) };
        let from_edge = ((coordinate + 1.0)? * (span / 2.0))?;
        let at = match self.0.beyond {
            Beyond::Zeros => (from_edge - margin)?,
            Beyond::Reflect if span > 0.0 => {
                let from_far_edge = (from_edge.abs()?.fmod(2.0 * span)? - span)?.abs()?;
                (span - margin - from_far_edge)?.clamp(0, last)?
            }
            Beyond::Border | Beyond::Reflect => (from_edge - margin)?.clamp(0, last)?,
        };
        let at = at.nan_to_num(-2, -2, -2)?;
        let side = |position: Tensor<B>, weight: Tensor<B>| {
            let is_inside = position.clone().ge(0)?.and(position.clone().le(last))?;
            let position = is_inside.clone().where_cond(position, 0)?.cast(DType::I64)?;
            Result::<_>::Ok(Corner { position, weight, is_inside })
        };
        if self.0.nearest {
            return Ok(vec![side(at.clone().detach().round()?, at.ones_like()?)?]);
        }
        let before = at.clone().detach().floor()?;
        let share = (at - &before)?;
        Ok(vec![side(before.clone(), (1.0 - &share)?)?, side((before + 1.0)?, share)?])
    }
}

/// For each point, one of the samples that it reads.
struct Corner<B: Backend> {
    position: Tensor<B>,
    weight: Tensor<B>,
    is_inside: Tensor<B>,
}

impl<B: Backend> Corner<B> {
    fn of_no_axes(x: &Tensor<B>) -> Result<Self> {
        let full = |value: u8, dtype| Tensor::full((), value, dtype, &x.device());
        Ok(Self {
            position: full(0, DType::I64)?,
            weight: full(1, x.dtype)?,
            is_inside: full(1, DType::Bool)?,
        })
    }

    /// The corner that is at `side` on one more axis, of `len` samples.
    fn then(&self, side: &Self, len: usize) -> Result<Self> {
        Ok(Self {
            position: ((&self.position * len)? + &side.position)?,
            weight: (&self.weight * &side.weight)?,
            is_inside: (&self.is_inside & &side.is_inside)?,
        })
    }
}

impl Kernel for Sample {
    fn name(&self) -> &'static str {
        "grid_sample"
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        inputs[0].ending_in(inputs[1].shape()[2], &inputs[1].shape()[1..2])
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (x, grid, [out]) = (call.input(0)?, call.input(1)?, call.outputs()?);
        self.0.apply(x, grid, out)
    }
}

impl<B: Backend> Definition<B> for Sample {
    fn needs(&self, _: usize) -> &'static [Needs] {
        &[Needs::Input(0), Needs::Input(1)]
    }

    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let (x, grid) = (backward.input(0)?, backward.input(1)?);
        backward.give(0, || {
            Replay::new(x.clone(), |x| self.composed(x, grid.clone()))?.backward(g.clone())
        })?;
        backward.give(1, || match self.0.nearest {
            true => grid.zeros_like(),
            false => Replay::new(grid, |grid| self.composed(x, grid))?.backward(g),
        })
    }

    fn compose(&self, inputs: &mut [Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        Ok(Some(vec![self.composed(inputs[0].take(), inputs[1].take())?]))
    }
}
