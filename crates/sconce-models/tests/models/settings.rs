//! A setting that changes the answer is honoured, or refused by name.

use std::fs;
use std::path::Path;

use sconce::NdArray;
use sconce::prelude::*;
use sconce_models::{Embedder, Llama, ModelFiles};
use serde_json::{Value, json};

use crate::folders::{name, tiny_model};
use crate::{embed, embeddings};

/// Lays `settings` over those in a JSON file, which need not exist.
fn set(folder: &impl AsRef<Path>, file: &str, settings: Value) {
    let path = folder.as_ref().join(file);
    let text = fs::read_to_string(&path).unwrap_or("{}".to_owned());
    let mut all: serde_json::Map<_, _> =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap();
    all.extend(settings.as_object().unwrap().clone());
    fs::write(path, Value::from(all).to_string()).unwrap();
}

#[test]
fn an_encoder_honours_or_refuses_each_setting() {
    let (encoder, left) = ("sentence_bert_config.json", json!({"truncation_side": "left"}));
    let table: [(_, _, Result<&[f32], &str>); 7] = [
        ("config.json", json!({"hidden_act": "gelu_python"}), Ok(&[-1.0, 1.0])),
        ("config_sentence_transformers.json", json!({"truncate_dim": 1}), Ok(&[-1.0])),
        ("tokenizer_config.json", left.clone(), Ok(&[1.0, -1.0])),
        (encoder, json!({"tokenizer_args": left}), Ok(&[1.0, -1.0])),
        (encoder, json!({"tokenizer_args": {"padding_side": "left"}}), Err("padding_side")),
        (
            encoder,
            json!({"processing_kwargs": {"text": {"max_length": 4}}}),
            Err("processing_kwargs"),
        ),
        ("config.json", json!({"is_decoder": true}), Err("is_decoder")),
    ];
    for (file, settings, expected) in table {
        let folder = tiny_model(&json!({"pooling_mode": "cls"}));
        set(&folder, file, settings);
        match expected {
            Ok(values) => assert_eq!(
                embeddings(name(&folder), "ndarray", &["down up up up up".to_owned()]),
                [values]
            ),
            Err(word) => {
                assert!(embed(&["up", "--model", name(&folder)]).unwrap_err().contains(word))
            }
        }
    }
}

#[test]
fn a_huge_text_keeps_the_tokens_of_its_own_end() -> Result<()> {
    let text = format!("down {} down down", "up ".repeat(1 << 20));
    for (side, expected) in [("right", [0.5f32, -0.5]), ("left", [0.0, 0.0])] {
        let folder = tiny_model(&json!({"pooling_mode": "mean"}));
        set(&folder, "tokenizer_config.json", json!({"truncation_side": side}));
        let model =
            Embedder::load(&ModelFiles::open(name(&folder))?, &Device::<NdArray>::default())?;
        assert_eq!(model.embed(&[&text])?.to_vec::<f32>()?, expected);
    }
    Ok(())
}

#[test]
fn escape_codes_are_shown_as_text() {
    let folder = tiny_model(&json!({"pooling_mode": "mean"}));
    let shown = embed(&["up\x1b[2J", "down\u{9b}", "--model", name(&folder)]).unwrap();
    assert!(shown.contains(r"up\u{1b}[2J") && !shown.contains(['\x1b', '\u{9b}']), "{shown:?}");
}

#[test]
fn a_llama_keeps_a_head_of_its_own_and_stops_at_its_window() -> Result<()> {
    let tiny = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/llama");
    let (folder, device) = (tempfile::tempdir().unwrap(), Device::<NdArray>::default());
    for file in ["config.json", "model.safetensors"] {
        fs::copy(tiny.join(file), folder.path().join(file)).unwrap();
    }
    let logits = |len: usize| {
        let model = Llama::load(&ModelFiles::open(name(&folder))?, None, &device)?;
        let ids = Tensor::ones([1, len], DType::I64, &device)?;
        model.logits(model.forward(&ids, &mut model.new_caches())?)?.into_vec::<f32>()
    };
    let expected = logits(3)?;
    set(&folder, "config.json", json!({"tie_word_embeddings": true, "sliding_window": 3}));
    assert_eq!(logits(3)?, expected);
    assert!(logits(4).unwrap_err().to_string().contains("sliding_window"));
    Ok(())
}
