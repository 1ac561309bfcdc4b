//! Random tensors. The numbers are drawn on the host, so every backend gets the same ones.

use half::{bf16, f16};

use super::create::generate;
use crate::args::{Shape, resolve_shape};
use crate::backend::HostData;
use crate::domain::Domain;
use crate::error::{ensure, op};
use crate::layout::Layout;
use crate::{Backend, DType, Device, Generator, Result, Scalar, Tensor};
use sconce_base::with_capacity;

impl<B: Backend> Tensor<B> {
    /// Floats drawn uniformly from `[0, 1)`.
    ///
    /// ```
    /// # use sconce::{Generator, NdArray, prelude::*};
    /// let draw = || Tensor::<NdArray>::rand([3], DType::F32, &mut Generator::seed(7), &Device::default());
    /// assert_eq!(draw()?.to_vec::<f32>()?, draw()?.to_vec::<f32>()?);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn rand(
        shape: impl Shape,
        dtype: DType,
        generator: &mut Generator,
        device: &Device<B>,
    ) -> Result<Self> {
        op("rand", || {
            let layout = resolve_shape(&shape.lengths())?;
            Self::upload(uniform(layout.numel(), dtype, generator)?, layout, device)
        })
    }

    /// Floats drawn from the normal distribution with mean 0 and variance 1.
    #[doc = example!(
        => Tensor::randn([2, 3], DType::F32, &mut Generator::seed(0), &device)?.shape(), [2, 3]
    )]
    pub fn randn(
        shape: impl Shape,
        dtype: DType,
        generator: &mut Generator,
        device: &Device<B>,
    ) -> Result<Self> {
        op("randn", || {
            let layout = resolve_shape(&shape.lengths())?;
            Self::upload(normal(layout.numel(), dtype, generator)?, layout, device)
        })
    }

    /// Integers drawn uniformly from `low..high`, all of which must fit `dtype`.
    #[doc = example!(
        =>
        Tensor::randint(5, 6, [2], DType::U8, &mut Generator::seed(0), &device)?.to_vec::<u8>()?,
        [5, 5]
    )]
    pub fn randint(
        low: i64,
        high: i64,
        shape: impl Shape,
        dtype: DType,
        generator: &mut Generator,
        device: &Device<B>,
    ) -> Result<Self> {
        op("randint", || {
            let layout = resolve_shape(&shape.lengths())?;
            Self::upload(integers(low, high, layout.numel(), dtype, generator)?, layout, device)
        })
    }

    /// [`rand`](Self::rand) with this tensor's shape, dtype and device.
    #[doc = example!(
        x = [9.0] => x.rand_like(&mut Generator::seed(0))?.lt(1)?.item::<bool>()?, true
    )]
    pub fn rand_like(&self, generator: &mut Generator) -> Result<Self> {
        op("rand_like", || Self::rand(self.shape(), self.dtype, generator, &self.device()))
    }

    /// [`randn`](Self::randn) with this tensor's shape, dtype and device.
    #[doc = example!(x = [9.0, 9.0] => x.randn_like(&mut Generator::seed(0))?.shape(), [2])]
    pub fn randn_like(&self, generator: &mut Generator) -> Result<Self> {
        op("randn_like", || Self::randn(self.shape(), self.dtype, generator, &self.device()))
    }

    /// Draws `count` different positions from each row of weights along the last axis, as `I64`.
    ///
    /// Weights need not sum to 1. One that is negative or not finite, or a row with fewer than
    /// `count` above zero, is an `InvalidArgument` error.
    #[doc = example!(
        x = [0.0, 3.0, 0.0] => x.multinomial(1, &mut Generator::seed(0))?.to_vec::<i64>()?, [1]
    )]
    pub fn multinomial(self, count: usize, generator: &mut Generator) -> Result<Self> {
        op("multinomial", || {
            Domain::Floats.check(self.dtype)?;
            let last = self.last_axis()?;
            let len = self.shape()[last];
            let fits = (1..=len).contains(&count);
            ensure!(fits, InvalidArgument, "cannot draw {count} of {len} categories");
            let layout = self.layout.clone().narrowed(last, 0, count).packed_row_major();
            let weights = widen_to_f64(self.download_to_compute("multinomial")?)?;
            Self::upload(draw(&weights, len, count, generator)?.into(), layout, &self.device())
        })
    }

    /// Zeroes each element with probability `p`, and scales the others by `1 / (1 - p)`.
    #[doc = example!(
        x = [1.0; 2] => x.dropout(0.5, &mut Generator::seed(0))?.to_vec::<f64>()?, [2.0, 0.0]
    )]
    pub fn dropout(self, p: f64, generator: &mut Generator) -> Result<Self> {
        op("dropout", || {
            Domain::Floats.check(self.dtype)?;
            ensure!((0.0..=1.0).contains(&p), InvalidArgument, "p must be from 0 to 1, got {p}");
            if p == 0.0 {
                return Ok(self.unchanged());
            }
            let dropped = generate(self.numel(), DType::Bool, |_| generator.uniform(53) < p)?;
            let dropped = Self::upload(dropped, Layout::row_major(self.shape())?, &self.device())?;
            // An infinite factor would make NaN of the gradient's zeros.
            self.mul(if p < 1.0 { 1.0 / (1.0 - p) } else { 0.0 })?.masked_fill(dropped, 0)
        })
    }
}

