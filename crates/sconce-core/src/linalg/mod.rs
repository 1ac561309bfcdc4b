//! Linear algebra, on batches of matrices in the last two axes.

mod exponential;
mod gradients;

use sconce_linalg::Routine;

use crate::args::IntoTensor;
use crate::domain::Domain;
use crate::error::{ensure, error, op};
use crate::structured::{self, HostCall, Kernel, Spec};
use crate::{Backend, Result, Tensor};

/// # Factorisations and solvers
impl<B: Backend> Tensor<B> {
    /// The lower triangular `l` for which `l · lᵀ` is this symmetric matrix. Only the lower triangle is read.
    ///
    /// A matrix that is not positive definite is an `InvalidArgument` error.
    #[doc = example!(x = [[4.0, 2.0], [2.0, 10.0]] => x.cholesky()?.to_vec::<f64>()?, [2.0, 0.0, 1.0, 3.0])]
    pub fn cholesky(self) -> Result<Self> {
        self.factorize(Routine::Cholesky).map(|[factor]| factor)
    }

    /// The `x` for which `self.matmul(x)` is `b`, which is `[.., n, k]` and broadcasts. A `b` of one axis, or of
    /// this tensor's shape without the last, is vectors.
    ///
    /// A singular matrix is an `InvalidArgument` error.
    #[doc = example!(
        x = [[2.0, 0.0], [1.0, 1.0]], b = [4.0, 5.0] => x.solve(b)?.to_vec::<f64>()?, [2.0, 3.0]
    )]
    pub fn solve(self, b: impl IntoTensor<B>) -> Result<Self> {
        self.system(Routine::Solve, b.into_tensor()?)
    }

    /// The inverse. A singular matrix is an `InvalidArgument` error.
    #[doc = example!(x = [[2.0, 0.0], [2.0, 4.0]] => x.inv()?.to_vec::<f64>()?, [0.5, 0.0, -0.25, 0.25])]
    #[doc(alias("inverse"))]
    pub fn inv(self) -> Result<Self> {
        self.factorize(Routine::Inverse).map(|[inverse]| inverse)
    }

    /// The determinant.
    #[doc = example!(x = [[1.0, 2.0], [4.0, 4.0]] => x.det()?.item::<f64>()?, -4.0)]
    pub fn det(self) -> Result<Self> {
        self.factorize(Routine::Determinant).map(|[determinant]| determinant)
    }

    /// The sign of the determinant, and the logarithm of its magnitude. A singular matrix gives 0 and `-inf`.
    #[doc = example!(x = [[0.0, 1.0], [1.0, 0.0]] => x.slogdet()?.0.item::<f64>()?, -1.0)]
    pub fn slogdet(self) -> Result<(Self, Self)> {
        self.factorize(Routine::LogDeterminant).map(|[log, sign]| (sign.detach(), log))
    }

    /// The reduced QR factors of `[.., m, n]`: `[.., m, k]` with orthonormal columns, and the upper triangular
    /// `[.., k, n]`. `k` is the lesser of `m` and `n`.
    #[doc = example!(x = [[3.0], [4.0]] => format!("{:.1}", x.qr()?.1), "[[-5.0]]")]
    pub fn qr(self) -> Result<(Self, Self)> {
        self.factorize(Routine::Qr).map(Into::into)
    }

    /// The reduced singular value decomposition of `[.., m, n]`: `u` of `[.., m, k]`, the `k` values in descending
    /// order, and `vh` of `[.., k, n]`. The largest element of each column of `u` is positive.
    #[doc = example!(x = [[0.0, 2.0], [-3.0, 0.0]] => format!("{:.1}", x.svd()?.1), "[3.0, 2.0]")]
    pub fn svd(self) -> Result<(Self, Self, Self)> {
        self.factorize(Routine::Svd).map(Into::into)
    }

    /// The eigenvalues of a symmetric matrix in ascending order, and its eigenvectors as columns. Only the lower
    /// triangle is read. The largest element of each vector is positive.
    #[doc = example!(x = [[2.0, 1.0], [1.0, 2.0]] => format!("{:.1}", x.eigh()?.0), "[1.0, 3.0]")]
    pub fn eigh(self) -> Result<(Self, Self)> {
        self.factorize(Routine::Eigen).map(Into::into)
    }

    /// The shortest `x` for which `self.matmul(x)` is nearest to `b`, which is as for [`solve`](Self::solve).
    #[doc = example!(x = [[1.0], [1.0]], b = [1.0, 3.0] => format!("{:.1}", x.lstsq(b)?), "[2.0]")]
    pub fn lstsq(self, b: impl IntoTensor<B>) -> Result<Self> {
        self.system(Routine::LeastSquares, b.into_tensor()?)
    }

    /// The pseudo-inverse of `[.., m, n]`, as `[.., n, m]`. A singular value counts as 0 up to
    /// `max(m, n) * epsilon` of the largest.
    #[doc = example!(x = [[1.0, 1.0]] => format!("{:.1}", x.pinv()?.flatten(0, 1)?), "[0.5, 0.5]")]
    #[doc(alias("pinverse"))]
    pub fn pinv(self) -> Result<Self> {
        self.factorize(Routine::PseudoInverse).map(|[inverse]| inverse)
    }

    /// The last two lengths, if this is matrices of floats.
    fn matrices(&self, must_be_square: bool) -> Result<[usize; 2]> {
        Domain::Floats.check(self.dtype)?;
        let (shape, wanted) =
            (self.shape(), if must_be_square { "[.., n, n]" } else { "[.., m, n]" });
        let lengths = shape.last_chunk().copied().filter(|[m, n]| m == n || !must_be_square);
        lengths.ok_or_else(|| error!(Shape, "needs {wanted}, got {shape:?}"))
    }

    fn factorize<const N: usize>(self, routine: Routine) -> Result<[Self; N]> {
        op(name(routine), || {
            let [m, n] = self.matrices(needs_square(routine))?;
            let (dtype, routine) = (self.dtype, Factorization { routine, sizes: [m, n, 0] });
            routine.parts(routine.apply(vec![self])?.cast(dtype)?)
        })
    }

    fn system(self, routine: Routine, b: Self) -> Result<Self> {
        op(name(routine), || {
            let ([m, n], ours, theirs) =
                (self.matrices(needs_square(routine))?, self.shape(), b.shape());
            self.check_same_kind(&b)?;
            let is_vector = b.rank() == 1 || theirs == &ours[..ours.len() - 1];
            let rows = b.rank().checked_sub(if is_vector { 1 } else { 2 }).map(|axis| theirs[axis]);
            ensure!(
                rows == Some(m),
                Shape,
                "needs a row of b for each of {ours:?}, got {theirs:?}"
            );
            let (dtype, b) = (self.dtype, if is_vector { b.unsqueeze(-1)? } else { b });
            let routine = Factorization { routine, sizes: [m, n, b.shape()[b.rank() - 1]] };
            let [x] = routine
                .parts(routine.apply(Self::broadcast_batches([self, b])?.into())?.cast(dtype)?)?;
            if is_vector { x.squeeze(-1) } else { Ok(x) }
        })
    }
}

