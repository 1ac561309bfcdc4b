//! Loading weights into a module, and checkpoints.

use std::fs;

use sconce::io::{Budget, Weights, save_safetensors};
use sconce::nn::{BatchNorm, Linear, LoadOptions, Module};
use sconce::prelude::*;
use sconce::{AnyBackend, ErrorKind};

use super::modules::Tied;
use crate::{Device, on_each};

/// Weights whose tensors are each filled with their position in the list, from 1 on.
fn weights(tensors: &[(&str, &[usize], DType)], metadata: &[(&str, &str)]) -> Weights {
    let file = tempfile::NamedTempFile::new().unwrap();
    let filled = |(&(_, shape, dtype), value): (_, i32)| {
        Tensor::full(shape, value, dtype, &Device::default()).unwrap()
    };
    let values: Vec<_> = tensors.iter().zip(1..).map(filled).collect();
    save_safetensors(&file, tensors.iter().map(|tensor| tensor.0).zip(&values), metadata).unwrap();
    Weights::from_bytes(fs::read(&file).unwrap()).unwrap()
}

/// The first element of the table, of the head's bias, and of the step counter.
fn firsts(model: &Tied<AnyBackend>) -> Result<Vec<f64>> {
    let tensors = [model.head.weight.get(), model.parameters()[1].1.get(), model.steps.get()];
    tensors.into_iter().map(|tensor| Ok(tensor?.cast(DType::F64)?.into_vec()?[0])).collect()
}

const WHOLE: [(&str, &[usize], DType); 3] = [
    ("embed.weight", &[3, 2], DType::F16),
    ("head.bias", &[3], DType::F32),
    ("steps", &[], DType::I32),
];

#[test]
fn a_checkpoint_loaded_through_one_handle_is_seen_by_another() {
    let file = tempfile::NamedTempFile::new().unwrap();
    on_each(|device| {
        let (trained, fresh) = (Tied::new(device)?, Tied::new(device)?);
        trained.load_weights(&weights(&WHOLE, &[]), &LoadOptions::default())?;
        trained.scratch.update(|x| x.add_assign(9))?;
        trained.save_checkpoint(&file)?;
        assert!(Weights::open(&file)?.names().eq(WHOLE.map(|tensor| tensor.0)));

        let held = fresh.steps.clone();
        fresh.load_checkpoint(&file)?;
        assert_eq!((firsts(&fresh)?, held.get()?.item::<i64>()?), (vec![1.0, 2.0, 3.0], 3));
        assert_eq!(
            (fresh.head.weight.id(), fresh.scratch.get()?.item::<i64>()?),
            (fresh.embed.weight.id(), 0)
        );
        Ok(())
    });
}

#[test]
fn a_version_1_checkpoint_opens_and_is_what_is_written() {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/checkpoint-v1.safetensors");
    on_each(|device| {
        let (model, file) = (Tied::new(device)?, tempfile::NamedTempFile::new().unwrap());
        model.load_checkpoint(fixture)?;
        assert_eq!(model.embed.weight.get()?.to_vec::<f32>()?, [0.0, 0.5, 1.0, 1.5, 2.0, 2.5]);
        assert_eq!(firsts(&model)?, [0.0, -1.0, 7.0]);
        model.save_checkpoint(&file)?;
        assert_eq!(fs::read(&file).unwrap(), fs::read(fixture).unwrap());
        Ok(())
    });
}

