//! The arguments, files and streams of the process.

pub(crate) use std::env::args_os as args;
pub(crate) use std::fs::{read_to_string, write};
pub(crate) use std::io::{stderr, stdout};
pub(crate) use std::process::exit;
