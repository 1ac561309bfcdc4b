//! Parameters, buffers, modules and layers.

mod cells;
mod composition;
mod distributions;
mod kv_cache;
mod layers;
mod loading;
mod mistakes;
mod modules;
mod optimizers;
mod pytorch_layers;
mod quantized;
mod training;
