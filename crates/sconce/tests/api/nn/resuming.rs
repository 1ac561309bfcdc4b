//! Runs with groups, mixed precision, an average and a batcher, stopped in the middle of an epoch.

use std::collections::BTreeMap;
use std::path::Path;

use sconce::nn::{
    Batcher, Dropout, Ema, Linear, LossScaler, Module, Optimizer, RmsProp, Sgd, SharedGenerator,
    TrainingExtras,
};
use sconce::prelude::*;
use sconce::{AnyBackend, ErrorKind, Generator};

use super::optimizers::Adagrad;
use crate::{Device, on_each};

struct Run {
    model: (Linear<AnyBackend>, Dropout, Linear<AnyBackend>),
    ema: Ema<AnyBackend>,
    optimizer: Optimizer<AnyBackend>,
    generator: SharedGenerator,
    batcher: Batcher,
    scaler: LossScaler,
    notes: BTreeMap<String, String>,
    data: Tensor<AnyBackend>,
}

impl Run {
    fn new(seed: u64, device: &Device) -> Result<Self> {
        let model = (Linear::new(3, 4, device)?, Dropout::new(0.2)?, Linear::new(4, 3, device)?);
        let generator = SharedGenerator::seed(seed);
        model.initialize(&mut generator.fork())?;
        model.to_dtype(DType::F16)?;
        model.requires_grad(true)?;
        model.train(&generator);
        let optimizer = Optimizer::new(model.0.parameters(), RmsProp::new(1e-3).momentum(0.5))?;
        let last = model.parameters().into_iter().skip(2);
        Ok(Self {
            optimizer: optimizer.with_rule_group(last, Adagrad, 0.01)?,
            ema: Ema::new(&model, 0.9)?,
            batcher: Batcher::new(10, 4, seed)?,
            scaler: LossScaler::new(1024.0, 3)?,
            notes: BTreeMap::new(),
            data: Tensor::randn([10, 3], DType::F16, &mut Generator::seed(0), device)?,
            model,
            generator,
        })
    }

    fn steps(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            let batch = Vec::from_iter(self.batcher.next_batch().into_iter().map(|at| at as i64));
            let x = self
                .data
                .clone()
                .index_select(0, Tensor::from_slice(&batch, batch.len(), &self.data.device()))?;
            let loss = (x.clone().apply(&self.model)? - x)?.square()?.mean(..)?;
            let mut gradients = self.scaler.scaled(loss)?.backward()?;
            if self.scaler.unscale(&mut gradients)? {
                self.optimizer.step(&mut gradients)?;
                self.ema.update()?;
            }
            self.notes.insert(format!("batch \"{}\"\n", self.notes.len()), format!("{batch:?}"));
        }
        Ok(())
    }

    fn save(&mut self, path: &Path) -> Result<Vec<u8>> {
        let extras = TrainingExtras::default()
            .batcher(&mut self.batcher)
            .loss_scaler(&mut self.scaler)
            .metadata(&mut self.notes);
        self.optimizer.save_training_with(
            path,
            &(&self.model, &self.ema),
            &self.generator,
            extras,
        )?;
        Ok(std::fs::read(path).unwrap())
    }

    fn load(&mut self, path: &Path) -> Result<()> {
        let extras = TrainingExtras::default()
            .batcher(&mut self.batcher)
            .loss_scaler(&mut self.scaler)
            .metadata(&mut self.notes);
        self.optimizer.load_training_with(path, &(&self.model, &self.ema), &self.generator, extras)
    }
}

#[test]
fn a_run_stopped_in_an_epoch_ends_with_the_same_bits() {
    on_each(|device| {
        let folder = tempfile::tempdir().unwrap();
        let (midway, end) = (folder.path().join("midway"), folder.path().join("end"));
        let (mut whole, mut resumed) = (Run::new(1, device)?, Run::new(2, device)?);
        whole.steps(4)?;
        whole.save(&midway)?;
        whole.steps(7)?;
        resumed.steps(2)?;
        resumed.load(&midway)?;
        resumed.steps(7)?;
        assert!(resumed.save(&end)? == whole.save(&end)?);
        assert_eq!(
            (resumed.batcher.epoch(), resumed.notes.len(), resumed.scaler.scale()),
            (3, 11, 8192.0)
        );
        Ok(())
    });
}

