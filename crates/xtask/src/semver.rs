//! Comparing the public API with that of the released commit, through cargo-semver-checks.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::cargo::{Cargo, EVERYTHING, cargo, on_manifest, run};

const RELEASED: &str = "b52303d3e1ca09b507feb388404a762bc4f9a0ab";
/// As [`EVERYTHING`], with only the features that the libraries have at that commit.
const RELEASED_EVERYTHING: [&str; 3] = [
    "--workspace",
    "--features",
    "sconce/candle,sconce/tch,sconce/serde,sconce/nn,sconce-models/candle,sconce-models/tch",
];

const TOOL: &str = "cargo-semver-checks";
const TOOL_VERSION: &str = "0.51.0";

/// Crates that make no promise. What others re-export from them is checked there.
const INTERNAL: [&str; 3] = ["sconce_base", "sconce_cpu", "sconce_linalg"];

pub(crate) fn check(workspace: &Cargo) -> Result<()> {
    let folder = workspace.target.join("semver");
    let tool = install(&folder)?;
    let released = describe(&check_out(&workspace.root, &folder)?, RELEASED_EVERYTHING, &folder)?;
    let mut current = describe(&workspace.root, EVERYTHING, &folder)?;
    let internal: Vec<_> = INTERNAL.iter().filter_map(|&name| current.remove(name)).collect();
    let mut names: Vec<_> =
        released.keys().filter(|name| !INTERNAL.contains(&name.as_str())).collect();
    names.sort();
    for name in &names {
        let mut api = current.remove(*name).with_context(|| format!("the crate {name} is gone"))?;
        for (number, dependency) in (1..).zip(&internal) {
            inline(&mut api, dependency.clone(), number << 24);
        }
        let [before, after] = ["before.json", "after.json"].map(|file| folder.join(file));
        fs::write(&before, released[*name].to_string())?;
        fs::write(&after, api.to_string())?;
        eprintln!("Checking {name}");
        run(Command::new(&tool)
            .args(["semver-checks", "--release-type", "minor", "--baseline-rustdoc"])
            .arg(before)
            .arg("--current-rustdoc")
            .arg(after))?;
    }
    println!("{TOOL} found no break in {} crates since {}.", names.len(), &RELEASED[..7]);
    Ok(())
}

/// Cargo does nothing if this version is there already.
fn install(folder: &Path) -> Result<PathBuf> {
    run(cargo("install")
        .args(["--locked", "--debug", TOOL, "--version", TOOL_VERSION, "--root"])
        .arg(folder)
        .env_remove("CARGO_TARGET_DIR"))?;
    Ok(folder.join("bin").join(TOOL))
}

fn check_out(root: &Path, folder: &Path) -> Result<PathBuf> {
    let (archive, copy) = (folder.join("released.tar"), folder.join(RELEASED));
    run(Command::new("git")
        .current_dir(root)
        .args(["archive", RELEASED, "--output"])
        .arg(&archive))?;
    fs::create_dir_all(&copy)?;
    run(Command::new("tar").arg("-xmf").arg(archive).arg("-C").arg(&copy))?;
    Ok(copy)
}

/// rustdoc's JSON for each library of the workspace at `root`, by the crate's name.
fn describe(root: &Path, selection: [&str; 3], folder: &Path) -> Result<HashMap<String, Value>> {
    let flags = "-Z unstable-options --output-format json --document-private-items \
        --document-hidden-items --cap-lints allow";
    // Cargo cannot tell the two workspaces' crates apart, so the last one's results must go.
    let in_folder = |subcommand| {
        let mut command = on_manifest(subcommand, root);
        command.env("CARGO_TARGET_DIR", folder).env("RUSTC_BOOTSTRAP", "1").env_remove("LIBTORCH");
        command
    };
    run(in_folder("clean").arg("--workspace"))?;
    run(in_folder("clean").arg("--doc"))?;
    run(in_folder("doc")
        .args(selection)
        .args(["--no-deps", "--lib", "--features", "sconce-tch/doc-only"])
        .env("RUSTDOCFLAGS", flags))?;
    let mut crates = HashMap::new();
    for file in fs::read_dir(folder.join("doc"))? {
        let path = file?.path();
        if let Some(name) = path.file_name().and_then(|it| it.to_str()?.strip_suffix(".json")) {
            crates.insert(name.to_owned(), serde_json::from_slice(&fs::read(&path)?)?);
        }
    }
    Ok(crates)
}

/// Makes the items that `api` re-exports from `dependency` its own. The tool sees only one crate at a
/// time, and would take an item that has moved for one that is gone.
fn inline(api: &mut Value, mut dependency: Value, offset: u64) {
    shift_ids(&mut dependency, offset, false);
    let entries = |table: &Value| table.as_object().cloned().into_iter().flatten();
    let shifted = |id: String| id.parse().map_or(0, |id: u64| id + offset);
    let defined: HashMap<_, _> = entries(&dependency["paths"])
        .filter(|(_, summary)| summary["crate_id"] == 0)
        .map(|(id, summary)| ((summary["path"].clone(), summary["kind"].clone()), shifted(id)))
        .collect();
    let paths = api["paths"].clone();
    for item in api["index"].as_object_mut().into_iter().flat_map(|index| index.values_mut()) {
        if let Some(target) = item.pointer_mut("/inner/use/id") {
            let summary = &paths[target.to_string()];
            if let Some(&id) = defined.get(&(summary["path"].clone(), summary["kind"].clone())) {
                *target = id.into();
            }
        }
    }
    for table in ["index", "paths"] {
        entries(&dependency[table])
            .for_each(|(id, entry)| api[table][shifted(id).to_string()] = entry);
    }
}

/// Adds `offset` to each number in `json` that is an item's id, and drops the links of docs.
fn shift_ids(json: &mut Value, offset: u64, holds_ids: bool) {
    const HOLDERS: [&str; 7] =
        ["id", "items", "impls", "implementations", "variants", "fields", "tuple"];
    match json {
        Value::Number(id) if holds_ids => *json = (id.as_u64().unwrap_or(0) + offset).into(),
        Value::Array(items) => items.iter_mut().for_each(|it| shift_ids(it, offset, holds_ids)),
        Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| match (&**key, field) {
            ("links", links) => *links = Value::Object(Default::default()),
            (key, field) => shift_ids(field, offset, HOLDERS.contains(&key)),
        }),
        _ => {}
    }
}
