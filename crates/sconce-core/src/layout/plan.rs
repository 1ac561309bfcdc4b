//! Lining up the operands of an element-wise op.

use smallvec::{SmallVec, smallvec};

use super::{Dims, Layout, dims, dims_by};
use crate::error::{Result, ensure};

/// The layout of an element-wise result, and how each operand lines up with it.
///
/// A plan depends on the operands' layouts alone, so ownership cannot change a result's strides.
pub(crate) struct Plan {
    /// The result's layout: dense, at offset 0.
    pub(crate) output: Layout,
    /// The operands, all of one shape, with their elements in the order in which the result's are
    /// stored. The result can take the place of one that is contiguous here.
    pub(crate) operands: SmallVec<[Layout; 3]>,
}

impl Plan {
    pub(crate) fn new(inputs: &[&Layout]) -> Result<Self> {
        let first = inputs[0];
        if inputs
            .iter()
            .all(|input| input.shape().iter().eq(first.shape()) && input.is_contiguous())
        {
            let mut operands = SmallVec::new();
            inputs.iter().for_each(|input| operands.push(input.as_flat()));
            return Ok(Self { output: first.packed_row_major(), operands });
        }
        let mut shape = dims(first.shape());
        for input in &inputs[1..] {
            shape = broadcast_shapes(&shape, input.shape())?;
        }
        let mut operands = SmallVec::new();
        for input in inputs {
            operands.push(input.expanded(&shape)?);
        }
        let order = result_order(&operands);
        if !order.is_sorted() {
            operands.iter_mut().for_each(|operand| *operand = operand.permuted(&order));
        }
        merge_axes(&mut operands);
        Ok(Self { output: Layout::packed(&shape, order.into_iter()), operands })
    }
}

/// Room for the plan of an op on one tensor or two.
///
/// It lends its layouts, and makes few for operands that are row-major. Building and moving them
/// would take most of the time on tiny tensors.
#[derive(Default)]
pub(crate) struct Planner {
    flat: Option<[Layout; 2]>,
    plan: Option<Plan>,
}

/// A [`Plan`], borrowed.
#[derive(Clone, Copy)]
pub(crate) struct Lineup<'a> {
    pub(crate) ours: &'a Layout,
    /// With one operand, this is the same as `ours`.
    pub(crate) theirs: &'a Layout,
    /// None if the result has the first operand's layout.
    pub(crate) output: Option<&'a Layout>,
}

impl Planner {
    #[inline(always)]
    pub(crate) fn line_up(&mut self, ours: &Layout, theirs: Option<&Layout>) -> Result<Lineup<'_>> {
        if let Some(len) = ours.packed_len()
            && theirs.is_none_or(|theirs| theirs.is_strided_like(ours))
        {
            let flat = |layout: &Layout| Layout::of([len], [1], layout.offset);
            let [ours, theirs] = self.flat.insert([flat(ours), flat(theirs.unwrap_or(ours))]);
            return Ok(Lineup { ours, theirs, output: None });
        }
        self.plan(ours, theirs)
    }

    fn plan(&mut self, ours: &Layout, theirs: Option<&Layout>) -> Result<Lineup<'_>> {
        let inputs = &[ours, theirs.unwrap_or(ours)][..1 + usize::from(theirs.is_some())];
        let Plan { output, operands } = self.plan.insert(Plan::new(inputs)?);
        Ok(Lineup { ours: &operands[0], theirs: &operands[inputs.len() - 1], output: Some(output) })
    }
}

/// The result follows the first dense operand, whose buffer it may then take, or else the first
/// that is not broadcast, which it can then read in order.
fn result_order(operands: &[Layout]) -> Dims {
    let rank = operands[0].rank();
    let is_whole = |operand: &&Layout| !(0..rank).any(|axis| operand.repeats(axis));
    let dense = operands.iter().find(|operand| operand.is_dense());
    let leader = dense.or_else(|| operands.iter().find(is_whole));
    leader.map_or_else(|| dims_by(rank, |axis| axis), Layout::memory_order)
}

/// The shape that both `a` and `b` stretch to, by NumPy's rule.
pub(crate) fn broadcast_shapes(a: &[usize], b: &[usize]) -> Result<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = dims(long);
    for (len, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        let fits = *len == other || *len == 1 || other == 1;
        ensure!(fits, Shape, "shapes do not broadcast: {a:?} and {b:?}");
        if *len == 1 {
            *len = other;
        }
    }
    Ok(shape)
}

/// Rewrites layouts of one shape with as few axes as keep the order of every one's elements, but
/// at least one axis.
pub(crate) fn merge_axes(layouts: &mut [Layout]) {
    let mut kept = 0;
    for axis in 0..layouts[0].rank() {
        let len = layouts[0].shape[axis];
        if len == 1 {
            continue;
        }
        let continues = |layout: &Layout| layout.strides[kept - 1] == layout.strides[axis] * len;
        let merges = kept > 0 && layouts.iter().all(continues);
        kept += usize::from(!merges);
        for layout in &mut *layouts {
            layout.shape[kept - 1] = if merges { layout.shape[kept - 1] * len } else { len };
            layout.strides[kept - 1] = layout.strides[axis];
        }
    }
    for layout in layouts {
        if kept == 0 {
            (layout.shape, layout.strides) = (smallvec![1], smallvec![1]);
        } else {
            layout.shape.truncate(kept);
            layout.strides.truncate(kept);
        }
    }
}

impl Layout {
    /// The elements of a contiguous layout, as a vector.
    #[inline]
    pub(crate) fn as_flat(&self) -> Self {
        Self::flat(self.numel()).at(self.offset)
    }

    /// The same elements in the same order, over as few axes as can be, but at least one.
    pub(crate) fn merged(&self) -> Self {
        if self.is_contiguous() {
            return self.as_flat();
        }
        let mut layouts = [self.clone()];
        merge_axes(&mut layouts);
        let [merged] = layouts;
        merged
    }

    /// The last axis, after the others merged.
    pub(crate) fn rows(&self) -> Self {
        if let Some(rows) = self.packed_rows(self.shape[self.rank() - 1]) {
            return rows;
        }
        let (outer, row) = self.split_last(1);
        outer.merged().joined(&row)
    }

    /// A row-major layout as a matrix whose rows have `len` elements.
    #[inline]
    pub(crate) fn packed_rows(&self, len: usize) -> Option<Self> {
        let rows = self.packed_len()? / len;
        Some(Self::of([rows, len], [if rows > 1 { len } else { 1 }, 1], self.offset))
    }
}
