//! Making a large new buffer cheap to write for the first time.

use sconce_base::BufferInfo;

/// The size of a huge page, on the systems that matter here.
const HUGE_PAGE: usize = 2 << 20;

/// Asks Linux to back a large, untouched host buffer with huge pages. Elsewhere it does nothing.
///
/// Faulting in 4 KiB pages one by one takes several times as long as most ops do.
#[inline]
pub fn advise_huge_pages(buffer: BufferInfo) {
    let bytes = buffer.len.saturating_mul(buffer.dtype.size());
    if bytes >= 2 * HUGE_PAGE {
        let skipped = buffer.address.wrapping_neg() % HUGE_PAGE;
        advise(buffer.address.wrapping_add(skipped), (bytes - skipped) / HUGE_PAGE * HUGE_PAGE);
    }
}

#[cfg(target_os = "linux")]
fn advise(address: usize, bytes: usize) {
    // SAFETY: this advice changes no memory's contents or permissions, wherever it points. If it
    // is refused, the buffer keeps its small pages.
    unsafe { libc::madvise(std::ptr::without_provenance_mut(address), bytes, libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
fn advise(_: usize, _: usize) {}
