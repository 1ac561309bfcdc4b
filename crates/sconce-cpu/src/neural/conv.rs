//! Convolution, as a product of the filters and the windows. The windows are gathered a panel at a
//! time, so they never exist as a whole.

use std::array::from_fn;

use sconce_base::{Convolution, HostSliceMut, Result, out_of_memory};

use crate::memory::matrix::{Matrix, MatrixMut};
use crate::memory::scratch::with_floats;
use crate::memory::strided::{Source, Strided};
use crate::parallel;
use crate::product::gemm::{self, Base, Factor, Single};
use crate::product::matmul::{match_single, write_wide};
use crate::simd::vectorized;

/// How many floats a run of pixels is copied in at once.
const PIECE: usize = 8;

/// Slides `weight` over `x`, and adds `bias` to each channel.
pub fn conv2d(
    x: Source<'_>,
    weight: Source<'_>,
    bias: Option<Source<'_>>,
    sliding: &Convolution,
    out: HostSliceMut<'_>,
) -> Result<()> {
    match_single!(out.dtype(), T => {
        let bias = bias.map(|bias| bias.typed::<T>()?.to_wide()).transpose()?;
        let filters = weight.typed::<T>()?.to_wide()?;
        run::<T>(x.typed()?, &filters, weight.shape, bias.as_deref(), sliding, out.typed()?)
    })
}

fn run<T: Single>(
    x: Strided<'_, T>,
    filters: &[f32],
    shape: &[usize],
    bias: Option<&[f32]>,
    sliding: &Convolution,
    out: &mut [T],
) -> Result<()> {
    let (groups, pixels) = (sliding.groups, sliding.output[0] * sliding.output[1]);
    let (outputs, channels) = (shape[0] / groups, shape[1]);
    let depth = filters.len() / shape[0];
    let padded = [0, 1].map(|axis| x.axes.shape[axis + 2] + 2 * sliding.padding[axis]);
    let len = [padded[0], padded[1], channels].into_iter().try_fold(1, usize::checked_mul);
    let len = len.ok_or_else(|| out_of_memory(T::DTYPE, usize::MAX))?;
    let mut places = Vec::new();
    places.try_reserve_exact(depth).map_err(|_| out_of_memory(T::DTYPE, depth))?;
    for (channel, y) in (0..channels).flat_map(|channel| (0..shape[2]).map(move |y| (channel, y))) {
        let row = (channel * padded[0] + y * sliding.dilation[0]) * padded[1];
        places.extend((0..shape[3]).map(|x| row + x * sliding.dilation[1]));
    }
    let work = gemm::work(outputs.max(8) * pixels, depth);
    parallel::divisible_units(out, outputs * pixels, work, &|number, out| {
        let (image, group, strides) = (number / groups, number % groups, x.axes.strides);
        let planes = x.part(image * strides[0] + group * channels * strides[1], x.axes);
        with_floats(len.saturating_add(PIECE), |cells| {
            pad(planes, sliding.padding, padded, &mut cells[..len])?;
            let windows = Windows { cells, padded_width: padded[1], places: &places, sliding };
            let filters =
                Matrix::row_major(&filters[group * outputs * depth..][..outputs * depth], depth);
            write_wide(out, |out| {
                for (row, &bias) in
                    out.chunks_mut(pixels).zip(bias.map_or(&[][..], |it| &it[group * outputs..]))
                {
                    row.fill(bias);
                }
                let base = if bias.is_some() { Base::Held } else { Base::Zero };
                gemm::blocked(&filters, &windows, base, MatrixMut::row_major(out, pixels))
            })
        })
    })
}

/// Fills `out` with the first planes of `x`, each inside a border of zeros.
fn pad<T: Single>(
    x: Strided<'_, T>,
    padding: [usize; 2],
    padded: [usize; 2],
    out: &mut [f32],
) -> Result<()> {
    let plane = x.axes.split_at(2).1;
    parallel::units(out, padded[0] * padded[1], padded[0] * padded[1], &|channel, out| {
        if padding != [0, 0] {
            out.fill(0.0);
        }
        let from = Matrix::of(x.part(channel * x.axes.strides[1], plane));
        from.read([0, 0], &mut MatrixMut::row_major(out, padded[1]).part(padding, from.shape()));
        Ok(())
    })
}

/// A row for each place in a window, and a column for each window.
struct Windows<'a> {
    /// The padded planes, and then a [`PIECE`] of anything.
    cells: &'a [f32],
    padded_width: usize,
    /// The cell of each place of the first window.
    places: &'a [usize],
    sliding: &'a Convolution,
}

impl Windows<'_> {
    /// The first cell of the window `number`.
    fn start(&self, number: usize) -> usize {
        let ([_, columns], [down, across]) = (self.sliding.output, self.sliding.stride);
        number / columns * down * self.padded_width + number % columns * across
    }

    /// Fills `out` with `places` of at most a [`PIECE`] of windows.
    fn read_piece(&self, places: &[usize], starts: &[usize], mut out: MatrixMut<'_>) {
        // Neighbouring windows mostly start in neighbouring cells, up to the end of a row of them.
        let follows = |at: usize, from: usize| starts[at] == starts[from] + at - from;
        let turn = (0..starts.len()).take_while(|&at| follows(at, 0)).count();
        if starts.len() < PIECE || !(turn..PIECE).all(|at| follows(at, turn)) {
            for (column, &start) in starts.iter().enumerate() {
                let (cells, mut out) =
                    (&self.cells[start..], out.part([0, column], [places.len(), 1]));
                places.iter().enumerate().for_each(|(row, &place)| out.row(row)[0] = cells[place]);
            }
            return;
        }
        let [before, after] =
            [starts[0], starts[PIECE - 1] + 1 - PIECE].map(|start| &self.cells[start..]);
        let picks: [u32; PIECE] = from_fn(|at| if at < turn { u32::MAX } else { 0 });
        vectorized(
            #[inline(always)]
            move || {
                let mut out = out.part([0, 0], [places.len(), PIECE]);
                for (row, &place) in places.iter().enumerate() {
                    let (a, b) = (&before[place..place + PIECE], &after[place..place + PIECE]);
                    let pick =
                        |at: usize| a[at].to_bits() & picks[at] | b[at].to_bits() & !picks[at];
                    out.row(row)
                        .copy_from_slice(&from_fn::<_, PIECE, _>(|at| f32::from_bits(pick(at))));
                }
            },
        );
    }
}

impl Factor for Windows<'_> {
    fn shape(&self) -> [usize; 2] {
        [self.places.len(), self.sliding.output[0] * self.sliding.output[1]]
    }

    fn read(&self, corner: [usize; 2], out: &mut MatrixMut<'_>) {
        let [rows, columns] = out.shape();
        for left in (0..columns).step_by(PIECE) {
            let (mut starts, len) = ([0; PIECE], PIECE.min(columns - left));
            (0..len).for_each(|at| starts[at] = self.start(corner[1] + left + at));
            let places = &self.places[corner[0]..][..rows];
            self.read_piece(places, &starts[..len], out.part([0, left], [rows, len]));
        }
    }
}
