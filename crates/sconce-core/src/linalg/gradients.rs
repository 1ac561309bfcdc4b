//! The gradients of the factorisations, as PyTorch defines them.

use sconce_linalg::Routine;

use super::Factorization;
use crate::autodiff::Backward;
use crate::structured::{Definition, Needs};
use crate::{Backend, DType, Result, Tensor};

impl<B: Backend> Definition<B> for Factorization {
    fn needs(&self, _: usize) -> &'static [Needs] {
        match self.routine {
            Routine::Cholesky | Routine::Inverse | Routine::Qr | Routine::Svd | Routine::Eigen => {
                &[Needs::Output(0)]
            }
            Routine::LeastSquares => &[Needs::Input(0), Needs::Input(1), Needs::Output(0)],
            _ => &[Needs::Input(0), Needs::Output(0)],
        }
    }

    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let y = backward.output(0)?;
        let only = |packed| self.parts(packed).map(|[only]| only);
        let of_a = match self.routine {
            Routine::Cholesky => of_cholesky(only(y)?, only(g)?),
            Routine::Inverse => {
                let turned = t(&only(y)?)?;
                turned.clone().matmul(only(g)?.neg())?.matmul(turned)
            }
            Routine::Determinant => cofactors(backward.input(0)?, only(y)?)? * g.unsqueeze(-1),
            Routine::LogDeterminant => {
                t(&backward.input(0)?.inv()?)? * g.narrow(-1, 0, 1)?.unsqueeze(-1)
            }
            Routine::Qr => of_qr(self.parts(y)?, self.parts(g)?),
            Routine::Svd => of_svd(self.parts(y)?, self.parts(g)?),
            Routine::Eigen => of_eigh(self.parts(y)?, self.parts(g)?),
            Routine::PseudoInverse => of_pinv(backward.input(0)?, only(y)?, only(g)?),
            Routine::Solve | Routine::Substitute { .. } => {
                let of_b = only(self.apply(vec![t(&backward.input(0)?)?, only(g)?])?)?;
                backward.give(0, || of_b.clone().neg()?.matmul(t(&only(y)?)))?;
                return backward.give(1, || Ok(of_b));
            }
            Routine::LeastSquares => {
                let (a, b, g) = (backward.input(0)?, backward.input(1)?, only(g)?);
                let inverse = a.clone().pinv()?;
                backward.give(1, || t(&inverse)?.matmul(&g))?;
                return backward.give(0, || of_pinv(a, inverse, g.matmul(t(&b))?));
            }
        };
        backward.give(0, || of_a)
    }
}

fn t<B: Backend>(x: &Tensor<B>) -> Result<Tensor<B>> {
    x.clone().transpose(-2, -1)
}

/// `x / divisor`, but 0 where the divisor is. Where values repeat, only a loss that ignores the choice of their
/// vectors has a gradient, and this term of it is 0.
fn over<B: Backend>(x: Tensor<B>, divisor: Tensor<B>) -> Result<Tensor<B>> {
    let is_zero = divisor.clone().eq(0)?;
    (x / divisor.masked_fill(&is_zero, 1))?.masked_fill(is_zero, 0)
}

/// `values[j] - values[i]` at `[i, j]`.
fn gaps<B: Backend>(values: &Tensor<B>) -> Result<Tensor<B>> {
    values.clone().unsqueeze(-2)? - values.clone().unsqueeze(-1)
}

fn skew<B: Backend>(x: Tensor<B>) -> Result<Tensor<B>> {
    &x - t(&x)
}

/// The symmetric matrix that has the lower triangle of `x`.
fn mirrored<B: Backend>(x: Tensor<B>) -> Result<Tensor<B>> {
    t(&x.clone().tril(-1)?)? + x.tril(0)
}

/// `x · upper⁻ᵀ`
fn divided<B: Backend>(x: Tensor<B>, upper: &Tensor<B>) -> Result<Tensor<B>> {
    t(&upper.clone().solve_triangular(t(&x), true)?)
}

fn of_cholesky<B: Backend>(l: Tensor<B>, g: Tensor<B>) -> Result<Tensor<B>> {
    let upper = t(&l)?;
    let inner = (mirrored(upper.clone().matmul(g)?)? * 0.5)?;
    divided(upper.clone().solve_triangular(inner, true)?, &upper)
}

