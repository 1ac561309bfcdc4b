//! One BERT on Sconce and on candle, for `race.cjs` to time.

use candle_nn::VarBuilder;
use candle_transformers::models::bert::BertModel;
use sconce::{Device, NdArray, Tensor};
use sconce_models::{Bert, ModelFiles};
use wasm_bindgen::prelude::*;

/// The two models. Each method gives the features of `batch` rows of token ids.
#[wasm_bindgen]
pub struct Models {
    ours: Bert<NdArray>,
    theirs: BertModel,
}

#[wasm_bindgen]
impl Models {
    /// Takes `config.json` and `model.safetensors`.
    #[wasm_bindgen(constructor)]
    pub fn new(config: &[u8], weights: &[u8]) -> Result<Self, JsError> {
        let files = ModelFiles::from_memory(
            "MiniLM",
            [("config.json", config), ("model.safetensors", weights)],
        );
        let stored = VarBuilder::from_slice_safetensors(
            weights,
            candle_core::DType::F32,
            &candle_core::Device::Cpu,
        )?;
        Ok(Self {
            ours: Bert::load(&files, &Device::default())?,
            theirs: BertModel::load(stored, &serde_json::from_slice(config)?)?,
        })
    }

    /// Runs Sconce's.
    pub fn sconce(&self, ids: &[i64], batch: usize) -> Result<Vec<f32>, JsError> {
        let ids = Tensor::from_slice(ids, [batch, ids.len() / batch], &Device::default())?;
        Ok(self.ours.forward(&ids, None, None)?.into_vec()?)
    }

    /// Runs candle's.
    pub fn candle(&self, ids: &[i64], batch: usize) -> Result<Vec<f32>, JsError> {
        let ids = candle_core::Tensor::from_slice(
            ids,
            (batch, ids.len() / batch),
            &candle_core::Device::Cpu,
        )?;
        Ok(self.theirs.forward(&ids, &ids.zeros_like()?, None)?.flatten_all()?.to_vec1()?)
    }
}
