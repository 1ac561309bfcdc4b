//! Each op's first and second derivatives against finite differences of the reference.
//!
//! The backend computes in `F64`, or in `F32` if it has no `F64`.

mod differences;

use sconce_core::{DType, Scalar};
use serde_json::{Value as Json, json};

use self::differences::{Estimate, Loss, evaluate, terms};
use super::Run;
use super::cases::complete;
use super::matrix::{self, Extent};
use crate::case::{Program, Step, to_rust};
use crate::generate::{Builder, Rng, Values};
use crate::records::{self, Record};
use crate::value::{Value, real};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Derivative {
    First,
    Second,
}

/// The inputs come from the first of these on which the op is finite.
const RANGES: [(f64, f64); 3] = [(-2.0, 2.0), (0.3, 0.9), (1.2, 2.5)];

pub(super) fn check(derivative: Derivative, run: &Run<'_>) {
    let dtype =
        if run.suite.missing_dtypes.contains(&DType::F64) { DType::F32 } else { DType::F64 };
    let has_gradient = |record: &&Record| record.has_gradient && (record.domain)(DType::F64);
    for record in records::all().iter().filter(has_gradient) {
        let settings = matrix::settings(&mut run.rng(record.name), false);
        let mut compared = 0;
        for setting in settings.into_iter().filter(|setting| setting.0 != Extent::Medium) {
            let (name, builder) = matrix::program(run, record, dtype, setting);
            if run.skips(builder.program.dtypes()) {
                continue;
            }
            let outcome = Case::new(builder, dtype, derivative).check(record, run);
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
    dtype: DType,
    derivative: Derivative,
    /// The positions of the inputs that are tracked.
    leaves: Vec<usize>,
}

impl Case {
    fn new(
        Builder { mut rng, mut program, .. }: Builder,
        dtype: DType,
        derivative: Derivative,
    ) -> Self {
        // An extreme number as an operand would swamp the differences.
        let tame = &mut |json: &mut Json| {
            let is_extreme = json.is_f64()
                && json.as_f64().is_some_and(|x| x != 0.0 && !(0.01..=4.0).contains(&x.abs()));
            if is_extreme || matches!(json.as_str(), Some("nan" | "inf" | "-inf")) {
                *json = json!(0.75);
            }
        };
        program.steps.iter_mut().for_each(|step| step.visit_mut(tame));
        let floats = (0..program.inputs.len()).filter(|&at| program.inputs[at].1.dtype == dtype);
        let mut leaves: Vec<_> = floats.collect();
        // Some operands ask for no gradient, but the one that is kept is any of them.
        let kept = rng.pick(&leaves);
        leaves.retain(|&leaf| leaf == kept || rng.chance(0.7));
        Self { rng, program, dtype, derivative, leaves }
    }

    /// How many derivatives were compared: one along a random direction for each leaf, unless the op
    /// has none there.
    fn check(mut self, record: &Record, run: &Run<'_>) -> Result<usize, String> {
        // A draw that the op refuses, such as the maximum of nothing, is another check's concern.
        let Some(results) = self.draw_inputs(record) else { return Ok(0) };
        let weights: Vec<_> = results.iter().map(|result| self.noise(result)).collect();
        let mut directions = || -> Vec<_> {
            let inputs =
                self.leaves.iter().map(|&leaf| (leaf, self.program.inputs[leaf].1.clone()));
            Vec::from_iter(inputs)
                .into_iter()
                .map(|(leaf, input)| (leaf, self.noise(&input)))
                .collect()
        };
        let (probe, directions) = (directions(), directions());
        let tracked = self.tracked(&weights, &probe);
        let explain = |message: String| format!("{message}\n{}", to_rust(&tracked));
        let pool = complete(run.subject(), &tracked).map_err(explain)?;
        let is_second = self.derivative == Derivative::Second;
        let loss = Loss { program: &self.program, weights: &weights, squares: is_second };
        let mut compared = 0;
        for direction in directions.chunks(1) {
            let (name, input) = &self.program.inputs[direction[0].0];
            let gradient = pool.read(&format!("d_{name}"))?;
            if (gradient.dtype, &gradient.shape) != (input.dtype, &input.shape) {
                let (dtype, shape) = (gradient.dtype, gradient.shape);
                return Err(explain(format!("the gradient of `{name}` is {dtype} {shape:?}")));
            }
            let estimate =
                if is_second { loss.bend(&probe, direction) } else { loss.slope(direction) };
            let Some(Estimate { value: expected, mut allowed }) = estimate else { continue };
            let found: f64 = terms(&gradient, &direction[0].1).sum();
            if self.dtype == DType::F32 {
                allowed +=
                    1e-4 * (1.0 + terms(&gradient, &direction[0].1).map(f64::abs).sum::<f64>());
            }
            if !found.is_finite() || (found - expected).abs() > allowed {
                return Err(explain(format!(
                    "along a direction of `{name}` the slope is {found}, expected {expected}"
                )));
            }
            compared += usize::from(!input.elements.is_empty());
        }
        Ok(compared)
    }

    /// Gives the inputs values on which the op is finite, if it finds some, and returns its results.
    fn draw_inputs(&mut self, record: &Record) -> Option<Vec<Value>> {
        // A product is smooth at zeros, but a rule that divides is wrong there.
        let zeros =
            if record.values == Values::Factors { self.rng.pick(&[0.0, 0.1, 0.3]) } else { 0.0 };
        let mut results = Vec::new();
        // Differences say little near a pole. Some draws keep away from those of `tan` or `digamma`.
        let narrow = self.rng.pick(&[None, None, Some((-1.0, 1.0)), Some((0.3, 0.9))]);
        // Near 0, the derivatives of `x / x` are large terms that cancel, which `F32` cannot show.
        let gap: f64 = if self.dtype == DType::F32 { 0.1 } else { 0.0 };
        for (low, high) in narrow.into_iter().chain(RANGES) {
            for (_, value) in
                self.program.inputs.iter_mut().filter(|input| input.1.dtype.is_float())
            {
                *value = value.map(value.dtype, |_| {
                    let any = low + (high - low) * self.rng.unit();
                    let any = if any.abs() < gap { any + gap.copysign(any) } else { any };
                    Scalar::Float(if self.rng.chance(zeros) { 0.0 } else { any })
                });
            }
            results = evaluate(&self.program)?;
            // An empty result does not show whether the op is defined here.
            let mut elements = results.iter().flat_map(|result| &result.elements).peekable();
            if elements.peek().is_some() && elements.all(|&element| real(element).is_finite()) {
                break;
            }
        }
        Some(results)
    }

    /// Random floats in the shape of `like`, or zeros of its dtype if that has no gradient.
    fn noise(&mut self, like: &Value) -> Value {
        match like.dtype.is_float() {
            true => like.map(self.dtype, |_| Scalar::Float(2.0 * self.rng.unit() - 1.0)),
            false => like.map(like.dtype, |_| 0.into()),
        }
    }

    /// The program with its leaves tracked, a loss, and each leaf's gradient as `d_NAME`. For a second
    /// derivative, that is the gradient of the loss's slope along `probe`.
    fn tracked(&self, weights: &[Value], probe: &[(usize, Value)]) -> Program {
        let mut program = Program { inputs: self.program.inputs.clone(), steps: Vec::new() };
        let names = || self.leaves.iter().map(|&leaf| &self.program.inputs[leaf].0);
        for name in names() {
            // The op gets a copy, whose buffer the leaf does not keep from being reused.
            let leaf = format!("leaf_{name}");
            program.steps.push(Step::new("requires_grad", json!([format!("${name}")]), &[&leaf]));
            program.steps.push(Step::new("mul", json!([format!("&{leaf}"), 1.0]), &[name]));
        }
        program.steps.extend(self.program.steps.iter().cloned());
        let results = self
            .program
            .steps
            .last()
            .iter()
            .flat_map(|step| &step.out)
            .cloned()
            .zip(weights)
            .collect::<Vec<_>>();
        let mut terms: Vec<_> =
            results.into_iter().filter(|(_, weight)| weight.dtype.is_float()).collect();
        let differentiate = |program: &mut Program, op, terms: &[(String, &Value)]| {
            for (name, weight) in terms {
                program.inputs.push((format!("w_{name}"), (*weight).clone()));
                program.steps.push(Step::new(
                    "mul",
                    json!([format!("${name}"), format!("$w_{name}")]),
                    &[name],
                ));
            }
            let terms: Vec<_> = terms.iter().map(|(name, _)| format!("${name}")).collect();
            let leaves: Vec<_> = names().map(|name| format!("&leaf_{name}")).collect();
            let out = names().map(|name| format!("d_{name}")).collect();
            program.steps.push(Step { out, ..Step::new(op, json!([terms, leaves]), &[]) });
        };
        if self.derivative == Derivative::Second {
            // Through the squares, the gradient that reaches the op is tracked too.
            let square =
                |(name, _): &(String, _)| Step::new("square", json!([format!("${name}")]), &[name]);
            program.steps.extend(terms.iter().map(square));
            differentiate(&mut program, "grad_graph", &terms);
            terms = names()
                .map(|name| format!("d_{name}"))
                .zip(probe.iter().map(|way| &way.1))
                .collect();
        }
        differentiate(&mut program, "grad", &terms);
        program
    }
}
