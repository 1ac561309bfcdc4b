//! Products.

use crate::autodiff::graph::Link;
use crate::layout::dims;
use crate::{Backend, Result, Tensor};

/// `[.., n]` as `[rows, n]`.
fn as_rows<B: Backend>(x: Tensor<B>) -> Result<Tensor<B>> {
    if x.rank() == 1 { x.unsqueeze(0) } else { x.flatten(0, -2) }
}

pub(crate) fn matmul<B: Backend>(a: Tensor<B>, b: Tensor<B>) -> Result<Tensor<B>> {
    let link = Link::new("matmul", [&a, &b]);
    let (left, right) = (link.save_for(&[1], &a), link.save_for(&[0], &b));
    let (is_row, is_column, is_one_matrix) = (a.rank() == 1, b.rank() == 1, b.rank() <= 2);
    Ok(link.attach(a.matmul(b)?, move |g, sink| {
        let with_axis =
            |x: Tensor<B>, axis: i32, lacks_it| if lacks_it { x.unsqueeze(axis) } else { Ok(x) };
        let g = with_axis(with_axis(g, -1, is_column)?, -2, is_row)?;
        sink.give(0, || {
            g.clone().matmul(with_axis(right.into_wide()?, -1, is_column)?.transpose(-2, -1))
        })?;
        sink.give(1, || {
            let a = with_axis(left.into_wide()?, -2, is_row)?;
            // One tall product, in place of one for each batch and their sum.
            let (a, g) = if is_one_matrix { (as_rows(a)?, as_rows(g)?) } else { (a, g) };
            let product = a.transpose(-2, -1)?.matmul(g)?;
            if is_column { product.squeeze(-1) } else { Ok(product) }
        })
    }))
}

pub(crate) fn linear<B: Backend>(
    x: Tensor<B>,
    weight: Tensor<B>,
    bias: Option<&Tensor<B>>,
) -> Result<Tensor<B>> {
    let link = Link::new("linear", [Some(&x), Some(&weight), bias]);
    let (input, weights, shape) =
        (link.save_for(&[1], &x), link.save_for(&[0], &weight), dims(x.shape()));
    Ok(link.attach(x.linear(weight, bias)?, move |g, sink| {
        let g = as_rows(g)?;
        sink.give(2, || g.clone().sum(0))?;
        sink.give(1, || g.clone().transpose(0, 1)?.matmul(as_rows(input.into_wide()?)))?;
        sink.give(0, || g.matmul(weights.into_wide())?.reshape(shape.as_slice()))
    }))
}