fn uniform(len: usize, dtype: DType, generator: &mut Generator) -> Result<HostData> {
    Domain::Floats.check(dtype)?;
    let digits = digits(dtype);
    generate(len, dtype, |_| generator.uniform(digits))
}

/// The significant bits of a float dtype.
fn digits(dtype: DType) -> u32 {
    match dtype {
        DType::F16 => f16::MANTISSA_DIGITS,
        DType::BF16 => bf16::MANTISSA_DIGITS,
        DType::F32 => f32::MANTISSA_DIGITS,
        _ => f64::MANTISSA_DIGITS,
    }
}

fn normal(len: usize, dtype: DType, generator: &mut Generator) -> Result<HostData> {
    Domain::Floats.check(dtype)?;
    let mut pair = [0.0; 2];
    generate(len, dtype, |position| {
        if position % 2 == 0 {
            pair = generator.normal_pair();
        }
        pair[position % 2]
    })
}

fn integers(
    low: i64,
    high: i64,
    len: usize,
    dtype: DType,
    generator: &mut Generator,
) -> Result<HostData> {
    ensure!(low < high, InvalidArgument, "the range {low}..{high} is empty");
    for end in [low, high - 1] {
        Scalar::Int(end).fit(dtype)?;
        let is_exact = !dtype.is_float() || end.unsigned_abs() <= 1 << digits(dtype);
        ensure!(is_exact, DType, "{dtype} cannot hold every integer of {low}..{high}");
    }
    generate(len, dtype, |_| low.wrapping_add_unsigned(generator.below(high.abs_diff(low))))
}

fn widen_to_f64(data: HostData) -> Result<Vec<f64>> {
    let cells = data.as_slice();
    generate(cells.info().len, DType::F64, |position| cells.scalar(position))?.into_vec()
}

/// Gives each category an exponential waiting time with its weight as the rate, and takes the
/// first to arrive. That is the same as drawing them one by one without replacement.
fn draw(weights: &[f64], len: usize, count: usize, generator: &mut Generator) -> Result<Vec<i64>> {
    for row in weights.chunks_exact(len) {
        for &weight in row {
            let valid = weight.is_finite() && weight >= 0.0;
            ensure!(valid, InvalidArgument, "a weight must be finite and at least 0, got {weight}");
        }
        let possible = row.iter().filter(|&&weight| weight > 0.0).count();
        let enough = possible >= count;
        ensure!(enough, InvalidArgument, "cannot draw {count} of {possible} weights above zero");
    }
    let mut drawn = with_capacity(weights.len() / len * count)?;
    let mut arrivals: Vec<(f64, i64)> = with_capacity(len.min(weights.len()))?;
    for row in weights.chunks_exact(len) {
        let log_time = |&weight: &f64| libm::log(generator.exponential()) - libm::log(weight);
        arrivals.clear();
        arrivals.extend(row.iter().map(log_time).zip(0..));
        let earlier = |a: &(f64, i64), b: &(f64, i64)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
        arrivals.select_nth_unstable_by(count - 1, earlier);
        arrivals[..count].sort_unstable_by(earlier);
        drawn.extend(arrivals[..count].iter().map(|&(_, position)| position));
    }
    Ok(drawn)
}
