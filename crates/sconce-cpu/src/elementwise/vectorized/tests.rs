//! The vector functions against the scalar ones.

use super::*;
use crate::parallel::BLOCK;
use crate::random::bits_at;

const EDGES: [f64; 14] =
    [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -3.0, 709.5, -745.0, 1e-310, MOST, -MOST, INF, -INF];
const MOST: f64 = f64::MAX;
const INF: f64 = f64::INFINITY;

/// The functions whose error may also be an absolute one.
fn is_absolute(op: UnaryOp) -> bool {
    use UnaryOp::*;
    matches!(op, Sin | Cos | Sigmoid | Silu | Gelu | GeluTanh | Softplus | LogSigmoid | Mish)
}

const FUNCTIONS: [UnaryOp; 29] = {
    use UnaryOp::*;
    [
        Exp, Log, Log1p, Sin, Cos, Tanh, Sigmoid, Silu, Gelu, GeluTanh, Softplus, LogSigmoid, Mish,
        Erf, Log2, Log10, Exp2, Erfc, Logit, Expm1, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh,
        Acosh, Atanh,
    ]
};

fn is_right<T: Real>(fast: T, exact: f64, relative: f64, absolute: f64) -> bool {
    let (found, rounded) = (convert::<T, f64>(fast), convert::<f64, T>(exact));
    let least = convert::<T, f64>(T::min_positive_value() * T::epsilon());
    let is_close = (found - exact).abs() <= relative * exact.abs() + absolute.max(least);
    let has_sign = absolute > 0.0 || fast.is_sign_negative() == exact.is_sign_negative();
    (fast.is_nan() && exact.is_nan())
        || (has_sign && (fast == rounded || (exact.is_finite() && is_close)))
}

/// The first of `inputs` at which `kernel` is off.
fn first_fault<T: Real>(
    op: UnaryOp,
    kernel: &Unary<T>,
    inputs: &[T],
    error: f64,
) -> Option<String> {
    let (mut fast, mut exact) = (inputs.to_vec(), widened(inputs));
    (kernel.run)(&mut fast);
    (unary::float(op).unwrap().run)(&mut exact);
    let absolute = if is_absolute(op) { error } else { 0.0 };
    let at = (0..inputs.len()).find(|&at| !is_right(fast[at], exact[at], error, absolute))?;
    Some(format!("{op:?}({:?}) is {:?}, not {:?}", inputs[at], fast[at], exact[at]))
}

fn widened<T: Real>(elements: &[T]) -> Vec<f64> {
    elements.iter().map(|&element| convert(element)).collect()
}

/// Checks each function at every `step`th bit pattern of `f32`.
fn sweep(step: usize) {
    let faults = FUNCTIONS.into_iter().filter_map(|op| {
        let patterns = (0..=u32::MAX).step_by(step).map(f32::from_bits);
        let mut inputs = patterns.chain(EDGES.map(|edge| edge as f32));
        let blocks = std::iter::repeat_with(|| Vec::from_iter(inputs.by_ref().take(BLOCK)));
        let kernel = of_single(op).unwrap();
        blocks.take_while(|it| !it.is_empty()).find_map(|it| first_fault(op, &kernel, &it, 1e-6))
    });
    assert_eq!(Vec::from_iter(faults), [""; 0]);
}

#[test]
fn functions_of_f32_are_accurate_over_the_whole_range() {
    sweep(1021);
}

#[test]
#[ignore = "takes about an hour"]
fn functions_of_f32_are_accurate_at_every_float() {
    sweep(1);
}

#[test]
fn erfc_of_zero_is_exactly_one() {
    assert_eq!([0.0, -0.0].map(erfc), [1.0; 2]);
}

/// Any bit patterns, everyday and large values, and whole numbers and their neighbours.
fn samples<T: Real>(seed: u64) -> Vec<T> {
    let draw = |number: usize| {
        let bits = bits_at(seed, number);
        let spread = (bits >> 11) as f64 / (1u64 << 52) as f64 - 1.0;
        match bits % 7 {
            0 => f64::from_bits(bits),
            1 => f32::from_bits((bits >> 32) as u32).into(),
            2 => 800.0 * spread,
            3 => (40.0 * spread).round(),
            4 => (3.0 * spread).round() + spread.powi(25),
            5 => EDGES[(bits >> 32) as usize % EDGES.len()],
            _ => 4.0 * spread,
        }
    };
    (0..200_000).map(|number| convert(draw(number))).collect()
}

#[test]
fn functions_of_f64_are_accurate() {
    let inputs = samples::<f64>(0);
    let fault = |op| first_fault(op, &of_double(op)?, &inputs, 2e-15);
    assert_eq!(Vec::from_iter(FUNCTIONS.into_iter().filter_map(fault)), [""; 0]);
}

fn assert_like_scalar<T: Real>(op: BinaryOp, kernel: &Binary<T>, rhs: &[T], error: f64) {
    let lhs = samples::<T>(1);
    let (mut fast, mut exact) = (lhs.clone(), lhs.clone());
    (kernel.run)(&mut fast, rhs);
    (binary::float(op).unwrap().run)(&mut exact, rhs);
    let absolute = if op == BinaryOp::LogAddExp { 1e-15 } else { 0.0 };
    for at in 0..lhs.len() {
        let holds = is_right(fast[at], convert(exact[at]), error, absolute);
        assert!(holds, "{op:?} of {:?} is {:?}, not {:?}", (lhs[at], rhs[at]), fast[at], exact[at]);
    }
}

#[test]
fn functions_of_two_are_accurate() {
    use BinaryOp::*;
    let (singles, doubles) = (samples::<f32>(2), samples::<f64>(2));
    for op in [Atan2, Xlogy, LogAddExp] {
        assert_like_scalar(op, &of_two(op).unwrap(), &singles, 4e-7);
        assert_like_scalar(op, &of_two(op).unwrap(), &doubles, 2e-15);
    }
    for (op, error) in [(Pow, 2e-7), (Hypot, 2e-7), (Fmod, 0.0), (Rem, 0.0), (FloorDiv, 3e-7)] {
        assert_like_scalar(op, &of_two(op).unwrap(), &singles, error);
    }
    for exponent in [1.0, 2.0, 3.0, -1.0, 0.5] {
        let exponents = vec![exponent as f32; singles.len()];
        assert_like_scalar(Pow, &power_of(exponent).unwrap(), &exponents, 2e-7);
    }
}
