//! One record for each op: what it applies to, how accurate it is, and how to draw its arguments.
//!
//! The records drive the matrix of dtypes, layouts and ownerships, the random programs, and the
//! checks of reuse, of fused kernels and of bad arguments.

mod create;
mod elementwise;
mod index;
mod neural;
mod shape;
pub(crate) mod structured;

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use sconce_core::DType;
use serde_json::Value as Json;

use crate::case::{Args, Fault};
use crate::compare::Accuracy;
use crate::generate::{Draw, Rng, Values};
use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Family {
    Creation,
    Random,
    Views,
    Rearrangement,
    Unary,
    Binary,
    Selection,
    Reductions,
    Indexing,
    Updates,
    Algebra,
    Neural,
}

/// Whether an op applies to a dtype. For any other it must give a `DType` error.
type Domain = fn(DType) -> bool;

const ANY: Domain = |_| true;
const FLOATS: Domain = DType::is_float;
const NUMBERS: Domain = |dtype| dtype != DType::Bool;
const INTEGERS: Domain = DType::is_integer;
const BITS: Domain = |dtype| !dtype.is_float();

/// Gives all of a call's arguments, as a JSON array.
type Arguments = fn(&mut Draw<'_>) -> Json;

/// Computes an op's results naively, from all of its arguments.
type Reference = fn(&mut Args<'_, Value>) -> Result<Vec<Value>, Fault>;

#[derive(Clone)]
pub(crate) struct Record {
    pub(crate) name: &'static str,
    pub(crate) family: Family,
    pub(crate) domain: Domain,
    pub(crate) values: Values,
    pub(crate) accuracy: Accuracy,
    pub(crate) ranks: RangeInclusive<usize>,
    /// Any further condition on the receiver's shape.
    fits: fn(&[usize]) -> bool,
    /// Changes a shape into one that the op takes.
    mend: fn(&mut [usize]),
    /// The greatest length of an axis, where the reference or the result would grow too fast.
    longest: usize,
    /// Whether the op has a gradient. It has none if it rounds or draws its results, or gives no floats.
    pub(crate) has_gradient: bool,
    pub(crate) args: Arguments,
    /// The op's right results, unless the reference finds those by its family.
    pub(crate) reference: Option<Reference>,
    /// The type of the op's options, for printing a call as Rust.
    pub(crate) options: &'static str,
    /// The positions of the arguments that are an `Option<&Tensor>`, for the same.
    pub(crate) optional: &'static [usize],
}

impl Record {
    /// The settings that a group of records starts from.
    fn of(family: Family) -> Self {
        let (values, accuracy) = (Values::Wild, Accuracy::Exact);
        Self {
            name: "",
            family,
            domain: ANY,
            values,
            accuracy,
            ranks: 0..=6,
            fits: |_| true,
            mend: |_| (),
            longest: usize::MAX,
            has_gradient: !matches!(family, Family::Creation | Family::Random),
            args: |d| d.x(),
            reference: None,
            options: "",
            optional: &[],
        }
    }

    fn on(&self, domain: Domain) -> Self {
        Self { domain, ..self.clone() }
    }

    fn with(&self, values: Values, accuracy: Accuracy) -> Self {
        Self { values, accuracy, ..self.clone() }
    }

    fn ranks(&self, ranks: RangeInclusive<usize>) -> Self {
        Self { ranks, ..self.clone() }
    }

    fn when(&self, fits: fn(&[usize]) -> bool) -> Self {
        Self { fits, ..self.clone() }
    }

    fn options(&self, options: &'static str) -> Self {
        Self { options, ..self.clone() }
    }

    fn optional(&self, optional: &'static [usize]) -> Self {
        Self { optional, ..self.clone() }
    }

    fn mend(&self, mend: fn(&mut [usize])) -> Self {
        Self { mend, ..self.clone() }
    }

    fn longest(&self, longest: usize) -> Self {
        Self { longest, ..self.clone() }
    }

    fn gradient(&self, has_gradient: bool) -> Self {
        Self { has_gradient, ..self.clone() }
    }

    /// A record with these settings for each of the ops in `names`.
    fn ops(&self, names: &'static str, args: Arguments) -> Vec<Self> {
        names.split_whitespace().map(|name| Self { name, args, ..self.clone() }).collect()
    }

    pub(crate) fn takes(&self, shape: &[usize]) -> bool {
        self.ranks.contains(&shape.len())
            && (self.fits)(shape)
            && self.mended(shape.to_vec()) == shape
    }

    /// `shape` has a rank that the op takes.
    pub(crate) fn mended(&self, mut shape: Vec<usize>) -> Vec<usize> {
        shape.iter_mut().for_each(|len| *len = self.longest.min(*len));
        (self.mend)(&mut shape);
        shape
    }

    /// A small shape that the op takes.
    pub(crate) fn shape(&self, rng: &mut Rng) -> Vec<usize> {
        loop {
            let rank = rng.between(1, 4).clamp(*self.ranks.start(), *self.ranks.end());
            let shape = self.mended(rng.shape(rank, 5));
            if self.takes(&shape) {
                return shape;
            }
        }
    }

    pub(crate) fn dtypes(&self) -> Vec<DType> {
        DType::ALL.iter().copied().filter(|&dtype| (self.domain)(dtype)).collect()
    }
}

pub(crate) fn all() -> &'static [Record] {
    static ALL: LazyLock<Vec<Record>> = LazyLock::new(|| {
        [
            create::records(),
            shape::records(),
            elementwise::records(),
            index::records(),
            neural::records(),
            structured::records(),
        ]
        .concat()
    });
    &ALL
}

pub(crate) fn find(name: &str) -> Option<&'static Record> {
    all().iter().find(|record| record.name == name)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::fs;
    use std::path::PathBuf;

    /// Methods that read a tensor or take Rust data, which a step cannot hold. Every check goes
    /// through most of them, and the `sconce` crate tests each directly.
    const NOT_OPS: &str = "from_vec from_slice from_array scalar to_vec into_vec item allclose \
        shares_storage storage_id storage_bytes storage_address map_host read_host";

    /// The names that a line of the core's `ops` folder defines, by `pub fn` or in a macro's table.
    fn defined_by(line: &str) -> Vec<&str> {
        let words: Vec<_> =
            line.split([' ', '(', '<', ',']).filter(|word| !word.is_empty()).collect();
        let is_variant = |word: &str| word.starts_with(char::is_uppercase) && !word.contains(':');
        match words[..] {
            ["pub", "fn", name, ..] => vec![name],
            [name, "=>", op] if is_variant(op) => vec![name],
            [_, name, "=>", op, ..] | ["\"", _, name, "=>", op, ..]
                if is_variant(op) && line.ends_with("];") =>
            {
                vec![name]
            }
            [name, "=>", _, op, _] if is_variant(op) && line.ends_with(';') => vec![name],
            [name, twin, ..] if twin.strip_suffix("_keepdim") == Some(name) => vec![name, twin],
            _ => Vec::new(),
        }
    }

    #[test]
    fn every_op_has_a_record() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/sconce-core/src/ops");
        let mut defined = BTreeSet::new();
        let mut unread = vec![PathBuf::from(folder)];
        while let Some(path) = unread.pop() {
            if path.is_dir() {
                unread.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
                continue;
            }
            let text = fs::read_to_string(path).unwrap();
            // A setter of an options struct is the one kind of method that is `must_use`.
            let lines = text
                .lines()
                .zip(text.lines().skip(1))
                .filter(|(before, _)| before.trim() != "#[must_use]");
            let names = lines.flat_map(|(_, line)| defined_by(line));
            defined.extend(
                names
                    .filter(|name| name.starts_with(char::is_lowercase) && !name.contains(':'))
                    .map(str::to_owned),
            );
        }
        let known = super::all().iter().map(|record| record.name).chain(NOT_OPS.split_whitespace());
        let known: BTreeSet<_> = known.map(str::to_owned).collect();
        assert_eq!(defined.symmetric_difference(&known).collect::<Vec<_>>(), Vec::<&String>::new());
    }
}
