//! Every op with its arguments spoiled at random.
//!
//! A spoiled call may still be valid, so no error is demanded. It must end as it does on the
//! example backend, which makes it end alike on all: with the same shapes, or an error of the same
//! kind. It must not panic, and a failed update must leave its tensor as it was.

use sconce_core::{DType, Device, ErrorKind};
use serde_json::{Value as Json, json};

use super::cases::complete;
use super::{HAS_LONG_AXES, Run};
use crate::case::{Fault, Program, Step, handle, to_rust};
use crate::example::Plain;
use crate::generate::{Arrangement, Builder, Draw, Operands, Ownership, Values};
use crate::pool::{self, Pool};
use crate::records::{self, Record};
use crate::verify::guarded;

const TRIES: usize = 120;
/// More elements than any address space has, so that no allocation of them can succeed.
const HUGE: u64 = 1 << 50;

pub(super) fn check(run: &Run<'_>) {
    let plain = pool::empty(Device::<Plain>::default());
    for record in records::all() {
        let mut refused = 0;
        for attempt in 0..TRIES {
            let name = format!("{}/{attempt}", record.name);
            let mut program = spoiled(run.builder(&name), record);
            if run.skips(program.dtypes()) {
                continue;
            }
            let Some(step) = program.steps.pop() else { continue };
            let checked = match ending(&*plain, &program, &step) {
                // Rust's types rule this call out.
                Ok(None) => continue,
                Ok(Some(expected)) => {
                    refused += usize::from(expected.is_err());
                    ending(run.subject(), &program, &step).and_then(|found| match found {
                        Some(found) if found == expected => Ok(()),
                        _ => Err(format!("ended with {found:?}, expected {expected:?}")),
                    })
                }
                Err(message) => Err(format!("on the example backend: {message}")),
            };
            program.steps.push(step);
            run.record(
                &name,
                checked.map_err(|message| format!("{message}\n{}", to_rust(&program))),
            );
        }
        let cannot_fail =
            matches!(record.name, "compact" | "to_device" | "atleast_1d" | "atleast_2d");
        if refused == 0 && !cannot_fail && run.suite.missing_dtypes.is_empty() {
            // Some ops refuse only a huge tensor, which a 32-bit target cannot describe.
            if HAS_LONG_AXES {
                run.record(record.name, Err("no spoiled call was refused".to_owned()))
            } else {
                run.skip()
            }
        }
    }
}

/// The results' shapes, or the error's kind.
type Ending = Result<Vec<Vec<usize>>, ErrorKind>;

fn ending(subject: &dyn Pool, setup: &Program, step: &Step) -> Result<Option<Ending>, String> {
    let mut pool = complete(subject, setup)?;
    let receiver = step.operands().first().map(|operand| operand.0).filter(|_| step.is_update());
    let is_small = |name: &&str| {
        pool.shape(name).is_ok_and(|shape| shape.iter().all(|&len| len as u64 != HUGE))
    };
    let before = receiver.filter(is_small).map(|name| pool.read(name)).transpose()?;
    match guarded(|| Ok(pool.run(step)))? {
        Ok(()) => {
            Ok(Some(Ok(step.out.iter().map(|name| pool.shape(name)).collect::<Result<_, _>>()?)))
        }
        Err(Fault::Malformed(_)) => Ok(None),
        Err(Fault::Op(error)) => match before {
            Some(before) if !pool.read(&step.out[0])?.same_bits(&before) => {
                Err(format!("changed its tensor, and gave `{error}`"))
            }
            _ if !error.to_string().starts_with(&format!("{}: ", step.op)) => {
                Err(format!("`{error}` does not name the op"))
            }
            _ => Ok(Some(Err(error.kind()))),
        },
    }
}

/// A valid call, with a huge receiver or with one or two of its arguments replaced.
fn spoiled(mut builder: Builder, record: &Record) -> Program {
    let (dtype, mut shape) = (builder.rng.pick(&record.dtypes()), record.shape(&mut builder.rng));
    let arrangement = builder.rng.pick(&Arrangement::ALL);
    let receiver = builder.tensor(dtype, &shape, record.values, arrangement, Ownership::Sole);
    Draw::call(&mut builder, record, &receiver, dtype, &shape, Operands::Like(arrangement));
    let Some(mut step) = builder.program.steps.pop() else { return builder.program };
    if builder.rng.chance(0.15) && HAS_LONG_AXES {
        shape.insert(0, HUGE as usize);
        builder.program.steps.push(Step::new(
            "expand",
            json!([format!("${receiver}"), shape]),
            &[&receiver],
        ));
    } else {
        for _ in 0..builder.rng.between(1, 2) {
            let mut places = 0;
            step.visit_mut(&mut |_| places += 1);
            let mut countdown = builder.rng.between(1, places);
            step.visit_mut(&mut |json| {
                countdown = countdown.wrapping_sub(1);
                if countdown == 0 {
                    spoil(json, &mut builder);
                }
            });
        }
    }
    builder.program.steps.push(step);
    builder.program
}

fn spoil(json: &mut Json, builder: &mut Builder) {
    let rng = &mut builder.rng;
    let integers = [
        json!(0),
        json!(-1),
        json!(1),
        json!(17),
        json!(-17),
        json!(300),
        json!(HUGE),
        json!(1u64 << 62),
        json!(i64::MAX),
        json!(i64::MIN),
        json!(u64::MAX),
    ];
    let floats = [json!("nan"), json!("inf"), json!("-inf"), json!(0.5), json!(-1e300)];
    match json {
        _ if handle(json).is_some() => {
            let (dtype, rank) = (rng.pick(DType::ALL), rng.between(0, 5));
            let shape: Vec<_> = (0..rank).map(|_| rng.between(0, 3)).collect();
            let dtype = rng.pick(&[dtype, DType::F32, DType::I64]);
            *json = json!(format!(
                "${}",
                builder.tensor(dtype, &shape, Values::Wild, Arrangement::Dense, Ownership::Sole)
            ));
        }
        Json::Array(items) => match rng.between(0, 3) {
            0 => drop(items.pop()),
            // Volumes that are 300 on each side would fit in memory, and take minutes.
            1 => {
                *items = vec![
                    rng.pick(&[&integers[..5], &integers[6..]].concat());
                    rng.pick(&[2, 3, 17])
                ]
            }
            _ => items.extend(items.first().cloned()),
        },
        Json::String(text) if text.parse::<DType>().is_ok() => {
            *text = rng.pick(DType::ALL).to_string()
        }
        Json::String(text) => {
            let (at, symbol) = (
                rng.between(0, text.len()),
                rng.pick(&["a", "z", ",", "->", ".", "...", "1", "-"]),
            );
            text.insert_str(at, symbol);
        }
        Json::Number(number) if number.is_f64() && rng.chance(0.7) => *json = rng.pick(&floats),
        Json::Number(_) | Json::Null | Json::Bool(_) => *json = rng.pick(&integers),
        Json::Object(fields) => fields.clear(),
    }
}
