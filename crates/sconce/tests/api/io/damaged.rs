//! Files that are cut, mistaken, or made to do harm.

use std::fs;

use sconce::io::{Budget, Weights};
use sconce::prelude::*;
use sconce::{ErrorKind, Generator};

use super::sample;
use crate::Device;

const SAMPLES: [&str; 9] = [
    "blocks.gguf",
    "checkpoint-v2.safetensors",
    "legacy1.pt",
    "dtypes.safetensors",
    "nested.pt",
    "protocol4.pt",
    "legacy.pt",
    "arrays.npz",
    "version2.npy",
];

/// The older PyTorch format around one pickle, with a storage `0` of one float.
fn legacy(pickle: &[u8]) -> Vec<u8> {
    let start = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.N.N.";
    [start, pickle, b".]U\x010a.\x01\0\0\0\0\0\0\0\0\0\x80\x3f"].concat()
}

/// A pickle of a vector with `len` elements, `stride` apart, in the storage `0`.
fn vector(len: u64, stride: u8) -> Vec<u8> {
    let start = b"ctorch._utils\n_rebuild_tensor_v2\n((U\x07storagectorch\nFloatStorage\nU\x010U\x03cpuK\x01NtQK\0\x8a\x08";
    [&start[..], &len.to_le_bytes(), b"\x85K", &[stride], b"\x85tR"].concat()
}

#[test]
fn a_mistaken_file_is_named_with_its_cause_and_remedy() {
    let table: [(&[u8], [&str; 2]); 6] = [
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
            ["Git LFS pointer", "git lfs pull"],
        ),
        (b"\n<!DOCTYPE html><html></html>", ["web page", "direct link"]),
        (b"", ["cut short", "again"]),
        (b"GGML and then some more", ["not a safetensors", "convert"]),
        (b"\x80\x02}q\x00X\x01\x00\x00\x00aK\x01s.", ["torch.save did not write", "safetensors"]),
        (
            &legacy(b"}U\x01a(U\x07storagectorch\nFloatStorage\nU\x010U\x03cpuK\x01NtQs"),
            ["no tensor", "state_dict"],
        ),
    ];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    for (bytes, words) in table {
        fs::write(&path, bytes).unwrap();
        let error = Weights::open(&path).unwrap_err();
        let has = |word: &str| error.to_string().contains(word);
        assert!(
            error.kind() == ErrorKind::Format
                && has("model.safetensors")
                && words.into_iter().all(has),
            "{error:?}"
        );
    }
    assert_eq!(Weights::open(folder.path().join("absent")).unwrap_err().kind(), ErrorKind::Io);
}

#[test]
fn what_python_2_and_early_pytorch_wrote_is_no_damage() -> Result<()> {
    let start = b"}(U\x04seedI4294967296\nU\x01wctorch.nn.parameter\nParameter\n";
    let weights =
        Weights::from_bytes(legacy(&[&start[..], &vector(1, 1), b"\x88\x86Ru"].concat()))?;
    assert_eq!(weights.get("w", &Device::default())?.item::<f32>()?, 1.0);
    Ok(())
}

#[test]
fn one_shard_with_no_index_is_not_taken_for_the_model() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(sample("dtypes.safetensors"), folder.path().join("model-00001-of-00002.safetensors"))
        .unwrap();
    assert_eq!(Weights::open(&folder).unwrap_err().kind(), ErrorKind::Io);
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    for file in SAMPLES {
        let bytes = fs::read(sample(file)).unwrap();
        for len in 0..bytes.len() {
            let kind = Weights::from_bytes(bytes[..len].to_vec()).err().map(|error| error.kind());
            assert_eq!(kind, Some(ErrorKind::Format), "{file} cut to {len} bytes");
        }
    }
}

#[test]
fn a_file_that_shrinks_after_it_is_opened_is_not_padded() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::copy(sample("version2.npy"), &file).unwrap();
    let weights = Weights::open(&file)?;
    file.as_file().set_len(140).unwrap();
    assert_eq!(weights.get("", &Device::default()).unwrap_err().kind(), ErrorKind::Format);
    Ok(())
}

#[test]
fn a_flipped_bit_in_an_archive_is_found() -> Result<()> {
    let mut bytes = fs::read(sample("nested.pt")).unwrap();
    let values = [10.0f32.to_le_bytes(), 11.0f32.to_le_bytes()].concat();
    let at = bytes.windows(8).position(|window| window == values).unwrap();
    bytes[at] ^= 1;
    let error = Weights::from_bytes(bytes)?.get("model.whole", &Device::default()).unwrap_err();
    assert!(error.to_string().contains("checksum"), "{error}");
    Ok(())
}

