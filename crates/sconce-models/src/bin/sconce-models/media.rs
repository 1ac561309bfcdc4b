//! The commands that read images and recordings.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use sconce::{AnyBackend, Device, Tensor};
use sconce_models::{Audio, Dinov2, ImageProcessor, ModelFiles, Transcriber, read_image};

use crate::show;

/// The pooled features of each image. Every file is read before the weights are.
pub(crate) fn embed_images(
    paths: &[PathBuf],
    files: &ModelFiles,
    device: &Device<AnyBackend>,
) -> Result<Tensor<AnyBackend>> {
    let processor = ImageProcessor::load(files)?;
    let prepare = |path: &PathBuf| {
        let prepared = processor.prepare(read_image(path, device)?);
        prepared.with_context(|| format!("cannot prepare the image {}", path.display()))
    };
    let images = paths.iter().map(prepare).collect::<Result<Vec<_>>>()?;
    let (model, bar) = (Dinov2::load(files, device)?, bar(images.len() as u64, "images")?);
    let pooled = |image: Tensor<_>| model.forward(image.unsqueeze(0)?)?.select(1, 0)?.compact();
    Ok(Tensor::cat(bar.wrap_iter(images.into_iter()).map(pooled), 0)?)
}

#[derive(Args)]
pub(crate) struct Transcribe {
    /// A WAV file of at most four hours
    file: PathBuf,
    /// The language's code, such as en or fr [default: detect it]
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
}

impl Transcribe {
    pub(crate) fn run(
        &self,
        files: &ModelFiles,
        device: &Device<AnyBackend>,
        as_json: bool,
        out: &mut impl Write,
    ) -> Result<()> {
        let audio = Audio::open(&self.file)?;
        let model = Transcriber::load(files, device)?;
        let segments = model.transcribe(&audio, self.language.as_deref())?;
        let bar = bar(audio.duration().as_secs(), "seconds")?;
        bar.tick();
        let (mut tokens, mut text) = (Vec::new(), String::new());
        for segment in segments {
            let segment = segment?;
            bar.set_position(segment.end.as_secs());
            if !as_json {
                bar.suspend(|| writeln!(out, "{}", show::plain(segment.text.trim())))?;
            }
            tokens.extend(segment.tokens);
            text += &segment.text;
        }
        bar.finish_and_clear();
        if as_json { show::tokens_json(&tokens, &text, out) } else { Ok(()) }
    }
}

fn bar(len: u64, unit: &'static str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} {msg} {eta}")?;
    Ok(ProgressBar::new(len).with_style(style).with_message(unit))
}
