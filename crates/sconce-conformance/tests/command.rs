//! The command, as a user runs it.

use std::process::{Command, Output};

use serde_json::Value;

const CASE: &str = r#"{"name": "neg", "inputs": {"x": {"dtype": "i8", "shape": [], "fill": 1}}, "steps": [{"op": "neg", "args": ["$x"], "out": "y"}], "expect": {"y": {"dtype": "i8", "shape": [], "fill": -1}}}"#;
const BACKENDS: usize = 1 + cfg!(feature = "candle") as usize + cfg!(feature = "tch") as usize;

fn run(args: &[&str]) -> (Option<i32>, String, String) {
    let Output { status, stdout, stderr } =
        Command::new(env!("CARGO_BIN_EXE_sconce-conformance")).args(args).output().unwrap();
    (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

#[test]
fn case_files_run_on_every_backend_and_set_the_exit_status() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (case, status, summary) in [
        (CASE.to_owned(), 0, format!("{BACKENDS} passed, 0 failed")),
        (CASE.replace("-1", "1"), 1, format!("0 passed, {BACKENDS} failed")),
    ] {
        std::fs::write(&file, case).unwrap();
        let (code, stdout, _) = run(&["--cases", file.path().to_str().unwrap()]);
        assert_eq!((code, stdout.lines().last()), (Some(status), Some(&*summary)), "{stdout}");
    }
}

#[test]
fn a_seed_decides_the_programs() {
    let steps = |seed| {
        let (_, stdout, _) = run(&[
            "--device",
            "ndarray",
            "--check",
            "programs",
            "--programs",
            "50",
            "--seed",
            seed,
            "--json",
        ]);
        let report: Value = serde_json::from_str(&stdout).unwrap();
        assert_eq!(report["passed"], 50);
        report["results"][0]["steps"].as_u64().unwrap()
    };
    assert_eq!(steps("1"), steps("1"));
    assert_ne!(steps("1"), steps("2"));
}

#[test]
fn a_wrong_device_or_file_is_named() {
    for args in [["--device", "abacus"], ["--cases", "missing.jsonl"]] {
        let (code, _, stderr) = run(&args);
        assert!(code == Some(1) && stderr.contains(args[1]), "{stderr}");
    }
}

#[test]
fn weight_files_load_on_every_backend() {
    let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/../../backend-tests/cases/files.jsonl");
    let (_, stdout, _) = run(&["--cases", cases]);
    assert_eq!(
        stdout.lines().last(),
        Some(&*format!("{} passed, 0 failed", 14 * BACKENDS)),
        "{stdout}"
    );
}