#[test]
fn a_flipped_bit_is_found_in_the_pickle_and_outside_the_view_that_is_read() -> Result<()> {
    let flipped = |pattern: &[u8]| {
        let mut bytes = fs::read(sample("nested.pt")).unwrap();
        let at = bytes.windows(pattern.len()).position(|window| window == pattern).unwrap();
        bytes[at] ^= 1;
        Weights::from_bytes(bytes)
    };
    let outside = flipped(&[10.0f32.to_le_bytes(), 11.0f32.to_le_bytes()].concat())?;
    for error in [
        flipped(b"column").unwrap_err(),
        outside.get("model.column", &Device::default()).unwrap_err(),
    ] {
        assert!(error.to_string().contains("checksum"), "{error}");
    }
    Ok(())
}

#[test]
fn a_file_that_is_overwritten_while_open_is_refused_and_one_that_is_replaced_is_not() -> Result<()>
{
    let (folder, device) = (tempfile::tempdir().unwrap(), Device::default());
    let [path, other] = ["1", "2"].map(|name| folder.path().join(name));
    let save = |path, value: f32| sconce::io::save_npy(path, &Tensor::scalar(value, &device)?);
    save(&other, 2.0).and(save(&path, 1.0))?;
    let replaced = Weights::open(&path)?;
    save(&path, 3.0)?;
    let overwritten = Weights::open(&path)?;
    fs::write(&path, fs::read(&other).unwrap()).unwrap();
    assert_eq!(replaced.get("", &device)?.item::<f32>()?, 1.0);
    let error = overwritten.get("", &device).unwrap_err();
    assert!(error.to_string().contains("changed while it was open"), "{error}");
    Ok(())
}

#[test]
fn a_length_that_is_only_claimed_is_refused() -> Result<()> {
    let npy = |header: &str| {
        [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()].concat()
    };
    let shaped = |shape: &str| {
        npy(&format!("{{'descr': '<f8', 'fortran_order': True, 'shape': ({shape})}}"))
    };
    let doubling: Vec<u8> = (0..30).flat_map(|_| *b"q\0}(U\x01ah\0U\x01bh\0u").collect();
    let table = [
        ([&(1u64 << 39).to_le_bytes()[..], b"{}"].concat(), "the limit is"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff".to_vec(), "the limit is"),
        (shaped("1000000000000, 2"), "cut short"),
        (shaped("4294967296, 4294967296"), "too many"),
        (legacy(b"\x8d\xff\xff\xff\xff\xff\xff\xff\x7f"), "cut short"),
        (legacy(&vector(1 << 40, 1)), "cut short"),
        (shaped(&"1,".repeat(30_000)), "30000 axes"),
        (
            legacy(
                &[b"]".to_vec(), [b"(", &[b'2'; 1000][..], b"e"].concat().repeat(8100)].concat(),
            ),
            "more than 8000000",
        ),
        (
            legacy(&[b"}U\x01a".repeat(100_000), vector(1, 1), b"s".repeat(100_000)].concat()),
            "32 deep",
        ),
        (legacy(&[vector(1, 1), b"N".to_vec(), doubling].concat()), "come to more than"),
    ];
    for (bytes, cause) in table {
        let error = Weights::from_bytes(bytes).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Format && error.to_string().contains(cause),
            "{error:?}"
        );
    }
    let broadcast = Weights::from_bytes(legacy(&vector(1 << 62, 0)))?;
    assert_eq!(broadcast.bytes_needed([("", DType::F64)])?, u64::MAX);
    assert_eq!(broadcast.get("", &Device::default()).unwrap_err().kind(), ErrorKind::OutOfMemory);
    Ok(())
}

#[test]
fn files_with_bytes_changed_at_random_never_panic() -> Result<()> {
    let (device, mut generator, mut opened) = (Device::default(), Generator::seed(0), 0);
    for file in SAMPLES {
        let bytes = fs::read(sample(file)).unwrap();
        let noise = Tensor::randint(0, 1 << 40, [1000, 4], DType::I64, &mut generator, &device)?
            .into_vec::<i64>()?;
        for changes in noise.chunks(4) {
            let mut bytes = bytes.clone();
            for &change in &changes[..1 + changes[0] as usize % 4] {
                let at = (change >> 8) as usize % bytes.len();
                bytes[at] = change as u8;
            }
            let Ok(weights) = Weights::from_bytes(bytes) else { continue };
            opened += 1;
            assert!(
                weights.gguf_keys().all(|key| weights.gguf_value(key).is_ok_and(|it| it.is_some()))
            );
            for name in weights.names() {
                if let Ok(tensors) =
                    weights.get_all(&[(name, DType::F32, device.clone())], Budget::bytes(1 << 20))
                {
                    assert_eq!(tensors[0].shape(), weights.shape(name)?);
                }
            }
        }
    }
    assert!(opened > 1000, "only {opened} files reached their data");
    Ok(())
}
