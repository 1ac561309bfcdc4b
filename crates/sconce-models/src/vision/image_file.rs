//! Reading a PNG or a JPEG.

use std::path::Path;

use image::error::{LimitError, LimitErrorKind};
use image::{DynamicImage, ImageDecoder, ImageError, ImageReader, Limits, RgbaImage};
use sconce::prelude::*;
use sconce::{Error, ErrorKind};

/// A phone's largest photograph has 200 million.
const MOST_PIXELS: u64 = 250_000_000;

/// Reads a PNG or a JPEG of at most 250 million pixels as `U8` `[3, height, width]`, in RGB.
///
/// It is turned as its EXIF data says, and what is transparent is laid over white.
pub fn read_image<B: Backend>(path: impl AsRef<Path>, device: &Device<B>) -> Result<Tensor<B>> {
    let path = path.as_ref();
    let image = decode(path).map_err(|cause| {
        let (kind, what) = match cause {
            ImageError::Limits(_) => {
                (ErrorKind::Unsupported, format!("is too large: the limit is {MOST_PIXELS} pixels"))
            }
            ImageError::IoError(cause) => (ErrorKind::Io, format!("cannot be read: {cause}")),
            cause => (ErrorKind::Format, format!("is not a PNG or JPEG that can be read: {cause}")),
        };
        Error::new(kind, format!("the image {} {what}", path.display()))
    })?;
    let over_white = |value: u8, alpha: u8| {
        255 - ((u32::from(255 - value) * u32::from(alpha) + 127) / 255) as u8
    };
    let colors = image.pixels().flat_map(|it| [0, 1, 2].map(|color| over_white(it[color], it[3])));
    let shape = (image.height(), image.width(), 3);
    Tensor::from_vec(colors.collect(), shape, device)?.permute([2, 0, 1])
}

fn decode(path: &Path) -> Result<RgbaImage, ImageError> {
    // The first bytes tell the format, whatever the name ends in.
    let mut reader = ImageReader::open(path)?.with_guessed_format()?;
    let mut limits = Limits::default();
    limits.max_alloc = Some(MOST_PIXELS * 8);
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    if u64::from(width) * u64::from(height) > MOST_PIXELS {
        return Err(ImageError::Limits(LimitError::from_kind(LimitErrorKind::DimensionError)));
    }
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image.into_rgba8())
}
