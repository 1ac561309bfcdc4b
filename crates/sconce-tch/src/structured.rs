//! LibTorch's kernels for ops that the core has a host kernel for.
//!
//! They serve the GPUs. On the CPU they decline, since the core's kernels are faster.

use sconce_base::exhaustive;
use sconce_core::backend::{Invocation, Op, ScanOp, View};
use sconce_core::{Order, Result};

use crate::linalg::small_pairs;
use crate::reduce::{ordered, rounded, widened};
use crate::storage::{is_on_gpu, strided};
use crate::{LibTorch, LibTorchStorage};

pub(crate) fn invoke(call: &Invocation<'_, LibTorch>) -> Result<Option<Vec<LibTorchStorage>>> {
    let x = call.inputs()[0];
    if !is_on_gpu(x) || !x.dtype().is_float() {
        return Ok(None);
    }
    let result = match call.op() {
        Op::MaxPool2d { size, stride, padding, .. } => {
            let Some([size, stride, padding]) = small_pairs([size, stride, padding]) else {
                return Ok(None);
            };
            strided(x)?.f_max_pool2d(size, stride, padding, [1, 1], false)
        }
        Op::AvgPool2d { size, stride, padding, .. } => {
            let Some([size, stride, padding]) = small_pairs([size, stride, padding]) else {
                return Ok(None);
            };
            widened(x, strided(x)?)?.f_avg_pool2d(size, stride, padding, false, true, None)
        }
        _ => return Ok(None),
    };
    Ok(Some(vec![rounded(result, x.dtype())?]))
}

pub(crate) fn scan(op: ScanOp, x: View<'_, LibTorch>) -> Result<Option<LibTorchStorage>> {
    if !is_on_gpu(x) {
        return Ok(None);
    }
    let totals = match op.exhaustive() {
        exhaustive::ScanOp::Sum => strided(x)?.f_cumsum(-1, None),
        exhaustive::ScanOp::Prod => strided(x)?.f_cumprod(-1, None),
    };
    LibTorchStorage::adopt(totals).map(Some)
}

pub(crate) fn argsort(x: View<'_, LibTorch>, order: Order) -> Result<Option<LibTorchStorage>> {
    if !is_on_gpu(x) {
        return Ok(None);
    }
    LibTorchStorage::adopt(ordered(x)?.f_argsort_stable(true, -1, order == Order::Descending))
        .map(Some)
}
