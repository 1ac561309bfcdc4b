//! The `finetune` command.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use sconce::nn::{AdamW, Module, Optimizer, SharedGenerator, TrainingExtras};
use sconce::prelude::{DType, Device, Order, Tensor};
use sconce::{AnyBackend, Generator};
use sconce_models::{Embedder, ModelFiles, read_pairs};
use sha2::{Digest, Sha256};

use crate::staging::Staging;

/// The key of the losses so far, in the saved progress.
const LOSSES: &str = "losses";

#[derive(clap::Args)]
pub(crate) struct Finetune {
    /// Texts that belong together: JSON Lines such as ["a", "b"], or CSV or TSV with a header such as left,right
    pairs: PathBuf,
    /// The folder to save the model in, for `embed --model`. It must be new or empty
    #[arg(long, short, alias = "out", value_name = "FOLDER")]
    output: PathBuf,
    /// How many times to go through the pairs
    #[arg(long, value_name = "N", default_value = "1")]
    epochs: NonZeroU32,
    /// How many pairs a step takes. Each is told apart from the others of its batch
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u32).range(2..))]
    batch_size: u32,
    /// AdamW's learning rate
    #[arg(
        long,
        alias = "lr",
        value_name = "RATE",
        default_value_t = 2e-5,
        allow_negative_numbers = true
    )]
    learning_rate: f64,
    /// The chance that dropout zeroes a feature
    #[arg(long, value_name = "P", default_value_t = 0.0, allow_negative_numbers = true)]
    dropout: f64,
    /// How many steps pass between saves. If the run is stopped, the same command goes on from the last one
    #[arg(long, value_name = "STEPS", default_value = "100")]
    save_every: NonZeroU64,
    /// The seed of the order of the pairs, and of dropout
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

impl Finetune {
    /// Trains and saves the model, and gives the loss before each step.
    pub(crate) fn run(&self, files: &ModelFiles, device: &Device<AnyBackend>) -> Result<Vec<f32>> {
        // Whatever can refuse the run does so before the time is spent.
        let pairs = read_pairs(&self.pairs)?;
        ensure!(pairs.len() > 1, "{} has fewer than two pairs", self.pairs.display());
        let staging = Staging::beside(&self.output)?;
        let model = Embedder::load(files, device)?.dropout(self.dropout)?;
        let mut optimizer = Optimizer::new(model.parameters(), AdamW::new(self.learning_rate))?;
        model.save(files, staging.path())?;
        model.requires_grad(true)?;

        let progress = staging.progress(&self.fingerprint(&pairs, staging.path())?);
        let (masks, mut notes) = (SharedGenerator::seed(self.seed), BTreeMap::new());
        if progress.exists() {
            optimizer
                .load_training_with(
                    &progress,
                    &model,
                    &masks,
                    TrainingExtras::default().metadata(&mut notes),
                )
                .with_context(|| {
                    format!("cannot resume: to start again, delete {}", progress.display())
                })?;
            eprintln!("Resuming after step {}.", optimizer.steps());
        }
        let mut losses: Vec<f32> =
            serde_json::from_str(notes.get(LOSSES).map_or("[]", String::as_str))?;
        let mut generator = Generator::seed(self.seed);
        model.train(&masks);
        // A pair that is left alone has nothing to be told apart from, so it joins the last batch.
        let (size, epochs) = (self.batch_size as usize, self.epochs.get());
        let batches = (pairs.len() - 1).div_ceil(size);
        let bar = ProgressBar::new(batches as u64 * u64::from(epochs)).with_style(
            ProgressStyle::with_template("training {wide_bar} {pos}/{len} {msg} {eta}")?,
        );
        bar.set_position(optimizer.steps());
        bar.reset_eta();
        for epoch in 0..epochs as usize {
            let keys = Tensor::<AnyBackend>::rand(
                [pairs.len()],
                DType::F64,
                &mut generator,
                &Device::default(),
            )?;
            let order = keys.argsort(0, Order::Ascending)?.into_vec::<i64>()?;
            for number in losses.len().saturating_sub(epoch * batches)..batches {
                let end = if number + 1 == batches { order.len() } else { (number + 1) * size };
                let batch: Vec<_> = order[number * size..end]
                    .iter()
                    .map(|&at| pairs[at as usize].each_ref())
                    .collect();
                let loss = model.pair_loss(&batch)?;
                let value = finite(&loss)?;
                optimizer.step(&mut loss.backward()?)?;
                losses.push(value);
                bar.set_message(format!("loss {value:.4}"));
                bar.inc(1);
                if optimizer.steps() % self.save_every == 0 {
                    notes.insert(LOSSES.to_owned(), serde_json::to_string(&losses)?);
                    staging.make_room_for(&progress)?;
                    optimizer.save_training_with(
                        &progress,
                        &model,
                        &masks,
                        TrainingExtras::default().metadata(&mut notes),
                    )?;
                }
            }
        }
        bar.finish_and_clear();
        model.eval();
        finite(&sconce::no_grad(|| model.pair_loss(&pairs[..2]))?)?;
        model.save(files, staging.path())?;
        staging.publish().map(|()| losses)
    }

    /// Stands for all that decides the run's result. `untrained` is a folder with the model.
    fn fingerprint(&self, pairs: &[[String; 2]], untrained: &Path) -> Result<String> {
        let Self { epochs, batch_size, learning_rate, dropout, seed, .. } = self;
        let digest = Sha256::new()
            .chain_update(serde_json::to_vec(&(
                epochs,
                batch_size,
                learning_rate,
                dropout,
                seed,
                pairs,
            ))?)
            .chain_update(fs::read(untrained.join("model.safetensors"))?)
            .finalize();
        Ok(digest[..8].iter().map(|byte| format!("{byte:02x}")).collect())
    }

    pub(crate) fn show(&self, losses: &[f32], out: &mut impl Write) -> Result<()> {
        for (losses, epoch) in losses.chunks(losses.len() / self.epochs.get() as usize).zip(1..) {
            writeln!(
                out,
                "epoch {epoch}: mean loss {:.4}",
                losses.iter().sum::<f32>() / losses.len() as f32
            )?;
        }
        Ok(writeln!(
            out,
            "Saved the model. Use it with `embed --model {}`.",
            self.output.display()
        )?)
    }
}

fn finite(loss: &Tensor<AnyBackend>) -> Result<f32> {
    let value = loss.item::<f32>()?;
    ensure!(value.is_finite(), "the loss became {value}: try a lower --learning-rate");
    Ok(value)
}
