//! The format of a checkpoint: safetensors, with a version in its metadata.
//!
//! Version 1 has each saved cell once, under the first of its dotted names.

use std::path::Path;

use sconce_core::{Backend, Error, ErrorKind, Result, Tensor};
use sconce_io::{Weights, save_safetensors};

use crate::member::Member;

pub(crate) const VERSION_KEY: &str = "sconce.format_version";
pub(crate) const VERSION: &str = "1";

/// Writes `members`, with any further tensors and metadata.
pub(crate) fn save<B: Backend>(
    members: &[Member<B>],
    more: Vec<(String, Tensor<B>)>,
    metadata: &[(&str, &str)],
    path: &Path,
) -> Result<()> {
    let own = members.iter().map(|member| Ok((member.names[0].clone(), member.cell().get()?)));
    let tensors = own.chain(more.into_iter().map(Ok)).collect::<Result<Vec<_>>>()?;
    // `transformers` wants to be told whose conventions the tensors follow.
    let metadata = [&[(VERSION_KEY, VERSION), ("format", "pt")], metadata].concat();
    save_safetensors(path, tensors.iter().map(|(name, tensor)| (name, tensor)), &metadata)
}

/// Weights from elsewhere have no version, and pass.
pub(crate) fn check_version(weights: &Weights, key: &str, known: &str) -> Result<()> {
    match weights.metadata(key).filter(|&version| version != known) {
        None => Ok(()),
        Some(other) => {
            let message = format!(
                "{} is a checkpoint of version {other}, and this Sconce reads version {known}: update Sconce",
                weights.origin()
            );
            Err(Error::new(ErrorKind::Unsupported, message))
        }
    }
}
