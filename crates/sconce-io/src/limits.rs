//! What a file may ask of a reader. Beyond these it is refused with a `Format` error.
//!
//! A later release may raise a limit.

/// The bytes in a safetensors or GGUF header, a shard index, or a PyTorch file's pickle.
pub const HEADER_BYTES: u64 = 100_000_000;

/// The bytes in a `.npy` header.
pub const NPY_HEADER_BYTES: u64 = 65_535;

/// The objects that a pickle makes, and the items that it puts in them.
pub const PICKLE_OBJECTS: usize = 8_000_000;

/// The entries that the nested dictionaries, lists and objects of a PyTorch file come to.
pub const PICKLE_ENTRIES: usize = 1_000_000;

/// The tensors in a GGUF file, and its keys.
pub const GGUF_ENTRIES: u64 = 1_000_000;

/// The values in a GGUF file's metadata, with each item of an array as one.
pub const GGUF_VALUES: usize = 8_000_000;

/// How deep the dictionaries, lists and objects of a PyTorch file go, and the arrays of a GGUF file.
pub const NESTING: usize = 32;

/// The bytes that one compressed member of an archive expands to.
pub const DECOMPRESSED_BYTES: u64 = 64 << 30;
