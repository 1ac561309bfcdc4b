//! Whole runs: modes, memory, and stopping and going on.

use std::path::Path;

use sconce::nn::{
    AdamW, BatchNorm, Dropout, Linear, Module, Optimizer, Param, Schedule, Sgd, SharedGenerator,
};
use sconce::prelude::*;
use sconce::{AnyBackend, ErrorKind, memory};

use crate::on_each;

#[derive(Module)]
struct Network<B: Backend> {
    first: Linear<B>,
    norm: BatchNorm<B>,
    dropout: Dropout,
    /// Its weight is tied to the first's.
    second: Linear<B>,
}

struct Run {
    network: Network<AnyBackend>,
    optimizer: Optimizer<AnyBackend>,
    generator: SharedGenerator,
    device: crate::Device,
}

impl Run {
    fn new(seed: u64, device: &crate::Device) -> Result<Self> {
        let (first, mut second) = (Linear::new(3, 3, device)?, Linear::new(3, 3, device)?);
        second.weight = first.weight.clone();
        let network = Network {
            first,
            norm: BatchNorm::new(3, 1e-5, device)?,
            dropout: Dropout::new(0.3)?,
            second,
        };
        let generator = SharedGenerator::seed(seed);
        network.initialize(&mut generator.fork())?;
        network.requires_grad(true)?;
        network.train(&generator);
        let optimizer = Optimizer::new(network.parameters(), AdamW::default())?;
        Ok(Self { network, optimizer, generator, device: device.clone() })
    }

    fn forward(&self, x: Tensor<AnyBackend>) -> Result<Tensor<AnyBackend>> {
        let Network { first, norm, dropout, second } = &self.network;
        second.forward(dropout.forward(norm.forward(first.forward(x)?)?.gelu()?)?)
    }

    fn steps(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            let x = Tensor::randn([8, 3], DType::F32, &mut self.generator.fork(), &self.device)?;
            let loss = (self.forward(x.clone())? - x)?.square()?.mean(..)?;
            self.optimizer.step(&mut loss.backward()?)?;
            self.optimizer.set_learning_rate(
                Schedule::cosine(0.05, 20).warm_up(2).at(self.optimizer.steps()),
            )?;
        }
        Ok(())
    }

    fn save(&self, path: &Path) -> Result<Vec<u8>> {
        self.optimizer.save_training(path, &self.network, &self.generator)?;
        Ok(std::fs::read(path).unwrap())
    }

    fn load(&mut self, path: &Path) -> Result<()> {
        self.optimizer.load_training(path, &self.network, &self.generator)
    }
}

#[test]
fn a_resumed_run_ends_with_the_same_bits() {
    on_each(|device| {
        let folder = tempfile::tempdir().unwrap();
        let (midway, end) = (folder.path().join("midway"), folder.path().join("end"));
        let (mut whole, mut resumed) = (Run::new(1, device)?, Run::new(2, device)?);
        whole.steps(5)?;
        let at_five = whole.save(&midway)?;
        whole.steps(7)?;
        resumed.steps(1)?;
        resumed.load(&midway)?;
        resumed.steps(7)?;
        assert!(resumed.save(&end)? == whole.save(&end)? && whole.save(&end)? != at_five);
        assert_eq!(resumed.network.norm.num_batches_tracked.get()?.item::<i64>()?, 12);
        Ok(())
    });
}

/// The file was written after three steps from the seed 1.
#[test]
fn version_1_of_the_format_opens_whole() {
    let path =
        Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/training-v1.safetensors"));
    on_each(|device| {
        let (mut loaded, mut again) = (Run::new(2, device)?, Run::new(1, device)?);
        loaded.load(path)?;
        loaded.steps(2)?;
        again.steps(5)?;
        let [ours, theirs] = [&loaded, &again].map(|run| run.network.first.weight.get());
        assert!(ours?.allclose(theirs, 0.0, 1e-4)? && loaded.optimizer.steps() == 5);
        Run::new(3, device)?.network.load_checkpoint(path)
    });
}

#[test]
fn a_checkpoint_of_another_run_changes_nothing() {
    on_each(|device| {
        let folder = tempfile::tempdir().unwrap();
        let [plain, sgd, larger, probe] =
            ["plain", "sgd", "larger", "probe"].map(|name| folder.path().join(name));
        let (mut run, mut other) = (Run::new(1, device)?, Run::new(2, device)?);
        other.steps(1)?;
        other.network.save_checkpoint(&plain)?;
        Optimizer::new(other.network.parameters(), Sgd::default())?.save_training(
            &sgd,
            &other.network,
            &other.generator,
        )?;
        other.save(&larger)?;
        run.optimizer =
            Optimizer::new(run.network.parameters().into_iter().skip(1), AdamW::default())?;
        let before = run.save(&probe)?;
        for path in [plain, sgd, larger] {
            assert_eq!(
                run.load(&path).unwrap_err().kind(),
                ErrorKind::Format,
                "{}",
                path.display()
            );
        }
        let lacking = run.optimizer.save_training(&probe, &run.network.first, &run.generator);
        assert_eq!(lacking.unwrap_err().kind(), ErrorKind::InvalidArgument);
        assert!(run.save(&probe)? == before);
        Ok(())
    });
}

#[test]
fn modes_and_tracking_can_be_turned_off() {
    on_each(|device| {
        let (run, x) = (Run::new(1, device)?, Tensor::eye(3, DType::F32, device)?);
        let is_repeatable = || run.forward(x.clone())?.allclose(run.forward(x.clone()), 0.0, 0.0);
        assert!(!is_repeatable()? && !run.network.norm.running_var.get()?.is_tracked());
        run.network.eval();
        assert!(is_repeatable()? && run.forward(x.clone())?.is_tracked());
        run.network.requires_grad(false)?;
        assert!(!run.forward(x)?.is_tracked());
        Ok(())
    });
}

#[test]
fn a_copy_of_a_parameter_is_a_leaf_of_its_own() {
    on_each(|device| {
        let original = Param::new(Tensor::scalar(1.0f32, device)?.requires_grad()?, "original");
        let copy = Param::new(original.get()?, "copy");
        let gradients = (original.get()? + copy.get()? * 2.0)?.backward()?;
        let found = |it: &Param<_>| gradients.get(&it.get()?).unwrap().item::<f32>();
        assert_eq!((found(&original)?, found(&copy)?), (1.0, 2.0));
        Ok(())
    });
}

#[test]
fn batch_statistics_may_exceed_half_precision() {
    on_each(|device| {
        let norm = BatchNorm::new(1, 1e-5, device)?.without_bias();
        norm.weight.set(norm.weight.get()?.cast(DType::F16)?)?;
        for buffer in [&norm.running_mean, &norm.running_var] {
            buffer.set(buffer.get()?.cast(DType::F16)?)?;
        }
        let y =
            norm.forward_train(Tensor::from_array([[-300], [300]], device)?.cast(DType::F16)?)?;
        assert_eq!(y.cast(DType::F32)?.to_vec::<f32>()?, [-1.0, 1.0]);
        assert_eq!(norm.running_var.get()?.cast(DType::F32)?.item::<f32>()?, 18_000.0);
        Ok(())
    });
}

#[test]
fn memory_is_flat_over_a_thousand_steps() {
    on_each(|device| {
        let mut run = Run::new(1, device)?;
        run.steps(2)?;
        let [(one, short), (many, long)] =
            [1, 1000].map(|count| memory::measure(|| run.steps(count)));
        assert_eq!(long.peak_bytes, short.peak_bytes);
        one.and(many)
    });
}
