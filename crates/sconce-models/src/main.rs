//! Runs real models on any Sconce backend.

#![forbid(unsafe_code)]

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use sconce::{AnyBackend, Device, Tensor};
use sconce_models::{Embedder, ModelFiles};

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
}

#[derive(Args)]
struct Options {
    /// Where to run: ndarray, or with the cargo feature of its name, candle, tch or tch:cuda:0
    #[arg(long, global = true, default_value = "ndarray")]
    device: String,
    /// A repository on huggingface.co, or a folder [default: sentence-transformers/all-MiniLM-L6-v2]
    #[arg(long, global = true, value_name = "REPO_OR_FOLDER")]
    model: Option<String>,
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
    let Command::Embed { texts } = &cli.command;
    match embed(texts, &cli.options, &mut io::stdout().lock()) {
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

fn embed(texts: &[String], options: &Options, out: &mut impl Write) -> Result<()> {
    let device: Device<AnyBackend> = options.device.parse()?;
    let files = ModelFiles::open(
        options.model.as_deref().unwrap_or("sentence-transformers/all-MiniLM-L6-v2"),
    )?;
    let embeddings = Embedder::load(&files, &device)?.embed(texts)?;
    let [count, width] = embeddings.dims()?;
    if options.json {
        let values = embeddings.into_vec::<f32>()?;
        let rows = serde_json::to_string(&values.chunks(width.max(1)).collect::<Vec<_>>())?;
        return Ok(writeln!(out, "{{\"embeddings\": {rows}}}")?);
    }
    if count == 1 {
        let first = embeddings.select(0, 0)?.narrow(0, 0, width.min(6))?;
        writeln!(out, "The embedding has {width} values, and starts {first:.4}.")?;
        return Ok(writeln!(out, "Give more texts to compare them, or --json for every value.")?);
    }
    writeln!(out, "Cosine similarity of {count} embeddings of {width} values:\n")?;
    Ok(write_table(texts, &similarities(embeddings)?, out)?)
}

fn similarities(embeddings: Tensor<AnyBackend>) -> sconce::Result<Vec<f32>> {
    let norms = embeddings.clone().square()?.sum_keepdim(-1)?.sqrt()?;
    let unit = (embeddings / norms)?;
    unit.clone().linear(unit, None)?.into_vec()
}

fn write_table(texts: &[String], similarities: &[f32], out: &mut impl Write) -> io::Result<()> {
    const LONGEST_LABEL: usize = 60;
    let header: String = (1..=texts.len()).map(|number| format!("{number:>7}")).collect();
    writeln!(out, "    {header}")?;
    for ((text, row), number) in texts.iter().zip(similarities.chunks(texts.len())).zip(1..) {
        let cells: String = row.iter().map(|similarity| format!("{similarity:>7.3}")).collect();
        let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let more = if words.chars().count() > LONGEST_LABEL { "..." } else { "" };
        writeln!(out, "{number:>4}{cells}  {words:.LONGEST_LABEL$}{more}")?;
    }
    Ok(())
}
