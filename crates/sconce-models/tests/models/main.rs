//! The models and their command. Real checkpoints are downloaded once, into the usual cache.

mod budget;
mod checkpoints;
mod downloads;
mod finetuning;
mod folders;
mod generation;
mod gguf;
mod images;
mod settings;
mod speech;

use std::process::Command;

use serde_json::Value;

/// A file or a folder in `tests/data`.
fn data(name: &str) -> String {
    format!("{}/tests/data/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn read_json(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(data(name)).unwrap()).unwrap()
}

/// The CPU of each enabled backend.
fn devices() -> impl Iterator<Item = &'static str> {
    let names =
        [("ndarray", true), ("candle", cfg!(feature = "candle")), ("tch", cfg!(feature = "tch"))];
    names.into_iter().filter_map(|(name, enabled)| enabled.then_some(name))
}

fn command(subcommand: &str, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sconce-models"));
    command.arg(subcommand).args(args);
    command
}

fn embed(args: &[&str]) -> Result<String, String> {
    run(&mut command("embed", args))
}

/// The standard output, or the standard error of a run that ended with status 1.
fn run(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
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