fn name(routine: Routine) -> &'static str {
    match routine {
        Routine::Cholesky => "cholesky",
        Routine::Solve => "solve",
        Routine::Substitute { .. } => "solve_triangular",
        Routine::Inverse => "inv",
        Routine::Determinant => "det",
        Routine::LogDeterminant => "slogdet",
        Routine::Qr => "qr",
        Routine::Svd => "svd",
        Routine::Eigen => "eigh",
        Routine::LeastSquares => "lstsq",
        Routine::PseudoInverse => "pinv",
    }
}

fn needs_square(routine: Routine) -> bool {
    !matches!(routine, Routine::Qr | Routine::Svd | Routine::LeastSquares | Routine::PseudoInverse)
}

/// Only an op's first result has a gradient, so all those of a matrix are packed into one row.
#[derive(Clone, Copy)]
struct Factorization {
    routine: Routine,
    /// The rows and the columns of a matrix, and the columns of any right side.
    sizes: [usize; 3],
}

impl Factorization {
    /// The shape of each result of one matrix.
    fn shapes(self) -> Vec<Vec<usize>> {
        let ([m, n, columns], k) = (self.sizes, self.sizes[0].min(self.sizes[1]));
        match self.routine {
            Routine::Cholesky | Routine::Inverse | Routine::PseudoInverse => vec![vec![n, m]],
            Routine::Solve | Routine::Substitute { .. } | Routine::LeastSquares => {
                vec![vec![n, columns]]
            }
            Routine::Determinant => vec![vec![]],
            Routine::LogDeterminant => vec![vec![]; 2],
            Routine::Qr => vec![vec![m, k], vec![k, n]],
            Routine::Svd => vec![vec![m, k], vec![k], vec![k, n]],
            Routine::Eigen => vec![vec![n], vec![n, n]],
        }
    }

    fn lengths(self) -> Vec<usize> {
        self.shapes()
            .iter()
            .map(|shape| shape.iter().copied().fold(1, usize::saturating_mul))
            .collect()
    }

    fn packed_shape(self, input: &[usize]) -> Vec<usize> {
        [&input[..input.len() - 2], &[self.lengths().into_iter().fold(0, usize::saturating_add)]]
            .concat()
    }

    fn apply<B: Backend>(self, inputs: Vec<Tensor<B>>) -> Result<Tensor<B>> {
        let Some(empty) = inputs.iter().find(|input| input.numel() == 0) else {
            let inputs = inputs.into_iter().map(|input| input.widen()?.contiguous());
            return structured::single(self, inputs.collect::<Result<Vec<_>>>()?);
        };
        // The product of no pivots is 1. The sum is 0, and keeps the result tracked.
        let (dtype, device) = (empty.dtype, empty.device());
        let values = match self.routine {
            Routine::Determinant => Tensor::ones([1], dtype, &device),
            Routine::LogDeterminant => Tensor::arange(0, 2, 1, dtype, &device),
            _ => Tensor::zeros([1], dtype, &device),
        };
        (empty.clone().sum(..)? + values)?.expand(self.packed_shape(empty.shape()))?.contiguous()
    }

    /// Unpacks the results, or their gradients.
    fn parts<B: Backend, const N: usize>(self, packed: Tensor<B>) -> Result<[Tensor<B>; N]> {
        let batch = packed.shape()[..packed.rank() - 1].to_vec();
        let parts = packed.split(self.lengths().as_slice(), -1)?.into_iter().zip(self.shapes());
        let parts = parts.map(|(part, shape)| part.reshape([&batch[..], &shape].concat()));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        parts.try_into().map_err(|_| error!(Backend, "an op did not give its {N} results"))
    }
}

impl Kernel for Factorization {
    fn name(&self) -> &'static str {
        name(self.routine)
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        Ok(vec![Spec::new(inputs[0].dtype, &self.packed_shape(inputs[0].shape()))?])
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        sconce_linalg::run(self.routine, call.input(0)?, call.optional(1), call.output()?)
    }
}
