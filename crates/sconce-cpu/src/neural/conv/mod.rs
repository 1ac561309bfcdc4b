//! Convolution over one to three axes, and its two gradients, each as a matrix product.

mod depthwise;
mod forward;
mod transposed;
mod weights;
mod windows;

use sconce_base::{Convolution, HostSliceMut, Result};

use crate::memory::strided::Source;

/// How a window slides over a volume. An image is a volume of depth 1.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Sliding {
    pub input: [usize; 3],
    pub size: [usize; 3],
    pub stride: [usize; 3],
    pub padding: [usize; 3],
    pub dilation: [usize; 3],
    /// How many windows there are.
    pub output: [usize; 3],
    pub groups: usize,
}

impl Sliding {
    /// The number of places in a window, for one channel.
    pub fn places(&self) -> usize {
        self.size.iter().product()
    }

    /// The number of windows.
    pub fn count(&self) -> usize {
        self.output.iter().product()
    }
}

/// Slides `weight` over the images `x`, and adds `bias` to each channel.
pub fn conv2d(
    x: Source<'_>,
    weight: Source<'_>,
    bias: Option<Source<'_>>,
    sliding: &Convolution,
    out: HostSliceMut<'_>,
) -> Result<()> {
    let deep = |depth, pair: &[usize]| [depth, pair[0], pair[1]];
    let sliding = Sliding {
        input: deep(1, &x.shape[2..]),
        size: deep(1, &weight.shape[2..]),
        stride: deep(1, &sliding.stride),
        padding: deep(0, &sliding.padding),
        dilation: deep(1, &sliding.dilation),
        output: deep(1, &sliding.output),
        groups: sliding.groups,
    };
    sliding.convolve(x, weight, bias, out)
}
