//! The subcommands for language models.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::{ArgAction, Args, ValueEnum};
use sconce::{AnyBackend, BlockFormat, DType, Device};
use sconce_models::{Chat, ChatTemplate, Message, ModelFiles, Piece, Sampler, TextGenerator};
use serde_json::json;

use crate::{progress, show};

#[derive(Args)]
pub(crate) struct Generate {
    /// The text to continue
    prompt: String,
    /// Give the prompt as a user's turn, in the model's chat template
    #[arg(long)]
    chat: bool,
    /// The system's message, before that turn
    #[arg(long, value_name = "TEXT", requires = "chat")]
    system: Option<String>,
    /// Stop after this many tokens, if the model has not ended its text
    #[arg(long, value_name = "N", default_value_t = 64)]
    max_tokens: usize,
    #[command(flatten)]
    sampling: Sampling,
    #[command(flatten)]
    precision: Precision,
}

impl Generate {
    pub(crate) fn run(
        &self,
        files: &ModelFiles,
        device: &Device<AnyBackend>,
        json: bool,
        out: &mut impl Write,
    ) -> Result<()> {
        let sampler = self.sampling.sampler()?;
        let template = self.chat.then(|| ChatTemplate::load(files)).transpose()?;
        let model = self.precision.load(files, device)?;
        match template {
            Some(template) => {
                let mut chat = chat(&model, template, sampler, self.system.as_deref());
                print("", chat.reply(&self.prompt)?.take(self.max_tokens), json, out)
            }
            None => print(
                &self.prompt,
                model.generate(&self.prompt, sampler)?.take(self.max_tokens),
                json,
                out,
            ),
        }
    }
}

#[derive(Args)]
pub(crate) struct Converse {
    /// The system's message, which starts the conversation
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// Stop a reply after this many tokens, if the model has not ended it
    #[arg(long, value_name = "N", default_value_t = 512)]
    max_tokens: usize,
    #[command(flatten)]
    sampling: Sampling,
    #[command(flatten)]
    precision: Precision,
}

impl Converse {
    pub(crate) fn run(
        &self,
        files: &ModelFiles,
        device: &Device<AnyBackend>,
        json: bool,
        out: &mut impl Write,
    ) -> Result<()> {
        let (sampler, template) = (self.sampling.sampler()?, ChatTemplate::load(files)?);
        let model = self.precision.load(files, device)?;
        let mut chat = chat(&model, template, sampler, self.system.as_deref());
        let is_terminal = io::stdin().is_terminal();
        let ask = |text| is_terminal.then(|| eprint!("{text}"));
        ask("Type a message, and press Enter. Ctrl-D ends the conversation.\n> ");
        for line in io::stdin().lock().lines() {
            let line = line.context("cannot read the input")?;
            let line = line.trim_start_matches('\u{feff}');
            if !line.trim().is_empty() {
                match chat.reply(line) {
                    Ok(pieces) => print("", pieces.take(self.max_tokens), json, out)?,
                    // A person can try a shorter message, and keep the conversation.
                    Err(error) if is_terminal => {
                        eprintln!("error: {}", show::plain(&error.to_string()))
                    }
                    Err(error) => return Err(error.into()),
                }
            }
            ask("> ");
        }
        ask("\n");
        Ok(())
    }
}

fn chat<'a>(
    model: &'a TextGenerator<AnyBackend>,
    template: ChatTemplate,
    sampler: Sampler,
    system: Option<&str>,
) -> Chat<'a, AnyBackend> {
    let mut chat = Chat::new(model, template, sampler);
    system.inspect(|&text| chat.push(Message::new("system", text)));
    chat
}

fn print(
    prompt: &str,
    pieces: impl Iterator<Item = sconce::Result<Piece>>,
    json: bool,
    out: &mut impl Write,
) -> Result<()> {
    if json { show::pieces_json(pieces, out) } else { show::pieces(prompt, pieces, out) }
}

#[derive(Args)]
pub(crate) struct Measure {
    /// A text file, in UTF-8 or UTF-16
    file: PathBuf,
    /// The tokens in a window. All but a window's first are scored, and a last short window is dropped
    #[arg(long, value_name = "N", default_value_t = 512)]
    context: usize,
    #[command(flatten)]
    precision: Precision,
}

