//! Lengths of vectors, and the distances and angles between them.

use sconce_cpu::neural;

use super::norm::checked_eps;
use crate::args::{Axes, AxisSet, Integer, IntoTensor, resolve_axes, resolve_axis};
use crate::autodiff::{Backward, Replay};
use crate::backend::ReduceOp;
use crate::domain::Domain;
use crate::error::{ensure, error, op};
use crate::layout::broadcast_shapes;
use crate::structured::{self, Definition, HostCall, Kernel, Needs, Spec, shortcut};
use crate::{Backend, DType, Result, Tensor};

/// # Vector norms and distances
impl<B: Backend> Tensor<B> {
    /// The `p`-norm over `axes`: `sum(|x|ᵖ)` to the power `1 / p`.
    ///
    /// A `p` of 0 counts the elements that are not zero, and an infinite one gives the greatest or least
    /// magnitude. Where the norm is 0, so is its gradient.
    #[doc = example!(x = [3.0, -4.0] => x.norm(2.0, ..)?.item::<f64>()?, 5.0)]
    #[doc(alias("vector_norm"))]
    pub fn norm(self, p: f64, axes: impl Axes) -> Result<Self> {
        op("norm", || {
            let (set, dtype) =
                (resolve_axes(&axes, self.rank())?.into_iter().collect(), self.dtype);
            self.wide_norm(p, set)?.cast(dtype)?.drop_axes(set)
        })
    }

    /// [`norm`](Self::norm), with each reduced axis kept at length 1.
    #[doc = example!(x = [[1.0, 2.0]] => x.norm_keepdim(1.0, 1)?.shape(), [1, 1])]
    pub fn norm_keepdim(self, p: f64, axes: impl Axes) -> Result<Self> {
        op("norm_keepdim", || {
            let (set, dtype) =
                (resolve_axes(&axes, self.rank())?.into_iter().collect(), self.dtype);
            self.wide_norm(p, set)?.cast(dtype)
        })
    }

    /// Divides each vector along `axis` by its `p`-norm, or by `eps` if that is greater.
    #[doc = example!(x = [3.0, 4.0] => x.normalize(2.0, 0, 1e-12)?.to_vec::<f64>()?, [0.6, 0.8])]
    pub fn normalize(self, p: f64, axis: impl Integer, eps: f64) -> Result<Self> {
        op("normalize", || {
            let (dtype, x) = (self.dtype, self.widen()?);
            let (along, eps) = (resolve_axis(axis, x.rank().max(1))?, checked_eps(eps)?);
            let has_rows =
                along + 1 == x.rank() && x.shape()[along] >= 16 && x.layout.is_contiguous();
            if p == 2.0 && has_rows && shortcut::suits_singles(&[&x]) {
                let len = x.shape()[along];
                let unit = shortcut::over("normalize", x, &[], &|call| {
                    neural::unit_rows(call.optional(0), len, eps, call.output()?.typed()?)
                });
                return unit?.cast(dtype);
            }
            let norm = x.clone().norm_keepdim(p, axis)?.clamp_min(eps)?;
            x.div(norm)?.cast(dtype)
        })
    }

    /// The cosine of the angle between each pair of vectors along `axis`. The two broadcast, and a length
    /// counts as at least `eps`.
    #[doc = example!(x = [2.0, 0.0], y = [-5.0, 0.0] => x.cosine_similarity(y, 0, 1e-8)?.item::<f64>()?, -1.0)]
    pub fn cosine_similarity(
        self,
        other: impl IntoTensor<B>,
        axis: impl Integer,
        eps: f64,
    ) -> Result<Self> {
        let other = other.into_tensor()?;
        op("cosine_similarity", || {
            self.check_same_kind(&other)?;
            let (dtype, shape) = (self.dtype, broadcast_shapes(self.shape(), other.shape())?);
            let unit = |x: Self| x.widen()?.broadcast_to(&shape)?.normalize(2.0, axis, eps);
            (unit(self)? * unit(other))?.sum(axis)?.cast(dtype)
        })
    }

