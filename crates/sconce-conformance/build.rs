//! Lets the binary find LibTorch when it is run on its own.

fn main() {
    if cfg!(feature = "tch") {
        sconce_build::link_libtorch();
    }
}
