//! One axis, several, or all of them.

use std::ops::RangeFull;

use super::{Integer, Lengths};
use crate::error::{Result, ensure};
use crate::layout::Dims;

/// An axis, an array, slice or `Vec` of axes, or `..` for all. A negative axis counts from the end.
pub trait Axes: sealed::ListAxes {}

impl<A: sealed::ListAxes> Axes for A {}

mod sealed {
    pub trait ListAxes {
        #[doc(hidden)]
        fn list(&self, rank: usize) -> super::Lengths;
    }
}

impl<I: Integer> sealed::ListAxes for I {
    fn list(&self, rank: usize) -> Lengths {
        [*self].list(rank)
    }
}

impl<I: Integer> sealed::ListAxes for &[I] {
    fn list(&self, _: usize) -> Lengths {
        self.iter().map(|axis| axis.widen()).collect()
    }
}

impl sealed::ListAxes for RangeFull {
    fn list(&self, rank: usize) -> Lengths {
        (0..rank as i128).collect()
    }
}

macro_rules! as_slice {
    ($([$($generics:tt)*] $list:ty),+) => {$(
        impl<I: Integer, $($generics)*> sealed::ListAxes for $list {
            fn list(&self, rank: usize) -> Lengths {
                self.as_slice().list(rank)
            }
        }
    )+};
}

as_slice!([const N: usize] [I; N], [const N: usize] &[I; N], [] Vec<I>, [] &Vec<I>);

/// The axes of one tensor that an op acts on.
#[derive(Clone, Copy, Default)]
pub(crate) struct AxisSet(u32);

impl AxisSet {
    pub(crate) fn contains(self, axis: usize) -> bool {
        self.0 & (1 << axis) != 0
    }
}

impl FromIterator<usize> for AxisSet {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> Self {
        Self(axes.into_iter().fold(0, |set, axis| set | 1 << axis))
    }
}

/// The position among `rank` axes that `axis` names.
#[inline]
pub(crate) fn resolve_axis(axis: impl Integer, rank: usize) -> Result<usize> {
    position(axis.widen(), rank)
}

/// The positions that `axes` names, in its order. None may come twice.
pub(crate) fn resolve_axes(axes: &impl Axes, rank: usize) -> Result<Dims> {
    positions(&axes.list(rank), rank)
}

#[inline]
fn position(axis: i128, rank: usize) -> Result<usize> {
    let rank = rank as i128;
    ensure!((-rank..rank).contains(&axis), Axis, "axis {axis} is out of range for rank {rank}");
    Ok(if axis < 0 { axis + rank } else { axis } as usize)
}

fn positions(axes: &[i128], rank: usize) -> Result<Dims> {
    let mut resolved = Dims::new();
    for &axis in axes {
        let axis = position(axis, rank)?;
        ensure!(!resolved.contains(&axis), Axis, "axis {axis} is repeated in {axes:?}");
        resolved.push(axis);
    }
    Ok(resolved)
}
