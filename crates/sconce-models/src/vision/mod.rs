//! Models of images.

mod dinov2;
mod image_file;
mod processor;
mod resnet;

pub use dinov2::Dinov2;
pub use image_file::read_image;
pub use processor::ImageProcessor;
pub use resnet::ResNet18;
