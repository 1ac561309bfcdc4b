//! Reading and writing host memory: element types, strided views and working space.

pub(crate) mod element;
pub(crate) mod lanes;
pub(crate) mod matrix;
pub(crate) mod pages;
pub(crate) mod runs;
pub(crate) mod scratch;
pub(crate) mod strided;
