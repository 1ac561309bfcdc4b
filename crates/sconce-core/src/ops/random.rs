//! Random tensors. The numbers are drawn on the host, so every backend gets the same ones.

use half::{bf16, f16};
use sconce_cpu::random;

use super::create::generate;
use crate::args::{Integer, Shape, resolve_axis, resolve_shape};
use crate::backend::{HostData, HostSliceMut};
use crate::domain::Domain;
use crate::error::{ensure, op};
use crate::structured::{Spec, shortcut};
use crate::{Backend, DType, Device, Generator, Result, Scalar, Tensor};

/// # Random tensors
impl<B: Backend> Tensor<B> {
    /// Floats drawn uniformly from `[0, 1)`.
    ///
    /// ```
    /// # use sconce::{Generator, NdArray, prelude::*};
    /// let draw = || Tensor::<NdArray>::rand([3], DType::F32, &mut Generator::seed(7), &Device::default());
    /// assert_eq!(draw()?.to_vec::<f32>()?, draw()?.to_vec::<f32>()?);
    /// # Result::<()>::Ok(())
    /// ```
    #[doc(alias("uniform"))]
    pub fn rand(
        shape: impl Shape,
        dtype: DType,
        generator: &mut Generator,
        device: &Device<B>,
    ) -> Result<Self> {
        op("rand", || {
            let layout = resolve_shape(&shape.lengths())?;
            Domain::Floats.check(dtype)?;
            let (output, draws) = (Spec::new(dtype, layout.shape())?, layout.numel());
            Self::drawn("rand", output, device, (generator, draws), |state, out| {
                random::uniform(state, digits(dtype), out)
            })
        })
    }