/// The determinant times the inverse's transpose. Without an inverse, each singular value's place gets the
/// product of the others.
fn cofactors<B: Backend>(a: Tensor<B>, determinant: Tensor<B>) -> Result<Tensor<B>> {
    if !determinant.clone().eq(0)?.any(..)?.item::<bool>()? {
        return t(&a.inv()?)? * determinant.unsqueeze(-1)?.unsqueeze(-1);
    }
    let (u, values, vh) = a.svd()?;
    let own = Tensor::eye(values.shape()[values.rank() - 1], DType::Bool, &u.device())?;
    let others = own.where_cond(1, values.unsqueeze(-2))?.prod(-1)?;
    let sign = u.clone().detach().matmul(vh.clone().detach())?.det()?.sign()?.unsqueeze(-1)?;
    (u * (others * sign)?.unsqueeze(-2))?.matmul(vh)
}

fn of_qr<B: Backend>([q, r]: [Tensor<B>; 2], [of_q, of_r]: [Tensor<B>; 2]) -> Result<Tensor<B>> {
    // A wide matrix is a square one, and further columns that `qᵀ` is applied to.
    let [k, n] = [r.rank() - 2, r.rank() - 1].map(|axis| r.shape()[axis]);
    let (further, of_further) =
        (r.clone().narrow(-1, k, n - k)?, of_r.clone().narrow(-1, k, n - k)?);
    let (r, of_r) = (r.narrow(-1, 0, k)?, of_r.narrow(-1, 0, k)?);
    let of_q =
        if n > k { (q.clone().matmul(further)?.matmul(t(&of_further))? + of_q)? } else { of_q };
    let inner = mirrored((r.clone().matmul(t(&of_r))? - t(&of_q)?.matmul(&q))?)?;
    Tensor::cat([divided((q.clone().matmul(inner)? + of_q)?, &r), q.matmul(of_further)], -1)
}

fn of_svd<B: Backend>(
    [u, s, vh]: [Tensor<B>; 3],
    [of_u, of_s, of_vh]: [Tensor<B>; 3],
) -> Result<Tensor<B>> {
    let (across, down) = (s.clone().unsqueeze(-2)?, s.clone().unsqueeze(-1)?);
    let (within_u, within_v) = (t(&u)?.matmul(&of_u)?, of_vh.clone().matmul(t(&vh))?);
    let turns = ((skew(within_u.clone())? * &across)? - skew(within_v.clone())? * &down)?;
    let core = (over(over(turns, gaps(&s)?)?, (&across + &down)?)? + of_s.diag_embed())?;
    let (mut left, k) = (u.clone().matmul(core)?, s.shape()[s.rank() - 1]);
    // What moves a factor out of its own span.
    if u.shape()[u.rank() - 2] > k {
        left = (over((of_u - u.clone().matmul(within_u))?, across)? + left)?;
    }
    let gradient = left.matmul(&vh)?;
    if vh.shape()[vh.rank() - 1] > k {
        return u.matmul(over((of_vh - within_v.matmul(vh))?, down))? + gradient;
    }
    Ok(gradient)
}

fn of_eigh<B: Backend>(
    [values, v]: [Tensor<B>; 2],
    [of_values, of_v]: [Tensor<B>; 2],
) -> Result<Tensor<B>> {
    let turns = over((skew(t(&v)?.matmul(of_v)?)? * 0.5)?, gaps(&values)?)?;
    v.clone().matmul(turns + of_values.diag_embed())?.matmul(t(&v))
}

/// At a constant rank.
fn of_pinv<B: Backend>(a: Tensor<B>, inverse: Tensor<B>, g: Tensor<B>) -> Result<Tensor<B>> {
    let turned = t(&inverse)?;
    let (left, right) = (
        t(&g)?.matmul(inverse.clone().matmul(&turned))?,
        turned.clone().matmul(inverse.clone().matmul(t(&g)))?,
    );
    let left = (&left - a.clone().matmul(inverse.clone().matmul(&left)))?;
    let right = (&right - right.clone().matmul(inverse.matmul(a)))?;
    (left + right)? - turned.clone().matmul(g.matmul(turned))
}
