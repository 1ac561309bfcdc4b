//! Telling what a file is by its content, whatever it is called.

use std::sync::Arc;

use sconce_core::Result;

use crate::entry::{Contents, Region};
use crate::source::Source;
use crate::{archive, gguf, npy, pytorch, safetensors_file};

pub(crate) enum Kind {
    Tensors(Contents),
    /// JSON, which should be the index of some shards.
    Json,
}

pub(crate) fn read(source: &Arc<Source>) -> Result<Kind> {
    let head = source.read(0, 512)?;
    let text = String::from_utf8_lossy(&head);
    let text = text.trim_start_matches('\u{feff}').trim_start();
    // A safetensors file starts with a length, whose low bytes can look like anything.
    let is_safetensors =
        head.get(5..8) == Some(&[0; 3]) && head[8..].trim_ascii_start().starts_with(b"{");
    let contents = match head[..] {
        _ if head.starts_with(gguf::MAGIC) && !is_safetensors => gguf::read(source),
        _ if is_safetensors => safetensors_file::read(source),
        _ if head.starts_with(npy::MAGIC) => {
            let mut contents = Contents::default();
            contents.add(source, String::new(), npy::entry(Region::whole(source))?)?;
            Ok(contents)
        }
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => archive::read(source),
        [pytorch::PICKLE_START, 2..=5, ..] if head.len() > 9 => pytorch::read_legacy(source),
        _ if head.starts_with(pytorch::PROTOCOL_1_START) => pytorch::read_legacy(source),
        _ if text.starts_with('{') => return Ok(Kind::Json),
        _ if text.starts_with("version https://git-lfs") => Err(source.refused(
            "it is a Git LFS pointer, not the weights",
            "run `git lfs pull`, or download the file itself",
        )),
        _ if text.starts_with('<') && !head.contains(&0) => Err(source.refused(
            "it is a web page, not weights",
            "download the file itself, through its direct link",
        )),
        _ if head.get(257..262) == Some(b"ustar") => Err(source.refused(
            "it is a tar archive, as PyTorch wrote before 2017",
            "load it in PyTorch and save it again, or unpack it",
        )),
        _ if head.len() < 10 => {
            Err(source.damaged(format_args!("it is cut short: it has {} bytes", head.len())))
        }
        _ => Err(source.refused(
            "it is not a safetensors, GGUF, NumPy or PyTorch file",
            "check that it is the right one, or convert it",
        )),
    };
    contents.map(Kind::Tensors)
}
