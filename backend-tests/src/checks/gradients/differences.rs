//! Derivatives of the reference, by finite differences in `F64`.

use std::collections::BTreeMap;

use sconce_core::DType;

use crate::case::Program;
use crate::reference;
use crate::value::{Value, real};

/// A way to move some of a program's inputs, each given by its position.
pub(super) type Direction<'a> = &'a [(usize, Value)];

/// A derivative, and the bound on its error.
pub(super) struct Estimate {
    pub(super) value: f64,
    pub(super) allowed: f64,
}

/// The weighted sum of the last step's results, or of their squares.
pub(super) struct Loss<'a> {
    pub(super) program: &'a Program,
    pub(super) weights: &'a [Value],
    pub(super) squares: bool,
}

impl Loss<'_> {
    /// There is none where the loss is not finite, or the two sides disagree, as at a kink.
    pub(super) fn slope(&self, along: Direction<'_>) -> Option<Estimate> {
        const STEP: f64 = 1e-6;
        let moved = |distance| self.after(&[(along, distance)]);
        let (below, at, above) = (moved(-STEP)?, moved(0.0)?, moved(STEP)?);
        let (value, bend) =
            ((above - below) / (2.0 * STEP), (above + below - 2.0 * at).abs() / STEP);
        let allowed = 1e-5 * (1.0 + value.abs()) + 1e-8 * at.abs();
        // Steps of a staircase can be alike on both sides, but not at another distance too.
        let coarse = (moved(1.7 * STEP)? - at) / (1.7 * STEP);
        (value.is_finite() && bend < allowed && (value - coarse).abs() < 2.0 * allowed)
            .then_some(Estimate { value, allowed })
    }

    /// How the slope along `first` changes along `second`. There is none where steps of two sizes
    /// disagree, as near a kink, or where the two sides bend differently, as on a tie.
    pub(super) fn bend(&self, first: Direction<'_>, second: Direction<'_>) -> Option<Estimate> {
        const STEP: f64 = 1e-4;
        let mixed = |step: f64| {
            let corner = |a: f64, b: f64| {
                Some(a * b * self.after(&[(first, a * step), (second, b * step)])?)
            };
            let total =
                corner(1.0, 1.0)? + corner(1.0, -1.0)? + corner(-1.0, 1.0)? + corner(-1.0, -1.0)?;
            Some(total / (4.0 * step * step))
        };
        let (value, coarse) = (mixed(STEP)?, mixed(3.0 * STEP)?);
        let allowed = 1e-5 * (1.0 + value.abs()) + 1e-7 * self.after(&[])?.abs();
        (value.is_finite() && (value - coarse).abs() < allowed && self.jump(first)?.abs() < allowed)
            .then_some(Estimate { value, allowed })
    }

    /// A multiple of how much the curvature differs between the two sides. The weights cancel the
    /// first and the third derivative.
    fn jump(&self, along: Direction<'_>) -> Option<f64> {
        const STEP: f64 = 3e-4;
        let odd = |steps: f64| {
            let side = |sign: f64| self.after(&[(along, sign * steps * STEP)]);
            Some((side(1.0)? - side(-1.0)?) / (STEP * STEP))
        };
        Some(odd(1.0)? - 0.8 * odd(2.0)? + 0.2 * odd(3.0)?)
    }

    /// The loss once the inputs have moved a distance in each direction.
    fn after(&self, moves: &[(Direction<'_>, f64)]) -> Option<f64> {
        let mut moved = self.program.clone();
        for &(direction, distance) in moves {
            for (input, way) in direction {
                let elements = moved.inputs[*input].1.elements.iter_mut().zip(&way.elements);
                elements.for_each(|(element, &way)| {
                    *element = (real(*element) + distance * real(way)).into()
                });
            }
        }
        let term = |(y, weight): (&Value, &Value)| {
            terms(y, weight)
                .zip(&y.elements)
                .map(|(term, &y)| if self.squares { term * real(y) } else { term })
                .sum::<f64>()
        };
        Some(evaluate(&moved)?.iter().zip(self.weights).map(term).sum())
    }
}

/// The results of the last step, by the reference, with all floats in `F64`.
pub(super) fn evaluate(program: &Program) -> Option<Vec<Value>> {
    let mut known: BTreeMap<_, _> = program.inputs.iter().cloned().collect();
    known
        .values_mut()
        .filter(|value| value.dtype.is_float())
        .for_each(|value| value.dtype = DType::F64);
    let mut results = Vec::new();
    for step in &program.steps {
        results = reference::apply(step, &known).ok()?;
        known.extend(step.out.iter().cloned().zip(results.clone()));
    }
    Some(results)
}

/// The terms of a dot product.
pub(super) fn terms(a: &Value, b: &Value) -> impl Iterator<Item = f64> {
    a.elements.iter().zip(&b.elements).map(|(&a, &b)| real(a) * real(b))
}
