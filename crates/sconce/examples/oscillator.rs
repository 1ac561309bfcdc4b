//! A physics-informed network. It learns the motion of a damped spring from its equation, with no data:
//! `cargo run --release -p sconce --features nn --example oscillator`.

mod support;

use std::path::Path;

use sconce::nn::{Activation, Lbfgs, LbfgsOptions, Linear, Module};
use sconce::prelude::*;
use sconce::{AnyBackend, Generator, GradOptions};
use support::Outcome;

/// The equation is `u'' + 2 DAMPING u' + (DAMPING² + FREQUENCY²) u = 0`, from rest at `u = 1`.
const DAMPING: f64 = 0.5;
const FREQUENCY: f64 = 3.0;

fn run(device: &Device<AnyBackend>, plot: &Path) -> Outcome {
    let linear = |inputs, outputs| Linear::new(inputs, outputs, device);
    let network =
        (linear(1, 24)?, Activation::Tanh, linear(24, 24)?, Activation::Tanh, linear(24, 1)?);
    network.initialize(&mut Generator::seed(0))?;
    network.to_dtype(DType::F64)?;
    network.requires_grad(true)?;
    let times = |count: usize| Tensor::linspace(0.0, 3.0, count, DType::F64, device)?.unsqueeze(1);
    // This form meets both starting conditions, whatever the network gives.
    let position =
        |t: &Tensor<_>| (t.clone().tanh()?.square()? * (t - 1.5)?.apply(&network))? + 1.0;

    let t = times(64)?.requires_grad()?;
    // Each row depends on its own time alone, so the gradient of their sum has each one's derivative.
    let rate = |of: &Tensor<_>| -> Result<_> {
        Ok(of
            .clone()
            .sum(..)?
            .gradients([&t], GradOptions::default().create_graph(true))?
            .remove(0))
    };
    let mut optimizer = Lbfgs::new(
        network.parameters(),
        LbfgsOptions::default().max_iterations(100).line_search(true),
    )?;
    for round in 0..6 {
        let residual = optimizer.step(|| {
            let u = position(&t)?;
            let velocity = rate(&u)?;
            let forces =
                ((&velocity * (2.0 * DAMPING))? + u * (DAMPING.powi(2) + FREQUENCY.powi(2)))?;
            (rate(&velocity)? + forces)?.square()?.mean(..)
        })?;
        println!("round {round}: mean squared residual {residual:.2e}");
    }

    let t = times(200)?;
    let (phase, learned) = ((&t * FREQUENCY)?, sconce::no_grad(|| position(&t))?);
    let wave = (phase.clone().cos()? + phase.sin()? * (DAMPING / FREQUENCY))?;
    let exact = (wave * (&t * -DAMPING)?.exp())?;
    let error = (&learned - &exact)?.abs()?.max(..)?.item::<f64>()?;
    println!("the largest error is {error:.1e}");
    assert!(error < 0.01);
    support::plot(
        plot,
        "A damped spring: position over time",
        &t,
        &[("exact", exact), ("network", learned)],
    )
}

fn main() -> Outcome {
    run(&support::device()?, Path::new("oscillator.svg"))
}

#[test]
fn it_checks_its_result() -> Outcome {
    run(&Device::default(), tempfile::NamedTempFile::new()?.path())
}
