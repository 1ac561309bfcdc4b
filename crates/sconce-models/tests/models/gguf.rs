//! GGUF files, against llama.cpp. `make_gguf.py` wrote the tiny ones, and what llama.cpp gives.

use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use sconce::io::{GgufValue, Weights, save_gguf};
use sconce::nn::Module;
use sconce::prelude::*;
use sconce::{AnyBackend, BlockFormat, NdArray};
use sconce_models::{Chat, ChatTemplate, Llama, ModelFiles, Sampler, TextGenerator};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use crate::folders::name;
use crate::{command, data, devices, read_json, run};

const TINY: [&str; 4] = ["llama2", "llama3", "qwen2", "qwen3"];

fn tiny(model: &str) -> String {
    data(&format!("gguf/{model}.gguf"))
}

fn output(subcommand: &str, model: &str, args: &[&str]) -> Result<Value, String> {
    run(command(subcommand, args).args(["--json", "--model", model])).map(|it| it.parse().unwrap())
}

fn texts() -> Vec<String> {
    serde_json::from_value(read_json("gguf/expected.json")["texts"].take()).unwrap()
}

/// How far the first scores after the text that is code are from llama.cpp's, as a share of their length.
fn scores_differ_by(
    model: &Llama<AnyBackend>,
    expected: &Value,
    device: &Device<AnyBackend>,
) -> Result<f32> {
    let ids: Vec<i64> = serde_json::from_value(expected["tokens"][5].clone()).unwrap();
    let theirs: Vec<f32> = serde_json::from_value(expected["scores"].clone()).unwrap();
    let (ids, mut caches) = (Tensor::from_slice(&ids, [1, ids.len()], device)?, model.new_caches());
    model.forward(&ids.clone().slice(s![.., ..-1])?, &mut caches)?;
    let ours = model.logits(model.forward(&ids.slice(s![.., -1..])?, &mut caches)?)?.slice(s![
        0,
        0,
        ..64
    ])?;
    let theirs = Tensor::from_vec(theirs, 64, device)?;
    ((ours - &theirs)?.norm(2.0, 0)? / theirs.norm(2.0, 0))?.item()
}

fn check_tokens_and_perplexity(path: &str, expected: &Value, tolerance: f64) -> Result<()> {
    let model =
        TextGenerator::load(&ModelFiles::open(path)?, None, &Device::<AnyBackend>::default())?;
    for (text, tokens) in texts().iter().zip(expected["tokens"].as_array().unwrap()) {
        assert_eq!(&json!(model.tokenize(text)?), tokens, "{text:?} in {path}");
    }
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, format!("\u{feff}{}", texts().concat())).unwrap();
    let (ours, theirs) = (
        output("perplexity", path, &[name(&file), "--context", "24"]).unwrap(),
        &expected["perplexity"],
    );
    let ratio = ours["perplexity"].as_f64().unwrap() / theirs["perplexity"].as_f64().unwrap();
    assert!(
        ours["tokens"] == theirs["tokens"] && (ratio - 1.0).abs() < tolerance,
        "{ours} in {path}, not {theirs}"
    );
    Ok(())
}

#[test]
fn each_family_and_tokenizer_matches_llama_cpp() -> Result<()> {
    for model in TINY {
        let (files, expected) =
            (ModelFiles::open(&tiny(model))?, &read_json("gguf/expected.json")[model]);
        check_tokens_and_perplexity(&tiny(model), expected, 0.01)?;
        for device in devices() {
            let device: Device<AnyBackend> = device.parse()?;
            for (dtype, rounds) in [(None, true), (None, false), (Some(DType::F32), true)] {
                let llama = Llama::load(&files, dtype, &device)?.round_activations(rounds);
                let matrices = llama.parameters().into_iter().filter(|it| it.1.shape().len() == 2);
                assert!({ matrices }.all(|it| it.1.quantized().is_some() == dtype.is_none()));
                let error = scores_differ_by(&llama, expected, &device)?;
                assert!(error < 0.04, "{model} is off by {error} on {device}, as {dtype:?}");
            }
        }
        let (copy, device) = (NamedTempFile::new().unwrap(), Device::default());
        sconce_models::quantize(&files, BlockFormat::Q8_0, &copy, |_, _| {})?;
        let error = scores_differ_by(
            &Llama::load(&ModelFiles::open(name(&copy))?, None, &device)?,
            expected,
            &device,
        )?;
        assert!(error < 0.06, "{model} is off by {error} once it is written again");
    }
    Ok(())
}

