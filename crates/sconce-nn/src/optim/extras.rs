//! What a training file may hold besides the model, the optimiser and the generator.

use std::collections::BTreeMap;

use sconce_core::Result;
use sconce_io::Weights;

use super::LossScaler;
use super::saved::damaged;
use crate::Batcher;
use crate::training_format::{BATCHER, LOSS_SCALER, USER_PREFIX};

/// More for [`Optimizer::save_training_with`](crate::Optimizer::save_training_with) to save, and for
/// [`load_training_with`](crate::Optimizer::load_training_with) to put back.
#[derive(Debug, Default)]
pub struct TrainingExtras<'a> {
    batcher: Option<&'a mut Batcher>,
    loss_scaler: Option<&'a mut LossScaler>,
    metadata: Option<&'a mut BTreeMap<String, String>>,
}

impl<'a> TrainingExtras<'a> {
    /// A batcher's seed and place. Its batch size and its shard come from the code.
    #[must_use]
    pub fn batcher(self, batcher: &'a mut Batcher) -> Self {
        Self { batcher: Some(batcher), ..self }
    }

    /// A loss scaler's scale, and its count toward the next.
    #[must_use]
    pub fn loss_scaler(self, loss_scaler: &'a mut LossScaler) -> Self {
        Self { loss_scaler: Some(loss_scaler), ..self }
    }

    /// Any text of your own. Loading replaces the whole map.
    #[must_use]
    pub fn metadata(self, metadata: &'a mut BTreeMap<String, String>) -> Self {
        Self { metadata: Some(metadata), ..self }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = (String, String)> {
        let batcher = self.batcher.iter().map(|it| (BATCHER.to_owned(), it.saved()));
        let scaler = self.loss_scaler.iter().map(|it| (LOSS_SCALER.to_owned(), it.saved()));
        let own = self.metadata.iter().flat_map(|map| map.iter());
        batcher
            .chain(scaler)
            .chain(own.map(|(key, value)| (format!("{USER_PREFIX}{key}"), value.clone())))
    }

    /// Reads and checks all, and gives what then sets them.
    pub(super) fn read(self, weights: &Weights) -> Result<impl FnOnce() + use<'a>> {
        fn restored<T>(
            weights: &Weights,
            key: &str,
            restore: impl FnOnce(&str) -> Result<T, String>,
        ) -> Result<T> {
            let text = weights.metadata(key).ok_or(format!("lacks {key:?}"));
            text.and_then(restore).map_err(|why| damaged(weights, why))
        }
        let batcher = self
            .batcher
            .as_ref()
            .map(|it| restored(weights, BATCHER, |text| it.restored(text)))
            .transpose()?;
        let scaler = self
            .loss_scaler
            .as_ref()
            .map(|it| restored(weights, LOSS_SCALER, |text| it.restored(text)))
            .transpose()?;
        let own = |key: &str| {
            Some((key.strip_prefix(USER_PREFIX)?.to_owned(), weights.metadata(key)?.to_owned()))
        };
        let metadata = weights.metadata_keys().filter_map(own).collect();
        Ok(move || {
            set(self.batcher, batcher);
            set(self.loss_scaler, scaler);
            set(self.metadata, Some(metadata));
        })
    }
}

fn set<T>(place: Option<&mut T>, value: Option<T>) {
    if let Some((place, value)) = place.zip(value) {
        *place = value;
    }
}
