//! The enabled backends' devices and buffers, each under one type.

use std::fmt;
use std::str::FromStr;

use crate::{Backend, Error, ErrorKind, Result};

/// A backend that [`AnyBackend`](super::AnyBackend) can stand for.
pub(super) trait Engine: Backend {
    fn wrap(storage: Self::Storage) -> AnyStorage;
    fn inner(storage: &AnyStorage) -> Result<&Self::Storage>;
    fn inner_mut(storage: &mut AnyStorage) -> Result<&mut Self::Storage>;
}

macro_rules! engines {
    ($(#[$cfg:meta] $name:literal => $Engine:ident,)+) => {
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum AnyDevice {
            $(#[$cfg] $Engine(<crate::$Engine as Backend>::Device),)+
        }

        #[non_exhaustive]
        pub enum AnyStorage {
            $(#[$cfg] $Engine(<crate::$Engine as Backend>::Storage),)+
        }

        impl FromStr for AnyDevice {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                let engine = text.split(':').next().unwrap_or_default();
                let message = match engine {
                    $(#[$cfg] $name => return text.parse().map(Self::$Engine),)+
                    _ if FEATURES.contains(&engine) => {
                        format!("the device {text} needs the cargo feature `{engine}`, which is not enabled")
                    }
                    _ => format!("unknown device {text:?}: a device starts with one of {FEATURES:?}"),
                };
                Err(Error::new(ErrorKind::Device, message))
            }
        }

        $(#[$cfg]
        #[allow(unreachable_patterns)]
        impl Engine for crate::$Engine {
            fn wrap(storage: Self::Storage) -> AnyStorage {
                AnyStorage::$Engine(storage)
            }

            fn inner(storage: &AnyStorage) -> Result<&Self::Storage> {
                match storage {
                    AnyStorage::$Engine(inner) => Ok(inner),
                    _ => Err(Error::new(ErrorKind::Device, concat!("an operand is not on ", $name))),
                }
            }

            fn inner_mut(storage: &mut AnyStorage) -> Result<&mut Self::Storage> {
                match storage {
                    AnyStorage::$Engine(inner) => Ok(inner),
                    _ => Err(Error::new(ErrorKind::Device, concat!("an operand is not on ", $name))),
                }
            }
        })+
    };
}

const FEATURES: [&str; 3] = ["ndarray", "candle", "tch"];

engines! {
    #[cfg(feature = "ndarray")] "ndarray" => NdArray,
    #[cfg(feature = "candle")] "candle" => Candle,
    #[cfg(feature = "tch")] "tch" => LibTorch,
    #[cfg(test)] "spy" => Spy,
}

/// Matches an [`AnyDevice`] or an [`AnyStorage`], with a type name bound to its engine.
macro_rules! dispatch {
    ($Any:ident($inner:pat) = $value:expr, $E:ident => $body:expr) => {
        match $value {
            $Any::NdArray($inner) => dispatch!(@bind $E = NdArray, $body),
            #[cfg(feature = "candle")]
            $Any::Candle($inner) => dispatch!(@bind $E = Candle, $body),
            #[cfg(feature = "tch")]
            $Any::LibTorch($inner) => dispatch!(@bind $E = LibTorch, $body),
            #[cfg(test)]
            $Any::Spy($inner) => dispatch!(@bind $E = Spy, $body),
        }
    };
    (@bind $E:ident = $Engine:ident, $body:expr) => {{
        #[allow(dead_code)]
        type $E = crate::$Engine;
        $body
    }};
}

pub(super) use dispatch;

impl Default for AnyDevice {
    fn default() -> Self {
        Self::NdArray(Default::default())
    }
}

impl fmt::Display for AnyDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        dispatch!(AnyDevice(device) = self, E => device.fmt(f))
    }
}
