//! The activation functions that `rten-vecmath` lacks, on vectors of `f32`.

use rten_simd::ops::{BitOps, FloatOps, NumOps};
use rten_simd::{Isa, SimdUnaryOp};
use rten_vecmath as vecmath;

use super::binary::product;
use crate::memory::element::{Real, convert};
use crate::parallel::with_scratch;
use crate::simd;

/// `vecmath::Tanh` gives -0 for 0.
pub(super) struct Tanh;

impl SimdUnaryOp<f32> for Tanh {
    #[inline(always)]
    fn eval<I: Isa>(&self, isa: I, x: I::F32) -> I::F32 {
        let ops = isa.f32();
        ops.select(x, vecmath::Tanh::apply(isa, x), ops.eq(x, ops.zero()))
    }
}

pub(super) struct LogSigmoid;

impl SimdUnaryOp<f32> for LogSigmoid {
    #[inline(always)]
    fn eval<I: Isa>(&self, isa: I, x: I::F32) -> I::F32 {
        let ops = isa.f32();
        let tail = vecmath::Ln1p::apply(isa, vecmath::Exp::apply(isa, ops.neg(ops.abs(x))));
        ops.sub(ops.select(ops.zero(), x, ops.gt(x, ops.zero())), tail)
    }
}

pub(super) struct Mish;

impl SimdUnaryOp<f32> for Mish {
    /// `tanh(softplus(x))` is `n / (n + 2)`, where `n` is `eˣ(eˣ + 2)`.
    #[inline(always)]
    fn eval<I: Isa>(&self, isa: I, x: I::F32) -> I::F32 {
        let ops = isa.f32();
        let (power, two) = (vecmath::Exp::apply(isa, x), ops.splat(2.0));
        let n = ops.mul(power, ops.add(power, two));
        ops.select(x, ops.mul(x, ops.div(n, ops.add(n, two))), ops.gt(x, ops.splat(20.0)))
    }
}

#[inline(always)]
pub(super) fn relu<T: Real>(x: T) -> T {
    if x < T::zero() { T::zero() } else { x }
}

#[inline(always)]
pub(super) fn leaky_relu<T: Real>(x: T, slope: T) -> T {
    product(x, if x > T::zero() { T::one() } else { slope })
}

/// It gives NaN for NaN.
#[inline(always)]
pub(super) fn hardsigmoid<T: Real>(x: T) -> T {
    let (raised, six): (T, T) = (x + convert(3.0), convert(6.0));
    let floored = if raised < T::zero() { T::zero() } else { raised };
    (if floored > six { six } else { floored }) / six
}

#[inline(always)]
pub(super) fn hardswish<T: Real>(x: T) -> T {
    x * hardsigmoid(x)
}

/// `elu` in the precision of `f32`.
pub(super) fn elu<T: Real>(x: &mut [T], alpha: &[T]) {
    struct Expm1BelowZero;

    impl SimdUnaryOp<f32> for Expm1BelowZero {
        /// It is `2t / (1 - t)`, where `t` is `tanh(x / 2)`, and nothing cancels in that.
        #[inline(always)]
        fn eval<I: Isa>(&self, isa: I, x: I::F32) -> I::F32 {
            let ops = isa.f32();
            let t = vecmath::Tanh::apply(isa, ops.mul(x, ops.splat(0.5)));
            let curved = ops.div(ops.add(t, t), ops.sub(ops.one(), t));
            // Halving a subnormal would round it.
            ops.select(x, curved, ops.gt(x, ops.splat(-1e-10)))
        }
    }

    with_scratch(x.len(), 0.0, |below| {
        simd::zip(below, x, |_, x| convert(x));
        Expm1BelowZero.map_mut(below);
        let choose =
            |x: T, below, alpha| if x > T::zero() { x } else { convert::<_, T>(below) * alpha };
        simd::zip2(x, below, alpha, choose);
    });
}
