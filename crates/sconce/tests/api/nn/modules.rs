//! The derive, and the names that it gives.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;

use sconce::nn::{BatchNorm, Buffer, Dropout, Embedding, Linear, Module, Param, RmsNorm};
use sconce::prelude::*;

use crate::on_each;

fn names<T>(named: Vec<(String, T)>) -> Vec<String> {
    named.into_iter().map(|(name, _)| name).collect()
}

#[test]
fn every_shape_of_type_derives() {
    #[derive(Module)]
    struct Wrapper<M>(#[module(flatten)] M, Dropout);

    #[derive(Module)]
    enum Tree<B>
    where
        B: Backend,
    {
        Leaf(#[module(flatten)] RmsNorm<B>),
        Fork { branches: Vec<Tree<B>> },
        Bare,
    }

    #[derive(Module)]
    struct Model<B: Backend, M> {
        r#type: Option<M>,
        #[module(rename = "a.b")]
        tree: Tree<B>,
        heads: BTreeMap<&'static str, Box<dyn Module<B>>>,
        #[module(skip)]
        _constant: Tensor<B>,
        _width: usize,
    }

    on_each(|device| {
        let norm = || RmsNorm::new(2, 1e-5, device);
        let model = Model {
            r#type: Some(Wrapper(norm()?, Dropout::new(0.1)?)),
            tree: Tree::Fork { branches: vec![Tree::Bare, Tree::Leaf(norm()?)] },
            heads: BTreeMap::from([(
                "stats",
                Box::new(BatchNorm::new(2, 1e-5, device)?.without_bias()) as _,
            )]),
            _constant: Tensor::scalar(1, device)?,
            _width: 2,
        };
        assert_eq!(
            names(model.parameters()),
            ["type.weight", "a.b.branches.1.weight", "heads.stats.weight"]
        );
        let buffers = ["running_mean", "running_var", "num_batches_tracked"];
        assert_eq!(names(model.buffers()), buffers.map(|name| format!("heads.stats.{name}")));
        Ok(())
    });
}

#[derive(Clone, Module)]
pub(super) struct Tied<B: Backend> {
    pub(super) embed: Embedding<B>,
    pub(super) head: Linear<B>,
    pub(super) steps: Buffer<B>,
    pub(super) scratch: Buffer<B>,
}

impl<B: Backend> Tied<B> {
    pub(super) fn new(device: &Device<B>) -> Result<Self> {
        let (embed, mut head) = (Embedding::new(3, 2, device)?, Linear::new(2, 3, device)?);
        head.weight = embed.weight.clone();
        let counter = |name| Tensor::scalar(0i64, device).map(|zero| Buffer::new(zero, name));
        Ok(Self { embed, head, steps: counter("steps")?, scratch: counter("scratch")?.unsaved() })
    }
}

#[test]
fn a_slot_that_two_paths_reach_is_visited_once() {
    on_each(|device| {
        let model = Tied::new(device)?;
        assert_eq!(names(model.parameters()), ["embed.weight", "head.bias"]);
        assert_eq!(names(model.buffers()), ["steps", "scratch"]);
        assert_eq!(names(Param::new(model.steps.get()?, "alone").parameters()), ["alone"]);
        Ok(())
    });
}

#[test]
fn a_model_in_an_arc_serves_several_threads() {
    on_each(|device| {
        let model = Arc::new(Tied::new(device)?);
        model
            .embed
            .weight
            .set(Tensor::from_array([[1.0f32, 0.0], [0.0, 1.0], [1.0, 1.0]], device)?)?;
        let threads = [0i64, 1, 2].map(|id| {
            let (model, device) = (Arc::clone(&model), device.clone());
            thread::spawn(move || {
                model
                    .head
                    .forward(model.embed.forward(Tensor::scalar(id, &device)?)?)?
                    .into_vec::<f32>()
            })
        });
        let rows =
            threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Result<Vec<_>>>()?;
        assert_eq!(rows, [[1.0, 0.0, 1.0], [0.0, 1.0, 1.0], [1.0, 1.0, 2.0]]);
        Ok(())
    });
}
