//! Choosing a device, and moving between them.

use std::collections::HashSet;

use sconce::prelude::*;
use sconce::{ErrorKind, NdArray};

use crate::{Device, devices, on_each};

#[test]
fn a_device_parses_what_it_displays() {
    assert_eq!(Device::default().to_string(), "ndarray");
    on_each(|device| {
        assert_eq!(&device.to_string().parse::<Device>()?, device);
        Ok(())
    });
}

#[test]
fn equal_devices_are_one_key() {
    let distinct: HashSet<Device> = devices().into_iter().chain(devices()).collect();
    assert_eq!(distinct.len(), devices().len());
}

#[test]
fn an_absent_device_is_an_error_that_names_it() {
    for text in [
        "",
        "gpu",
        "ndarray:cuda:0",
        "candle:cuda:0",
        "candle:cpu:x",
        "tch:cuda:4096",
        "tch:cuda:-1",
    ] {
        let error = text.parse::<Device>().unwrap_err();
        assert!(error.kind() == ErrorKind::Device && error.to_string().contains(text), "{error:?}");
    }
}

#[test]
fn a_backend_that_is_not_enabled_names_its_feature() {
    for (name, enabled) in [("candle", cfg!(feature = "candle")), ("tch", cfg!(feature = "tch"))] {
        let refusal = name.parse::<Device>().err().map(|error| error.to_string());
        let expected =
            format!("the device {name} needs the cargo feature `{name}`, which is not enabled");
        assert_eq!(refusal, (!enabled).then_some(expected));
    }
}

#[test]
fn tensors_move_between_engines_but_do_not_mix() {
    on_each(|from| {
        for (to, &dtype) in
            devices().iter().flat_map(|to| DType::ALL.iter().map(move |dtype| (to, dtype)))
        {
            let x = Tensor::from_array([[0, 1], [0, 0]], from)?.cast(dtype)?.transpose(0, 1)?;
            let moved = x.clone().to_device(to)?;
            assert_eq!((&moved.device(), moved.dtype()), (to, dtype));
            assert_eq!(
                x.eq(&moved).err().map(|error| error.kind()),
                (from != to).then_some(ErrorKind::Device)
            );
            let typed = moved.to_backend::<NdArray>(&sconce::Device::default())?;
            assert_eq!(typed.cast(DType::I32)?.to_vec::<i32>()?, [0, 0, 1, 0]);
        }
        Ok(())
    });
}
