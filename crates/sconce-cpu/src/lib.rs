//! Sconce's SIMD and threaded loops over host memory. They know no tensor and no backend, so they
//! compile once, and both the core and the adapters can call them.
//!
//! The instruction set is chosen at run time. Work above a threshold is shared among threads, and
//! no result depends on how many there are. The caller checks shapes and dtypes: a loop may panic
//! on wrong ones.
//!
//! This crate is internal, and may change in any release. A backend uses `sconce-kernels`.

pub mod copy;
pub mod elementwise;
pub mod index;
pub mod neural;
pub mod product;
pub mod quantized;
pub mod random;
pub mod reduction;
pub mod signal;

mod memory;
mod parallel;
mod simd;

pub use memory::pages::advise_huge_pages;
pub use memory::strided::{Input, Source};
pub use parallel::{Threads, on_threads, units as share_units};
