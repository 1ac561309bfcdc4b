//! Parameters, buffers, modules and layers.

mod composition;
mod distributions;
mod kv_cache;
mod layers;
mod loading;
mod lora;
mod losses;
mod mistakes;
mod modules;
mod optimizers;
mod pytorch_layers;
mod quantized;
mod recomputing;
mod recurrent;
mod resuming;
mod slots;
mod training;
