//! The `finetune` command.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use crate::folders::{name, tiny_model};
use crate::{command, devices, embeddings, largest_difference, run};

#[test]
fn losses_match_pytorch_and_the_saved_folder_embeds() {
    let expected: Value = serde_json::from_str(include_str!("../data/finetune.json")).unwrap();
    let get = |key: &str| serde_json::from_value::<Vec<String>>(expected[key].clone()).unwrap();
    let (left, right, folder) = (get("left"), get("right"), tempfile::tempdir().unwrap());
    let lines: String =
        left.iter().zip(&right).map(|pair| format!("{}\r\n\r\n", json!(pair))).collect();
    let pairs = folder.path().join("pairs.jsonl");
    fs::write(&pairs, format!("\u{feff}{lines}")).unwrap();
    for device in devices() {
        let output = folder.path().join("tuned").join(device);
        let args = [
            name(&pairs),
            "--output",
            name(&output),
            "--epochs",
            "6",
            "--json",
            "--device",
            device,
        ];
        let found: Value =
            serde_json::from_str(&run(&mut command("finetune", &args)).unwrap()).unwrap();
        let losses = |of: &Value| vec![serde_json::from_value(of["losses"].clone()).unwrap()];
        let difference = largest_difference(&losses(&found), &losses(&expected));
        println!("finetune on {device}: the largest difference is {difference:e}");
        assert!(f64::from(difference) <= expected["atol"].as_f64().unwrap(), "{found} on {device}");

        let [left, right] = [&left, &right].map(|texts| embeddings(name(&output), device, texts));
        for (number, text) in left.iter().enumerate() {
            let likeness = |at: usize| text.iter().zip(&right[at]).map(|(a, b)| a * b).sum::<f32>();
            assert!(
                (0..4).all(|other| likeness(other) <= likeness(number)),
                "pair {number} on {device}"
            );
            assert!(
                (text.iter().map(|x| x * x).sum::<f32>() - 1.0).abs() < 1e-5,
                "it still normalises"
            );
        }
    }
}

#[test]
fn a_run_that_is_refused_leaves_nothing_and_loses_nothing() {
    let (model, folder) =
        (tiny_model(&json!({"pooling_mode": "mean"})), tempfile::tempdir().unwrap());
    let (pairs, new) = (folder.path().join("pairs.jsonl"), folder.path().join("new"));
    let good = "[\"up\", \"up\"]\n[\"down\", \"down\"]\n[\"up down up\", \"up\"]\n";
    let finetune = |text: &str, args: &[&str]| {
        fs::write(&pairs, text).unwrap();
        run(command("finetune", args).args([name(&pairs), "--model", name(&model)]))
    };
    let table: [(&str, &[&str], &str); 4] = [
        ("[\"up\", \"up\"]\n\n[\"up\"", &["-o", name(&new)], "line 3"),
        ("\n", &["-o", name(&new)], "fewer than two"),
        (good, &["-o", name(&model)], "exists already"),
        (good, &["-o", name(&new), "--learning-rate", "-1"], "learning rate"),
    ];
    for (text, args, expected) in table {
        let message = finetune(text, args).unwrap_err();
        assert!(message.contains(expected) && message.lines().count() == 1, "{message}");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "{message}");
    }
    let shown = finetune(good, &["-o", name(&new), "--batch-size", "2", "--epochs", "2"]).unwrap();
    assert!(shown.starts_with("epoch 1: ") && shown.contains("\nepoch 2: "), "{shown}");
    assert_eq!(embeddings(name(&new), "ndarray", &["up".to_owned()])[0].len(), 2);
}

#[test]
fn a_run_that_was_killed_can_start_again_and_leaves_nothing_behind() {
    let (model, folder) =
        (tiny_model(&json!({"pooling_mode": "mean"})), tempfile::tempdir().unwrap());
    let (pairs, output) = (model.path().join("pairs.csv"), folder.path().join("tuned"));
    fs::write(&pairs, "left,right\nup,up\ndown,down\n").unwrap();
    let finetune = |epochs| {
        command(
            "finetune",
            &[name(&pairs), "--model", name(&model), "-o", name(&output), "--epochs", epochs],
        )
    };
    let entries = || fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let mut endless = finetune("4000000000").spawn().unwrap();
    while !entries().any(|staging| staging.join("model.safetensors").exists()) {
        assert_eq!(endless.try_wait().unwrap(), None);
        std::thread::yield_now();
    }
    endless.kill().unwrap();
    endless.wait().unwrap();
    run(&mut finetune("1")).unwrap();
    assert_eq!(Vec::from_iter(entries()), [output]);
}

#[test]
fn a_run_that_was_killed_goes_on_to_the_same_bits() {
    let folder = tempfile::tempdir().unwrap();
    let pairs = folder.path().join("pairs.csv");
    let rows: String =
        (0..9).map(|number| format!("question {number},answer {number}\n")).collect();
    fs::write(&pairs, format!("left,right\n{rows}")).unwrap();
    let finetune = |output: &str, dropout: &str, save_every: &str| {
        let mut command =
            command("finetune", &[name(&pairs), "--batch-size", "2", "--epochs", "2", "--json"]);
        command
            .args(["--dropout", dropout, "--save-every", save_every, "-o"])
            .arg(folder.path().join(output));
        command
    };
    let entries = |output| {
        fs::read_dir(folder.path().join(output)).into_iter().flatten().map(|it| it.unwrap().path())
    };
    let mut stopped = finetune("stopped", "0.1", "3").stdout(Stdio::null()).spawn().unwrap();
    while !entries("stopped").any(|it| it.join("progress.safetensors").exists()) {
        assert_eq!(stopped.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(1));
    }
    stopped.kill().unwrap();
    stopped.wait().unwrap();

    let resumed = finetune("stopped", "0.1", "100").output().unwrap();
    assert!(
        String::from_utf8_lossy(&resumed.stderr).contains("Resuming after step"),
        "{resumed:?}"
    );
    let whole = run(&mut finetune("whole", "0.1", "100")).unwrap();
    assert_eq!(String::from_utf8_lossy(&resumed.stdout).trim(), whole.trim());
    assert_ne!(run(&mut finetune("plain", "0", "100")).unwrap(), whole);
    let weights =
        |output: &str| fs::read(folder.path().join(output).join("model.safetensors")).unwrap();
    assert!(weights("stopped") == weights("whole"));
    assert_eq!((entries("stopped").count(), entries(".").count()), (entries("whole").count(), 4));
}
