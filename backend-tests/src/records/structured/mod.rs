//! Records that hold all that the suite knows of an op: how to draw its arguments, its right
//! results, and how to call it. A new op gets one of these.

mod batch_norm;
mod pool;
mod scan;
mod sort;

use std::collections::BTreeMap;

use sconce_core::{Backend, Tensor};

use super::{Arguments, Record, Reference};
use crate::case::{Args, Fault};
use crate::example::Plain;

/// Runs an op through Sconce's public API.
pub(crate) type Call<B> = fn(&mut Args<'_, Tensor<B>>) -> Result<Vec<Tensor<B>>, Fault>;

type Entry<B> = (Record, Call<B>);

fn entries<B: Backend>() -> impl Iterator<Item = Entry<B>> {
    [batch_norm::entries(), pool::entries(), scan::entries(), sort::entries()].into_iter().flatten()
}

pub(super) fn records() -> Vec<Record> {
    entries::<Plain>().map(|(record, _)| record).collect()
}

pub(crate) fn calls<B: Backend>() -> BTreeMap<&'static str, Call<B>> {
    entries().map(|(record, call)| (record.name, call)).collect()
}

impl Record {
    /// The record of the op `name`, with these settings.
    fn op<B: Backend>(
        &self,
        name: &'static str,
        args: Arguments,
        reference: Reference,
        call: Call<B>,
    ) -> Entry<B> {
        (Self { name, args, reference: Some(reference), ..self.clone() }, call)
    }
}
