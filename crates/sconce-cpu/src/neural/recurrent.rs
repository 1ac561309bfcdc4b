//! The steps of an LSTM or a GRU, and their gradients.
//!
//! Sequences do not depend on each other, so a thread takes some through all the steps, and waits for no other.

use rten_simd::SimdUnaryOp;
use rten_vecmath::{Sigmoid, Tanh};
use sconce_base::Result;

use crate::memory::matrix::{Matrix, MatrixMut};
use crate::memory::scratch::with_floats;
use crate::parallel;
use crate::product::gemm;
use crate::simd::{zip, zip2};

/// The sequences in a task.
const SEQUENCES: usize = 16;

/// What a step keeps for its gradient, in widths of the state: the gates, and an LSTM's cell state or the
/// hidden state's share of a GRU's last gate.
pub const KEPT: usize = 5;

/// One layer in one direction. All slices are row-major.
#[derive(Clone, Copy)]
pub struct Recurrence<'a> {
    /// An LSTM has four gates, and a GRU three.
    pub gates: usize,
    /// The steps in a sequence.
    pub length: usize,
    /// The width of the state.
    pub width: usize,
    /// Whether the last step comes first.
    pub is_reversed: bool,
    /// `[gates * width, width]`
    pub weight: &'a [f32],
    /// `[batch, 2, width]`: the hidden state and the cell state before the first step.
    pub start: &'a [f32],
}

