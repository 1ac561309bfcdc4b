//! Random programs of views, ops, updates, clones and drops over a pool of handles, some of which
//! are tracked for gradients.

use std::collections::BTreeMap;

use proptest::prelude::*;
use sconce_core::DType;
use serde_json::json;

use super::Run;
use crate::case::{Program, Step};
use crate::generate::{Arrangement, Builder, Draw, Operands, Ownership, Rng, Values};
use crate::records::{self, Family};
use crate::reference;
use crate::value::Value;

const MOST_INSTRUCTIONS: usize = 24;
const MOST_LIVE: usize = 8;
const MOST_ELEMENTS: usize = 3000;

pub(super) fn check(run: &Run<'_>) {
    // Each number seeds one instruction, so shrinking takes instructions out and leaves the rest.
    let seeds = prop::collection::vec(any::<u64>().no_shrink(), 1..=MOST_INSTRUCTIONS);
    run.property("programs", run.suite.programs, seeds, |seeds| {
        let mut writer = Writer {
            builder: Builder::new(Rng::new(0)),
            live: BTreeMap::new(),
            leaves: Vec::new(),
        };
        seeds.into_iter().for_each(|seed| writer.instruction(seed));
        writer.finish()
    });
}

/// A program, with what the reference says that its live tensors hold.
struct Writer {
    builder: Builder,
    live: BTreeMap<String, Value>,
    /// The tensors that asked for gradients. No step moves one, so none is among the live.
    leaves: Vec<String>,
}

impl Writer {
    /// Ends with the gradients of the sum of every float that is left, if there are leaves.
    fn finish(mut self) -> Program {
        if !self.leaves.is_empty() {
            let borrow = |name: &String| format!("&{name}");
            let floats = self.live.iter().filter(|(_, value)| value.dtype.is_float());
            let terms: Vec<_> =
                floats.map(|(name, _)| name).chain(&self.leaves).map(borrow).collect();
            let args = json!([terms, self.leaves.iter().map(borrow).collect::<Vec<_>>()]);
            let out = self.leaves.iter().map(|name| format!("d_{name}")).collect();
            self.builder.program.steps.push(Step { out, ..Step::new("grad", args, &[]) });
        }
        self.builder.program
    }

    fn instruction(&mut self, seed: u64) {
        self.builder.rng = Rng::new(seed);
        let (inputs, steps) = (self.builder.program.inputs.len(), self.builder.program.steps.len());
        let names: Vec<_> = self.live.keys().cloned().collect();
        match (names.len(), self.builder.rng.between(0, 19)) {
            (0, _) | (_, 0) => self.root(),
            (count, choice) => {
                let name = self.builder.rng.pick(&names);
                match choice {
                    _ if count > MOST_LIVE => self.builder.drop(&name),
                    1 | 2 => self.builder.drop(&name),
                    3 | 4 => drop(self.builder.step("clone", json!([format!("&{name}")]))),
                    _ => self.call(&name),
                }
            }
        }
        if self.evaluate(inputs, steps).is_none() {
            self.builder.program.inputs.truncate(inputs);
            self.builder.program.steps.truncate(steps);
        }
    }

    fn root(&mut self) {
        let rng = &mut self.builder.rng;
        let dtype = if rng.chance(0.5) { DType::F32 } else { rng.pick(DType::ALL) };
        let rank = rng.pick(&[0, 1, 1, 2, 2, 2, 3, 3, 4, 4]);
        let shape = if rng.chance(0.03) {
            vec![rng.between(2, 33), rng.between(30, 40)]
        } else {
            rng.shape(rank, 5)
        };
        let values = rng.pick(&[Values::Tame, Values::Tame, Values::Wild]);
        let (arrangement, ownership) = (rng.pick(&Arrangement::ALL), rng.pick(&Ownership::ALL));
        let name = self.builder.tensor(dtype, &shape, values, arrangement, ownership);
        if dtype.is_float() && self.builder.rng.chance(0.5) {
            let leaf = self.builder.step("requires_grad", json!([format!("${name}")]));
            // One handle shares the leaf's buffer, and one has a buffer that can be reused.
            self.builder.step("clone", json!([format!("&{leaf}")]));
            self.builder.step("neg", json!([format!("&{leaf}")]));
            self.leaves.push(leaf);
        }
    }

    /// Views and the ops that can write in place come more often, as they are where aliasing bites.
    fn call(&mut self, name: &str) {
        use Family::*;
        let value = &self.live[name];
        let wanted = self.builder.rng.pick(&[
            Some(Views),
            Some(Views),
            Some(Unary),
            Some(Binary),
            Some(Updates),
            None,
            None,
            None,
        ]);
        let in_family = |family: Family| {
            wanted.map_or(!matches!(family, Views | Unary | Binary), |wanted| wanted == family)
        };
        let applies = |record: &&records::Record| {
            in_family(record.family)
                && (record.domain)(value.dtype)
                && record.takes(&value.shape)
                && record.values.admit(value)
        };
        let candidates: Vec<_> = records::all().iter().filter(applies).collect();
        if !candidates.is_empty() {
            let record = self.builder.rng.pick(&candidates);
            Draw::call(
                &mut self.builder,
                record,
                name,
                value.dtype,
                &value.shape,
                Operands::Pool(&self.live),
            );
        }
    }

    /// Runs what was added after `inputs` and `steps`, unless that makes a tensor too large.
    fn evaluate(&mut self, inputs: usize, steps: usize) -> Option<()> {
        let mut live = self.live.clone();
        live.extend(self.builder.program.inputs[inputs..].iter().cloned());
        for step in &self.builder.program.steps[steps..] {
            // A step that fails stays in: it must fail on the backend too, and harm nothing.
            let results = reference::apply(step, &live).unwrap_or_default();
            if results.iter().any(|result| result.elements.len() > MOST_ELEMENTS) {
                return None;
            }
            let operands = step.operands();
            live.retain(|name, _| !operands.contains(&(name, true)));
            live.extend(step.out.iter().cloned().zip(results));
        }
        live.retain(|name, _| !self.leaves.contains(name));
        self.live = live;
        Some(())
    }
}
