//! Models that are written plainly on the public API, beside their originals in PyTorch.

use anyhow::Result;
use sconce::nn::{Activation, Conv2d, ConvTranspose2d, Forward, GroupNorm, Module};
use sconce::{
    Backend, Conv2dOptions, ConvTranspose2dOptions, Device, Generator, InterpolateMode,
    InterpolateOptions, NdArray, Tensor, s,
};
use sconce_models::{Dinov2, Gpt2, ModelFiles, Whisper};

use crate::harness::Contender;
use crate::input::{Input, on_each_backend, read_sconce};
use crate::models::CONTEXT;
use crate::worker::Peers;

fn with_pytorch(
    mut ours: Vec<Contender>,
    work: &str,
    inputs: &[Input],
    peers: &Peers,
) -> Result<Vec<Contender>> {
    ours.extend(peers.contenders(&["pytorch"], work, inputs)?);
    Ok(ours)
}

/// The scores after one more token.
pub(crate) fn gpt2_decode(peers: &Peers) -> Result<Vec<Contender>> {
    fn sconce<B: Backend>(name: &'static str, ids: &Input) -> Result<Contender> {
        let files = ModelFiles::open("distilbert/distilgpt2")?;
        let (model, ids) = (Gpt2::<B>::load(&files, None, &Device::default())?, ids.sconce()?);
        let (mut caches, last) = (model.new_caches(), ids.clone().slice(s![.., CONTEXT..])?);
        model.forward(&ids.slice(s![.., ..CONTEXT])?, &mut caches)?;
        let work = move || {
            caches.iter_mut().for_each(|cache| cache.truncate(CONTEXT));
            Ok(model.logits(model.forward(&last, &mut caches)?)?)
        };
        Contender::new(name, work, read_sconce)
    }
    let ids = Input::ids([1, CONTEXT + 1], &mut Generator::seed(0))?;
    with_pytorch(on_each_backend!(sconce(&ids)), "Gpt2", &[ids], peers)
}

/// The features of one image.
pub(crate) fn dinov2(peers: &Peers) -> Result<Vec<Contender>> {
    fn sconce<B: Backend>(name: &'static str, image: &Input) -> Result<Contender> {
        let files = ModelFiles::open("facebook/dinov2-small")?;
        let (model, image) = (Dinov2::<B>::load(&files, &Device::default())?, image.sconce()?);
        Contender::new(name, move || Ok(model.forward(image.clone())?), read_sconce)
    }
    let image = Input::floats(&[1, 3, 224, 224], &mut Generator::seed(0))?;
    with_pytorch(on_each_backend!(sconce(&image)), "Dinov2", &[image], peers)
}

/// The features of 30 s of sound.
pub(crate) fn whisper_encoder(peers: &Peers) -> Result<Vec<Contender>> {
    fn sconce<B: Backend>(name: &'static str, sound: &Input) -> Result<Contender> {
        let files = ModelFiles::open("openai/whisper-tiny")?;
        let (model, sound) = (Whisper::<B>::load(&files, &Device::default())?, sound.sconce()?);
        Contender::new(name, move || Ok(model.encode(sound.clone())?), read_sconce)
    }
    let sound = Input::floats(&[1, 80, 3000], &mut Generator::seed(0))?;
    with_pytorch(on_each_backend!(sconce(&sound)), "WhisperEncoder", &[sound], peers)
}

/// One level of a U-Net. It goes down to half the size, and comes back up in both of the usual ways.
#[derive(Module)]
struct UnetBlock<B: Backend> {
    enter: (Conv2d<B>, GroupNorm<B>, Activation),
    down: (Conv2d<B>, GroupNorm<B>, Activation),
    up: ConvTranspose2d<B>,
    leave: (Conv2d<B>, GroupNorm<B>, Activation),
}

impl<B: Backend> UnetBlock<B> {
    const WIDTH: usize = 64;

    /// Its weights are the same on every backend.
    fn new() -> Result<Self> {
        let (device, width) = (&Device::default(), Self::WIDTH);
        let stage = |inputs, stride| -> Result<_> {
            let options = Conv2dOptions::default().stride([stride; 2]).padding([1, 1]);
            let conv = Conv2d::new(inputs, width, [3, 3], options, device)?;
            Ok((conv, GroupNorm::new(8, width, 1e-5, device)?, Activation::Silu))
        };
        let doubling = ConvTranspose2dOptions::default().stride([2, 2]);
        let up = ConvTranspose2d::new(width, width, [2, 2], doubling, device)?;
        let block = Self {
            enter: stage(width, 1)?,
            down: stage(width, 2)?,
            up,
            leave: stage(2 * width, 1)?,
        };
        block.initialize(&mut Generator::seed(0))?;
        Ok(block)
    }
}

impl<B: Backend> Forward<B> for UnetBlock<B> {
    fn forward(&self, x: Tensor<B>) -> sconce::Result<Tensor<B>> {
        let skip = x.apply(&self.enter)?;
        let low = skip.clone().apply(&self.down)?;
        let linear = InterpolateOptions::default().mode(InterpolateMode::Linear);
        let high = (low.clone().apply(&self.up)? + low.interpolate(&skip.shape()[2..], linear))?;
        Tensor::cat([skip, high], 1)?.apply(&self.leave)
    }
}

pub(crate) fn unet_block(peers: &Peers) -> Result<Vec<Contender>> {
    fn sconce<B: Backend>(name: &'static str, image: &Input) -> Result<Contender> {
        let (block, image) = (UnetBlock::<B>::new()?, image.sconce()?);
        Contender::new(name, move || Ok(image.clone().apply(&block)?), read_sconce)
    }
    let mut inputs = vec![Input::floats(&[1, 64, 128, 128], &mut Generator::seed(0))?];
    for (_, parameter) in UnetBlock::<NdArray>::new()?.parameters() {
        inputs.push(Input(parameter.get()?));
    }
    with_pytorch(on_each_backend!(sconce(&inputs[0])), "UnetBlock", &inputs, peers)
}
