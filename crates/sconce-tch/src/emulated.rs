//! The conformance suite on the adapter's code for GPUs, over LibTorch's kernels for the CPU.

use sconce_core::memory;
use sconce_core::prelude::*;

use crate::LibTorch;

const EMULATED: &str = "tch:emulated";

sconce_backend_tests::conformance_tests!(LibTorch, EMULATED);

#[test]
fn only_an_op_that_libtorch_gets_wrong_goes_through_the_host() -> Result<()> {
    let x = Tensor::<LibTorch>::ones([2], DType::F32, &EMULATED.parse()?)?;
    assert_eq!(memory::measure(|| x.clone().exp()?.sum(0)).1.host_fallbacks, 0);
    assert_eq!(memory::measure(|| x.cast(DType::I32)).1.host_fallbacks, 1);
    Ok(())
}
