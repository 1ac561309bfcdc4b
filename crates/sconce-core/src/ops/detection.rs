//! The ops of object detectors. A box is `(left, top, right, bottom)`.

use sconce_cpu::signal::Taps;

use crate::args::IntoTensor;
use crate::domain::Domain;
use crate::error::{ensure, error, op};
use crate::layout::check_shape;
use crate::structured::{self, HostCall, Kernel, Spec, no_gradient};
use crate::{Backend, DType, Order, Result, Slice, Tensor};

/// The most points that a bin of `roi_align` reads on one axis.
const MOST_POINTS: usize = 1 << 16;

/// The options of [`Tensor::roi_align`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RoiAlignOptions {
    spatial_scale: f64,
    sampling_ratio: usize,
    aligned: bool,
}

impl Default for RoiAlignOptions {
    fn default() -> Self {
        Self { spatial_scale: 1.0, sampling_ratio: 0, aligned: false }
    }
}

impl RoiAlignOptions {
    /// What a box's coordinates are multiplied by, to make pixels of the input. The default is 1.
    #[must_use]
    pub fn spatial_scale(self, spatial_scale: f64) -> Self {
        Self { spatial_scale, ..self }
    }

    /// How many points a bin reads on each axis. The default, 0, is as many as the pixels that it spans.
    #[must_use]
    pub fn sampling_ratio(self, sampling_ratio: usize) -> Self {
        Self { sampling_ratio, ..self }
    }

    /// Shifts boxes by half a pixel, so that a pixel's centre is at a half. It is off by default.
    #[must_use]
    pub fn aligned(self, aligned: bool) -> Self {
        Self { aligned, ..self }
    }

    /// The part of an axis of `len` pixels that a box between `edges` reads, and how it makes `bins` of it.
    fn taps(self, edges: [f64; 2], len: usize, bins: usize) -> Result<(usize, usize, Taps)> {
        let [start, end] =
            edges.map(|edge| edge * self.spatial_scale - if self.aligned { 0.5 } else { 0.0 });
        ensure!((end - start).is_finite(), InvalidArgument, "a box reaches from {start} to {end}");
        let extent = if self.aligned { end - start } else { (end - start).max(1.0) };
        let (bin, last) = (extent / bins as f64, len - 1);
        let points =
            if self.sampling_ratio > 0 { self.sampling_ratio } else { bin.ceil() as usize };
        ensure!(
            points <= MOST_POINTS,
            InvalidArgument,
            "a bin reads at most {MOST_POINTS} points on an axis, got {points}"
        );
        // The pixels that the points between two places are next to.
        let pixels = |a: f64, b: f64| {
            last.min(a.min(b) as usize)..last.min((a.max(b) as usize).saturating_add(1)) + 1
        };
        let place = |bins: f64| start + bins * bin;
        let region = pixels(start, place(bins as f64));
        let taps = Taps::new(region.len(), bins, |number, weights| {
            let (own, before) =
                (pixels(place(number as f64), place(number as f64 + 1.0)), weights.len());
            weights.resize(before + own.len(), 0.0);
            let places = (0..points)
                .map(|point| place(number as f64 + (point as f64 + 0.5) / points as f64));
            for at in places
                .filter(|at| (-1.0..=len as f64).contains(at))
                .map(|at| at.clamp(0.0, last as f64))
            {
                weights[before + at as usize - own.start] += (1.0 - at.fract()) / points as f64;
                weights[before + at.ceil() as usize - own.start] += at.fract() / points as f64;
            }
            own.start - region.start
        })?;
        Ok((region.start, region.len(), taps))
    }
}

