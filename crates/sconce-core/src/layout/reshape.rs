//! Deciding whether a reshape can be a view.

use super::{Dims, Layout};

impl Layout {
    /// The same elements in the shape of `target`, a row-major layout of as many elements. If no
    /// strides can express that, `target` comes back as the error.
    #[allow(clippy::result_large_err)]
    pub(crate) fn reshaped(&self, target: Self) -> Result<Self, Self> {
        if self.is_contiguous() || self.numel() == 0 {
            return Ok(target.at(self.offset));
        }
        match self.strides_for(&target.shape) {
            Some(strides) => Ok(Self { shape: target.shape, strides, offset: self.offset }),
            None => Err(target),
        }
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
