//! L-BFGS.

mod line_search;
mod saved;

use std::collections::VecDeque;

use sconce_core::{Backend, DType, Result, Tensor, enable_grad};

use self::line_search::{Point, strong_wolfe};
use super::algorithm::checked_rate;
use super::optimizer::{distinct, invalid};
use crate::Param;
use crate::check::in_range;

/// The options of an [`Lbfgs`]. The defaults are PyTorch's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LbfgsOptions {
    rate: f64,
    max_iterations: usize,
    history: usize,
    gradient_tolerance: f64,
    change_tolerance: f64,
    line_search: bool,
}

impl Default for LbfgsOptions {
    fn default() -> Self {
        Self {
            rate: 1.0,
            max_iterations: 20,
            history: 100,
            gradient_tolerance: 1e-7,
            change_tolerance: 1e-9,
            line_search: false,
        }
    }
}

impl LbfgsOptions {
    /// How far a move goes along its direction, or where the line search starts. The default is 1.
    #[must_use]
    pub fn rate(self, rate: f64) -> Self {
        Self { rate, ..self }
    }

    /// The most moves in one step. The default is 20. A step also ends once it has computed the loss a quarter more often.
    #[must_use]
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations, ..self }
    }

    /// How many moves it remembers, each in twice the parameters' memory. The default is 100.
    #[must_use]
    pub fn history(self, history: usize) -> Self {
        Self { history, ..self }
    }

    /// A step ends once the largest gradient is at most `gradient`, or the loss or the parameters change by less
    /// than `change`. The defaults are 1e-7 and 1e-9.
    #[must_use]
    pub fn tolerances(self, gradient: f64, change: f64) -> Self {
        Self { gradient_tolerance: gradient, change_tolerance: change, ..self }
    }

    /// Whether the length of a move is searched for, by the strong Wolfe conditions. The default is false.
    #[must_use]
    pub fn line_search(self, line_search: bool) -> Self {
        Self { line_search, ..self }
    }
}

/// PyTorch's L-BFGS, for a smooth loss that is computed from all the data. The parameters are on one device.
///
/// ```
/// use sconce::nn::{Lbfgs, LbfgsOptions, Param};
/// use sconce::{NdArray, prelude::*};
///
/// let x = Param::new(Tensor::<NdArray>::scalar(0.0f64, &Device::default())?.requires_grad()?, "x");
/// let mut optimizer = Lbfgs::new([("x", x.clone())], LbfgsOptions::default().line_search(true))?;
/// optimizer.step(|| (&x - 3.0)?.square())?;
/// assert!((x.get()?.item::<f64>()? - 3.0).abs() < 1e-6);
/// # Result::<()>::Ok(())
/// ```
#[derive(Debug)]
pub struct Lbfgs<B: Backend> {
    parameters: Vec<(String, Param<B>)>,
    options: LbfgsOptions,
    /// For each move that it remembers, how the gradient changed, and the move itself.
    history: VecDeque<Pair<B>>,
    /// The gradient before the last move, and that move.
    last: Option<[Tensor<B>; 2]>,
}

#[derive(Debug)]
struct Pair<B: Backend> {
    change: Tensor<B>,
    moved: Tensor<B>,
    curvature: f64,
}

impl<B: Backend> Pair<B> {
    fn new(change: Tensor<B>, moved: Tensor<B>) -> Result<Self> {
        Ok(Self { curvature: dot(&change, &moved)?, change, moved })
    }
}

impl<B: Backend> Lbfgs<B> {
    /// Takes named parameters, as [`Optimizer::new`](crate::Optimizer::new) does. Those that ask for no
    /// gradient stay as they are.
    pub fn new(
        parameters: impl IntoIterator<Item = (impl Into<String>, Param<B>)>,
        options: LbfgsOptions,
    ) -> Result<Self> {
        checked_rate(options.rate)?;
        in_range("the history", options.history as f64, 1.0..)?;
        in_range("the most iterations", options.max_iterations as f64, 1.0..)?;
        in_range("a tolerance", options.gradient_tolerance, 0.0..)?;
        in_range("a tolerance", options.change_tolerance, 0.0..)?;
        Ok(Self {
            parameters: distinct(parameters, [])?,
            options,
            history: VecDeque::new(),
            last: None,
        })
    }

    /// Makes several moves, and gives the loss before the first. `loss` computes it from the parameters'
    /// present values, and is called at least once for each move. After an error, they are where it arose.
    pub fn step(&mut self, mut loss: impl FnMut() -> Result<Tensor<B>>) -> Result<f64> {
        self.try_step(&mut loss).map_err(|error| error.in_op("step"))
    }

