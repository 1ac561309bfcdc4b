//! The two places where other libraries have written through: chains of views, and no-ops.

use proptest::prelude::*;
use sconce_core::DType;
use serde_json::{Value as Json, json};

use super::Run;
use crate::generate::{Arrangement, Builder, Ownership, Rng, Values};
use crate::value::Value;
use crate::verify::Oracle;

#[derive(Clone, Copy, Debug)]
enum Link {
    /// Takes a few elements off each end, so that the rest is still large enough to be reused.
    Trim(usize, usize),
    /// Takes the element in the middle.
    Middle,
    Reshape(usize),
    Exp,
}

/// Chains of slice, reshape and exp over zeros, while the parent, a clone or a sibling is alive.
pub(super) fn chains(run: &Run<'_>) {
    let link = prop_oneof![
        3 => (0..3usize, 0..3usize).prop_map(|(front, back)| Link::Trim(front, back)),
        1 => Just(Link::Middle),
        3 => (1..5usize).prop_map(Link::Reshape),
        2 => Just(Link::Exp),
    ];
    // Either side of the widths of SIMD vectors, of a kernel's block, and of the thread thresholds.
    let small = [2, 3, 7, 8, 9, 15, 17, 31, 33, 63, 65, 1023, 1024, 1030];
    for (sizes, cases) in [(&small[..], 40), (&[2047, 2060, 31_000, 32_780, 130_000, 131_080], 4)] {
        for &len in sizes {
            let strategy = (prop::collection::vec(link.clone(), 0..5), 0..5usize, 0..3usize);
            run.property(
                &format!("aliasing/{len}"),
                cases,
                strategy,
                |(links, held_at, holder)| chain(len, &links, held_at, holder).program,
            );
        }
    }
}

/// Keeps another handle, of the kind `holder`, to the tensor before link `held_at`.
fn chain(mut len: usize, links: &[Link], held_at: usize, holder: usize) -> Builder {
    let mut builder = Builder::new(Rng::new(0));
    let mut x = builder.input(Value::from_fn(DType::F32, &[len], |_| 0.into()));
    for (position, link) in links.iter().chain([&Link::Exp]).enumerate() {
        let (borrowed, mut handle) = (format!("&{x}"), format!("${x}"));
        match (position == held_at.min(links.len()), holder) {
            (true, 0) => handle = borrowed,
            (true, 1) => drop(builder.step("clone", json!([borrowed]))),
            (true, _) => drop(builder.step("slice", json!([borrowed, [[-1, null, 1]]]))),
            (false, _) => {}
        }
        let (start, end) = match *link {
            Link::Exp => {
                x = builder.step("exp", json!([handle]));
                continue;
            }
            Link::Reshape(rows) => {
                x = builder.step(
                    "reshape",
                    json!([handle, [if len.is_multiple_of(rows) { rows } else { 1 }, -1]]),
                );
                continue;
            }
            Link::Middle => (len / 2, len / 2 + 1),
            Link::Trim(front, back) if front + back < len => (front, len - back),
            Link::Trim(..) => (0, len),
        };
        let flat = builder.step("reshape", json!([handle, [len]]));
        x = builder.step("slice", json!([format!("${flat}"), [[start, end, 1]]]));
        len = end - start;
    }
    builder
}

/// Each op that has nothing to do, with its result then consumed, overwritten or dropped.
pub(super) fn no_ops(run: &Run<'_>) {
    let uses = [
        ("exp", json!([])),
        ("mul", json!([5])),
        ("add_assign", json!([1])),
        ("slice_assign", json!([[], 9])),
        ("drop", json!([])),
    ];
    for (op, args) in no_op_calls() {
        for (arrangement, (then, more)) in Arrangement::ALL
            .into_iter()
            .flat_map(|layout| uses.iter().map(move |then| (layout, then)))
        {
            let name = format!("{op}/{arrangement:?}/{then}");
            let mut builder = run.builder(&name);
            let dtype = if matches!(op, "floor" | "ceil" | "round" | "trunc") {
                DType::I32
            } else {
                DType::F32
            };
            let x = builder.tensor(dtype, &[4, 1, 5], Values::Tame, arrangement, Ownership::Sole);
            let args = serde_json::from_str(&args.to_string().replace("&x", &format!("&{x}")))
                .unwrap_or_default();
            let same = builder.step(op, args);
            let args = [json!(format!("${same}"))]
                .into_iter()
                .chain(more.as_array().into_iter().flatten().cloned());
            match *then {
                "drop" => builder.drop(&same),
                "exp" if dtype.is_integer() => drop(builder.step("neg", args.collect())),
                _ => drop(builder.step(then, args.collect())),
            }
            run.verify(&name, builder.program, Oracle::Reference);
        }
    }
}

/// Calls that leave the elements of `x`, whose shape is `[4, 1, 5]`, as they are.
fn no_op_calls() -> Vec<(&'static str, Json)> {
    let alone = "contiguous compact to_device to_backend floor ceil round trunc"
        .split(' ')
        .map(|op| (op, json!(["&x"])));
    let over_one =
        "sum mean prod max min cumsum cumprod flip".split(' ').map(|op| (op, json!(["&x", 1])));
    let over_none = "sum max flip".split(' ').map(|op| (op, json!(["&x", []])));
    let others = [
        ("cat", json!([["&x"], 0])),
        ("stack", json!([["&x"], 0])),
        ("cast", json!(["&x", "f32"])),
        ("slice", json!(["&x", []])),
        ("narrow", json!(["&x", 0, 0, 4])),
        ("reshape", json!(["&x", [4, 1, 5]])),
        ("expand", json!(["&x", [4, 1, 5]])),
        ("flatten", json!(["&x", 0, 0])),
        ("transpose", json!(["&x", 2, 2])),
        ("permute", json!(["&x", [0, 1, 2]])),
        ("squeeze", json!(["&x", 0])),
        ("split", json!(["&x", [4], 0])),
        ("chunk", json!(["&x", 1, 0])),
        ("roll", json!(["&x", 4, 0])),
        ("tile", json!(["&x", [1, 1]])),
        ("repeat_interleave", json!(["&x", 1, 0])),
        ("pad", json!(["&x", [[0, 0], [0, 0], [0, 0]], 0])),
        ("tril", json!(["&x", 9])),
        ("dropout", json!(["&x", 0.0, 1])),
        ("einsum", json!(["abc->abc", ["&x"]])),
        ("sort", json!(["&x", 1, "ascending"])),
        ("add", json!(["&x", 0])),
        ("mul", json!(["&x", 1])),
        ("pow", json!(["&x", 1])),
        ("max_pool2d", json!(["&x", {"size": [1, 1]}])),
        ("slice_assign", json!(["&x", [[0, 0, 1]], 1])),
    ];
    alone.chain(over_one).chain(over_none).chain(others).collect()
}
