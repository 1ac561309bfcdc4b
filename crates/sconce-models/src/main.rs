//! Runs real models on any Sconce backend.

#![forbid(unsafe_code)]

mod show;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand};
use sconce::io::Budget;
use sconce::{AnyBackend, Device};
use sconce_models::{Embedder, ModelFiles, Reranker};

const EMBEDDER: &str = "sentence-transformers/all-MiniLM-L6-v2";
const RERANKER: &str = "cross-encoder/ms-marco-MiniLM-L6-v2";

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
    /// Turn texts into vectors with a BERT model, and show how alike they are
    Embed {
        /// The texts. One that is too long for the model is cut short
        #[arg(required = true, value_name = "TEXT")]
        texts: Vec<String>,
    },
    /// Rank passages by how well they answer a query, with a BERT cross-encoder
    Rerank {
        /// What is being looked for
        query: String,
        /// The candidates
        #[arg(required = true, value_name = "PASSAGE")]
        passages: Vec<String>,
    },
}

#[derive(Args)]
struct Options {
    /// Where to run: ndarray, or with the cargo feature of its name, candle, tch or tch:cuda:0
    #[arg(long, global = true, default_value = "ndarray")]
    device: String,
    /// A repository on huggingface.co, or a folder [default: sentence-transformers/all-MiniLM-L6-v2
    /// to embed, and cross-encoder/ms-marco-MiniLM-L6-v2 to rerank]
    #[arg(long, global = true, value_name = "REPO_OR_FOLDER")]
    model: Option<String>,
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
            eprintln!("error: {error:#}");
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
        ModelFiles::open(options.model.as_deref().unwrap_or(default))
            .map(|files| files.budget(budget))
    };
    match command {
        Command::Embed { texts } => {
            let embeddings = Embedder::load(&open(EMBEDDER)?, &device)?.embed(texts)?;
            if options.json {
                show::embeddings_json(embeddings, out)
            } else {
                show::embeddings(texts, embeddings, out)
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
    }
}
