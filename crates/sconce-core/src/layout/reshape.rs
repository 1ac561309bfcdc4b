//! Deciding whether a reshape can be a view.

use super::{Dims, Layout};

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
