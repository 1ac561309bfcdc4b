//! How the windows of a pooling are laid out.

use sconce_cpu::neural::Pooling;

use crate::Result;
use crate::error::ensure;
use crate::layout::check_shape;

macro_rules! pool_options {
    ($(#[$doc:meta])+ $Options:ident, $PerAxis:ty, $every:expr, $list:expr) => {
        $(#[$doc])+
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $Options {
            size: $PerAxis,
            stride: Option<$PerAxis>,
            padding: $PerAxis,
            dilation: $PerAxis,
            ceil_mode: bool,
            count_include_pad: bool,
        }

        impl Default for $Options {
            fn default() -> Self {
                let [size, padding, dilation] = [2, 0, 1].map($every);
                Self { size, stride: None, padding, dilation, ceil_mode: false, count_include_pad: true }
            }
        }

        impl $Options {
            /// The size of a window. The default is 2 on each axis.
            #[must_use]
            pub fn size(self, size: $PerAxis) -> Self {
                Self { size, ..self }
            }

            /// How far apart the windows are. The default is their size.
            #[must_use]
            pub fn stride(self, stride: $PerAxis) -> Self {
                Self { stride: Some(stride), ..self }
            }

            /// How much is added at both ends: at most half a window. The default is 0.
            #[must_use]
            pub fn padding(self, padding: $PerAxis) -> Self {
                Self { padding, ..self }
            }

            /// How far apart the elements of a window are. The default is 1, and a mean takes no other.
            #[must_use]
            pub fn dilation(self, dilation: $PerAxis) -> Self {
                Self { dilation, ..self }
            }

            /// Keeps a last window that passes the end, if it starts inside the input. It is off by default.
            #[must_use]
            pub fn ceil_mode(self, ceil_mode: bool) -> Self {
                Self { ceil_mode, ..self }
            }

            /// Whether a mean counts padding as zeros, which is the default, or leaves it out.
            #[must_use]
            pub fn count_include_pad(self, count_include_pad: bool) -> Self {
                Self { count_include_pad, ..self }
            }

            /// Checks the options against an input of `shape`.
            pub(super) fn over(self, shape: &[usize]) -> Result<Vec<Axis>> {
                let lists = [self.size, self.stride.unwrap_or(self.size), self.padding, self.dilation].map($list);
                let axis = |(at, &input): (usize, &usize)| {
                    let [size, stride, padding, dilation] = lists.map(|list| list[at]);
                    let counts_padding = self.count_include_pad;
                    Axis { size, stride, padding, dilation, counts_padding, ..Axis::whole(input) }.counted(self.ceil_mode)
                };
                pooled_lengths(shape, lists[0].len())?.iter().enumerate().map(axis).collect()
            }
        }
    };
}

pool_options! {
    /// The options of [`max_pool1d`](crate::Tensor::max_pool1d) and [`avg_pool1d`](crate::Tensor::avg_pool1d).
    Pool1dOptions, usize, |each| each, |only| [only]
}

pool_options! {
    /// The options of [`max_pool2d`](crate::Tensor::max_pool2d) and [`avg_pool2d`](crate::Tensor::avg_pool2d).
    /// A pair is `[height, width]`.
    Pool2dOptions, [usize; 2], |each| [each; 2], |pair| pair
}

pool_options! {
    /// The options of [`max_pool3d`](crate::Tensor::max_pool3d) and [`avg_pool3d`](crate::Tensor::avg_pool3d).
    /// A triple is `[depth, height, width]`.
    Pool3dOptions, [usize; 3], |each| [each; 3], |triple| triple
}

/// The last `axes` lengths of `shape`, which come after the channels and perhaps a batch axis.
pub(super) fn pooled_lengths(shape: &[usize], axes: usize) -> Result<&[usize]> {
    let lengths = &shape[shape.len().saturating_sub(axes)..];
    let fits = (axes + 1..=axes + 2).contains(&shape.len()) && !lengths.contains(&0);
    ensure!(
        fits,
        Shape,
        "needs [batch, channels] and {axes} more axes with elements, got {shape:?}"
    );
    Ok(lengths)
}

/// The windows along one axis.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub(super) input: usize,
    pub(super) output: usize,
    pub(super) size: usize,
    pub(super) stride: usize,
    pub(super) padding: usize,
    pub(super) dilation: usize,
    pub(super) counts_padding: bool,
    /// Whether they are spread evenly over the input, and have no one size or stride.
    pub(super) adaptive: bool,
}

impl Axis {
    /// A window for each element.
    pub(super) fn whole(len: usize) -> Self {
        Self {
            input: len,
            output: len,
            size: 1,
            stride: 1,
            padding: 0,
            dilation: 1,
            counts_padding: false,
            adaptive: false,
        }
    }

    pub(super) fn adaptive(input: usize, output: usize) -> Self {
        let size = input.checked_div(output).unwrap_or(1).max(1);
        Self { output, size, stride: size, adaptive: size * output != input, ..Self::whole(input) }
    }

    /// Whether every window is inside the padded input, and has no gaps.
    pub(super) fn is_plain(&self) -> bool {
        let end = self.output.saturating_sub(1) * self.stride + self.size;
        !self.adaptive && self.dilation == 1 && end <= self.input + 2 * self.padding
    }

    fn counted(self, ceil_mode: bool) -> Result<Self> {
        let Self { input, size, stride, padding, dilation, .. } = self;
        ensure!(
            size > 0 && padding <= size / 2,
            InvalidArgument,
            "the size {size} must be at least 1, and twice the padding {padding}"
        );
        ensure!(
            stride > 0 && dilation > 0,
            InvalidArgument,
            "the stride {stride} and the dilation {dilation} must be at least 1"
        );
        let reach = (size - 1).saturating_mul(dilation).saturating_add(1);
        let padded = input.saturating_add(padding.saturating_mul(2));
        check_shape(&[reach.max(padded)])?;
        let room = padded as u128 + if ceil_mode { stride as u128 - 1 } else { 0 };
        ensure!(
            reach as u128 <= room,
            Shape,
            "a window of {reach} exceeds a length of {input} padded by {padding}"
        );
        let output = (((room - reach as u128) / stride as u128) as usize + 1)
            .min((input + padding).div_ceil(stride));
        let counted = Self { output, ..self };
        // Only a window whose gaps are wider than the input can miss it.
        let misses = |number| pooling([counted; 2]).window(0, number).is_empty();
        let is_void = dilation > input && (0..output).any(misses);
        ensure!(
            !is_void,
            Shape,
            "with a dilation of {dilation}, a window holds only padding around a length of {input}"
        );
        Ok(counted)
    }
}

/// An axis whose windows are adaptive is paired only with one that could be.
pub(super) fn pooling(axes: [Axis; 2]) -> Pooling {
    Pooling {
        size: axes.map(|axis| axis.size),
        stride: axes.map(|axis| axis.stride),
        padding: axes.map(|axis| axis.padding),
        input: axes.map(|axis| axis.input),
        output: axes.map(|axis| axis.output),
        dilation: axes.map(|axis| axis.dilation),
        adaptive: axes.iter().any(|axis| axis.adaptive),
    }
}
