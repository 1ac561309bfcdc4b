//! A backend that was written against the first release keeps passing the whole suite.

/// The example backend of that release. Never edit it.
#[rustfmt::skip]
#[allow(unreachable_pub)]
mod example;

sconce_backend_tests::conformance_tests!(example::Plain);

/// FNV-1a, whose values no library update can change.
#[test]
fn is_unedited() {
    let bytes = include_bytes!("example.rs").iter().filter(|&&byte| byte != b'\r');
    let hash = bytes.fold(0xcbf29ce484222325, |hash: u64, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100000001b3)
    });
    assert_eq!(hash, 0xf1129eaaf6fe5885);
}
