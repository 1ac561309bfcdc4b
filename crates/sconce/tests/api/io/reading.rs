//! Files as NumPy, PyTorch and safetensors write them.

use std::fs;

use sconce::ErrorKind;
use sconce::io::{Budget, Weights, save_safetensors};
use sconce::prelude::*;

use super::sample;
use crate::{Device, on_each};

fn read(weights: &Weights, name: &str, device: &Device) -> Result<(Vec<usize>, Vec<i64>)> {
    let tensor = weights.get(name, device)?;
    Ok((tensor.shape().to_vec(), tensor.cast(DType::I64)?.into_vec()?))
}

#[test]
fn every_dtype_reads_from_every_container() {
    let names = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64".split(' ');
    on_each(|device| {
        for file in ["dtypes.safetensors", "nested.pt", "protocol4.pt", "legacy.pt"] {
            for weights in [
                Weights::open(sample(file))?,
                Weights::from_bytes(fs::read(sample(file)).unwrap())?,
            ] {
                for (name, &dtype) in names.clone().zip(DType::ALL) {
                    assert_eq!(
                        (weights.dtype(name)?, read(&weights, name, device)?),
                        (dtype, (vec![3], vec![0, 1, 1]))
                    );
                }
                assert_eq!(read(&weights, "scalar", device)?, (vec![], vec![7]));
                assert_eq!(read(&weights, "empty", device)?, (vec![2, 0], vec![]));
            }
        }
        Ok(())
    });
}

#[test]
fn unsigned_integers_widen_or_are_refused() {
    on_each(|device| {
        for file in ["dtypes.safetensors", "nested.pt"] {
            let weights = Weights::open(sample(file))?;
            assert_eq!(weights.get("u16", device)?.item::<i32>()?, 65535);
            assert_eq!(weights.get("u32", device)?.item::<i64>()?, i64::from(u32::MAX));
            assert_eq!(weights.get("u64", device)?.item::<i64>()?, i64::MAX);
            assert!(
                weights
                    .get("too_large", device)
                    .unwrap_err()
                    .to_string()
                    .contains("9223372036854775808")
            );
        }
        Ok(())
    });
}

#[test]
fn pytorch_views_and_nested_dictionaries_read_and_nothing_runs() {
    on_each(|device| {
        for file in ["nested.pt", "protocol4.pt", "legacy.pt"] {
            let weights = Weights::open(sample(file))?;
            assert_eq!(read(&weights, "model.whole", device)?, (vec![3, 4], (0..12).collect()));
            assert_eq!(read(&weights, "model.column", device)?, (vec![3], vec![1, 5, 9]));
            assert_eq!(
                read(&weights, "model.turned", device)?,
                (vec![2, 3], vec![1, 5, 9, 2, 6, 10])
            );
            assert_eq!(
                read(&weights, "model.repeated", device)?,
                (vec![2, 2], vec![10, 11, 10, 11])
            );
            assert_eq!(read(&weights, "optimizer.state.0.step", device)?.1, [3]);
            assert!(
                ["epoch", "args", "trap", "optimizer.groups"]
                    .iter()
                    .all(|name| !weights.contains(name))
            );
            assert_eq!(weights.get("complex", device).unwrap_err().kind(), ErrorKind::Unsupported);
        }
        assert_eq!(read(&Weights::open(sample("alone.pt"))?, "", device)?.1, [4, 5, 6, 7]);
        Ok(())
    });
    assert!(!fs::exists("trap_was_run").unwrap());
}

#[test]
fn numpy_arrays_read_in_any_order_of_axes_and_bytes() {
    on_each(|device| {
        let (arrays, cube) =
            (Weights::open(sample("arrays.npz"))?, (vec![2, 3, 4], (0..24).collect()));
        assert_eq!(read(&arrays, "fortran", device)?, cube);
        assert_eq!(read(&Weights::open(sample("version2.npy"))?, "", device)?, cube);
        assert_eq!(arrays.get("half", device)?.item::<sconce::f16>()?.to_f32(), 1.5);
        assert_eq!(
            (arrays.get("scalar", device)?.item::<f64>()?, arrays.shape("scalar")?.len()),
            (2.5, 0)
        );
        assert_eq!(
            (arrays.shape("empty")?, read(&arrays, "u32", device)?.1[0]),
            (&[0, 3][..], i64::from(u32::MAX))
        );
        for name in ["text", "objects"] {
            assert_eq!(arrays.get(name, device).unwrap_err().kind(), ErrorKind::Unsupported);
        }
        Ok(())
    });
}

