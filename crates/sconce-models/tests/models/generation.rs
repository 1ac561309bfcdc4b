//! The decoders, and the `generate` command.

use std::fs;

use sconce::prelude::*;
use sconce::{AnyBackend, ErrorKind};
use sconce_models::{Gpt2, Llama, ModelFiles, Sampler, TextGenerator};
use serde_json::{Value, json};

use crate::folders::name;
use crate::{command, data, devices, read_json, run};

/// `make_llama.py` writes it.
const TINY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/llama");

fn generate(prompt: &str, args: &[&str]) -> Result<Value, String> {
    run(command("generate", args).args(["--json", "--", prompt]))
        .map(|text| serde_json::from_str(&text).unwrap())
}

#[test]
fn tokens_match_pytorch() {
    let expected: Value = serde_json::from_str(include_str!("../data/generate.json")).unwrap();
    let prompt = expected["prompt"].as_str().unwrap();
    for device in devices() {
        for dtype in [&[][..], &["--dtype", "f32"]] {
            let found =
                generate(prompt, &[&["--max-tokens", "24", "--device", device], dtype].concat());
            let wanted = json!({"tokens": expected["tokens"], "text": expected["text"]});
            assert_eq!(found.unwrap(), wanted, "on {device} with {dtype:?}");
        }
    }
    let after_a_mark = generate("a broken \u{fffd}", &["--max-tokens", "1"]).unwrap();
    assert!(!after_a_mark["text"].as_str().unwrap().starts_with('\u{fffd}'), "{after_a_mark}");
    let streamed = run(&mut command("generate", &[prompt, "--max-tokens", "3"])).unwrap();
    assert_eq!(streamed, format!("{prompt} the primary colors\n"));
}

#[test]
fn gpt2_tokens_match_pytorch() {
    let expected = read_json("gpt2.json");
    let [prompt, model] = ["prompt", "model"].map(|key| expected[key].as_str().unwrap());
    for device in devices() {
        let found = generate(prompt, &["--model", model, "--max-tokens", "24", "--device", device]);
        let wanted = json!({"tokens": expected["tokens"], "text": expected["text"]});
        assert_eq!(found.unwrap(), wanted, "on {device}");
    }
}

/// Compares the tiny checkpoints in `tests/data` with transformers, however the tokens are cut.
macro_rules! families_match {
    ($($family:ident: $Model:ident),+) => {$(
        #[test]
        fn $family() -> Result<()> {
            let expected = read_json(concat!(stringify!($family), "/expected.json"));
            let ids: [[i64; 9]; 2] = serde_json::from_value(expected["ids"].clone()).unwrap();
            let logits: Vec<f32> = serde_json::from_value(expected["logits"].clone()).unwrap();
            for device in devices() {
                let device: Device<AnyBackend> = device.parse()?;
                let model = $Model::load(&ModelFiles::open(&data(stringify!($family)))?, None, &device)?;
                let expected = Tensor::from_slice(&logits, [2, 9, 5], &device)?;
                for cuts in [&[9][..], &[4, 1, 1, 3]] {
                    let mut caches = model.new_caches();
                    let unknown = Tensor::from_array([[5i64], [0]], &device)?;
                    let error = model.forward(&unknown, &mut caches).unwrap_err();
                    assert_eq!(error.kind(), ErrorKind::Index);
                    let parts = Tensor::from_array(ids, &device)?.split(cuts, 1)?;
                    let features = parts.iter().map(|part| model.forward(part, &mut caches));
                    let found = model.logits(Tensor::cat(features, 1)?)?;
                    assert!(found.allclose(&expected, 0.0, 1e-5)?, "{cuts:?} on {device}");
                }
            }
            Ok(())
        }
    )+};
}

mod every_option_of_a_config_matches_transformers {
    use super::*;

    families_match!(llama: Llama, qwen2: Llama, qwen3: Llama, gpt2: Gpt2);
}

