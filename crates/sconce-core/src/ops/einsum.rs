//! Einstein summation, as a chain of matrix products.

use std::collections::BTreeMap;

use super::cat::first_of;
use crate::args::IntoTensor;
use crate::domain::Domain;
use crate::error::{ensure, error, op};
use crate::{Backend, Result, Tensor};

/// The name of an axis in an equation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// An axis that `...` covers, counted from the last as -1, so that these broadcast.
    Dots(isize),
    Letter(char),
}

/// A tensor with a different label on each axis.
struct Term<B: Backend> {
    tensor: Tensor<B>,
    labels: Vec<Label>,
}

/// # Einstein summation
impl<B: Backend> Tensor<B> {
    /// Multiplies and sums tensors as an equation such as `"bij,bjk->bik"` says.
    ///
    /// Each letter names an axis, and `...` stands for any others. A letter that is missing after
    /// `->` is summed over, and one that is repeated in a term takes the diagonal. With no `->`,
    /// the result has the letters that come once, in alphabetical order. Operands are multiplied
    /// from left to right. The result keeps their dtype, as that of `matmul` does, so integers wrap.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::from_array([[1, 2], [3, 4]], &Device::default())?;
    /// assert_eq!(Tensor::einsum("ii", [&x])?.item::<i32>()?, 5);
    /// assert_eq!(Tensor::einsum("ij,ij->i", [&x, &x])?.to_vec::<i32>()?, [5, 25]);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn einsum(equation: &str, tensors: impl IntoIterator<Item: IntoTensor<B>>) -> Result<Self> {
        let tensors = Self::list(tensors)?;
        op("einsum", || {
            let first = first_of(&tensors)?;
            let dtype = first.dtype;
            tensors.iter().try_for_each(|tensor| first.check_same_kind(tensor))?;
            Domain::Numbers.check(dtype)?;
            let equation =
                Equation::parse(equation, &tensors.iter().map(Self::shape).collect::<Vec<_>>())?;

            let mut product: Option<Term<B>> = None;
            for (position, tensor) in tensors.into_iter().enumerate() {
                let needed = equation.needed_after(position);
                let term = Term::new(tensor.widen()?, &equation.inputs[position], &equation)?;
                product = Some(match product {
                    Some(product) => product.contract(term, &needed, &equation)?,
                    None => term.keep(&needed)?,
                });
            }
            let product =
                product.ok_or_else(|| error!(InvalidArgument, "there are no operands"))?;
            product.arrange(&equation.output)?.cast(dtype)
        })
    }
}

impl<B: Backend> Term<B> {
    /// Takes the diagonal of repeated labels, and broadcasts each axis to its label's length.
    fn new(mut tensor: Tensor<B>, written: &[Label], equation: &Equation) -> Result<Self> {
        let mut labels: Vec<Label> = Vec::new();
        for &label in written {
            let Some(earlier) = labels.iter().position(|&seen| seen == label) else {
                labels.push(label);
                continue;
            };
            let (a, b) = (tensor.shape()[earlier], tensor.shape()[labels.len()]);
            ensure!(a == b, Shape, "a diagonal needs axes of one length, got {a} and {b}");
            tensor = tensor.map_layout(|layout| Ok(layout.diagonal(earlier, labels.len())))?;
        }
        Ok(Self { tensor: tensor.broadcast_to(&equation.lengths(&labels))?, labels })
    }

    /// Sums over the axes whose labels are not `needed`.
    fn keep(mut self, needed: &[Label]) -> Result<Self> {
        let dtype = self.tensor.dtype;
        let axes: Vec<_> =
            (0..self.labels.len()).filter(|&axis| !needed.contains(&self.labels[axis])).collect();
        self.labels.retain(|label| needed.contains(label));
        let tensor =
            if axes.is_empty() { self.tensor } else { self.tensor.sum(axes)?.cast(dtype)? };
        Ok(Self { tensor, labels: self.labels })
    }

    /// The tensor with its axes in the order of `labels`, which are its own.
    fn arrange(self, labels: &[Label]) -> Result<Tensor<B>> {
        let axis = |label| self.labels.iter().position(|own| own == label);
        self.tensor.permute(labels.iter().filter_map(axis).collect::<Vec<_>>())
    }

