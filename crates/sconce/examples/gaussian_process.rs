//! Gaussian-process regression, whose kernel is fitted by gradients through a Cholesky factor:
//! `cargo run --release -p sconce --features nn,linalg --example gaussian_process`.

mod support;

use std::path::Path;

use sconce::nn::{Lbfgs, LbfgsOptions, Param};
use sconce::prelude::*;
use sconce::{AnyBackend, Generator};
use support::Outcome;

const POINTS: usize = 60;
const NOISE: f64 = 0.1;

fn run(device: &Device<AnyBackend>, plot: &Path) -> Outcome {
    let generator = &mut Generator::seed(0);
    let truth = |x: &Tensor<AnyBackend>| (x * 2.0)?.sin()? + x * 0.3;
    let x = (Tensor::rand([POINTS, 1], DType::F64, generator, device)? * 6.0)?;
    let y = (truth(&x)? + x.randn_like(generator)? * NOISE)?;

    // The logarithms of the kernel's length and variance, and of the noise's variance.
    let logs = Param::new(Tensor::zeros([3], DType::F64, device)?.requires_grad()?, "logs");
    let setting = |at: usize| logs.get()?.select(0, at)?.exp();
    let kernel = |a: &Tensor<_>, b: &Tensor<_>| {
        let gaps = ((a - b.clone().transpose(0, 1))? / setting(0))?;
        (gaps.square()? * -0.5)?.exp()? * setting(1)
    };
    let factor =
        || (kernel(&x, &x)? + Tensor::eye(POINTS, DType::F64, device)? * setting(2))?.cholesky();

    let mut optimizer = Lbfgs::new(
        [("logs", logs.clone())],
        LbfgsOptions::default().max_iterations(50).line_search(true),
    )?;
    optimizer.step(|| {
        // The negative logarithm of the marginal likelihood, but for a constant.
        let factor = factor()?;
        let misfit = factor.clone().solve_triangular(&y, false)?.square()?.sum(..)?;
        (misfit * 0.5)? + factor.diagonal(0, 0, 1)?.log()?.sum(..)
    })?;
    logs.requires_grad(false)?;

    let grid = Tensor::linspace(0.0, 7.0, 200, DType::F64, device)?.unsqueeze(1)?;
    let whitened = factor()?.solve_triangular(kernel(&x, &grid), false)?.transpose(0, 1)?;
    let mean = whitened.clone().matmul(factor()?.solve_triangular(&y, false))?;
    let band = ((setting(1)? - whitened.square()?.sum_keepdim(1))?.sqrt()? * 3.0)?;

    let noise = setting(2)?.sqrt()?.item::<f64>()?;
    let inside = (&mean - truth(&grid))?.abs()?.lt(&band)?.sum(..)?.item::<i64>()?;
    println!(
        "it finds a noise of {noise:.3}, for {NOISE}, and {inside} of 200 true values are within three deviations"
    );
    assert!((noise / NOISE - 1.0).abs() < 0.3 && inside >= 190);
    let curves = [
        ("truth", truth(&grid)?),
        ("upper bound", (&mean + &band)?),
        ("lower bound", (&mean - band)?),
        ("mean", mean),
    ];
    support::plot(plot, "A Gaussian process with data from 0 to 6", &grid, &curves)
}

fn main() -> Outcome {
    run(&support::device()?, Path::new("gaussian_process.svg"))
}

#[test]
fn it_checks_its_result() -> Outcome {
    run(&Device::default(), tempfile::NamedTempFile::new()?.path())
}
