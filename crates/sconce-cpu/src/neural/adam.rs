//! Adam's update in one pass.

use sconce_base::Result;

use crate::memory::strided::Source;
use crate::parallel::{self, BLOCK, POLYNOMIAL};
use crate::simd::vectorized;

/// The numbers of the core's `AdamStep`, which gives the formulas.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Adam {
    pub betas: [f64; 2],
    pub rate: f64,
    pub eps: f64,
    pub shrink: f64,
}

/// Updates `state`, which is the values, their running mean, and their running mean square.
pub fn adam(step: Adam, state: [&mut [f32]; 3], gradient: Source<'_>) -> Result<()> {
    let gradient = gradient.typed::<f32>()?;
    const TASK: usize = 32 * BLOCK;
    let threads = parallel::threads_for(state[0].len().saturating_mul(POLYNOMIAL));
    let [values, means, squares] = state.map(|elements| elements.chunks_mut(TASK));
    parallel::each(
        threads,
        values.zip(means).zip(squares).enumerate(),
        |(task, ((values, means), squares))| {
            let [values, means, squares] =
                [values, means, squares].map(|elements| elements.chunks_mut(BLOCK));
            for (start, ((values, means), squares)) in
                (task * TASK..).step_by(BLOCK).zip(values.zip(means).zip(squares))
            {
                gradient.with_block(start, values.len(), |gradient| {
                    block(step, values, means, squares, gradient)
                });
            }
            Ok(())
        },
    )
}

fn block(step: Adam, values: &mut [f32], means: &mut [f32], squares: &mut [f32], gradient: &[f32]) {
    let Adam { betas: [first, second], rate, eps, shrink } = step;
    let [first, first_rest, second, second_rest, rate, eps, shrink] =
        [first, 1.0 - first, second, 1.0 - second, rate, eps, shrink].map(|number| number as f32);
    vectorized(
        #[inline(always)]
        move || {
            for (((value, mean), square), g) in
                values.iter_mut().zip(means).zip(squares).zip(gradient)
            {
                *mean = *mean * first + g * first_rest;
                *square = *square * second + g * g * second_rest;
                *value = *value * shrink - *mean / (square.sqrt() + eps) * rate;
            }
        },
    );
}