    fn contract(self, other: Self, needed: &[Label], equation: &Equation) -> Result<Self> {
        let other = other.keep(&[needed, &self.labels].concat())?;
        let (shared, rows): (Vec<_>, Vec<_>) =
            self.labels.iter().partition(|label| other.labels.contains(label));
        let (batch, inner): (Vec<_>, Vec<_>) =
            shared.iter().partition(|label| needed.contains(label));
        let columns: Vec<_> =
            other.labels.iter().copied().filter(|label| !shared.contains(label)).collect();

        let as_matrices = |term: Self, groups: [&[Label]; 3]| {
            let shape = groups.map(|group| equation.lengths(group).iter().product::<usize>());
            term.arrange(&groups.concat())?.reshape(shape)
        };
        let product = as_matrices(self, [&batch, &rows, &inner])?
            .matmul(as_matrices(other, [&batch, &inner, &columns]))?;
        let labels = [batch, rows, columns].concat();
        Ok(Self { tensor: product.reshape(equation.lengths(&labels))?, labels })
    }
}

/// An equation that has been checked against its operands' shapes.
struct Equation {
    inputs: Vec<Vec<Label>>,
    output: Vec<Label>,
    lengths: BTreeMap<Label, usize>,
}

impl Equation {
    fn parse(text: &str, shapes: &[&[usize]]) -> Result<Self> {
        let compact: String = text.split_whitespace().collect();
        let (left, right) =
            compact.split_once("->").map_or((&*compact, None), |(l, r)| (l, Some(r)));
        let (terms, given) = (left.split(',').count(), shapes.len());
        ensure!(terms == given, InvalidArgument, "{text:?} has {terms} terms, for {given} tensors");

        let mut equation =
            Self { inputs: Vec::new(), output: Vec::new(), lengths: BTreeMap::new() };
        for (term, shape) in left.split(',').zip(shapes) {
            let letters = term.chars().filter(|&symbol| symbol != '.').count();
            let labels = parse_term(term, shape.len().saturating_sub(letters))?;
            ensure!(
                labels.len() == shape.len(),
                Shape,
                "the term {term:?} does not fit the shape {shape:?}"
            );
            for (&label, &len) in labels.iter().zip(*shape) {
                let known = equation.lengths.entry(label).or_insert(len);
                let fits = *known == len || *known == 1 || len == 1;
                ensure!(fits, Shape, "an axis of {term:?} has length {len}, and elsewhere {known}");
                *known = if len == 1 { *known } else { len };
            }
            equation.inputs.push(labels);
        }

        let known = || equation.lengths.keys().copied();
        let is_dots = |label: &Label| matches!(label, Label::Dots(_));
        let comes_once =
            |label: &Label| equation.inputs.iter().flatten().filter(|&l| l == label).count() == 1;
        let output: Vec<_> = match right {
            Some(term) => parse_term(term, known().filter(is_dots).count())?,
            None => known().filter(|label| is_dots(label) || comes_once(label)).collect(),
        };
        for (axis, label) in output.iter().enumerate() {
            let valid = equation.lengths.contains_key(label) && !output[..axis].contains(label);
            ensure!(
                valid,
                InvalidArgument,
                "the output of {text:?} repeats a letter, or has a new one"
            );
        }
        Ok(Self { output, ..equation })
    }

    /// The labels of the output, and of the operands after the one at `position`.
    fn needed_after(&self, position: usize) -> Vec<Label> {
        self.inputs[position + 1..].iter().flatten().chain(&self.output).copied().collect()
    }

    fn lengths(&self, labels: &[Label]) -> Vec<usize> {
        labels.iter().map(|label| self.lengths[label]).collect()
    }
}

/// The labels of `term`, whose `...`, if it has one, covers `dots` axes.
fn parse_term(term: &str, dots: usize) -> Result<Vec<Label>> {
    let (before, dots, after) = term.split_once("...").map_or((term, 0, ""), |(b, a)| (b, dots, a));
    let valid = before.chars().chain(after.chars()).all(|symbol| symbol.is_ascii_alphabetic());
    ensure!(valid, InvalidArgument, "a term has only letters and one `...`, got {term:?}");
    let dots = (-(dots as isize)..0).map(Label::Dots);
    Ok(before
        .chars()
        .map(Label::Letter)
        .chain(dots)
        .chain(after.chars().map(Label::Letter))
        .collect())
}
