//! First values for parameters.

use std::f64::consts::SQRT_2;

use sconce_core::{Backend, DType, Device, Error, ErrorKind, Generator, Result, Tensor, bf16, f16};

use crate::check::in_range;

/// A rule for a tensor's first values, as in `torch.nn.init`.
///
/// The fans are those of a weight of `[out, in, window..]`: `in` and `out`, each times the window.
///
/// ```
/// use sconce::{Generator, NdArray, nn::Init, prelude::*};
///
/// let init = Init::XavierUniform { gain: 1.0 };
/// let weight = init.tensor(&[4, 2], DType::F32, &mut Generator::seed(0), &Device::<NdArray>::default())?;
/// assert!(weight.abs()?.le(1.0)?.all(..)?.item::<bool>()?);
/// # Result::<()>::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Init {
    /// One value everywhere.
    Constant(f64),
    /// Each value from `low` up to, but not including, `high` is as likely.
    Uniform { low: f64, high: f64 },
    /// A normal distribution.
    Normal { mean: f64, std: f64 },
    /// Uniform, with the deviation `gain * sqrt(2 / (fan in + fan out))`.
    XavierUniform { gain: f64 },
    /// Normal, with that deviation.
    XavierNormal { gain: f64 },
    /// Uniform, with the deviation `gain / sqrt(fan in)`. The gain for `relu` is `sqrt(2)`.
    KaimingUniform { gain: f64 },
    /// Normal, with that deviation.
    KaimingNormal { gain: f64 },
    /// A normal distribution that is cut off at the values `low` and `high`, as `trunc_normal_` is.
    TruncatedNormal { mean: f64, std: f64, low: f64, high: f64 },
}

impl Init {
    /// Draws a tensor of floats. A seed gives the same one on every backend.
    pub fn tensor<B: Backend>(
        self,
        shape: &[usize],
        dtype: DType,
        generator: &mut Generator,
        device: &Device<B>,
    ) -> Result<Tensor<B>> {
        let even = |std: f64| Self::Uniform { low: -std * 3f64.sqrt(), high: std * 3f64.sqrt() };
        let xavier = |gain: f64| {
            fans(shape).map(|[inward, outward]| gain * (2.0 / (inward + outward)).sqrt())
        };
        let kaiming = |gain: f64| fans(shape).map(|[inward, _]| gain / inward.sqrt());
        let plain = match self {
            Self::Constant(value) => return Tensor::full(shape, value, dtype, device),
            Self::Uniform { low, high } => {
                let width = in_range("a uniform range's width", high - low, 0.0..=f64::MAX)?;
                let unit = Tensor::rand(shape, dtype.widened(), generator, device)?;
                let values = unit.mul(width)?.add(low)?.cast(dtype)?;
                // Rounding can reach `high`.
                return if width > 0.0 { values.minimum(below(high, dtype)) } else { Ok(values) };
            }
            Self::Normal { mean, std } => {
                let std = in_range("a standard deviation", std, 0.0..=f64::MAX)?;
                let unit = Tensor::randn(shape, dtype.widened(), generator, device)?;
                return unit.mul(std)?.add(mean)?.cast(dtype);
            }
            Self::TruncatedNormal { mean, std, low, high } => {
                let std = in_range("a standard deviation", std, f64::MIN_POSITIVE..=f64::MAX)?;
                in_range("a truncated range's width", high - low, 0.0..)?;
                let bounds = [low, high].map(|bound| (bound - mean) / std);
                let unit = Tensor::rand(shape, dtype.widened(), generator, device)?;
                let values = normal_between(bounds, unit)?.mul(std)?.add(mean)?;
                return values.clamp(low, high)?.cast(dtype);
            }
            Self::XavierUniform { gain } => even(xavier(gain)?),
            Self::XavierNormal { gain } => Self::Normal { mean: 0.0, std: xavier(gain)? },
            Self::KaimingUniform { gain } => even(kaiming(gain)?),
            Self::KaimingNormal { gain } => Self::Normal { mean: 0.0, std: kaiming(gain)? },
        };
        plain.tensor(shape, dtype, generator, device)
    }

    /// What PyTorch gives both the weight and the bias of a layer with a weight of `shape`.
    pub(crate) fn of_layer(shape: &[usize]) -> Result<Self> {
        let bound = fans(shape)?[0].sqrt().recip();
        Ok(Self::Uniform { low: -bound, high: bound })
    }
}

/// Maps uniform values to standard normal ones between `bounds`, by the inverse of the distribution
/// function.
fn normal_between<B: Backend>(bounds: [f64; 2], unit: Tensor<B>) -> Result<Tensor<B>> {
    let (dtype, device) = (unit.dtype(), unit.device());
    let bounds = bounds.map(|bound| Tensor::full((), bound / SQRT_2, dtype, &device)?.erf());
    let [low, high] = bounds;
    // At 1 and -1 the inverse is infinite.
    let edge = below(1.0, dtype);
    low?.lerp(high, unit)?.clamp(-edge, edge)?.erfinv()?.mul(SQRT_2)
}

/// The greatest value of the float type `dtype` that is less than `bound`.
fn below(bound: f64, dtype: DType) -> f64 {
    let (digits, least_exponent) = match dtype {
        DType::F16 => (f16::MANTISSA_DIGITS, f16::MIN_EXP),
        DType::BF16 => (bf16::MANTISSA_DIGITS, bf16::MIN_EXP),
        DType::F32 => (f32::MANTISSA_DIGITS, f32::MIN_EXP),
        _ => return bound.next_down(),
    };
    // The power of two at or under its magnitude gives the spacing of values there.
    let value = bound.next_down();
    let binade = f64::from_bits(value.to_bits() & f64::INFINITY.to_bits())
        .max(2f64.powi(least_exponent - 1));
    let spacing = binade / 2f64.powi(digits as i32 - 1);
    (value / spacing).floor() * spacing
}

/// The fan in and the fan out, each at least 1.
fn fans(shape: &[usize]) -> Result<[f64; 2]> {
    let [outputs, inputs, window @ ..] = shape else {
        let message = format!("this initialiser needs [out, in, ..], got the shape {shape:?}");
        return Err(Error::new(ErrorKind::Shape, message));
    };
    let window: f64 = window.iter().map(|&len| len as f64).product();
    Ok([inputs, outputs].map(|&len| (len as f64 * window).max(1.0)))
}
