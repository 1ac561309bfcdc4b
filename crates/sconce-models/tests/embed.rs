//! The `embed` command and the library behind it, on real checkpoints. They are downloaded once.

use std::fs;
use std::path::Path;
use std::process::Command;

use sconce::prelude::*;
use sconce::{ErrorKind, NdArray};
use sconce_models::{Bert, ModelFiles};
use serde::Deserialize;
use serde_json::{Value, json};

const MINILM: &str = "sentence-transformers/all-MiniLM-L6-v2";

#[derive(Deserialize)]
struct Expected {
    model: String,
    texts: Vec<String>,
    embeddings: Vec<Vec<f32>>,
    atol: f32,
}

/// The standard output, or the standard error of a run that ended with status 1.
fn embed(args: &[&str]) -> Result<String, String> {
    let output =
        Command::new(env!("CARGO_BIN_EXE_sconce-models")).arg("embed").args(args).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    match output.status.code() {
        Some(0) => Ok(text(output.stdout)),
        Some(1) => Err(text(output.stderr)),
        _ => panic!("{:?}: {}", output.status, text(output.stderr)),
    }
}

fn embeddings(model: &str, device: &str, texts: &[String]) -> Vec<Vec<f32>> {
    let mut args = vec!["--json", "--model", model, "--device", device, "--"];
    args.extend(texts.iter().map(String::as_str));
    let mut output: Value = serde_json::from_str(&embed(&args).unwrap()).unwrap();
    serde_json::from_value(output["embeddings"].take()).unwrap()
}

fn largest_difference(a: &[Vec<f32>], b: &[Vec<f32>]) -> f32 {
    assert!(a.iter().map(Vec::len).eq(b.iter().map(Vec::len)), "the shapes differ");
    a.iter()
        .flatten()
        .zip(b.iter().flatten())
        .map(|(a, b)| (a - b).abs())
        .max_by(f32::total_cmp)
        .unwrap()
}

fn assert_matches(file: &str, device: &str) {
    let Expected { model, texts, embeddings: expected, atol } = serde_json::from_str(file).unwrap();
    let difference = largest_difference(&embeddings(&model, device, &texts), &expected);
    println!("{model} on {device}: the largest difference is {difference:e}");
    assert!(difference <= atol, "{model} on {device} is off by {difference}");
}

#[test]
fn ndarray_matches_pytorch() {
    assert_matches(include_str!("data/embed.json"), "ndarray");
}

#[test]
#[cfg(feature = "candle")]
fn candle_matches_pytorch() {
    assert_matches(include_str!("data/embed.json"), "candle");
}

#[test]
#[cfg(feature = "tch")]
fn tch_matches_pytorch() {
    assert_matches(include_str!("data/embed.json"), "tch");
}

#[test]
fn a_text_gets_the_same_row_in_any_batch() {
    let texts: Vec<_> =
        (0..20).map(|number| "word ".repeat(number * 7 % 11) + &number.to_string()).collect();
    let together = embeddings(MINILM, "ndarray", &texts);
    for row in [0, 3, 19] {
        assert!(
            largest_difference(
                &together[row..=row],
                &embeddings(MINILM, "ndarray", &texts[row..=row])
            ) < 1e-5
        );
    }
}

#[test]
fn a_long_text_is_cut_at_the_checkpoints_256_tokens() {
    let rows = embeddings(
        MINILM,
        "ndarray",
        &[253, 254, 900].map(|words| "cat ".repeat(words) + "dog dog"),
    );
    assert!(largest_difference(&rows[0..1], &rows[1..2]) > 1e-3);
    assert!(largest_difference(&rows[1..2], &rows[2..3]) < 1e-6);
}

#[test]
fn a_person_gets_a_table_of_similarities() {
    let table = embed(&["A cat sleeps.", "A cat sleeps.", "Rates rose."]).unwrap();
    assert!(table.contains("   2  1.000  1.000") && table.contains("Rates rose."), "{table}");
}

#[test]
fn a_wrong_device_or_model_is_one_message_that_names_it() {
    for (flag, value) in
        [("--device", "abacus"), ("--model", "./no/such/folder"), ("--model", "Cargo.toml")]
    {
        let message = embed(&["text", flag, value]).unwrap_err();
        assert!(message.contains(value) && message.lines().count() == 1, "{message}");
    }
}

