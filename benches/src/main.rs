//! Times Sconce beside its peers, interleaved in one run.

#![forbid(unsafe_code)]

mod chain;
mod harness;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use harness::{Contender, Timing};
use serde_json::json;

type Workload = fn() -> Result<Vec<Contender>>;

const WORKLOADS: &[(&str, Workload)] = &[("chain", chain::contenders)];

/// Times Sconce beside its peers, interleaved in one run.
#[derive(Parser)]
struct Args {
    /// Run only the workloads whose name contains this
    #[arg(default_value = "")]
    filter: String,
    /// Also write the medians to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let chosen: Vec<_> = WORKLOADS.iter().filter(|(name, _)| name.contains(&args.filter)).collect();
    let names: Vec<_> = WORKLOADS.iter().map(|(name, _)| name).collect();
    ensure!(!chosen.is_empty(), "no workload matches {:?}: there are {names:?}", args.filter);

    let mut records = Vec::new();
    for (workload, contenders) in chosen {
        let timings = harness::race(contenders()?).with_context(|| format!("in {workload}"))?;
        let fastest = timings.iter().map(|timing| timing.median).fold(f64::INFINITY, f64::min);
        println!("{workload:16} {:>10} {:>19} {:>12}", "median ms", "middle half", "vs fastest");
        for Timing { contender, median, quartiles: [low, high] } in timings {
            let spread = format!("{low:.2} to {high:.2}");
            println!("{contender:16} {median:>10.2} {spread:>19} {:>11.2}x", median / fastest);
            records.push(json!({"workload": workload, "contender": contender, "median": median, "unit": "ms"}));
        }
    }
    if let Some(path) = args.json {
        fs::write(&path, serde_json::to_string_pretty(&records)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
