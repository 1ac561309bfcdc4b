//! Times Sconce beside its peers, interleaved in one run.

#![forbid(unsafe_code)]

mod chart;
mod everyday;
mod gguf;
mod harness;
mod input;
mod models;
mod networks;
mod ops;
mod ports;
mod report;
mod tiny;
mod training;
mod worker;

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use harness::{Contender, Race};
use ops::Op;
use tiny::Tiny;
use worker::Peers;

type Workload = fn(&Peers) -> Result<Vec<Contender>>;
type Prepare = Box<dyn Fn(&Peers) -> Result<Vec<Contender>>>;

const WORKLOADS: &[(&str, Workload)] = &[
    ("chain", |peers| Op::Chain.contenders(&[&[1 << 24]], peers)),
    ("add16", |peers| Op::Add.contenders(&[&[16], &[16]], peers)),
    ("views", |peers| Op::Views.contenders(&[&[64, 64]], peers)),
    ("sum_down", |peers| Op::SumDown.contenders(SQUARE, peers)),
    ("sum_across", |peers| Op::SumAcross.contenders(SQUARE, peers)),
    ("transpose_copy", |peers| Op::TransposeCopy.contenders(SQUARE, peers)),
    ("softmax", |peers| Op::Softmax.contenders(SQUARE, peers)),
    ("linear_1024", |peers| ops::linear(1024, 384, 1536, peers)),
    ("linear_16", |peers| ops::linear(16, 384, 1536, peers)),
    ("linear_1", |peers| ops::linear(1, 576, 49152, peers)),
    ("minilm_8x128", |peers| models::minilm([8, 128], peers)),
    ("minilm_1x16", |peers| models::minilm([1, 16], peers)),
    ("decode_f32", models::decode_f32),
    ("decode_bf16", models::decode_bf16),
    ("resnet18", models::resnet18),
    ("gpt2_decode", ports::gpt2_decode),
    ("dinov2", ports::dinov2),
    ("whisper_encoder", ports::whisper_encoder),
    ("unet_block", ports::unet_block),
    ("finetune_step", training::finetune_step),
    ("cnn_step", networks::cnn_step),
    ("gpt_step", networks::gpt_step),
    ("lstm_step", networks::lstm_step),
    ("checkpointing", |_| networks::checkpointing()),
    ("mobilenet", networks::mobilenet),
    ("tiny_add", |_| Tiny::Add.contenders()),
    ("tiny_add_owned", |_| Tiny::AddOwned.contenders()),
    ("tiny_scale", |_| Tiny::Scale.contenders()),
    ("tiny_scale_owned", |_| Tiny::ScaleOwned.contenders()),
    ("tiny_tanh", |_| Tiny::Tanh.contenders()),
    ("tiny_relu", |_| Tiny::Relu.contenders()),
    ("tiny_relu_owned", |_| Tiny::ReluOwned.contenders()),
    ("tiny_add_row", |_| Tiny::AddRow.contenders()),
    ("tiny_compare", |_| Tiny::Compare.contenders()),
    ("tiny_cast", |_| Tiny::Cast.contenders()),
    ("tiny_sum", |_| Tiny::Sum.contenders()),
    ("tiny_softmax", |_| Tiny::Softmax.contenders()),
    ("tiny_matmul", |_| Tiny::Matmul.contenders()),
    ("tiny_cat", |_| Tiny::Cat.contenders()),
];

const SQUARE: &[&[usize]] = &[&[2048, 2048]];

/// Times Sconce beside its peers, interleaved in one run. RAYON_NUM_THREADS sets the threads of all.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Args {
    /// Run only the workloads whose name contains one of these
    #[arg(default_value = "")]
    filter: Vec<String>,
    /// Also write the medians to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also draw the run in this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// How many samples each contender gives
    #[arg(long, value_name = "N", default_value = "21")]
    rounds: NonZeroUsize,
    /// Leave out Burn, PyTorch, ONNX Runtime and llama.cpp, whose set-up takes 6 GB and twenty minutes
    #[arg(long)]
    in_process: bool,
    /// Leave out one of those
    #[arg(long, value_name = "PEER", value_parser = ["burn-flex", "pytorch", "onnxruntime", "llama.cpp"])]
    without: Vec<String>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let is_chosen = |name: &str| args.filter.iter().any(|part| name.contains(part));
    let whole = WORKLOADS.iter().map(|&(name, work)| (name, Box::new(work) as Prepare));
    let rows = everyday::ROWS
        .iter()
        .chain(everyday::LINALG)
        .map(|row| (row.name, Box::new(|it: &_| row.contenders(it)) as _));
    // llama.cpp makes most of these files.
    let has_llama_cpp = !args.in_process && !args.without.iter().any(|it| it == "llama.cpp");
    let files = gguf::workloads().into_iter().filter(|_| has_llama_cpp);
    let files = files.map(|(name, work)| (name, Box::new(move |it: &_| work.contenders(it)) as _));
    let chosen: Vec<_> =
        whole.chain(files).chain(rows).filter(|(name, _)| is_chosen(name)).collect();
    let names: Vec<_> =
        WORKLOADS.iter().map(|&(name, _)| name).chain(["gguf", "everyday", "linalg"]).collect();
    ensure!(!chosen.is_empty(), "no workload matches {:?}: there are {names:?}", args.filter);

    let threads = rayon::current_num_threads();
    tch::set_num_threads(threads.try_into()?);
    let peers = if args.in_process { Peers::default() } else { Peers::new(threads, args.without) };
    println!("{threads} threads each\n");
    let mut races = Vec::new();
    for (workload, contenders) in chosen {
        let race = contenders(&peers)
            .and_then(|contenders| Race::run(workload, contenders, args.rounds.get()));
        let race = race.with_context(|| format!("in {workload}"))?;
        println!("{}", report::details(&race));
        races.push(race);
    }
    println!("{}", report::table(&races));
    print!("{}", report::everyday_summary(&races));
    write(args.json.as_deref(), &format!("{:#}\n", report::records(&races)))?;
    write(args.chart.as_deref(), &chart::svg(&races))
}

fn write(path: Option<&Path>, text: &str) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
