//! `batch_norm`.

use sconce_core::Backend;
use serde_json::{Value as Json, json};

use super::Entry;
use crate::case::{Args, Fault};
use crate::compare::Accuracy::Composite;
use crate::generate::Draw;
use crate::generate::Values::{Positive, Tame};
use crate::records::neural::eps;
use crate::records::{FLOATS, Family, Record};
use crate::value::Value;

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let layer = Record::of(Family::Neural).on(FLOATS).with(Tame, Composite).ranks(2..=6);
    vec![layer.optional(&[3, 4]).op("batch_norm", draw, reference, |args| {
        let (x, mean, var, weight) =
            (args.tensor()?, args.tensor()?, args.tensor()?, args.optional()?);
        Ok(vec![x.batch_norm(
            mean,
            var,
            weight.as_ref(),
            args.optional()?.as_ref(),
            args.real()?,
        )?])
    })]
}

fn draw(d: &mut Draw<'_>) -> Json {
    let shape = [d.shape[1]];
    let (mean, var) = (d.tensor(&shape), d.tensor_of(d.dtype, &shape, Positive));
    json!([d.x(), mean, var, d.bias(shape[0]), d.bias(shape[0]), eps(d)])
}

fn reference(args: &mut Args<'_, Value>) -> Result<Vec<Value>, Fault> {
    let (x, mean, var, weight) = (args.tensor()?, args.tensor()?, args.tensor()?, args.optional()?);
    let (bias, eps) = (args.optional()?, args.real()?);
    Ok(vec![Value::from_fn(x.dtype, &x.shape, |index| {
        let channel = &index[1..2];
        let normal = (x.real(index) - mean.real(channel)) / (var.real(channel) + eps).sqrt();
        (normal * weight.as_ref().map_or(1.0, |weight| weight.real(channel))
            + bias.as_ref().map_or(0.0, |bias| bias.real(channel)))
        .into()
    })])
}
