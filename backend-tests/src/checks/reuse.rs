//! Reuse happens: a tensor with one owner keeps its buffer's address, and nothing is allocated.
//!
//! That it changes no bits is checked wherever a program is verified.

use sconce_core::{DType, memory};
use serde_json::{Value as Json, json};

use super::Run;
use super::cases::complete;
use crate::case::Step;
use crate::generate::{Arrangement, Ownership, Values};
use crate::records::{self, Family, Record};
use crate::verify::guarded;

pub(super) fn check(run: &Run<'_>) {
    let declared = run.subject().declares_reuse();
    for record in records::all() {
        for dtype in record.dtypes() {
            let large = (dtype == DType::F32
                && matches!(record.name, "exp" | "mul" | "sub" | "slice_assign"))
            .then_some([300, 450]);
            for args in calls(record, dtype, declared) {
                let small = [Arrangement::Dense, Arrangement::Offset, Arrangement::Transposed]
                    .map(|layout| (layout, [3, 11]));
                for (arrangement, shape) in
                    small.into_iter().chain(large.map(|shape| (Arrangement::Dense, shape)))
                {
                    if run.skips([dtype]) {
                        continue;
                    }
                    let name = format!("{}{args}/{dtype}/{arrangement:?}/{shape:?}", record.name);
                    run.record(
                        &name,
                        keeps_buffer(run, record.name, &args, dtype, arrangement, &shape),
                    );
                }
            }
        }
    }
}

/// The forms of a call that must overwrite `x`. `y` is like it, and `i` holds indices of its rows.
fn calls(record: &Record, dtype: DType, declared: bool) -> Vec<Json> {
    let gives_bool = record.name.starts_with("is_")
        || matches!(record.name, "eq" | "ne" | "lt" | "le" | "gt" | "ge");
    match (record.family, record.name) {
        // The core updates in place through required methods, so these need no declaration.
        (_, "slice_assign") => vec![json!(["$x", [], "&y"])],
        (_, "scatter") => vec![json!(["$x", 0, "&i", "&y"])],
        (_, "scatter_add") if dtype == dtype.widened() => vec![json!(["$x", 0, "&i", "&y"])],
        (_, "index_put") => vec![json!(["$x", 0, ["&i"], 1])],
        _ if !declared || gives_bool => Vec::new(),
        (_, "leaky_relu" | "elu") => vec![json!(["$x", 0.5])],
        (_, "clamp") => vec![json!(["$x", 0, "&y"])],
        (Family::Unary, _) => vec![json!(["$x"])],
        (Family::Binary, _) => vec![json!(["$x", "&y"]), json!(["&y", "$x"]), json!(["$x", 1])],
        (Family::Updates, name) if name.ends_with("_assign") => {
            vec![json!(["$x", "&y"]), json!(["$x", 1])]
        }
        _ => Vec::new(),
    }
}

fn keeps_buffer(
    run: &Run<'_>,
    op: &str,
    args: &Json,
    dtype: DType,
    arrangement: Arrangement,
    shape: &[usize],
) -> Result<(), String> {
    let mut builder = run.builder(op);
    // Ones are valid divisors and exponents.
    let kinds = [("x", dtype, 1), ("y", dtype, 1), ("i", DType::I64, 0)];
    for (name, dtype, value) in kinds {
        let tensor = builder.tensor(dtype, shape, Values::Tame, arrangement, Ownership::Sole);
        builder
            .program
            .inputs
            .iter_mut()
            .rev()
            .take(1)
            .for_each(|(_, parent)| *parent = parent.map(dtype, |_| value.into()));
        builder.program.steps.push(Step::new("clone", json!([format!("${tensor}")]), &[name]));
    }
    let mut pool = complete(run.subject(), &builder.program)?;
    let before = pool.address("x")?;
    let (status, report) =
        memory::measure(|| guarded(|| pool.run(&Step::new(op, args.clone(), &["result"]))));
    status?;
    // Where the core cannot read a buffer itself, checking its integers takes a few flags.
    let checks_integers = op.starts_with("scatter")
        || op == "index_put"
        || (dtype.is_integer()
            && matches!(op, "div" | "div_assign" | "floor_div" | "rem" | "fmod" | "pow"));
    let is_reused =
        pool.address("result")? == before && (report.allocations == 0 || checks_integers);
    // An op that the backend does not know runs on a copy, unless its buffers are on the host.
    if is_reused || report.host_fallbacks > 0 {
        return Ok(());
    }
    Err(format!("did not reuse the buffer of its one owner: {report:?}"))
}
