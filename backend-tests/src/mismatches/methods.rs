//! Each method that takes views which have to fit, with calls that do and do not.

use sconce_core::backend::*;
use sconce_core::{Backend, Result, Scalar, Tensor};

pub(super) struct Method<B: Backend> {
    pub(super) name: &'static str,
    /// The operands of each call, as [`parse`](super::operands::parse) reads them. The first call is
    /// valid, and the others are not.
    pub(super) calls: &'static str,
    /// Says whether the method ran, or declined.
    pub(super) call: fn(&mut [Tensor<B>]) -> Result<bool>,
}

fn views<B: Backend, const N: usize>(tensors: &[Tensor<B>]) -> Result<[View<'_, B>; N]> {
    let views = tensors.iter().take(N).map(View::of).collect::<Result<Vec<_>>>()?;
    views.try_into().map_err(unsupported)
}

/// The first tensor to write, and the next `N` to read.
fn target_and<B: Backend, const N: usize>(
    tensors: &mut [Tensor<B>],
) -> Result<(ViewMut<'_, B>, [View<'_, B>; N])> {
    let (first, others) = tensors.split_at_mut(1);
    Ok((ViewMut::of(&mut first[0])?, views(others)?))
}

fn ran<T>(_: T) -> bool {
    true
}

const PAIRS: &str =
    "f2,n f2,n; fn,1 f1,50; f1,n f2,n; f2,n f1,n; fn f2; f2 fn; f2,n fn; fn un; un fn; bn un";

