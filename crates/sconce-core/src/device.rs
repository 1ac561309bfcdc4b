//! Where a tensor lives.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use crate::{Backend, Error, Result};

/// A place for tensors of the backend `B`. The default is the CPU.
///
/// ```
/// use sconce::{Device, NdArray};
///
/// let device: Device<NdArray> = "ndarray".parse()?;
/// assert_eq!(device, Device::default());
/// assert!("ndarray:cuda:0".parse::<Device<NdArray>>().is_err());
/// # sconce::Result::<()>::Ok(())
/// ```
pub struct Device<B: Backend>(B::Device);

impl<B: Backend> Device<B> {
    /// Wraps the backend's own description of a device.
    pub fn new(device: B::Device) -> Self {
        Self(device)
    }

    /// The backend's own description of this device.
    pub fn inner(&self) -> &B::Device {
        &self.0
    }

    /// Waits for the ops that a GPU has been given, as a timing needs. Reading a tensor waits by
    /// itself, and on the CPU there is nothing to wait for.
    pub fn synchronize(&self) -> Result<()> {
        B::synchronize(&self.0).map_err(|error| error.in_op("synchronize"))
    }
}

impl<B: Backend> Default for Device<B> {
    fn default() -> Self {
        Self(B::Device::default())
    }
}

impl<B: Backend> Clone for Device<B> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<B: Backend> PartialEq for Device<B> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<B: Backend> Eq for Device<B> {}

/// A backend's device need not be `Hash`, so its name stands for it.
impl<B: Backend> Hash for Device<B> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_string().hash(state);
    }
}

impl<B: Backend> fmt::Display for Device<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.to_string())
    }
}

impl<B: Backend> fmt::Debug for Device<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({})", self.0)
    }
}

impl<B: Backend> FromStr for Device<B> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse().map(Self)
    }
}
