//! ResNet-18.

use sconce::nn::{BatchNorm, Conv2d, Linear, LoadOptions, Module};
use sconce::prelude::*;
use sconce::{Conv2dOptions, Pool2dOptions};
use serde::Deserialize;

use crate::ModelFiles;

const EPS: f64 = 1e-5;

/// ResNet-18 in `F32`, with the names that timm and torchvision give its tensors.
#[derive(Clone, Debug, Module)]
pub struct ResNet18<B: Backend> {
    conv1: Conv2d<B>,
    bn1: BatchNorm<B>,
    layer1: [Block<B>; 2],
    layer2: [Block<B>; 2],
    layer3: [Block<B>; 2],
    layer4: [Block<B>; 2],
    fc: Linear<B>,
}

#[derive(Clone, Debug, Module)]
struct Block<B: Backend> {
    conv1: Conv2d<B>,
    bn1: BatchNorm<B>,
    conv2: Conv2d<B>,
    bn2: BatchNorm<B>,
    downsample: Option<Downsample<B>>,
}

#[derive(Clone, Debug, Module)]
struct Downsample<B: Backend>(Conv2d<B>, BatchNorm<B>);

#[derive(Default, Deserialize)]
struct Config {
    architecture: Option<String>,
    num_classes: Option<usize>,
}

impl<B: Backend> ResNet18<B> {
    /// Loads a checkpoint such as `timm/resnet18.a1_in1k`. With no `config.json`, it has 1000 classes.
    pub fn load(files: &ModelFiles, device: &Device<B>) -> Result<Self> {
        let config: Config = files.optional_json("config.json")?.unwrap_or_default();
        if let Some(other) = config.architecture.filter(|architecture| architecture != "resnet18") {
            return Err(files.unsupported(format!("is a {other}, not a resnet18")));
        }
        let stage = |inputs, outputs| {
            Result::<_>::Ok([
                Block::new(inputs, outputs, device)?,
                Block::new(outputs, outputs, device)?,
            ])
        };
        let model = Self {
            conv1: conv(3, 64, 7, 2, device)?,
            bn1: BatchNorm::new(64, EPS, device)?,
            layer1: stage(64, 64)?,
            layer2: stage(64, 128)?,
            layer3: stage(128, 256)?,
            layer4: stage(256, 512)?,
            fc: Linear::new(512, config.num_classes.unwrap_or(1000), device)?,
        };
        files.load(&model, device, |_| LoadOptions::default())?;
        Ok(model)
    }

    /// Turns normalised images, `[batch, 3, height, width]`, into `[batch, classes]` logits.
    pub fn forward(&self, images: Tensor<B>) -> Result<Tensor<B>> {
        let x = self.bn1.forward(self.conv1.forward(images)?)?.relu()?;
        let x =
            x.max_pool2d(Pool2dOptions::default().size([3, 3]).stride([2, 2]).padding([1, 1]))?;
        let mut blocks =
            [&self.layer1, &self.layer2, &self.layer3, &self.layer4].into_iter().flatten();
        self.fc.forward(blocks.try_fold(x, |x, block| block.forward(x))?.mean([2, 3])?)
    }
}

impl<B: Backend> Block<B> {
    /// A block that adds channels also halves the image.
    fn new(inputs: usize, outputs: usize, device: &Device<B>) -> Result<Self> {
        let (stride, norm) =
            (if inputs == outputs { 1 } else { 2 }, || BatchNorm::new(outputs, EPS, device));
        Ok(Self {
            conv1: conv(inputs, outputs, 3, stride, device)?,
            bn1: norm()?,
            conv2: conv(outputs, outputs, 3, 1, device)?,
            bn2: norm()?,
            downsample: if stride > 1 {
                Some(Downsample(conv(inputs, outputs, 1, stride, device)?, norm()?))
            } else {
                None
            },
        })
    }

    fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        let y = self.bn1.forward(self.conv1.forward(x.clone())?)?.relu()?;
        let y = self.bn2.forward(self.conv2.forward(y)?)?;
        let shortcut = match &self.downsample {
            Some(Downsample(conv, norm)) => norm.forward(conv.forward(x)?)?,
            None => x,
        };
        (y + shortcut)?.relu()
    }
}

fn conv<B: Backend>(
    inputs: usize,
    outputs: usize,
    size: usize,
    stride: usize,
    device: &Device<B>,
) -> Result<Conv2d<B>> {
    let options = Conv2dOptions::default().stride([stride; 2]).padding([size / 2; 2]);
    Ok(Conv2d::new(inputs, outputs, [size; 2], options, device)?.without_bias())
}
