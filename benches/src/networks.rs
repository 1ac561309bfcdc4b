//! Small networks that are built from layers, beside the same in PyTorch, which gets our weights.
//!
//! The output of a training step is the first loss, and then the loss after one step.

use anyhow::Result;
use sconce::nn::{
    Activation, AdamW, Algorithm, BatchNorm, Checkpointed, Conv2d, Embedding, Forward, Lambda,
    LayerNorm, Linear, Lstm, LstmOptions, Module, Optimizer, Sequential, Sgd, SharedGenerator,
};
use sconce::{
    AnyBackend, AttentionOptions, Backend, Conv2dOptions, DType, Device, Generator, Pool2dOptions,
    Tensor, memory,
};

use crate::harness::Contender;
use crate::input::{Input, on_each_device, read_sconce};
use crate::worker::Peers;

type Build = fn(&Device<AnyBackend>) -> sconce::Result<Sequential<AnyBackend>>;

/// One step of SGD on 32 images of 32 by 32.
pub(crate) fn cnn_step(peers: &Peers) -> Result<Vec<Contender>> {
    let generator = &mut Generator::seed(0);
    let inputs = [Input::floats(&[32, 3, 32, 32], generator)?, classes(10, &[32], generator)?];
    training("CnnStep", cnn, || Sgd::new(0.01).momentum(0.9).into(), inputs, peers)
}

/// One step of AdamW on 12 texts of 64 tokens.
pub(crate) fn gpt_step(peers: &Peers) -> Result<Vec<Contender>> {
    let generator = &mut Generator::seed(0);
    let inputs = [classes(TOKENS, &[12, 64], generator)?, classes(TOKENS, &[12 * 64], generator)?];
    training("GptStep", |device| gpt(4, false, device), || AdamW::new(1e-3).into(), inputs, peers)
}

/// One step of SGD for an LSTM of width 128, on 32 sequences of 128.
pub(crate) fn lstm_step(peers: &Peers) -> Result<Vec<Contender>> {
    let generator = &mut Generator::seed(0);
    let inputs =
        [Input::floats(&[32, 128, 128], generator)?, classes(128, &[32 * 128], generator)?];
    let build: Build = |device| {
        Ok(Sequential::new().with(Recurrent(Lstm::new(128, 128, LstmOptions::default(), device)?)))
    };
    training("LstmStep", build, || Sgd::new(0.1).into(), inputs, peers)
}

/// `gpt_step` with 12 layers, whose activations are computed again, beside the same with them kept.
pub(crate) fn checkpointing() -> Result<Vec<Contender>> {
    let generator = &mut Generator::seed(0);
    let inputs = [classes(TOKENS, &[12, 64], generator)?, classes(TOKENS, &[12 * 64], generator)?];
    let with = |build| steps(build, || AdamW::new(1e-3).into(), &inputs);
    let (recomputed, kept) =
        (with(|device| gpt(12, true, device))?, with(|device| gpt(12, false, device))?);
    let kept = kept
        .into_iter()
        .zip(["kept/ndarray", "kept/candle", "kept/tch"])
        .map(|(it, name)| Contender { name, ..it });
    Ok(recomputed.into_iter().chain(kept).collect())
}

/// MobileNetV2's scores for one image.
pub(crate) fn mobilenet(peers: &Peers) -> Result<Vec<Contender>> {
    let image = Input::floats(&[1, 3, 224, 224], &mut Generator::seed(0))?;
    let mut contenders = on_each_device(|name, device| {
        let model = initialized(mobilenet_v2, device)?;
        let image = image.0.clone().to_backend(device)?;
        Contender::new(name, move || Ok(model.forward(image.clone())?), read_sconce)
    })?;
    let inputs = with_weights([image], mobilenet_v2)?;
    contenders.extend(peers.contenders(&["pytorch"], "MobileNet", &inputs)?);
    Ok(contenders)
}

