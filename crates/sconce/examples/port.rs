//! The tutorial's port of `port.py`: `cargo run -p sconce --features nn --example port`.

use sconce::io::Weights;
use sconce::nn::{BatchNorm, Conv2d, Linear, LoadOptions, Module, Optimizer, Sgd, SharedGenerator};
use sconce::prelude::*;
use sconce::{Conv2dOptions, NdArray, Pool2dOptions};

#[derive(Module)]
struct Net<B: Backend> {
    conv: Conv2d<B>,
    norm: BatchNorm<B>,
    head: Linear<B>,
}

impl<B: Backend> Net<B> {
    fn new(device: &Device<B>) -> Result<Self> {
        Ok(Self {
            conv: Conv2d::new(1, 8, [3, 3], Conv2dOptions::default().padding([1, 1]), device)?,
            norm: BatchNorm::new(8, 1e-5, device)?,
            head: Linear::new(8 * 4 * 4, 2, device)?,
        })
    }

    fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        let x = x.apply(&self.conv)?.apply(&self.norm)?.relu()?;
        x.max_pool2d(Pool2dOptions::default().size([2, 2]))?.flatten(1, -1)?.apply(&self.head)
    }
}

fn load<B: Backend>(saved: &Weights, device: &Device<B>) -> Result<Net<B>> {
    let model = Net::new(device)?;
    model.load_weights(saved, &LoadOptions::default().prefix("model"))?;
    Ok(model)
}

fn check<B: Backend>(model: &Net<B>, saved: &Weights, device: &Device<B>) -> Result<()> {
    let (ours, theirs) = (model.forward(saved.get("x", device)?)?, saved.get("logits", device)?);
    println!("the logits differ by at most {}", (&ours - &theirs)?.abs()?.max(..)?);
    assert!(ours.allclose(theirs, 1e-4, 1e-5)?);
    Ok(())
}

fn train<B: Backend>(model: &Net<B>, saved: &Weights, device: &Device<B>) -> Result<()> {
    let (x, labels) = (saved.get("x", device)?, saved.get("labels", device)?);
    model.requires_grad(true)?;
    model.train(&SharedGenerator::seed(0));
    let mut optimizer = Optimizer::new(model.parameters(), Sgd::new(0.02))?;
    for expected in saved.get("losses", device)?.to_vec::<f32>()? {
        let loss = model.forward(x.clone())?.cross_entropy(&labels)?;
        optimizer.step(&mut loss.backward()?)?;
        let loss = loss.item::<f32>()?;
        println!("the loss is {loss:.5}, and PyTorch's {expected:.5}");
        assert!((loss - expected).abs() < 1e-4);
    }
    Ok(())
}

fn main() -> Result<()> {
    let device = Device::<NdArray>::default(); // or Candle, or LibTorch
    let saved = Weights::open(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/port.safetensors"))?;
    let model = load(&saved, &device)?;
    check(&model, &saved, &device)?;
    train(&model, &saved, &device)
}

#[test]
fn it_agrees_with_pytorch() -> Result<()> {
    main()
}
