//! Trains a small CNN to find a stripe's direction, stops in the middle of an epoch, and goes on from its file:
//! `cargo run --release -p sconce --features nn --example resume`.

mod support;

use std::path::Path;

use sconce::nn::{
    Activation, AdamW, BatchNorm, Batcher, Conv2d, Dropout, Lambda, Linear, Module, Optimizer,
    Sequential, SharedGenerator, TrainingExtras,
};
use sconce::prelude::*;
use sconce::{AnyBackend, Conv2dOptions, Generator};
use support::Outcome;

const BATCH: usize = 32;
const IMAGES: usize = 512;
const STEPS: u64 = 96;

/// Noisy images of 8 by 8 with one bright row or column, and which of the two each has.
fn stripes<B: Backend>(seed: u64, device: &Device<B>) -> Result<[Tensor<B>; 2]> {
    let generator = &mut Generator::seed(seed);
    let labels = Tensor::randint(0, 2, [IMAGES], DType::I64, generator, device)?;
    let places = Tensor::randint(0, 8, [IMAGES, 1, 1, 1], DType::I64, generator, device)?;
    let columns = places
        .eq(Tensor::arange(0, 8, 1, DType::I64, device))?
        .cast(DType::F32)?
        .expand([IMAGES, 1, 8, 8])?;
    let is_row = labels.clone().eq(1)?.reshape([IMAGES, 1, 1, 1])?;
    let images = is_row.where_cond(columns.clone().transpose(2, 3), &columns)?;
    Ok([(images + columns.randn_like(generator)? * 0.2)?, labels])
}

/// Trains until the step `end`, from `file` if that exists, and saves there. Gives the model and each step's loss.
fn train<B: Backend>(
    file: &Path,
    end: u64,
    device: &Device<B>,
) -> Result<(Sequential<B>, Vec<f32>)> {
    let model = Sequential::new()
        .with((
            Conv2d::new(1, 8, [3, 3], Conv2dOptions::default().padding([1, 1]), device)?,
            BatchNorm::new(8, 1e-5, device)?,
            Activation::Relu,
        ))
        .with((Lambda::new(|x| x.max([2, 3])), Dropout::new(0.1)?, Linear::new(8, 2, device)?));
    let (generator, mut batcher) = (SharedGenerator::seed(0), Batcher::new(IMAGES, BATCH, 0)?);
    model.initialize(&mut generator.fork())?;
    model.requires_grad(true)?;
    model.train(&generator);
    let mut optimizer = Optimizer::new(model.parameters(), AdamW::new(0.02))?;
    if file.exists() {
        optimizer.load_training_with(
            file,
            &model,
            &generator,
            TrainingExtras::default().batcher(&mut batcher),
        )?;
    }

    let ([images, labels], mut losses) = (stripes(1, device)?, Vec::new());
    while optimizer.steps() < end {
        let batch = Tensor::from_vec(
            batcher.next_batch().into_iter().map(|at| at as i64).collect(),
            [BATCH],
            device,
        )?;
        let loss = model
            .forward(images.clone().index_select(0, &batch)?)?
            .cross_entropy(labels.clone().index_select(0, batch))?;
        optimizer.step(&mut loss.backward()?)?;
        losses.push(loss.item()?);
    }
    optimizer.save_training_with(
        file,
        &model,
        &generator,
        TrainingExtras::default().batcher(&mut batcher),
    )?;
    Ok((model, losses))
}

fn run(device: &Device<AnyBackend>, plot: &Path) -> Outcome {
    let folder = tempfile::tempdir()?;
    let [whole, stopped] =
        ["whole.safetensors", "stopped.safetensors"].map(|name| folder.path().join(name));
    let (_, expected) = train(&whole, STEPS, device)?;
    let ((_, before), (model, after)) =
        (train(&stopped, 21, device)?, train(&stopped, STEPS, device)?);
    assert!(
        [before, after].concat() == expected && std::fs::read(whole)? == std::fs::read(stopped)?
    );
    println!("the run that stopped at step 21 ends with the same bits");

    model.eval();
    let [images, labels] = stripes(2, device)?;
    let right = model.forward(images)?.argmax(1)?.eq(labels)?.sum(..)?.item::<i64>()?;
    println!("{right} of {IMAGES} new images are right");
    assert!(right > 480);
    let steps = Tensor::arange(0, STEPS, 1, DType::F32, device)?;
    support::plot(
        plot,
        "The loss at each step",
        &steps,
        &[("both runs", Tensor::from_vec(expected, steps.shape(), device)?)],
    )
}

fn main() -> Outcome {
    run(&support::device()?, Path::new("resume.svg"))
}

#[test]
fn it_checks_its_result() -> Outcome {
    run(&Device::default(), tempfile::NamedTempFile::new()?.path())
}
