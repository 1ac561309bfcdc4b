//! The conformance suite, the benchmark and the browser example, as WebAssembly.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;

use crate::cargo::{Cargo, run};
use crate::cross::{self, WASM};
use crate::install;

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const FILES: [&str; 6] = [
    "config.json",
    "modules.json",
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "tokenizer.json",
    "model.safetensors",
];

/// Builds the command, and gives what runs it.
pub(crate) fn conformance(cargo: &Cargo) -> Result<Command> {
    let folder = cargo.target.join("node/conformance");
    build(
        cargo,
        ("sconce-conformance", "dev"),
        "debug/sconce-conformance.wasm",
        ("node", &folder),
    )?;
    node(&folder.join("module.js"))
}

pub(crate) fn bench(cargo: &Cargo) -> Result<()> {
    let folder = cargo.target.join("node/bench");
    build(
        cargo,
        ("sconce-wasm-bench", "release"),
        "release/sconce_wasm_bench.wasm",
        ("node", &folder),
    )?;
    run(node(&cargo.root.join("benches/wasm/race.cjs"))?
        .arg(folder.join("module.js"))
        .arg(model()?))
}

pub(crate) fn browser(cargo: &Cargo, tests: bool) -> Result<()> {
    let page = cargo.root.join("examples/browser");
    build(
        cargo,
        ("sconce-browser-example", "release"),
        "release/sconce_browser_example.wasm",
        ("web", &page.join("pkg")),
    )?;
    if !tests {
        println!(
            "Serve the page with: python3 -m http.server --bind 127.0.0.1 --directory {}",
            page.display()
        );
        return Ok(());
    }
    install::unless_found(&["chromium"], &["chromium"])?;
    install::unless_found(&["npm"], &["npm"])?;
    let tools = install::folder("playwright")?;
    if !tools.join("node_modules/playwright-core").exists() {
        run(Command::new("npm").args(["install", "playwright-core@1", "--prefix"]).arg(&tools))?;
    }
    run(node(&page.join("test.cjs"))?
        .arg(model()?)
        .arg(&cargo.target)
        .env("NODE_PATH", tools.join("node_modules")))
}

/// Builds a package with a profile, and writes its module to a folder, with bindings for `node` or the `web`.
fn build(
    cargo: &Cargo,
    (package, profile): (&str, &str),
    module: &str,
    (host, folder): (&str, &Path),
) -> Result<()> {
    run(cross::command(cargo, "build", WASM)?.args(["--package", package, "--profile", profile]))?;
    run(cargo
        .command("run")
        .args(["--release", "--quiet", "--package", "xtask", "--bin", "bindgen"])
        .args(["--features", "wasm-bindgen-cli-support", "--", host])
        .arg(cross::folder(cargo, WASM).join(module))
        .arg(folder))
}

fn node(script: &Path) -> Result<Command> {
    install::unless_found(&["node"], &["nodejs"])?;
    let mut node = Command::new("node");
    node.arg(script);
    Ok(node)
}

/// A folder with the model's files.
fn model() -> Result<PathBuf> {
    let (folder, hub) = (install::folder("minilm")?, env::var("HF_ENDPOINT"));
    for file in FILES.into_iter().filter(|file| !folder.join(file).exists()) {
        let url = format!(
            "{}/{MODEL}/resolve/main/{file}",
            hub.as_deref().unwrap_or("https://huggingface.co")
        );
        let partial = folder.join(format!("{file}.partial"));
        run(Command::new("curl")
            .args(["--fail", "--progress-bar", "--location", "--create-dirs", &url, "--output"])
            .arg(&partial))?;
        fs::rename(partial, folder.join(file))?;
    }
    Ok(folder)
}
