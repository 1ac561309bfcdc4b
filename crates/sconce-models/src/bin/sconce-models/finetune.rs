//! The `finetune` command.

use std::fs;
use std::io::Write;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use sconce::nn::{AdamW, Module, Optimizer};
use sconce::prelude::{DType, Device, Order, Tensor};
use sconce::{AnyBackend, Generator};
use sconce_models::{Embedder, ModelFiles, read_pairs};

/// A file in the staging folder, which its run keeps locked until the trained model is there.
const RUNNING: &str = ".running";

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
    /// The seed of the order of the pairs
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

impl Finetune {
    /// Trains and saves the model, and gives the loss before each step.
    pub(crate) fn run(&self, files: &ModelFiles, device: &Device<AnyBackend>) -> Result<Vec<f32>> {
        // Whatever can refuse the run does so before the time is spent.
        let pairs = read_pairs(&self.pairs)?;
        ensure!(pairs.len() > 1, "{} has fewer than two pairs", self.pairs.display());
        let staging = staging_beside(&self.output)?;
        let running = fs::File::create(staging.path().join(RUNNING))?;
        // Where files cannot be locked, no other run can take this one for dead either.
        _ = running.lock();
        let model = Embedder::load(files, device)?;
        let mut optimizer = Optimizer::new(model.parameters(), AdamW::new(self.learning_rate))?;
        model.save(files, staging.path())?;
        model.requires_grad(true)?;

        let (mut generator, mut losses) = (Generator::seed(self.seed), Vec::new());
        // A pair that is left alone has nothing to be told apart from, so it joins the last batch.
        let (size, epochs) = (self.batch_size as usize, self.epochs.get());
        let batches = (pairs.len() - 1).div_ceil(size);
        let bar = ProgressBar::new(batches as u64 * u64::from(epochs)).with_style(
            ProgressStyle::with_template("training {wide_bar} {pos}/{len} {msg} {eta}")?,
        );
        for _ in 0..epochs {
            let keys = Tensor::<AnyBackend>::rand(
                [pairs.len()],
                DType::F64,
                &mut generator,
                &Device::default(),
            )?;
            let order = keys.argsort(0, Order::Ascending)?.into_vec::<i64>()?;
            for number in 0..batches {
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
            }
        }
        bar.finish_and_clear();
        finite(&sconce::no_grad(|| model.pair_loss(&pairs[..2]))?)?;
        model.save(files, staging.path())?;
        fs::remove_file(staging.path().join(RUNNING))?;
        drop(running);
        publish(staging, &self.output).map(|()| losses)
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

/// A hidden folder to write in, which shows that `output` can be made.
fn staging_beside(output: &Path) -> Result<tempfile::TempDir> {
    const PREFIX: &str = ".finetune-";
    let is_staging = |file: &fs::DirEntry| file.file_name().to_string_lossy().starts_with(PREFIX);
    let is_free = !output.exists()
        || fs::read_dir(output).is_ok_and(|files| files.flatten().all(|file| is_staging(&file)));
    ensure!(is_free, "{} exists already: give --output a new or empty folder", output.display());
    let stage = || {
        let output = std::path::absolute(output)?;
        let parent = if output.is_dir() { &output } else { output.parent().unwrap_or(&output) };
        fs::create_dir_all(parent)?;
        // A run that was killed leaves its own behind.
        for folder in fs::read_dir(parent).into_iter().flatten().flatten().filter(is_staging) {
            if fs::File::open(folder.path().join(RUNNING)).is_ok_and(|file| file.try_lock().is_ok())
            {
                _ = fs::remove_dir_all(folder.path());
            }
        }
        tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent)
    };
    stage().with_context(|| format!("cannot write in {}", output.display()))
}

/// Moves the files in, the weights last. If that fails, the trained model is kept where it is.
fn publish(staging: tempfile::TempDir, output: &Path) -> Result<()> {
    let staging = staging.keep();
    let move_in = || {
        fs::create_dir_all(output)?;
        let mut names = fs::read_dir(&staging)?
            .map(|it| Ok(it?.file_name()))
            .collect::<std::io::Result<Vec<_>>>()?;
        names.sort_by_key(|name| name == "model.safetensors");
        names.iter().try_for_each(|name| fs::rename(staging.join(name), output.join(name)))?;
        fs::remove_dir(&staging)
    };
    move_in().with_context(|| {
        format!("cannot move the model from {} to {}", staging.display(), output.display())
    })
}