impl Recurrence<'_> {
    /// From the input's share of the gates, `[batch, length, gates * width]`, fills `states`, which is
    /// `[batch, length + 1, width]`, with each hidden state and the last cell state.
    pub fn forward(
        self,
        inputs: &[f32],
        bias: &[f32],
        states: &mut [f32],
        kept: &mut [f32],
    ) -> Result<()> {
        let Self { gates, length, width, .. } = self;
        let (all, weight) = (gates * width, Matrix::row_major(self.weight, width).transposed());
        let tasks = states
            .chunks_mut(SEQUENCES * (length + 1) * width)
            .zip(kept.chunks_mut(SEQUENCES * length * KEPT * width));
        parallel::each(self.threads(), tasks.enumerate(), |(task, (states, kept))| {
            let (first, rows) = (task * SEQUENCES, states.len() / (length + 1) / width);
            with_floats(rows * (2 * width + all), |space| {
                let (carried, shares) = space.split_at_mut(rows * 2 * width);
                carried.copy_from_slice(&self.start[first * 2 * width..][..rows * 2 * width]);
                for step in (0..length).map(|turn| self.step(turn)) {
                    let hidden = Matrix::new(carried, [rows, width], [2 * width, 1]);
                    gemm::single(&hidden, weight, Some(bias), MatrixMut::row_major(shares, all))?;
                    for (row, (carried, share)) in
                        carried.chunks_mut(2 * width).zip(shares.chunks(all)).enumerate()
                    {
                        let input = &inputs[((first + row) * length + step) * all..][..all];
                        let kept =
                            &mut kept[(row * length + step) * KEPT * width..][..KEPT * width];
                        if gates == 4 {
                            lstm_step(input, share, carried, kept)
                        } else {
                            gru_step(input, share, carried, kept)
                        }
                        states[(row * (length + 1) + step) * width..][..width]
                            .copy_from_slice(&carried[..width]);
                    }
                }
                for (states, carried) in
                    states.chunks_mut((length + 1) * width).zip(carried.chunks(2 * width))
                {
                    states[length * width..].copy_from_slice(&carried[width..]);
                }
                Ok(())
            })
        })
    }

    /// From the gradient of `states`, fills those of the input's share of the gates, of `start`, and for a GRU of
    /// the hidden state's share. An LSTM's two shares have one gradient.
    pub fn backward(
        self,
        [g, states, kept]: [&[f32]; 3],
        [of_inputs, of_start, of_shares]: [&mut [f32]; 3],
    ) -> Result<()> {
        let Self { gates, length, width, .. } = self;
        let (all, weight) = (gates * width, Matrix::row_major(self.weight, width));
        let (len, mut of_shares) =
            (SEQUENCES * length * all, of_shares.chunks_mut(SEQUENCES * length * all));
        let tasks = of_inputs.chunks_mut(len).zip(of_start.chunks_mut(SEQUENCES * 2 * width));
        let tasks = tasks.map(|task| (task, of_shares.next().unwrap_or_default()));
        parallel::each(
            self.threads(),
            tasks.enumerate(),
            |(task, ((of_inputs, carried), of_shares))| {
                let (first, rows) = (task * SEQUENCES, carried.len() / (2 * width));
                let state = |row: usize, step: usize| ((first + row) * (length + 1) + step) * width;
                for (row, carried) in carried.chunks_mut(2 * width).enumerate() {
                    carried[..width].fill(0.0);
                    carried[width..].copy_from_slice(&g[state(row, length)..][..width]);
                }
                with_floats(rows * width, |through| {
                    for turn in (0..length).rev() {
                        let (step, before) =
                            (self.step(turn), turn.checked_sub(1).map(|turn| self.step(turn)));
                        for (row, carried) in carried.chunks_mut(2 * width).enumerate() {
                            let kept_at = |step| {
                                &kept[((first + row) * length + step) * KEPT * width..]
                                    [..KEPT * width]
                            };
                            let start = &self.start[(first + row) * 2 * width..][..2 * width];
                            let (g, place) =
                                (&g[state(row, step)..][..width], (row * length + step) * all);
                            let out = &mut of_inputs[place..][..all];
                            if gates == 4 {
                                let cell = before
                                    .map_or(&start[width..], |step| &kept_at(step)[4 * width..]);
                                lstm_back(g, kept_at(step), cell, carried, out);
                            } else {
                                let hidden = before.map_or(&start[..width], |step| {
                                    &states[state(row, step)..][..width]
                                });
                                gru_back(
                                    g,
                                    kept_at(step),
                                    hidden,
                                    &mut carried[..width],
                                    [out, &mut of_shares[place..][..all]],
                                );
                            }
                        }
                        let shares: &[f32] = if gates == 4 { of_inputs } else { of_shares };
                        let shares =
                            Matrix::new(&shares[step * all..], [rows, all], [length * all, 1]);
                        gemm::single(&shares, weight, None, MatrixMut::row_major(through, width))?;
                        for (carried, through) in
                            carried.chunks_mut(2 * width).zip(through.chunks(width))
                        {
                            zip(&mut carried[..width], through, |direct, through| direct + through);
                        }
                    }
                    Ok(())
                })
            },
        )
    }

    fn step(self, turn: usize) -> usize {
        if self.is_reversed { self.length - 1 - turn } else { turn }
    }

    fn threads(self) -> usize {
        let work =
            gemm::work(self.start.len() / 2 * self.gates, self.width.saturating_mul(self.length));
        parallel::threads_for(work).min(self.start.len().div_ceil(SEQUENCES * 2 * self.width))
    }
}

/// The first `N` runs of `width` elements.
#[inline(always)]
fn runs<const N: usize>(elements: &[f32], width: usize) -> [&[f32]; N] {
    std::array::from_fn(|at| &elements[at * width..][..width])
}

#[inline(always)]
fn runs_mut<const N: usize>(elements: &mut [f32], width: usize) -> [&mut [f32]; N] {
    let mut runs = elements.chunks_exact_mut(width);
    std::array::from_fn(|_| &mut runs.next().unwrap_or_default()[..width])
}

