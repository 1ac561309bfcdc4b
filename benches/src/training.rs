//! One step of fine-tuning MiniLM: eight texts of 64 tokens as four pairs, by AdamW, with no dropout.
//!
//! The output is the first loss, and then the loss after one step.

use std::collections::HashMap;

use anyhow::Result;
use candle_core::{Tensor as Native, Var};
use candle_nn::{Module as _, Optimizer as _};
use candle_transformers::models::bert::Config;
use sconce::nn::{AdamW, Module, Optimizer};
use sconce::{Backend, DType, Device, Generator, Tensor, memory};
use sconce_models::{Bert, ModelFiles};

use crate::harness::Contender;
use crate::input::{Input, on_each_backend};
use crate::models::{MINILM, candle_bert_config};
use crate::worker::Peers;

const RATE: f64 = 2e-5;

pub(crate) fn finetune_step(peers: &Peers) -> Result<Vec<Contender>> {
    let (files, ids) = (ModelFiles::open(MINILM)?, Input::ids([8, 64], &mut Generator::seed(0))?);
    let mut contenders = on_each_backend!(sconce(&files, &ids));
    contenders.push(candle(&files, &ids)?);
    contenders.extend(peers.contenders(&["pytorch"], "Finetune", &[ids])?);
    Ok(contenders)
}

fn sconce<B: Backend>(name: &'static str, files: &ModelFiles, ids: &Input) -> Result<Contender> {
    let (model, ids) = (Bert::<B>::load(files, &Device::default())?, ids.sconce()?);
    model.requires_grad(true)?;
    let mut optimizer = Optimizer::new(model.parameters(), AdamW::new(RATE))?;
    let mut step = move || -> Result<f32> {
        let pooled = model.forward(&ids, None, None)?.mean(1)?;
        let norm = pooled.clone().square()?.sum_keepdim(-1)?.sqrt()?;
        let [left, right] = (pooled / norm)?.chunks(0)?;
        let targets = Tensor::arange(0, 4, 1, DType::I64, &ids.device())?;
        let loss = (left.linear(right, None)? * 20.0)?.cross_entropy(targets)?;
        optimizer.step(&mut loss.backward()?)?;
        Ok(loss.item()?)
    };
    let (first, (second, report)) = (step()?, memory::measure(&mut step));
    let (output, peak_bytes) = (Some(vec![first, second?]), Some(report.peak_bytes));
    Ok(Contender { output, peak_bytes, ..Contender::yardstick(name, step) })
}

/// candle's own BERT would not do: its fused `layer_norm` loses the gradient without a word.
struct CandleBert {
    weights: HashMap<String, Var>,
    config: Config,
}

impl CandleBert {
    fn part(&self, name: &str, part: &str) -> &Native {
        &self.weights[&format!("{name}.{part}")]
    }

    fn linear(&self, name: &str, x: &Native) -> candle_core::Result<Native> {
        candle_nn::Linear::new(
            self.part(name, "weight").clone(),
            Some(self.part(name, "bias").clone()),
        )
        .forward(x)
    }

    fn norm(&self, name: &str, x: &Native) -> candle_core::Result<Native> {
        let (name, eps) = (format!("{name}.LayerNorm"), self.config.layer_norm_eps as f32);
        candle_nn::ops::layer_norm_slow(
            x,
            self.part(&name, "weight"),
            self.part(&name, "bias"),
            eps,
        )
    }

    fn forward(&self, ids: &Native) -> candle_core::Result<Native> {
        let ((batch, length), heads) = (ids.dims2()?, self.config.num_attention_heads);
        let table = |name: &str| self.part(&format!("embeddings.{name}_embeddings"), "weight");
        let places =
            table("position").narrow(0, 0, length)?.broadcast_add(&table("token_type").get(0)?)?;
        let words = table("word").embedding(&ids.flatten_all()?)?.reshape((batch, length, ()))?;
        let x = self.norm("embeddings", &words.broadcast_add(&places)?)?;
        (0..self.config.num_hidden_layers).try_fold(x, |x, layer| {
            let name = |part: &str| format!("encoder.layer.{layer}.{part}");
            let split = |part| {
                self.linear(&name(part), &x)?
                    .reshape((batch, length, heads, ()))?
                    .transpose(1, 2)?
                    .contiguous()
            };
            let queries = split("attention.self.query")?;
            let scores = (queries.matmul(&split("attention.self.key")?.t()?)?
                / (queries.dim(3)? as f64).sqrt())?;
            let mixed =
                candle_nn::ops::softmax(&scores, 3)?.matmul(&split("attention.self.value")?)?;
            let mixed = self.linear(
                &name("attention.output.dense"),
                &mixed.transpose(1, 2)?.flatten_from(2)?,
            )?;
            let x = self.norm(&name("attention.output"), &(mixed + &x)?)?;
            let hidden = self.linear(&name("intermediate.dense"), &x)?.gelu_erf()?;
            self.norm(&name("output"), &(self.linear(&name("output.dense"), &hidden)? + x)?)
        })
    }
}

fn candle(files: &ModelFiles, ids: &Input) -> Result<Contender> {
    let cpu = &candle_core::Device::Cpu;
    let stored = candle_core::safetensors::load(files.path("model.safetensors")?, cpu)?;
    let floats = stored.into_iter().filter(|(_, tensor)| tensor.dtype().is_float());
    let weights = floats
        .map(|(name, tensor)| Ok((name, Var::from_tensor(&tensor)?)))
        .collect::<Result<_>>()?;
    let model = CandleBert { weights, config: candle_bert_config(files)? };
    let mut optimizer = candle_nn::AdamW::new_lr(model.weights.values().cloned().collect(), RATE)?;
    let (ids, targets) = (ids.candle()?, Native::arange(0u32, 4, cpu)?);
    let mut step = move || -> Result<f32> {
        let pooled = model.forward(&ids)?.mean(1)?;
        let halves = pooled.broadcast_div(&pooled.sqr()?.sum_keepdim(1)?.sqrt()?)?.chunk(2, 0)?;
        let loss = candle_nn::loss::cross_entropy(
            &(halves[0].matmul(&halves[1].t()?)? * 20.0)?,
            &targets,
        )?;
        optimizer.backward_step(&loss)?;
        Ok(loss.to_scalar()?)
    };
    let output = Some(vec![step()?, step()?]);
    Ok(Contender { output, ..Contender::yardstick("candle", step) })
}