    fn try_step(&mut self, loss: &mut dyn FnMut() -> Result<Tensor<B>>) -> Result<f64> {
        let LbfgsOptions { rate, max_iterations, gradient_tolerance, change_tolerance, .. } =
            self.options;
        let (trained, most_evaluations) =
            (Trained::of(&self.parameters)?, max_iterations.saturating_mul(5) / 4);
        let (mut value, mut gradient) = trained.evaluate(loss)?;
        let (first, mut evaluations) = (value, 1);
        for iteration in 1..=max_iterations {
            if largest(&gradient)? <= gradient_tolerance {
                break;
            }
            let cautious = if self.last.is_none() {
                number(gradient.clone().abs()?.sum(..))?.recip()
            } else {
                1.0
            };
            let (direction, mut length) = (self.direction(&gradient)?, cautious.min(1.0) * rate);
            let (slope, before, start) = (dot(&gradient, &direction)?, value, trained.values()?);
            if slope > -change_tolerance {
                self.last = Some([gradient, (direction * length)?]);
                break;
            }
            let go = |length: f64| trained.set((&start + &direction * length)?);
            let old_gradient = gradient.clone();
            if self.options.line_search {
                let mut at = |length| {
                    evaluations += 1;
                    let (loss, gradient) = go(length).and_then(|()| trained.evaluate(loss))?;
                    Ok(Point { length, loss, slope: dot(&gradient, &direction)?, gradient })
                };
                let origin = Point { length: 0.0, loss: value, slope, gradient };
                let limits = (
                    most_evaluations.saturating_sub(iteration),
                    change_tolerance / largest(&direction)?,
                );
                Point { length, loss: value, gradient, .. } =
                    strong_wolfe(origin, length, limits, &mut at)?;
            }
            go(length)?;
            let moved = (&direction * length)?;
            let has_stopped = largest(&moved)? <= change_tolerance;
            self.last = Some([old_gradient, moved]);
            if !self.options.line_search && iteration < max_iterations {
                ((value, gradient), evaluations) = (trained.evaluate(loss)?, evaluations + 1);
            }
            if evaluations >= most_evaluations
                || has_stopped
                || (value - before).abs() < change_tolerance
            {
                break;
            }
        }
        Ok(first)
    }

    /// Learns from the last move, and then multiplies `-gradient` by its estimate of the inverse Hessian.
    fn direction(&mut self, gradient: &Tensor<B>) -> Result<Tensor<B>> {
        if let Some([before, moved]) = self.last.clone() {
            if before.shape() != gradient.shape() {
                return Err(invalid(
                    "the parameters that ask for gradients have changed since the last step",
                ));
            }
            let pair = Pair::new((gradient - before)?, moved)?;
            if pair.curvature > 1e-10 {
                self.history.push_back(pair);
                self.history.drain(..self.history.len().saturating_sub(self.options.history));
            }
        }
        let (mut direction, mut shares) = ((-gradient)?, Vec::new());
        for pair in self.history.iter().rev() {
            let share = dot(&pair.moved, &direction)? / pair.curvature;
            direction.sub_assign(&pair.change * share)?;
            shares.push(share);
        }
        if let Some(pair) = self.history.back() {
            direction.mul_assign(pair.curvature / dot(&pair.change, &pair.change)?)?;
        }
        for (pair, share) in self.history.iter().zip(shares.into_iter().rev()) {
            direction.add_assign(
                &pair.moved * (share - dot(&pair.change, &direction)? / pair.curvature),
            )?;
        }
        Ok(direction)
    }
}

/// The parameters that ask for gradients, as one vector of `dtype`.
struct Trained<B: Backend> {
    params: Vec<Param<B>>,
    dtype: DType,
}

impl<B: Backend> Trained<B> {
    fn of(parameters: &[(String, Param<B>)]) -> Result<Self> {
        let params =
            Vec::from_iter(parameters.iter().map(|it| it.1.clone()).filter(Param::is_tracked));
        if params.is_empty() {
            return Err(invalid(
                "none of the parameters asks for gradients: call `requires_grad(true)` on their module",
            ));
        }
        let dtype =
            if params.iter().any(|it| it.dtype() == DType::F64) { DType::F64 } else { DType::F32 };
        Ok(Self { params, dtype })
    }

    fn joined(&self, mut part: impl FnMut(&Param<B>) -> Result<Tensor<B>>) -> Result<Tensor<B>> {
        Tensor::cat(
            self.params.iter().map(|param| part(param)?.detach().cast(self.dtype)?.flatten(0, -1)),
            0,
        )
    }

    fn values(&self) -> Result<Tensor<B>> {
        self.joined(Param::get)
    }

    fn set(&self, values: Tensor<B>) -> Result<()> {
        let lengths =
            Vec::from_iter(self.params.iter().map(|it| it.shape().iter().product::<usize>()));
        self.params.iter().zip(values.split(lengths.as_slice(), 0)?).try_for_each(
            |(param, part)| {
                param.update(|value| {
                    part.reshape(value.shape())?
                        .cast(value.dtype())?
                        .compact()
                        .map(|it| *value = it)
                })
            },
        )
    }

    fn evaluate(&self, loss: &mut dyn FnMut() -> Result<Tensor<B>>) -> Result<(f64, Tensor<B>)> {
        let loss = enable_grad(loss)?;
        let mut gradients = loss.backward()?;
        let gradient = self.joined(|param| {
            param.take_gradient(&mut gradients).map_or_else(|| param.get()?.zeros_like(), Ok)
        })?;
        Ok((number(Ok(loss))?, gradient))
    }
}

/// Not every device has `F64`.
fn number<B: Backend>(x: Result<Tensor<B>>) -> Result<f64> {
    let x = x?.detach();
    if x.dtype() == DType::F64 {
        x.item()
    } else {
        x.cast(DType::F32)?.item::<f32>().map(f64::from)
    }
}

fn dot<B: Backend>(a: &Tensor<B>, b: &Tensor<B>) -> Result<f64> {
    number(a.clone().matmul(b))
}

fn largest<B: Backend>(x: &Tensor<B>) -> Result<f64> {
    number(x.clone().abs()?.max(..))
}
