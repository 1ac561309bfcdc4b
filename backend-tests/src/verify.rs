//! Running a program on a backend one step at a time, and checking every tensor after each.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};

use sconce_core::{DType, Device, ErrorKind, memory};

use crate::case::{Expect, Fault, Program, Step, kind_name, to_line, to_rust};
use crate::compare::{Accuracy, Tolerance};
use crate::example::Plain;
use crate::pool::{self, Pool};
use crate::value::{Value, real};
use crate::{records, reference};

type Known = BTreeMap<String, Value>;

/// Where a step's right result comes from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Oracle {
    Reference,
    /// As the reference, but the last step must give a `DType` error.
    RefusesDType,
    /// A backend with no fused kernels, on which the core composes every op.
    Composition,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub(crate) steps: usize,
    pub(crate) reuses: usize,
}

pub(crate) struct Mismatch {
    /// How many steps it took to get here.
    pub(crate) steps: usize,
    pub(crate) message: String,
    /// What the pool should have held. Without it, the program itself was at fault.
    pub(crate) expect: Option<Expect>,
}

/// Checks, after each step, that its results are right, that every other tensor has the bits that
/// it had, and that a run in which nothing can be reused gives the same bits.
///
/// The oracle is given what the backend's operands really hold, so errors do not build up.
pub(crate) fn verify(
    subject: &dyn Pool,
    program: &Program,
    oracle: Oracle,
) -> Result<Counts, Mismatch> {
    let (mut pool, mut retaining) = (subject.fork(), subject.fork());
    retaining.retain_all();
    let (mut known, mut counts) = (Known::new(), Counts::default());
    let mut unused: Vec<_> = program.inputs.iter().collect();
    for step in &program.steps {
        counts.steps += 1;
        let fail = |message: String, expect| Mismatch {
            steps: counts.steps,
            message: format!("{}: {message}", step.op),
            expect,
        };
        let operands = step.operands();
        for (name, value) in
            unused.extract_if(.., |input| operands.iter().any(|operand| operand.0 == input.0))
        {
            guarded(|| pool.insert(name, value).and(retaining.insert(name, value)))
                .map_err(|fault| fail(fault.into(), None))?;
            known.insert(name.clone(), value.clone());
        }
        let expected = match oracle {
            Oracle::RefusesDType if counts.steps == program.steps.len() => {
                Err(Fault::of(ErrorKind::DType))
            }
            // The reference has no gradients. They must be those of a run that reuses nothing.
            _ if step.op == "grad" => guarded(|| {
                retaining.run(step)?;
                step.out.iter().map(|name| retaining.read(name)).collect()
            }),
            Oracle::Composition => composed(step, &known),
            _ => reference::apply(step, &known),
        };
        let expected = match expected {
            Err(fault) if step.op == "grad" => return Err(fail(fault.into(), None)),
            Ok(values) => Ok(with_tolerances(step, &known, values)),
            Err(Fault::Op(error)) => Err(error.kind()),
            Err(Fault::Malformed(message)) => return Err(fail(message, None)),
        };
        let receiver = operands
            .first()
            .and_then(|operand| known.get(operand.0))
            .filter(|_| step.is_update())
            .cloned();
        known.retain(|name, _| !operands.contains(&(name, true)));
        if let (Err(_), Some(receiver)) = (&expected, receiver) {
            known.insert(step.out[0].clone(), receiver);
        }

        let (status, report) = memory::measure(|| guarded(|| pool.run(step)));
        let retained = if step.op == "grad" { Ok(()) } else { guarded(|| retaining.run(step)) };
        counts.reuses += report.reuses;
        let checked = check_status(status, &expected)
            .and_then(|()| check_status(retained, &expected))
            .and_then(|()| check_untouched(&*pool, &known))
            .and_then(|()| {
                check_results(&*pool, &*retaining, expected.as_deref().unwrap_or_default())
            });
        match checked {
            Ok(results) => known.extend(results),
            Err(message) => return Err(fail(message, Some(should_hold(known, expected)))),
        }
    }
    Ok(counts)
}

/// Turns a panic into a fault.
pub(crate) fn guarded<T>(call: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    panic::catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|payload| {
        let text = payload
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(payload.downcast_ref::<&str>().copied());
        Err(Fault::Malformed(format!("panicked: {}", text.unwrap_or("with no message"))))
    })
}

type Expected = Vec<(String, Value, Tolerance)>;

fn composed(step: &Step, known: &Known) -> Result<Vec<Value>, Fault> {
    let mut plain = pool::empty(Device::<Plain>::default());
    for (name, value) in
        known.iter().filter(|(name, _)| step.operands().iter().any(|operand| operand.0 == *name))
    {
        plain.insert(name, value)?;
    }
    plain.run(step)?;
    step.out.iter().map(|name| plain.read(name)).collect()
}

