//! No result's bits depend on the size of the rayon pool that an op runs in.
//!
//! An engine with threads of its own, such as LibTorch, is held only to one number of those.

use rayon::{ThreadPool, ThreadPoolBuilder};
use sconce_core::DType;
use serde_json::json;

use super::Run;
use super::cases::execute;
use super::matrix::{self, Extent};
use crate::case::Program;
use crate::generate::{Arrangement, Ownership, Values};
use crate::records::{self, Family};
use crate::value::{Value, real};

pub(super) fn check(run: &Run<'_>) {
    let pools = [1, 2, 5].map(|threads| ThreadPoolBuilder::new().num_threads(threads).build());
    let pools = match pools.into_iter().collect::<Result<Vec<_>, _>>() {
        Ok(pools) => pools,
        Err(error) => return run.record("threads", Err(error.to_string())),
    };
    for record in records::all() {
        // The order of terms matters in these, so they get more tries.
        let adds = matches!(record.family, Family::Reductions | Family::Algebra | Family::Neural);
        let layouts = [Arrangement::Dense, Arrangement::Transposed, Arrangement::Offset];
        let dtype = if (record.domain)(DType::F32) { DType::F32 } else { DType::I64 };
        for layout in layouts.into_iter().take(if adds { 3 } else { 1 }) {
            let (name, builder) =
                matrix::program(run, record, dtype, (Extent::Large, layout, Some(Ownership::Sole)));
            compare(run, &pools, &name, builder.program);
        }
    }
    // One result from very many terms, and products that are large along each of their axes.
    let long: [(&str, &[&[usize]]); 7] = [
        ("sum", &[&[400_000]]),
        ("mean", &[&[400_000]]),
        ("matmul", &[&[300_000], &[300_000]]),
        ("matmul", &[&[70, 600], &[600, 50]]),
        ("matmul", &[&[1, 3000], &[3000, 200]]),
        ("matmul", &[&[700, 40], &[40, 60]]),
        ("matmul", &[&[9, 20, 300], &[9, 300, 30]]),
    ];
    for (op, shapes) in long {
        let name = format!("{op}/{shapes:?}");
        let mut builder = run.builder(&name);
        let mut args: Vec<_> = (shapes.iter())
            .map(|shape| {
                builder.tensor(DType::F32, shape, Values::Tame, Arrangement::Dense, Ownership::Sole)
            })
            .map(|name| json!(format!("${name}")))
            .collect();
        args.resize(2, json!(0));
        builder.step(op, args.into());
        compare(run, &pools, &name, builder.program);
    }
}

fn compare(run: &Run<'_>, pools: &[ThreadPool], name: &str, mut program: Program) {
    if run.skips(program.dtypes()) {
        return;
    }
    // One NaN would make a total the same in any order.
    for (_, value) in program.inputs.iter_mut().filter(|input| input.1.dtype.is_float()) {
        *value =
            value.map(
                value.dtype,
                |element| if real(element).is_finite() { element } else { 0.7.into() },
            );
    }
    let subject = run.subject();
    let results = |threads: &ThreadPool| -> Result<Vec<Value>, String> {
        threads.install(|| {
            let mut pool = subject.fork();
            // A draw that the op refuses is another check's concern.
            let names = execute(&mut *pool, &program)?.ok().and(program.steps.last());
            names.iter().flat_map(|step| &step.out).map(|name| Ok(pool.read(name)?)).collect()
        })
    };
    let outcome = results(&pools[0]).and_then(|alone| {
        pools[1..].iter().try_for_each(|threads| {
            let shared = results(threads)?;
            let is_same = alone.len() == shared.len()
                && alone.iter().zip(&shared).all(|(a, b)| a.same_bits(b));
            let count = threads.current_num_threads();
            is_same.then_some(()).ok_or(format!("has other bits on {count} threads than on 1"))
        })
    });
    run.record(name, outcome);
}
