//! Naming candle's devices, and opening them.

use std::fmt;
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};

use candle_core::{Device, DeviceLocation};
use sconce_core::{Error, ErrorKind, Result};

/// A device of [`Candle`](crate::Candle).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CandleDevice(pub(crate) Option<Gpu>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gpu {
    Cuda(u32),
    Metal(u32),
    /// The code for GPUs, over candle's kernels for the CPU, so that the suite can run it anywhere.
    #[cfg(test)]
    Emulated,
}

impl CandleDevice {
    /// candle's handle to this device. Tensors that are made on it convert with no trip to the host.
    pub fn native(&self) -> Result<Device> {
        self.0.map_or(Ok(Device::Cpu), |gpu| gpu.handle(None))
    }

    /// The device of candle's `handle`, which becomes ours for it if there is none yet.
    pub(crate) fn of(handle: &Device) -> Result<Self> {
        let gpu = match handle.location() {
            DeviceLocation::Cpu => return Ok(Self(None)),
            DeviceLocation::Cuda { gpu_id } => Gpu::Cuda(gpu_id as u32),
            // This id is the system's, and not the device's place in the list.
            DeviceLocation::Metal { gpu_id } => {
                let place = metal_ids().iter().position(|&id| id == gpu_id);
                let message =
                    "this Metal device is not listed: enable the cargo feature `candle-metal`";
                let unlisted = || Error::new(ErrorKind::Device, message);
                Gpu::Metal(place.ok_or_else(unlisted)? as u32)
            }
        };
        gpu.handle(Some(handle)).map(|_| Self(Some(gpu)))
    }
}

impl Gpu {
    /// Each handle has a queue of its own, so there is one for each GPU.
    pub(crate) fn handle(self, offered: Option<&Device>) -> Result<Device> {
        static OPEN: Mutex<Vec<(Gpu, Device)>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, handle)) = open.iter().find(|(gpu, _)| *gpu == self) {
            return Ok(handle.clone());
        }
        let handle = offered.cloned().map_or_else(|| self.open(), Ok).map_err(|why| {
            Error::new(
                ErrorKind::Device,
                format_args!("{} is not available: {why}", CandleDevice(Some(self))),
            )
        })?;
        open.push((self, handle.clone()));
        Ok(handle)
    }

    fn open(self) -> Result<Device, String> {
        let opened = match self {
            Self::Cuda(_) if !candle_core::utils::cuda_is_available() => {
                return Err("enable the cargo feature `candle-cuda`".to_owned());
            }
            Self::Metal(_) if !cfg!(feature = "metal") => {
                return Err("enable the cargo feature `candle-metal`, on a Mac".to_owned());
            }
            // candle would panic on a missing Metal device, and does on a missing CUDA driver.
            Self::Metal(index) if index as usize >= metal_ids().len() => {
                return Err(format!("Metal sees {} devices", metal_ids().len()));
            }
            Self::Metal(index) => {
                Ok(Device::new_metal(index as usize).map_err(|it| it.to_string()))
            }
            Self::Cuda(index) => std::panic::catch_unwind(|| {
                // `new_cuda` has a stream for each thread, so one could read what another has yet to write.
                Device::new_cuda_with_stream(index as usize).map_err(|it| it.to_string())
            }),
            #[cfg(test)]
            Self::Emulated => return Ok(Device::Cpu),
        };
        opened.unwrap_or_else(|_| Err("candle found no such device".to_owned()))
    }
}

/// The system's id of each Metal device, in candle's order.
#[cfg(feature = "metal")]
fn metal_ids() -> Vec<usize> {
    candle_metal_kernels::metal::Device::all().iter().map(|it| it.registry_id() as usize).collect()
}

#[cfg(not(feature = "metal"))]
fn metal_ids() -> Vec<usize> {
    Vec::new()
}

impl fmt::Display for CandleDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            None => f.write_str("candle"),
            Some(Gpu::Cuda(index)) => write!(f, "candle:cuda:{index}"),
            Some(Gpu::Metal(index)) => write!(f, "candle:metal:{index}"),
            #[cfg(test)]
            Some(Gpu::Emulated) => f.write_str("candle:emulated"),
        }
    }
}

impl FromStr for CandleDevice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let gpu = match *text.split(':').collect::<Vec<_>>() {
            ["candle"] => return Ok(Self(None)),
            ["candle", "cuda", index] => index.parse().ok().map(Gpu::Cuda),
            ["candle", "metal", index] => index.parse().ok().map(Gpu::Metal),
            #[cfg(test)]
            ["candle", "emulated"] => Some(Gpu::Emulated),
            _ => None,
        };
        let expected = r#""candle", "candle:cuda:N" or "candle:metal:N""#;
        let unknown = || {
            Error::new(
                ErrorKind::Device,
                format_args!("unknown device {text:?}: expected {expected}"),
            )
        };
        gpu.ok_or_else(unknown)?.handle(None).map(|_| Self(gpu))
    }
}
