//! A load that was refused for want of memory.

use std::fmt;

/// Why a load was refused before it began. See [`Error::shortfall`](crate::Error::shortfall).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shortfall {
    /// What was to be loaded.
    pub model: String,
    /// Where it was to go.
    pub device: String,
    /// The bytes that the load needs.
    pub needed: u64,
    /// The bytes that it may have.
    pub available: u64,
    /// Where `available` came from, such as a cgroup.
    pub source: String,
}

impl Shortfall {
    /// Takes the fields, in their order.
    pub fn new(
        model: impl Into<String>,
        device: impl Into<String>,
        needed: u64,
        available: u64,
        source: impl Into<String>,
    ) -> Self {
        Self {
            model: model.into(),
            device: device.into(),
            needed,
            available,
            source: source.into(),
        }
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { model, device, needed, available, source } = self;
        let size = |bytes: &u64| format!("{:.1} MB ({bytes} bytes)", *bytes as f64 / 1e6);
        let (needed, available) = (size(needed), size(available));
        write!(f, "not enough memory to load {model} on {device}: it needs {needed}, ")?;
        write!(f, "and {available} are available, by {source}")
    }
}
