//! Naming LibTorch's devices, and finding out whether they are there.

use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;

use libloading::Library;
use sconce_core::backend::unsupported;
use sconce_core::{Error, ErrorKind, Result};

/// A device of [`LibTorch`](crate::LibTorch).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LibTorchDevice(tch::Device);

/// In this crate's unit tests, a GPU whose buffers are really the CPU's. The adapter cannot read them, and takes
/// every branch that it would for a GPU. It borrows the name of a device that Sconce does not support.
pub(crate) const EMULATED: tch::Device = tch::Device::Vulkan;

/// The device whose memory and kernels LibTorch uses for `device`.
pub(crate) fn actual(device: tch::Device) -> tch::Device {
    if cfg!(test) && device == EMULATED { tch::Device::Cpu } else { device }
}

impl LibTorchDevice {
    /// tch's name for this device.
    pub fn native(&self) -> tch::Device {
        self.0
    }

    pub(crate) fn of(device: tch::Device) -> Result<Self> {
        match device {
            tch::Device::Cpu | tch::Device::Cuda(_) | tch::Device::Mps => Ok(Self(device)),
            other => Err(unsupported(other)),
        }
    }
}

impl Default for LibTorchDevice {
    fn default() -> Self {
        Self(tch::Device::Cpu)
    }
}

impl fmt::Display for LibTorchDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            tch::Device::Cuda(index) => write!(f, "tch:cuda:{index}"),
            tch::Device::Mps => f.write_str("tch:mps"),
            EMULATED => f.write_str("tch:emulated"),
            _ => f.write_str("tch"),
        }
    }
}

impl FromStr for LibTorchDevice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let cuda_index = text.strip_prefix("tch:cuda:").and_then(|index| index.parse().ok());
        let device = match (text, cuda_index) {
            ("tch", _) => Ok(tch::Device::Cpu),
            ("tch:emulated", _) if cfg!(test) => Ok(EMULATED),
            ("tch:mps", _) if tch::utils::has_mps() => Ok(tch::Device::Mps),
            ("tch:mps", _) => {
                Err("tch:mps is not available: it needs LibTorch on an Apple GPU".to_owned())
            }
            (_, Some(index)) => {
                cuda(index).map_err(|why| format!("{text} is not available: {why}"))
            }
            _ => Err(format!(
                "unknown device {text:?}: expected \"tch\", \"tch:cuda:N\" or \"tch:mps\""
            )),
        };
        device.map(Self).map_err(|message| Error::new(ErrorKind::Device, message))
    }
}

/// Loads the CUDA kernels of a LibTorch that has them. The linker drops their library, because no
/// symbol names it.
///
/// LibTorch decides for good whether it has CUDA when it first wonders, as a convolution on the CPU
/// makes it do.
pub(crate) fn load_cuda() -> &'static Result<Library, libloading::Error> {
    static KERNELS: OnceLock<Result<Library, libloading::Error>> = OnceLock::new();
    // SAFETY: its initialisers only register kernels with the LibTorch that is already loaded, as
    // they would have at start-up. It is never unloaded.
    KERNELS.get_or_init(|| unsafe { Library::new(libloading::library_filename("torch_cuda")) })
}

fn cuda(index: usize) -> Result<tch::Device, String> {
    if let Err(cause) = load_cuda() {
        return Err(format!(
            "set LIBTORCH to a full CUDA build of LibTorch, and build again ({cause})"
        ));
    }
    match tch::Cuda::device_count() {
        count if (index as u128) < count as u128 => Ok(tch::Device::Cuda(index)),
        0 => Err("LibTorch sees no CUDA device: check the driver, and parse the device before any direct use of tch".to_owned()),
        count => Err(format!("LibTorch sees {count} CUDA devices")),
    }
}
