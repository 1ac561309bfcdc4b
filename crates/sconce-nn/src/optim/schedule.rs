//! Learning rates that change over a run.

use std::f64::consts::PI;

/// A learning rate for each step, as `transformers` has them. It keeps no state, so a resumed run
/// needs only its step.
///
/// ```
/// let schedule = sconce::nn::Schedule::cosine(1.0, 30).warm_up(10);
/// assert_eq!([0, 5, 10, 20, 30].map(|step| schedule.at(step)), [0.0, 0.5, 1.0, 0.5, 0.0]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schedule {
    peak: f64,
    floor: f64,
    warm_up: u64,
    /// The step at which the fall ends, if there is one.
    end: Option<u64>,
}

impl Schedule {
    /// Always `rate`, once any warm-up is over.
    pub fn constant(rate: f64) -> Self {
        Self { peak: rate, floor: 0.0, warm_up: 0, end: None }
    }

    /// From `peak` down half a cosine wave, which ends at the step `total`.
    pub fn cosine(peak: f64, total: u64) -> Self {
        Self { end: Some(total), ..Self::constant(peak) }
    }

    /// First rises evenly from 0 for `steps`, which count toward the total.
    #[must_use]
    pub fn warm_up(self, steps: u64) -> Self {
        Self { warm_up: steps, ..self }
    }

    /// The rate at which a cosine ends, and then stays. The default is 0.
    #[must_use]
    pub fn floor(self, floor: f64) -> Self {
        Self { floor, ..self }
    }

    /// The rate for the step that follows `step` others.
    pub fn at(&self, step: u64) -> f64 {
        match self.end {
            _ if step < self.warm_up => self.peak * step as f64 / self.warm_up as f64,
            None => self.peak,
            Some(end) if step >= end => self.floor,
            Some(end) => {
                let progress = (step - self.warm_up) as f64 / (end - self.warm_up) as f64;
                self.floor + (self.peak - self.floor) * (1.0 + (PI * progress).cos()) / 2.0
            }
        }
    }
}
