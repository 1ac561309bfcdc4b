//! Trains a transformer of 0.8 million weights on 32 sequences for each rank, and prints the sequences a second,
//! the milliseconds of a step, and the milliseconds of averaging alone. `cargo xtask mpi --bench` runs it.

use std::time::Instant;

use sconce::nn::{
    Activation, AdamW, Forward, LayerNorm, Linear, Module, MultiheadAttention, Optimizer,
};
use sconce::prelude::*;
use sconce::{Generator, NdArray};
use sconce_mpi::World;

const BATCH: usize = 32;
const STEPS: u32 = 20;
const WIDTH: usize = 128;

#[derive(Module)]
struct Block<B: Backend> {
    attention: (LayerNorm<B>, MultiheadAttention<B>),
    mlp: (LayerNorm<B>, Linear<B>, Activation, Linear<B>),
}

impl<B: Backend> Block<B> {
    fn new(device: &Device<B>) -> Result<Self> {
        let (norm, linear) = (
            || LayerNorm::new(WIDTH, 1e-5, device),
            |inputs, outputs| Linear::new(inputs, outputs, device),
        );
        Ok(Self {
            attention: (norm()?, MultiheadAttention::new(WIDTH, 4, device)?),
            mlp: (norm()?, linear(WIDTH, 4 * WIDTH)?, Activation::Gelu, linear(4 * WIDTH, WIDTH)?),
        })
    }
}

impl<B: Backend> Forward<B> for Block<B> {
    fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        let x = (x.clone().apply(&self.attention)? + x)?;
        x.clone().apply(&self.mlp)? + x
    }
}

fn train(world: &World) -> Result<()> {
    let (device, generator) =
        (Device::<NdArray>::default(), &mut Generator::seed(world.rank() as u64));
    let model =
        (Block::new(&device)?, Block::new(&device)?, Block::new(&device)?, Block::new(&device)?);
    model.initialize(generator)?;
    world.broadcast(&model)?;
    model.requires_grad(true)?;
    let mut optimizer = Optimizer::new(model.parameters(), AdamW::default())?;
    let x = Tensor::randn([BATCH, 64, WIDTH], DType::F32, generator, &device)?;
    let gradients = || x.clone().apply(&model)?.square()?.mean(..)?.backward();
    let seconds = |work: &mut dyn FnMut() -> Result<()>| {
        work()?;
        let start = Instant::now();
        (0..STEPS).try_for_each(|_| work())?;
        world.mean((start.elapsed() / STEPS).as_secs_f64())
    };
    let step = seconds(&mut || {
        let mut gradients = gradients()?;
        world.average_gradients(&model, &mut gradients)?;
        optimizer.step(&mut gradients)
    })?;
    let mut gradients = gradients()?;
    let averaging = seconds(&mut || world.average_gradients(&model, &mut gradients))?;
    if world.rank() == 0 {
        println!(
            "{:.1} {:.2} {:.2}",
            (BATCH * world.size()) as f64 / step,
            step * 1e3,
            averaging * 1e3
        );
    }
    Ok(())
}

fn main() -> Result<()> {
    World::run(train)
}
