fn main() {
    if cfg!(feature = "rpath") {
        sconce_build::link_libtorch();
    }
}
