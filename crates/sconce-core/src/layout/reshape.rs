//! Deciding whether a reshape can be a view.

use super::{Dims, Layout, MAX_RANK};

impl Layout {
    /// Gives the same elements a valid `shape` of as many, and says whether strides could express
    /// that. If not, nothing changes.
    #[inline]
    pub(crate) fn reshape(&mut self, shape: &[usize]) -> bool {
        if self.is_contiguous() || self.numel() == 0 {
            *self = Self::packed(shape, 0..shape.len()).at(self.offset);
            return true;
        }
        let Some(strides) = self.strides_for(shape) else { return false };
        (self.shape, self.strides) = (Dims::from_slice(shape), strides);
        true
    }

    /// The commonest reshape, with nothing copied: of contiguous elements to a `shape` that is given
    /// in full. Says whether it was that, and valid. If not, nothing changes.
    #[inline]
    pub(crate) fn repack(&mut self, shape: &[i128]) -> bool {
        let times = |product: usize, &len| product.checked_mul(usize::try_from(len).ok()?);
        let numel = shape.iter().try_fold(1, times).filter(|&numel| numel > 0);
        if shape.len() > MAX_RANK || numel != Some(self.numel()) || !self.is_contiguous() {
            return false;
        }
        if shape.len() != self.rank() {
            self.shape.resize(shape.len(), 0);
            self.strides.resize(shape.len(), 0);
        }
        let mut elements = 1;
        for ((len, stride), &new) in self.shape.iter_mut().zip(&mut self.strides).zip(shape).rev() {
            (*len, *stride) = (new as usize, elements);
            elements *= *len;
        }
        true
    }

    fn strides_for(&self, shape: &[usize]) -> Option<Dims> {
        // After merging, each axis is one evenly spaced run that joins no other. So every new axis
        // has to fall within one run.
        let merged = self.merged();
        let mut runs = merged.axes().rev();
        let (mut left, mut stride) = (1, 1);
        let mut strides = Dims::from_slice(shape);
        for (&len, new_stride) in shape.iter().zip(&mut strides).rev() {
            if left == 1 && len > 1 {
                (left, stride) = runs.next()?;
            }
            if left % len != 0 {
                return None;
            }
            *new_stride = stride;
            left /= len;
            stride *= len;
        }
        Some(strides)
    }
}
