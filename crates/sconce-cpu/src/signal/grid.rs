//! Sampling images and volumes at given points.

use sconce_base::{HostSliceMut, Result, with_capacity};

use crate::memory::element::{Real, convert, match_real};
use crate::memory::strided::{Source, Strided};
use crate::parallel::{self, BLOCK, SCALAR};

/// What a point outside the input reads.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Beyond {
    Zeros,
    Border,
    Reflect,
}

/// The options of `grid_sample`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct GridSampling {
    pub nearest: bool,
    pub beyond: Beyond,
    pub align_corners: bool,
}

impl GridSampling {
    /// Fills `out`, `[batch, channels, points]`, from `x`, `[batch, channels, ..]`, at the points of
    /// `grid`, `[batch, points, axes]`. A point's first coordinate belongs to the last axis.
    pub fn apply(&self, x: Source<'_>, grid: Source<'_>, out: HostSliceMut<'_>) -> Result<()> {
        match_real!(out.dtype(), T => self.run::<T>(x.typed()?, &grid.typed::<T>()?.to_wide()?, out.typed()?))
    }

    fn run<T: Real>(&self, x: Strided<'_, T>, grid: &[T], out: &mut [T]) -> Result<()> {
        let [(batch, image_stride), (channels, channel_stride)] =
            [0, 1].map(|axis| (x.axes.shape[axis], x.axes.strides[axis]));
        let (space, points) = (x.axes.split_at(2).1, out.len() / batch / channels);
        let axes = space.shape.len();
        // A task is a block of one image's points, in each channel.
        let mut tasks: Vec<(usize, usize, Vec<&mut [T]>)> =
            with_capacity(batch * points.div_ceil(BLOCK))?;
        let threads =
            parallel::threads_for((out.len() << axes).saturating_add(batch * points * SCALAR));
        for (image, planes) in out.chunks_mut(channels * points).enumerate() {
            let first_task = tasks.len();
            for first in (0..points).step_by(BLOCK) {
                tasks.push((image, first, with_capacity(channels)?));
            }
            for plane in planes.chunks_mut(points) {
                let parts = tasks[first_task..].iter_mut().zip(plane.chunks_mut(BLOCK));
                parts.for_each(|(task, part)| task.2.push(part));
            }
        }
        parallel::each(threads, tasks.into_iter(), |(image, first, planes)| {
            // The offset and the weight of each corner that is inside, and where each point's end.
            let (mut corners, mut ends) = (Vec::<(usize, T)>::new(), Vec::new());
            for point in grid[(image * points + first) * axes..].chunks(axes).take(planes[0].len())
            {
                let sides = |axis: usize| {
                    self.neighbours(convert(point[axes - 1 - axis]), space.shape[axis])
                };
                let sides: [_; 3] = std::array::from_fn(|axis| (axis < axes).then(|| sides(axis)));
                corners.extend((0..1 << axes).filter_map(|corner: usize| {
                    let (element, weight) =
                        (0..axes).try_fold((0, 1.0), |(element, weight), axis| {
                            let (at, share) = sides[axis]?[corner >> axis & 1]?;
                            Some((element + at * space.strides[axis], weight * share))
                        })?;
                    Some((element, convert(weight)))
                }));
                ends.push(corners.len());
            }
            for (channel, plane) in planes.into_iter().enumerate() {
                let (elements, mut start) =
                    (&x.elements[image * image_stride + channel * channel_stride..], 0);
                for (out, &end) in plane.iter_mut().zip(&ends) {
                    let terms = corners[start..end]
                        .iter()
                        .map(|&(element, weight)| elements[element] * weight);
                    (*out, start) = (terms.fold(T::zero(), |sum, term| sum + term), end);
                }
            }
            Ok(())
        })
    }

    /// The samples on both sides of a coordinate from -1 to 1, with their weights, if they are inside.
    fn neighbours(&self, coordinate: f64, len: usize) -> [Option<(usize, f64)>; 2] {
        let last = (len - 1) as f64;
        let (span, margin) = if self.align_corners { (last, 0.0) } else { (last + 1.0, 0.5) };
        let from_edge = (coordinate + 1.0) * (span / 2.0);
        let at = match self.beyond {
            Beyond::Zeros => from_edge - margin,
            Beyond::Border => (from_edge - margin).clamp(0.0, last),
            Beyond::Reflect if span == 0.0 => 0.0,
            Beyond::Reflect => {
                (span - (from_edge.abs() % (2.0 * span) - span).abs() - margin).clamp(0.0, last)
            }
        };
        let inside = |at: f64, weight| (0.0..=last).contains(&at).then_some((at as usize, weight));
        match self.nearest {
            true => [inside(at.round_ties_even(), 1.0), None],
            false => [
                inside(at.floor(), 1.0 - (at - at.floor())),
                inside(at.floor() + 1.0, at - at.floor()),
            ],
        }
    }
}
