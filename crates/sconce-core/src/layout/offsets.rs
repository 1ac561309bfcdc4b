//! Walking a layout one element at a time.

use smallvec::smallvec;

use super::{Dims, Layout};

impl Layout {
    /// The offset of each element, in row-major order.
    pub fn offsets(&self) -> impl ExactSizeIterator<Item = usize> + '_ {
        let mut index: Dims = smallvec![0; self.rank()];
        let mut next = self.offset;
        (0..self.numel()).map(move |_| {
            let current = next;
            for (position, (len, stride)) in index.iter_mut().rev().zip(self.axes().rev()) {
                if *position + 1 < len {
                    *position += 1;
                    next += stride;
                    break;
                }
                next -= *position * stride;
                *position = 0;
            }
            current
        })
    }
}
