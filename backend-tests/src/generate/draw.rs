//! Drawing valid arguments for one call of an op.

use std::collections::BTreeMap;

use sconce_core::DType;
use serde_json::{Value as Json, json};

use super::{Arrangement, Builder, Ownership, Rng, Values};
use crate::case::{Step, handle, scalar_json};
use crate::records::Record;
use crate::value::Value;

/// Where an op's other tensors come from, when they are not new ones of any layout.
#[derive(Clone, Copy)]
pub(crate) enum Operands<'a> {
    /// Half of them have this layout.
    Like(Arrangement),
    /// The receiver itself, wherever it fits.
    Receiver,
    /// Mostly these live tensors, wherever they fit.
    Pool(&'a BTreeMap<String, Value>),
}

/// What a record draws its arguments from. Tensors are written as borrowed, and moved afterwards.
pub(crate) struct Draw<'a> {
    builder: &'a mut Builder,
    operands: Operands<'a>,
    receiver: &'a str,
    values: Values,
    pub(crate) dtype: DType,
    pub(crate) shape: Vec<usize>,
    pub(crate) results: usize,
}

impl<'a> Draw<'a> {
    /// Adds a call of the record's op on `receiver` to the program.
    pub(crate) fn call(
        builder: &'a mut Builder,
        record: &Record,
        receiver: &'a str,
        dtype: DType,
        shape: &[usize],
        operands: Operands<'a>,
    ) {
        let mut draw = Self {
            builder,
            operands,
            receiver,
            values: record.values,
            dtype,
            shape: shape.to_vec(),
            results: 1,
        };
        let mut step = Step::new(record.name, (record.args)(&mut draw), &[]);
        step.out = (0..draw.results).map(|_| draw.builder.name()).collect();

        // Only the last mention of a tensor can move it.
        let mut mentions: Vec<String> =
            step.operands().into_iter().map(|(name, _)| name.to_owned()).collect();
        step.visit_mut(&mut |json| {
            if handle(json).is_some() {
                let name = mentions.remove(0);
                let must_move = name == receiver && !matches!(operands, Operands::Pool(_));
                if !mentions.contains(&name) && (must_move || draw.rng().chance(0.6)) {
                    *json = json!(format!("${name}"));
                }
            }
        });
        draw.builder.program.steps.push(step);
    }

    pub(crate) fn rng(&mut self) -> &mut Rng {
        &mut self.builder.rng
    }

    pub(crate) fn between(&mut self, low: usize, high: usize) -> usize {
        self.rng().between(low, high)
    }

    pub(crate) fn chance(&mut self, probability: f64) -> bool {
        self.rng().chance(probability)
    }

    pub(crate) fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The receiver.
    pub(crate) fn x(&self) -> Json {
        json!(format!("&{}", self.receiver))
    }

    pub(crate) fn dtype_name(&self) -> Json {
        json!(self.dtype.to_string())
    }

    /// `position` among `len`, counted from the start or from the end.
    pub(crate) fn either_end(&mut self, position: usize, len: usize) -> i64 {
        position as i64 - if position < len && self.chance(0.4) { len as i64 } else { 0 }
    }

    /// One of the receiver's axes, and a way to write it.
    pub(crate) fn axis(&mut self) -> (usize, i64) {
        let axis = self.between(0, self.rank() - 1);
        (axis, self.either_end(axis, self.rank()))
    }

    /// All axes, one, or a list that may be empty.
    pub(crate) fn axes(&mut self) -> Json {
        let (rank, count) = (self.rank(), self.between(0, self.rank()));
        match self.between(0, 4) {
            0 => Json::Null,
            1 | 2 if rank > 0 => json!(self.axis().1),
            _ => self.rng().shuffled(rank)[..count]
                .iter()
                .map(|&axis| self.either_end(axis, rank))
                .collect(),
        }
    }

    /// Slices of the receiver's leading axes, and the shape of what they take.
    pub(crate) fn slices(&mut self) -> (Json, Vec<usize>) {
        let (count, mut slices, mut shape) = (self.between(0, self.rank()), Vec::new(), Vec::new());
        for axis in 0..count {
            let len = self.shape[axis];
            let start = self.between(0, len / 2);
            if len > 0 && self.chance(0.2) {
                slices.push(json!(self.either_end(start, len)));
                continue;
            }
            let (end, step) =
                (len - self.between(0, len / 2), self.rng().pick(&[1i64, 1, 1, 2, 3, -1, -2]));
            shape.push((end - start).div_ceil(step.unsigned_abs() as usize));
            slices.push(json!([
                self.either_end(start, len),
                (end < len).then(|| self.either_end(end, len)),
                step
            ]));
        }
        shape.extend(&self.shape[count..]);
        // An ellipsis stands for no axes if the slices cover them all.
        if self.chance(0.3) {
            let place = if count == self.rank() { self.between(0, count) } else { count };
            slices.insert(place, json!("..."));
        }
        (slices.into(), shape)
    }

