//! Records that hold all that the suite knows of an op: how to draw its arguments, its right
//! results, and how to call it. A new op gets one of these.

mod attention;
mod axes;
mod batch_norm;
mod blend;
mod conv;
mod count;
mod detection;
mod distance;
mod fourier;
mod index_by;
mod linalg;
mod norm;
mod pool;
mod products;
mod random;
mod rearrange;
mod resample;
mod scan;
mod sort;

use std::collections::BTreeMap;

use sconce_core::{Backend, Device, Tensor};

use super::{Arguments, Record, Reference};
use crate::case::{Args, Fault};
use crate::example::Plain;
use crate::value::Value;

/// The arguments of a reference.
type Values<'a> = Args<'a, Value>;

type Results<T = Value> = Result<Vec<T>, Fault>;

type Method<B> = fn(&mut Args<'_, Tensor<B>>) -> Results<Tensor<B>>;
type Constructor<B> = fn(&mut Args<'_, Tensor<B>>, &Device<B>) -> Result<Tensor<B>, Fault>;
type Update<B> = fn(&mut Tensor<B>, &mut Args<'_, Tensor<B>>) -> Result<(), Fault>;

/// Runs an op through Sconce's public API.
pub(crate) enum Call<B: Backend> {
    Method(Method<B>),
    Constructor(Constructor<B>),
    Update(Update<B>),
}

impl<B: Backend> Call<B> {
    /// Pushes the results. An update pushes its receiver even when it fails.
    pub(crate) fn run(
        &self,
        args: &mut Args<'_, Tensor<B>>,
        device: &Device<B>,
        results: &mut Vec<Tensor<B>>,
    ) -> Result<(), Fault> {
        match self {
            Self::Method(call) => *results = call(args)?,
            Self::Constructor(call) => results.push(call(args, device)?),
            Self::Update(call) => {
                results.push(args.tensor()?);
                call(&mut results[0], args)?;
            }
        }
        Ok(())
    }
}

type Entry<B> = (Record, Call<B>);

fn entries<B: Backend>() -> impl Iterator<Item = Entry<B>> {
    [
        attention::entries(),
        axes::entries(),
        batch_norm::entries(),
        blend::entries(),
        conv::entries(),
        count::entries(),
        detection::entries(),
        distance::entries(),
        fourier::entries(),
        index_by::entries(),
        norm::entries(),
        pool::entries(),
        products::entries(),
        random::entries(),
        rearrange::entries(),
        resample::entries(),
        scan::entries(),
        sort::entries(),
    ]
    .into_iter()
    .flatten()
}

pub(super) fn records() -> Vec<Record> {
    entries::<Plain>().map(|(record, _)| record).collect()
}

pub(crate) fn calls<B: Backend>() -> BTreeMap<&'static str, Call<B>> {
    let unrecorded = linalg::methods().map(|(name, method)| (name, Call::Method(method)));
    entries().map(|(record, call)| (record.name, call)).chain(unrecorded).collect()
}

impl Record {
    /// The record of the op `name`, with these settings.
    fn op<B: Backend>(
        &self,
        name: &'static str,
        args: Arguments,
        reference: Reference,
        call: Method<B>,
    ) -> Entry<B> {
        (self.named(name, args, reference), Call::Method(call))
    }

    /// As [`op`](Self::op), for one that takes a device.
    fn constructor<B: Backend>(
        &self,
        name: &'static str,
        args: Arguments,
        reference: Reference,
        call: Constructor<B>,
    ) -> Entry<B> {
        (self.named(name, args, reference), Call::Constructor(call))
    }

    /// As [`op`](Self::op), for one that takes `&mut self`.
    fn update<B: Backend>(
        &self,
        name: &'static str,
        args: Arguments,
        reference: Reference,
        call: Update<B>,
    ) -> Entry<B> {
        (self.named(name, args, reference), Call::Update(call))
    }

    fn named(&self, name: &'static str, args: Arguments, reference: Reference) -> Self {
        Self { name, args, reference: Some(reference), ..self.clone() }
    }
}
