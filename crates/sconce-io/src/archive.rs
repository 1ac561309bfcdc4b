//! Zip archives: NumPy's `.npz`, and PyTorch's present format.

use std::sync::Arc;

use sconce_core::Result;

use crate::entry::Contents;
use crate::source::Source;
use crate::{npy, pytorch, zip_members};

pub(crate) fn read(source: &Arc<Source>) -> Result<Contents> {
    let members = zip_members::read(source)?;
    if let Some(folder) = members.keys().find_map(|name| name.strip_suffix("data.pkl")) {
        return pytorch::read_archive(source, &members, folder);
    }
    let mut contents = Contents::default();
    for (name, region) in &members {
        if let Some(name) = name.strip_suffix(".npy") {
            contents.add(source, name.to_owned(), npy::entry(region.clone())?)?;
        }
    }
    if contents.entries.is_empty() && !members.is_empty() {
        return Err(source.refused(
            "it is a zip archive, but not NumPy's or PyTorch's",
            "unpack it, and open the weights inside",
        ));
    }
    Ok(contents)
}
