//! Gradient rules that users give.

use std::sync::Arc;

use super::graph::{Link, Node};
use super::sink::Sink;
use super::{is_recording, no_grad, recorder};
use crate::args::IntoTensor;
use crate::domain::Domain;
use crate::error::{ensure, op};
use crate::{Backend, DType, Device, Result, Tensor};

/// # Custom gradients
impl<B: Backend> Tensor<B> {
    /// Gives a function of your own its gradient. This tensor is its result for `inputs`, however
    /// that was computed.
    ///
    /// `rule` turns the result's gradient into one for each input, with that input's shape, dtype
    /// and device. It runs at most once, with nothing recorded. What it holds is kept until then.
    /// Running it again, or differentiating what it gave, is an `Unsupported` error: for those, use
    /// [`with_differentiable_gradient`](Self::with_differentiable_gradient).
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// // Rounds, but lets the gradient through as if it had not.
    /// let x = Tensor::<NdArray>::scalar(0.3f32, &Device::default())?.requires_grad()?;
    /// let y = x.clone().detach().round()?.with_gradient([&x], |gradient| Ok(vec![gradient]))?;
    /// assert_eq!(y.backward()?.get(&x).unwrap().item::<f32>()?, 1.0);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn with_gradient(
        self,
        inputs: impl IntoIterator<Item: IntoTensor<B>>,
        rule: impl FnOnce(Self) -> Result<Vec<Self>> + Send + 'static,
    ) -> Result<Self> {
        let (inputs, dtype) = (Self::list(inputs)?, self.dtype);
        op("with_gradient", || Domain::Floats.check(dtype))?;
        if recorder(&inputs).is_none() {
            return Ok(self.detach());
        }
        let expected = Expected::of(&inputs);
        Ok(Link::new("with_gradient", &inputs).attach_once(self, move |gradient, sink| {
            let mut gradients = no_grad(|| rule(gradient.cast(dtype)?))?;
            // The rule may have used detached values, which would look like constants.
            let node = is_recording().then(Node::once_only);
            gradients.iter_mut().for_each(|gradient| gradient.node = node.clone());
            expected.give(gradients, sink)
        }))
    }

    /// As [`with_gradient`](Self::with_gradient), for a rule that may run many times, and that has
    /// a gradient itself.
    ///
    /// `rule` also gets the inputs. It must compute from those, and not from detached copies, or a
    /// second derivative will miss their part.
    ///
    /// ```
    /// # use sconce::{GradOptions, NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::scalar(2.0f32, &Device::default())?.requires_grad()?;
    /// let cube = x.clone().map_host(|x: &mut [f32]| Ok(x[0] = x[0].powi(3)))?;
    /// let cube = cube.with_differentiable_gradient([&x], |gradient, inputs| {
    ///     Ok(vec![((gradient * 3.0)? * inputs[0].clone().square())?])
    /// })?;
    /// let slope = cube.gradients(&[&x], GradOptions::default().create_graph(true))?;
    /// assert_eq!(slope[0].backward()?.get(&x).unwrap().item::<f32>()?, 12.0);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn with_differentiable_gradient(
        self,
        inputs: impl IntoIterator<Item: IntoTensor<B>>,
        rule: impl Fn(Self, &[Self]) -> Result<Vec<Self>> + Send + Sync + 'static,
    ) -> Result<Self> {
        const NAME: &str = "with_differentiable_gradient";
        let (inputs, dtype, rule) = (Self::list(inputs)?, self.dtype, Arc::new(rule));
        op(NAME, || Domain::Floats.check(dtype))?;
        if recorder(&inputs).is_none() {
            return Ok(self.detach());
        }
        Ok(Link::new(NAME, &inputs).attach(self, move |gradient, sink| {
            Expected::of(&inputs).give(rule(gradient.cast(dtype)?, &inputs)?, sink)
        }))
    }
}

/// The dtype, shape and device that each of a rule's gradients must have.
struct Expected<B: Backend>(Vec<(DType, Vec<usize>, Device<B>)>);

impl<B: Backend> Expected<B> {
    fn of(inputs: &[Tensor<B>]) -> Self {
        Self(inputs.iter().map(|x| (x.dtype, x.shape().to_vec(), x.device())).collect())
    }

    fn give(self, gradients: Vec<Tensor<B>>, sink: &mut Sink<'_, B>) -> Result<()> {
        let (found, due) = (gradients.len(), self.0.len());
        ensure!(found == due, InvalidArgument, "the rule gave {found} gradients for {due} inputs");
        for (input, (gradient, (dtype, shape, device))) in
            gradients.into_iter().zip(self.0).enumerate()
        {
            sink.give(input, || {
                let (theirs, kind, there) = (gradient.shape(), gradient.dtype, gradient.device());
                ensure!(
                    theirs == shape,
                    Shape,
                    "input {input} is {shape:?}, and its gradient {theirs:?}"
                );
                ensure!(kind == dtype, DType, "input {input} is {dtype}, and its gradient {kind}");
                ensure!(
                    there == device,
                    Device,
                    "input {input} is on {device}, and its gradient on {there}"
                );
                Ok(gradient)
            })?;
        }
        Ok(())
    }
}
