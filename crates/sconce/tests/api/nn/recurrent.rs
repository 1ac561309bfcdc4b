//! `F32` has a kernel for all the steps of a recurrent layer, and `F64` is composed. The two must agree.

use sconce::nn::{Gru, Lstm, LstmOptions, LstmState, Module};
use sconce::prelude::*;
use sconce::{AnyBackend, Generator, GradOptions};

use crate::on_each;

type Any = Tensor<AnyBackend>;

/// The outputs, then each gradient of a loss, and then the input's second derivative.
fn results(
    layer: &impl Module<AnyBackend>,
    inputs: [Any; 2],
    run: impl Fn([Any; 2]) -> Result<Vec<Any>>,
) -> Result<Vec<Any>> {
    layer.to_dtype(inputs[0].dtype())?;
    layer.requires_grad(true)?;
    let [x, state] = inputs.map(Tensor::requires_grad);
    let (x, state) = (x?, state?);
    let mut results = run([x.clone(), state.clone()])?;
    let loss = Tensor::cat(results.iter().map(|y| y.clone().flatten(0, -1)), 0)?
        .add(0.5)?
        .sin()?
        .sum(..)?;
    let weights = layer.parameters().into_iter().map(|(_, param)| param.get());
    let leaves = weights.chain([Ok(x.clone()), Ok(state)]).collect::<Result<Vec<_>>>()?;
    results.extend(loss.gradients(&leaves, GradOptions::default().retain_graph(true))?);
    let slope = loss.gradients([&x], GradOptions::default().create_graph(true))?.remove(0);
    results.extend(slope.square()?.sum(..)?.gradients([&x], GradOptions::default())?);
    Ok(results)
}

#[test]
fn the_kernels_agree_with_the_compositions() {
    on_each(|device| {
        let generator = &mut Generator::seed(0);
        for (batch, length, width, bias) in [(1, 1, 1, true), (3, 4, 5, false), (37, 6, 40, true)] {
            let options = LstmOptions::default().layers(2).bidirectional(true).bias(bias);
            let (lstm, gru) =
                (Lstm::new(3, width, options, device)?, Gru::new(3, width, options, device)?);
            (&lstm, &gru).initialize(generator)?;
            let x = Tensor::randn([batch, length, 3], DType::F32, generator, device)?;
            let state = Tensor::randn([4, batch, width], DType::F32, generator, device)?;
            let both = |dtype| -> Result<Vec<Any>> {
                let inputs = [x.clone().cast(dtype)?, state.clone().cast(dtype)?];
                let of_lstm = results(&lstm, inputs.clone(), |[x, hidden]| {
                    let (y, end) =
                        lstm.forward(x, Some(LstmState { cell: hidden.clone().cos()?, hidden }))?;
                    Ok(vec![y, end.hidden, end.cell])
                })?;
                let of_gru = results(&gru, inputs, |[x, hidden]| {
                    gru.forward(x, Some(hidden)).map(|(y, end)| vec![y, end])
                })?;
                Ok([of_lstm, of_gru].concat())
            };
            for (at, (single, double)) in
                both(DType::F32)?.into_iter().zip(both(DType::F64)?).enumerate()
            {
                let is_near = single.cast(DType::F64)?.allclose(double, 1e-4, 1e-4)?;
                assert!(is_near, "result {at} of a batch of {batch} on {device}");
            }
        }
        Ok(())
    });
}
