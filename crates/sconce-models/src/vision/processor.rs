//! Preparing an image as a checkpoint's `preprocessor_config.json` says.

use sconce::prelude::*;
use sconce::{Error, ErrorKind, InterpolateMode, InterpolateOptions};
use serde::Deserialize;

use crate::ModelFiles;

/// The size after resizing. This allows a panorama that is 1,000 times as wide as it is high.
const MOST_PIXELS: usize = 1 << 26;

/// Resizes, crops and normalises images for a checkpoint.
#[derive(Clone, Debug)]
pub struct ImageProcessor {
    resize: Option<(Size, InterpolateOptions)>,
    crop: Option<[usize; 2]>,
    scale: f64,
    mean: [f32; 3],
    std: [f32; 3],
}

/// A field that is left out has its value in the `BitImageProcessor` of `transformers`.
#[derive(Default, Deserialize)]
struct Config {
    do_resize: Option<bool>,
    size: Option<Size>,
    /// One of Pillow's filters.
    resample: Option<u32>,
    do_center_crop: Option<bool>,
    crop_size: Option<Size>,
    do_rescale: Option<bool>,
    rescale_factor: Option<f64>,
    do_normalize: Option<bool>,
    image_mean: Option<[f32; 3]>,
    image_std: Option<[f32; 3]>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(untagged)]
enum Size {
    Exact { height: usize, width: usize },
    Shortest { shortest_edge: usize },
    Bare(usize),
}

impl Size {
    /// The height and width that an image of `old` gets.
    fn of(self, old: [usize; 2]) -> [usize; 2] {
        match self {
            Self::Exact { height, width } => [height, width],
            Self::Shortest { shortest_edge: edge } | Self::Bare(edge) => {
                old.map(|len| edge.saturating_mul(len) / old[0].min(old[1]))
            }
        }
    }
}

impl ImageProcessor {
    /// Reads `preprocessor_config.json`.
    pub fn load(files: &ModelFiles) -> Result<Self> {
        let config: Config = files.json("preprocessor_config.json")?;
        let smooth = |mode| InterpolateOptions::default().mode(mode).antialias(true);
        let filter = match config.resample.unwrap_or(3) {
            0 => InterpolateOptions::default().mode(InterpolateMode::NearestExact),
            2 => smooth(InterpolateMode::Linear),
            3 => smooth(InterpolateMode::Cubic),
            other => {
                return Err(files.unsupported(format!(
                    "resamples by the filter {other}, and only 0, 2 and 3 are supported"
                )));
            }
        };
        let is_on = |switch: Option<bool>| switch.unwrap_or(true);
        let size = |size: Option<Size>| size.unwrap_or(Size::Bare(224));
        let (mean, std) = if is_on(config.do_normalize) {
            let mean = config.image_mean.unwrap_or([0.481_454_66, 0.457_827_5, 0.408_210_73]);
            (mean, config.image_std.unwrap_or([0.268_629_54, 0.261_302_6, 0.275_777_1]))
        } else {
            ([0.0; 3], [1.0; 3])
        };
        if std.contains(&0.0) {
            return Err(files.unsupported("has an image_std of 0"));
        }
        let scale = config.rescale_factor.unwrap_or(1.0 / 255.0);
        Ok(Self {
            resize: is_on(config.do_resize).then(|| (size(config.size), filter)),
            crop: is_on(config.do_center_crop).then(|| size(config.crop_size).of([1, 1])),
            scale: if is_on(config.do_rescale) { scale } else { 1.0 },
            mean,
            std,
        })
    }

    /// Turns `[3, height, width]` values from 0 to 255, as [`read_image`](crate::read_image) gives them,
    /// into the model's `F32` `[3, height, width]`.
    pub fn prepare<B: Backend>(&self, image: Tensor<B>) -> Result<Tensor<B>> {
        let misfit = |what: String| Err(Error::new(ErrorKind::Shape, what));
        let &[3, height @ (1..), width @ (1..)] = image.shape() else {
            return misfit(format!("an image must be [3, height, width], got {:?}", image.shape()));
        };
        let size =
            self.resize.as_ref().map_or([height, width], |(size, _)| size.of([height, width]));
        let crop = self.crop.unwrap_or(size);
        if size[0].saturating_mul(size[1]) > MOST_PIXELS {
            return misfit(format!("{width}x{height} would be resized past {MOST_PIXELS} pixels"));
        }
        if crop[0] > size[0] || crop[1] > size[1] {
            return misfit(format!("an image of {size:?} is smaller than its crop of {crop:?}"));
        }
        // One colour at a time keeps a large photograph's floats small.
        let colors = image.unbind(0)?.into_iter().enumerate().map(|(color, plane)| {
            let mut x = plane.cast(DType::F32)?.reshape([1, 1, height, width])?;
            if let Some((_, filter)) = &self.resize {
                x = x.interpolate(size, *filter)?.clamp(0, 255)?.round()?;
            }
            let [top, left] = [0, 1].map(|axis| (size[axis] - crop[axis]) / 2);
            let x = x.slice(s![0, 0, top..top + crop[0], left..left + crop[1]])?;
            ((x * self.scale)? - self.mean[color])? / self.std[color]
        });
        Tensor::stack(colors, 0)
    }
}
