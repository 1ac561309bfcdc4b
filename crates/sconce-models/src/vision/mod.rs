//! Models of images.

mod resnet;

pub use resnet::ResNet18;
