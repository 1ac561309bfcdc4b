//! A model that cannot fit is refused before its weights are read.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::folders::{name, tiny_model};
use crate::{command, embed, run};

fn bytes_under(folder: &Path) -> u64 {
    let size = |entry: fs::DirEntry| match entry.metadata().unwrap() {
        metadata if metadata.is_dir() => bytes_under(&entry.path()),
        metadata => metadata.len(),
    };
    fs::read_dir(folder).unwrap().map(|entry| size(entry.unwrap())).sum()
}

#[test]
fn a_model_over_the_budget_is_not_downloaded() {
    let cache = tempfile::tempdir().unwrap();
    let message =
        run(command("embed", &["text", "--memory-budget", "10MB"])
            .env("HF_HUB_CACHE", cache.path()))
        .unwrap_err();
    for part in
        ["all-MiniLM-L6-v2 on ndarray", "it needs 137.1 MB", "(10000000 bytes) are available"]
    {
        assert!(message.contains(part), "{message}");
    }
    assert!(bytes_under(cache.path()) < 10_000);
}

#[test]
fn exactly_enough_fits() {
    // Eighteen floats, and one more copy of the largest tensor's eight.
    let folder = tiny_model(&json!({"pooling_mode": "mean"}));
    let with_budget = |bytes| embed(&["up", "--model", name(&folder), "--memory-budget", bytes]);
    assert!(with_budget("103").unwrap_err().contains("(104 bytes)"));
    assert!(with_budget("104").is_ok());
}

#[test]
#[cfg(target_os = "linux")]
fn an_address_space_limit_gives_an_error_and_not_an_abort() {
    let folder = tiny_model(&json!({"pooling_mode": "mean"}));
    // The table of words gets 3.2 GB, which are a hole in the file.
    let (words, path) = (400_000_000u64, folder.path().join("model.safetensors"));
    let config = json!({"vocab_size": words, "type_vocab_size": 1, "max_position_embeddings": 4, "hidden_size": 2, "num_attention_heads": 1, "num_hidden_layers": 0});
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    let shapes = [
        ("word_embeddings.weight", vec![words, 2]),
        ("position_embeddings.weight", vec![4, 2]),
        ("token_type_embeddings.weight", vec![1, 2]),
        ("LayerNorm.weight", vec![2]),
        ("LayerNorm.bias", vec![2]),
    ];
    let (mut header, mut end) = (json!({}), 0);
    for (name, shape) in shapes {
        let start = end;
        end += 4 * shape.iter().product::<u64>();
        header[format!("embeddings.{name}")] =
            json!({"dtype": "F32", "shape": shape, "data_offsets": [start, end]});
    }
    let header = header.to_string();
    fs::write(&path, [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat()).unwrap();
    fs::File::options()
        .write(true)
        .open(&path)
        .unwrap()
        .set_len(8 + header.len() as u64 + end)
        .unwrap();

    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", r#"ulimit -v 2000000 && exec "$0" embed up --model "$1""#]);
    let message =
        run(shell.args([env!("CARGO_BIN_EXE_sconce-models"), name(&folder)])).unwrap_err();
    assert!(message.starts_with("error: not enough memory"), "{message}");
}
