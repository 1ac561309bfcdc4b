//! Runs real models on any Sconce backend.

#![forbid(unsafe_code)]

mod finetune;
mod language;
mod media;
mod progress;
mod show;
mod staging;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand};
use sconce::io::Budget;
use sconce::{AnyBackend, Device};
use sconce_models::{Embedder, ModelFiles, Reranker};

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
    Generate(language::Generate),
    /// Hold a conversation with such a model. Each line is a turn, and the end of the input ends it
    Chat(language::Converse),
    /// Measure how well such a model predicts a text file. Lower is better
    Perplexity(language::Measure),
    /// Write a Llama or Qwen model as a quantised GGUF file, which llama.cpp runs too
    Quantize(language::Quantize),
    /// Turn speech into text with a Whisper model
    Transcribe(media::Transcribe),
    /// Train the embedding model on pairs of texts that belong together, and save it
    Finetune(finetune::Finetune),
}

#[derive(Args)]
struct Options {
    /// Where to run: ndarray, or with their cargo features, candle, candle:cuda:N, candle:metal:N,
    /// tch, tch:cuda:N or tch:mps
    #[arg(long, global = true, default_value = "ndarray")]
    device: String,
    /// A repository on huggingface.co, a folder, FILE.gguf, or REPO:FILE.gguf [default: sentence-transformers/all-MiniLM-L6-v2
    /// to embed texts and finetune, facebook/dinov2-small to embed images,
    /// cross-encoder/ms-marco-MiniLM-L6-v2 to rerank, openai/whisper-tiny to transcribe,
    /// and else HuggingFaceTB/SmolLM2-135M-Instruct]
    #[arg(long, global = true, value_name = "MODEL")]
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
        Command::Generate(args) => args.run(&open(WRITER)?, &device, options.json, out),
        Command::Chat(args) => args.run(&open(WRITER)?, &device, options.json, out),
        Command::Perplexity(args) => args.run(&open(WRITER)?, &device, options.json, out),
        Command::Quantize(args) => args.run(&open(WRITER)?, options.json, out),
    }
}
