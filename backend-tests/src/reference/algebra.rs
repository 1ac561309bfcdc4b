//! Sums of products.

use std::collections::BTreeMap;

use sconce_core::{DType, Scalar};

use super::reduce::{combine, identity};
use super::{Values, broadcast, unknown};
use crate::case::Fault;
use crate::value::{Value, each_index};

pub(super) fn product(op: &str, args: &mut Values<'_>) -> Result<Value, Fault> {
    match op {
        "matmul" => Ok(matmul(args.tensor()?, args.tensor()?)),
        "linear" => {
            let (x, weight, bias) = (args.tensor()?, args.tensor()?, args.optional()?);
            let last = x.rank() - 1;
            let mut total = Total::new(x.dtype);
            Ok(Value::from_fn(x.dtype, &[&x.shape[..last], &weight.shape[..1]].concat(), |index| {
                let (row, out) = (x.position(&[&index[..last], &[0]].concat()), index[last]);
                (0..x.shape[last])
                    .for_each(|at| total.add(&[x.elements[row + at], weight.get(&[out, at])]));
                bias.iter().for_each(|bias| total.add(&[bias.elements[out]]));
                total.take()
            }))
        }
        "einsum" => Ok(einsum(args.text()?, &args.tensors()?)),
        _ => Err(unknown(op)),
    }
}

/// A sum of products that is being added up.
pub(crate) struct Total {
    floats: bool,
    sum: Scalar,
}

impl Total {
    pub(crate) fn new(dtype: DType) -> Self {
        Self { floats: dtype.is_float(), sum: identity("sum", dtype.is_float()) }
    }

    pub(crate) fn add(&mut self, factors: &[Scalar]) {
        let product = factors.iter().fold(identity("prod", self.floats), |product, &factor| {
            combine("prod", product, factor)
        });
        self.sum = combine("sum", self.sum, product);
    }

    pub(crate) fn take(&mut self) -> Scalar {
        std::mem::replace(&mut self.sum, identity("sum", self.floats))
    }
}

pub(crate) fn matmul(mut a: Value, mut b: Value) -> Value {
    let (row_vector, column_vector) = (a.rank() == 1, b.rank() == 1);
    a.shape.splice(..0, row_vector.then_some(1));
    b.shape.extend(column_vector.then_some(1));
    let (&[ref a_batch @ .., rows, depth], &[ref b_batch @ .., _, columns]) =
        (&a.shape[..], &b.shape[..])
    else {
        unreachable!("both have two axes by now");
    };
    let mut shape = broadcast(a_batch, b_batch);
    let (batch, mut total) = (shape.len(), Total::new(a.dtype));
    let product = Value::from_fn(a.dtype, &[&shape[..], &[rows, columns]].concat(), |index| {
        let (mut in_a, mut in_b) = (index.to_vec(), index.to_vec());
        for at in 0..depth {
            (in_a[batch + 1], in_b[batch]) = (at, at);
            total.add(&[a.get(&in_a), b.get(&in_b)]);
        }
        total.take()
    });
    shape.extend((!row_vector).then_some(rows));
    shape.extend((!column_vector).then_some(columns));
    Value { shape, ..product }
}

/// Tries every value of every letter. Digits stand in for the axes that `...` covers.
fn einsum(equation: &str, operands: &[Value]) -> Value {
    const DIGITS: &str = "0123456789";
    let (left, right) =
        equation.split_once("->").map_or((equation, None), |(left, right)| (left, Some(right)));
    let spell = |term: &str, dots: usize| term.replace("...", &DIGITS[DIGITS.len() - dots..]);
    let spelled =
        |(term, operand): (&str, &Value)| spell(term, operand.rank() - term.replace('.', "").len());
    let terms: Vec<_> = left.split(',').zip(operands).map(spelled).collect();

    let mut lengths = BTreeMap::new();
    for (letter, &len) in
        terms.iter().zip(operands).flat_map(|(term, operand)| term.chars().zip(&operand.shape))
    {
        lengths
            .entry(letter)
            .and_modify(|known| *known = broadcast(&[*known], &[len])[0])
            .or_insert(len);
    }
    let output = match right {
        Some(term) => spell(term, lengths.keys().filter(|letter| letter.is_ascii_digit()).count()),
        None => lengths
            .keys()
            .filter(|&&letter| letter.is_ascii_digit() || left.matches(letter).count() == 1)
            .collect(),
    };
    let summed: String = lengths.keys().filter(|&&letter| !output.contains(letter)).collect();
    let shape = |letters: &str| letters.chars().map(|letter| lengths[&letter]).collect::<Vec<_>>();

    let (letters, mut total) = (format!("{output}{summed}"), Total::new(operands[0].dtype));
    Value::from_fn(operands[0].dtype, &shape(&output), |outer| {
        each_index(&shape(&summed), |inner| {
            let values = [outer, inner].concat();
            let index = |term: &str| {
                term.chars()
                    .filter_map(|letter| letters.find(letter))
                    .map(|at| values[at])
                    .collect::<Vec<_>>()
            };
            total.add(
                &terms
                    .iter()
                    .zip(operands)
                    .map(|(term, operand)| operand.get(&index(term)))
                    .collect::<Vec<_>>(),
            );
        });
        total.take()
    })
}