/// A folder with a BERT that has no layers, whose features are the signs of its word vectors.
fn tiny_model(pooling: &Value) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let write = |file: &str, value: Value| {
        fs::write(folder.path().join(file), format!("\u{feff}{value:#}")).unwrap()
    };
    fs::create_dir(folder.path().join("pool")).unwrap();
    write("pool/config.json", pooling.clone());
    write(
        "modules.json",
        json!([{"path": "", "type": "models.Transformer"}, {"path": "pool", "type": "models.Pooling"}]),
    );
    write(
        "config.json",
        json!({"vocab_size": 2, "type_vocab_size": 1, "max_position_embeddings": 4, "hidden_size": 2, "num_attention_heads": 1, "num_hidden_layers": 0}),
    );
    write(
        "tokenizer.json",
        json!({"pre_tokenizer": {"type": "Whitespace"}, "model": {"type": "WordLevel", "vocab": {"up": 0, "down": 1, "beyond": 9}, "unk_token": "up"}}),
    );
    let tensors: [(&str, &[usize], &[f32]); 5] = [
        ("word_embeddings.weight", &[2, 2], &[1.0, -1.0, -1.0, 1.0]),
        ("position_embeddings.weight", &[4, 2], &[0.0; 8]),
        ("token_type_embeddings.weight", &[1, 2], &[0.0; 2]),
        ("LayerNorm.gamma", &[2], &[1.0; 2]),
        ("LayerNorm.beta", &[2], &[0.0; 2]),
    ];
    let bytes = tensors.map(|(_, _, values)| {
        values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>()
    });
    let views = tensors.iter().zip(&bytes).map(|((name, shape, _), bytes)| {
        let view =
            safetensors::tensor::TensorView::new(safetensors::Dtype::F32, shape.to_vec(), bytes);
        (format!("bert.embeddings.{name}"), view.unwrap())
    });
    safetensors::serialize_to_file(views, None, &folder.path().join("model.safetensors")).unwrap();
    folder
}

fn name(folder: &impl AsRef<Path>) -> &str {
    folder.as_ref().to_str().unwrap()
}

#[test]
fn a_folder_is_pooled_as_its_files_say() {
    let texts = ["down down down up", "down"].map(str::to_owned);
    let table = [
        (json!({"pooling_mode_cls_token": true}), [vec![-1.0, 1.0], vec![-1.0, 1.0]]),
        (json!({"pooling_mode": "max"}), [vec![1.0, 1.0], vec![-1.0, 1.0]]),
        (
            json!({"pooling_mode_mean_tokens": true, "pooling_mode_mean_sqrt_len_tokens": true}),
            [vec![-0.5, 0.5, -1.0, 1.0], vec![-1.0, 1.0, -1.0, 1.0]],
        ),
    ];
    for (pooling, expected) in table {
        let found = embeddings(name(&tiny_model(&pooling)), "ndarray", &texts);
        assert!(largest_difference(&found, &expected) < 1e-6, "{pooling} gave {found:?}");
    }
}

#[test]
fn a_damaged_or_unsupported_folder_is_explained() {
    let table = [
        ("config.json", r#"{"model_type": "gpt2"}"#, "\"gpt2\""),
        (
            "config.json",
            r#"{"vocab_size": 3, "hidden_size": 2, "num_attention_heads": 1}"#,
            "is [2, 2], but config.json makes it [3, 2]",
        ),
        ("config.json", r#"{"num_attention_heads": 0}"#, "0 heads"),
        ("config.json", "{", "config.json is not valid"),
        ("model.safetensors", "cut", "model.safetensors is not valid"),
        ("tokenizer.json", "[]", "tokenizer.json is not valid"),
        ("pool/config.json", r#"{"pooling_mode": "lasttoken"}"#, "lasttoken"),
        ("modules.json", r#"[{"path": "2_Dense", "type": "models.Dense"}]"#, "Dense"),
    ];
    for (file, text, expected) in table {
        let folder = tiny_model(&json!({"pooling_mode": "mean"}));
        fs::write(folder.path().join(file), text).unwrap();
        let message = embed(&["up", "--model", name(&folder)]).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn wrong_token_ids_are_named() {
    let folder = tiny_model(&json!({"pooling_mode": "mean"}));
    let message = embed(&["beyond", "--model", name(&folder)]).unwrap_err();
    assert!(message.contains("token ids: the index 9 is outside 0..2"), "{message}");

    let device = Device::<NdArray>::default();
    let bert = Bert::load(&ModelFiles::open(name(&folder)).unwrap(), &device).unwrap();
    let error =
        bert.forward(&Tensor::zeros([1, 5], DType::I64, &device).unwrap(), None, None).unwrap_err();
    assert_eq!(
        (error.kind(), &*error.to_string()),
        (ErrorKind::Shape, "5 tokens are more than the model's 4")
    );
}
