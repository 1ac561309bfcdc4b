//! Clones of one tensor, consumed, updated and dropped on several threads at once.

use std::sync::Barrier;
use std::thread;

use sconce_core::DType;
use serde_json::json;

use super::Run;
use super::cases::complete;
use crate::case::{Fault, Step};
use crate::generate::{Arrangement, Ownership, Values};
use crate::pool::Pool;
use crate::value::Value;
use crate::verify::guarded;

pub(super) fn check(run: &Run<'_>) {
    for (shape, rounds) in [([4, 5], 100), ([40, 50], 20), ([300, 450], 2)] {
        for (round, keeps_original) in (0..rounds).map(|round| (round, round % 2 == 0)) {
            let name = format!("{shape:?}/{round}");
            run.record(&name, race(run, &name, &shape, keeps_original));
        }
    }
}

/// Without the original, whichever thread comes last is the one owner, and writes in place.
fn race(run: &Run<'_>, name: &str, shape: &[usize], keeps_original: bool) -> Result<(), String> {
    let mut builder = run.builder(name);
    let arrangement = builder.rng.pick(&Arrangement::ALL);
    let x = builder.tensor(DType::F32, shape, Values::Tame, arrangement, Ownership::Sole);
    let (moved, borrowed) = (format!("${x}"), format!("&{x}"));
    let steps = [
        ("exp", json!([moved])),
        ("mul", json!([borrowed, moved])),
        ("add_assign", json!([moved, 1])),
        ("slice_assign", json!([moved, [[1, 3, 1]], 7])),
        ("softmax", json!([moved, -1])),
        ("sum", json!([moved, 0])),
    ];
    let mut steps = steps.map(|(op, args)| Step::new(op, args, &["y"])).to_vec();
    steps.push(Step::new("drop", json!([moved]), &[]));

    let original = complete(run.subject(), &builder.program)?;
    let before = original.read(&x)?;
    let alone =
        steps.iter().map(|step| result(original.fork(), step)).collect::<Result<Vec<_>, _>>()?;
    let clones: Vec<_> = steps.iter().map(|step| (original.fork(), step)).collect();
    let original = keeps_original.then_some(original);

    let start = &Barrier::new(steps.len());
    let together = thread::scope(|scope| {
        let spawn = |(pool, step)| {
            scope.spawn(move || {
                start.wait();
                result(pool, step)
            })
        };
        let threads: Vec<_> = clones.into_iter().map(spawn).collect();
        let lost = |_| Err(Fault::Malformed("a thread panicked".to_owned()));
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(lost))
            .collect::<Result<Vec<_>, _>>()
    })?;

    for ((step, alone), together) in steps.iter().zip(alone).zip(together) {
        if !alone.iter().zip(&together).all(|(alone, together)| alone.same_bits(together)) {
            return Err(format!("{} gave other bits beside other threads", step.op));
        }
    }
    match original {
        Some(pool) if !pool.read(&x)?.same_bits(&before) => {
            Err("the threads changed the original".to_owned())
        }
        _ => Ok(()),
    }
}

fn result(mut pool: Box<dyn Pool>, step: &Step) -> Result<Vec<Value>, Fault> {
    guarded(|| pool.run(step).and_then(|()| step.out.iter().map(|name| pool.read(name)).collect()))
}