impl Measure {
    pub(crate) fn run(
        &self,
        files: &ModelFiles,
        device: &Device<AnyBackend>,
        json: bool,
        out: &mut impl Write,
    ) -> Result<()> {
        let name = self.file.display();
        let bytes = fs::read(&self.file).with_context(|| format!("cannot read {name}"))?;
        let (text, _, is_broken) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(!is_broken, "{name} is not UTF-8 or UTF-16 text: save it as one of those");
        let found = self.precision.load(files, device)?.perplexity(&text, self.context)?;
        let (perplexity, tokens) = (found.perplexity, found.tokens);
        ensure!(
            perplexity.is_finite(),
            "the perplexity is {perplexity}: the model's scores are not finite"
        );
        if json {
            Ok(writeln!(out, "{{\"perplexity\": {}, \"tokens\": {tokens}}}", json!(perplexity))?)
        } else {
            Ok(writeln!(
                out,
                "Perplexity {perplexity:.4}, over {tokens} tokens in windows of {}.",
                self.context
            )?)
        }
    }
}

#[derive(Args)]
pub(crate) struct Quantize {
    /// The format of the matrices
    #[arg(long = "type", value_name = "TYPE", ignore_case = true, default_value = "q8_0")]
    format: Format,
    /// The file to write. It replaces an earlier one only once it is whole
    #[arg(long, value_name = "FILE.gguf")]
    output: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    #[value(name = "q8_0")]
    Eight,
    #[value(name = "q4_0")]
    Four,
}

impl Quantize {
    pub(crate) fn run(&self, files: &ModelFiles, json: bool, out: &mut impl Write) -> Result<()> {
        let (path, name) = (&self.output, show::plain(&self.output.display().to_string()));
        let folder =
            path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        ensure!(
            folder.is_dir() && !path.is_dir(),
            "cannot write {name}: give a file in a folder that exists"
        );
        let format = match self.format {
            Format::Eight => BlockFormat::Q8_0,
            Format::Four => BlockFormat::Q4_0,
        };
        sconce_models::quantize(files, format, path, progress::reporter("quantising", "tensors"))?;
        let bytes = fs::metadata(path)?.len();
        if json {
            show::json("bytes", &bytes, out)
        } else {
            Ok(writeln!(out, "Wrote {name}: {} as {format}.", ByteSize(bytes).display().si())?)
        }
    }
}

#[derive(Args)]
struct Sampling {
    /// Sample at this temperature. 0 takes the likeliest token [default: 1 if sampling]
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    temperature: Option<f64>,
    /// Sample among the K likeliest tokens
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Sample among the fewest tokens whose chances add up to P
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    top_p: Option<f64>,
    /// Sample with this seed, which gives the same text each time [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

impl Sampling {
    fn sampler(&self) -> Result<Sampler> {
        let Self { temperature, top_k, top_p, seed } = *self;
        if (temperature, top_k, top_p, seed) == (None, None, None, None) {
            return Ok(Sampler::greedy());
        }
        let sampler = Sampler::seeded(seed.unwrap_or_else(|| RandomState::new().hash_one(())));
        let sampler = sampler.temperature(temperature.unwrap_or(1.0))?;
        Ok(sampler.top_k(top_k.unwrap_or(usize::MAX))?.top_p(top_p.unwrap_or(1.0))?)
    }
}

#[derive(Args)]
struct Precision {
    /// Convert the weights as they are loaded [default: keep them as they are stored]
    #[arg(long, ignore_case = true)]
    dtype: Option<Float>,
    /// The type of the cached keys and values [default: f16 for a GGUF file whose weights are not f32, and else f32]
    #[arg(long, ignore_case = true, value_name = "DTYPE")]
    cache_dtype: Option<Float>,
    /// Whether to round the inputs of quantised weights to 8 bits, as llama.cpp does. That is faster
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, default_value_t = true)]
    round_activations: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Float {
    F32,
    F16,
    Bf16,
}

impl Precision {
    fn load(
        &self,
        files: &ModelFiles,
        device: &Device<AnyBackend>,
    ) -> Result<TextGenerator<AnyBackend>> {
        let dtype = |float| match float {
            Float::F32 => DType::F32,
            Float::F16 => DType::F16,
            Float::Bf16 => DType::BF16,
        };
        let model = TextGenerator::load(files, self.dtype.map(dtype), device)?;
        let model =
            self.cache_dtype.map(dtype).into_iter().try_fold(model, TextGenerator::cache_dtype)?;
        Ok(model
            .round_activations(self.round_activations)
            .on_progress(progress::reporter("reading", "tokens")))
    }
}