fn training(
    work: &str,
    build: Build,
    algorithm: fn() -> Algorithm,
    inputs: [Input; 2],
    peers: &Peers,
) -> Result<Vec<Contender>> {
    let mut contenders = steps(build, algorithm, &inputs)?;
    contenders.extend(peers.contenders(&["pytorch"], work, &with_weights(inputs, build)?)?);
    Ok(contenders)
}

fn steps(
    build: Build,
    algorithm: fn() -> Algorithm,
    inputs: &[Input; 2],
) -> Result<Vec<Contender>> {
    on_each_device(|name, device| {
        let model = initialized(build, device)?;
        model.requires_grad(true)?;
        model.train(&SharedGenerator::seed(0));
        let mut optimizer = Optimizer::new(model.parameters(), algorithm())?;
        let [x, targets] = inputs.each_ref().map(|input| input.0.clone().to_backend(device));
        let (x, targets) = (x?, targets?);
        let mut step = move || -> Result<f32> {
            let loss = model.forward(x.clone())?.flatten(0, -2)?.cross_entropy(&targets)?;
            optimizer.step(&mut loss.backward()?)?;
            Ok(loss.item()?)
        };
        let (first, (second, report)) = (step()?, memory::measure(&mut step));
        let (output, peak_bytes) = (Some(vec![first, second?]), Some(report.peak_bytes));
        Ok(Contender { output, peak_bytes, ..Contender::yardstick(name, step) })
    })
}

fn classes(count: usize, shape: &[usize], generator: &mut Generator) -> Result<Input> {
    let (count, device) = (count.try_into()?, &Device::default());
    Ok(Input(Tensor::randint(0, count, shape, DType::I64, generator, device)?))
}

/// Its weights are the same on every backend.
fn initialized(build: Build, device: &Device<AnyBackend>) -> Result<Sequential<AnyBackend>> {
    let model = build(device)?;
    model.initialize(&mut Generator::seed(0))?;
    // With the default filters, a deep network's output hardly depends on its input.
    for (_, parameter) in model.parameters() {
        if parameter.get()?.rank() == 4 {
            parameter.set((parameter.get()? * 6f64.sqrt())?)?;
        }
    }
    Ok(model)
}

fn with_weights(inputs: impl Into<Vec<Input>>, build: Build) -> Result<Vec<Input>> {
    let mut inputs = inputs.into();
    for (_, parameter) in initialized(build, &Device::default())?.parameters() {
        inputs.push(Input(parameter.get()?.to_backend(&Device::default())?));
    }
    Ok(inputs)
}

/// A convolution with no bias, a batch norm and an activation.
fn stage<B: Backend>(
    [inputs, outputs, size]: [usize; 3],
    options: Conv2dOptions,
    activation: Activation,
    device: &Device<B>,
) -> sconce::Result<(Conv2d<B>, BatchNorm<B>, Activation)> {
    let mut conv = Conv2d::new(inputs, outputs, [size; 2], options.padding([size / 2; 2]), device)?;
    conv.bias = None;
    Ok((conv, BatchNorm::new(outputs, 1e-5, device)?, activation))
}

fn cnn<B: Backend>(device: &Device<B>) -> sconce::Result<Sequential<B>> {
    let mut model = Sequential::new();
    for [inputs, outputs] in [[3, 32], [32, 64], [64, 128]] {
        model = model
            .with(stage([inputs, outputs, 3], Conv2dOptions::default(), Activation::Relu, device)?)
            .with(Lambda::new(|x| x.max_pool2d(Pool2dOptions::default())));
    }
    Ok(model.with(Lambda::new(|x| x.flatten(1, -1))).with(Linear::new(128 * 4 * 4, 10, device)?))
}

/// Layers whose input is added to their output.
#[derive(Clone, Module)]
struct Residual<B: Backend>(Sequential<B>);

impl<B: Backend> Forward<B> for Residual<B> {
    fn forward(&self, x: Tensor<B>) -> sconce::Result<Tensor<B>> {
        self.0.forward(x.clone())? + x
    }
}

/// An LSTM's hidden states, from zeros.
#[derive(Clone, Module)]
struct Recurrent<B: Backend>(Lstm<B>);

