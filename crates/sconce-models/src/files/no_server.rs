//! WebAssembly has no sockets, so there every request fails.

use std::io::Empty;

use super::hub::{Fault, Listing};

pub(super) struct Server;

impl Server {
    pub(super) fn new() -> Self {
        Self
    }

    pub(super) fn list(&self, _: [&str; 3]) -> Result<Listing, Fault> {
        Err(refusal())
    }

    pub(super) fn open(&self, _: [&str; 3]) -> Result<Empty, Fault> {
        Err(refusal())
    }
}

fn refusal() -> Fault {
    Fault::Other(
        "WebAssembly cannot download: fetch the files, and call ModelFiles::from_memory".to_owned(),
    )
}
