//! Matrix products, and the fused ops that are built on them.

use sconce_core::backend::{Attention, Convolution, View};
use sconce_core::{DType, Result};
use sconce_kernels as kernels;
use tch::{Device, Tensor};

use crate::device::actual;
use crate::error::OrError;
use crate::host::Staged;
use crate::reduce::{rounded, widened};
use crate::storage::{is_on_gpu, signed, strided};
use crate::threads::lent;
use crate::{LibTorch, LibTorchStorage, faults, speed};

/// What LibTorch aligns a new buffer to, in bytes.
const ALIGNMENT: usize = 64;

pub(crate) fn matmul(lhs: View<'_, LibTorch>, rhs: View<'_, LibTorch>) -> Result<LibTorchStorage> {
    // LibTorch has no integer product on a GPU, and a scalar one on the CPU.
    let depth = lhs.layout().shape()[lhs.layout().rank() - 1];
    if !lhs.dtype().is_float()
        || speed::in_matmul(rhs)
        || faults::in_product(depth, lhs.dtype(), lhs.storage().device())
    {
        let (lhs, rhs) = (Staged::new("matmul", lhs)?, Staged::new("matmul", rhs)?);
        return lhs.send_back(lent(|| kernels::matmul(lhs.view()?, rhs.view()?))?);
    }
    rounded(factor(lhs)?.f_matmul(&factor(rhs)?), lhs.dtype())
}

pub(crate) fn linear(
    x: View<'_, LibTorch>,
    weight: View<'_, LibTorch>,
    bias: Option<View<'_, LibTorch>>,
) -> Result<Option<LibTorchStorage>> {
    if !x.dtype().is_float() {
        return Ok(None);
    }
    let drifts = faults::in_product(x.layout().shape()[1], x.dtype(), x.storage().device());
    if drifts && is_on_gpu(x) {
        return Ok(None);
    }
    if drifts || speed::in_linear(x, weight) {
        return lent(|| kernels::linear(x, weight, bias));
    }
    let product = factor(x)?.f_linear(&factor(weight)?, bias.map(factor).transpose()?);
    rounded(product, x.dtype()).map(Some)
}

pub(crate) fn conv2d(
    x: View<'_, LibTorch>,
    weight: View<'_, LibTorch>,
    bias: Option<View<'_, LibTorch>>,
    sliding: Convolution,
) -> Result<Option<LibTorchStorage>> {
    let Convolution { stride, padding, dilation, groups, .. } = sliding;
    let steps = small_pairs([stride, padding, dilation]).filter(|_| x.dtype().is_float());
    let Some([stride, padding, dilation]) = steps else { return Ok(None) };
    if speed::in_convolution(x, weight) {
        return lent(|| kernels::conv2d(x, weight, bias, sliding));
    }
    _ = crate::device::load_cuda();
    let (weight, bias) = (factor(weight)?, bias.map(factor).transpose()?);
    // `conv2d` itself lets cuDNN round `F32` to ten bits.
    let (is_transposed, tunes, is_repeatable, uses_cudnn, allows_tf32) =
        (false, false, false, true, false);
    let result = factor(x)?.f_internal_convolution(
        &weight,
        bias,
        stride,
        padding,
        dilation,
        is_transposed,
        [0, 0],
        groups as i64,
        tunes,
        is_repeatable,
        uses_cudnn,
        allows_tf32,
    );
    rounded(result, x.dtype()).map(Some)
}

/// A sliding window's numbers, unless they are too large for LibTorch, which counts them in 32 bits.
pub(crate) fn small_pairs(pairs: [[usize; 2]; 3]) -> Option<[[i64; 2]; 3]> {
    let is_small = pairs.as_flattened().iter().all(|&number| number <= 1 << 15);
    is_small.then(|| pairs.map(|pair| pair.map(|number| number as i64)))
}

