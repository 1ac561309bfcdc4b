//! The `finetune` command.

use std::fs;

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
