//! Functions over the whole range of each float type, and the statistics of random tensors.

use half::{bf16, f16};
use sconce_core::{DType, Scalar};
use serde_json::{Value as Json, json};

use super::Run;
use super::cases::complete;
use crate::generate::Rng;
use crate::records::{self, Family};
use crate::value::{Value, format, real};
use crate::verify::Oracle;

pub(super) fn functions(run: &Run<'_>) {
    let is_function = |record: &&records::Record| {
        matches!(record.family, Family::Unary | Family::Binary) && record.name != "clamp"
    };
    for record in records::all().iter().filter(is_function) {
        for dtype in record.dtypes().into_iter().filter(|dtype| dtype.is_float()) {
            let name = format!("{}/{dtype}", record.name);
            let mut builder = run.builder(&name);
            let count = if record.family == Family::Unary { 1 } else { 2 };
            let operands = (0..count).map(|_| {
                let value = sweep(&mut builder.rng, dtype);
                json!(format!("${}", builder.input(value)))
            });
            let operands = operands.collect();
            builder.step(record.name, operands);
            run.verify(&name, builder.program, Oracle::Reference);
        }
    }
}

/// Any bit patterns, values of everyday size, values near 1, and those at which `exp` overflows.
fn sweep(rng: &mut Rng, dtype: DType) -> Value {
    let overflow = f64::from(format(dtype).1 + 1) * std::f64::consts::LN_2;
    Value::from_fn(dtype, &[20_000], |_| {
        let (bits, spread, sign) = (rng.bits(), 2.0 * rng.unit() - 1.0, rng.pick(&[1.0, -1.0]));
        let value = match (rng.between(0, 7), dtype) {
            (0..=2, DType::F16) => f16::from_bits(bits as u16).into(),
            (0..=2, DType::BF16) => bf16::from_bits(bits as u16).into(),
            (0..=2, DType::F32) => f32::from_bits(bits as u32).into(),
            (0..=2, _) => f64::from_bits(bits),
            (3 | 4, _) => 6.0 * spread,
            (5, _) => 1.25 * overflow * spread,
            (6, _) => sign * (overflow + spread),
            _ => sign * (1.0 + libm::ldexp(spread, -(rng.between(0, 24) as i32))),
        };
        Scalar::Float(if value.is_nan() { f64::NAN } else { value })
    })
}

pub(super) fn distributions(run: &Run<'_>) {
    const DRAWS: usize = 40_000;
    let weights =
        Value::from_fn(DType::F32, &[DRAWS, 4], |index| [1.0, 0.0, 3.0, 4.0][index[1]].into());
    // The op, its arguments, its least and greatest value, its mean and its variance.
    let table: [(&str, Json, [f64; 4]); 9] = [
        ("rand", json!([[DRAWS], "f32", 1]), [0.0, 1.0 - 1e-9, 0.5, 1.0 / 12.0]),
        ("rand", json!([[DRAWS], "bf16", 2]), [0.0, 1.0 - 1e-9, 0.5, 1.0 / 12.0]),
        ("randn", json!([[DRAWS], "f32", 3]), [-9.0, 9.0, 0.0, 1.0]),
        ("randint", json!([-2, 4, [DRAWS], "i8", 4]), [-2.0, 3.0, 0.5, 35.0 / 12.0]),
        ("dropout", json!(["$t2", 0.2, 5]), [0.0, 1.25, 1.0, 0.25]),
        ("multinomial", json!(["$t1", 1, 6]), [0.0, 3.0, 2.25, 15.0 / 16.0]),
        ("bernoulli", json!(["$t3", 7]), [0.0, 1.0, 0.25, 3.0 / 16.0]),
        ("rand_gamma", json!(["$t4", 8]), [0.0, 99.0, 3.0, 3.0]),
        ("randperm", json!([1000, 9]), [0.0, 999.0, 499.5, 83_333.25]),
    ];
    for (op, args, expected) in table {
        let mut builder = run.builder(op);
        builder.input(weights.clone());
        for value in [1.0, 0.25, 3.0] {
            builder.input(Value::from_fn(DType::F32, &[DRAWS], |_| value.into()));
        }
        let result = builder.step(op, args);
        if run.skips(builder.program.dtypes()) {
            continue;
        }
        let drawn =
            complete(run.subject(), &builder.program).and_then(|pool| Ok(pool.read(&result)?));
        run.record(op, drawn.and_then(|drawn| check_moments(&drawn, expected)));
    }
}

fn check_moments(drawn: &Value, [least, greatest, mean, variance]: [f64; 4]) -> Result<(), String> {
    let values = || drawn.elements.iter().map(|&element| real(element));
    let count = drawn.elements.len() as f64;
    let found_mean = values().sum::<f64>() / count;
    let found_variance = values().map(|value| (value - found_mean).powi(2)).sum::<f64>() / count;
    // Five standard errors.
    let close = (found_mean - mean).abs() < 5.0 * (variance / count).sqrt()
        && (found_variance / variance - 1.0).abs() < 10.0 / count.sqrt();
    match values().find(|value| !(least..=greatest).contains(value)) {
        Some(value) => Err(format!("drew {value}, outside {least}..={greatest}")),
        None if close => Ok(()),
        None => Err(format!(
            "has the mean {found_mean} and the variance {found_variance}, expected {mean} and {variance}"
        )),
    }
}
