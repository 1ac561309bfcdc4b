//! A Wasserstein critic, whose slope a gradient penalty keeps near 1. It measures how far apart two distributions
//! are: `cargo run --release -p sconce --features nn --example gradient_penalty`.

mod support;

use std::path::Path;

use sconce::nn::{Activation, Adam, Linear, Module, Optimizer, Schedule};
use sconce::prelude::*;
use sconce::{AnyBackend, Generator, GradOptions};
use support::Outcome;

const STEPS: u64 = 600;
const DISTANCE: f32 = 2.0;

fn run(device: &Device<AnyBackend>, plot: &Path) -> Outcome {
    let linear = |inputs, outputs| Linear::new(inputs, outputs, device);
    let critic = (linear(1, 32)?, Activation::Tanh, linear(32, 1)?);
    let generator = &mut Generator::seed(0);
    critic.initialize(generator)?;
    critic.requires_grad(true)?;
    let draw = |count: usize, generator: &mut Generator| -> Result<_> {
        let mut normal = || Tensor::randn([count, 1], DType::F32, generator, device);
        Ok(((normal()? + DISTANCE)?, normal()?))
    };
    let gap =
        |real: Tensor<_>, fake: Tensor<_>| (real.apply(&critic)? - fake.apply(&critic))?.mean(..);
    let slopes = |x: Tensor<_>| -> Result<_> {
        let (x, options) = (x.requires_grad()?, GradOptions::default().create_graph(true));
        Ok(x.clone().apply(&critic)?.sum(..)?.gradients([&x], options)?.remove(0))
    };

    let (mut optimizer, schedule) =
        (Optimizer::new(critic.parameters(), Adam::default())?, Schedule::cosine(0.02, STEPS));
    for step in 0..STEPS {
        let (real, fake) = draw(128, generator)?;
        let between = (&fake + (&real - &fake)? * real.rand_like(generator))?;
        // Only slopes above 1 are penalised, so that one which starts with the wrong sign can pass through 0.
        let penalty = (slopes(between)?.abs()? - 1.0)?.relu()?.square()?.mean(..)?;
        optimizer.set_learning_rate(schedule.at(step))?;
        optimizer.step(&mut ((penalty * 30.0)? - gap(real, fake))?.backward()?)?;
    }

    let (real, fake) = draw(10_000, generator)?;
    let found = gap(real, fake)?.item::<f32>()?;
    println!("the critic finds a distance of {found:.2}, for {DISTANCE}");
    assert!((found / DISTANCE - 1.0).abs() < 0.1);
    let grid = Tensor::linspace(-4.0, 6.0, 200, DType::F32, device)?.unsqueeze(1)?;
    support::plot(
        plot,
        "The critic's slope, which stays near 1 where the data are",
        &grid,
        &[("slope", slopes(grid.clone())?)],
    )
}

fn main() -> Outcome {
    run(&support::device()?, Path::new("gradient_penalty.svg"))
}

#[test]
fn it_checks_its_result() -> Outcome {
    run(&Device::default(), tempfile::NamedTempFile::new()?.path())
}
