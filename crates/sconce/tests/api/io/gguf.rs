//! GGUF files. `tests/data/make_gguf.py` wrote the samples.

use std::fs;

use sconce::io::{Budget, GgufValue, Weights, save_gguf, shard_files};
use sconce::prelude::*;
use sconce::{BlockFormat, ErrorKind};

use super::sample;
use crate::{Device, on_each};

const PARTS: [&str; 2] = ["split-00001-of-00002.gguf", "split-00002-of-00002.gguf"];

#[test]
fn each_format_has_the_values_that_python_gives() {
    on_each(|device| {
        let file = Weights::open(sample("blocks.gguf"))?;
        let bits = |name: &str| -> Result<Vec<_>> {
            let values = file.get(name, device)?.to_vec::<f32>()?;
            Ok(values.iter().map(|it| (!it.is_nan()).then_some(it.to_bits())).collect())
        };
        for &format in BlockFormat::ALL {
            let name = format.to_string();
            assert_eq!(
                (file.shape(&name)?, file.dtype(&name)?),
                (&[2, format.block_len()][..], DType::F32)
            );
            assert_eq!(bits(&name)?, bits(&format!("{name}.values"))?, "{format} on {device}");
            assert_eq!(file.get_quantized(&name, device)?.format(), format);
        }
        for format in [BlockFormat::Q4_0, BlockFormat::Q8_0] {
            let theirs = file.get_quantized(&format!("floats.{format}"), device)?;
            let ours = file.get("floats", device)?.quantize(format)?;
            assert_eq!(ours.blocks().to_vec::<u8>()?, theirs.blocks().to_vec::<u8>()?, "{format}");
        }
        let cube = file.get("cube", device)?;
        assert_eq!((cube.shape(), cube.dtype()), (&[2, 3, 4][..], DType::F16));
        assert_eq!(cube.slice(s![1, 0, 2])?.cast(DType::F32)?.item::<f32>()?, 14.0);
        assert_eq!(file.get_quantized("cube", device).unwrap_err().kind(), ErrorKind::DType);
        let error = file.get("other", device).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unsupported && error.to_string().contains("IQ4_NL"),
            "{error}"
        );
        Ok(())
    });
}

#[test]
fn metadata_keeps_its_types_through_a_rewrite() -> Result<()> {
    use GgufValue::*;
    let nested = Array(vec![[1, 2].into_iter().collect(), [3].into_iter().collect()]);
    let metadata = [
        ("uint8", U8(7)),
        ("int8", I8(7)),
        ("uint16", U16(7)),
        ("int16", I16(7)),
        ("uint32", U32(7)),
        ("int32", I32(7)),
        ("uint64", U64(7)),
        ("int64", I64(7)),
        ("float32", F32(7.0)),
        ("float64", F64(7.0)),
        ("flag", Bool(true)),
        ("words", ["é", ""].into_iter().collect()),
        ("nested", nested),
    ];
    let (theirs, path, device) = (
        Weights::open(sample("blocks.gguf"))?,
        tempfile::NamedTempFile::new().unwrap(),
        Device::default(),
    );
    let plain = [("cube".to_owned(), theirs.get("cube", &device)?.transpose(0, 2)?)];
    let quantized = [
        ("a".to_owned(), theirs.get_quantized("Q3_K", &device)?),
        ("b".to_owned(), theirs.get_quantized("Q5_0", &device)?),
    ];
    save_gguf(&path, &metadata, &plain, &quantized)?;
    let ours = Weights::open(&path)?;
    for (key, value) in &metadata {
        assert_eq!(
            [theirs.gguf_value(key)?, ours.gguf_value(key)?],
            [Some(value.clone()), Some(value.clone())]
        );
    }
    assert_eq!((ours.gguf_keys().count(), ours.gguf_value("absent")?), (metadata.len(), None));
    assert!(ours.get("cube", &device)?.allclose(&plain[0].1, 0.0, 0.0)?);
    assert_eq!(
        ours.get_quantized("b", &device)?.blocks().to_vec::<u8>()?,
        quantized[1].1.blocks().to_vec::<u8>()?
    );

    let mixed = [("mixed", Array(vec![U8(1), I8(1)]))];
    assert!(
        save_gguf(&path, &mixed, &plain, &[]).unwrap_err().to_string().contains("several types")
    );
    assert!(Weights::open(&path)?.contains("b"));
    Ok(())
}

