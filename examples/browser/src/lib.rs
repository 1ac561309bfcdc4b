//! A sentence embedder for a web page. `worker.js` fetches its files, and calls it.

use sconce::{Device, NdArray};
use sconce_models::{Embedder, ModelFiles};
use wasm_bindgen::prelude::*;

/// The files of a model, as they arrive.
#[wasm_bindgen]
#[derive(Default)]
pub struct Files(Vec<(String, Vec<u8>)>);

#[wasm_bindgen]
impl Files {
    /// None yet.
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// `name` is the file's name in its repository.
    pub fn add(&mut self, name: String, bytes: Vec<u8>) {
        self.0.push((name, bytes));
    }

    /// Loads the model, and frees the files.
    pub fn load(self, name: &str) -> Result<Model, JsError> {
        Ok(Model(Embedder::load(&ModelFiles::from_memory(name, self.0), &Device::default())?))
    }
}

/// A loaded model.
#[wasm_bindgen]
pub struct Model(Embedder<NdArray>);

#[wasm_bindgen]
impl Model {
    /// The cosine similarity of each sentence with each, row by row.
    pub fn similarities(&self, sentences: Vec<String>) -> Result<Vec<f32>, JsError> {
        let units = self.0.embed(&sentences)?.normalize(2.0, 1, 1e-12)?;
        Ok(units.clone().linear(units, None)?.into_vec()?)
    }
}
