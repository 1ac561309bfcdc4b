//! Tensors to and from other libraries, through DLPack. A write on one side never shows on the other.
//!
//! ```
//! use sconce::dlpack::{dlpark::versioned::Dlpack, from_dlpack, into_dlpack};
//! use sconce::{NdArray, prelude::*};
//!
//! let device = Device::<NdArray>::default();
//! let exported: Dlpack = into_dlpack(Tensor::from_array([1, 2], &device)?)?;
//! // SAFETY: Sconce has just made it, and nothing else holds it.
//! let back = unsafe { from_dlpack(&exported, &device) }?;
//! assert_eq!(back.to_vec::<i32>()?, [1, 2]);
//! # Result::<()>::Ok(())
//! ```

mod export;
mod import;

pub use dlpark;
use dlpark::ffi::DLDataType;
pub use export::into_dlpack;
pub use import::from_dlpack;
use sconce_core::DType;

const DTYPES: [(DType, DLDataType); 10] = [
    (DType::Bool, DLDataType::BOOL),
    (DType::U8, DLDataType::U8),
    (DType::I8, DLDataType::I8),
    (DType::I16, DLDataType::I16),
    (DType::I32, DLDataType::I32),
    (DType::I64, DLDataType::I64),
    (DType::F16, DLDataType::F16),
    (DType::BF16, DLDataType::BF16),
    (DType::F32, DLDataType::F32),
    (DType::F64, DLDataType::F64),
];