/// The tiny model, whose tokens are the letters `a` to `e`, with some of its config replaced.
fn tiny_with(changes: &Value) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(format!("{TINY}/model.safetensors"), folder.path().join("model.safetensors")).unwrap();
    let mut config: Value =
        serde_json::from_str(include_str!("../data/llama/config.json")).unwrap();
    config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let words = json!({"type": "WordLevel", "vocab": {"a": 0, "b": 1, "c": 2, "d": 3, "e": 4}, "unk_token": "a"});
    let tokenizer = json!({"pre_tokenizer": {"type": "Whitespace"}, "model": words});
    for (file, value) in [("config.json", config), ("tokenizer.json", tokenizer)] {
        fs::write(folder.path().join(file), value.to_string()).unwrap();
    }
    folder
}

fn tokens(folder: &tempfile::TempDir, prompt: &str, args: &[&str]) -> Result<Vec<u32>, String> {
    let mut output = generate(prompt, &[&["--model", name(folder)], args].concat())?;
    Ok(serde_json::from_value(output["tokens"].take()).unwrap())
}

#[test]
fn a_seed_gives_one_text_on_every_backend() {
    let endless = tiny_with(&json!({"eos_token_id": null}));
    let sampled =
        |seed, device| tokens(&endless, "b c", &["--seed", seed, "--device", device]).unwrap();
    let first = sampled("1", "ndarray");
    assert_eq!(first.len(), 38, "the model's length is 40");
    devices().for_each(|device| assert_eq!(sampled("1", device), first, "on {device}"));
    assert_ne!(sampled("2", "ndarray"), first);

    let end = first.iter().position(|&token| token >= 3).unwrap();
    assert_eq!(tokens(&tiny_with(&json!({})), "b c", &["--seed", "1"]).unwrap(), first[..=end]);
    assert_eq!(tokens(&endless, "", &[]), tokens(&endless, "a", &[]));
    assert_eq!(tokens(&endless, "a", &["--max-tokens", "0"]), Ok(Vec::new()));
}

#[test]
fn a_prompt_that_is_read_in_parts_gives_what_the_whole_would() -> Result<()> {
    let folder = tiny_with(&json!({"max_position_embeddings": 2000, "eos_token_id": null}));
    let (files, device) = (ModelFiles::open(name(&folder))?, Device::<AnyBackend>::default());
    let (model, writer) =
        (Llama::load(&files, None, &device)?, TextGenerator::load(&files, None, &device)?);
    for len in [512, 513, 1100] {
        let mut ids: Vec<i64> = (0..len).map(|at| at * at / 7 % 5).collect();
        let prompt: String =
            ids.iter().map(|&id| ["a ", "b ", "c ", "d ", "e "][id as usize]).collect();
        let mut sampler = Sampler::seeded(1);
        for piece in writer.generate(&prompt, sampler.clone())?.take(6) {
            let whole = Tensor::from_slice(&ids, [1, ids.len()], &device)?;
            let last = model.forward(&whole, &mut model.new_caches())?.slice(s![0, -1])?;
            ids.push(sampler.choose(model.logits(last)?)?);
            assert_eq!(Some(&piece?.token.into()), ids.last(), "after {len} tokens");
        }
        assert_eq!(ids.len() as i64, len + 6);
    }
    Ok(())
}

#[test]
fn what_cannot_be_generated_is_one_message() {
    let long = "a ".repeat(40);
    let table: [(Value, &str, &[&str], &str); 9] = [
        (json!({}), &long, &[], "40 tokens leaves no room"),
        (json!({}), "a", &["--temperature", "-1"], "temperature"),
        (json!({}), "a", &["--top-p", "0"], "top-p"),
        (json!({"bos_token_id": null}), "", &[], "prompt is empty"),
        (json!({"model_type": "t5"}), "a", &[], "t5"),
        (json!({"num_key_value_heads": 0}), "a", &[], "0 key heads"),
        (
            json!({"attention_bias": false}),
            "a",
            &[],
            "_proj.bias, which its config.json has no use",
        ),
        (json!({"rope_scaling": {"type": "yarn"}}), "a", &[], "yarn"),
        (json!({"rope_scaling": {"type": "linear"}}), "a", &[], "factor"),
    ];
    for (changes, prompt, args, expected) in table {
        let message = tokens(&tiny_with(&changes), prompt, args).unwrap_err();
        assert!(message.contains(expected) && message.lines().count() == 1, "{message}");
    }
}
