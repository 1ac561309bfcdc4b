//! Runs real models on any Sconce backend.

#![forbid(unsafe_code)]

mod finetune;
mod media;
mod show;

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand, ValueEnum};
use sconce::io::Budget;
use sconce::{AnyBackend, DType, Device};
use sconce_models::{Embedder, ModelFiles, Reranker, Sampler, TextGenerator};

const EMBEDDER: &str = "sentence-transformers/all-MiniLM-L6-v2";
const RERANKER: &str = "cross-encoder/ms-marco-MiniLM-L6-v2";
const WRITER: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const IMAGE_EMBEDDER: &str = "facebook/dinov2-small";
const TRANSCRIBER: &str = "openai/whisper-tiny";

/// Threads and activations need memory too, once the weights are in.
const ROOM_TO_RUN: u64 = 200_000_000;

/// Runs real models on any Sconce backend.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    /// Turn texts into vectors with a BERT model, or images with DINOv2, and show how alike they are
    Embed {
        /// The texts. One that is too long for the model is cut short
        #[arg(required_unless_present = "images", value_name = "TEXT")]
        texts: Vec<String>,
        /// A PNG or JPEG file, in place of texts. Give it once for each image
        #[arg(long = "image", value_name = "FILE", conflicts_with = "texts")]
        images: Vec<PathBuf>,
    },
    /// Rank passages by how well they answer a query, with a BERT cross-encoder
    Rerank {
        /// What is being looked for
        query: String,
        /// The candidates
        #[arg(required = true, value_name = "PASSAGE")]
        passages: Vec<String>,
    },
    /// Continue a text with a Llama, Qwen or GPT-2 model. It takes the likeliest token unless told to sample
    Generate(Generate),
    /// Turn speech into text with a Whisper model
    Transcribe(media::Transcribe),
    /// Train the embedding model on pairs of texts that belong together, and save it
    Finetune(finetune::Finetune),
}

#[derive(Args)]
struct Generate {
    /// The text to continue. No chat template is applied
    prompt: String,
    /// Stop after this many tokens, if the model has not ended its text
    #[arg(long, value_name = "N", default_value_t = 64)]
    max_tokens: usize,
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
    /// Convert the weights as they are loaded [default: keep them as they are stored]
    #[arg(long, ignore_case = true)]
    dtype: Option<Precision>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Precision {
    F32,
    F16,
    Bf16,
}

impl Generate {
    fn sampler(&self) -> Result<Sampler> {
        let Self { temperature, top_k, top_p, seed, .. } = *self;
        if (temperature, top_k, top_p, seed) == (None, None, None, None) {
            return Ok(Sampler::greedy());
        }
        let sampler = Sampler::seeded(seed.unwrap_or_else(|| RandomState::new().hash_one(())));
        let sampler = sampler.temperature(temperature.unwrap_or(1.0))?;
        Ok(sampler.top_k(top_k.unwrap_or(usize::MAX))?.top_p(top_p.unwrap_or(1.0))?)
    }

    fn dtype(&self) -> Option<DType> {
        self.dtype.map(|precision| match precision {
            Precision::F32 => DType::F32,
            Precision::F16 => DType::F16,
            Precision::Bf16 => DType::BF16,
        })
    }
}

#[derive(Args)]
struct Options {
    /// Where to run: ndarray, or with their cargo features, candle, candle:cuda:N, candle:metal:N,
    /// tch, tch:cuda:N or tch:mps
    #[arg(long, global = true, default_value = "ndarray")]
    device: String,
    /// A repository on huggingface.co, or a folder [default: sentence-transformers/all-MiniLM-L6-v2
    /// to embed texts and finetune, facebook/dinov2-small to embed images,
    /// cross-encoder/ms-marco-MiniLM-L6-v2 to rerank, HuggingFaceTB/SmolLM2-135M-Instruct to generate,
    /// and openai/whisper-tiny to transcribe]
    #[arg(long, global = true, value_name = "REPO_OR_FOLDER")]
    model: Option<String>,
    /// The repository's branch, tag or commit [default: main]
    #[arg(long, global = true)]
    revision: Option<String>,
    /// Refuse a model that needs more than this to load, such as 500MB or 2GiB [default: what is free]
    #[arg(long, global = true, value_name = "SIZE")]
    memory_budget: Option<ByteSize>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) => {
            let printed = usage.print();
            return if usage.use_stderr() || printed.is_err() {
                ExitCode::FAILURE
            } else {
                ExitCode::SUCCESS
            };
        }
    };
    match run(&cli.command, &cli.options, &mut io::stdout().lock()) {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as `head` has all that it wants.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {}", show::plain(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn run(command: &Command, options: &Options, out: &mut impl Write) -> Result<()> {
    let device: Device<AnyBackend> = options.device.parse()?;
    let budget = match options.memory_budget {
        Some(size) => Budget::bytes(size.as_u64()),
        None => Budget::default().headroom(ROOM_TO_RUN),
    };
    let open = |default| {
        let files = ModelFiles::open(options.model.as_deref().unwrap_or(default))?.budget(budget);
        match &options.revision {
            Some(revision) => files.revision(revision),
            None => Ok(files),
        }
    };
    match command {
        Command::Embed { texts, images } => {
            let embeddings = if images.is_empty() {
                Embedder::load(&open(EMBEDDER)?, &device)?.embed(texts)?
            } else {
                media::embed_images(images, &open(IMAGE_EMBEDDER)?, &device)?
            };
            if options.json {
                show::embeddings_json(embeddings, out)
            } else {
                let names = images.iter().map(|path| path.display().to_string());
                show::embeddings(
                    &Vec::from_iter(texts.iter().cloned().chain(names)),
                    embeddings,
                    out,
                )
            }
        }
        Command::Rerank { query, passages } => {
            let scores =
                Reranker::load(&open(RERANKER)?, &device)?.scores(query, passages)?.into_vec()?;
            if options.json {
                show::json("scores", &scores, out)
            } else {
                show::ranking(passages, &scores, out)
            }
        }
        Command::Transcribe(args) => args.run(&open(TRANSCRIBER)?, &device, options.json, out),
        Command::Finetune(args) => {
            let losses = args.run(&open(EMBEDDER)?, &device)?;
            if options.json { show::json("losses", &losses, out) } else { args.show(&losses, out) }
        }
        Command::Generate(args) => {
            let sampler = args.sampler()?;
            let model = TextGenerator::load(&open(WRITER)?, args.dtype(), &device)?;
            let pieces = model.generate(&args.prompt, sampler)?.take(args.max_tokens);
            if options.json {
                show::pieces_json(pieces, out)
            } else {
                show::pieces(&args.prompt, pieces, out)
            }
        }
    }
}