#[test]
fn any_part_or_the_folder_opens_a_split_file() -> Result<()> {
    let (folder, device) = (tempfile::tempdir().unwrap(), Device::default());
    let [first, second] = PARTS.map(|part| folder.path().join(part));
    fs::copy(sample(PARTS[0]), &first).unwrap();
    assert_eq!(shard_files(&first)?, PARTS);
    let error = Weights::open(&first).unwrap_err();
    assert!(error.kind() == ErrorKind::Io && error.to_string().contains(PARTS[1]), "{error}");
    fs::copy(&first, &second).unwrap();
    assert!(Weights::open(&first).unwrap_err().to_string().contains("not part 2 of 2"));

    fs::copy(sample(PARTS[1]), &second).unwrap();
    for path in [&*first, &second, folder.path()] {
        let file = Weights::open(path)?;
        assert_eq!(file.get("a", &device)?.to_vec::<i32>()?, [1, 2]);
        assert_eq!(file.get("b", &device)?.to_vec::<f32>()?, [-2.0; 32]);
        assert_eq!(file.gguf_value("general.architecture")?, Some("test".into()));
    }
    assert!(
        Weights::from_bytes(fs::read(&first).unwrap())
            .unwrap_err()
            .to_string()
            .contains("one part")
    );
    Ok(())
}

#[test]
fn dequantising_is_within_the_budget() -> Result<()> {
    let (file, wanted) =
        (Weights::open(sample("blocks.gguf"))?, [("Q4_K", DType::F16, Device::default())]);
    let needed = 512 * 2 + 512 * 4 + 2 * 144;
    assert_eq!(file.get_all(&wanted, Budget::bytes(needed))?[0].dtype(), DType::F16);
    assert_eq!(
        file.get_all(&wanted, Budget::bytes(needed - 1)).unwrap_err().kind(),
        ErrorKind::OutOfMemory
    );
    Ok(())
}

#[test]
fn damage_is_named() {
    let long = |number: u64| number.to_le_bytes().to_vec();
    let word = |number: u32| number.to_le_bytes().to_vec();
    let text = |text: &str| [long(text.len() as u64), text.into()].concat();
    let file = |tensors, keys, rest: &[Vec<u8>]| {
        [b"GGUF".to_vec(), word(3), long(tensors), long(keys), rest.concat()].concat()
    };
    let tensor =
        |width, kind, offset| [text("w"), word(1), long(width), word(kind), long(offset)].concat();
    let flag = [text("k"), word(7), vec![1]].concat();
    let table = [
        (b"GGUF\0\0\0\x03".to_vec(), "big-endian"),
        (b"GGUF\x01\0\0\0".to_vec(), "version 1"),
        (file(0, 1, &[]), "cut short"),
        (file(1 << 40, 0, &[]), "the limit is"),
        (file(0, 1, &[long(1 << 40)]), "the limit is"),
        (file(0, 1, &[text("k"), word(99)]), "\"k\", a value has the unknown type 99"),
        (
            file(0, 1, &[text("k"), word(9), word(0), long(1 << 40), vec![0; 9_000_000]]),
            "more than 8000000",
        ),
        (file(0, 1, &[text("k"), word(9), [word(9), long(1)].concat().repeat(100)]), "32 deep"),
        (file(0, 2, &[flag.clone(), flag]), "twice"),
        (file(0, 1, &[text("general.alignment"), word(4), word(0)]), "no power of two"),
        (file(1, 0, &[text("w"), word(4000)]), "4000 axes"),
        (file(1, 0, &[tensor(33, 8, 0)]), "multiple of 32"),
        (file(1, 0, &[tensor(32, 8, 1)]), "offset 1"),
        (file(1, 0, &[tensor(32, 8, 0), vec![0; 40]]), "in \"w\", it is cut short"),
        (file(1, 0, &[tensor(1 << 63, 0, 0)]), "too many"),
        (file(2, 0, &[tensor(1, 0, 0), tensor(1, 0, 0), vec![0; 64]]), "two tensors"),
    ];
    for (bytes, cause) in table {
        let error = Weights::from_bytes(bytes).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Format && error.to_string().contains(cause),
            "{cause}: {error}"
        );
    }
}
