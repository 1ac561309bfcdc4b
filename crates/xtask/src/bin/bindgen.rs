//! wasm-bindgen's command, at the version in the lock file: `bindgen node|web MODULE FOLDER`.

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let [host, module, folder] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        bail!("expected node or web, a module and a folder")
    };
    let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
    if host == "web" { bindgen.web(true) } else { bindgen.nodejs(true) }?;
    bindgen.input_path(module).out_name("module").omit_default_module_path(false).generate(folder)
}
