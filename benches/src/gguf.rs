//! GGUF files beside llama.cpp: reading a prompt, and decoding one token after it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sconce::{Backend, BlockFormat, DType, Device, Generator, NdArray, Tensor, s};
use sconce_models::{Llama, ModelFiles};
use serde_json::json;

use crate::harness::Contender;
use crate::input::{Input, on_each_backend, read_sconce};
use crate::models::SMOLLM;
use crate::worker::{self, Peers};

/// How many tokens of a prompt are read at once, here and in llama.cpp.
const CHUNK: usize = 512;

#[derive(Clone, Copy)]
pub(crate) struct Workload {
    model: &'static str,
    format: &'static str,
    work: &'static str,
    depth: usize,
}

/// Each with its name, such as `gguf/smollm_q4_0_decode_128`.
pub(crate) fn workloads() -> Vec<(&'static str, Workload)> {
    let mut all = Vec::new();
    for model in ["smollm", "wide"] {
        for format in ["q8_0", "q4_0", "q4_k_m", "bf16"] {
            for (work, depth) in
                [("decode", 128), ("decode", 2048), ("prompt", 128), ("prompt", 2048)]
            {
                let name: &str = format!("gguf/{model}_{format}_{work}_{depth}").leak();
                all.extend(
                    (format != "bf16" || work == "decode")
                        .then_some((name, Workload { model, format, work, depth })),
                );
            }
        }
    }
    all
}

impl Workload {
    /// Each gives the scores after its last token.
    pub(crate) fn contenders(self, peers: &Peers) -> Result<Vec<Contender>> {
        let path = self.file()?;
        let path = path.to_str().context("the target folder's path is not UTF-8")?;
        let known = if self.work == "decode" { self.depth } else { 0 };
        let ids = Input::ids([1, self.depth + usize::from(known > 0)], &mut Generator::seed(0))?;
        let files = ModelFiles::open(path)?;
        let mut contenders = on_each_backend!(sconce(&files, &ids, known));
        contenders.extend(peers.contenders(&["llama.cpp"], &format!("{known}:{path}"), &[ids])?);
        // One activation that is rounded the other way moves all that follows it.
        contenders.iter_mut().for_each(|contender| contender.tolerance = 0.1);
        Ok(contenders)
    }

    /// Sconce writes the model as Q8_0, and llama.cpp makes the other formats from that.
    fn file(self) -> Result<PathBuf> {
        let folder = worker::target_folder()?.join("gguf");
        let named = |format| folder.join(format!("{}_{format}.gguf", self.model));
        let (source, path) = (named("q8_0"), named(self.format));
        if !source.exists() {
            fs::create_dir_all(&folder)?;
            let scratch = tempfile::tempdir_in(&folder)?;
            let model = if self.model == "wide" { write_wide(scratch.path())? } else { SMOLLM };
            sconce_models::quantize(
                &ModelFiles::open(model)?,
                BlockFormat::Q8_0,
                &source,
                |_, _| {},
            )?;
        }
        if !path.exists() {
            worker::requantize(&source, &path, self.format)?;
        }
        Ok(path)
    }
}

/// The model reads the first `known` tokens beforehand.
fn sconce<B: Backend>(
    name: &'static str,
    files: &ModelFiles,
    ids: &Input,
    known: usize,
) -> Result<Contender> {
    let (model, ids) = (Llama::<B>::load(files, None, &Device::default())?, ids.sconce()?);
    let (mut caches, len) = (model.new_caches(), ids.shape()[1]);
    let mut read_from = move |first: usize| {
        caches.iter_mut().for_each(|cache| cache.truncate(first));
        let mut features = None;
        for start in (first..len).step_by(CHUNK) {
            let chunk = ids.clone().narrow(1, start, CHUNK.min(len - start))?;
            features = Some(model.forward(&chunk, &mut caches)?);
        }
        anyhow::Ok(model.logits(features.context("there are no tokens")?.slice(s![0, -1])?)?)
    };
    if known > 0 {
        read_from(0)?;
    }
    Contender::new(name, move || read_from(known), read_sconce)
}

/// Writes a random Llama with four layers of Llama 3.2 1B's shape, and SmolLM2's vocabulary.
fn write_wide(folder: &Path) -> Result<&str> {
    let (width, hidden, keys, layers, vocabulary) = (2048, 8192, 512, 4, 49_152);
    let config = json!({
        "model_type": "llama", "vocab_size": vocabulary, "hidden_size": width, "intermediate_size": hidden,
        "num_hidden_layers": layers, "num_attention_heads": 32, "num_key_value_heads": 8,
        "max_position_embeddings": 8192, "tie_word_embeddings": true,
    });
    fs::write(folder.join("config.json"), config.to_string())?;
    for file in ["tokenizer.json", "tokenizer_config.json"] {
        fs::copy(ModelFiles::open(SMOLLM)?.path(file)?, folder.join(file))?;
    }
    let of_layer = [
        ("input_layernorm", vec![width]),
        ("self_attn.q_proj", vec![width, width]),
        ("self_attn.k_proj", vec![keys, width]),
        ("self_attn.v_proj", vec![keys, width]),
        ("self_attn.o_proj", vec![width, width]),
        ("post_attention_layernorm", vec![width]),
        ("mlp.gate_proj", vec![hidden, width]),
        ("mlp.up_proj", vec![hidden, width]),
        ("mlp.down_proj", vec![width, hidden]),
    ];
    let inner = (0..layers).flat_map(|layer| {
        of_layer.clone().map(|(name, shape)| (format!("layers.{layer}.{name}"), shape))
    });
    let outer =
        [("embed_tokens".to_owned(), vec![vocabulary, width]), ("norm".to_owned(), vec![width])];
    let (mut generator, mut tensors) = (Generator::seed(0), Vec::new());
    for (name, shape) in inner.chain(outer) {
        let noise =
            (Tensor::<NdArray>::randn(&*shape, DType::BF16, &mut generator, &Device::default())?
                * 0.02)?;
        tensors.push((
            format!("model.{name}.weight"),
            if shape.len() == 1 { (noise + 1.0)? } else { noise },
        ));
    }
    sconce::io::save_safetensors(
        folder.join("model.safetensors"),
        tensors.iter().map(|(name, x)| (name, x)),
        &[],
    )?;
    folder.to_str().context("the target folder's path is not UTF-8")
}
