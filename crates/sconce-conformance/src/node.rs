//! The arguments, files and streams of the node process that runs this as WebAssembly, which has none of its own.

use std::io::{self, Write};
use std::panic;
use std::path::Path;

use wasm_bindgen::prelude::*;

#[wasm_bindgen(module = "node:fs")]
extern "C" {
    #[wasm_bindgen(catch, js_name = readFileSync)]
    fn read_file(path: &str, encoding: &str) -> Result<String, JsValue>;
    #[wasm_bindgen(catch, js_name = readFileSync)]
    fn read_bytes(path: &str) -> Result<Vec<u8>, JsValue>;
    #[wasm_bindgen(catch, js_name = writeFileSync)]
    fn write_file(path: &str, text: &str) -> Result<(), JsValue>;
    #[wasm_bindgen(catch, js_name = writeSync)]
    fn write_to(descriptor: u32, bytes: &[u8]) -> Result<usize, JsValue>;
}

#[wasm_bindgen]
extern "C" {
    type Exception;
    #[wasm_bindgen(method, getter)]
    fn message(this: &Exception) -> String;

    #[wasm_bindgen(thread_local_v2, js_namespace = process, js_name = argv)]
    static ARGUMENTS: List;
    type List;
    #[wasm_bindgen(method)]
    fn slice(this: &List, start: u32) -> Vec<String>;

    #[wasm_bindgen(js_namespace = process, js_name = exit)]
    fn end(code: i32);
}

fn failure(exception: JsValue) -> io::Error {
    let message = exception.unchecked_into::<Exception>().message();
    let kind = if message.starts_with("EISDIR") {
        io::ErrorKind::IsADirectory
    } else {
        io::ErrorKind::Other
    };
    io::Error::new(kind, message)
}

/// A panic ends the run here, so this also has it say why.
pub(crate) fn args() -> Vec<String> {
    panic::set_hook(Box::new(|info| _ = writeln!(stderr(), "{info}")));
    ARGUMENTS.with(|all| all.slice(1))
}

pub(crate) fn read_to_string(path: &Path) -> io::Result<String> {
    read_file(&path.to_string_lossy(), "utf8").map_err(failure)
}

pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    read_bytes(&path.to_string_lossy()).map_err(failure)
}

pub(crate) fn write(path: &Path, text: String) -> io::Result<()> {
    write_file(&path.to_string_lossy(), &text).map_err(failure)
}

pub(crate) fn exit(code: i32) -> ! {
    end(code);
    unreachable!("node has ended")
}

pub(crate) fn stdout() -> impl Write {
    Stream(1)
}

pub(crate) fn stderr() -> impl Write {
    Stream(2)
}

struct Stream(u32);

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        write_to(self.0, bytes).map_err(failure)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