#[test]
fn after_any_error_the_module_is_as_it_was() {
    let [table, bias, steps] = WHOLE;
    let failures = [
        (
            weights(&[table, ("extra", &[], DType::U8)], &[]),
            ErrorKind::Format,
            "missing: head.bias, steps; unused: extra",
        ),
        (
            weights(&[table, bias, ("steps", &[1], DType::I64)], &[]),
            ErrorKind::Shape,
            "is i64 [1], but the module's \"steps\" is i64 []",
        ),
        (weights(&[table, bias, ("steps", &[], DType::F32)], &[]), ErrorKind::DType, "is f32 []"),
        (
            weights(&[table, ("head.weight", &[1], DType::F32), bias, steps], &[]),
            ErrorKind::Shape,
            "two shapes",
        ),
        (
            weights(&[table, bias, steps], &[("sconce.format_version", "3")]),
            ErrorKind::Unsupported,
            "version 3",
        ),
    ];
    on_each(|device| {
        let model = Tied::new(device)?;
        for (weights, kind, message) in &failures {
            let error = model.load_weights(weights, &LoadOptions::default()).unwrap_err();
            assert!(error.kind() == *kind && error.to_string().contains(message), "{error:?}");
        }
        let whole = weights(&WHOLE, &[]);
        assert!(
            model.steps.update(|_| model.load_weights(&whole, &LoadOptions::default())).is_err()
        );

        // The file loses its end after its header is read, so an earlier tensor loads.
        let file = tempfile::NamedTempFile::new().unwrap();
        let other = Tied::new(device)?;
        other.load_weights(&whole, &LoadOptions::default())?;
        other.save_checkpoint(&file)?;
        let cut = Weights::open(&file)?;
        let handle = fs::OpenOptions::new().write(true).open(&file).unwrap();
        handle.set_len(handle.metadata().unwrap().len() - 1).unwrap();
        assert_eq!(
            model.load_weights(&cut, &LoadOptions::default()).unwrap_err().kind(),
            ErrorKind::Format
        );
        assert_eq!(firsts(&model)?, [0.0; 3]);
        Ok(())
    });
}

#[test]
fn prefixes_renames_and_either_name_of_a_tied_slot_match() {
    let file = weights(
        &[
            ("lm.head.kernel", &[3, 2], DType::F32),
            ("lm.out.0.bias", &[3], DType::F32),
            ("lm.kernels", &[], DType::U8),
            ("lmx.steps", &[], DType::I64),
        ],
        &[],
    );
    let options =
        LoadOptions::default().prefix("lm").rename("kernel", "weight").rename("out.0", "head");
    on_each(|device| {
        let model = Tied::new(device)?;
        let report =
            model.load_weights(&file, &options.clone().allow_missing(true).allow_unused(true))?;
        assert_eq!(
            (report.missing, report.unused),
            (vec!["steps".to_owned()], vec!["lm.kernels".to_owned()])
        );
        assert_eq!(firsts(&model)?, [1.0, 2.0, 0.0]);
        Ok(())
    });
}

#[test]
fn batch_norm_loads_from_a_file_that_has_no_counter() -> Result<()> {
    let file = weights(
        &["weight", "bias", "running_mean", "running_var"].map(|name| (name, &[1][..], DType::F32)),
        &[],
    );
    let norm = BatchNorm::new(1, 1e-5, &Device::default())?;
    norm.load_weights(&file, &LoadOptions::default())?;
    assert_eq!(norm.running_var.get()?.item::<f32>()?, 4.0);
    Ok(())
}

#[test]
fn floats_take_the_dtype_that_is_asked_for() {
    let table = [
        (LoadOptions::default(), [DType::F32, DType::F32]),
        (LoadOptions::default().dtype(DType::BF16), [DType::BF16, DType::BF16]),
        (LoadOptions::default().stored_dtypes(), [DType::F16, DType::F32]),
    ];
    on_each(|device| {
        for (options, dtypes) in &table {
            let model = Tied::new(device)?;
            model.load_weights(&weights(&WHOLE, &[]), options)?;
            assert!(model.parameters().iter().map(|(_, param)| param.dtype()).eq(*dtypes));
            assert_eq!((model.steps.dtype(), firsts(&model)?), (DType::I64, vec![1.0, 2.0, 3.0]));
        }
        Ok(())
    });
}