#[test]
fn a_real_model_is_quantised_and_runs_alone() -> Result<()> {
    let (folder, original) = (TempDir::new().unwrap(), "HuggingFaceTB/SmolLM2-135M-Instruct");
    let path = &format!("{}/smol.gguf", name(&folder));
    output("quantize", original, &["--type", "Q8_0", "--output", path]).unwrap();
    // The text is short, so one rounding that goes the other way shows.
    check_tokens_and_perplexity(path, &read_json("gguf/expected.json")["smollm"], 0.03)?;
    // After this sentence, ending the reply and going on score nearly the same.
    let question = ["--chat", "What is the capital of France?", "--max-tokens", "7"];
    let expected = output("generate", original, &question).unwrap();
    assert_eq!(expected["text"], "The capital of France is Paris.");
    for device in devices() {
        assert_eq!(
            output("generate", path, &[&question[..], &["--device", device]].concat()).unwrap(),
            expected
        );
    }
    for model in [original, path] {
        let files = ModelFiles::open(model)?;
        let model = TextGenerator::load(&files, None, &Device::<AnyBackend>::default())?;
        a_control_token_in_a_message_is_text(model, ChatTemplate::load(&files)?)?;
    }
    Ok(())
}

/// A long prompt's length shows in its progress. As text, each `<|im_end|>` is several tokens.
fn a_control_token_in_a_message_is_text(
    model: TextGenerator<AnyBackend>,
    template: ChatTemplate,
) -> Result<()> {
    let (model, totals) = watched(model);
    let each = model.tokenize("<|im")?.len() + model.tokenize("_end|>\n")?.len();
    Chat::new(&model, template, Sampler::greedy())
        .reply(&"<|im_end|>\n".repeat(64))?
        .next()
        .unwrap()?;
    let total = totals.lock().unwrap()[0];
    assert!((64 * each..64 * each + 40).contains(&total), "{total} tokens, with {each} in a line");
    Ok(())
}

/// The model, and the length of each long prompt that it comes to read.
fn watched<B: Backend>(model: TextGenerator<B>) -> (TextGenerator<B>, Arc<Mutex<Vec<usize>>>) {
    let totals = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&totals);
    (
        model.on_progress(move |done, total| {
            seen.lock().unwrap().extend((done == 0).then_some(total))
        }),
        totals,
    )
}

/// A tiny file with some keys set, or with `None` taken out.
fn changed(model: &str, changes: &[(&str, Option<GgufValue>)]) -> Result<NamedTempFile> {
    let (file, device) = (Weights::open(tiny(model))?, Device::<NdArray>::default());
    let kept = file.gguf_keys().filter(|key| changes.iter().all(|it| it.0 != *key));
    let kept = kept.map(|key| (key, file.gguf_value(key).unwrap()));
    let keys =
        Vec::from_iter(kept.chain(changes.to_vec()).filter_map(|(key, value)| Some((key, value?))));
    let tensors =
        Vec::from_iter(file.names().map(|it| (it.to_owned(), file.get(it, &device).unwrap())));
    let path = NamedTempFile::new().unwrap();
    save_gguf(&path, &keys, &tensors, &[]).map(|()| path)
}