pub(super) fn methods<B: Backend>() -> Vec<Method<B>> {
    let method = |name, calls, call| Method { name, calls, call };
    vec![
        method(
            "copy_into",
            "f2,n f2,n; f2,n f3,n; f3,n f2,n; f2,n fn; fn un; b2,n u2,n; t2,n f2,n; t2,n f1,n",
            |x| target_and(x).and_then(|(target, [source])| B::copy_into(target, source)).map(ran),
        ),
        method("unary_in_place", "f2,n; t2,n", |x| {
            B::unary_in_place(UnaryOp::Exp, ViewMut::of(&mut x[0])?)
        }),
        method("binary", PAIRS, |x| {
            views(x).and_then(|[a, b]| B::binary(BinaryOp::Maximum, a.into(), b.into())).map(ran)
        }),
        method("binary of sums", PAIRS, |x| {
            views(x).and_then(|[a, b]| B::binary(BinaryOp::Add, a.into(), b.into())).map(ran)
        }),
        method("binary with a number", "fn; un; in", |x| {
            let number = Operand::Scalar(Scalar::Float(1e300));
            B::binary(BinaryOp::Mul, View::of(&x[0])?.into(), number).map(ran)
        }),
        method("binary_in_place", "f2,n f2,n; f1,n f2,n; f2,n f1,n; fn un; t2,n f2,n", |x| {
            let (x, [other]) = target_and(x)?;
            B::binary_in_place(BinaryOp::Maximum, x, Side::Left, other.into())
        }),
        method("compare", PAIRS, |x| {
            views(x).and_then(|[a, b]| B::compare(CompareOp::Lt, a, b.into())).map(ran)
        }),
        method(
            "select",
            "bn fn fn; b1 fn fn; bn f1 fn; bn fn f2,n; un fn fn; bn fn un; bn bn un",
            |x| views(x).and_then(|[mask, a, b]| B::select(mask, a, b)).map(ran),
        ),
        method(
            "select_in_place",
            "fn bn fn; f1 bn fn; fn b2,n fn; fn bn f2; bn bn un; t2,n b2,n f2,n",
            |x| {
                target_and(x)
                    .and_then(|(x, [mask, other])| B::select_in_place(mask, x, Side::Left, other))
            },
        ),
        method("reduce", "f2,3,n f1,1; f2,n f1,1; fn f1,1; u2,3,n f1,1; f2,n f1", |x| {
            // The second tensor's rank is the number of axes, but for 1, which stands for none.
            let axes = if x[1].rank() == 1 { 0 } else { x[1].rank() };
            B::reduce(ReduceOp::Mean, View::of(&x[0])?, axes).map(ran)
        }),
        method(
            "matmul",
            "f1,2,n f1,n,3; f1,1,n f1,1,1; f1,2,3 f1,n,3; f2,2,n f1,n,3; f1,2,n f3,n,3; f2,n fn,3; fn fn; \
             f1,2,n u1,n,3; f1,1,2,n f1,n,3",
            |x| views(x).and_then(|[a, b]| B::matmul(a, b)).map(ran),
        ),
        method(
            "linear",
            "f2,n f30,n f30; f2,n f30,2 f30; f2,3 f30,n f30; f2,n f30,n f1; fn f30,n f30; f2,n u30,n f30; f2,n f30,n u30",
            |x| {
                views(x)
                    .and_then(|[x, weight, bias]| B::linear(x, weight, Some(bias)))
                    .map(|it| it.is_some())
            },
        ),
        method(
            "conv2d",
            "f1,n,4,4 f20,n,3,3 f20; f1,n,3,4 f20,n,3,3 f20; f1,n,4,9 f20,n,3,3 f20; f1,2,4,4 f20,n,3,3 f20; \
             f1,n,4,4 f20,n,5,5 f20; f1,n,4,4 f20,n,3,3 f2; fn,4,4 f20,n,3,3 f20; f1,n,4,4 u20,n,3,3 f20",
            |x| {
                let ([x, weight, bias], sliding) =
                    (views(x)?, Convolution::new([[1; 2], [0; 2], [1; 2]], 1, [2; 2]));
                Ok(B::conv2d(x, weight, Some(bias), sliding)?.is_some())
            },
        ),
        method(
            "attention",
            "f1,2,3,4 f1,1,n,4 f1,1,n,4 b1,2,3,n; f1,2,3,4 f1,1,n,2 f1,1,n,4 b1,2,3,n; \
             f1,2,3,4 f1,1,n,4 f1,1,2,4 b1,2,3,n; f2,2,3,4 f1,1,n,4 f1,1,n,4 b2,2,3,n; \
             f1,2,3,4 f1,3,n,4 f1,3,n,4 b1,2,3,n; f1,2,3,4 f1,1,n,4 f1,1,n,4 b1,2,3,2; \
             f1,2,3,4 f1,1,n,4 f1,1,n,4 u1,2,3,n; f2,3,4 f1,n,4 f1,n,4 b2,3,n",
            |x| {
                let mut attention = Attention::new(views(x)?);
                attention.mask = Some(View::of(&x[3])?);
                Ok(B::attention(attention)?.is_some())
            },
        ),
        method(
            "adam",
            "fn fn fn fn; fn f2 fn fn; fn fn fn f2; f2 fn fn fn; fn un fn fn; t2,n f2,n f2,n f2,n",
            |x| {
                let [value, mean, square, gradient] = x else {
                    return Err(unsupported("these operands"));
                };
                let state = [ViewMut::of(value)?, ViewMut::of(mean)?, ViewMut::of(square)?];
                B::adam(AdamStep::new(1, [0.9; 2], 0.5, 0.1, 1.0), state, View::of(gradient)?)
            },
        ),
        method(
            "rows",
            "f2,n fn fn; f2,n f2 fn; f2,n fn f2; f2,2 fn fn; f2,n un fn; u2,n un un; f2,n f1,n fn",
            |x| {
                let [x, weight, bias] = views(x)?;
                Ok(B::rows(RowOp::LayerNorm { weight, bias: Some(bias), eps: 0.1 }, x)?.is_some())
            },
        ),
        method("rows_in_place", "f2,n fn; f2,n f2; f2,2 fn; f2,n un; t2,n fn", |x| {
            target_and(x)
                .and_then(|(x, [weight])| B::rows_in_place(RowOp::RmsNorm { weight, eps: 0.1 }, x))
        }),
        method("scan", "i2,n; b2,n", |x| Ok(B::scan(ScanOp::Sum, View::of(&x[0])?)?.is_some())),
        method(
            "gather",
            "f2,n i2,3; f2,n i3,3; f2,n in; fn in; f2,n u2,3; f2,n x2,3; f2,n y2,3",
            |x| views(x).and_then(|[x, indices]| B::gather(x, 1, indices)).map(ran),
        ),
        method(
            "index_select",
            "f2,n,9 i3; fn i3; f2,n,9 i3,1; f2,n,9 u3; f2,n,9 x3; f2,n,9 y3",
            |x| {
                views(x)
                    .and_then(|[x, indices]| B::index_select(x, 1, indices))
                    .map(|it| it.is_some())
            },
        ),
        method(
            "scatter",
            "f2,n i2,3 f2,3; f2,n i3,3 f3,3; f2,n i2,3 f2,2; f2,n i2,3 f2,4; fn in fn; \
             f2,n u2,3 f2,3; b2,n i2,3 u2,3; f2,n x2,3 f2,3; f2,n y2,3 f2,3",
            |x| {
                target_and(x)
                    .and_then(|(x, [at, source])| B::scatter(ScatterOp::Assign, x, 1, at, source))
                    .map(ran)
            },
        ),
    ]
}
