//! Each test starts itself again under `mpiexec`, as several ranks on this machine.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use sconce::nn::{
    Activation, AdamW, Batcher, Dropout, Linear, Module, Optimizer, SharedGenerator, TrainingExtras,
};
use sconce::prelude::*;
use sconce::{AnyBackend, Generator};
use sconce_mpi::World;

/// The variables through which a rank gets its file and its part in the test.
const FILE: &str = "TEST_FILE";
const SCENE: &str = "TEST_SCENE";

type Model = (Linear<AnyBackend>, Activation, Dropout, Linear<AnyBackend>);

fn devices() -> impl Iterator<Item = &'static str> {
    let all =
        [("ndarray", true), ("candle", cfg!(feature = "candle")), ("tch", cfg!(feature = "tch"))];
    all.into_iter().filter(|it| it.1).map(|it| it.0)
}

/// In a rank, runs `work` and says so.
fn as_rank(work: impl FnOnce(&World, &str, &Path) -> Result<()>) -> bool {
    let (Ok(scene), Some(file)) = (env::var(SCENE), env::var_os(FILE)) else { return false };
    World::run(|world| work(world, &scene, &PathBuf::from(file))).is_ok()
}

/// Runs the present test as `ranks` processes. The error is what they printed.
fn launch(ranks: usize, scene: &str, file: &Path) -> Result<(), String> {
    let output = Command::new("mpiexec")
        .args([
            "-launcher",
            "fork",
            "-localhost",
            "127.0.0.1",
            "-hosts",
            "127.0.0.1",
            "-n",
            &ranks.to_string(),
        ])
        .arg(env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
        .envs([(SCENE, scene), ("MPIEXEC_TIMEOUT", "60"), ("RAYON_NUM_THREADS", "1")])
        .env(FILE, file)
        .output()
        .expect("cannot start mpiexec: run `cargo xtask mpi`");
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(!printed.contains("TIMED OUT"), "the ranks hung: {printed}");
    if output.status.success() { Ok(()) } else { Err(printed) }
}

fn model(dropout: f64, device: &Device<AnyBackend>) -> Result<Model> {
    Ok((
        Linear::new(3, 8, device)?,
        Activation::Tanh,
        Dropout::new(dropout)?,
        Linear::new(8, 3, device)?,
    ))
}

/// Twelve steps, from `file` if that exists. The last rank dies at the step `death`.
fn train(world: &World, model: &Model, file: &Path, death: Option<u64>) -> Result<()> {
    let (device, generator) = (model.0.weight.device(), SharedGenerator::seed(0));
    model.initialize(&mut Generator::seed(world.rank() as u64))?;
    world.broadcast(model)?;
    model.requires_grad(true)?;
    let mut optimizer = Optimizer::new(model.parameters(), AdamW::new(0.01))?;
    let mut batcher = world.shard(Batcher::new(40, 8, 0)?)?;
    if file.exists() {
        optimizer.load_training_with(
            file,
            model,
            &generator,
            TrainingExtras::default().batcher(&mut batcher),
        )?;
        assert!(optimizer.steps() > 0);
    }
    let data = Tensor::randn([40, 3], DType::F32, &mut Generator::seed(9), &device)?;
    while optimizer.steps() < 12 {
        if death == Some(optimizer.steps()) && world.rank() + 1 == world.size() {
            std::process::abort();
        }
        model.train(&world.fork(&generator));
        let x = Tensor::stack(
            batcher.next_batch().into_iter().map(|at| data.clone().select(0, at)),
            0,
        )?;
        let mut gradients = (x.clone().apply(model)? - x.sin())?.square()?.mean(..)?.backward()?;
        world.average_gradients(model, &mut gradients)?;
        optimizer.step(&mut gradients)?;
        if optimizer.steps() % 3 == 0 {
            let extras = TrainingExtras::default().batcher(&mut batcher);
            world.on_first(|| optimizer.save_training_with(file, model, &generator, extras))?;
        }
    }
    Ok(())
}

#[test]
fn two_ranks_end_with_the_weights_of_one() -> Result<()> {
    if as_rank(|world, device, file| train(world, &model(0.0, &device.parse()?)?, file, None)) {
        return Ok(());
    }
    for device in devices() {
        let folder = tempfile::tempdir().unwrap();
        let [one, two] = [1, 2].map(|ranks| {
            let (file, model) =
                (folder.path().join(ranks.to_string()), model(0.0, &Device::default())?);
            launch(ranks, device, &file).unwrap();
            model.load_checkpoint(file)?;
            Tensor::cat(model.parameters().iter().map(|it| it.1.get()?.flatten(0, -1)), 0)
        });
        assert!(one?.allclose(two, 0.0, 1e-5)?, "on {device}");
    }
    Ok(())
}

#[test]
fn a_rank_that_dies_ends_the_others_and_the_run_resumes() {
    if as_rank(|world, scene, file| {
        train(world, &model(0.3, &Device::default())?, file, scene.parse().ok())
    }) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let [whole, stopped] = ["whole", "stopped"].map(|name| folder.path().join(name));
    let is_same = || std::fs::read(&whole).unwrap() == std::fs::read(&stopped).unwrap();
    launch(2, "lives", &whole).unwrap();
    assert!(launch(2, "7", &stopped).is_err() && !is_same());
    launch(2, "lives", &stopped).unwrap();
    assert!(is_same());
}

#[test]
fn gradients_of_any_size_and_dtype_may_be_on_some_ranks_only() {
    let work = |world: &World, device: &str, _: &Path| {
        let layer = |inputs, dtype| {
            let layer = Linear::new(inputs, 2, &device.parse::<Device<AnyBackend>>()?)?;
            layer.to_dtype(dtype).map(|()| layer)
        };
        let layers = [
            layer(3, DType::BF16)?,
            layer(600_000, DType::F32)?,
            layer(3, DType::F64)?,
            layer(1, DType::F32)?,
        ];
        layers.requires_grad(true)?;
        let used = &layers[..if world.rank() == 0 { 1 } else { 3 }];
        let sums = used.iter().map(|it| it.weight.get()?.cast(DType::F32)?.sum(..));
        let mut gradients =
            (Tensor::stack(sums, 0)?.sum(..)? * (world.rank() + 1) as f64)?.backward()?;
        world.average_gradients(&layers, &mut gradients)?;
        let found = layers.named_gradients(&gradients);
        assert_eq!(found.len(), 3);
        for ((name, gradient), expected) in found.into_iter().zip([1.5, 1.0, 1.0]) {
            assert!(gradient.eq(expected)?.all(..)?.item::<bool>()?, "{name}");
        }
        let stream = world.fork(&SharedGenerator::seed(0)).fork().state() as f64;
        assert!(world.mean(world.rank() as f64)? == 0.5 && world.mean(stream)? != stream);
        Ok(())
    };
    if !as_rank(work) {
        devices().for_each(|device| launch(2, device, Path::new("unused")).unwrap());
    }
}

#[test]
fn a_mistake_on_one_rank_ends_all_with_an_error() {
    let work = |world: &World, scene: &str, file: &Path| {
        let layer = |width| Linear::new(width, 1, &Device::<AnyBackend>::default());
        match (scene, world.rank()) {
            ("other model", rank) => world.broadcast(&layer(rank + 1)?),
            ("cannot save", _) => world.on_first(|| layer(1)?.save_checkpoint(file)),
            ("ends early", 1) => Ok(()),
            ("fails", 1) => Dropout::new(2.0).map(drop),
            ("panics", 1) => panic!("on purpose"),
            _ => world.mean(0.0).map(drop),
        }
    };
    if as_rank(work) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let causes = [
        ("other model", "another model"),
        ("cannot save", "error in rank"),
        ("ends early", "another call"),
        ("fails", "dropout"),
        ("panics", "on purpose"),
    ];
    for (scene, cause) in causes {
        let printed = launch(2, scene, folder.path()).unwrap_err();
        assert!(printed.contains(cause), "{scene}: {printed}");
    }
}
