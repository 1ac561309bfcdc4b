//! How the windows of a convolution are laid out.

use sconce_cpu::neural::Sliding;

use crate::Result;
use crate::error::ensure;
use crate::layout::check_shape;

/// Any of the options, as those of a volume: the missing axes come first, and change nothing.
#[derive(Clone, Copy)]
pub(super) struct Options {
    pub(super) axes: usize,
    stride: [usize; 3],
    padding: Padding<[usize; 3]>,
    dilation: [usize; 3],
    output_padding: [usize; 3],
    pub(super) groups: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Padding<T> {
    Zeros(T),
    Same,
}

macro_rules! conv_options {
    ($($axes:literal: $Options:ident, $Transposed:ident, $PerAxis:ty, $every:expr, $list:expr, $order:literal;)+) => {$(
        conv_options! {
            @one $Options, concat!("conv", $axes, "d"), $axes, $PerAxis, $every, $list, $order,
            /// How many zeros are added at both ends. The default is 0.
            padding
        }

        conv_options! {
            @one $Transposed, concat!("conv_transpose", $axes, "d"), $axes, $PerAxis, $every, $list, $order,
            /// How much is cut off both ends of the result. The default is 0.
            padding
        }

        impl $Options {
            /// Pads so that the result is as long as the input, with any odd zero at the end. The stride
            /// must be 1.
            #[must_use]
            pub fn padding_same(self) -> Self {
                Self { padding: Padding::Same, ..self }
            }
        }

        impl $Transposed {
            /// How much is added to the end of the result. It is less than the stride or the dilation, and
            /// the default is 0.
            #[must_use]
            pub fn output_padding(self, output_padding: $PerAxis) -> Self {
                Self { output_padding, ..self }
            }
        }
    )+};
    (@one $Options:ident, $op:expr, $axes:literal, $PerAxis:ty, $every:expr, $list:expr, $order:literal, $(#[$padding:meta])+ padding) => {
        #[doc = concat!("The options of [`", $op, "`](crate::Tensor::", $op, ").", $order)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $Options {
            stride: $PerAxis,
            padding: Padding<$PerAxis>,
            dilation: $PerAxis,
            output_padding: $PerAxis,
            groups: usize,
        }

        impl Default for $Options {
            fn default() -> Self {
                let [zero, one] = [0, 1].map($every);
                Self { stride: one, padding: Padding::Zeros(zero), dilation: one, output_padding: zero, groups: 1 }
            }
        }

        impl $Options {
            /// How far apart the windows are. The default is 1.
            #[must_use]
            pub fn stride(self, stride: $PerAxis) -> Self {
                Self { stride, ..self }
            }

            $(#[$padding])+
            #[must_use]
            pub fn padding(self, padding: $PerAxis) -> Self {
                Self { padding: Padding::Zeros(padding), ..self }
            }

            /// How far apart the elements of a window are. The default is 1.
            #[must_use]
            pub fn dilation(self, dilation: $PerAxis) -> Self {
                Self { dilation, ..self }
            }

            /// Into how many separate groups the channels fall. The default is 1.
            #[must_use]
            pub fn groups(self, groups: usize) -> Self {
                Self { groups, ..self }
            }

            /// The number that [`groups`](Self::groups) set.
            #[must_use]
            pub fn group_count(&self) -> usize {
                self.groups
            }

            pub(super) fn of_volume(self) -> Options {
                let list: fn($PerAxis) -> [usize; $axes] = $list;
                Options {
                    axes: $axes,
                    stride: deep(&list(self.stride), 1),
                    padding: match self.padding {
                        Padding::Zeros(widths) => Padding::Zeros(deep(&list(widths), 0)),
                        Padding::Same => Padding::Same,
                    },
                    dilation: deep(&list(self.dilation), 1),
                    output_padding: deep(&list(self.output_padding), 0),
                    groups: self.groups,
                }
            }
        }
    };
}

conv_options! {
    1: Conv1dOptions, ConvTranspose1dOptions, usize, |each| each, |only| [only], "";
    2: Conv2dOptions, ConvTranspose2dOptions, [usize; 2], |each| [each; 2], |pair| pair, " A pair is `[height, width]`.";
    3: Conv3dOptions, ConvTranspose3dOptions, [usize; 3], |each| [each; 3], |triple| triple, " A triple is `[depth, height, width]`.";
}

/// Up to three numbers, after as many of `missing` as make three.
fn deep(numbers: &[usize], missing: usize) -> [usize; 3] {
    std::array::from_fn(|axis| {
        (axis + numbers.len()).checked_sub(3).map_or(missing, |own| numbers[own])
    })
}

impl Options {
    /// The windows of `size` over `lengths`, and how many more zeros each axis first needs at its end.
    pub(super) fn over(self, lengths: &[usize], size: &[usize]) -> Result<(Sliding, [usize; 3])> {
        let (mut sliding, reach) = self.sliding(size)?;
        let mut odd = [0; 3];
        if self.padding == Padding::Same {
            ensure!(
                self.stride == [1; 3],
                InvalidArgument,
                "`same` padding needs a stride of 1, got {:?}",
                self.own(&self.stride)
            );
            (sliding.padding, odd) =
                (reach.map(|reach| (reach - 1) / 2), reach.map(|reach| (reach - 1) % 2));
        }
        sliding.input = std::array::from_fn(|axis| deep(lengths, 1)[axis] + odd[axis]);
        let padded = padded(&sliding)?;
        ensure!(
            (0..3).all(|axis| reach[axis] <= padded[axis]),
            Shape,
            "a window of {:?} exceeds an input of {lengths:?} padded by {:?}",
            self.own(&reach),
            self.own(&sliding.padding)
        );
        sliding.output =
            std::array::from_fn(|axis| (padded[axis] - reach[axis]) / self.stride[axis] + 1);
        Ok((sliding, odd))
    }

    /// The windows of `size` of which there are `counts`, as a transposed convolution has them.
    pub(super) fn under(self, counts: &[usize], size: &[usize]) -> Result<Sliding> {
        let ((mut sliding, reach), Self { stride, dilation, output_padding, .. }) =
            (self.sliding(size)?, self);
        ensure!(
            (0..3).all(|axis| output_padding[axis] < stride[axis].max(dilation[axis])),
            InvalidArgument,
            "the output padding {:?} must be less than the stride or the dilation",
            self.own(&output_padding)
        );
        ensure!(!counts.contains(&0), Shape, "the input has no samples: {counts:?}");
        sliding.output = deep(counts, 1);
        sliding.input = std::array::from_fn(|axis| {
            let last = (sliding.output[axis] - 1).saturating_mul(stride[axis]);
            let whole = last.saturating_add(reach[axis]).saturating_add(output_padding[axis]);
            whole.saturating_sub(sliding.padding[axis].saturating_mul(2))
        });
        let padding = self.own(&sliding.padding);
        ensure!(
            !sliding.input.contains(&0),
            Shape,
            "a padding of {padding:?} leaves nothing of the result"
        );
        padded(&sliding).map(|_| sliding)
    }

    /// Windows that are not yet counted, and how far one stretches.
    fn sliding(self, size: &[usize]) -> Result<(Sliding, [usize; 3])> {
        let Self { stride, dilation, groups, .. } = self;
        ensure!(!size.contains(&0), Shape, "the window {size:?} is empty");
        ensure!(
            !stride.contains(&0) && !dilation.contains(&0),
            InvalidArgument,
            "the stride {:?} and the dilation {:?} must be at least 1",
            self.own(&stride),
            self.own(&dilation)
        );
        let (size, padding) = (
            deep(size, 1),
            if let Padding::Zeros(widths) = self.padding { widths } else { [0; 3] },
        );
        let reach = std::array::from_fn(|axis| {
            (size[axis] - 1).saturating_mul(dilation[axis]).saturating_add(1)
        });
        Ok((
            Sliding { input: [1; 3], size, stride, padding, dilation, output: [1; 3], groups },
            reach,
        ))
    }

    /// The numbers of the axes that the caller has.
    pub(super) fn own(self, numbers: &[usize; 3]) -> &[usize] {
        &numbers[3 - self.axes..]
    }
}

fn padded(sliding: &Sliding) -> Result<[usize; 3]> {
    let lengths = std::array::from_fn(|axis| {
        sliding.input[axis].saturating_add(sliding.padding[axis].saturating_mul(2))
    });
    check_shape(&lengths).map(|()| lengths)
}