    /// The `p`-norm of the difference between each row of `[.., m, width]` and each row of `other`,
    /// `[.., n, width]`, as `[.., m, n]`. The batch axes broadcast, and `p` is at least 0.
    #[doc = example!(x = [[0.0, 0.0]], y = [[3.0, 4.0], [1.0, 0.0]] => x.cdist(y, 2.0)?.to_vec::<f64>()?, [5.0, 1.0])]
    pub fn cdist(self, other: impl IntoTensor<B>, p: f64) -> Result<Self> {
        let other = other.into_tensor()?;
        op("cdist", || {
            let dtype = self.dtype;
            self.check_same_kind(&other)?;
            Domain::Floats.check(dtype)?;
            ensure!(p >= 0.0, InvalidArgument, "p must be at least 0, got {p}");
            let width = |x: &Self| x.shape().last_chunk().map(|&[_, width]| width);
            let Some(width) = width(&self).filter(|&ours| width(&other) == Some(ours)) else {
                let (ours, theirs) = (self.shape(), other.shape());
                return Err(error!(
                    Shape,
                    "needs [.., m, width] and [.., n, width], got {ours:?} and {theirs:?}"
                ));
            };
            let [a, b] =
                Self::broadcast_batches([self.widen()?, other.widen()?.transpose(-2, -1)?])?;
            if width == 0 { a.matmul(b) } else { structured::single(Distances(p), [a, b]) }?
                .cast(dtype)
        })
    }

    fn wide_norm(self, p: f64, axes: AxisSet) -> Result<Self> {
        Domain::Floats.check(self.dtype)?;
        ensure!(!p.is_nan(), InvalidArgument, "p is NaN");
        let (x, total) = (self.widen()?, |x: Self| x.reduce(ReduceOp::Sum, axes));
        match p {
            0.0 => total(x.clone().cast(DType::Bool)?.where_cond(1, x)?),
            1.0 => total(x.abs()?),
            2.0 => x.sum_of_squares(axes, false)?.flat_at_zero(Self::sqrt, 0.0),
            f64::INFINITY => x.abs()?.reduce(ReduceOp::Max, axes),
            f64::NEG_INFINITY => x.abs()?.reduce(ReduceOp::Min, axes),
            _ => {
                let power = |x: Self, p: f64| x.flat_at_zero(|x| x.pow(p), 0f64.powf(p));
                power(total(power(x.abs()?, p)?)?, p.recip())
            }
        }
    }
}

/// Its inputs are `[.., m, width]` and `[.., width, n]`, with the same batch axes.
struct Distances(f64);

impl Distances {
    /// Runs of the rows of `a` whose differences from `b` are held at once.
    fn bands<B: Backend>(a: Tensor<B>, b: &Tensor<B>) -> Result<Vec<Tensor<B>>> {
        const DIFFERENCES: usize = 1 << 22;
        let rows = a.shape()[a.rank() - 2];
        a.tensor_split(
            rows.saturating_mul(b.numel()).div_ceil(DIFFERENCES).clamp(1, rows.max(1)),
            -2,
        )
    }

    fn composed<B: Backend>(&self, a: Tensor<B>, b: Tensor<B>) -> Result<Tensor<B>> {
        (a.unsqueeze(-1)? - b.unsqueeze(-3))?.norm(self.0, -2)
    }
}

impl Kernel for Distances {
    fn name(&self) -> &'static str {
        "cdist"
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        let b = inputs[1].shape();
        inputs[0].ending_in(1, &b[b.len() - 1..])
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (a, b, [out]) = (call.input(0)?, call.input(1)?, call.outputs()?);
        sconce_cpu::product::distances(a, b, self.0, out)
    }
}

impl<B: Backend> Definition<B> for Distances {
    fn needs(&self, _: usize) -> &'static [Needs] {
        &[Needs::Input(0), Needs::Input(1)]
    }

    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let (a, b) = (backward.input(0)?, backward.input(1)?);
        let (bands, mut of_bands) = (Self::bands(a, &b)?, Vec::new());
        for (g, a) in g.tensor_split(bands.len(), -2)?.into_iter().zip(bands) {
            let differences = (a.unsqueeze(-1)? - b.clone().unsqueeze(-3))?;
            let each = Replay::new(differences, |x| x.norm(self.0, -2))?.backward(g)?;
            backward.give(1, || each.clone().sum(-3)?.neg())?;
            of_bands.push(each.sum(-1)?);
        }
        backward.give(0, || Tensor::cat(of_bands, -2))
    }

    fn compose(&self, inputs: &mut [Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        let (a, b) = (inputs[0].take(), inputs[1].take());
        let bands = Self::bands(a, &b)?.into_iter().map(|a| self.composed(a, b.clone()));
        Ok(Some(vec![Tensor::cat(bands, -2)?]))
    }
}
