//! Finding the methods that a wrapping backend fails to pass on.
//!
//! Such a backend still gives right results, since the core runs a declined op by other means. It is
//! only slower. So wrap [`Spy`], and see which methods are never reached.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use sconce_core::backend::*;
use sconce_core::{DType, Device, Error, ErrorKind, Order, Result, Scalar, Tensor};

use crate::example::{Plain, PlainDevice};

/// The example backend, which notes each method that is called on it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spy;

/// Its one device, `spy`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpyDevice;

impl fmt::Display for SpyDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("spy")
    }
}

impl FromStr for SpyDevice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown = || Error::new(ErrorKind::Device, format!("unknown device {text:?}"));
        (text == "spy").then_some(Self).ok_or_else(unknown)
    }
}

thread_local! {
    static CALLED: RefCell<BTreeSet<&'static str>> = RefCell::default();
}

type Elements<'a> = View<'a, Spy>;
type ElementsMut<'a> = ViewMut<'a, Spy>;

/// Implements each method as a note of its name, and then its body.
macro_rules! noted {
    ($($method:ident($($argument:tt: $Type:ty),+) -> $Output:ty = $body:expr;)+) => {
        const METHODS: &[&str] = &[$(stringify!($method)),+];

        // A new method of the trait has to be added here.
        #[deny(clippy::missing_trait_methods)]
        impl Backend for Spy {
            type Device = SpyDevice;
            type Storage = HostData;

            $(fn $method($($argument: $Type),+) -> $Output {
                CALLED.with_borrow_mut(|called| called.insert(stringify!($method)));
                $body
            })+
        }
    };
}

