//! Solving triangular systems.

use crate::args::IntoTensor;
use crate::autodiff::Backward;
use crate::domain::Domain;
use crate::error::{ensure, error, op};
use crate::structured::{self, Definition, HostCall, Kernel, Needs, Spec};
use crate::{Backend, Result, Tensor};

/// # Triangular systems
impl<B: Backend> Tensor<B> {
    /// The `x` for which `self.matmul(x)` is `b`, `[.., n, k]`. Only the `upper` or the lower triangle of
    /// each square matrix is read, and the batch axes broadcast.
    ///
    /// A zero on the diagonal is an `InvalidArgument` error.
    #[doc = example!(
        x = [[2.0, 0.0], [1.0, 1.0]], b = [[4.0], [5.0]] => x.solve_triangular(b, false)?.to_vec::<f64>()?, [2.0, 3.0]
    )]
    pub fn solve_triangular(self, b: impl IntoTensor<B>, upper: bool) -> Result<Self> {
        let b = b.into_tensor()?;
        op("solve_triangular", || {
            let (dtype, ours, theirs) = (self.dtype, self.shape(), b.shape());
            self.check_same_kind(&b)?;
            Domain::Floats.check(dtype)?;
            let fits = matches!((ours, theirs), ([.., rows, columns], [.., n, _]) if rows == n && columns == n);
            ensure!(fits, Shape, "needs [.., n, n] and [.., n, k], got {ours:?} and {theirs:?}");
            let zeros: Vec<i64> = self.clone().diagonal(0, -2, -1)?.eq(0)?.nonzero()?.into_vec()?;
            if let Some((row, place)) = zeros.get(..ours.len() - 1).and_then(<[_]>::split_last) {
                return Err(error!(
                    InvalidArgument,
                    "the matrix at {place:?} of the batch is singular: row {row} has 0 on the diagonal"
                ));
            }
            let inputs = Self::broadcast_batches([self.widen()?, b.widen()?])?;
            Substitution { upper }.apply(inputs)?.cast(dtype)
        })
    }
}

struct Substitution {
    upper: bool,
}

/// Whether the system is large enough to repay the copies that faer's blocked kernel takes.
fn suits_faer(a: &[usize]) -> bool {
    cfg!(feature = "linalg") && a[a.len() - 1] >= 32
}

impl Substitution {
    fn apply<B: Backend>(self, [a, b]: [Tensor<B>; 2]) -> Result<Tensor<B>> {
        let inputs =
            if suits_faer(a.shape()) { [a.contiguous()?, b.contiguous()?] } else { [a, b] };
        structured::single(self, inputs)
    }
}

impl Kernel for Substitution {
    fn name(&self) -> &'static str {
        "solve_triangular"
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        Ok(inputs[1..].to_vec())
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (a, b, [out]) = (call.input(0)?, call.input(1)?, call.outputs()?);
        #[cfg(feature = "linalg")]
        if suits_faer(a.shape) {
            let routine = sconce_linalg::Routine::Substitute { upper: self.upper };
            return sconce_linalg::run(routine, a, Some(b), out);
        }
        sconce_cpu::product::solve_triangular(a, b, self.upper, out)
    }
}

impl<B: Backend> Definition<B> for Substitution {
    fn needs(&self, _: usize) -> &'static [Needs] {
        &[Needs::Input(0), Needs::Output(0)]
    }

    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let (a, x) = (backward.input(0)?, backward.output(0)?);
        let of_b = Self { upper: !self.upper }.apply([a.transpose(-2, -1)?, g])?;
        backward.give(0, || {
            let whole = of_b.clone().matmul(x.transpose(-2, -1))?.neg()?;
            if self.upper { whole.triu(0) } else { whole.tril(0) }
        })?;
        backward.give(1, || Ok(of_b))
    }
}
