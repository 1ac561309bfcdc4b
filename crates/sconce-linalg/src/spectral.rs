//! Eigenvalues and singular values.

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::tridiag::tridiag_in_place;
use faer::linalg::evd::{self, ComputeEigenvectors, SelfAdjointEvdParams};
use faer::linalg::matmul::matmul;
use faer::linalg::svd::{self, ComputeSvdVectors::Thin, SvdParams};
use faer::{Accum, Auto, Mat, MatMut, MatRef, Par};

use crate::blocks::{by_columns, column_major};
use crate::orthogonal::{reflect, scales};
use crate::{Fault, Real};

/// A larger matrix is divided before it is iterated on. That is faster from here than from faer's default of 128.
const ITERATED: usize = 64;

/// The values in ascending order, and the vectors.
pub(crate) fn eigen<T: Real>(a: MatRef<'_, T>) -> Result<(Vec<f64>, Mat<T>), Fault> {
    let (size, mut lower) = (a.nrows(), column_major(a));
    (0..size).for_each(|column| lower.col_as_slice_mut(column)[..column].fill(T::zero()));
    let scale = rescale(&mut lower)?;
    let (mut values, mut vectors) = (Diag::zeros(size), Mat::zeros(size, size));
    let params = SelfAdjointEvdParams { recursion_threshold: ITERATED, ..Auto::<T>::auto() };
    let space =
        evd::self_adjoint_evd_scratch::<T>(size, ComputeEigenvectors::Yes, Par::Seq, params.into());
    let mut space = MemBuffer::new(space);
    let stack = MemStack::new(&mut space);
    // faer's three stages are called one by one, so that threads can share the last.
    let mut scales = scales(a);
    let mut scales = scales.subcols_mut(0, size - 1);
    tridiag_in_place(lower.as_mut(), scales.as_mut(), Par::Seq, stack, Default::default());
    let below = lower.submatrix(1, 0, size - 1, size - 1);
    evd::tridiagonal_self_adjoint_evd(
        lower.diagonal(),
        below.diagonal(),
        values.as_mut(),
        Some(vectors.as_mut()),
        Par::Seq,
        stack,
        params.into(),
    )
    .map_err(|_| Fault::NoConvergence)?;
    reflect(below, scales.as_ref(), vectors.subrows_mut(1, size - 1));
    fix_signs(&mut vectors, None);
    Ok((values.column_vector().iter().map(|it| it.wide() * scale).collect(), vectors))
}

type Factors<T> = (Mat<T>, Vec<f64>, Mat<T>);

/// `u`, the values in descending order, and `v`.
pub(crate) fn svd<T: Real>(a: MatRef<'_, T>) -> Result<Factors<T>, Fault> {
    let ((m, n), mut scaled) = (a.shape(), column_major(a));
    let (k, scale) = (m.min(n), rescale(&mut scaled)?);
    let (mut u, mut values, mut v) = (Mat::zeros(m, k), Diag::zeros(k), Mat::zeros(n, k));
    let params = SvdParams { recursion_threshold: ITERATED, ..Auto::<T>::auto() };
    let space = svd::svd_scratch::<T>(m, n, Thin, Thin, Par::Seq, params.into());
    svd::svd(
        scaled.as_ref(),
        values.as_mut(),
        Some(u.as_mut()),
        Some(v.as_mut()),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(space)),
        params.into(),
    )
    .map_err(|_| Fault::NoConvergence)?;
    fix_signs(&mut u, Some(&mut v));
    Ok((u, values.column_vector().iter().map(|it| it.wide() * scale).collect(), v))
}

pub(crate) fn pseudo_inverse<T: Real>(a: MatRef<'_, T>, out: MatMut<'_, T>) -> Result<(), Fault> {
    let (u, values, mut v) = svd(a)?;
    for (column, &value) in values.iter().enumerate() {
        let factor = if value > values[0] * tolerance(a) { value.recip() } else { 0.0 };
        v.col_as_slice_mut(column).iter_mut().for_each(|it| *it = T::rounded(it.wide() * factor));
    }
    product(v.as_ref(), u.transpose(), out);
    Ok(())
}

/// A singular value counts as 0 up to this share of the largest, as in PyTorch.
pub(crate) fn tolerance<T: Real>(a: MatRef<'_, T>) -> f64 {
    T::epsilon().wide() * a.nrows().max(a.ncols()) as f64
}

pub(crate) fn product<T: Real>(a: MatRef<'_, T>, b: MatRef<'_, T>, out: MatMut<'_, T>) {
    by_columns(out, a.ncols(), &|first, out| {
        let b = b.subcols(first, out.ncols());
        matmul(out, Accum::Replace, a, b, T::one(), Par::Seq);
    });
}

/// Divides `a` by the power of two that brings its largest element near 1, and gives that power. An iteration
/// on it then neither overflows nor underflows.
fn rescale<T: Real>(a: &mut Mat<T>) -> Result<f64, Fault> {
    if !a.is_all_finite() {
        return Err(Fault::NotFinite);
    }
    let largest = a.norm_max().max(T::min_positive_value());
    let exponent = largest.wide().log2().floor().min(T::max_value().wide().log2().ceil() - 1.0);
    let divisor = T::rounded(exponent.exp2());
    (0..a.ncols()).for_each(|at| a.col_as_slice_mut(at).iter_mut().for_each(|it| *it /= divisor));
    Ok(divisor.wide())
}

/// Makes the first largest element of each column of `u` positive, and negates the same column of `v` with it.
fn fix_signs<T: Real>(u: &mut Mat<T>, mut v: Option<&mut Mat<T>>) {
    let larger = |most: T, &it: &T| if it.abs() > most.abs() { it } else { most };
    for column in 0..u.ncols() {
        if u.col_as_slice(column).iter().fold(T::zero(), larger) < T::zero() {
            for matrix in [Some(&mut *u), v.as_deref_mut()].into_iter().flatten() {
                matrix.col_as_slice_mut(column).iter_mut().for_each(|it| *it = -*it);
            }
        }
    }
}