fn with_tolerances(step: &Step, known: &Known, values: Vec<Value>) -> Expected {
    let accuracy = records::find(&step.op).map_or(Accuracy::Exact, |record| record.accuracy);
    let magnitudes = (accuracy == Accuracy::Summed && values[0].dtype.is_float()).then(|| {
        let magnitude = |value: &Value| match value.dtype.is_float() {
            true => value.map(DType::F64, |element| real(element).abs().into()),
            false => value.clone(),
        };
        let operands =
            step.operands().into_iter().map(|(name, _)| (name.to_owned(), magnitude(&known[name])));
        reference::apply(step, &operands.collect()).unwrap_or_default()
    });
    let magnitudes = magnitudes.as_deref().and_then(<[_]>::first);
    let with_tolerance = |(name, value): (&String, Value)| {
        let tolerance = Tolerance::of(accuracy, value.dtype, magnitudes);
        (name.clone(), value, tolerance)
    };
    step.out.iter().zip(values).map(with_tolerance).collect()
}

fn check_status(
    status: Result<(), Fault>,
    expected: &Result<Expected, ErrorKind>,
) -> Result<(), String> {
    match (status, expected) {
        (Ok(()), Ok(_)) => Ok(()),
        (Err(Fault::Op(error)), Err(kind)) if error.kind() == *kind => Ok(()),
        (Ok(()), Err(kind)) => Err(format!("succeeded, expected a {kind:?} error")),
        (Err(fault), Err(kind)) => {
            Err(format!("{}, expected a {kind:?} error", String::from(fault)))
        }
        (Err(fault), Ok(_)) => Err(fault.into()),
    }
}

fn check_untouched(pool: &dyn Pool, known: &Known) -> Result<(), String> {
    for (name, before) in known {
        let now = guarded(|| pool.read(name))?;
        if !now.same_bits(before) {
            let how = Tolerance::new(0.0, 0.0)
                .check(&now, before)
                .err()
                .unwrap_or_else(|| "has other bits".to_owned());
            return Err(format!("changed `{name}`, which is still held: it {how}"));
        }
    }
    Ok(())
}

fn check_results(
    pool: &dyn Pool,
    retaining: &dyn Pool,
    expected: &[(String, Value, Tolerance)],
) -> Result<Known, String> {
    let check = |(name, value, tolerance): &(String, Value, Tolerance)| {
        let actual = guarded(|| pool.read(name))?;
        tolerance.check(&actual, value).map_err(|how| format!("the result `{name}` {how}"))?;
        if !guarded(|| retaining.read(name))?.same_bits(&actual) {
            return Err(format!("the result `{name}` has other bits when nothing is reused"));
        }
        Ok((name.clone(), actual))
    };
    expected.iter().map(check).collect()
}

fn should_hold(known: Known, expected: Result<Expected, ErrorKind>) -> Expect {
    let held = known.into_iter().map(|(name, value)| {
        let tolerance = Tolerance::of(Accuracy::Composite, value.dtype, None);
        (name, value, tolerance)
    });
    match expected {
        Ok(results) => Expect::Values(
            held.chain(results.into_iter().map(|(n, v, t)| (n, v, t.uniform()))).collect(),
        ),
        Err(kind) => Expect::Error(kind_name(kind)),
    }
}

/// Takes out every step that the failure does not need, and describes what is left.
pub(crate) fn explain(
    subject: &dyn Pool,
    mut program: Program,
    oracle: Oracle,
    mut mismatch: Mismatch,
) -> (String, Option<String>) {
    /// A program with more elements than this is too long to read.
    const MOST_PRINTED: usize = 5000;

    program.steps.truncate(mismatch.steps);
    for position in (0..mismatch.steps - 1).rev() {
        let mut shorter = program.clone();
        shorter.steps.remove(position);
        match verify(subject, &shorter, oracle) {
            Err(still) if still.expect.is_some() && still.steps == shorter.steps.len() => {
                (program, mismatch) = (shorter, still)
            }
            _ => {}
        }
    }
    let Program { inputs, steps } = &mut program;
    inputs.retain(|(name, _)| {
        steps.iter().any(|step| step.operands().iter().any(|operand| operand.0 == name))
    });
    let case = mismatch.expect.map(|expect| to_line("shrunk", &program, &expect));
    if program.inputs.iter().map(|(_, value)| value.elements.len()).sum::<usize>() > MOST_PRINTED {
        let inputs = program
            .inputs
            .drain(..)
            .map(|(name, value)| format!("// {name}: {} {:?}\n", value.dtype, value.shape));
        let inputs: String = inputs.collect();
        return (format!("{}\n{inputs}{}", mismatch.message, to_rust(&program)), case);
    }
    (format!("{}\n{}", mismatch.message, to_rust(&program)), case)
}
