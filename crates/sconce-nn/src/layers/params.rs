//! Making a layer's parameters, and reading one that it may lack.

use sconce_core::{Backend, Device, Result, Tensor};

use crate::slot::Origin;
use crate::{Init, Param};

/// One element, broadcast.
pub(super) fn constant<B: Backend>(
    value: f32,
    shape: &[usize],
    device: &Device<B>,
) -> Result<Tensor<B>> {
    Tensor::scalar(value, device)?.expand(shape)
}

/// It holds zeros until it is initialised, unless `init` is a constant.
pub(super) fn param<B: Backend>(
    name: &str,
    init: Init,
    shape: &[usize],
    device: &Device<B>,
) -> Result<Param<B>> {
    let (value, origin) = match init {
        Init::Constant(value) => (value as f32, Origin::Initialized),
        _ => (0.0, Origin::Placeholder),
    };
    let param = Param::new(constant(value, shape, device)?, name).with_init(init);
    param.slot.set_origin(origin);
    Ok(param)
}

/// A weight of `shape` and a bias for each output.
pub(super) fn weight_and_bias<B: Backend>(
    shape: &[usize],
    outputs: usize,
    device: &Device<B>,
) -> Result<(Param<B>, Option<Param<B>>)> {
    let init = Init::of_layer(shape)?;
    Ok((param("weight", init, shape, device)?, Some(param("bias", init, &[outputs], device)?)))
}

pub(super) fn value_of<B: Backend>(bias: &Option<Param<B>>) -> Result<Option<Tensor<B>>> {
    bias.as_ref().map(Param::get).transpose()
}
