//! The format of a checkpoint: safetensors, with a version in its metadata.
//!
//! Version 1 has each saved slot once, under the first of its dotted names.
//!
//! Version 2 may also have quantised weights. Each is the `U8` tensor of its blocks, and the metadata has
//! its format under `sconce.quantized.NAME`. A file with none is written as version 1.

use std::path::Path;

use sconce_core::{Backend, Error, ErrorKind, Result, Tensor};
use sconce_io::{QUANTIZED_KEY_PREFIX, Weights, save_safetensors};

use crate::member::Member;
use crate::slot::Value;

pub(crate) const VERSION_KEY: &str = "sconce.format_version";
pub(crate) const VERSIONS: [&str; 2] = ["1", "2"];

/// Writes `members`, with any further tensors and metadata.
pub(crate) fn save<B: Backend>(
    members: &[Member<B>],
    more: Vec<(String, Tensor<B>)>,
    metadata: &[(&str, &str)],
    path: &Path,
) -> Result<()> {
    let (mut tensors, mut formats) = (Vec::new(), Vec::new());
    for member in members {
        let name = member.names[0].clone();
        tensors.push(match member.slot().value()? {
            Value::Plain(tensor) => (name, tensor),
            Value::Quantized(weight) => {
                formats
                    .push((format!("{QUANTIZED_KEY_PREFIX}{name}"), weight.format().to_string()));
                (name, weight.blocks().clone())
            }
        });
    }
    tensors.extend(more);
    let version = VERSIONS[usize::from(!formats.is_empty())];
    // `transformers` wants to be told whose conventions the tensors follow.
    let mut metadata = [&[(VERSION_KEY, version), ("format", "pt")], metadata].concat();
    metadata.extend(formats.iter().map(|(key, format)| (key.as_str(), format.as_str())));
    save_safetensors(path, tensors.iter().map(|(name, tensor)| (name, tensor)), &metadata)
}

/// Weights from elsewhere have no version, and pass.
pub(crate) fn check_version(weights: &Weights, key: &str, known: &[&str]) -> Result<()> {
    match weights.metadata(key).filter(|version| !known.contains(version)) {
        None => Ok(()),
        Some(other) => {
            let message = format!(
                "{} is a checkpoint of version {other}, and this Sconce reads version {}: update Sconce",
                weights.origin(),
                known.join(" or ")
            );
            Err(Error::new(ErrorKind::Unsupported, message))
        }
    }
}
