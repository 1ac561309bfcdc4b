//! Models in a folder, small enough to work out by hand.

use std::fs;
use std::path::Path;

use sconce::io::save_safetensors;
use sconce::prelude::*;
use sconce::{ErrorKind, NdArray};
use sconce_models::{Bert, ModelFiles};
use serde_json::{Value, json};

use crate::{embed, embeddings, largest_difference};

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
pub(crate) fn tiny_model(pooling: &Value) -> tempfile::TempDir {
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
    let device = Device::<NdArray>::default();
    let names = tensors.map(|(name, ..)| format!("bert.embeddings.{name}"));
    let values =
        tensors.map(|(_, shape, values)| Tensor::from_slice(values, shape, &device).unwrap());
    save_safetensors(folder.path().join("model.safetensors"), names.iter().zip(&values), &[])
        .unwrap();
    folder
}

pub(crate) fn name(folder: &impl AsRef<Path>) -> &str {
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
            "missing: encoder.layer.0.",
        ),
        ("config.json", r#"{"num_attention_heads": 0}"#, "0 heads"),
        ("config.json", r#"{"num_hidden_layers": 4000000000}"#, "the limit is 1024"),
        ("config.json", "{", "config.json is not valid"),
        ("model.safetensors", "cut", "model.safetensors: it is cut short"),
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

#[test]
fn files_in_memory_give_what_their_folder_gives() -> Result<()> {
    let (folder, device) =
        (tiny_model(&json!({"pooling_mode": "cls"})), Device::<NdArray>::default());
    let names =
        ["config.json", "modules.json", "pool/config.json", "tokenizer.json", "model.safetensors"];
    let in_memory = |names: &[&str]| {
        ModelFiles::from_memory(
            "tiny",
            names.iter().map(|&file| (file, fs::read(folder.path().join(file)).unwrap())),
        )
    };
    let embed = |files| {
        sconce_models::Embedder::load(&files, &device)?.embed(&["down up"])?.to_vec::<f32>()
    };
    assert_eq!(embed(in_memory(&names))?, embed(ModelFiles::open(name(&folder))?)?);
    assert!(
        embed(in_memory(&names[..4]))
            .unwrap_err()
            .to_string()
            .contains("tiny has no model.safetensors")
    );
    let gguf = [("tiny.gguf", fs::read(crate::data("gguf/llama2.gguf")).unwrap())];
    sconce_models::Llama::load(&ModelFiles::from_memory("tiny", gguf), None, &device).map(drop)
}
