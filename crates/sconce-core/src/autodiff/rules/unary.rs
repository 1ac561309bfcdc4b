//! Functions of one element.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LN_10};

use sconce_cpu::neural;

use crate::args::Arg;
use crate::autodiff::graph::{Link, Saved};
use crate::backend::{BinaryOp, Side, UnaryOp, unsupported};
use crate::domain::Domain;
use crate::structured::shortcut;
use crate::{Backend, ErrorKind, Result, Tensor};

/// Turns the result's gradient, and a saved tensor, into the input's gradient.
type Chain<B> = fn(Tensor<B>, Tensor<B>) -> Result<Tensor<B>>;

/// A rule, by what it saves. Saving the output leaves the input's buffer free to be reused.
#[derive(Clone)]
enum Slope<B: Backend> {
    OfInput(Chain<B>),
    OfOutput(Chain<B>),
    Fixed(fn(Tensor<B>) -> Result<Tensor<B>>),
}

pub(crate) fn unary<B: Backend>(
    name: &'static str,
    op: UnaryOp,
    x: Tensor<B>,
) -> Result<Tensor<B>> {
    let (link, slope) = (Link::new(name, [&x]), slope(op)?);
    let input = matches!(slope, Slope::OfInput(_)).then(|| Saved::of(&x));
    let y = x.unary(name, op, Domain::Floats)?;
    let output = matches!(slope, Slope::OfOutput(_)).then(|| Saved::of(&y));
    let saved = input.or(output).unwrap_or(Saved::NOTHING);
    Ok(link.attach(y, move |g, sink| {
        let gradient = match slope {
            Slope::OfInput(chain) => chain(g, saved.into_wide()?),
            Slope::OfOutput(chain) => chain(g, sink.result(saved)?),
            Slope::Fixed(chain) => chain(g),
        };
        sink.give(0, || gradient)
    }))
}

