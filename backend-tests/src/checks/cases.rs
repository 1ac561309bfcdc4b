//! Case files, run through the public API.

use std::io;
use std::path::Path;

use serde_json::Value as Json;

use super::{HAS_LONG_AXES, Run};
use crate::case::{Expect, Fault, Program, describe, kind_name, parse_line};
use crate::pool::Pool;
use crate::suite::Reader;
use crate::verify::guarded;

/// A `load` step's path is relative to `folder`.
pub(crate) fn run(text: &str, folder: &Path, run: &Run<'_>) {
    let lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .zip(1..)
        .filter(|(line, _)| !line.trim().is_empty());
    if lines.clone().next().is_none() {
        run.record("the file", Err("has no cases".to_owned()));
    }
    for (line, number) in lines {
        match serde_json::from_str::<Json>(line) {
            Ok(case) => {
                let name =
                    format!("{} (line {number})", case["name"].as_str().unwrap_or("unnamed"));
                match parse_line(&case) {
                    Ok((program, expect)) if run.skips(program.dtypes().chain(expect.dtypes())) => {
                    }
                    Ok((mut program, expect)) => {
                        match locate_files(&mut program, folder, run.suite.reader) {
                            Ok(()) => match check(run.subject(), program, expect) {
                                Err(why) if !HAS_LONG_AXES && why.contains("too many elements") => {
                                    run.skip()
                                }
                                result => run.record(&name, result),
                            },
                            // Such a target cannot open a folder of shards.
                            Err(cause) if cause.kind() == io::ErrorKind::IsADirectory => run.skip(),
                            Err(cause) => run.record(&name, Err(cause.to_string())),
                        }
                    }
                    Err(fault) => run.record(&name, Err(fault.into())),
                }
            }
            Err(error) => run
                .record(&format!("line {number}"), Err(format!("is not one JSON object: {error}"))),
        }
    }
}

/// Replaces the path in each `load` step with a whole one, or with the bytes that `reader` finds there.
fn locate_files(program: &mut Program, folder: &Path, reader: Option<Reader>) -> io::Result<()> {
    for step in program.steps.iter_mut().filter(|step| step.op == "load") {
        if let Some(path) = step.args.first().and_then(Json::as_str).map(|path| folder.join(path)) {
            step.args[0] = match reader {
                Some(read) => serde_json::json!({"bytes": read(&path)?}),
                None => path.to_string_lossy().into(),
            };
        }
    }
    Ok(())
}

fn check(subject: &dyn Pool, program: Program, expect: Expect) -> Result<(), String> {
    let (mut pool, mut retaining) = (subject.fork(), subject.fork());
    retaining.retain_all();
    let values = match (execute(&mut *pool, &program)?, expect) {
        (Ok(()), Expect::Values(values)) => values,
        (Err(error), Expect::Error(kind)) if kind_name(error.kind()) == kind => return Ok(()),
        (Err(error), Expect::Error(kind)) => {
            return Err(format!("{}, expected the error `{kind}`", describe(&error)));
        }
        (Ok(()), Expect::Error(kind)) => {
            return Err(format!("succeeded, expected the error `{kind}`"));
        }
        (Err(error), Expect::Values(_)) => return Err(describe(&error)),
    };
    execute(&mut *retaining, &program)?
        .map_err(|error| format!("{}, when nothing is reused", describe(&error)))?;
    for (name, expected, tolerance) in values {
        let actual = guarded(|| pool.read(&name))?;
        tolerance.check(&actual, &expected).map_err(|how| format!("`{name}` {how}"))?;
        if !guarded(|| retaining.read(&name))?.same_bits(&actual) {
            return Err(format!("`{name}` has other bits when nothing is reused"));
        }
    }
    Ok(())
}

/// Gives the last step's result. Any other failure is the outer error.
pub(super) fn execute(
    pool: &mut dyn Pool,
    program: &Program,
) -> Result<sconce_core::Result<()>, String> {
    program.inputs.iter().try_for_each(|(name, value)| guarded(|| pool.insert(name, value)))?;
    for (step, number) in program.steps.iter().zip(1..) {
        match guarded(|| pool.run(step)) {
            Ok(()) => {}
            Err(Fault::Op(error)) if number == program.steps.len() => return Ok(Err(error)),
            Err(fault) => {
                return Err(format!("step {number}, {}: {}", step.op, String::from(fault)));
            }
        }
    }
    Ok(Ok(()))
}

/// Runs a program that must succeed.
pub(super) fn complete(subject: &dyn Pool, program: &Program) -> Result<Box<dyn Pool>, String> {
    let mut pool = subject.fork();
    execute(&mut *pool, program)?.map_err(Fault::Op)?;
    Ok(pool)
}
