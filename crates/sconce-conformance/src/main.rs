//! Runs Sconce's conformance suite, or case files, on any device.

#![deny(unsafe_code)]

mod report;
#[cfg_attr(target_family = "wasm", path = "node.rs")]
mod system;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use report::Report;
use sconce::{AnyBackend, Device};
use sconce_backend_tests::{CHECKS, Suite};

/// Runs Sconce's conformance suite, or case files, on any device.
#[derive(Parser)]
#[command(version)]
struct Args {
    /// A device to test, such as `candle` or `tch:cuda:0` [default: the CPU of each enabled backend]
    #[arg(long = "device", value_name = "DEVICE")]
    devices: Vec<String>,
    /// Run this case file in place of the suite
    #[arg(long, value_name = "FILE", conflicts_with = "checks")]
    cases: Vec<PathBuf>,
    /// Run only this check
    #[arg(long = "check", value_name = "CHECK", value_parser = CHECKS.to_vec())]
    checks: Vec<String>,
    /// The seed that generated cases follow from
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many random programs to run
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    programs: Option<u32>,
    /// Write the generated cases that fail, shrunk, to this case file
    #[arg(long, value_name = "FILE")]
    save_failures: Option<PathBuf>,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

/// A row of the table: one of the suite's checks, or the text and the folder of a case file.
struct Job {
    name: String,
    cases: Option<(String, PathBuf)>,
}

fn main() {
    let args = Args::try_parse_from(system::args()).unwrap_or_else(|error| {
        _ = if error.use_stderr() {
            write!(system::stderr(), "{error}")
        } else {
            write!(system::stdout(), "{error}")
        };
        system::exit(error.exit_code())
    });
    let passed = run(&args).inspect_err(|error| _ = writeln!(system::stderr(), "error: {error:#}"));
    system::exit(if passed.unwrap_or(false) { 0 } else { 1 })
}

/// Whether everything passed.
fn run(args: &Args) -> Result<bool> {
    let (devices, jobs) = (devices(args)?, jobs(args)?);
    let style =
        ProgressStyle::with_template("{spinner} [{prefix}] {msg}: {human_pos} cases, {elapsed}")?;
    let mut report = Report::default();
    for device in &devices {
        let suite = Suite::new(device.clone()).seed(args.seed);
        #[cfg(target_family = "wasm")]
        let suite = suite.reading_with(system::read);
        let suite = match args.programs {
            Some(programs) => suite.programs(programs),
            None => suite,
        };
        for dtype in suite.missing_dtypes() {
            writeln!(
                system::stderr(),
                "{device} has no {dtype}, so the cases that need it are skipped"
            )?;
        }
        for job in &jobs {
            let bar = ProgressBar::new_spinner()
                .with_style(style.clone())
                .with_message(format!("{} on {device}", job.name));
            bar.set_prefix(format!("{}/{}", report.len() + 1, devices.len() * jobs.len()));
            let outcome = match &job.cases {
                Some((text, folder)) => suite.run_cases(text, folder, &|| bar.inc(1)),
                None => suite.run(&job.name, &|| bar.inc(1)),
            };
            bar.finish_and_clear();
            report.add(&job.name, &device.to_string(), outcome, bar.elapsed());
        }
    }
    if args.json {
        report.write_json(&mut system::stdout())?;
        writeln!(system::stderr(), "{}", report.summary())?;
    } else {
        report.write_text(&mut system::stdout())?;
    }
    if let Some(path) = args.save_failures.as_ref().filter(|_| !report.failed_cases().is_empty()) {
        system::write(path, report.failed_cases())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(report.failed() == 0)
}

fn devices(args: &Args) -> Result<Vec<Device<AnyBackend>>> {
    let built =
        [("ndarray", true), ("candle", cfg!(feature = "candle")), ("tch", cfg!(feature = "tch"))];
    let mut names: Vec<&str> = args.devices.iter().map(String::as_str).collect();
    if names.is_empty() {
        names.extend(built.into_iter().filter_map(|(name, enabled)| enabled.then_some(name)));
    }
    Ok(names.into_iter().map(str::parse).collect::<Result<_, _>>()?)
}

fn jobs(args: &Args) -> Result<Vec<Job>> {
    if args.cases.is_empty() {
        let is_wanted =
            |name: &&&str| args.checks.is_empty() || args.checks.iter().any(|check| check == *name);
        return Ok(CHECKS
            .iter()
            .filter(is_wanted)
            .map(|&name| Job { name: name.to_owned(), cases: None })
            .collect());
    }
    let read = |path: &PathBuf| {
        let text = system::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Job { name: path.display().to_string(), cases: Some((text, path.with_file_name(""))) })
    };
    args.cases.iter().map(read).collect()
}
