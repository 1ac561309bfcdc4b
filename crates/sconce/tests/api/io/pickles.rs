//! What people save with PyTorch, other than a `state_dict`.

use sconce::ErrorKind;
use sconce::io::Weights;
use sconce::prelude::*;

use super::sample;
use crate::{Device, on_each};

const NETWORK: [&str; 7] = [
    "0.bias",
    "0.weight",
    "1.bias",
    "1.num_batches_tracked",
    "1.running_mean",
    "1.running_var",
    "1.weight",
];

#[test]
fn lists_arrays_and_objects_are_searched_in_every_protocol() {
    on_each(|device| {
        for file in ["beside1.pt", "beside2.pt", "beside5.pt"] {
            let weights = Weights::open(sample(file))?;
            let values = |name| weights.get(name, device)?.cast(DType::I64)?.into_vec::<i64>();
            assert_eq!(
                (values("rows.0")?, values("rows.1.1")?),
                (vec![0, 1, 2, 3], vec![4, 5, 6, 7])
            );
            assert_eq!(
                (values("args.mean")?, values("arrays.plain")?),
                (vec![8, 9, 10, 11], vec![1, 200])
            );
            assert_eq!(values("arrays.fortran")?, Vec::from_iter(0..24), "{file}");
            assert_eq!(
                (weights.shape("arrays.empty")?, weights.contains("arrays.text")),
                (&[0, 3][..], false)
            );
            assert_eq!(
                Vec::from_iter(weights.names().filter_map(|it| it.strip_prefix("network."))),
                NETWORK
            );
        }
        assert_eq!(
            Weights::open(sample("legacy1.pt"))?.get("plain", device)?.to_vec::<f32>()?,
            [1.0, 200.0]
        );
        Ok(())
    });
}

#[test]
fn whole_models_have_the_names_of_their_state_dict() -> Result<()> {
    let names =
        |file| Weights::open(sample(file)).map(|it| Vec::from_iter(it.names().map(str::to_owned)));
    assert_eq!(names("whole_model.pt")?, ["bias", "weight"]);
    assert_eq!(names("checkpoint_epoch_0010.pt")?, ["bias", "weight"]);
    let script = Weights::open(sample("script.pt"))?;
    assert!(NETWORK.iter().all(|name| script.contains(name)));
    assert_eq!(script.get("1.running_var", &Device::default())?.to_vec::<f32>()?, [1.0, 1.0]);
    assert_eq!(names("var_store.ot")?, ["block.0.bias", "block.0.weight"]);
    Ok(())
}

#[cfg(feature = "nn")]
#[test]
fn what_is_beside_the_weights_is_not_unused() -> Result<()> {
    use sconce::nn::{Linear, LoadOptions, LoadReport, Module};

    let mut layer = Linear::new(1, 1, &Device::default())?;
    layer.bias = None;
    let report =
        layer.load_weights(&Weights::open(sample("beside2.pt"))?, &LoadOptions::default())?;
    assert_eq!((report, layer.weight.get()?.item::<f32>()?), (LoadReport::default(), 1.0));
    Ok(())
}

#[test]
fn one_odd_tensor_does_not_block_the_others() -> Result<()> {
    let weights = Weights::open(sample("odd.pt"))?;
    assert_eq!(weights.get("fine", &Device::default())?.shape(), [3, 4]);
    assert_eq!(weights.dtype("deep").unwrap_err().kind(), ErrorKind::Unsupported);
    Ok(())
}

#[test]
fn each_8_bit_float_has_the_value_that_pytorch_gives_it() -> Result<()> {
    let (weights, device) = (Weights::open(sample("float8.pt"))?, Device::default());
    let printed = |name: String| {
        weights.get(&name, &device)?.into_vec::<sconce::bf16>().map(|it| format!("{it:?}"))
    };
    for kind in ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"] {
        assert_eq!(printed(format!("{kind}.stored"))?, printed(format!("{kind}.expected"))?);
    }
    assert_eq!(Weights::open(sample("dtypes.safetensors"))?.dtype("f8")?, DType::BF16);
    Ok(())
}
