//! Trains a small network to tell two spirals apart:
//! `cargo run --release -p sconce --features nn --example spirals`.

use std::f64::consts::PI;

use indicatif::{ProgressBar, ProgressStyle};
use sconce::nn::{AdamW, Linear, Module, Optimizer, Schedule};
use sconce::prelude::*;
use sconce::{AnyBackend, Generator};

const STEPS: u64 = 1500;

#[derive(Module)]
struct Network<B: Backend> {
    hidden: [Linear<B>; 2],
    output: Linear<B>,
}

impl<B: Backend> Network<B> {
    fn new(device: &Device<B>) -> Result<Self> {
        let hidden = [Linear::new(2, 64, device)?, Linear::new(64, 64, device)?];
        Ok(Self { hidden, output: Linear::new(64, 2, device)? })
    }

    fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        self.output.forward(self.hidden.iter().try_fold(x, |x, layer| layer.forward(x)?.gelu())?)
    }
}

/// Points near two spirals, and the spiral of each.
fn spirals<B: Backend>(
    count: usize,
    generator: &mut Generator,
    device: &Device<B>,
) -> Result<[Tensor<B>; 2]> {
    let labels = Tensor::randint(0, 2, [count], DType::I64, generator, device)?;
    let radius = (Tensor::rand([count], DType::F32, generator, device)? * 3.0)?.add(0.3)?;
    let angle = ((&radius + labels.clone().cast(DType::F32))? * PI)?;
    let points = Tensor::stack([&radius * angle.clone().cos(), radius * angle.sin()], 1)?;
    Ok([(&points + points.randn_like(generator)? * 0.1)?, labels])
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device: Device<AnyBackend> =
        std::env::args().nth(1).as_deref().unwrap_or("ndarray").parse()?;
    let (network, mut generator) = (Network::new(&device)?, Generator::seed(0));
    network.initialize(&mut generator)?;
    network.requires_grad(true)?;
    let mut optimizer = Optimizer::new(network.parameters(), AdamW::default())?;
    let schedule = Schedule::cosine(0.02, STEPS).warm_up(50);

    let bar = ProgressBar::new(STEPS)
        .with_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} {msg}")?);
    for step in bar.wrap_iter(0..STEPS) {
        let [points, labels] = spirals(256, &mut generator, &device)?;
        let loss = network.forward(points)?.cross_entropy(labels)?;
        optimizer.set_learning_rate(schedule.at(step))?;
        optimizer.step(&mut loss.backward()?)?;
        bar.set_message(format!("loss {:.4}", loss.item::<f32>()?));
    }

    let [points, labels] = spirals(2000, &mut generator, &device)?;
    let right = sconce::no_grad(|| network.forward(points))?.argmax(1)?.eq(labels)?.sum(..)?;
    println!("{} of 2000 new points are on the right spiral", right.item::<i64>()?);
    Ok(())
}
