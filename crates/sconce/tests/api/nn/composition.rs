//! Writing a model: parameters as operands, copies, casts and padding.

use std::sync::Arc;

use sconce::nn::{
    BatchNorm, Buffer, Dropout, Embedding, Linear, Module, Param, Sequential, SharedGenerator,
};
use sconce::prelude::*;
use sconce::{ErrorKind, Generator};

use super::modules::Tied;
use crate::on_each;

#[test]
fn a_borrowed_parameter_or_buffer_is_an_operand() {
    on_each(|device| {
        let x = Tensor::from_array([1.0f32, 2.0], device)?;
        let weight = Param::new(Tensor::from_array([[3.0f32, 4.0]], device)?, "weight");
        let scale = Buffer::new(Tensor::scalar(2.0f32, device)?, "scale");
        weight.requires_grad(true)?;
        let y = (x.linear(&weight, None) * &scale + (1.0 - &scale)? + (&scale / 4.0)?)?;
        assert_eq!(y.to_vec::<f32>()?, [21.5]);
        let gradient = y.sum(..)?.gradients(&[&weight.get()?], Default::default())?.remove(0);
        assert_eq!(gradient.to_vec::<f32>()?, [2.0, 4.0]);
        Ok(())
    });
}

#[test]
fn a_deep_copy_keeps_its_ties_and_shares_nothing() {
    on_each(|device| {
        let model = Tied::new(device)?;
        model.initialize(&mut Generator::seed(0))?;
        model.requires_grad(true)?;
        let (before, copy) = (model.head.weight.get()?, model.deep_copy()?);
        assert_eq!(copy.parameters().len(), model.parameters().len());
        assert!(copy.head.weight.get()?.allclose(&before, 0.0, 0.0)?);
        assert!(copy.head.weight.get()?.is_tracked());
        copy.head.weight.update(|weight| weight.add_assign(1))?;
        copy.steps.update(|steps| steps.add_assign(1))?;
        assert!(model.head.weight.get()?.allclose(&before, 0.0, 0.0)?);
        assert!(copy.parameters()[0].1.get()?.allclose(before + 1, 0.0, 0.0)?);
        assert_eq!(model.steps.get()?.item::<i64>()? + 1, copy.steps.get()?.item::<i64>()?);
        assert_eq!(model.clone().steps.id(), model.steps.id());

        let chain = Sequential::new().with(Dropout::new(1.0)?);
        let (trained, x) = (chain.deep_copy()?, Tensor::scalar(1.0f32, device)?);
        trained.train(&SharedGenerator::seed(0));
        assert_eq!(x.clone().apply(&chain)?.item::<f32>()?, 1.0);
        assert_eq!(x.apply(&trained)?.item::<f32>()?, 0.0);

        let error = Arc::new(Linear::new(1, 1, device)?).deep_copy().unwrap_err();
        assert!(error.to_string().contains("\"weight\" is behind"), "{error}");
        Ok(())
    });
}

#[test]
fn a_cast_changes_only_floats_and_a_new_layer_stays_small() {
    on_each(|device| {
        let model = (Linear::new(64, 64, device)?, BatchNorm::new(64, 1e-5, device)?);
        model.requires_grad(true)?;
        model.to_dtype(DType::BF16)?;
        let weight = model.0.weight.get()?;
        assert_eq!((weight.dtype(), weight.storage_bytes()), (DType::BF16, 2));
        assert!(weight.is_tracked());
        assert_eq!(model.1.running_var.get()?.cast(DType::F32)?.to_vec::<f32>()?, [1.0; 64]);
        assert_eq!(model.1.num_batches_tracked.dtype(), DType::I64);
        assert_eq!(model.to_dtype(DType::I32).unwrap_err().kind(), ErrorKind::DType);
        Ok(())
    });
}

#[test]
fn a_padding_row_starts_as_zeros_and_gets_no_gradient() {
    on_each(|device| {
        let table = Embedding::new(3, 1, device)?.padding_index(1)?;
        table.initialize(&mut Generator::seed(0))?;
        table.requires_grad(true)?;
        let weight = table.weight.get()?;
        assert_eq!(weight.clone().eq(0)?.to_vec::<bool>()?, [false, true, false]);
        let total = Tensor::from_array([[1i64, 2], [2, 1]], device)?.apply(&table)?.sum(..)?;
        let gradient = total.gradients(&[&weight], Default::default())?.remove(0);
        assert_eq!(gradient.to_vec::<f32>()?, [0.0, 0.0, 2.0]);
        assert_eq!(table.padding_index(3).unwrap_err().kind(), ErrorKind::Index);
        Ok(())
    });
}
