//! DINOv2, and reading images.

use std::fs;
use std::path::Path;

use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, GrayAlphaImage, ImageEncoder, ImageFormat, LumaA};
use sconce::prelude::*;
use sconce::{AnyBackend, NdArray};
use sconce_models::{Dinov2, ModelFiles, read_image};
use serde_json::Value;

use crate::{data, devices, embed, read_json};

fn pixels(path: impl AsRef<Path>) -> Tensor<NdArray> {
    read_image(path, &Device::default()).unwrap().cast(DType::F32).unwrap()
}

#[test]
fn pooled_features_match_pytorch() -> Result<()> {
    let matrix = |mut output: Value| {
        let rows: Vec<Vec<f32>> = serde_json::from_value(output["embeddings"].take()).unwrap();
        Tensor::<NdArray>::from_vec(rows.concat(), [rows.len(), 384], &Device::default())
    };
    let expected = matrix(read_json("dinov2.json"))?;
    for device in devices() {
        let output =
            embed(&["--json", "--device", device, "--image", &data("shapes.png")]).unwrap();
        let found = matrix(serde_json::from_str(&output).unwrap())?;
        let cosine: f32 = found.cosine_similarity(&expected, 1, 0.0)?.item()?;
        assert!(cosine > 0.999, "{cosine} on {device}");
    }
    Ok(())
}

#[test]
fn a_gated_model_matches_transformers_on_an_oblong_image() -> Result<()> {
    let expected = read_json("dinov2/expected.json")["features"].take();
    let expected: Vec<f32> = serde_json::from_value(expected).unwrap();
    for device in devices() {
        let device: Device<AnyBackend> = device.parse()?;
        let image =
            Tensor::arange(0, 120, 1, DType::F32, &device)?.sin()?.reshape([1, 3, 4, 10])?;
        let found = Dinov2::load(&ModelFiles::open(&data("dinov2"))?, &device)?.forward(image)?;
        assert!(found.allclose(Tensor::from_slice(&expected, [1, 11, 4], &device), 0.0, 1e-5)?);
    }
    Ok(())
}

#[test]
fn depth_alpha_rotation_and_the_name_do_not_change_the_picture() -> Result<()> {
    let (folder, original) =
        (tempfile::tempdir().unwrap(), image::open(data("shapes.png")).unwrap());
    let (path, expected) = (folder.path().join("PHOTO.JPG"), pixels(data("shapes.png")));
    let saved = |image: DynamicImage| {
        image.save_with_format(&path, ImageFormat::Png).unwrap();
        pixels(&path)
    };
    assert!(saved(original.to_rgba16().into()).allclose(&expected, 0.0, 0.0)?);
    let grey = GrayAlphaImage::from_fn(3, 1, |x, _| LumaA([55, [255, 51, 0][x as usize]]));
    assert_eq!(saved(grey.into()).to_vec::<f32>()?, [55.0, 215.0, 255.0].repeat(3));

    // One EXIF entry, the orientation 6: turn it clockwise.
    let exif = b"MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let mut encoder = JpegEncoder::new_with_quality(fs::File::create(&path).unwrap(), 95);
    encoder.set_exif_metadata(exif.to_vec()).unwrap();
    original.rotate270().to_rgb8().write_with_encoder(encoder).unwrap();
    assert!((pixels(&path) - expected)?.abs()?.mean(..)?.item::<f32>()? < 2.0);
    Ok(())
}

#[test]
fn a_file_that_is_no_image_or_too_large_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let (png, mut huge) = (fs::read(data("shapes.png")).unwrap(), Vec::new());
    DynamicImage::new_rgb8(8, 8).write_with_encoder(JpegEncoder::new(&mut huge)).unwrap();
    let frame = huge.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    huge[frame + 5..frame + 9].fill(0x7f);
    let table = [
        ("notes.txt", &b"plain words"[..], "not a PNG or JPEG"),
        ("empty.png", &[], "cannot be read"),
        ("cut.png", &png[..png.len() / 2], "be read"),
        ("huge.jpg", &huge, "250000000 pixels"),
    ];
    for (name, bytes, expected) in table {
        let path = folder.path().join(name);
        fs::write(&path, bytes).unwrap();
        let message = read_image(path, &Device::<NdArray>::default()).unwrap_err().to_string();
        assert!(message.contains(name) && message.contains(expected), "{message}");
    }
}
