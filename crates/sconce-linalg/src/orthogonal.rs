//! QR factors, and least squares by them.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch,
    apply_block_householder_sequence_on_the_left_in_place_with_conj,
};
use faer::linalg::qr::{col_pivoting, no_pivoting};
use faer::{Conj, Mat, MatMut, MatRef, Par};

use crate::blocks::{Results, by_columns, column_major, copy};
use crate::spectral::{product, pseudo_inverse, tolerance};
use crate::{Fault, Real};

pub(crate) fn qr<T: Real>(a: MatRef<'_, T>, out: &mut Results<'_, T>) {
    let ((m, n), mut factors, mut scales) = (a.shape(), column_major(a), scales(a));
    let (block, k) = scales.shape();
    let space =
        no_pivoting::factor::qr_in_place_scratch::<T>(m, n, block, Par::Seq, Default::default());
    no_pivoting::factor::qr_in_place(
        factors.as_mut(),
        scales.as_mut(),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(space)),
        Default::default(),
    );
    let mut q = Mat::identity(m, k);
    reflect(factors.subcols(0, k), scales.as_ref(), q.as_mut());
    out.put(q.as_ref());
    (0..k).for_each(|column| factors.col_as_slice_mut(column)[column + 1..k].fill(T::zero()));
    out.put(factors.subrows(0, k));
}

/// Multiplies `x` by the Householder reflections that a factorisation left in `factors` and `scales`.
pub(crate) fn reflect<T: Real>(factors: MatRef<'_, T>, scales: MatRef<'_, T>, x: MatMut<'_, T>) {
    by_columns(x, factors.ncols(), &|_, x| {
        let space = apply_block_householder_sequence_on_the_left_in_place_scratch::<T>(
            x.nrows(),
            scales.nrows(),
            x.ncols(),
        );
        apply_block_householder_sequence_on_the_left_in_place_with_conj(
            factors,
            scales,
            Conj::No,
            x,
            Par::Seq,
            MemStack::new(&mut MemBuffer::new(space)),
        );
    });
}

/// By a QR factorisation, if its pivots show that the columns are well apart.
pub(crate) fn least_squares<T: Real>(
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    out: MatMut<'_, T>,
) -> Result<(), Fault> {
    let (m, n) = a.shape();
    if m >= n && a.is_all_finite() {
        let (mut factors, mut scales) = (column_major(a), scales(a));
        let (block, mut order, mut inverse) = (scales.nrows(), vec![0usize; n], vec![0; n]);
        let space = col_pivoting::factor::qr_in_place_scratch::<usize, T>(
            m,
            n,
            block,
            Par::Seq,
            Default::default(),
        );
        let (_, order) = col_pivoting::factor::qr_in_place(
            factors.as_mut(),
            scales.as_mut(),
            &mut order,
            &mut inverse,
            Par::Seq,
            MemStack::new(&mut MemBuffer::new(space)),
            Default::default(),
        );
        let [first, last] = [0, n - 1].map(|at| factors[(at, at)].wide().abs());
        if last > first * tolerance(a) * 4.0 {
            let mut x = column_major(b);
            by_columns(x.as_mut(), n, &|_, x| {
                let space = col_pivoting::solve::solve_lstsq_in_place_scratch::<usize, T>(
                    m,
                    n,
                    block,
                    x.ncols(),
                    Par::Seq,
                );
                col_pivoting::solve::solve_lstsq_in_place(
                    factors.as_ref(),
                    scales.as_ref(),
                    factors.subrows(0, n),
                    order,
                    x,
                    Par::Seq,
                    MemStack::new(&mut MemBuffer::new(space)),
                );
            });
            copy(x.subrows(0, n), out);
            return Ok(());
        }
    }
    let mut inverse = Mat::zeros(n, m);
    pseudo_inverse(a, inverse.as_mut())?;
    product(inverse.as_ref(), b, out);
    Ok(())
}

/// Room for the factors of each block of reflections.
pub(crate) fn scales<T: Real>(a: MatRef<'_, T>) -> Mat<T> {
    let (m, n) = a.shape();
    Mat::zeros(no_pivoting::factor::recommended_block_size::<T>(m, n), m.min(n))
}
