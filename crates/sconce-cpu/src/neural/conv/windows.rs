//! The windows of an input as a matrix. It is gathered a panel at a time, and never exists as a whole.

use std::array::from_fn;

use sconce_base::{DType, Result, out_of_memory, with_capacity};

use super::Sliding;
use crate::memory::matrix::{Matrix, MatrixMut};
use crate::memory::scratch::with_floats;
use crate::memory::strided::Strided;
use crate::parallel;
use crate::product::gemm::{Factor, Single};
use crate::simd::vectorized;

/// How many floats a run of pixels is copied in at once.
const PIECE: usize = 8;

/// Where the windows are in one group of channels, once that is padded.
pub(super) struct Unfolding<'a> {
    sliding: &'a Sliding,
    padded: [usize; 3],
    len: usize,
    /// The offset of each place of the first window.
    places: Vec<usize>,
}

impl<'a> Unfolding<'a> {
    pub(super) fn new(sliding: &'a Sliding, channels: usize) -> Result<Self> {
        let Sliding { input, size, padding, dilation, .. } = *sliding;
        let padded: [usize; 3] = from_fn(|axis| input[axis] + 2 * padding[axis]);
        let len = padded.into_iter().try_fold(channels, usize::checked_mul);
        let len = len.ok_or_else(|| out_of_memory(DType::F32, usize::MAX))?;
        let mut places = with_capacity(channels * sliding.places())?;
        for (channel, z) in
            (0..channels).flat_map(|channel| (0..size[0]).map(move |z| (channel, z)))
        {
            for y in 0..size[1] {
                let row = ((channel * padded[0] + z * dilation[0]) * padded[1] + y * dilation[1])
                    * padded[2];
                places.extend((0..size[2]).map(|x| row + x * dilation[2]));
            }
        }
        Ok(Self { sliding, padded, len, places })
    }

    /// Lends the windows of one group of one image of `x`, which may lack the axis of depth.
    pub(super) fn with_windows<T: Single>(
        &self,
        x: Strided<'_, T>,
        [image, group]: [usize; 2],
        body: impl FnOnce(&dyn Factor) -> Result<()>,
    ) -> Result<()> {
        let (strides, channels) = (x.axes.strides, x.axes.shape[1] / self.sliding.groups);
        let planes = x.part(image * strides[0] + group * channels * strides[1], x.axes);
        // Windows of one pixel each are the channels themselves.
        let Sliding { input, output, padding, .. } = *self.sliding;
        let is_pointwise = self.places.len() == channels && input == output && padding == [0; 3];
        if is_pointwise && x.axes.split_at(2).1.is_contiguous() {
            return body(&Matrix::new(
                planes.elements,
                [channels, self.sliding.count()],
                [strides[1], 1],
            ));
        }
        with_floats(self.len.saturating_add(PIECE), |elements| {
            self.pad(planes, &mut elements[..self.len])?;
            body(&Windows { elements, unfolding: self })
        })
    }

    /// Fills `out` with the first channels of `x`, each inside a border of zeros.
    fn pad<T: Single>(&self, x: Strided<'_, T>, out: &mut [f32]) -> Result<()> {
        let (Sliding { input, padding, .. }, [depth, height, width]) = (*self.sliding, self.padded);
        let (strides, plane) = (x.axes.strides, x.axes.split_at(x.axes.shape.len() - 2).1);
        parallel::units(out, height * width, height * width, &|number, out| {
            if padding != [0; 3] {
                out.fill(0.0);
            }
            if let Some(z) = (number % depth).checked_sub(padding[0]).filter(|&z| z < input[0]) {
                let from = Matrix::of(x.part(number / depth * strides[1] + z * strides[2], plane));
                let mut out = MatrixMut::row_major(out, width);
                from.read([0, 0], &mut out.part([padding[1], padding[2]], from.shape()));
            }
            Ok(())
        })
    }
}

