//! Each op's gradient against finite differences of the reference, in `F64`.

use std::collections::BTreeMap;

use sconce_core::{DType, Scalar};
use serde_json::{Value as Json, json};

use super::Run;
use super::cases::complete;
use super::matrix::{self, Extent};
use crate::case::{Program, Step, to_rust};
use crate::generate::{Builder, Rng};
use crate::records::{self, Family, Record};
use crate::reference;
use crate::value::{Value, real};

const STEP: f64 = 1e-6;

/// The inputs come from the first of these on which the op is finite.
const RANGES: [(f64, f64); 3] = [(-2.0, 2.0), (0.3, 0.9), (1.2, 2.5)];

/// These round or draw their results, or give no floats. Case files have the gradient of `cast`.
const FLAT: &str = "cast multinomial nonzero argsort argmax argmax_keepdim argmin argmin_keepdim \
    any any_keepdim all all_keepdim eq ne lt le gt ge is_nan is_inf is_finite";

pub(super) fn check(run: &Run<'_>) {
    let has_gradient = |record: &&Record| {
        (record.domain)(DType::F64)
            && (!matches!(record.family, Family::Creation | Family::Random)
                || record.name == "dropout")
            && !FLAT.split_whitespace().any(|name| name == record.name)
    };
    for record in records::all().iter().filter(has_gradient) {
        let settings = matrix::settings(&mut run.rng(record.name), false);
        let mut compared = 0;
        for setting in settings.into_iter().filter(|setting| setting.0 != Extent::Medium) {
            let (name, builder) = matrix::program(run, record, DType::F64, setting);
            let outcome = Case::new(builder).check(run);
            compared += outcome.as_ref().map_or(0, |&slopes| slopes);
            let failed = outcome.is_err();
            run.record(&format!("gradient/{name}"), outcome.map(drop));
            if failed {
                break;
            }
        }
        let is_enough = (compared >= 20).then_some(());
        run.record(
            record.name,
            is_enough.ok_or(format!("only {compared} slopes could be compared")),
        );
    }
}

/// A program whose last step is the op under test.
struct Case {
    rng: Rng,
    program: Program,
    /// The positions of the inputs that are tracked.
    leaves: Vec<usize>,
}

impl Case {
    fn new(Builder { mut rng, mut program, .. }: Builder) -> Self {
        // An extreme number as an operand would swamp the differences.
        let tame = &mut |json: &mut Json| {
            let is_extreme = json.is_f64()
                && json.as_f64().is_some_and(|x| x != 0.0 && !(0.01..=4.0).contains(&x.abs()));
            if is_extreme || matches!(json.as_str(), Some("nan" | "inf" | "-inf")) {
                *json = json!(0.75);
            }
        };
        program.steps.iter_mut().for_each(|step| step.visit_mut(tame));
        let floats =
            (0..program.inputs.len()).filter(|&at| program.inputs[at].1.dtype == DType::F64);
        let mut leaves: Vec<_> = floats.collect();
        // Some operands ask for no gradient, but the one that is kept is any of them.
        let kept = rng.pick(&leaves);
        leaves.retain(|&leaf| leaf == kept || rng.chance(0.7));
        Self { rng, program, leaves }
    }

    /// How many slopes were compared: one along a random direction for each leaf, unless the op
    /// has none there.
    fn check(mut self, run: &Run<'_>) -> Result<usize, String> {
        let mut results = Vec::new();
        for (low, high) in RANGES {
            for (_, value) in
                self.program.inputs.iter_mut().filter(|input| input.1.dtype == DType::F64)
            {
                *value = value.map(DType::F64, |_| (low + (high - low) * self.rng.unit()).into());
            }
            // A draw that the op refuses, such as the maximum of nothing, is another check's concern.
            let Some(found) = evaluate(&self.program) else { return Ok(0) };
            results = found;
            // An empty result does not show whether the op is defined here.
            let mut cells = results.iter().flat_map(|result| &result.cells).peekable();
            if cells.peek().is_some() && cells.all(|&cell| real(cell).is_finite()) {
                break;
            }
        }
        let weights: Vec<_> = results.iter().map(|result| self.noise(result)).collect();
        let tracked = self.tracked(&weights);
        let explain = |message: String| format!("{message}\n{}", to_rust(&tracked));
        let pool = complete(run.subject(), &tracked).map_err(explain)?;
        let mut compared = 0;
        for leaf in self.leaves.clone() {
            let (name, input) = self.program.inputs[leaf].clone();
            let (gradient, direction) = (pool.read(&format!("d_{name}"))?, self.noise(&input));
            if (gradient.dtype, &gradient.shape) != (input.dtype, &input.shape) {
                return Err(explain(format!(
                    "the gradient of `{name}` is {} {:?}",
                    gradient.dtype, gradient.shape
                )));
            }
            let Some((expected, allowed)) = self.slope(leaf, &direction, &weights) else {
                continue;
            };
            let found = dot(&gradient, &direction);
            if found.is_nan() || (found - expected).abs() > allowed {
                return Err(explain(format!(
                    "along a direction of `{name}` the slope is {found}, expected {expected}"
                )));
            }
            compared += usize::from(!input.cells.is_empty());
        }
        Ok(compared)
    }

