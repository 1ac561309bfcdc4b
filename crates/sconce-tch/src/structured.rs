//! LibTorch's kernels for ops that the core has a host kernel for.
//!
//! They serve the GPUs. On the CPU they decline, since the core's kernels are faster.

use sconce_base::exhaustive;
use sconce_core::backend::{Invocation, Op, ScanOp, View};
use sconce_core::{Order, Result};

use crate::linalg::small_pairs;
use crate::reduce::{ordered, rounded, widened};
use crate::storage::{runs_gpu_code, strided};
use crate::{LibTorch, LibTorchStorage};

pub(crate) fn invoke(call: &Invocation<'_, LibTorch>) -> Result<Option<Vec<LibTorchStorage>>> {
    let x = call.inputs()[0];
    if !runs_gpu_code(x) || !x.dtype().is_float() {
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
    if !runs_gpu_code(x) {
        return Ok(None);
    }
    let totals = match op.exhaustive() {
        exhaustive::ScanOp::Sum => strided(x)?.f_cumsum(-1, None),
        exhaustive::ScanOp::Prod => strided(x)?.f_cumprod(-1, None),
    };
    LibTorchStorage::adopt(totals).map(Some)
}

pub(crate) fn argsort(x: View<'_, LibTorch>, order: Order) -> Result<Option<LibTorchStorage>> {
    if !runs_gpu_code(x) {
        return Ok(None);
    }
    LibTorchStorage::adopt(ordered(x)?.f_argsort_stable(true, -1, order == Order::Descending))
        .map(Some)
}

#[cfg(test)]
mod tests {
    use sconce_backend_tests::Suite;
    use sconce_core::Device;

    use crate::LibTorch;

    #[test]
    fn the_kernels_for_gpus_conform_on_the_cpu() {
        let suite = Suite::new(Device::<LibTorch>::default());
        for check in [
            "creation",
            "rearrangement",
            "unary",
            "binary",
            "selection",
            "reductions",
            "indexing",
            "updates",
            "algebra",
            "neural",
            "gradients",
            "bad_arguments",
            "mismatched_views",
        ] {
            suite.assert(check);
        }
    }
}
