//! Real checkpoints, on random inputs.

use anyhow::Result;
use candle_nn::{Module, VarBuilder};
use candle_transformers::models as theirs;
use rayon::prelude::*;
use sconce::backend::HostSlice;
use sconce::io::Weights;
use sconce::{Backend, DType, Device, Generator, s};
use sconce_models::{Bert, Llama, ModelFiles, ResNet18};

use crate::harness::Contender;
use crate::input::{Input, on_each_backend, read_candle, read_sconce};
use crate::worker::Peers;

pub(crate) const MINILM: &str = "sentence-transformers/all-MiniLM-L6-v2";
pub(crate) const SMOLLM: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const RESNET: &str = "timm/resnet18.a1_in1k";

/// How many tokens come before the one that is decoded.
pub(crate) const CONTEXT: usize = 32;

/// The features of each token.
pub(crate) fn minilm(shape: [usize; 2], peers: &Peers) -> Result<Vec<Contender>> {
    fn sconce<B: Backend>(
        name: &'static str,
        files: &ModelFiles,
        ids: &Input,
    ) -> Result<Contender> {
        let (model, ids) = (Bert::<B>::load(files, &Device::default())?, ids.sconce()?);
        Contender::new(name, move || Ok(model.forward(&ids, None, None)?), read_sconce)
    }
    let (files, ids) = (ModelFiles::open(MINILM)?, Input::ids(shape, &mut Generator::seed(0))?);
    let mut contenders = on_each_backend!(sconce(&files, &ids));

    let model =
        theirs::bert::BertModel::load(candle_weights(&files)?, &candle_bert_config(&files)?)?;
    let (tokens, types) = (ids.candle()?, ids.candle()?.zeros_like()?);
    let work = move || Ok(model.forward(&tokens, &types, None)?);
    contenders.push(Contender::new("candle", work, read_candle)?);
    contenders.extend(peers.contenders(&["pytorch", "onnxruntime"], "MiniLm", &[ids])?);
    Ok(contenders)
}

pub(crate) fn decode_f32(peers: &Peers) -> Result<Vec<Contender>> {
    let (files, ids, mut contenders) = decode(DType::F32)?;
    let config: theirs::llama::LlamaConfig =
        serde_json::from_slice(&std::fs::read(files.path("config.json")?)?)?;
    let (config, weights) = (config.into_config(false), candle_weights(&files)?);
    let mut cache = theirs::llama::Cache::new(true, weights.dtype(), &config, weights.device())?;
    let (model, tokens) = (theirs::llama::Llama::load(weights, &config)?, ids.candle()?);
    model.forward(&tokens.narrow(1, 0, CONTEXT)?, 0, &mut cache)?;
    let last = tokens.narrow(1, CONTEXT, 1)?;
    let work = move || Ok(model.forward(&last, CONTEXT, &mut cache.clone())?);
    contenders.push(Contender::new("candle", work, read_candle)?);
    contenders.extend(peers.contenders(&["pytorch"], "Decode", &[ids])?);
    Ok(contenders)
}

/// No peer keeps `BF16` weights and computes in `F32`.
pub(crate) fn decode_bf16(_: &Peers) -> Result<Vec<Contender>> {
    Ok(decode(DType::BF16)?.2)
}

/// The scores after one more token, and the time to read the weights.
fn decode(dtype: DType) -> Result<(ModelFiles, Input, Vec<Contender>)> {
    fn sconce<B: Backend>(
        name: &'static str,
        files: &ModelFiles,
        dtype: DType,
        ids: &Input,
    ) -> Result<Contender> {
        let (model, ids) =
            (Llama::<B>::load(files, Some(dtype), &Device::default())?, ids.sconce()?);
        let (mut caches, last) = (model.new_caches(), ids.clone().slice(s![.., CONTEXT..])?);
        model.forward(&ids.slice(s![.., ..CONTEXT])?, &mut caches)?;
        let work = move || {
            caches.iter_mut().for_each(|cache| cache.truncate(CONTEXT));
            Ok(model.logits(model.forward(&last, &mut caches)?)?)
        };
        Contender::new(name, work, read_sconce)
    }
    let (files, ids) =
        (ModelFiles::open(SMOLLM)?, Input::ids([1, CONTEXT + 1], &mut Generator::seed(0))?);
    let mut contenders = on_each_backend!(sconce(&files, dtype, &ids));
    let weights = Weights::open(files.path("model.safetensors")?)?;
    let count = |name| Ok(weights.shape(name)?.iter().product::<usize>());
    contenders.push(limit(weights.names().map(count).sum::<Result<usize>>()? * dtype.size()));
    Ok((files, ids, contenders))
}

/// Adds up `bytes` bytes of one buffer, on huge pages and on every thread. Each reads several runs
/// together, which is quicker than one.
fn limit(bytes: usize) -> Contender {
    const RUNS: usize = 4;
    let mut words = vec![0i64; bytes / size_of::<i64>()];
    sconce_kernels::advise_huge_pages(HostSlice::from(words.as_slice()).info());
    words.fill(1);
    let sum = |part: &[i64]| {
        let (lines, mut sums) = (part.as_chunks::<8>().0, [0i64; 8]);
        let apart = lines.len() / RUNS;
        for at in 0..apart {
            for run in 0..RUNS {
                sums = std::array::from_fn(|word| sums[word] + lines[run * apart + at][word]);
            }
        }
        sums.iter().chain(&part[apart * RUNS * 8..]).sum::<i64>()
    };
    Contender::yardstick("limit", move || Ok(words.par_chunks(250_000).map(sum).sum::<i64>()))
}

/// The scores of one image.
pub(crate) fn resnet18(peers: &Peers) -> Result<Vec<Contender>> {
    fn sconce<B: Backend>(
        name: &'static str,
        files: &ModelFiles,
        image: &Input,
    ) -> Result<Contender> {
        let (model, image) = (ResNet18::<B>::load(files, &Device::default())?, image.sconce()?);
        Contender::new(name, move || Ok(model.forward(image.clone())?), read_sconce)
    }
    let (files, image) =
        (ModelFiles::open(RESNET)?, Input::floats(&[1, 3, 224, 224], &mut Generator::seed(0))?);
    let mut contenders = on_each_backend!(sconce(&files, &image));
    let (model, pixels) =
        (theirs::resnet::resnet18(1000, candle_weights(&files)?)?, image.candle()?);
    contenders.push(Contender::new("candle", move || Ok(model.forward(&pixels)?), read_candle)?);
    contenders.extend(peers.contenders(&["pytorch"], "ResNet18", &[image])?);
    Ok(contenders)
}

pub(crate) fn candle_bert_config(files: &ModelFiles) -> Result<theirs::bert::Config> {
    Ok(serde_json::from_slice(&std::fs::read(files.path("config.json")?)?)?)
}

fn candle_weights(files: &ModelFiles) -> Result<VarBuilder<'static>> {
    let bytes = std::fs::read(files.path("model.safetensors")?)?;
    Ok(VarBuilder::from_buffered_safetensors(
        bytes,
        candle_core::DType::F32,
        &candle_core::Device::Cpu,
    )?)
}
