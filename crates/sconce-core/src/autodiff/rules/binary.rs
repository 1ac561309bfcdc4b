//! Functions of two or three elements.

use sconce_base::exhaustive::BinaryOp::*;

use super::{tamed, unary};
use crate::args::Arg;
use crate::autodiff::graph::{Link, Saved};
use crate::autodiff::is_recording;
use crate::backend::{BinaryOp, Side, unsupported};
use crate::{Backend, Result, Scalar, Tensor};

/// A saved operand.
#[derive(Clone)]
enum Kept<B: Backend> {
    Tensor(Saved<B>),
    Number(Scalar),
}

impl<B: Backend> Kept<B> {
    /// `operand`, if one of `inputs` needs a gradient.
    fn new(link: &Link<B>, inputs: &[usize], operand: &Arg<B>) -> Self {
        match operand {
            Arg::Tensor(x) => Self::Tensor(link.save_for(inputs, x)),
            Arg::Number(number) => Self::Number(*number),
        }
    }

    fn arg(&self) -> Result<Arg<B>> {
        match self {
            Self::Tensor(saved) => saved.wide().map(Arg::Tensor),
            Self::Number(number) => Ok(Arg::Number(*number)),
        }
    }

    /// As a tensor with the dtype of the gradient `g`.
    fn beside(&self, g: &Tensor<B>) -> Result<Tensor<B>> {
        self.arg()?.into_tensor_beside(g, g.dtype)
    }
}

pub(crate) fn binary<B: Backend>(
    name: &'static str,
    op: BinaryOp,
    side: Side,
    x: &mut Tensor<B>,
    other: Arg<B>,
) -> Result<Tensor<B>> {
    let (lhs, rhs) = side.order(Some(&*x), other.tensor());
    let link = Link::new(name, [lhs, rhs]);
    // For each operand, the operands whose gradients need it.
    let needed: (&[usize], &[usize]) = match op.exhaustive() {
        Add | Sub | FloorDiv | And | Or | Xor | Shl | Shr => (&[], &[]),
        Mul => (&[1], &[0]),
        Div | GeluGradient => (&[1], &[0, 1]),
        Rem | Fmod => (&[1], &[1]),
        LeakyRelu | Elu => (&[0, 1], &[0]),
        Pow | Maximum | Minimum | Atan2 | Hypot | LogAddExp | CopySign | Xlogy => {
            (&[0, 1], &[0, 1])
        }
    };
    let (own, others) = side.order(needed.0, needed.1);
    let (a, b) = side.order(Kept::Tensor(link.save_for(own, x)), Kept::new(&link, others, &other));
    Ok(link.attach(x.binary(name, op, side, other)?, move |mut g, sink| {
        let has_both = sink.wants(0);
        sink.give(1, || for_right(op, if has_both { g.clone() } else { g.take() }, &a, &b))?;
        sink.give(0, || for_left(op, g, &a, &b))
    }))
}

fn for_left<B: Backend>(op: BinaryOp, g: Tensor<B>, a: &Kept<B>, b: &Kept<B>) -> Result<Tensor<B>> {
    let both = |g: &Tensor<B>| Result::<_>::Ok((a.beside(g)?, b.beside(g)?));
    match op.exhaustive() {
        Add | Sub | Rem | Fmod => Ok(g),
        Mul => g * b.arg()?,
        Div => g / b.arg()?,
        FloorDiv => g.zeros_like(),
        Pow => {
            let (a, b) = both(&g)?;
            let is_flat = b.clone().eq(0)?;
            // A base that is not 0 has a mixed second derivative there.
            let is_unused = if is_recording() && b.is_tracked() {
                a.clone().eq(0)?.and(is_flat)?
            } else {
                is_flat
            };
            (g * (tamed(a, &is_unused)?.pow(&b - 1.0)? * b))?.masked_fill(is_unused, 0)
        }
        Maximum => both(&g).and_then(|(a, b)| shared_at_ties(g, a, b)),
        Minimum => both(&g).and_then(|(a, b)| shared_at_ties(g, b, a)),
        Atan2 => {
            let (a, b) = both(&g)?;
            let distance = (a.square()? + b.clone().square())?;
            let is_origin = distance.clone().eq(0)?;
            (g * b)? * tamed(distance, &is_origin)?.recip()?.masked_fill(is_origin, 0)
        }
        Hypot => both(&g).and_then(|(a, b)| g * (&a / a.clone().hypot(b))),
        LogAddExp => both(&g).and_then(|(a, b)| {
            // An `exp` that overflows is harmless here, but its own slope would give NaN.
            if is_recording() { g * (a - b)?.sigmoid() } else { g / ((b - a)?.exp()? + 1.0) }
        }),
        CopySign => {
            let (a, b) = both(&g).map(|(a, b)| (a.detach(), b.detach()))?;
            g * (a.clone().copysign(b)? / &a)?.masked_fill(a.eq(0), 0)
        }
        GeluGradient => b.beside(&g).and_then(|x| unary::gelu(g, x)),
        LeakyRelu => a.beside(&g)?.gt(0)?.where_cond(&g, &g * b.arg()?),
        Elu => {
            let (a, is_linear) = (a.beside(&g)?, a.beside(&g)?.gt(0)?);
            let slope = (a.masked_fill(&is_linear, 0)?.exp()? * b.arg()?)?;
            g * slope.masked_fill(is_linear, 1)
        }
        Xlogy => {
            let (a, b) = both(&g)?;
            let is_flat = a.eq(0)?.and(b.clone().le(0))?;
            g * b.masked_fill(is_flat, 1)?.log()
        }
        And | Or | Xor | Shl | Shr => Err(unsupported(op)),
    }
}

