//! Matrix products.

use sconce_core::Result;
use sconce_core::backend::View;
use sconce_kernels as kernels;
use tch::Tensor;

use crate::error::OrError;
use crate::host::Staged;
use crate::reduce::widened;
use crate::storage::{kind, signed, strided};
use crate::{LibTorch, LibTorchStorage};

/// What LibTorch aligns a new buffer to, in bytes.
const ALIGNMENT: usize = 64;

pub(crate) fn matmul(lhs: View<'_, LibTorch>, rhs: View<'_, LibTorch>) -> Result<LibTorchStorage> {
    // LibTorch has no integer product on a GPU, and a scalar one on the CPU.
    if !lhs.dtype().is_float() {
        let (lhs, rhs) = (Staged::new("matmul", lhs)?, Staged::new("matmul", rhs)?);
        return lhs.send_back(kernels::matmul(lhs.view()?, rhs.view()?)?);
    }
    let product = factor(lhs)?.f_matmul(&factor(rhs)?).or_error()?;
    LibTorchStorage::adopt(product.f_to_kind(kind(lhs.dtype())?))
}

pub(crate) fn linear(
    x: View<'_, LibTorch>,
    weight: View<'_, LibTorch>,
    bias: Option<View<'_, LibTorch>>,
) -> Result<Option<LibTorchStorage>> {
    if !x.dtype().is_float() {
        return Ok(None);
    }
    let product =
        factor(x)?.f_linear(&factor(weight)?, bias.map(factor).transpose()?).or_error()?;
    LibTorchStorage::adopt(product.f_to_kind(kind(x.dtype())?)).map(Some)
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
        let cells = view.storage().window(&[layout.span()], &[1], layout.offset())?;
        let mut copy = cells.f_empty_like().or_error()?;
        copy.f_copy_(&cells).or_error()?;
        copy.f_as_strided(&*signed(layout.shape()), &*signed(layout.strides()), 0).or_error()?
    };
    widened(view, tensor)
}