#[test]
fn the_budget_counts_tied_tensors_once_and_unused_ones_never() {
    let file = weights(&[("0.weight", &[5, 5], DType::F16), ("unused", &[1000], DType::F64)], &[]);
    let options = LoadOptions::default().tie("1.weight", "0.weight").allow_unused(true);
    on_each(|device| {
        let pair =
            [Linear::new(5, 5, device)?.without_bias(), Linear::new(5, 5, device)?.without_bias()];
        let error =
            pair.load_weights(&file, &options.clone().budget(Budget::bytes(199))).unwrap_err();
        assert_eq!(error.shortfall().map(|shortfall| shortfall.needed), Some(200));
        pair.load_weights(&file, &options.clone().budget(Budget::bytes(200)))?;
        assert!(pair[0].weight.get()?.shares_storage(&pair[1].weight.get()?));
        assert_eq!(Tied::new(device)?.bytes_to_load(), 24 + 12 + 8 + 24);
        Ok(())
    });
}

#[test]
fn names_are_ignored_and_matrices_transposed_by_whole_parts() {
    on_each(|device| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let matrix = Tensor::from_array([[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]], device)?;
        let bias = matrix.clone().select(0, 0)?;
        let stored =
            [("0.weight", &matrix), ("0.bias", &bias), ("1.bias", &bias), ("10.mask", &bias)];
        save_safetensors(&file, stored, &[])?;
        let weights = Weights::from_bytes(fs::read(&file).unwrap())?;
        let model = (Linear::new(2, 3, device)?, Linear::new(3, 7, device)?);
        let options = LoadOptions::default().transpose("0").ignore("1");
        let error = model.load_weights(&weights, &options).unwrap_err();
        assert!(error.to_string().ends_with("unused: 10.mask"), "{error}");
        assert_eq!(model.load_weights(&weights, &options.ignore("mask"))?, Default::default());
        let weight = model.0.weight.get()?;
        assert_eq!(weight.to_vec::<f32>()?, [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
        assert!(weight.clone().contiguous()?.shares_storage(&weight));
        Ok(())
    });
}

#[test]
fn norms_can_stay_in_f32_beside_half_weights() {
    on_each(|device| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let model = (Linear::new(2, 2, device)?, BatchNorm::new(2, 1e-5, device)?);
        model.save_checkpoint(&file)?;
        let options = LoadOptions::default().dtype(DType::F16).norms_in_f32(true);
        model.load_weights(&Weights::from_bytes(fs::read(&file).unwrap())?, &options)?;
        let dtypes: Vec<_> = model.parameters().iter().map(|(_, it)| it.dtype()).collect();
        assert_eq!(dtypes, [DType::F16, DType::F16, DType::F32, DType::F32]);
        let x = Tensor::ones([3, 2], DType::F16, device)?;
        assert_eq!(model.1.forward_train(x.clone())?.dtype(), DType::F16);
        assert_eq!(
            (x.apply(&model)?.dtype(), model.1.running_var.dtype()),
            (DType::F16, DType::F32)
        );
        Ok(())
    });
}

#[test]
fn when_every_name_is_missing_the_error_gives_the_prefix_that_fits() {
    let model = [Linear::new(1, 1, &Device::default()).unwrap()];
    let table = [
        ("net.body.0", "", "prefix(\"net.body\")"),
        ("0", "net", "with no prefix"),
        ("", "", "rename(\"\", \"0\")"),
    ];
    for (path, prefix, expected) in table {
        let names = ["weight", "bias"].map(|name| format!("{path}.{name}"));
        let [weight, bias] = names.each_ref().map(|name| name.trim_start_matches('.'));
        let file = weights(&[(weight, &[1, 1], DType::F32), (bias, &[1], DType::F32)], &[]);
        let error = model.load_weights(&file, &LoadOptions::default().prefix(prefix)).unwrap_err();
        let message = error.to_string();
        assert!(message.contains("2 of the 2") && message.ends_with(expected), "{message}");
    }
}
