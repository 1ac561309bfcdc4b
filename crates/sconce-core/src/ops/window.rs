//! The windows of signal processing.

use std::f64::consts::PI;

use super::create::generate;
use crate::domain::Domain;
use crate::error::{ensure, op};
use crate::{Backend, DType, Device, Result, Tensor};

/// The Bessel function of a greater shape overflows.
const GREATEST_BETA: f64 = 700.0;

/// # Window functions
impl<B: Backend> Tensor<B> {
    /// The periodic Hann window, `sin²(π n / len)`, as [`stft`](Self::stft) wants it. The symmetric one
    /// is that of `len - 1`, followed by a 0.
    #[doc = example!(=> Tensor::hann_window(4, DType::F32, &device)?.to_vec::<f32>()?, [0.0, 0.5, 1.0, 0.5])]
    #[doc(alias("hanning"))]
    pub fn hann_window(len: usize, dtype: DType, device: &Device<B>) -> Result<Self> {
        op("hann_window", || {
            Self::window(len, true, dtype, device, |at| libm::sin(PI * at).powi(2))
        })
    }

    /// The Kaiser window of the shape `beta`, which is at most 700. A `periodic` one lacks the last
    /// sample of the symmetric window of `len + 1`.
    #[doc = example!(
        => format!("{:.3}", Tensor::kaiser_window(3, false, 2.0, DType::F32, &device)?), "[0.439, 1.000, 0.439]"
    )]
    #[doc(alias("kaiser"))]
    pub fn kaiser_window(
        len: usize,
        periodic: bool,
        beta: f64,
        dtype: DType,
        device: &Device<B>,
    ) -> Result<Self> {
        op("kaiser_window", || {
            ensure!(
                beta.abs() <= GREATEST_BETA,
                InvalidArgument,
                "beta is at most {GREATEST_BETA}, got {beta}"
            );
            let peak = bessel(beta);
            Self::window(len, periodic, dtype, device, |at| {
                bessel(2.0 * beta * (at * (1.0 - at)).sqrt()) / peak
            })
        })
    }

    /// Samples `height`, which is a function of the range from 0 to 1.
    fn window(
        len: usize,
        periodic: bool,
        dtype: DType,
        device: &Device<B>,
        height: impl Fn(f64) -> f64,
    ) -> Result<Self> {
        Domain::Floats.check(dtype)?;
        let span = len as f64 - f64::from(!periodic);
        Self::vector(
            generate(len, dtype, |at| if len == 1 { 1.0 } else { height(at as f64 / span) })?,
            device,
        )
    }
}

/// The modified Bessel function I₀, by its power series.
fn bessel(x: f64) -> f64 {
    let (mut sum, mut term, mut k) = (1.0, 1.0, 0.0);
    while term > sum * f64::EPSILON {
        k += 1.0;
        term *= (x / (2.0 * k)).powi(2);
        sum += term;
    }
    sum
}
