//! Reuse and loading, as the allocator and the operating system see it.
//!
//! Those figures belong to the whole process, so this is one test, in a binary of its own.

#![cfg(feature = "ndarray")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use sconce::memory;
use sconce::prelude::*;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call is passed on to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller keeps the contract of `alloc`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System.alloc`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn memory_is_as_promised() -> Result<()> {
    check::<sconce::NdArray>(true)?;
    #[cfg(feature = "candle")]
    check::<sconce::Candle>(true)?;
    #[cfg(feature = "tch")]
    check::<sconce::LibTorch>(false)?;

    // These come last, since the free heap that they leave would blur the other figures.
    #[cfg(target_os = "linux")]
    {
        check_scratch::<sconce::NdArray>()?;
        #[cfg(feature = "candle")]
        check_scratch::<sconce::Candle>()?;
        #[cfg(feature = "tch")]
        check_scratch::<sconce::LibTorch>()?;
    }
    Ok(())
}

fn check<B: Backend>(keeps_vecs: bool) -> Result<()> {
    one_owner_keeps_its_buffer::<B>(keeps_vecs)?;
    if keeps_vecs {
        the_pool_is_bounded::<B>()?;
    }
    #[cfg(target_os = "linux")]
    shadowing_peaks_at_one_tensor::<B>()?;
    #[cfg(all(target_os = "linux", feature = "nn"))]
    loading_peaks_at_the_model_and_one_tensor::<B>()?;
    Ok(())
}

fn one_owner_keeps_its_buffer<B: Backend>(keeps_vecs: bool) -> Result<()> {
    let device = Device::<B>::default();
    let (a, patch) =
        (Tensor::full([4000], 5.0, DType::F32, &device)?, Tensor::ones([2], DType::F32, &device)?);
    let data = vec![0.0f32; 4000];
    let pointer = data.as_ptr();
    let x = Tensor::from_vec(data, [4000], &device)?;
    let (address, allocations) = (x.storage_address(), ALLOCATIONS.get());

    let x = x
        .reshape((40, -1))?
        .narrow(0, 0, 40)?
        .transpose(0, 1)?
        .exp()?
        .transpose(0, 1)?
        .flatten(0, 1)?;
    let mut x = (&a - (x * 2.0))?;
    x.slice_assign(s![1..3], &patch)?;

    assert_eq!((x.storage_address(), ALLOCATIONS.get()), (address, allocations), "on {device}");
    let result = x.into_vec::<f32>()?;
    assert_eq!(result[..4], [3.0, 1.0, 1.0, 3.0]);
    assert!(!keeps_vecs || result.as_ptr() == pointer, "{device} gave back another Vec");
    Ok(())
}

fn the_pool_is_bounded<B: Backend>() -> Result<()> {
    let ones = |len| Tensor::<B>::ones([len], DType::U8, &Device::default());
    memory::release_pool();
    memory::set_pool_limit(1_000_000);
    let address = ones(400_000)?.storage_address();
    let zeros = Tensor::<B>::zeros([300_000], DType::U8, &Device::default())?;
    assert_eq!((zeros.storage_address(), memory::pool_bytes()), (address, 0));
    assert!(!zeros.any(..)?.item::<bool>()?, "a buffer from the pool was not cleared");

    drop((0..10).map(|_| ones(400_000)).collect::<Result<Vec<_>>>()?);
    assert_eq!(memory::pool_bytes(), 800_000);
    memory::set_pool_limit(256 << 20);
    Ok(())
}

#[cfg(target_os = "linux")]
fn check_scratch<B: Backend>() -> Result<()> {
    a_convolutions_gradient_holds_no_copy_of_its_windows::<B>()?;
    attention_holds_neither_all_scores_nor_repeated_keys::<B>()
}

/// The windows would take nine times the input, which has 8 MiB.
#[cfg(target_os = "linux")]
fn a_convolutions_gradient_holds_no_copy_of_its_windows<B: Backend>() -> Result<()> {
    let leaf = |shape| Tensor::<B>::ones(shape, DType::F32, &Device::default())?.requires_grad();
    let (x, weight) = (leaf([32, 64, 32, 32])?, leaf([64, 64, 3, 3])?);
    let y = x.clone().conv2d(&weight, None, sconce::Conv2dOptions::default().padding([1, 1]))?;
    let (loss, baseline) = ((y * &x)?.sum(..)?, reset_peak());
    loss.backward()?;
    let inputs = (kib("VmHWM:") - baseline) / 8192.0;
    println!("{}: a convolution's backward pass peaks at {inputs:.1} inputs", x.device());
    assert!(inputs < 4.0, "on {} it took {inputs} times the input", x.device());
    Ok(())
}

/// All the scores would take 512 MiB, and the keys and values of each query head 128 MiB.
#[cfg(target_os = "linux")]
fn attention_holds_neither_all_scores_nor_repeated_keys<B: Backend>() -> Result<()> {
    let ones = |shape| Tensor::<B>::ones(shape, DType::F32, &Device::default());
    let (long, wide) = ([1, 1, 8192, 8], [1, 1, 8192, 128]);
    for (queries, keys) in
        [([1, 2, 8192, 8], long), ([1, 2, 8000, 8], long), ([1, 16, 1, 128], wide)]
    {
        let (queries, keys, baseline) = (ones(queries)?, ones(keys)?, reset_peak());
        let options = sconce::AttentionOptions::default().causal(true);
        let mixed = queries.attention(&keys, &keys, options)?;
        let mib = (kib("VmHWM:") - baseline) / 1024.0;
        assert!(mib < 100.0, "{:?} on {} took {mib} MiB", mixed.shape(), mixed.device());
        assert!(mixed.allclose(mixed.ones_like(), 1e-3, 0.0)?);
    }

    // All the weights and their gradient would take 1 GiB.
    let (x, baseline) = (ones([1, 2, 8192, 8])?.requires_grad()?, reset_peak());
    let options = sconce::AttentionOptions::default().causal(true);
    x.clone().attention(&x, &x, options)?.sum(..)?.backward()?;
    let mib = (kib("VmHWM:") - baseline) / 1024.0;
    println!("{}: attention's gradient peaks at {mib:.0} MiB", x.device());
    assert!(mib < 384.0, "the gradient on {} took {mib} MiB", x.device());
    Ok(())
}

#[cfg(target_os = "linux")]
fn shadowing_peaks_at_one_tensor<B: Backend>() -> Result<()> {
    let device = Device::<B>::default();
    // The engine's threads and code are not tensor memory, so they come in before the baseline.
    Tensor::ones([1 << 18], DType::F32, &device)?.tanh()?;
    let baseline = reset_peak();

    let x = Tensor::ones([1 << 24], DType::F32, &device)?;
    let x = x.tanh()?;
    let x = x.tanh()?;
    let x = x.tanh()?;
    let x = x.tanh()?;
    let x = x.tanh()?;
    let x = x.tanh()?;
    let x = x.tanh()?;
    let x = x.tanh()?;
    let x = x.tanh()?;
    let x = x.tanh()?;

    let tensors = (kib("VmHWM:") - baseline) / 65536.0;
    println!("{device}: ten steps peak at {tensors:.3} tensors");
    assert!((0.9..=1.1).contains(&tensors), "{device} peaked at {tensors} tensors");
    let expected = (0..10).fold(1.0f32, |x, _| x.tanh());
    assert!((x.select(0, -1)?.item::<f32>()? - expected).abs() < 1e-5);
    Ok(())
}

#[cfg(all(target_os = "linux", feature = "nn"))]
fn loading_peaks_at_the_model_and_one_tensor<B: Backend>() -> Result<()> {
    use sconce::nn::{Linear, Module};

    const LAYERS: usize = 10;
    const LAYER_KIB: f64 = 2500.0 * 5000.0 * 4.0 / 1024.0;
    let (device, file) = (Device::<B>::default(), tempfile::NamedTempFile::new().unwrap());
    let model =
        || (0..LAYERS).map(|_| Linear::new(2500, 5000, &device)).collect::<Result<Vec<_>>>();
    model()?.save_checkpoint(&file)?;

    let baseline = reset_peak();
    let model = model()?;
    model.load_checkpoint(&file)?;
    let (resident, peak) =
        ((kib("VmRSS:") - baseline) / LAYER_KIB, (kib("VmHWM:") - baseline) / LAYER_KIB);
    println!(
        "{device}: {LAYERS} tensors of 50 MB load to {resident:.2} of them, and peak at {peak:.2}"
    );
    assert!(resident > 0.9 * LAYERS as f64 && peak <= 1.05 * (resident + 1.0));
    Ok(())
}

/// Starts the process's peak again, and gives its present size in KiB.
#[cfg(target_os = "linux")]
fn reset_peak() -> f64 {
    memory::release_pool();
    // What is measured could otherwise hide in the free pages that the allocator has kept.
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            safe fn malloc_trim(pad: usize) -> i32;
        }
        malloc_trim(0);
    }
    std::fs::write("/proc/self/clear_refs", "5").expect("the peak can be reset");
    kib("VmRSS:")
}

#[cfg(target_os = "linux")]
fn kib(field: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}
