//! How much memory a load may take.

use std::path::Path;

use sconce_core::backend::DeviceMemory;
use sconce_core::memory::Shortfall;
use sconce_core::{Backend, Device, Result};

use crate::host_memory;

/// How much memory a load may take. The default is what the device has free when it is asked.
///
/// On Linux, the host has the least of its available memory, the headroom of the process's cgroups,
/// and what is left under its address-space limit. A GPU has what its engine reports. Where there
/// is no figure, there is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Budget {
    bytes: Option<u64>,
    headroom: u64,
}

impl Budget {
    /// A budget of `bytes`, whatever the device has. `u64::MAX` turns the check off.
    pub fn bytes(bytes: u64) -> Self {
        Self { bytes: Some(bytes), headroom: 0 }
    }

    /// Keeps `bytes` of the budget free, for what the program does after the load.
    #[must_use]
    pub fn headroom(self, bytes: u64) -> Self {
        Self { headroom: bytes, ..self }
    }

    /// Checks that `model` can have `needed` bytes on `device`. Exactly enough fits.
    ///
    /// The error is `OutOfMemory`, and has a [`shortfall`](sconce_core::Error::shortfall).
    pub fn check<B: Backend>(&self, model: &str, device: &Device<B>, needed: u64) -> Result<()> {
        let figure = match (self.bytes, B::memory(device.inner())) {
            (Some(bytes), _) => Some((bytes, "the budget that was given".to_owned())),
            (None, DeviceMemory::Host) => host_memory::available(Path::new("/")),
            (None, DeviceMemory::Free(bytes)) => {
                Some((bytes, "the device's free memory".to_owned()))
            }
            (None, _) => None,
        };
        let Some((bytes, mut source)) = figure else { return Ok(()) };
        let available = bytes.saturating_sub(self.headroom);
        if needed <= available {
            return Ok(());
        }
        if self.headroom > 0 {
            source = format!("{source}, less {} bytes of headroom", self.headroom);
        }
        Err(Shortfall::new(model, device.to_string(), needed, available, source).into())
    }
}