impl<B: Backend> Forward<B> for Recurrent<B> {
    fn forward(&self, x: Tensor<B>) -> sconce::Result<Tensor<B>> {
        Ok(self.0.forward(x, None)?.0)
    }
}

fn mobilenet_v2<B: Backend>(device: &Device<B>) -> sconce::Result<Sequential<B>> {
    /// The expansion, the channels, the number of blocks, and the first one's stride.
    const LEVELS: [[usize; 4]; 7] = [
        [1, 16, 1, 1],
        [6, 24, 2, 2],
        [6, 32, 3, 2],
        [6, 64, 4, 2],
        [6, 96, 3, 1],
        [6, 160, 3, 2],
        [6, 320, 1, 1],
    ];
    let plain = Conv2dOptions::default();
    let activated = |sizes, options| stage(sizes, options, Activation::Relu6, device);
    let mut model = Sequential::new().with(activated([3, 32, 3], plain.stride([2, 2]))?);
    let mut inputs = 32;
    for [expansion, outputs, count, stride] in LEVELS {
        for stride in [stride].into_iter().chain([1].repeat(count - 1)) {
            let (hidden, mut block) = (inputs * expansion, Sequential::new());
            if expansion > 1 {
                block = block.with(activated([inputs, hidden, 1], plain)?);
            }
            let block = block
                .with(activated([hidden, hidden, 3], plain.stride([stride; 2]).groups(hidden))?)
                .with(stage([hidden, outputs, 1], plain, Activation::Identity, device)?);
            let keeps_shape = stride == 1 && inputs == outputs;
            model = if keeps_shape { model.with(Residual(block)) } else { model.with(block) };
            inputs = outputs;
        }
    }
    Ok(model
        .with(activated([inputs, 1280, 1], plain)?)
        .with(Lambda::new(|x| x.mean([2, 3])))
        .with(Linear::new(1280, 1000, device)?))
}

/// The size of a vocabulary of characters.
const TOKENS: usize = 65;

/// The embeddings of tokens, and of their positions.
#[derive(Clone, Module)]
struct Embeddings<B: Backend>(Embedding<B>, Embedding<B>);

impl<B: Backend> Forward<B> for Embeddings<B> {
    fn forward(&self, ids: Tensor<B>) -> sconce::Result<Tensor<B>> {
        self.0.forward(ids)? + &self.1.weight
    }
}

fn gpt<B: Backend>(
    layers: usize,
    recomputes: bool,
    device: &Device<B>,
) -> sconce::Result<Sequential<B>> {
    const WIDTH: usize = 128;
    let norm = || LayerNorm::new(WIDTH, 1e-5, device);
    let linear = |inputs, outputs| Linear::new(inputs, outputs, device);
    let attend = Lambda::new(|x: Tensor<B>| {
        let [queries, keys, values] =
            x.unflatten(-1, [12, WIDTH / 4])?.transpose(1, 2)?.chunks(1)?;
        let options = AttentionOptions::default().causal(true);
        queries.attention(keys, values, options)?.transpose(1, 2)?.flatten(2, 3)
    });
    let tables = [TOKENS, 64].map(|count| Embedding::new(count, WIDTH, device));
    let [tokens, positions] = tables;
    let mut model = Sequential::new().with(Embeddings(tokens?, positions?));
    for _ in 0..layers {
        let mixing = (norm()?, linear(WIDTH, 3 * WIDTH)?, attend.clone(), linear(WIDTH, WIDTH)?);
        let mlp = (norm()?, linear(WIDTH, 4 * WIDTH)?, Activation::Gelu, linear(4 * WIDTH, WIDTH)?);
        let layer =
            (Residual(Sequential::new().with(mixing)), Residual(Sequential::new().with(mlp)));
        model = if recomputes { model.with(Checkpointed::new(layer)) } else { model.with(layer) };
    }
    Ok(model.with(norm()?).with(linear(WIDTH, TOKENS)?))
}
