//! Parameters, buffers, modules and layers.

mod cells;
mod layers;
mod loading;
mod modules;