/// A row for each place in a window, and a column for each window.
struct Windows<'a> {
    /// The padded channels, and then a [`PIECE`] of anything.
    elements: &'a [f32],
    unfolding: &'a Unfolding<'a>,
}

impl Windows<'_> {
    /// The offset of each window from `number` on.
    fn starts(&self, number: usize) -> impl FnMut() -> usize {
        let Unfolding { sliding, padded: [_, height, width], .. } = *self.unfolding;
        let Sliding { output: [_, rows, columns], stride, .. } = *sliding;
        let (mut z, mut y, mut x) =
            (number / columns / rows, number / columns % rows, number % columns);
        move || {
            let start = (z * stride[0] * height + y * stride[1]) * width + x * stride[2];
            (z, y, x) = match (y + 1 == rows, x + 1 == columns) {
                (_, false) => (z, y, x + 1),
                (false, true) => (z, y + 1, 0),
                (true, true) => (z + 1, 0, 0),
            };
            start
        }
    }

    /// Fills `out` with `places` of `N` windows of one row, which are `STRIDE` elements apart from `start` on.
    fn read_line<const N: usize, const STRIDE: usize>(
        &self,
        places: &[usize],
        start: usize,
        mut out: MatrixMut<'_>,
    ) {
        let elements = &self.elements[start..];
        vectorized(
            #[inline(always)]
            move || {
                let mut out = out.part([0, 0], [places.len(), N]);
                for (row, &place) in places.iter().enumerate() {
                    let line = &elements[place..][..N * STRIDE];
                    out.row(row).copy_from_slice(&from_fn::<_, N, _>(|at| line[at * STRIDE]));
                }
            },
        );
    }

    /// Fills `out` with `places` of at most a [`PIECE`] of windows.
    fn read_piece(&self, places: &[usize], starts: &[usize], mut out: MatrixMut<'_>) {
        // Neighbouring windows mostly start at neighbouring offsets, up to the end of a row of them.
        let follows = |at: usize, from: usize| starts[at] == starts[from] + at - from;
        let turn = (0..starts.len()).take_while(|&at| follows(at, 0)).count();
        if starts.len() < PIECE || !(turn..PIECE).all(|at| follows(at, turn)) {
            for (column, &start) in starts.iter().enumerate() {
                let (elements, mut out) =
                    (&self.elements[start..], out.part([0, column], [places.len(), 1]));
                places
                    .iter()
                    .enumerate()
                    .for_each(|(row, &place)| out.row(row)[0] = elements[place]);
            }
            return;
        }
        let [before, after] =
            [starts[0], starts[PIECE - 1] + 1 - PIECE].map(|start| &self.elements[start..]);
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
        [self.unfolding.places.len(), self.unfolding.sliding.count()]
    }

    fn read(&self, corner: [usize; 2], out: &mut MatrixMut<'_>) {
        let ([rows, columns], mut next) = (out.shape(), self.starts(corner[1]));
        let places = &self.unfolding.places[corner[0]..][..rows];
        let (Sliding { output: [.., width], stride: [.., stride], .. }, mut left) =
            (*self.unfolding.sliding, 0);
        while left < columns {
            let in_row = (width - (corner[1] + left) % width).min(columns - left);
            let (len, read): (_, fn(_, _, _, MatrixMut<'_>)) = match (stride, in_row) {
                (1, 32..) => (32, Self::read_line::<32, 1>),
                (1, 16..) => (16, Self::read_line::<16, 1>),
                (2, 16..) => (16, Self::read_line::<16, 2>),
                (2, 8..) => (8, Self::read_line::<8, 2>),
                _ => {
                    let (mut starts, len) = ([0; PIECE], PIECE.min(columns - left));
                    starts[..len].fill_with(&mut next);
                    self.read_piece(places, &starts[..len], out.part([0, left], [rows, len]));
                    left += len;
                    continue;
                }
            };
            read(self, places, next(), out.part([0, left], [rows, len]));
            left += len;
            next = self.starts(corner[1] + left);
        }
    }
}
