//! Parameters, buffers, modules and layers.

mod cells;
mod kv_cache;
mod layers;
mod loading;
mod mistakes;
mod modules;
mod optimizers;
mod training;
