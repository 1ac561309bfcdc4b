//! A case that is wrong, or is not a case, fails.

use sconce_backend_tests::example::Plain;
use sconce_backend_tests::{Outcome, Suite};
use sconce_core::Device;
use serde_json::{Value, json};

fn run(text: &str) -> Outcome {
    Suite::new(Device::<Plain>::default()).run_cases(text, "", &|| {})
}

fn exp_of_zero() -> Value {
    json!({
        "inputs": {"x": {"dtype": "f32", "shape": [1], "data": [0]}},
        "steps": [{"op": "exp", "args": ["$x"], "out": "y"}],
        "expect": {"y": {"dtype": "f32", "shape": [1], "data": [1]}},
    })
}

#[test]
fn every_case_with_one_expected_value_changed_fails() {
    let files = [
        include_str!("../../cases/regressions.jsonl"),
        include_str!("../../cases/ops.jsonl"),
        include_str!("../../cases/accuracy.jsonl"),
        include_str!("../../cases/programs.jsonl"),
    ];
    let mut changed = 0;
    for line in files.into_iter().flat_map(str::lines) {
        let mut case: Value = serde_json::from_str(line).unwrap();
        let mut expected =
            case["expect"].as_object_mut().into_iter().flat_map(|tensors| tensors.values_mut());
        let Some(value) =
            expected.find_map(|tensor| tensor.get_mut("data")?.as_array_mut()?.last_mut())
        else {
            continue;
        };
        *value = match (value.as_bool(), value.as_f64()) {
            (Some(flag), _) => json!(!flag),
            (_, Some(number)) if number.abs() < 50.0 => json!(100),
            _ => json!(0),
        };
        assert_eq!(run(&case.to_string()).failures.len(), 1, "{case}");
        changed += 1;
    }
    assert!(changed > 300, "only {changed} cases were changed");
}

#[test]
fn a_malformed_case_fails_and_says_why() {
    let table = [
        ("/steps/0/op", json!("exponent"), "unknown op `exponent`"),
        ("/steps/0/args", json!(["$nothing"]), "a tensor that is in the pool"),
        ("/steps/0/args", json!(["$x", 1]), "no more arguments"),
        ("/inputs/x/shape", json!([2]), "needs 2 values"),
        ("/inputs/x/shape", json!([1u64 << 40]), "at most"),
        ("/inputs/x/dtype", json!("f8"), "a dtype"),
        ("/expect/y/dtype", json!("f64"), "is f32 [1], expected f64 [1]"),
        ("/expect", json!({}), "needs either"),
    ];
    for (place, value, message) in table {
        let mut case = exp_of_zero();
        *case.pointer_mut(place).unwrap() = value;
        let failures = run(&case.to_string()).failures;
        assert!(failures[0].message.contains(message), "{failures:?}");
    }
}

#[test]
fn a_file_may_have_a_byte_order_mark_crlf_and_blank_lines() {
    let Outcome { passed, failures, .. } =
        run(&format!("\u{feff}{0}\r\n\r\n{0}\r\n{{", exp_of_zero()));
    assert_eq!((passed, failures.len(), &*failures[0].name), (2, 1, "line 4"));
    assert_eq!(run("\n").failures[0].message, "has no cases");
}