fn slope<B: Backend>(op: UnaryOp) -> Result<Slope<B>> {
    use Slope::{Fixed, OfInput, OfOutput};
    use sconce_base::exhaustive::UnaryOp::*;
    Ok(match op.exhaustive() {
        Exp => OfOutput(|g, y| g * y),
        Expm1 => OfOutput(|g, y| g * (y + 1.0)),
        Log => OfInput(|g, x| g / x),
        Log1p => OfInput(|g, x| g / (x + 1.0)),
        Log2 => OfInput(|g, x| g / (x * LN_2)),
        Log10 => OfInput(|g, x| g / (x * LN_10)),
        Sqrt => OfOutput(|g, y| g / (y * 2.0)),
        Rsqrt => OfOutput(|g, y| (g * -0.5)? * (y.clone().square()? * y)),
        Recip => OfOutput(|g, y| g.neg()? * y.square()),
        Sin => OfInput(|g, x| g * x.cos()),
        Cos => OfInput(|g, x| g * x.sin()?.neg()),
        Tan => OfOutput(|g, y| g * (y.square()? + 1.0)),
        Asin => OfInput(|g, x| g * (1.0 - x.square()?)?.rsqrt()),
        Acos => OfInput(|g, x| g.neg()? * (1.0 - x.square()?)?.rsqrt()),
        Atan => OfInput(|g, x| g / (x.square()? + 1.0)),
        Sinh => OfInput(|g, x| g * x.cosh()),
        Cosh => OfInput(|g, x| g * x.sinh()),
        Tanh => OfOutput(|g, y| g * (1.0 - y.square()?)),
        Asinh => OfInput(|g, x| g * (x.square()? + 1.0)?.rsqrt()),
        Acosh => OfInput(|g, x| g * (x.square()? - 1.0)?.rsqrt()),
        Atanh => OfInput(|g, x| g / (1.0 - x.square()?)),
        Erf => OfInput(|g, x| g * (x.square()?.neg()?.exp()? * FRAC_2_SQRT_PI)),
        Sigmoid => OfOutput(|g, y| (g * (1.0 - &y))? * y),
        Silu => OfInput(|g, x| {
            let gate = x.clone().sigmoid()?;
            (g * &gate)? * ((x * (1.0 - gate))? + 1.0)
        }),
        Gelu => OfInput(gelu),
        GeluTanh => OfInput(gelu_tanh),
        Softplus => OfInput(|g, x| g * x.clone().gt(20)?.where_cond(1, x.sigmoid())),
        Floor | Ceil | Round | Trunc | Sign => Fixed(|g| g.zeros_like()),
        Neg => Fixed(Tensor::neg),
        Abs => OfInput(|g, x| g * x.sign()),
        Square => OfInput(|g, x| (g * x)? * 2.0),
        Relu => OfOutput(relu),
        Exp2 => OfOutput(|g, y| (g * y)? * LN_2),
        Erfc => OfInput(|g, x| g * (x.square()?.neg()?.exp()? * -FRAC_2_SQRT_PI)),
        Erfinv => OfOutput(|g, y| g * (y.square()?.exp()? / FRAC_2_SQRT_PI)),
        Lgamma => OfInput(|g, x| g * x.digamma()),
        Digamma => OfInput(|g, x| g * x.polygamma(1)),
        Logit => OfInput(|g, x| {
            let spread = ((1.0 - &x)? * x)?;
            (g / &spread)?.masked_fill(spread.lt(0), f64::NAN)
        }),
        LogSigmoid => OfInput(|g, x| g * x.neg()?.sigmoid()),
        Mish => OfInput(|g, x| {
            let gate = x.clone().softplus()?.tanh()?;
            let of_gate = ((1.0 - gate.clone().square()?)? * x.clone().sigmoid())?;
            g * ((of_gate * x)? + gate)
        }),
        Hardsigmoid => OfInput(|g, x| x.abs()?.lt(3)?.where_cond(g / 6.0, 0)),
        Hardswish => OfInput(|g, x| {
            let slope = ((&x / 3.0)? + 0.5)?.masked_fill(x.clone().ge(3), 1)?;
            (g * slope)?.masked_fill(x.le(-3), 0)
        }),
        IsNan | IsInf | IsFinite | Not => return Err(unsupported(op)),
    })
}

fn relu<B: Backend>(g: Tensor<B>, y: Tensor<B>) -> Result<Tensor<B>> {
    if y.layout.is_contiguous() && shortcut::suits_singles(&[&g, &y]) {
        return shortcut::over("relu", g, &[&y], &|call| {
            neural::through_relu(call.optional(0), call.input(1)?, call.output()?.typed()?)
        });
    }
    g.masked_fill(y.le(0), 0)
}

/// The normal density at 0, doubled.
pub(super) const ROOT_OF_2_OVER_PI: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;

/// `g` times the slope of `gelu` at `x`.
pub(super) fn gelu<B: Backend>(mut g: Tensor<B>, x: Tensor<B>) -> Result<Tensor<B>> {
    match g.binary("gelu", BinaryOp::GeluGradient, Side::Left, Arg::Tensor(x.clone())) {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            let density = ((x.clone().square()? * -0.5)?.exp()? * ROOT_OF_2_OVER_PI)?;
            let doubled = (((&x * FRAC_1_SQRT_2)?.erf()? + 1.0)? + density * x)?;
            g * (doubled * 0.5)
        }
        fused => fused,
    }
}

fn gelu_tanh<B: Backend>(g: Tensor<B>, x: Tensor<B>) -> Result<Tensor<B>> {
    const CUBIC: f64 = 0.044715;
    let (scaled, square) = ((&x * ROOT_OF_2_OVER_PI)?, x.square()?);
    let tanh = (&scaled * ((&square * CUBIC)? + 1.0))?.tanh()?;
    let inner_slope = (scaled * ((square * (3.0 * CUBIC))? + 1.0))?;
    let doubled = ((inner_slope * (1.0 - tanh.clone().square()?))? + (tanh + 1.0))?;
    g * (doubled * 0.5)
}
