//! A model in several GGUF files, such as `name-00001-of-00003.gguf`. The first has the metadata.

use std::path::Path;

use sconce_core::{Error, ErrorKind, Result};

use crate::entry::Contents;
use crate::sniff::{self, Kind};
use crate::source::Source;

const MOST_PARTS: u64 = 99_999;

/// Which part `contents` are, from 0, and of how many, if there are several.
pub(crate) fn place(contents: &Contents) -> Result<Option<[u64; 2]>> {
    let Some(keys) = &contents.gguf else { return Ok(None) };
    let number = keys.count("split.no")?.unwrap_or(0);
    Ok(keys.count("split.count")?.filter(|&count| count > 1).map(|count| [number, count]))
}

/// The file names of all the parts that the one at `path` belongs to.
pub(crate) fn names(source: &Source, path: &Path, contents: &Contents) -> Result<Vec<String>> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let Some([number, count]) = place(contents)? else { return Ok(vec![name.into_owned()]) };
    if number >= count || count > MOST_PARTS {
        return Err(source.damaged(format_args!("it claims to be the part {number} of {count}")));
    }
    let mark = |number: u64| format!("-{:05}-of-{count:05}", number + 1);
    let Some((before, after)) = name.rsplit_once(&mark(number)) else {
        let cause =
            format_args!("it is one of {count} parts, and its name lacks {:?}", mark(number));
        return Err(source.refused(cause, "give the parts their first names again"));
    };
    Ok((0..count).map(|number| format!("{before}{}{after}", mark(number))).collect())
}

/// The contents of all the parts, given those of the one at `path`.
pub(crate) fn join(source: &Source, path: &Path, own: Contents) -> Result<Contents> {
    let Some([_, count]) = place(&own)? else { return Ok(own) };
    let mut all = Contents::default();
    for (number, name) in (0..).zip(names(source, path, &own)?) {
        let path = path.with_file_name(name);
        if !path.exists() {
            let message = format!("the part {} is missing; download it", path.display());
            return Err(Error::new(ErrorKind::Io, message));
        }
        let source = Source::open(&path)?;
        let mut part = match sniff::read(&source)? {
            Kind::Tensors(part) if place(&part)? == Some([number, count]) => part,
            _ => {
                return Err(
                    source.damaged(format_args!("it is not part {} of {count}", number + 1))
                );
            }
        };
        part.entries.into_iter().try_for_each(|(name, entry)| all.add(&source, name, entry))?;
        all.quantized.append(&mut part.quantized);
        all.gguf = all.gguf.or(part.gguf);
    }
    let due =
        all.gguf.as_ref().map(|keys| keys.count("split.tensors.count")).transpose()?.flatten();
    match (all.entries.len() as u64, due) {
        (found, Some(due)) if found != due => {
            Err(source
                .damaged(format_args!("its parts have {found} tensors, and should have {due}")))
        }
        _ => Ok(all),
    }
}