    pub(crate) fn number(&mut self, values: Values) -> Json {
        scalar_json(values.number(&mut self.builder.rng, self.dtype))
    }

    pub(crate) fn tensor_of(&mut self, dtype: DType, shape: &[usize], values: Values) -> Json {
        let mut arrangement = self.rng().pick(&Arrangement::ALL);
        let like_receiver = (dtype, shape) == (self.dtype, &*self.shape)
            && (values == self.values || matches!(values, Values::Divisor | Values::Exponent));
        let roll = self.rng().unit();
        match self.operands {
            Operands::Receiver if like_receiver => return self.x(),
            Operands::Pool(pool) if roll < 0.8 => {
                let fits = |value: &Value| {
                    value.dtype == dtype && value.shape == shape && values.admit(value)
                };
                let names: Vec<_> =
                    pool.iter().filter(|(_, value)| fits(value)).map(|(name, _)| name).collect();
                if !names.is_empty() {
                    return json!(format!("&{}", self.rng().pick(&names)));
                }
            }
            Operands::Like(same) if roll < 0.5 => arrangement = same,
            _ => {}
        }
        let ownership =
            if self.chance(0.6) { Ownership::Sole } else { self.rng().pick(&Ownership::ALL) };
        json!(format!("&{}", self.builder.tensor(dtype, shape, values, arrangement, ownership)))
    }

    /// A tensor with the receiver's dtype and kind of values.
    pub(crate) fn tensor(&mut self, shape: &[usize]) -> Json {
        self.tensor_of(self.dtype, shape, self.values)
    }

    /// A tensor or `null`.
    pub(crate) fn optional(&mut self, shape: &[usize]) -> Json {
        if self.chance(0.7) { self.tensor(shape) } else { Json::Null }
    }

    pub(crate) fn bias(&mut self, len: usize) -> Json {
        self.optional(&[len])
    }

    /// A tensor of given values.
    pub(crate) fn given(&mut self, value: Value) -> Json {
        json!(format!("&{}", self.builder.input(value)))
    }

    /// The result of a step that comes before the call.
    pub(crate) fn step(&mut self, op: &str, args: Json) -> Json {
        json!(format!("&{}", self.builder.step(op, args)))
    }

    /// Whole numbers in the receiver's dtype, which the checks of gradients leave as they are.
    pub(crate) fn constant(
        &mut self,
        shape: &[usize],
        mut element: impl FnMut(&mut Rng, &[usize]) -> i64,
    ) -> Json {
        let value = Value::from_fn(DType::I64, shape, |index| element(self.rng(), index).into());
        let integers = self.given(value);
        self.step("cast", json!([integers, self.dtype_name()]))
    }

    pub(crate) fn indices(&mut self, shape: &[usize], axis: usize) -> Json {
        self.tensor_of(DType::I64, shape, Values::Index(self.shape[axis].max(1)))
    }

    /// A shape that broadcasts to `shape`.
    pub(crate) fn within(&mut self, shape: &[usize]) -> Vec<usize> {
        if matches!(self.operands, Operands::Receiver) || self.chance(0.5) {
            return shape.to_vec();
        }
        let first = self.between(0, shape.len());
        shape[first..].iter().map(|&len| if self.chance(0.3) { 1 } else { len }).collect()
    }

    /// A shape that broadcasts with `shape`, and may make it grow.
    pub(crate) fn beside(&mut self, shape: &[usize]) -> Vec<usize> {
        let mut other = self.within(shape);
        if shape.iter().product::<usize>() < 100 && other.len() == shape.len() && self.chance(0.2) {
            let grown = self.between(2, 3);
            match shape.iter().position(|&len| len == 1) {
                Some(axis) => other[axis] = grown,
                None => other.insert(0, grown),
            }
        }
        other
    }

    /// A number, or a tensor of `shape`.
    pub(crate) fn operand(&mut self, shape: &[usize], values: Values) -> Json {
        let is_number = !matches!(self.operands, Operands::Receiver) && self.chance(0.25);
        if is_number { self.number(values) } else { self.tensor_of(self.dtype, shape, values) }
    }

    /// The other operand of an element-wise op.
    pub(crate) fn partner(&mut self, values: Values) -> Json {
        let shape = self.beside(&self.shape.clone());
        self.operand(&shape, values)
    }

    /// An operand that leaves the receiver's shape as it is.
    pub(crate) fn modifier(&mut self, values: Values) -> Json {
        let shape = self.within(&self.shape.clone());
        self.operand(&shape, values)
    }

    pub(crate) fn mask(&mut self) -> Json {
        let shape = self.within(&self.shape.clone());
        self.tensor_of(DType::Bool, &shape, Values::Wild)
    }
}
