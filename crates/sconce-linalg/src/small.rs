//! Factorisations of small matrices, on the stack. faer takes longer to set one up than these take in all.

use faer::{MatMut, MatRef};

use crate::blocks::Results;
use crate::{Fault, Real};

/// The most rows of a small matrix.
pub(crate) const SMALL: usize = 8;

pub(crate) fn cholesky<T: Real>(a: MatRef<'_, T>, mut out: MatMut<'_, T>) -> Result<(), Fault> {
    let (size, mut lower) = (a.nrows(), [[T::zero(); SMALL]; SMALL]);
    for row in 0..size {
        for column in 0..=row {
            let terms = lower[row][..column].iter().zip(&lower[column]);
            let rest = terms.fold(a[(row, column)], |rest, (&x, &y)| rest - x * y);
            lower[row][column] = match column < row {
                true => rest / lower[column][column],
                false if rest > T::zero() && rest.is_finite() => rest.sqrt(),
                false => return Err(Fault::Indefinite),
            };
        }
        (0..size).for_each(|column| out[(row, column)] = lower[row][column]);
    }
    Ok(())
}

/// By Householder's reflections, which give the signs that they give in LAPACK and faer.
pub(crate) fn qr<T: Real>(a: MatRef<'_, T>, out: &mut Results<'_, T>) {
    let ((m, n), mut columns) = (a.shape(), [[0.0; SMALL]; SMALL]);
    (0..n).for_each(|column| (0..m).for_each(|row| columns[column][row] = a[(row, column)].wide()));
    let (k, mut rows_of_q) = (m.min(n), [[0.0; SMALL]; SMALL]);
    (0..m).for_each(|at| rows_of_q[at][at] = 1.0);
    let dot = |x: &[f64; SMALL], y: &[f64; SMALL]| (0..m).map(|at| x[at] * y[at]).sum::<f64>();
    for step in 0..k {
        if columns[step][step + 1..m].iter().all(|&it| it == 0.0) {
            continue;
        }
        // The reflection's normal, which is scaled so that its squares neither overflow nor vanish.
        let mut normal = columns[step];
        normal[..step].fill(0.0);
        let largest = normal.iter().fold(0.0, |most, it| it.abs().max(most));
        normal.iter_mut().for_each(|it| *it /= largest);
        let length = dot(&normal, &normal).sqrt().copysign(normal[step]);
        normal[step] += length;
        let factor = (length * normal[step]).recip();
        for x in columns[step + 1..n].iter_mut().chain(&mut rows_of_q[..m]) {
            let share = dot(x, &normal) * factor;
            (step..m).for_each(|at| x[at] -= share * normal[at]);
        }
        columns[step][step..].fill(0.0);
        columns[step][step] = -length * largest;
    }
    let (mut q, mut r) = (out.place(m, k), out.place(k, n));
    for at in 0..k {
        (0..m).for_each(|row| q[(row, at)] = T::rounded(rows_of_q[row][at]));
        (0..n).for_each(|column| r[(at, column)] = T::rounded(columns[column][at]));
    }
}

/// As [`systems::Lu`](crate::systems::Lu).
pub(crate) struct Lu<T> {
    size: usize,
    factors: [[T; SMALL]; SMALL],
    order: [usize; SMALL],
    pub(crate) is_odd: bool,
}

impl<T: Real> Lu<T> {
    pub(crate) fn new(a: MatRef<'_, T>) -> Self {
        let (size, mut factors) = (a.nrows(), [[T::zero(); SMALL]; SMALL]);
        let (mut order, mut is_odd) = (std::array::from_fn(|row| row), false);
        for (row, values) in factors[..size].iter_mut().enumerate() {
            (0..size).for_each(|column| values[column] = a[(row, column)]);
        }
        for step in 0..size {
            let magnitude = |row: usize| factors[row][step].abs();
            let larger = |best, row| if magnitude(row) > magnitude(best) { row } else { best };
            let best = (step + 1..size).fold(step, larger);
            factors.swap(step, best);
            order.swap(step, best);
            is_odd ^= best != step;
            let pivots = factors[step];
            for row in &mut factors[step + 1..size] {
                let factor = row[step] / pivots[step];
                row[step] = factor;
                (step + 1..size).for_each(|column| row[column] -= factor * pivots[column]);
            }
        }
        Self { size, factors, order, is_odd }
    }

    pub(crate) fn pivots(&self) -> impl Iterator<Item = T> {
        (0..self.size).map(|at| self.factors[at][at])
    }

    /// Solves for `b`, or for the identity.
    pub(crate) fn solve(&self, b: Option<MatRef<'_, T>>, mut out: MatMut<'_, T>) {
        let Self { size, ref factors, order, .. } = *self;
        for column in 0..out.ncols() {
            let mut x = [T::zero(); SMALL];
            for row in 0..size {
                let unit = if order[row] == column { T::one() } else { T::zero() };
                let start = b.map_or(unit, |b| b[(order[row], column)]);
                x[row] = (0..row).fold(start, |rest, at| rest - factors[row][at] * x[at]);
            }
            for row in (0..size).rev() {
                let rest = (row + 1..size).fold(x[row], |rest, at| rest - factors[row][at] * x[at]);
                x[row] = rest / factors[row][row];
                out[(row, column)] = x[row];
            }
        }
    }
}
