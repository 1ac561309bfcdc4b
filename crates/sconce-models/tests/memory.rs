//! What the models keep resident. That belongs to the whole process, so this is one test, in a binary
//! of its own. `EMBED_CALLS` sets how many calls are watched.

#![cfg(target_os = "linux")]

use std::ops::Range;
use std::process::Command;

use sconce::nn::Module;
use sconce::prelude::*;
use sconce::{AnyBackend, memory};
use sconce_models::{Embedder, Llama, ModelFiles, Sampler, TextGenerator};

/// The calls after which the lengths of the texts repeat.
const ROUND: usize = 1009;

#[test]
fn memory_is_as_promised() -> Result<()> {
    let names =
        [("ndarray", true), ("candle", cfg!(feature = "candle")), ("tch", cfg!(feature = "tch"))];
    let devices = names.iter().filter(|name| name.1).map(|name| name.0.parse());
    let devices: Vec<Device<AnyBackend>> = devices.collect::<Result<_>>()?;
    // Each model is kept, or the next would fill the space that the allocator had held on to.
    let _models = devices.iter().map(a_model_is_its_weights).collect::<Result<Vec<_>>>()?;
    let file = tempfile::NamedTempFile::new().unwrap();
    let quantize = ["quantize", "--type", "q4_0", "--output", file.path().to_str().unwrap()];
    assert!(
        Command::new(env!("CARGO_BIN_EXE_sconce-models"))
            .args(quantize)
            .output()
            .unwrap()
            .status
            .success()
    );
    let _quantized = devices
        .iter()
        .map(|it| a_gguf_model_is_its_file(quantize[4], it))
        .collect::<Result<Vec<_>>>()?;
    devices.iter().try_for_each(embedding_does_not_grow)
}

fn a_model_is_its_weights(device: &Device<AnyBackend>) -> Result<Llama<AnyBackend>> {
    let files = ModelFiles::open("HuggingFaceTB/SmolLM2-135M-Instruct")?;
    files.path("model.safetensors")?;
    memory::release_pool();
    let before = resident_mb();
    let model = Llama::load(&files, None, device)?;
    model
        .logits(model.forward(&Tensor::from_array([[1i64]], device)?, &mut model.new_caches())?)?;
    let bytes = model
        .parameters()
        .into_iter()
        .map(|(_, it)| it.shape().iter().product::<usize>() * it.dtype().size());
    let ratio = (resident_mb() - before) / (bytes.sum::<usize>() as f64 / 1e6);
    println!("{device}: a loaded model is resident in {ratio:.3} of its weights' bytes");
    assert!((0.9..=1.15).contains(&ratio), "{ratio} on {device}");
    Ok(model)
}

fn a_gguf_model_is_its_file(
    path: &str,
    device: &Device<AnyBackend>,
) -> Result<TextGenerator<AnyBackend>> {
    memory::release_pool();
    let before = resident_mb();
    let model = TextGenerator::load(&ModelFiles::open(path)?, None, device)?;
    model
        .generate("Once upon a time", Sampler::greedy())?
        .take(4)
        .try_for_each(|it| it.map(drop))?;
    let ratio = (resident_mb() - before) / (std::fs::metadata(path).unwrap().len() as f64 / 1e6);
    println!("{device}: a Q4_0 model and its tokenizer are resident in {ratio:.3} of their file");
    assert!((0.9..=1.15).contains(&ratio), "{ratio} on {device}");
    Ok(model)
}

fn embedding_does_not_grow(device: &Device<AnyBackend>) -> Result<()> {
    let calls = std::env::var("EMBED_CALLS").map_or(100, |calls| calls.parse().unwrap());
    let model =
        Embedder::load(&ModelFiles::open("sentence-transformers/all-MiniLM-L6-v2")?, device)?;
    // Every length comes up in time, and the short ones most.
    let words = |call: usize| (call * 389 % ROUND).pow(3) * 255 / ROUND.pow(3);
    // The allocator gives back and retakes a few MB from one call to the next, so the highs of two
    // spans of calls are compared, and not two moments.
    let highest = |mut span: Range<usize>| {
        span.try_fold(0.0, |high, call| {
            model.embed(&["word ".repeat(words(call))]).map(|_| resident_mb().max(high))
        })
    };
    // The pool and the allocator fill first. LibTorch's own buffers take a whole round to do so.
    let warm_up = if device.to_string() == "tch" { ROUND } else { 100.max(calls / 10) };
    let before = highest(0..warm_up)?;
    let growth = highest(warm_up..warm_up + calls)? - before;
    let pool = memory::pool_bytes() as f64 / 1e6;
    println!(
        "{device}: {calls} calls of 2 to 256 tokens add {growth:.1} MB, with {pool:.1} MB in the pool"
    );
    assert!(growth < 5.0, "{growth} MB on {device}");
    Ok(())
}

fn resident_mb() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() * 1024.0 / 1e6
}