    /// Floats drawn from the normal distribution with mean 0 and variance 1.
    #[doc = example!(
        => Tensor::randn([2, 3], DType::F32, &mut Generator::seed(0), &device)?.shape(), [2, 3]
    )]
    #[doc(alias("normal", "standard_normal"))]
    pub fn randn(
        shape: impl Shape,
        dtype: DType,
        generator: &mut Generator,
        device: &Device<B>,
    ) -> Result<Self> {
        op("randn", || {
            let layout = resolve_shape(&shape.lengths())?;
            Domain::Floats.check(dtype)?;
            let (output, draws) =
                (Spec::new(dtype, layout.shape())?, layout.numel().next_multiple_of(2));
            Self::drawn("randn", output, device, (generator, draws), random::normal)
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

    /// [`randint`](Self::randint) with this tensor's shape, dtype and device.
    #[doc = example!(x = [9, 9] => x.randint_like(5, 6, &mut Generator::seed(0))?.to_vec::<i32>()?, [5, 5])]
    pub fn randint_like(&self, low: i64, high: i64, generator: &mut Generator) -> Result<Self> {
        op("randint_like", || {
            Self::randint(low, high, self.shape(), self.dtype, generator, &self.device())
        })
    }

    /// The `I64` integers of `0..len` in a random order.
    #[doc = example!(=> Tensor::randperm(4, &mut Generator::seed(0), &device)?.sum(0)?.item::<i64>()?, 6)]
    #[doc(alias("permutation"))]
    pub fn randperm(len: usize, generator: &mut Generator, device: &Device<B>) -> Result<Self> {
        op("randperm", || {
            let mut order: Vec<i64> = generate(len, DType::I64, |position| position)?.into_vec()?;
            (1..len)
                .rev()
                .for_each(|last| order.swap(last, generator.below(last as u64 + 1) as usize));
            Self::vector(order.into(), device)
        })
    }

    /// For each of these chances from 0 to 1, a 1 with that chance and else a 0.
    #[doc = example!(x = [0.0, 1.0] => x.bernoulli(&mut Generator::seed(0))?.to_vec::<f64>()?, [0.0, 1.0])]
    pub fn bernoulli(&self, generator: &mut Generator) -> Result<Self> {
        let rule = ("a chance must be from 0 to 1", |p| (0.0..=1.0).contains(&p));
        self.draw_for_each("bernoulli", rule, |p| f64::from(generator.uniform() < p))
    }

    /// For each of these shapes above 0, a draw from the gamma distribution with that shape and scale 1.
    #[doc = example!(x = [2.0] => x.rand_gamma(&mut Generator::seed(0))?.gt(0)?.item::<bool>()?, true)]
    pub fn rand_gamma(&self, generator: &mut Generator) -> Result<Self> {
        let rule =
            ("a shape must be finite and above 0", |shape: f64| shape > 0.0 && shape.is_finite());
        self.draw_for_each("rand_gamma", rule, |shape| generator.gamma(shape))
    }

    /// The softmax along `axis` of these logits plus Gumbel noise, over the temperature `tau`: a draw of
    /// a class that has a gradient. A `hard` one is one-hot, and has the same gradient.
    #[doc = example!(
        x = [0.0, 99.0] => x.gumbel_softmax(1.0, true, 0, &mut Generator::seed(0))?.to_vec::<f64>()?, [0.0, 1.0]
    )]
    pub fn gumbel_softmax(
        self,
        tau: f64,
        hard: bool,
        axis: impl Integer,
        generator: &mut Generator,
    ) -> Result<Self> {
        op("gumbel_softmax", || {
            let (axis, dtype) = (resolve_axis(axis, self.rank())?, self.dtype);
            Domain::Floats.check(dtype)?;
            ensure!(
                tau > 0.0 && tau.is_finite(),
                InvalidArgument,
                "tau must be finite and above 0, got {tau}"
            );
            let noise =
                generate(self.numel(), dtype.widened(), |_| -libm::log(generator.exponential()))?;
            let noise = Self::upload(noise, self.layout.packed_row_major(), &self.device())?;
            let soft = self.widen()?.add(noise)?.div(tau)?.softmax(axis)?;
            if !hard || soft.numel() == 0 {
                return soft.cast(dtype);
            }
            let mut chosen = soft.zeros_like()?;
            chosen.scatter(axis, soft.clone().argmax_keepdim(axis), 1)?;
            (&soft - soft.clone().detach())?.add(chosen)?.cast(dtype)
        })
    }

    /// Draws `count` different positions from each row of weights along the last axis, as `I64`.
    ///
    /// Weights need not sum to 1. One that is negative or not finite, or a row with fewer than
    /// `count` above zero, is an `InvalidArgument` error.
    #[doc = example!(
        x = [0.0, 3.0, 0.0] => x.multinomial(1, &mut Generator::seed(0))?.to_vec::<i64>()?, [1]
    )]
    #[doc(alias("choice"))]
    pub fn multinomial(self, count: usize, generator: &mut Generator) -> Result<Self> {
        op("multinomial", || {
            Domain::Floats.check(self.dtype)?;
            let last = self.last_axis()?;
            let len = self.shape()[last];
            let fits = (1..=len).contains(&count);
            ensure!(fits, InvalidArgument, "cannot draw {count} of {len} categories");
            let output = Spec::new(DType::I64, &[&self.shape()[..last], &[count]].concat())?;
            let weights = self.download_reals("multinomial")?;
            weights.chunks_exact(len).try_for_each(|row| check_weights(row, count))?;
            Self::drawn(
                "multinomial",
                output,
                &self.device(),
                (generator, weights.len()),
                |state, out| random::first_arrivals(state, &weights, count, out.typed()?),
            )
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
            let (flags, draws) = (Spec::new(DType::Bool, self.shape())?, self.numel());
            let dropped =
                Self::drawn("dropout", flags, &self.device(), (generator, draws), |state, out| {
                    random::flags(state, p, out.typed()?)
                })?;
            // An infinite factor would make NaN of the gradient's zeros.
            self.mul(if p < 1.0 { 1.0 / (1.0 - p) } else { 0.0 })?.masked_fill(dropped, 0)
        })
    }

    /// Lets `kernel` fill a tensor from the generator's state, and moves that past the kernel's `draws`.
    fn drawn(
        name: &'static str,
        output: Spec,
        device: &Device<B>,
        (generator, draws): (&mut Generator, usize),
        kernel: impl Fn(u64, HostSliceMut<'_>) -> Result<()>,
    ) -> Result<Self> {
        let state = generator.state();
        let [drawn] = shortcut::run(name, device.inner(), &[], [output], &|call| {
            kernel(state, call.output()?)
        })?;
        generator.skip(draws);
        Ok(drawn)
    }

    /// Draws from a distribution for each of these floats, which must keep a rule.
    fn draw_for_each(
        &self,
        name: &'static str,
        (rule, keeps_it): (&str, impl Fn(f64) -> bool),
        mut draw: impl FnMut(f64) -> f64,
    ) -> Result<Self> {
        op(name, || {
            Domain::Floats.check(self.dtype)?;
            let parameters = self.download_reals(name)?;
            for &parameter in &parameters {
                ensure!(keeps_it(parameter), InvalidArgument, "{rule}, got {parameter}");
            }
            let drawn =
                generate(parameters.len(), self.dtype, |position| draw(parameters[position]))?;
            Self::upload(drawn, self.layout.packed_row_major(), &self.device())
        })
    }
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

fn check_weights(row: &[f64], count: usize) -> Result<()> {
    for &weight in row {
        let valid = weight.is_finite() && weight >= 0.0;
        ensure!(valid, InvalidArgument, "a weight must be finite and at least 0, got {weight}");
    }
    let possible = row.iter().filter(|&&weight| weight > 0.0).count();
    ensure!(
        possible >= count,
        InvalidArgument,
        "cannot draw {count} of {possible} weights above zero"
    );
    Ok(())
}
