//! Square systems, and the Cholesky and LU factors that solve them.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_unit_lower_triangular_in_place,
    solve_upper_triangular_in_place,
};
use faer::{Accum, Mat, MatMut, MatRef, Par};

use crate::blocks::{by_columns, column_major, copy};
use crate::{Fault, Real};

pub(crate) fn cholesky<T: Real>(a: MatRef<'_, T>, out: MatMut<'_, T>) -> Result<(), Fault> {
    let mut lower = column_major(a);
    let space = cholesky_in_place_scratch::<T>(a.nrows(), Par::Seq, Default::default());
    let mut space = MemBuffer::new(space);
    let stack = MemStack::new(&mut space);
    cholesky_in_place(lower.as_mut(), Default::default(), Par::Seq, stack, Default::default())
        .map_err(|_| Fault::Indefinite)?;
    (0..a.ncols()).for_each(|column| lower.col_as_slice_mut(column)[..column].fill(T::zero()));
    copy(lower.as_ref(), out);
    Ok(())
}

pub(crate) fn substitute<T: Real>(
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    upper: bool,
    out: MatMut<'_, T>,
) {
    let solve =
        if upper { solve_upper_triangular_in_place } else { solve_lower_triangular_in_place };
    in_blocks(out, &|first, mut x| {
        x.copy_from(b.subcols(first, x.ncols()));
        solve(a, x, Par::Seq);
    });
}

/// Has `body` fill each block of the columns of `out`, through a compact row-major copy.
fn in_blocks<T: Real>(out: MatMut<'_, T>, body: &(dyn Fn(usize, MatMut<'_, T>) + Sync)) {
    let size = out.nrows();
    by_columns(out, size, &|first, mut out| {
        let mut block = vec![T::zero(); size * out.ncols()];
        let mut block = MatMut::from_row_major_slice_mut(&mut block, size, out.ncols());
        body(first, block.as_mut());
        out.copy_from(block);
    });
}

/// An LU factorisation with row pivoting.
pub(crate) struct Lu<T> {
    /// `U`, and below it `L` without its diagonal of ones.
    factors: Mat<T>,
    /// Which row of the matrix each row of the factors came from.
    order: Vec<usize>,
    /// Whether that is an odd number of swaps.
    pub(crate) is_odd: bool,
}

impl<T: Real> Lu<T> {
    /// faer factors a panel of columns at a time, and the threads apply each panel to the other columns.
    pub(crate) fn new(a: MatRef<'_, T>) -> Self {
        const PANEL: usize = 64;
        let size = a.nrows();
        let mut lu = Self { factors: column_major(a), order: (0..size).collect(), is_odd: false };
        for first in (0..size).step_by(PANEL) {
            let (height, width) = (size - first, PANEL.min(size - first));
            let (done, rest) =
                lu.factors.as_mut().subrows_mut(first, height).split_at_col_mut(first);
            let (mut panel, right) = rest.split_at_col_mut(width);
            let (mut order, mut inverse) = (vec![0usize; height], vec![0; height]);
            let space =
                lu_in_place_scratch::<usize, T>(height, width, Par::Seq, Default::default());
            let mut space = MemBuffer::new(space);
            let (found, _) = lu_in_place(
                panel.as_mut(),
                &mut order,
                &mut inverse,
                Par::Seq,
                MemStack::new(&mut space),
                Default::default(),
            );
            lu.is_odd ^= found.transposition_count % 2 == 1;
            let swaps = swaps(order);
            swaps.iter().for_each(|&[a, b]| lu.order.swap(first + a, first + b));
            let reorder = |x: MatMut<'_, T>| {
                for mut column in x.col_iter_mut() {
                    for &[a, b] in &swaps {
                        (column[a], column[b]) = (column[b], column[a]);
                    }
                }
            };
            by_columns(done, 4, &|_, x| reorder(x));
            let (diagonal, below) = panel.as_ref().split_at_row(width);
            by_columns(right, width, &|_, mut x| {
                reorder(x.as_mut());
                let (mut top, bottom) = x.split_at_row_mut(width);
                solve_unit_lower_triangular_in_place(diagonal, top.as_mut(), Par::Seq);
                matmul(bottom, Accum::Add, below, top.as_ref(), -T::one(), Par::Seq);
            });
        }
        lu
    }

    pub(crate) fn pivots(&self) -> impl Iterator<Item = T> {
        self.factors.diagonal().column_vector().iter().copied()
    }

    /// Solves for `b`, or for the identity.
    pub(crate) fn solve(&self, b: Option<MatRef<'_, T>>, out: MatMut<'_, T>) {
        in_blocks(out, &|first, mut x| {
            let columns = first..first + x.ncols();
            for (mut row, &source) in x.as_mut().row_iter_mut().zip(&self.order) {
                match b {
                    Some(b) => row.copy_from(b.get(source, columns.clone())),
                    None if columns.contains(&source) => row[source - first] = T::one(),
                    None => {}
                }
            }
            solve_unit_lower_triangular_in_place(self.factors.as_ref(), x.as_mut(), Par::Seq);
            solve_upper_triangular_in_place(self.factors.as_ref(), x, Par::Seq);
        });
    }
}

/// The swaps that bring row `order[i]` to each place `i`.
fn swaps(mut order: Vec<usize>) -> Vec<[usize; 2]> {
    let mut swaps = Vec::new();
    for start in 0..order.len() {
        let mut place = start;
        while order[place] != start {
            let source = std::mem::replace(&mut order[place], place);
            swaps.push([place, source]);
            place = source;
        }
        order[place] = place;
    }
    swaps
}