pub(crate) fn attention(op: Attention<'_, LibTorch>) -> Result<Option<LibTorchStorage>> {
    if speed::in_attention(&op) {
        return lent(|| kernels::attention(op));
    }
    match native_attention(&op)? {
        None if op.queries.storage().device() == Device::Cpu => lent(|| kernels::attention(op)),
        result => Ok(result),
    }
}

/// It declines where LibTorch would hold all the scores, or repeat the keys and values.
fn native_attention(op: &Attention<'_, LibTorch>) -> Result<Option<LibTorchStorage>> {
    let Attention { queries, keys, values, mask, causal, scale, .. } = *op;
    let [q, k, v] = [queries, keys, values].map(|view| view.layout());
    let (is_grouped, on_cpu) =
        (q.shape()[1] != k.shape()[1], queries.storage().device() == Device::Cpu);
    // A GPU's fused kernels read 16 bytes at a time.
    let is_aligned = |view: View<'_, LibTorch>| {
        let layout = view.layout();
        let steps = layout.strides()[..3].iter().copied().chain([layout.offset()]);
        steps.chain([layout.shape()[3]]).all(|step| (step * view.dtype().size()).is_multiple_of(16))
    };
    let is_fused = [q, k, v].iter().all(|layout| layout.strides()[3] == 1)
        // Its result is laid out like the queries, and is wrong if their rows overlap.
        && (0..3).all(|axis| q.shape()[axis] == 1 || q.strides()[axis] >= q.shape()[3])
        && k.shape() == v.shape()
        && (on_cpu || (!is_grouped && queries.dtype() != DType::F64))
        && (on_cpu || [queries, keys, values].into_iter().all(is_aligned));
    // Its causal mask lines up the first query with the first key, and cannot join another.
    // It is applied before the scale, which must then keep `-inf` as it is.
    let suits_causal = mask.is_none() && q.shape()[2] == k.shape()[2] && scale as f32 > 0.0;
    if !is_fused || (causal && !suits_causal) {
        return Ok(None);
    }
    let result = Tensor::f_scaled_dot_product_attention(
        &factor(queries)?,
        &factor(keys)?,
        &factor(values)?,
        mask.map(|mask| widened(mask, unrepeated(mask)?)).transpose()?,
        0.0,
        causal,
        scale,
        is_grouped,
    )
    .or_error()?;
    // It masks by adding `-inf`, which leaves a hidden NaN in. On the CPU it also gives zeros for
    // some rows that should be NaN. Either shows in a row's first element.
    if actual(queries.storage().device()) == Device::Cpu || mask.is_some() {
        let least = || result.f_select(3, 0)?.f_abs()?.f_min()?.f_double_value(&[]);
        if least().map(|least| least == 0.0 || least.is_nan()).or_error()? {
            return Ok(None);
        }
    }
    rounded(result.f_transpose(1, 2), queries.dtype()).map(Some)
}

/// A view with its broadcast axes at length 1, which LibTorch would otherwise fill out.
fn unrepeated(view: View<'_, LibTorch>) -> Result<Tensor> {
    let (layout, mut shape) = (view.layout(), view.layout().shape().to_vec());
    shape.iter_mut().zip(layout.strides()).filter(|axis| *axis.1 == 0).for_each(|axis| *axis.0 = 1);
    view.storage().window(&shape, layout.strides(), layout.offset())
}

/// An operand that is widened, and starts on an aligned address.
///
/// The last bits of a BLAS product depend on where its operands start. A result that reused a
/// buffer starts where its operand did, so without this, ownership could change an answer.
fn factor(view: View<'_, LibTorch>) -> Result<Tensor> {
    let layout = view.layout();
    let tensor = if (layout.offset() * view.dtype().size()).is_multiple_of(ALIGNMENT) {
        strided(view)?
    } else {
        let elements = view.storage().window(&[layout.span()], &[1], layout.offset())?;
        let mut copy = elements.f_empty_like().or_error()?;
        copy.f_copy_(&elements).or_error()?;
        copy.f_as_strided(&*signed(layout.shape()), &*signed(layout.strides()), 0).or_error()?
    };
    widened(view, tensor)
}