noted! {
    describe(x: &HostData) -> BufferInfo = Plain::describe(x);
    upload(_: &SpyDevice, data: HostData) -> Result<HostData> = Ok(data);
    download(x: Elements<'_>) -> Result<HostData> = Plain::download(x.project(Ok)?);
    fill(_: &SpyDevice, dtype: DType, len: usize, value: Scalar) -> Result<HostData> =
        Plain::fill(&PlainDevice, dtype, len, value);
    cast(x: Elements<'_>, dtype: DType) -> Result<HostData> = Plain::cast(x.project(Ok)?, dtype);
    copy_into(to: ElementsMut<'_>, from: Elements<'_>) -> Result<()> =
        Plain::copy_into(to.project(Ok)?, from.project(Ok)?);
    unary(op: UnaryOp, x: Elements<'_>) -> Result<HostData> = Plain::unary(op, x.project(Ok)?);
    binary(op: BinaryOp, a: Operand<'_, Self>, b: Operand<'_, Self>) -> Result<HostData> =
        Plain::binary(op, a.project(Ok)?, b.project(Ok)?);
    compare(op: CompareOp, a: Elements<'_>, b: Operand<'_, Self>) -> Result<HostData> =
        Plain::compare(op, a.project(Ok)?, b.project(Ok)?);
    select(mask: Elements<'_>, a: Elements<'_>, b: Elements<'_>) -> Result<HostData> =
        Plain::select(mask.project(Ok)?, a.project(Ok)?, b.project(Ok)?);
    reduce(op: ReduceOp, x: Elements<'_>, axes: usize) -> Result<HostData> =
        Plain::reduce(op, x.project(Ok)?, axes);
    matmul(a: Elements<'_>, b: Elements<'_>) -> Result<HostData> =
        Plain::matmul(a.project(Ok)?, b.project(Ok)?);
    gather(x: Elements<'_>, axis: usize, at: Elements<'_>) -> Result<HostData> =
        Plain::gather(x.project(Ok)?, axis, at.project(Ok)?);
    scatter(op: ScatterOp, to: ElementsMut<'_>, axis: usize, at: Elements<'_>, from: Elements<'_>)
        -> Result<()> = Plain::scatter(op, to.project(Ok)?, axis, at.project(Ok)?, from.project(Ok)?);

    as_host(x: &HostData) -> Option<HostSlice<'_>> = Some(x.as_slice());
    as_host_mut(x: &mut HostData) -> Option<HostSliceMut<'_>> = Some(x.as_mut_slice());
    into_host(x: HostData) -> Result<HostData> = Ok(x);
    allocate_on_host(_: &SpyDevice, _: DType, _: usize) -> Result<Option<HostData>> = Ok(None);
    with_host_threads(_: &SpyDevice, kernel: &mut dyn FnMut()) -> () = kernel();
    memory(_: &SpyDevice) -> DeviceMemory = DeviceMemory::Host;
    synchronize(_: &SpyDevice) -> Result<()> = Ok(());
    reuses_storage(_: &SpyDevice) -> bool = false;
    checks_views(_: &SpyDevice) -> bool = false;
    unary_in_place(_: UnaryOp, _: ElementsMut<'_>) -> Result<bool> = Ok(false);
    binary_in_place(_: BinaryOp, _: ElementsMut<'_>, _: Side, _: Operand<'_, Self>) -> Result<bool> =
        Ok(false);
    select_in_place(_: Elements<'_>, _: ElementsMut<'_>, _: Side, _: Elements<'_>) -> Result<bool> = Ok(false);
    rows(_: RowOp<'_, Self>, _: Elements<'_>) -> Result<Option<HostData>> = Ok(None);
    rows_in_place(_: RowOp<'_, Self>, _: ElementsMut<'_>) -> Result<bool> = Ok(false);
    linear(_: Elements<'_>, _: Elements<'_>, _: Option<Elements<'_>>) -> Result<Option<HostData>> = Ok(None);
    conv2d(_: Elements<'_>, _: Elements<'_>, _: Option<Elements<'_>>, _: Convolution)
        -> Result<Option<HostData>> = Ok(None);
    attention(_: Attention<'_, Self>) -> Result<Option<HostData>> = Ok(None);
    index_select(_: Elements<'_>, _: usize, _: Elements<'_>) -> Result<Option<HostData>> = Ok(None);
    adam(_: AdamStep, _: [ElementsMut<'_>; 3], _: Elements<'_>) -> Result<bool> = Ok(false);
    scan(_: ScanOp, _: Elements<'_>) -> Result<Option<HostData>> = Ok(None);
    argsort(_: Elements<'_>, _: Order) -> Result<Option<HostData>> = Ok(None);
    invoke(_: Invocation<'_, Self>) -> Result<Option<Vec<HostData>>> = Ok(None);
}

/// The names of the methods that `B`, which wraps [`Spy`] on `device`, does not pass on to it.
///
/// ```
/// use sconce_backend_tests::spy::{Spy, unforwarded};
///
/// assert!(unforwarded::<Spy>(&Default::default())?.is_empty());
/// # sconce_core::Result::<()>::Ok(())
/// ```
pub fn unforwarded<B: Backend>(device: &Device<B>) -> Result<Vec<&'static str>> {
    CALLED.take();
    let _ = (B::memory(device.inner()), B::reuses_storage(device.inner()));
    let _ = (B::checks_views(device.inner()), device.synchronize());
    let x = || Tensor::from_vec(vec![1.0f32; 4], [1, 1, 2, 2], device);
    let first = Tensor::zeros([1], DType::I64, device)?;
    x()?.exp()?.masked_fill(x()?.gt(0), 0)?.softmax(-1)?.cast(DType::I64)?.into_vec::<i64>()?;
    x()?.linear(x()?.reshape([2, 2]), None)?
        .conv2d(x(), None, Default::default())?
        .to_vec::<f32>()?;
    x()?.attention(x(), x(), Default::default())?.max_pool2d(Default::default())?;
    x()?.cumsum(-1)?
        .argsort(-1, Order::Ascending)?
        .index_select(0, &first)?
        .index_add(0, &first, 1)?;
    x()?.slice_assign([0], 0)?;
    AdamStep::new(1, [0.9; 2], 0.1, 0.1, 1.0).apply([&mut x()?, &mut x()?, &mut x()?], x()?)?;
    let called = CALLED.take();
    Ok(METHODS.iter().copied().filter(|method| !called.contains(method)).collect())
}