/// # Object detection
impl<B: Backend> Tensor<B> {
    /// Non-maximum suppression of `[n, 4]` boxes: the `I64` positions of those that are kept, by falling
    /// score. A box is dropped if its intersection over union with a better one that is kept is above
    /// `threshold`.
    #[doc = example!(
        x = [[0.0, 0.0, 4.0, 4.0], [0.0, 0.0, 4.0, 3.0], [5.0, 5.0, 6.0, 6.0]], scores = [0.5, 0.9, 0.1] =>
        x.nms(scores, 0.5)?.to_vec::<i64>()?, [1, 2]
    )]
    pub fn nms(self, scores: impl IntoTensor<B>, threshold: f64) -> Result<Self> {
        let scores = scores.into_tensor()?;
        op("nms", || {
            let classes = Self::zeros(scores.shape(), DType::I64, &self.device());
            self.batched_nms(scores, classes, threshold)
        })
    }

    /// As [`nms`](Self::nms), but a box only drops those that have the same one of the `I64` `classes`.
    #[doc = example!(
        x = [[0.0, 0.0, 4.0, 4.0]; 2], scores = [0.5, 0.9], classes = [0i64, 7] =>
        x.batched_nms(scores, classes, 0.5)?.to_vec::<i64>()?, [1, 0]
    )]
    pub fn batched_nms(
        self,
        scores: impl IntoTensor<B>,
        classes: impl IntoTensor<B>,
        threshold: f64,
    ) -> Result<Self> {
        let (scores, classes) = (scores.into_tensor()?, classes.into_tensor()?);
        op("batched_nms", || {
            Domain::Floats.check(self.dtype)?;
            let &[count, 4] = self.shape() else {
                return Err(error!(Shape, "needs boxes of [n, 4], got {:?}", self.shape()));
            };
            self.check_parameter("scores", &scores, &[count])?;
            self.check_role("classes", &classes, DType::I64)?;
            ensure!(
                classes.shape() == [count],
                Shape,
                "{count} boxes need as many classes, got {:?}",
                classes.shape()
            );
            ensure!(!threshold.is_nan(), InvalidArgument, "the threshold is NaN");
            let order = scores.argsort(0, Order::Descending)?;
            let corners =
                self.detach().widen()?.index_select_unchecked(0, order.clone())?.transpose(0, 1)?;
            let kept = structured::single(
                Suppress(threshold),
                [corners, classes.gather_unchecked(0, &order)?],
            )?;
            order.masked_select(kept)
        })
    }

    /// Pools regions of `[batch, channels, height, width]` into `[regions, channels, size[0], size[1]]`.
    ///
    /// Each row of `boxes` is the position of an image in the batch, and then a box. A bin is the mean of
    /// points that are interpolated linearly. The boxes get no gradient.
    #[doc = example!(
        x = [[[[1.0, 3.0], [5.0, 7.0]]]], boxes = [[0.0, 0.0, 0.0, 1.0, 1.0]] =>
        x.roi_align(boxes, [1, 1], Default::default())?.item::<f64>()?, 4.0
    )]
    pub fn roi_align(
        self,
        boxes: impl IntoTensor<B>,
        size: [usize; 2],
        options: RoiAlignOptions,
    ) -> Result<Self> {
        let boxes = boxes.into_tensor()?;
        op("roi_align", || {
            Domain::Floats.check(self.dtype)?;
            self.check_same_device(&boxes)?;
            Domain::Floats.check(boxes.dtype)?;
            let (&[batch, channels, height @ (1..), width @ (1..)], &[count, 5]) =
                (self.shape(), boxes.shape())
            else {
                let (ours, theirs) = (self.shape(), boxes.shape());
                return Err(error!(
                    Shape,
                    "needs [batch, channels, height, width] with pixels and [regions, 5], got {ours:?} and {theirs:?}"
                ));
            };
            ensure!(!size.contains(&0), InvalidArgument, "the size {size:?} is empty");
            let shape = [count, channels, size[0], size[1]];
            check_shape(&shape)?;
            if count == 0 {
                return self.emptied(&shape);
            }
            let pooled = |&[image, left, top, right, bottom]: &[f64; 5]| {
                ensure!(
                    (0.0..batch as f64).contains(&image),
                    Index,
                    "a box names the image {image}, of {batch}"
                );
                let (y, rows, down) = options.taps([top, bottom], height, size[0])?;
                let (x, columns, across) = options.taps([left, right], width, size[1])?;
                let region = [
                    (image as usize).into(),
                    (..).into(),
                    Slice::from(y..y + rows),
                    (x..x + columns).into(),
                ];
                self.clone().slice(region)?.resampled("roi_align", vec![down, across])
            };
            Self::stack(boxes.download_reals("roi_align")?.as_chunks().0.iter().map(pooled), 0)
        })
    }
}

/// Its inputs are `[4, boxes]` by falling score, and their classes.
struct Suppress(f64);

impl Kernel for Suppress {
    fn name(&self) -> &'static str {
        "nms"
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        Ok(vec![Spec::new(DType::Bool, inputs[1].shape())?])
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (corners, classes, [out]) = (call.input(0)?, call.input(1)?, call.outputs()?);
        sconce_cpu::index::suppress_overlaps(corners, classes, self.0, out.typed()?)
    }
}

no_gradient!(Suppress);