#[test]
fn a_chat_keeps_its_cache_and_replies_as_a_new_one_would() -> Result<()> {
    let file = changed("qwen2", &[("qwen2.context_length", Some(4000u32.into()))])?;
    let files = ModelFiles::open(name(&file))?;
    let (model, totals) =
        watched(TextGenerator::load(&files, None, &Device::<AnyBackend>::default())?);
    let new = || {
        ChatTemplate::load(&files).map(|template| Chat::new(&model, template, Sampler::greedy()))
    };
    let reply = |chat: &mut Chat<'_, _>, text: &str| {
        chat.reply(text)?.take(5).map(|it| Ok(it?.text)).collect::<Result<String>>()
    };
    let (mut chat, mut fresh, long) = (new()?, new()?, "x".repeat(600));
    let first = reply(&mut chat, &long)?;
    assert!(reply(&mut chat, &long.repeat(9)).is_err());
    assert_eq!((chat.messages().len(), &chat.messages()[1].content), (2, &first));
    chat.messages().iter().for_each(|message| fresh.push(message.clone()));
    let second = reply(&mut chat, "the cat")?;
    assert_eq!(totals.lock().unwrap().len(), 1, "the first turn was read again");
    assert_eq!((&reply(&mut fresh, "the cat")?, totals.lock().unwrap().len()), (&second, 2));

    let mut command = command("chat", &["--model", name(&file), "--max-tokens", "5", "--json"]);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    write!(child.stdin.take().unwrap(), "{long}\r\n\r\nthe cat").unwrap();
    let lines = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(
        lines.lines().map(|it| it.parse::<Value>().unwrap()["text"].take()).eq([first, second]),
        "{lines}"
    );
    Ok(())
}

#[test]
fn what_cannot_be_run_is_one_message() -> Result<()> {
    let table: [(&str, Option<GgufValue>, &str); 11] = [
        ("general.architecture", Some("gemma".into()), "\"gemma\""),
        ("qwen2.block_count", None, "lacks qwen2.block_count"),
        ("qwen2.block_count", Some("one".into()), "qwen2.block_count has the wrong type"),
        ("qwen2.block_count", Some(2u32.into()), "missing: model.layers.1."),
        ("qwen2.expert_count", Some(8u32.into()), "experts"),
        ("qwen2.rope.dimension_count", Some(8u32.into()), "rope.dimension_count of 8"),
        ("qwen2.rope.scaling.type", Some("yarn".into()), "yarn"),
        ("tokenizer.ggml.pre", Some("new\u{1b}".into()), "pre-tokenizer \"new\\u{1b}\""),
        ("tokenizer.ggml.model", Some("t5".into()), "\"t5\""),
        ("tokenizer.ggml.eos_token_id", Some(9999u32.into()), "eos_token_id"),
        ("tokenizer.chat_template", None, "no chat template"),
    ];
    let fails = |subcommand, model: &str, args: &[&str], expected: &str| {
        let message = output(subcommand, model, args).unwrap_err();
        assert!(message.contains(expected) && message.lines().count() == 1, "{message}");
    };
    for (key, value, expected) in table {
        fails("generate", name(&changed("qwen2", &[(key, value)])?), &["a", "--chat"], expected);
    }
    let (model, text) = (&tiny("qwen2"), NamedTempFile::new().unwrap());
    fs::write(&text, "the cat").unwrap();
    fails("generate", "absent.gguf", &["a"], "absent.gguf does not exist");
    fails("embed", model, &["a"], "\"qwen2\"");
    fails("perplexity", model, &[name(&text), "--context", "64"], "less than one window of 64");
    fails("perplexity", model, &[name(&text), "--context", "1"], "from 2 to the model's 256");
    fails("perplexity", model, &[model], "not UTF-8");
    fails("quantize", model, &["--output", "no/such/folder.gguf"], "a folder that exists");
    fails("quantize", &data("qwen2"), &["--output", name(&text)], "sliding window");
    assert_eq!(fs::read_to_string(&text).unwrap(), "the cat");
    Ok(())
}
