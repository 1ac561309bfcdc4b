//! The [`Backend`](sconce_core::Backend) methods for any backend whose buffers are in host memory.
//!
//! Each function here implements the method of its name, and refuses views that do not fit each
//! other. The instruction set is chosen at run time. Work above a threshold is shared among
//! threads, and no result depends on how many there are.
//!
//! The functions are thin: they check and unwrap their views, and call the loops of `sconce-cpu`.

#![forbid(unsafe_code)]

#[doc(hidden)]
#[allow(missing_docs)]
pub mod check;

mod buffers;
mod elementwise;
mod index;
mod neural;
mod totals;

pub use buffers::{HostBackend, allocate_on_host, cast, copy_into, download, fill};
pub use elementwise::{
    binary, binary_in_place, compare, select, select_in_place, unary, unary_in_place,
};
pub use index::{gather, index_select, scatter};
pub use neural::{adam, attention, conv2d, rows, rows_in_place};
pub use sconce_cpu::{Threads, advise_huge_pages, on_threads};
pub use totals::{linear, matmul, reduce};
