//! The short-time Fourier transform, and its inverse.

use crate::args::IntoTensor;
use crate::domain::Domain;
use crate::error::{ensure, error, op};
use crate::{Backend, Conv2dOptions, PadMode, Result, Tensor};

/// The options of [`Tensor::stft`] and [`Tensor::istft`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StftOptions {
    hop: Option<usize>,
    center: bool,
    length: Option<usize>,
}

impl Default for StftOptions {
    fn default() -> Self {
        Self { hop: None, center: true, length: None }
    }
}

impl StftOptions {
    /// How many samples apart the frames are. The default is a quarter of the window.
    #[must_use]
    pub fn hop(self, hop: usize) -> Self {
        Self { hop: Some(hop), ..self }
    }

    /// Whether frame `t` is centred on sample `t * hop`, or starts there. For the former, which is the
    /// default, the signal is reflected at both ends.
    #[must_use]
    pub fn center(self, center: bool) -> Self {
        Self { center, ..self }
    }

    /// How many samples `istft` gives, by dropping some or adding zeros.
    #[must_use]
    pub fn length(self, length: usize) -> Self {
        Self { length: Some(length), ..self }
    }

    /// The size of a frame, the hop, and how many samples are reflected.
    fn framing<B: Backend>(self, x: &Tensor<B>, window: &Tensor<B>) -> Result<[usize; 3]> {
        x.check_role("window", window, x.dtype)?;
        let &[size @ (1..)] = window.shape() else {
            return Err(error!(
                Shape,
                "the window must be a vector with samples, got {:?}",
                window.shape()
            ));
        };
        let hop = self.hop.unwrap_or(size / 4);
        ensure!(hop > 0, InvalidArgument, "the hop is 0");
        Ok([size, hop, if self.center { size / 2 } else { 0 }])
    }
}

/// # Spectrograms
impl<B: Backend> Tensor<B> {
    /// The [`rfft`](Self::rfft) of each frame of `[.., samples]` times `window`, as `[.., bins, frames, 2]`.
    ///
    /// ```
    /// # use sconce::{NdArray, StftOptions, prelude::*};
    /// let device = Device::<NdArray>::default();
    /// let second = Tensor::ones([16_000], DType::F32, &device)?;
    /// let window = Tensor::hann_window(400, DType::F32, &device)?;
    /// let options = StftOptions::default().hop(160);
    /// let spectrum = second.clone().stft(&window, options)?;
    /// assert_eq!(spectrum.shape(), [201, 101, 2]);
    /// assert!(spectrum.istft(&window, options)?.allclose(second, 0.0, 1e-5)?);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn stft(self, window: impl IntoTensor<B>, options: StftOptions) -> Result<Self> {
        let window = window.into_tensor()?;
        op("stft", || {
            let (dtype, last) = (self.dtype, self.last_axis()?);
            Domain::Floats.check(dtype)?;
            let [size, hop, margin] = options.framing(&self, &window)?;
            let frames = self
                .widen()?
                .extended(last, (margin, margin), PadMode::Reflect)?
                .unfold(last, size, hop)?;
            frames.mul(window.widen())?.rfft(-1)?.transpose(-3, -2)?.cast(dtype)
        })
    }

    /// The inverse of [`stft`](Self::stft). Some frame's window must be other than 0 at each sample.
    pub fn istft(self, window: impl IntoTensor<B>, options: StftOptions) -> Result<Self> {
        let window = window.into_tensor()?;
        op("istft", || {
            self.complex_rank()?;
            let (dtype, [size, hop, margin]) = (self.dtype, options.framing(&self, &window)?);
            let (shape, bins) = (self.shape(), size / 2 + 1);
            let (leading, frames) = match *shape {
                [ref leading @ .., given, frames @ (1..), _] if given == bins => {
                    (leading.to_vec(), frames)
                }
                _ => {
                    return Err(error!(
                        Shape,
                        "a window of {size} needs [.., {bins}, frames, 2], got {shape:?}"
                    ));
                }
            };
            ensure!(
                hop <= size,
                InvalidArgument,
                "a hop of {hop} leaves gaps between windows of {size}"
            );
            let (whole, window) = (
                (frames - 1).saturating_mul(hop).saturating_add(size),
                window.widen()?.unsqueeze(1)?,
            );
            let length = options.length.unwrap_or(whole - 2 * margin);
            let overlapped = |windows: Self, signals: usize| {
                let windows = windows.reshape([signals, size, frames])?;
                let sum = windows.col2im(
                    [1, whole],
                    [1, size],
                    Conv2dOptions::default().stride([1, hop]),
                )?;
                sum.reshape([signals, whole])?.narrow(1, margin, length.min(whole - margin))
            };
            let envelope = overlapped(window.clone().square()?.broadcast_to(&[size, frames])?, 1)?;
            let is_covered = envelope.clone().lt(1e-11)?.any(..)?.not()?.item()?;
            ensure!(
                is_covered,
                InvalidArgument,
                "with a hop of {hop}, the windows are all 0 at some sample"
            );
            let signal =
                overlapped(self.widen()?.irfft(size, -2)?.mul(window)?, leading.iter().product())?
                    .div(envelope)?;
            let missing = length - signal.shape()[1];
            signal
                .pad_axis(1, (0, missing), 0)?
                .reshape([&leading[..], &[length]].concat())?
                .cast(dtype)
        })
    }
}
