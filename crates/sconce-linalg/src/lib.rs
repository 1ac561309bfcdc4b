//! Matrix factorisations over host memory, on faer. They know no tensor, so they compile once.
//!
//! The matrices of a batch are shared among Sconce's threads, and so are the columns of a large one. faer always
//! gets `Par::Seq`: its own threads would wait through rayon, and their number would change the results.
//!
//! This crate is internal, and may change in any release.

#![forbid(unsafe_code)]

mod blocks;
mod orthogonal;
mod routines;
mod small;
mod spectral;
mod systems;

use std::sync::{Mutex, PoisonError};

use faer::MatRef;
use faer::traits::RealField;
use num_traits::Float;
use sconce_base::{DType, Element, HostSliceMut, Result, error, unsupported};
use sconce_cpu::Source;

/// What is computed of each matrix `a`, `[m, n]`, and perhaps a `b`. `k` is the lesser of `m` and `n`.
///
/// Several results follow each other, and each is row-major.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Routine {
    /// The lower factor, from the lower triangle.
    Cholesky,
    /// The `x` for which `a x` is `b`.
    Solve,
    /// The same, from the upper triangle or the lower.
    Substitute {
        /// Which triangle is read.
        upper: bool,
    },
    /// The inverse.
    Inverse,
    /// One number.
    Determinant,
    /// The logarithm of the determinant's magnitude, and its sign.
    LogDeterminant,
    /// `[m, k]` and `[k, n]`.
    Qr,
    /// `[m, k]`, `[k]` in descending order, and `[k, n]`.
    Svd,
    /// `[n]` in ascending order, and the vectors as columns, from the lower triangle.
    Eigen,
    /// The shortest `x` for which `a x` is nearest to `b`.
    LeastSquares,
    /// `[n, m]`.
    PseudoInverse,
}

/// Why a matrix has no result.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Indefinite,
    NoConvergence,
    NotFinite,
    Singular,
}

trait Real: Element + RealField + Float {
    fn wide(self) -> f64 {
        f64::from_scalar(self.into())
    }

    fn rounded(value: f64) -> Self {
        Self::from_scalar(value.into())
    }
}

impl Real for f32 {}
impl Real for f64 {}

/// Fills an equal part of `out` for each matrix of `a`. Both inputs are contiguous, with the same batch axes.
///
/// An error names the first matrix that has no result.
pub fn run(
    routine: Routine,
    a: Source<'_>,
    b: Option<Source<'_>>,
    out: HostSliceMut<'_>,
) -> Result<()> {
    match out.dtype() {
        DType::F32 => batch::<f32>(routine, a, b, out.typed()?),
        DType::F64 => batch::<f64>(routine, a, b, out.typed()?),
        other => Err(unsupported(other)),
    }
}

fn batch<T: Real>(
    routine: Routine,
    a: Source<'_>,
    b: Option<Source<'_>>,
    out: &mut [T],
) -> Result<()> {
    let (axes, shape) = a.shape.split_at(a.shape.len() - 2);
    let len = out.len() / axes.iter().product::<usize>();
    let work = (shape[0] * shape[1]).saturating_mul(shape[0].min(shape[1])).saturating_add(2000);
    let first_fault = Mutex::new(None);
    sconce_cpu::share_units(out, len, work, &|number, out| {
        let (a, b) = (matrix(a, number)?, b.map(|b| matrix(b, number)).transpose()?);
        if let Err(why) = routines::run(routine, a, b.unwrap_or(a), out) {
            let mut first = first_fault.lock().unwrap_or_else(PoisonError::into_inner);
            *first = (*first).into_iter().chain([(number, why)]).min();
        }
        Ok(())
    })?;
    let Some((number, why)) = first_fault.into_inner().unwrap_or_else(PoisonError::into_inner)
    else {
        return Ok(());
    };
    let why = match why {
        Fault::Indefinite => "is not positive definite",
        Fault::NoConvergence => "did not converge",
        Fault::NotFinite => "has an element that is not finite",
        Fault::Singular => "is singular",
    };
    let position = |axis: usize| number / axes[axis + 1..].iter().product::<usize>() % axes[axis];
    Err(match Vec::from_iter((0..axes.len()).map(position)) {
        place if place.is_empty() => error!(InvalidArgument, "the matrix {why}"),
        place => error!(InvalidArgument, "the matrix at {place:?} of the batch {why}"),
    })
}

fn matrix<T: Real>(x: Source<'_>, number: usize) -> Result<MatRef<'_, T>> {
    let [rows, columns] = [2, 1].map(|from_end| x.shape[x.shape.len() - from_end]);
    let elements = &x.elements()?[number * rows * columns..][..rows * columns];
    Ok(MatRef::from_row_major_slice(elements, rows, columns))
}