fn for_right<B: Backend>(
    op: BinaryOp,
    g: Tensor<B>,
    a: &Kept<B>,
    b: &Kept<B>,
) -> Result<Tensor<B>> {
    match op.exhaustive() {
        // These give the same for their operands in either order.
        Add | Mul | Maximum | Minimum | Hypot | LogAddExp | And | Or | Xor => for_left(op, g, b, a),
        Sub => -g,
        Atan2 => for_left(op, g, b, a)?.neg(),
        FloorDiv | CopySign => g.zeros_like(),
        Div => {
            let slope = ((a.beside(&g)? / b.arg()?)? / b.arg()?)?;
            g.neg()? * slope
        }
        Rem => {
            let quotient = a.beside(&g)?.floor_div(b.arg()?)?.detach();
            g.neg()? * quotient
        }
        Fmod => {
            let quotient = (a.beside(&g)? / b.arg()?)?.detach().trunc()?;
            g.neg()? * quotient
        }
        LeakyRelu => a.beside(&g).and_then(|a| (g * &a)?.masked_fill(a.gt(0), 0)),
        Elu => a.beside(&g).and_then(|a| g * a.clone().masked_fill(a.gt(0), 0)?.expm1()),
        Xlogy => a.beside(&g).and_then(|a| (g * a)? / b.arg()?),
        Shl | Shr => Err(unsupported(op)),
        Pow => {
            let (a, b) = (a.beside(&g)?, b.beside(&g)?);
            let is_flat = a.clone().eq(0)?.and(b.clone().ge(0))?;
            let a = tamed(a, &is_flat)?;
            g * (a.clone().pow(b)? * a.log())?.masked_fill(is_flat, 0)
        }
        GeluGradient => {
            let (a, square) = (a.beside(&g)?, b.beside(&g)?.square()?);
            let density = ((&square * -0.5)?.exp()? * (unary::ROOT_OF_2_OVER_PI / 2.0))?;
            (g * a)? * (density * (2.0 - square))
        }
    }
}

/// All of `g` unless `winner` is the less, and half of it at a tie.
fn shared_at_ties<B: Backend>(
    g: Tensor<B>,
    winner: Tensor<B>,
    loser: Tensor<B>,
) -> Result<Tensor<B>> {
    let shared = winner.clone().eq(&loser)?.where_cond(&g * 0.5, g)?;
    shared.masked_fill(winner.lt(loser), 0)
}

/// An element that is at a bound shares its gradient with that, or has none between two numbers.
pub(crate) fn clamp<B: Backend>(x: Tensor<B>, [low, high]: [Arg<B>; 2]) -> Result<Tensor<B>> {
    let link = Link::new("clamp", [Some(&x), low.tensor(), high.tensor()]);
    let (input, bounds) = (Saved::of(&x), [&low, &high].map(|it| Kept::new(&link, &[0, 1, 2], it)));
    let has_numbers = low.tensor().or(high.tensor()).is_none();
    Ok(link.attach(x.clamp(low, high)?, move |g, sink| {
        let (x, low, high) = (input.into_wide()?, bounds[0].beside(&g)?, bounds[1].beside(&g)?);
        if has_numbers {
            return sink.give(0, || x.clone().gt(low)?.and(x.lt(high))?.where_cond(g, 0));
        }
        let is_at = |bound: &Tensor<B>| x.clone().eq(bound)?.and(low.clone().lt(&high));
        let share =
            |ties: Tensor<B>, wins: Tensor<B>| ties.where_cond(&g * 0.5, wins.where_cond(&g, 0));
        sink.give(1, || share(is_at(&low)?, x.clone().lt(&low)?.and(low.clone().le(&high))?))?;
        sink.give(2, || share(is_at(&high)?, x.clone().gt(&high)?.or(high.clone().lt(&low))?))?;
        sink.give(0, || {
            // A NaN is outside no bound.
            let is_outside = x.clone().lt(&low)?.or(x.clone().gt(&high))?;
            share(is_at(&low)?.or(is_at(&high))?, is_outside.not()?)
        })
    }))
}

pub(crate) fn select<B: Backend>(
    name: &'static str,
    operands: [Tensor<B>; 3],
) -> Result<Tensor<B>> {
    let [mask, on_true, on_false] = operands;
    let link = Link::new(name, [&on_true, &on_false]);
    Ok(link.attach(mask.clone().where_cond(on_true, on_false)?, move |mut g, sink| {
        let has_both = sink.wants(1);
        sink.give(0, || mask.clone().where_cond(if has_both { g.clone() } else { g.take() }, 0))?;
        sink.give(1, || mask.where_cond(0, g))
    }))
}