#[test]
fn the_content_tells_the_format_and_a_folder_ignores_case() -> Result<()> {
    for (file, name) in [
        ("legacy.pt", "PyTorch_Model.BIN"),
        ("dtypes.safetensors", "weights.npy"),
        ("nested.pt", "Best.PTH"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        fs::copy(sample(file), folder.path().join(name)).unwrap();
        assert_eq!(read(&Weights::open(&folder)?, "scalar", &Device::default())?.1, [7]);
    }
    Ok(())
}

#[test]
fn a_safetensors_file_reads_whatever_its_first_bytes_resemble() -> Result<()> {
    // As lengths, `{`, `<`, a pickle's start and a zip's.
    for len in [0x7b, 0x3c, 0x0280, 0x4b50] {
        let header = format!("{:len$}", r#"{"w":{"dtype":"U8","shape":[],"data_offsets":[0,1]}}"#);
        let weights =
            Weights::from_bytes([&(len as u64).to_le_bytes(), header.as_bytes(), &[9]].concat())?;
        assert_eq!(weights.get("w", &Device::default())?.item::<u8>()?, 9);
    }
    Ok(())
}

#[test]
fn shards_are_read_by_their_index_and_counted_together() -> Result<()> {
    let (folder, device) = (tempfile::tempdir().unwrap(), Device::default());
    let (small, large) =
        (Tensor::ones([10], DType::F16, &device)?, Tensor::zeros([30], DType::F16, &device)?);
    save_safetensors(folder.path().join("1.safetensors"), [("a", &small), ("b", &small)], &[])?;
    save_safetensors(folder.path().join("2.safetensors"), [("b", &large)], &[])?;
    let index = folder.path().join("model.safetensors.index.json");
    fs::write(
        &index,
        "\u{feff}{\"weight_map\": {\"a\": \"1.safetensors\",\r\n\"b\": \"2.safetensors\"}}",
    )
    .unwrap();

    let weights = Weights::open(&folder)?;
    assert_eq!(
        (weights.names().collect::<Vec<_>>(), weights.shape("b")?),
        (vec!["a", "b"], &[30][..])
    );
    let wanted = ["a", "b"].map(|name| (name, DType::F32, device.clone()));
    assert_eq!(
        weights.get_all(&wanted, Budget::bytes(40 + 120 + 120))?[0].to_vec::<f32>()?,
        [1.0; 10]
    );
    let error = weights.get_all(&wanted, Budget::bytes(300).headroom(21)).unwrap_err();
    let shortfall = error.shortfall().unwrap();
    assert_eq!(
        (error.kind(), shortfall.needed, shortfall.available),
        (ErrorKind::OutOfMemory, 280, 279)
    );
    assert_eq!((&*shortfall.model, &*shortfall.device), (weights.origin(), "ndarray"));
    assert!(
        error
            .to_string()
            .contains("(279 bytes) are available, by the budget that was given, less 21"),
        "{error}"
    );

    fs::remove_file(folder.path().join("2.safetensors")).unwrap();
    let error = Weights::open(&index).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Io && error.to_string().contains("2.safetensors is missing"),
        "{error}"
    );
    for wrong in [r#"{"c": "1.safetensors"}"#, r#"{"a": "../1.safetensors"}"#, "[]"] {
        fs::write(&index, format!(r#"{{"weight_map": {wrong}}}"#)).unwrap();
        assert_eq!(Weights::open(&index).unwrap_err().kind(), ErrorKind::Format, "{wrong}");
    }
    Ok(())
}
