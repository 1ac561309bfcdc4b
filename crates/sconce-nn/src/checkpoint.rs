//! The format of a checkpoint: safetensors, with a version in its metadata.
//!
//! Version 1 has each saved cell once, under the first of its dotted names.

use std::path::Path;

use sconce_core::{Backend, Error, ErrorKind, Result};
use sconce_io::{Weights, save_safetensors};

use crate::module::Member;

const VERSION_KEY: &str = "sconce.format_version";
const VERSION: &str = "1";

pub(crate) fn save<B: Backend>(members: &[Member<B>], path: &Path) -> Result<()> {
    let tensors = members.iter().map(|member| member.cell().get()).collect::<Result<Vec<_>>>()?;
    let names = members.iter().map(|member| &member.names[0]);
    // `transformers` wants to be told whose conventions the tensors follow.
    save_safetensors(path, names.zip(&tensors), &[(VERSION_KEY, VERSION), ("format", "pt")])
}

/// Weights from elsewhere have no version, and pass.
pub(crate) fn check_version(weights: &Weights) -> Result<()> {
    match weights.metadata(VERSION_KEY) {
        None | Some(VERSION) => Ok(()),
        Some(other) => {
            let message = format!(
                "{} is a checkpoint of version {other}, and this Sconce reads version {VERSION}: update Sconce",
                weights.origin()
            );
            Err(Error::new(ErrorKind::Unsupported, message))
        }
    }
}
