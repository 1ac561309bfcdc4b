//! Saving tensors.

use std::fs;

use sconce::ErrorKind;
use sconce::io::{Weights, save_npy, save_safetensors};
use sconce::prelude::*;

use crate::{Device, on_each};

#[test]
fn a_view_of_any_dtype_is_saved_as_its_own_values() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved");
    on_each(|device| {
        for &dtype in DType::ALL {
            let parent =
                Tensor::arange(0, 9000, 1, DType::I32, device)?.cast(dtype)?.reshape([-1, 3])?;
            for view in [
                parent.clone().slice(s![..2, ..;2])?.transpose(0, 1)?,
                parent.clone().slice(s![1, 1])?,
                parent.slice(s![..0])?,
            ] {
                let check = |name| -> Result<()> {
                    let read = Weights::open(&path)?.get(name, device)?;
                    assert!(read.shape() == view.shape() && read.allclose(&view, 0.0, 0.0)?);
                    assert!(fs::metadata(&path).unwrap().len() < 200);
                    Ok(())
                };
                save_safetensors(&path, [("x", &view)], &[("by", "test")])?;
                check("x")?;
                assert_eq!(Weights::open(&path)?.metadata("by"), Some("test"));
                match save_npy(&path, &view) {
                    Ok(()) => check("")?,
                    Err(error) => {
                        assert_eq!((dtype, error.kind()), (DType::BF16, ErrorKind::DType))
                    }
                }
            }
        }
        Ok(())
    });
}

#[test]
fn a_save_that_fails_midway_leaves_the_earlier_file_and_nothing_else() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, x) = (
        folder.path().join("model.safetensors"),
        Tensor::ones([100_000], DType::F32, &Device::default())?,
    );
    save_safetensors(&path, [("x", &x)], &[])?;
    let earlier = fs::read(&path).unwrap();

    let unreadable = Tensor::scalar(0u8, &x.device())?.expand([1u64 << 60])?;
    let failures = [
        (
            save_safetensors(&path, [("first", &x), ("second", &unreadable)], &[]),
            ErrorKind::OutOfMemory,
        ),
        (save_safetensors(&path, [("twice", &x), ("twice", &x)], &[]), ErrorKind::InvalidArgument),
        (save_npy(folder.path().join("absent/x.npy"), &x), ErrorKind::Io),
    ];
    for (result, kind) in failures {
        assert_eq!(result.unwrap_err().kind(), kind);
    }
    assert!(fs::read(&path).unwrap() == earlier && fs::read_dir(&folder).unwrap().count() == 1);
    Ok(())
}

#[test]
fn a_large_view_is_written_whole_in_blocks() {
    on_each(|device| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let x = Tensor::from_vec(Vec::from_iter(0..600_002), [300_001, 2], device)?;
        for view in [x.clone(), x.transpose(0, 1)?] {
            save_npy(&file, &view)?;
            assert!(
                Weights::open(&file)?.get("", device)?.to_vec::<i32>()? == view.to_vec::<i32>()?
            );
        }
        Ok(())
    });
}

#[cfg(unix)]
#[test]
fn saving_to_a_link_writes_its_target() -> Result<()> {
    let (folder, device) = (tempfile::tempdir().unwrap(), Device::default());
    let path = |name| folder.path().join(name);
    for (link, target) in [("latest", "best"), ("best", "7.npy"), ("loop", "loop")] {
        std::os::unix::fs::symlink(target, path(link)).unwrap();
    }
    for value in [1, 2] {
        save_npy(path("latest"), &Tensor::scalar(value, &device)?)?;
        assert_eq!(Weights::open(path("7.npy"))?.get("", &device)?.item::<i32>()?, value);
    }
    assert!(path("latest").is_symlink() && path("best").is_symlink());
    assert_eq!(
        save_npy(path("loop"), &Tensor::scalar(1, &device)?).unwrap_err().kind(),
        ErrorKind::Io
    );
    Ok(())
}
