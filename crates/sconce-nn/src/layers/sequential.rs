//! Layers that are chained at run time, and a function as a layer.

use std::fmt;
use std::sync::Arc;

use sconce_core::{Backend, Forward, Result, Tensor};

use crate::{Module, Visitor};

/// Layers of any types, applied in order. As in PyTorch, each is named by its position.
///
/// A tuple of layers does the same, and keeps their types.
///
/// ```
/// use sconce::nn::{Activation, Lambda, Linear, Module, Sequential};
/// use sconce::{NdArray, prelude::*};
///
/// let device = Device::<NdArray>::default();
/// let model = Sequential::new()
///     .with(Lambda::new(|x| x.flatten(1, -1)))
///     .with(Linear::new(6, 4, &device)?)
///     .with(Activation::Relu);
/// assert_eq!(model.parameters()[0].0, "1.weight");
/// assert_eq!(Tensor::ones([5, 2, 3], DType::F32, &device)?.apply(&model)?.shape(), [5, 4]);
/// # Result::<()>::Ok(())
/// ```
#[derive(Default)]
pub struct Sequential<B: Backend> {
    layers: Vec<(String, Box<dyn Layer<B>>)>,
}

trait Layer<B: Backend>: Module<B> + Forward<B> + Send + Sync {
    fn boxed_clone(&self) -> Box<dyn Layer<B>>;
}

impl<B: Backend, L: Module<B> + Forward<B> + Clone + Send + Sync + 'static> Layer<B> for L {
    fn boxed_clone(&self) -> Box<dyn Layer<B>> {
        Box::new(self.clone())
    }
}

impl<B: Backend> Sequential<B> {
    /// No layers, which gives its input.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a layer at the end.
    #[must_use]
    pub fn with(self, layer: impl Module<B> + Forward<B> + Clone + Send + Sync + 'static) -> Self {
        let position = self.len().to_string();
        self.with_named(&position, layer)
    }

    /// Adds a layer under `name`, in place of its position.
    #[must_use]
    pub fn with_named(
        mut self,
        name: &str,
        layer: impl Module<B> + Forward<B> + Clone + Send + Sync + 'static,
    ) -> Self {
        self.layers.push((name.to_owned(), Box::new(layer)));
        self
    }

    /// The number of layers.
    pub fn len(&self) -> usize {
        self.layers.len()
    }

    /// Whether it has no layers.
    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    /// Applies each layer to the output of the one before.
    pub fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        self.layers.iter().try_fold(x, |x, (_, layer)| x.apply(layer))
    }
}

impl<B: Backend> Module<B> for Sequential<B> {
    fn visit(&self, visitor: &mut Visitor<B>) {
        self.layers.iter().for_each(|(name, layer)| visitor.child(name, layer));
    }
}

impl<B: Backend> Clone for Sequential<B> {
    fn clone(&self) -> Self {
        let layers =
            self.layers.iter().map(|(name, layer)| (name.clone(), (**layer).boxed_clone()));
        Self { layers: layers.collect() }
    }
}

impl<B: Backend> fmt::Debug for Sequential<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layers = self.layers.iter().map(|(name, layer)| (name, layer.parameters()));
        f.write_str("Sequential ").and_then(|()| f.debug_map().entries(layers).finish())
    }
}

type Function<B> = dyn Fn(Tensor<B>) -> Result<Tensor<B>> + Send + Sync;

/// A function as a layer with no parameters: a pool, a reshape or an upsampling.
#[doc = example!(Lambda: "new(|x| x.mean([2, 3]))", F32 [2, 6, 4, 4] => [2, 6])]
#[derive(Clone, Module)]
#[module(crate = crate)]
pub struct Lambda<B: Backend>(#[module(skip)] Arc<Function<B>>);

impl<B: Backend> Lambda<B> {
    /// A parameter that `function` captures is not among the module's.
    pub fn new(function: impl Fn(Tensor<B>) -> Result<Tensor<B>> + Send + Sync + 'static) -> Self {
        Self(Arc::new(function))
    }

    /// Calls the function.
    pub fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        self.0(x)
    }
}

impl<B: Backend> fmt::Debug for Lambda<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lambda").finish_non_exhaustive()
    }
}