    fn noise(&mut self, like: &Value) -> Value {
        let scale = if like.dtype.is_float() { 2.0 } else { 0.0 };
        like.map(DType::F64, |_| Scalar::Float(scale * (self.rng.unit() - 0.5)))
    }

    /// The slope of the weighted results, and its error bound. There is none where they are not
    /// finite, or the two sides disagree, as at a kink.
    fn slope(&self, leaf: usize, direction: &Value, weights: &[Value]) -> Option<(f64, f64)> {
        let loss = |distance: f64| {
            let mut moved = self.program.clone();
            let cells = moved.inputs[leaf].1.cells.iter_mut().zip(&direction.cells);
            cells.for_each(|(cell, &way)| *cell = (real(*cell) + distance * real(way)).into());
            Some(
                evaluate(&moved)?
                    .iter()
                    .zip(weights)
                    .map(|(y, weight)| dot(y, weight))
                    .sum::<f64>(),
            )
        };
        let (below, at, above) = (loss(-STEP)?, loss(0.0)?, loss(STEP)?);
        let (slope, bend) =
            ((above - below) / (2.0 * STEP), (above + below - 2.0 * at).abs() / STEP);
        let allowed = 1e-5 * (1.0 + slope.abs()) + 1e-8 * at.abs();
        (slope.is_finite() && bend < allowed).then_some((slope, allowed))
    }

    /// The program with its leaves tracked, a loss, and each leaf's gradient as `d_NAME`.
    fn tracked(&self, weights: &[Value]) -> Program {
        let Program { mut inputs, steps: body } = self.program.clone();
        let (mut steps, mut leaves, mut gradients) = (Vec::new(), Vec::new(), Vec::new());
        for name in self.leaves.iter().map(|&leaf| &self.program.inputs[leaf].0) {
            // The op gets a copy, whose buffer the leaf does not keep from being reused.
            steps.push(Step::new(
                "requires_grad",
                json!([format!("${name}")]),
                &[&format!("leaf_{name}")],
            ));
            steps.push(Step::new("mul", json!([format!("&leaf_{name}"), 1.0]), &[name]));
            leaves.push(format!("&leaf_{name}"));
            gradients.push(format!("d_{name}"));
        }
        let results = body.last().map(|step| step.out.clone()).unwrap_or_default();
        steps.extend(body);
        let mut terms = Vec::new();
        for (name, weight) in
            results.iter().zip(weights).take(if self.is_topk() { 1 } else { usize::MAX })
        {
            inputs.push((format!("w_{name}"), weight.clone()));
            steps.push(Step::new(
                "mul",
                json!([format!("${name}"), format!("$w_{name}")]),
                &[name],
            ));
            terms.push(format!("${name}"));
        }
        steps.push(Step { out: gradients, ..Step::new("grad", json!([terms, leaves]), &[]) });
        Program { inputs, steps }
    }

    /// Its second result is integers.
    fn is_topk(&self) -> bool {
        self.program.steps.last().is_some_and(|step| step.op == "topk")
    }
}

/// The results of the last step, by the reference.
fn evaluate(program: &Program) -> Option<Vec<Value>> {
    let mut known: BTreeMap<_, _> = program.inputs.iter().cloned().collect();
    let mut results = Vec::new();
    for step in &program.steps {
        results = reference::apply(step, &known).ok()?;
        known.extend(step.out.iter().cloned().zip(results.clone()));
    }
    Some(results)
}

fn dot(a: &Value, b: &Value) -> f64 {
    a.cells.iter().zip(&b.cells).map(|(&a, &b)| real(a) * real(b)).sum()
}
