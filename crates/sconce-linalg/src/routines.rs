//! Each routine, for one matrix.

use faer::MatRef;

use crate::blocks::Results;
use crate::small::{self, SMALL};
use crate::{Fault, Real, Routine, orthogonal, spectral, systems};

/// `b` is the right side, for the routines that have one.
pub(crate) fn run<T: Real>(
    routine: Routine,
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    out: &mut [T],
) -> Result<(), Fault> {
    let ((m, n), out) = (a.shape(), &mut Results(out));
    match routine {
        Routine::Cholesky if n <= SMALL => small::cholesky(a, out.place(n, n))?,
        Routine::Cholesky => systems::cholesky(a, out.place(n, n))?,
        Routine::Substitute { upper } => systems::substitute(a, b, upper, out.place(n, b.ncols())),
        Routine::Solve | Routine::Inverse => {
            let (out, b) = (out.place(n, b.ncols()), Some(b).filter(|_| routine == Routine::Solve));
            if n <= SMALL {
                let lu = small::Lu::new(a);
                check_regular(lu.pivots())?;
                lu.solve(b, out);
            } else {
                let lu = systems::Lu::new(a);
                check_regular(lu.pivots())?;
                lu.solve(b, out);
            }
        }
        Routine::Determinant | Routine::LogDeterminant if n <= SMALL => {
            let lu = small::Lu::new(a);
            put_determinant(routine, lu.pivots(), lu.is_odd, out);
        }
        Routine::Determinant | Routine::LogDeterminant => {
            let lu = systems::Lu::new(a);
            put_determinant(routine, lu.pivots(), lu.is_odd, out);
        }
        Routine::Qr if m.max(n) <= SMALL => small::qr(a, out),
        Routine::Qr => orthogonal::qr(a, out),
        Routine::Svd => {
            let (u, values, v) = spectral::svd(a)?;
            out.put(u.as_ref());
            out.put_all(&values);
            out.put(v.transpose());
        }
        Routine::Eigen => {
            let (values, vectors) = spectral::eigen(a)?;
            out.put_all(&values);
            out.put(vectors.as_ref());
        }
        Routine::LeastSquares => orthogonal::least_squares(a, b, out.place(n, b.ncols()))?,
        Routine::PseudoInverse => spectral::pseudo_inverse(a, out.place(n, m))?,
    }
    Ok(())
}

fn check_regular<T: Real>(mut pivots: impl Iterator<Item = T>) -> Result<(), Fault> {
    if pivots.any(|pivot| pivot.wide() == 0.0) { Err(Fault::Singular) } else { Ok(()) }
}

fn put_determinant<T: Real>(
    routine: Routine,
    pivots: impl Iterator<Item = T>,
    is_odd: bool,
    out: &mut Results<'_, T>,
) {
    let is_log = routine == Routine::LogDeterminant;
    // The determinant is `product` times the exponential of `log`.
    let (mut log, mut product): (f64, f64) = (0.0, if is_odd { -1.0 } else { 1.0 });
    for pivot in pivots.map(T::wide) {
        if pivot == 0.0 {
            // The later pivots were divided by this one. A NaN before it stays.
            (log, product) = (0.0, if product.is_nan() { product } else { 0.0 });
            break;
        }
        if is_log && !(product * pivot).is_normal() {
            (log, product) = (log + product.abs().ln(), product.signum());
        }
        product *= pivot;
    }
    if is_log {
        let sign = if product == 0.0 { 0.0 } else { product.signum() };
        out.put_all(&[log + product.abs().ln(), sign]);
    } else {
        out.put_all(&[product]);
    }
}