fn lstm_step(input: &[f32], share: &[f32], carried: &mut [f32], kept: &mut [f32]) {
    let width = carried.len() / 2;
    zip2(kept, input, share, |_, input, share| input + share);
    Sigmoid {}.map_mut(&mut kept[..2 * width]);
    let ([enter, forget, new, leave, kept_cell], [hidden, cell]) =
        (runs_mut(kept, width), runs_mut(carried, width));
    Tanh {}.map_mut(new);
    Sigmoid {}.map_mut(leave);
    zip(cell, forget, |cell, forget| cell * forget);
    zip2(cell, enter, new, |cell, enter, new| cell + enter * new);
    kept_cell.copy_from_slice(cell);
    hidden.copy_from_slice(cell);
    Tanh {}.map_mut(hidden);
    zip(hidden, leave, |hidden, leave| hidden * leave);
}

/// `carried` has the gradients of the states after the step, and gets those before it, but for the weight's part.
fn lstm_back(g: &[f32], kept: &[f32], before: &[f32], carried: &mut [f32], out: &mut [f32]) {
    let width = g.len();
    let ([enter, forget, new, leave, cell], [of_hidden, of_cell]) =
        (runs(kept, width), runs_mut(carried, width));
    let [of_enter, of_forget, of_new, of_leave] = runs_mut(out, width);
    of_leave.copy_from_slice(cell);
    Tanh {}.map_mut(of_leave);
    zip2(of_hidden, g, leave, |later, g, leave| (later + g) * leave);
    zip2(of_cell, of_hidden, of_leave, |later, g, tanh| later + g * (1.0 - tanh * tanh));
    zip2(of_leave, of_hidden, leave, |tanh, g, leave| tanh * g * (1.0 - leave));
    zip2(of_new, of_cell, enter, |_, g, enter| g * enter);
    zip(of_cell, forget, |g, forget| g * forget);
    of_enter.copy_from_slice(of_new);
    zip2(of_enter, new, enter, |g, new, enter| g * new * (1.0 - enter));
    zip(of_new, new, |g, new| g * (1.0 - new * new));
    of_forget.copy_from_slice(of_cell);
    zip2(of_forget, before, forget, |g, before, forget| g * before * (1.0 - forget));
    of_hidden.fill(0.0);
}

fn gru_step(input: &[f32], share: &[f32], carried: &mut [f32], kept: &mut [f32]) {
    let width = carried.len() / 2;
    zip2(&mut kept[..2 * width], input, share, |_, input, share| input + share);
    Sigmoid {}.map_mut(&mut kept[..2 * width]);
    let [reset, update, new, last_share, unused] = runs_mut(kept, width);
    last_share.copy_from_slice(&share[2 * width..]);
    new.copy_from_slice(&input[2 * width..]);
    zip2(new, reset, last_share, |input, reset, share| input + reset * share);
    Tanh {}.map_mut(new);
    zip2(&mut carried[..width], new, update, |hidden, new, update| (hidden - new) * update + new);
    unused.fill(0.0);
}

fn gru_back(
    g: &[f32],
    kept: &[f32],
    before: &[f32],
    of_hidden: &mut [f32],
    [of_input, of_share]: [&mut [f32]; 2],
) {
    let width = g.len();
    let ([reset, update, new, last_share], [of_reset, of_update, of_new]) =
        (runs(kept, width), runs_mut(of_input, width));
    zip(of_hidden, g, |later, g| later + g);
    zip2(of_new, of_hidden, update, |_, g, update| g * (1.0 - update));
    zip2(of_update, before, new, |_, before, new| before - new);
    zip2(of_update, of_new, update, |gap, g, update| gap * g * update);
    zip(of_new, new, |g, new| g * (1.0 - new * new));
    let (of_gates, of_last) = of_share.split_at_mut(2 * width);
    zip2(of_last, of_new, reset, |_, g, reset| g * reset);
    of_reset.copy_from_slice(of_last);
    zip2(of_reset, last_share, reset, |g, share, reset| g * share * (1.0 - reset));
    of_gates.copy_from_slice(&of_input[..2 * width]);
    zip(of_hidden, update, |g, update| g * update);
}