/// The file was written after four steps from the seed 1.
#[test]
fn version_2_of_the_format_opens_whole() {
    let path =
        Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/training-v2.safetensors"));
    on_each(|device| {
        let (mut loaded, mut again) = (Run::new(2, device)?, Run::new(1, device)?);
        loaded.load(path)?;
        assert!(
            loaded.save(&tempfile::NamedTempFile::new().unwrap().into_temp_path())?
                == std::fs::read(path).unwrap()
        );
        loaded.steps(3)?;
        again.steps(7)?;
        assert_eq!(loaded.notes, again.notes);
        assert!(loaded.model.2.weight.get()?.allclose(again.model.2.weight.get(), 0.0, 2e-3)?);
        Ok(())
    });
}

#[test]
fn other_groups_or_other_data_are_refused_and_change_nothing() {
    on_each(|device| {
        let folder = tempfile::tempdir().unwrap();
        let (saved, probe) = (folder.path().join("saved"), folder.path().join("probe"));
        let [mut run, mut longer, mut ungrouped] =
            [Run::new(1, device)?, Run::new(2, device)?, Run::new(2, device)?];
        run.steps(1)?;
        run.save(&saved)?;
        longer.batcher = Batcher::new(11, 4, 0)?;
        ungrouped.optimizer =
            Optimizer::new(ungrouped.model.0.parameters(), RmsProp::default().momentum(0.5))?;
        for (mut other, cause) in [(longer, "10 examples"), (ungrouped, "more groups")] {
            let (before, error) = (other.save(&probe)?, other.load(&saved).unwrap_err());
            assert!(
                error.kind() == ErrorKind::Format && error.to_string().contains(cause),
                "{error}"
            );
            assert!(other.save(&probe)? == before);
        }
        Ok(())
    });
}

#[test]
fn small_updates_to_bf16_add_up_unless_a_run_had_no_masters() {
    on_each(|device| {
        let folder = tempfile::tempdir().unwrap();
        for (has_masters, expected) in [(true, 0.75), (false, 1.0)] {
            let (path, generator) = (folder.path().join("run"), SharedGenerator::seed(0));
            let layer = Linear::new(1, 1, device)?.without_bias();
            layer.weight.set(Tensor::ones([1, 1], DType::BF16, device)?)?;
            layer.requires_grad(true)?;
            let new = || Optimizer::new(layer.parameters(), Sgd::new(1.0 / 1024.0));
            let half = |optimizer: &mut Optimizer<_>| {
                (0..128)
                    .try_for_each(|_| optimizer.step(&mut layer.weight.get()?.sum(..)?.backward()?))
            };
            let (mut first, mut second) = (new()?.master_weights(has_masters), new()?);
            half(&mut first)?;
            first.save_training(&path, &layer, &generator)?;
            second.load_training(&path, &layer, &generator)?;
            half(&mut second)?;
            assert_eq!(layer.weight.get()?.cast(DType::F32)?.item::<f32>()?, expected);
        }
        Ok(())
    });
}

#[test]
fn an_overflow_halves_the_loss_scale() {
    on_each(|device| {
        let (x, mut scaler) =
            (Tensor::ones([2], DType::F16, device)?.requires_grad()?, LossScaler::default());
        for (is_finite, scale) in [(false, 32768.0), (true, 32768.0)] {
            let mut gradients = scaler.scaled(x.clone().sum(..)?)?.backward()?;
            assert_eq!((scaler.unscale(&mut gradients)?, scaler.scale()), (is_finite, scale));
            assert_eq!(gradients.get(&x).unwrap().to_vec::<f32>()? == [1.0; 2], is_finite);
        }
        Ok(())
    });
}

#[test]
fn epochs_differ_and_shards_join_into_the_batch() -> Result<()> {
    let mut whole = Batcher::new(11, 4, 7)?;
    let mut shards = [whole.clone().shard(0, 2)?, whole.clone().shard(1, 2)?];
    let mut epochs = Vec::new();
    for _ in 0..2 {
        let batches = Vec::from_iter((0..whole.batches_per_epoch()).map(|_| whole.next_batch()));
        for batch in &batches {
            assert_eq!(
                shards.each_mut().map(Batcher::next_batch).concat(),
                batch[..batch.len() / 2 * 2]
            );
        }
        let mut seen = batches.concat();
        epochs.push(seen.clone());
        seen.sort();
        assert_eq!(seen, Vec::from_iter(0..11));
    }
    assert_ne!(epochs[0], epochs[1]);
    assert_eq!(whole.clone().drop_last(true)?.batches_per_epoch(), 2);
    let refused = [
        Batcher::new(0, 4, 0),
        Batcher::new(4, 0, 0),
        whole.clone().shard(0, 3),
        whole.shard(2, 2),
    ];
    assert_eq!(refused.map(|it| it.unwrap_err().kind()), [ErrorKind::InvalidArgument; 4]);
    Ok(())
}
