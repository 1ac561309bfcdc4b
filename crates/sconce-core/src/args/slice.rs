//! What to take of one axis.

use std::ops::{Bound, Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use super::Integer;
use crate::error::{Result, ensure};

/// An index, or a range with a step, for one axis. [`s!`](crate::s) is the short way to write them.
///
/// ```
/// use sconce::{Slice, s};
///
/// assert_eq!(s![-1, 1..;2], [Slice::from(-1), Slice::from(1..).step(2)]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    start: i128,
    /// `None` for an index.
    end: Option<Bound<i128>>,
    step: i128,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Strict,
    Clamped,
    Ellipsis,
}

/// Lists a [`Slice`] for each leading axis: an index, a range, or `range;step`. One `...` stands for
/// as many whole axes as the others leave.
///
/// A negative index or bound counts from the end. A negative step walks the range from its end.
///
/// ```
/// # use sconce::{NdArray, prelude::*};
/// let x = Tensor::<NdArray>::from_array([[0, 1, 2, 3], [4, 5, 6, 7]], &Device::default())?;
/// assert_eq!(x.clone().slice(s![-1, 1..-1])?.to_vec::<i32>()?, [5, 6]);
/// assert_eq!(x.clone().slice(s![..., 0])?.to_vec::<i32>()?, [0, 4]);
/// assert_eq!(x.slice(s![.., ..;-2])?.to_vec::<i32>()?, [3, 1, 7, 5]);
/// # Result::<()>::Ok(())
/// ```
#[macro_export]
macro_rules! s {
    () => { [$crate::Slice::from(..); 0] };
    (@[$($done:expr,)+]) => {{
        // `1..-1` is not an empty range here.
        #[allow(clippy::reversed_empty_ranges)]
        let slices = [$($done),+];
        slices
    }};
    (@[$($done:expr,)*] ... $(, $($rest:tt)*)?) => {
        $crate::s!(@[$($done,)* $crate::Slice::ELLIPSIS,] $($($rest)*)?)
    };
    (@[$($done:expr,)*] $part:expr $(; $step:expr)? $(, $($rest:tt)*)?) => {
        $crate::s!(@[$($done,)* $crate::Slice::from($part)$(.step($step))?,] $($($rest)*)?)
    };
    (@[$($done:expr,)*] $($rest:tt)*) => { compile_error!("expected an index, a range, `range;step` or `...`") };
    ($($parts:tt)+) => { $crate::s!(@[] $($parts)+) };
}

impl Slice {
    /// As many whole axes as the other slices leave: `...` in [`s!`](crate::s).
    pub const ELLIPSIS: Self =
        Self { start: 0, end: Some(Bound::Unbounded), step: 1, kind: Kind::Ellipsis };

    /// Moves a bound that is outside the axis to its nearer end, as Python does. An index stays strict.
    #[must_use]
    pub fn clamped(self) -> Self {
        Self { kind: if self.kind == Kind::Strict { Kind::Clamped } else { self.kind }, ..self }
    }

    /// Takes every `step`th element of the range: from its start, or if negative from its end.
    #[must_use]
    pub fn step(self, step: impl Integer) -> Self {
        Self { step: step.widen(), ..self }
    }

    fn range(start: i128, end: Bound<i128>) -> Self {
        Self { start, end: Some(end), step: 1, kind: Kind::Strict }
    }

    pub(crate) fn is_ellipsis(self) -> bool {
        self.kind == Kind::Ellipsis
    }

    /// What this takes of `axis`, whose length is `len`.
    pub(crate) fn resolve(self, axis: usize, len: usize) -> Result<Selection> {
        let Some(end) = self.end else {
            ensure!(self.step == 1, InvalidArgument, "the index {} has a step", self.start);
            return resolve_index(self.start, axis, len).map(Selection::Index);
        };
        ensure!(self.step != 0, InvalidArgument, "the step on axis {axis} is 0");
        let from_start = |bound: i128| if bound < 0 { bound + len as i128 } else { bound };
        let clamp = |position: i128| position.clamp(0, len as i128) as usize;
        let is_clamped = self.kind == Kind::Clamped;
        let bound = |bound| match is_clamped {
            true => Ok(clamp(from_start(bound))),
            false => resolve_bound(bound, axis, len),
        };
        let start = bound(self.start)?;
        let end = match end {
            Bound::Included(last) if is_clamped => clamp(from_start(last) + 1),
            Bound::Included(last) => resolve_index(last, axis, len)? + 1,
            Bound::Excluded(end) => bound(end)?,
            Bound::Unbounded => len,
        };
        let step = usize::try_from(self.step.unsigned_abs()).unwrap_or(usize::MAX);
        let len = end.saturating_sub(start).div_ceil(step);
        let reversed = self.step < 0 && len > 0;
        let start = if reversed { end - 1 - (len - 1) * step } else { start };
        Ok(Selection::Range { start, len, step, reversed })
    }
}

/// A [`Slice`] that is known to be in range.
pub(crate) enum Selection {
    Index(usize),
    /// `start` is the lowest position, also when the order is `reversed`.
    Range {
        start: usize,
        len: usize,
        step: usize,
        reversed: bool,
    },
}

/// The position in `0..len` that `index` names.
pub(crate) fn resolve_index(index: i128, axis: usize, len: usize) -> Result<usize> {
    let position = if index < 0 { index + len as i128 } else { index };
    let fits = (0..len as i128).contains(&position);
    ensure!(fits, Index, "the index {index} is out of range for axis {axis} of length {len}");
    Ok(position as usize)
}

/// The position in `0..=len` that `bound` names.
#[inline]
pub(crate) fn resolve_bound(bound: i128, axis: usize, len: usize) -> Result<usize> {
    let position = if bound < 0 { bound + len as i128 } else { bound };
    let fits = (0..=len as i128).contains(&position);
    ensure!(fits, Index, "the bound {bound} is out of range for axis {axis} of length {len}");
    Ok(position as usize)
}

impl<I: Integer> From<I> for Slice {
    fn from(index: I) -> Self {
        Self { start: index.widen(), end: None, step: 1, kind: Kind::Strict }
    }
}

impl From<&Slice> for Slice {
    fn from(slice: &Slice) -> Self {
        *slice
    }
}

impl From<RangeFull> for Slice {
    fn from(_: RangeFull) -> Self {
        Self::range(0, Bound::Unbounded)
    }
}

impl<I: Integer> From<Range<I>> for Slice {
    fn from(range: Range<I>) -> Self {
        Self::range(range.start.widen(), Bound::Excluded(range.end.widen()))
    }
}

impl<I: Integer> From<RangeInclusive<I>> for Slice {
    fn from(range: RangeInclusive<I>) -> Self {
        Self::range(range.start().widen(), Bound::Included(range.end().widen()))
    }
}

impl<I: Integer> From<RangeFrom<I>> for Slice {
    fn from(range: RangeFrom<I>) -> Self {
        Self::range(range.start.widen(), Bound::Unbounded)
    }
}

impl<I: Integer> From<RangeTo<I>> for Slice {
    fn from(range: RangeTo<I>) -> Self {
        Self::range(0, Bound::Excluded(range.end.widen()))
    }
}

impl<I: Integer> From<RangeToInclusive<I>> for Slice {
    fn from(range: RangeToInclusive<I>) -> Self {
        Self::range(0, Bound::Included(range.end.widen()))
    }
}
