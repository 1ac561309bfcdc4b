//! The peers that run in processes of their own, and setting them up.
//!
//! A worker reads requests of one line, with tabs between the fields, and answers each with a line.
//! `prepare CONTENDER WORK FOLDER` reads `inputs.safetensors` there, whose tensors are called 0, 1
//! and so on, and writes the result to `output` as little-endian `f32`. It answers with its peak of
//! tensor memory, if it knows that. `time CONTENDER W N` does
//! that work W times and then N times, and answers with the seconds that the N took.

use std::cell::{OnceCell, RefCell};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::rc::Rc;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::harness::Contender;
use crate::input::Input;

const REMEDY: &str = "to leave these peers out, pass --in-process";
const LLAMA_CPP: &str = "llama-cpp-python==0.3.38";
const FOLDER: &str = env!("CARGO_MANIFEST_DIR");

type SharedWorker = Rc<RefCell<Worker>>;

/// The workers of Burn, PyTorch and llama.cpp. Each is set up when a workload first needs it.
#[derive(Default)]
pub(crate) struct Peers {
    /// With none, the peers are left out.
    threads: Option<usize>,
    left_out: Vec<String>,
    burn: OnceCell<SharedWorker>,
    python: OnceCell<SharedWorker>,
    llama_cpp: OnceCell<SharedWorker>,
}

impl Peers {
    pub(crate) fn new(threads: usize, left_out: Vec<String>) -> Self {
        Self { threads: Some(threads), left_out, ..Self::default() }
    }

    fn worker_for(&self, contender: &str, threads: usize) -> Result<SharedWorker> {
        let (slot, command): (_, fn() -> Result<Command>) = match contender {
            "burn-flex" => (&self.burn, || Ok(Command::new(build_burn()?))),
            "llama.cpp" => (&self.llama_cpp, llama_cpp_script),
            _ => (&self.python, || python_script("peers.py")),
        };
        if let Some(worker) = slot.get() {
            return Ok(Rc::clone(worker));
        }
        let worker = Worker::start(&mut command()?, threads)?;
        Ok(Rc::clone(slot.get_or_init(|| worker)))
    }

    /// Each of the contenders in `names`, ready to do `work`.
    pub(crate) fn contenders(
        &self,
        names: &[&'static str],
        work: &str,
        inputs: &[Input],
    ) -> Result<Vec<Contender>> {
        let Some(threads) = self.threads else { return Ok(Vec::new()) };
        let folder = tempfile::tempdir()?;
        let tensors =
            inputs.iter().enumerate().map(|(number, input)| (number.to_string(), &input.0));
        sconce::io::save_safetensors(folder.path().join("inputs.safetensors"), tensors, &[])?;
        let prepare = |&name: &&'static str| {
            let worker = self.worker_for(name, threads)?;
            let request = format!("prepare\t{name}\t{work}\t{}", folder.path().display());
            let answer =
                worker.borrow_mut().ask(&request).with_context(|| format!("{name} failed"))?;
            let bytes = fs::read(folder.path().join("output"))?;
            let output =
                bytes.as_chunks().0.iter().map(|&element| f32::from_le_bytes(element)).collect();
            let timed = move |warm_ups, times| {
                Ok(worker
                    .borrow_mut()
                    .ask(&format!("time\t{name}\t{warm_ups}\t{times}"))?
                    .parse()?)
            };
            let (output, peak_bytes) = (Some(output), answer.parse().ok());
            Ok(Contender { output, peak_bytes, ..Contender::timed_by(name, timed) })
        };
        names
            .iter()
            .filter(|&name| !self.left_out.iter().any(|it| it == name))
            .map(prepare)
            .collect()
    }
}

/// It ends when its input is closed.
struct Worker {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Worker {
    fn start(command: &mut Command, threads: usize) -> Result<SharedWorker> {
        // The loader's path leads to our LibTorch, which would hide Python's own.
        command.env("RAYON_NUM_THREADS", threads.to_string()).env_remove("LD_LIBRARY_PATH");
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = process.with_context(|| format!("cannot start {command:?}"))?;
        let answers = BufReader::new(process.stdout.take().context("a worker has no output")?);
        Ok(Rc::new(RefCell::new(Self { process, answers })))
    }

    fn ask(&mut self, request: &str) -> Result<String> {
        writeln!(self.process.stdin.as_mut().context("a worker has no input")?, "{request}")?;
        let mut answer = String::new();
        ensure!(
            self.answers.read_line(&mut answer)? > 0,
            "its process ended: see the message above"
        );
        Ok(answer.trim().to_owned())
    }
}

fn python_script(name: &str) -> Result<Command> {
    let mut python = Command::new(xtask::python().context(REMEDY)?);
    python.arg("-B").arg(Path::new(FOLDER).join("python").join(name));
    Ok(python)
}

/// pip builds llama.cpp for this CPU the first time, in about ten minutes.
fn llama_cpp_script() -> Result<Command> {
    let mut pip = Command::new(xtask::python().context(REMEDY)?);
    pip.args(["-m", "pip", "install", "--quiet", "--no-binary", "llama-cpp-python", LLAMA_CPP]);
    run(pip.env("CMAKE_ARGS", "-DLLAVA_BUILD=OFF"))?;
    python_script("llama_cpp_peer.py")
}

/// Has llama.cpp write the GGUF file `source` in another format, such as `q4_k_m`.
pub(crate) fn requantize(source: &Path, target: &Path, format: &str) -> Result<()> {
    run(llama_cpp_script()?.args([source, target]).arg(format).env("RAYON_NUM_THREADS", "1"))
}

pub(crate) fn target_folder() -> Result<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(2).context("there is no target folder")?.to_owned())
}

fn build_burn() -> Result<PathBuf> {
    let target = target_folder()?.join("burn");
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["build", "--release", "--locked", "--target-dir"]).arg(&target);
    run(cargo.current_dir(Path::new(FOLDER).join("burn")))?;
    Ok(target.join(format!("release/sconce-benches-burn{}", env::consts::EXE_SUFFIX)))
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.stdout(io::stderr()).status();
    let status = status.with_context(|| format!("cannot start {command:?}: {REMEDY}"))?;
    ensure!(status.success(), "{command:?} failed: {REMEDY}");
    Ok(())
}
