//! Real checkpoints, against what PyTorch gives for them.

use sconce::AnyBackend;
use sconce::prelude::*;
use sconce_models::{ModelFiles, ResNet18};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{command, devices, embed, embeddings, largest_difference, run};

const MINILM: &str = "sentence-transformers/all-MiniLM-L6-v2";

/// A file of `tests/data`.
struct Expected(Value);

impl Expected {
    fn parse(text: &str) -> Self {
        Self(serde_json::from_str(text).unwrap())
    }

    fn get<T: DeserializeOwned>(&self, key: &str) -> T {
        serde_json::from_value(self.0[key].clone()).unwrap()
    }

    fn model(&self) -> &str {
        self.0["model"].as_str().unwrap()
    }

    fn assert_matches(&self, device: &str, found: &[Vec<f32>], expected: &[Vec<f32>]) {
        let difference = largest_difference(found, expected);
        println!("{} on {device}: the largest difference is {difference:e}", self.model());
        assert!(
            difference <= self.get("atol"),
            "{} on {device} is off by {difference}",
            self.model()
        );
    }
}

#[test]
fn embeddings_match_pytorch() {
    let expected = Expected::parse(include_str!("../data/embed.json"));
    for device in devices() {
        let found = embeddings(expected.model(), device, &expected.get::<Vec<_>>("texts"));
        expected.assert_matches(device, &found, &expected.get::<Vec<_>>("embeddings"));
    }
}

#[test]
fn scores_match_pytorch() {
    let expected = Expected::parse(include_str!("../data/rerank.json"));
    let rerank = |flags: &[&str]| {
        run(command("rerank", flags)
            .arg(expected.get::<String>("query"))
            .args(expected.get::<Vec<String>>("passages")))
        .unwrap()
    };
    for device in devices() {
        let found = Expected::parse(&rerank(&["--json", "--device", device])).get("scores");
        expected.assert_matches(device, &[found], &[expected.get("scores")]);
    }
    assert!(rerank(&[]).contains("   1    7.905  A hard egg"));
}

#[test]
fn resnet18_matches_pytorch() -> Result<()> {
    let expected = Expected::parse(include_str!("../data/resnet18.json"));
    let files = ModelFiles::open(expected.model())?;
    for name in devices() {
        let device: Device<AnyBackend> = name.parse()?;
        let pixels =
            (0..3 * 224 * 224).map(|element| (7 * element % 251) as f32 / 125.0 - 1.0).collect();
        let logits = ResNet18::load(&files, &device)?.forward(Tensor::from_vec(
            pixels,
            [1, 3, 224, 224],
            &device,
        )?)?;
        expected.assert_matches(name, &[logits.into_vec()?], &[expected.get("logits")]);
    }
    Ok(())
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
