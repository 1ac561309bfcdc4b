//! Adding tensors of any layout and ownership to a program.

use sconce_core::DType;
use serde_json::{Value as Json, json};

use super::{Rng, Values};
use crate::case::{Program, Step};
use crate::value::{Value, with};

/// How a tensor's elements are laid out in its buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Arrangement {
    Dense,
    Offset,
    Stepped,
    Transposed,
    Broadcast,
    /// The last two axes are overlapping windows.
    Windows,
}

impl Arrangement {
    pub(crate) const ALL: [Self; 6] = [
        Self::Dense,
        Self::Offset,
        Self::Stepped,
        Self::Transposed,
        Self::Broadcast,
        Self::Windows,
    ];
}

/// Who else holds a tensor's buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ownership {
    Sole,
    CloneAlive,
    ParentAlive,
    ParentDropped,
    SiblingAlive,
}

impl Ownership {
    pub(crate) const ALL: [Self; 5] =
        [Self::Sole, Self::CloneAlive, Self::ParentAlive, Self::ParentDropped, Self::SiblingAlive];
}

/// What the elements outside a view hold. As an index it is out of range in all but large tensors.
const SENTINEL: i64 = 77;

/// A program that is being written. Each tensor gets a name of its own.
#[derive(Clone)]
pub(crate) struct Builder {
    pub(crate) rng: Rng,
    pub(crate) program: Program,
    names: usize,
}

impl Builder {
    pub(crate) fn new(rng: Rng) -> Self {
        Self { rng, program: Program::default(), names: 0 }
    }

    pub(crate) fn input(&mut self, value: Value) -> String {
        let name = self.name();
        self.program.inputs.push((name.clone(), value));
        name
    }

    /// Adds a step with one result, and gives its name.
    pub(crate) fn step(&mut self, op: &str, args: Json) -> String {
        let name = self.name();
        self.program.steps.push(Step::new(op, args, &[&name]));
        name
    }

    pub(crate) fn drop(&mut self, name: &str) {
        self.program.steps.push(Step::new("drop", json!([format!("${name}")]), &[]));
    }

    pub(crate) fn name(&mut self) -> String {
        self.names += 1;
        format!("t{}", self.names)
    }

    /// Adds an input, and the steps that make a view of it with this shape.
    pub(crate) fn tensor(
        &mut self,
        dtype: DType,
        shape: &[usize],
        values: Values,
        arrangement: Arrangement,
        ownership: Ownership,
    ) -> String {
        let (parent, views) = self.parent_and_views(dtype, shape, values, arrangement);
        let parent = self.input(parent);
        let keeps_parent = !matches!(ownership, Ownership::Sole | Ownership::CloneAlive);
        let mut handle = format!("{}{parent}", if keeps_parent { '&' } else { '$' });
        for (op, mut args) in views {
            args.insert(0, json!(handle));
            handle = format!("${}", self.step(op, args.into()));
        }
        let name = handle[1..].to_owned();
        match ownership {
            Ownership::CloneAlive => drop(self.step("clone", json!([format!("&{name}")]))),
            Ownership::SiblingAlive => {
                drop(self.step("flatten", json!([format!("${parent}"), 0, -1])))
            }
            Ownership::ParentDropped => self.drop(&parent),
            Ownership::Sole | Ownership::ParentAlive => {}
        }
        name
    }

    fn parent_and_views(
        &mut self,
        dtype: DType,
        shape: &[usize],
        values: Values,
        arrangement: Arrangement,
    ) -> (Value, Vec<(&'static str, Vec<Json>)>) {
        let (rng, rank) = (&mut self.rng, shape.len());
        let reshape = ("reshape", vec![json!(shape)]);
        // Repeating a factor many times would make its product overflow.
        let may_repeat = values != Values::Factors || shape.iter().product::<usize>() < 40;
        match arrangement {
            Arrangement::Offset => {
                let (before, len) = (rng.between(1, 3), shape.iter().product());
                let inner = values.tensor(rng, dtype, &[len]);
                let element = |index: &[usize]| {
                    *inner.elements.get(index[0].wrapping_sub(before)).unwrap_or(&SENTINEL.into())
                };
                let narrow = ("narrow", vec![json!(0), json!(before), json!(len)]);
                (Value::from_fn(dtype, &[before + len + 1], element), vec![narrow, reshape])
            }
            Arrangement::Stepped if rank > 0 => {
                let (axis, inner) = (rng.between(0, rank - 1), values.tensor(rng, dtype, shape));
                let element = |index: &[usize]| match index[axis] % 2 {
                    1 => inner.get(&with(index, axis, index[axis] / 2)),
                    _ => SENTINEL.into(),
                };
                let slices: Json = (0..=axis)
                    .map(|at| if at == axis { json!([1, null, 2]) } else { json!([null, null, 1]) })
                    .collect();
                (
                    Value::from_fn(dtype, &with(shape, axis, 2 * shape[axis] + 1), element),
                    vec![("slice", vec![slices])],
                )
            }
            Arrangement::Transposed if rank > 1 => {
                let mut order = rng.shuffled(rank);
                if order.is_sorted() {
                    order.reverse();
                }
                let mut stored = vec![0; rank];
                order.iter().zip(shape).for_each(|(&axis, &len)| stored[axis] = len);
                (values.tensor(rng, dtype, &stored), vec![("permute", vec![json!(order)])])
            }
            Arrangement::Broadcast if rank > 0 && may_repeat => {
                let stored = with(shape, rng.between(0, rank - 1), 1);
                (values.tensor(rng, dtype, &stored), vec![("expand", vec![json!(shape)])])
            }
            Arrangement::Windows if rank > 1 && shape[rank - 2] > 0 && may_repeat => {
                let stored =
                    with(&shape[..rank - 1], rank - 2, shape[rank - 2] + shape[rank - 1] - 1);
                (
                    values.tensor(rng, dtype, &stored),
                    vec![("unfold", vec![json!(-1), json!(shape[rank - 1]), json!(1)])],
                )
            }
            _ => (values.tensor(rng, dtype, shape), vec![reshape]),
        }
    }
}
