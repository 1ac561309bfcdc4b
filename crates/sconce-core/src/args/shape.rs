//! Shapes as callers write them.

use smallvec::{SmallVec, smallvec};

use super::Integer;
use crate::error::{Result, ensure, error};
use crate::layout::{Dims, Layout, check_shape};

/// An array, slice, `Vec` or tuple of lengths. `()` is the shape of a scalar, and one integer that
/// of a vector. A tuple may mix integer types, as in `(batch, -1)`.
pub trait Shape: sealed::ListLengths {}

impl<S: sealed::ListLengths> Shape for S {}

/// Integers as the caller gave them, not yet checked.
pub(crate) type Lengths = SmallVec<[i128; 6]>;

mod sealed {
    pub trait ListLengths {
        #[doc(hidden)]
        fn lengths(&self) -> super::Lengths;
    }
}

impl<I: Integer> sealed::ListLengths for I {
    fn lengths(&self) -> Lengths {
        smallvec![self.widen()]
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty),+) => {$(
        impl<I: Integer, $($generics)*> sealed::ListLengths for $list {
            #[inline]
            fn lengths(&self) -> Lengths {
                let mut lengths = Lengths::new();
                self.iter().for_each(|len| lengths.push(len.widen()));
                lengths
            }
        }
    )+};
}

lists!([] &[I], [const N: usize] [I; N], [const N: usize] &[I; N], [] Vec<I>, [] &Vec<I>);

macro_rules! tuples {
    ($(($($I:ident $field:tt),*))+) => {$(
        impl<$($I: Integer),*> sealed::ListLengths for ($($I,)*) {
            fn lengths(&self) -> Lengths {
                Lengths::from_slice(&[$(self.$field.widen()),*])
            }
        }
    )+};
}

tuples! {
    ()
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}

/// The row-major layout of a shape that is given in full.
pub(crate) fn resolve_shape(shape: &[i128]) -> Result<Layout> {
    Layout::row_major(&resolve_counts(shape)?)
}

/// Numbers that are not negative.
pub(crate) fn resolve_counts(counts: &[i128]) -> Result<Dims> {
    unsigned(counts, |_| None)
}

/// A valid shape for the elements of `from`, in which one `-1` takes the rest.
#[inline]
pub(crate) fn resolve_reshape(shape: &[i128], from: &Layout) -> Result<Dims> {
    let mismatch = || error!(Shape, "cannot reshape {:?} to {shape:?}", from.shape());
    let mut lengths = unsigned(shape, |_| Some(1))?;
    let mut open = (0..shape.len()).filter(|&axis| shape[axis] == -1);
    if let Some(axis) = open.next() {
        ensure!(open.next().is_none(), Shape, "only one length can be -1, got {shape:?}");
        let known = lengths.iter().try_fold(1usize, |product, &len| product.checked_mul(len));
        lengths[axis] =
            known.and_then(|known| from.numel().checked_div(known)).ok_or_else(mismatch)?;
    }
    check_shape(&lengths)?;
    if lengths.iter().product::<usize>() == from.numel() { Ok(lengths) } else { Err(mismatch()) }
}

/// A shape to broadcast `from` to, in which `-1` keeps an axis's length.
pub(crate) fn resolve_expand(shape: &[i128], from: &[usize]) -> Result<Dims> {
    unsigned(shape, |axis| (axis + from.len()).checked_sub(shape.len()).map(|axis| from[axis]))
}

/// The lengths, with `open` giving the meaning of a `-1` at an axis, if it has one.
#[inline]
fn unsigned(shape: &[i128], open: impl Fn(usize) -> Option<usize>) -> Result<Dims> {
    let mut lengths = Dims::new();
    for (axis, &len) in shape.iter().enumerate() {
        let resolved = if len == -1 { open(axis) } else { len.try_into().ok() };
        lengths.push(resolved.ok_or_else(|| match len {
            ..0 => error!(Shape, "{len} is not a length, in {shape:?}"),
            _ => error!(Shape, "the shape {shape:?} has too many elements"),
        })?);
    }
    Ok(lengths)
}
