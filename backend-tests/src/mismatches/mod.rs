//! A backend's methods, called directly with views that do not fit each other.
//!
//! The core never makes such a call, but a wrapping backend with a bug does, in safe code. A backend
//! that declares [`Backend::checks_views`] must refuse it, with no panic and nothing written.

mod methods;
mod operands;

use sconce_core::backend::{HostData, View, ViewMut};
use sconce_core::{Backend, DType, Device, Result, Scalar, Tensor};

use self::methods::{Method, methods};
use crate::case::Fault;
use crate::verify::guarded;

/// Takes a case's name, and what was wrong.
pub(crate) type Report<'a> = &'a dyn Fn(&str, Result<(), String>);

pub(crate) fn check<B: Backend>(device: &Device<B>, dtype: DType, report: Report<'_>) {
    report(&format!("project/{dtype}"), guarded(|| projection(device, dtype)).map_err(Into::into));
    if !B::checks_views(device.inner()) {
        return;
    }
    report(&format!("empty/{dtype}"), guarded(|| empty_buffers(device, dtype)).map_err(Into::into));
    // An adapter may choose its kernel by size.
    for n in [5, 5000] {
        for method in methods::<B>() {
            for (number, text) in method.calls.split("; ").enumerate() {
                let outcome = guarded(|| {
                    try_call(&method, operands::parse(text, n, dtype, device)?, number == 0)
                });
                report(
                    &format!("{}({text})/{dtype}/{n}", method.name),
                    outcome.map_err(Into::into),
                );
            }
        }
    }
}

fn try_call<B: Backend>(
    method: &Method<B>,
    mut tensors: Vec<Tensor<B>>,
    is_valid: bool,
) -> Result<(), Fault> {
    let read = |x: &Tensor<B>| B::download(View::of(x)?);
    let before = read(&tensors[0])?;
    match ((method.call)(&mut tensors), is_valid) {
        (result, true) => Ok(result.map(drop)?),
        (Ok(true), false) => Err(wrong("ran on views that do not fit")),
        (_, false) if read(&tensors[0])? != before => Err(wrong("refused, but wrote first")),
        (_, false) => Ok(()),
    }
}

/// A view cannot be moved to a buffer that is too short for it. This holds on every backend.
fn projection<B: Backend>(device: &Device<B>, dtype: DType) -> Result<(), Fault> {
    let mut long = Tensor::zeros([8], dtype, device)?;
    let mut short = B::fill(device.inner(), dtype, 7, Scalar::Float(0.0))?;
    let reads = View::of(&long)?.project::<B>(|_| Ok(&short)).is_ok();
    let writes = ViewMut::of(&mut long)?.project::<B>(|_| Ok(&mut short)).is_ok();
    if reads || writes { Err(wrong("a view reaches past its buffer")) } else { Ok(()) }
}

/// A buffer of no elements may be refused. If it is made, its slice must still be a valid one.
fn empty_buffers<B: Backend>(device: &Device<B>, dtype: DType) -> Result<(), Fault> {
    let device = device.inner();
    let made = [
        B::upload(device, HostData::zeros(dtype, 0)?).ok(),
        B::fill(device, dtype, 0, Scalar::Float(1.0)).ok(),
        B::allocate_on_host(device, dtype, 0).ok().flatten(),
    ];
    for storage in made.into_iter().flatten() {
        let info = B::as_host(&storage).map(|elements| elements.info());
        if info.is_some_and(|it| {
            it.len > 0 || it.address == 0 || !it.address.is_multiple_of(dtype.size())
        }) {
            return Err(wrong(&format!("an empty buffer has the elements {info:?}")));
        }
        B::into_host(storage)?.as_slice().info().check(dtype, 0)?;
    }
    Ok(())
}

fn wrong(message: &str) -> Fault {
    Fault::Malformed(message.to_owned())
}
