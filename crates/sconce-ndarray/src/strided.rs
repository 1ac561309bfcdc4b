//! Work on general strides, through ndarray's views.

use ndarray::{ArrayViewD, ArrayViewMutD, IxDyn, ShapeBuilder, ShapeError, StrideShape};
use sconce_core::backend::{Layout, View, ViewMut};
use sconce_core::{Error, ErrorKind, Result, match_dtype};

use crate::NdArray;

pub(crate) fn assign(target: ViewMut<'_, NdArray>, source: View<'_, NdArray>) -> Result<()> {
    sconce_kernels::check::copy_into(&target, source)?;
    let (to, from) = (target.layout(), source.layout());
    let (to_elements, from_elements) =
        (target.into_storage().data.as_mut_slice(), source.storage().data.as_slice());
    match_dtype!(source.dtype(), T => {
        let source = ArrayViewD::from_shape(strided(from), &from_elements.typed::<T>()?[from.offset()..]);
        let target = ArrayViewMutD::from_shape(strided(to), &mut to_elements.typed::<T>()?[to.offset()..]);
        target.map_err(refused)?.assign(&source.map_err(refused)?);
        Ok(())
    })
}

fn strided(layout: &Layout) -> StrideShape<IxDyn> {
    IxDyn(layout.shape()).strides(IxDyn(layout.strides()))
}

fn refused(cause: ShapeError) -> Error {
    Error::new(ErrorKind::Backend, format_args!("ndarray refused a view: {cause}"))
}
