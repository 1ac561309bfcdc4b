//! The example backend with one deliberate fault, which its device chooses.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, RwLock};

use sconce_backend_tests::example::{Plain, PlainDevice};
use sconce_core::backend::*;
use sconce_core::{DType, Error, Result, Scalar, f16, match_dtype};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Fault {
    #[default]
    None,
    /// A unary op also leaves its result in its input.
    WritesThroughSharedView,
    /// A copy of a whole buffer is that buffer.
    ReturnsItsInput,
    /// A copy of part of a buffer is a window on it.
    ReturnsAliasAtOffset,
    /// A unary op reads from the start of the buffer.
    IgnoresOffset,
    SwapsOperandsWhenReusingRight,
    DeclaresReuseAndCopies,
    SumsF16InF16,
    /// In place, `exp` is one bit off.
    ReusesWithOtherBits,
    ReturnsTooFewElements,
    PanicsInMatmul,
    /// A sum is cut into as many parts as there are threads.
    SumsByThread,
    /// It declares that it checks views, and the example backend does not.
    TrustsViews,
    /// It knows no function of one or two elements, as if all had been added since it was written.
    KnowsNoFunctions,
    /// It has no `F64`, as Metal has none.
    LacksF64,
    /// As `LacksF64`, and its `cos` is a little off.
    LacksF64AndCosIsOff,
}

/// How many aliases each of the two faults that return them has returned.
pub(crate) static ALIASES: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

impl Fault {
    fn refuses(self, dtype: DType) -> Result<()> {
        let lacks =
            matches!(self, Self::LacksF64 | Self::LacksF64AndCosIsOff) && dtype == DType::F64;
        if lacks { Err(unsupported(dtype)) } else { Ok(()) }
    }

    fn knows(self, op: impl fmt::Debug) -> Result<()> {
        if self == Self::KnowsNoFunctions { Err(unsupported(op)) } else { Ok(()) }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl FromStr for Fault {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Err(unsupported(text))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Faulty;

/// A window on memory that other buffers can share, as an engine's tensors can.
pub(crate) struct Window {
    memory: Arc<RwLock<HostData>>,
    elements: Range<usize>,
    fault: Fault,
}

impl Window {
    fn new(data: HostData, fault: Fault) -> Self {
        Self { elements: 0..Plain::describe(&data).len, memory: Arc::new(RwLock::new(data)), fault }
    }

    fn read(&self) -> HostData {
        let memory = self.memory.read().unwrap();
        let copy = match_dtype!(Plain::describe(&memory).dtype, T => {
            Ok(memory.as_slice().typed::<T>().unwrap()[self.elements.clone()].to_vec().into())
        });
        copy.unwrap()
    }

    /// Writes `data` at the offsets of `layout`.
    fn write(&self, elements: impl Iterator<Item = usize>, data: &HostData) -> Result<()> {
        let mut memory = self.memory.write().unwrap();
        match_dtype!(Plain::describe(data).dtype, T => {
            let to = &mut memory.as_mut_slice().typed::<T>()?[self.elements.clone()];
            elements.zip(data.as_slice().typed::<T>()?).for_each(|(element, &value)| to[element] = value);
            Ok(())
        })
    }
}

/// Runs `body` with each named view or operand replaced by one of the example backend.
macro_rules! plainly {
    ($($view:ident),+ => $body:expr) => {{
        $(
            let copy = Operand::from($view).view().map(|view| view.storage().read());
            let $view = $view.project::<Plain>(|_| copy.as_ref().ok_or_else(|| unsupported("a number")))?;
        )+
        $body
    }};
}

/// Lets the example backend update a copy of `target`, and writes that back.
fn update(
    target: ViewMut<'_, Faulty>,
    body: impl FnOnce(ViewMut<'_, Plain>) -> Result<()>,
) -> Result<()> {
    let (mut copy, mut window) = (target.as_view().storage().read(), None);
    body(target.project(|storage| {
        window = Some(storage);
        Ok(&mut copy)
    })?)?;
    window.unwrap().write(0.., &copy)
}

fn beside(x: View<'_, Faulty>, data: Result<HostData>) -> Result<Window> {
    Ok(Window::new(data?, x.storage().fault))
}

impl Backend for Faulty {
    type Device = Fault;
    type Storage = Window;

    fn describe(storage: &Window) -> BufferInfo {
        let whole = Plain::describe(&storage.memory.read().unwrap());
        BufferInfo::new(
            whole.dtype,
            storage.elements.len(),
            whole.address + storage.elements.start * whole.dtype.size(),
        )
    }

    fn upload(fault: &Fault, data: HostData) -> Result<Window> {
        fault.refuses(Plain::describe(&data).dtype)?;
        Ok(Window::new(data, *fault))
    }

    fn download(x: View<'_, Self>) -> Result<HostData> {
        plainly!(x => Plain::download(x))
    }

    fn fill(fault: &Fault, dtype: DType, len: usize, value: Scalar) -> Result<Window> {
        fault.refuses(dtype)?;
        let len = len - usize::from(*fault == Fault::ReturnsTooFewElements);
        Ok(Window::new(Plain::fill(&PlainDevice, dtype, len, value)?, *fault))
    }

    fn cast(x: View<'_, Self>, dtype: DType) -> Result<Window> {
        let (storage, layout) = (x.storage(), x.layout());
        storage.fault.refuses(dtype)?;
        let is_whole = layout.numel() == storage.elements.len();
        let aliasing = if is_whole { Fault::ReturnsItsInput } else { Fault::ReturnsAliasAtOffset };
        if storage.fault == aliasing && dtype == x.dtype() && layout.is_contiguous() {
            ALIASES[usize::from(!is_whole)].fetch_add(1, Ordering::Relaxed);
            let start = storage.elements.start + layout.offset();
            return Ok(Window {
                memory: storage.memory.clone(),
                elements: start..start + layout.numel(),
                fault: storage.fault,
            });
        }
        beside(x, plainly!(x => Plain::cast(x, dtype)))
    }

    fn copy_into(target: ViewMut<'_, Self>, source: View<'_, Self>) -> Result<()> {
        plainly!(source => update(target, |target| Plain::copy_into(target, source)))
    }

    fn unary(op: UnaryOp, x: View<'_, Self>) -> Result<Window> {
        x.storage().fault.knows(op)?;
        let mut copy = x.storage().read();
        if x.storage().fault == Fault::IgnoresOffset {
            match_dtype!(x.dtype(), T => copy.as_mut_slice().typed::<T>().map(|elements| elements.rotate_right(x.layout().offset())))?;
        }
        let mut result = Plain::unary(op, x.project(|_| Ok(&copy))?)?;
        if let (Fault::LacksF64AndCosIsOff, UnaryOp::Cos, HostData::F32(elements)) =
            (x.storage().fault, op, &mut result)
        {
            elements.iter_mut().for_each(|element| *element *= 1.01);
        }
        if x.storage().fault == Fault::WritesThroughSharedView && op.output(x.dtype()) == x.dtype()
        {
            x.storage().write(x.layout().offsets(), &result)?;
        }
        beside(x, Ok(result))
    }

    fn binary(op: BinaryOp, lhs: Operand<'_, Self>, rhs: Operand<'_, Self>) -> Result<Window> {
        lhs.view_or(rhs)?.storage().fault.knows(op)?;
        beside(lhs.view_or(rhs)?, plainly!(lhs, rhs => Plain::binary(op, lhs, rhs)))
    }

    fn compare(op: CompareOp, lhs: View<'_, Self>, rhs: Operand<'_, Self>) -> Result<Window> {
        beside(lhs, plainly!(lhs, rhs => Plain::compare(op, lhs, rhs)))
    }

    fn select(mask: View<'_, Self>, a: View<'_, Self>, b: View<'_, Self>) -> Result<Window> {
        beside(mask, plainly!(mask, a, b => Plain::select(mask, a, b)))
    }

    fn reduce(op: ReduceOp, x: View<'_, Self>, axes: usize) -> Result<Window> {
        if (x.storage().fault, op, x.dtype()) == (Fault::SumsF16InF16, ReduceOp::Sum, DType::F16) {
            let count = x.layout().shape().iter().rev().take(axes).product();
            let sum = |row: &[f16]| row.iter().fold(f16::ZERO, |total, &value| total + value);
            return beside(
                x,
                Ok(Self::download(x)?
                    .into_vec()?
                    .chunks(count)
                    .map(sum)
                    .collect::<Vec<_>>()
                    .into()),
            );
        }
        if (x.storage().fault, op, x.dtype()) == (Fault::SumsByThread, ReduceOp::Sum, DType::F32) {
            let count: usize = x.layout().shape().iter().rev().take(axes).product();
            let part = count.div_ceil(rayon::current_num_threads());
            let sum = |row: &[f32]| row.chunks(part).map(|part| part.iter().sum::<f32>()).sum();
            let sums: Vec<f32> = Self::download(x)?.into_vec()?.chunks(count).map(sum).collect();
            return beside(x, Ok(sums.into()));
        }
        beside(x, plainly!(x => Plain::reduce(op, x, axes)))
    }

    fn matmul(lhs: View<'_, Self>, rhs: View<'_, Self>) -> Result<Window> {
        assert!(lhs.storage().fault != Fault::PanicsInMatmul, "on purpose");
        beside(lhs, plainly!(lhs, rhs => Plain::matmul(lhs, rhs)))
    }

    fn gather(x: View<'_, Self>, axis: usize, indices: View<'_, Self>) -> Result<Window> {
        beside(x, plainly!(x, indices => Plain::gather(x, axis, indices)))
    }

    fn scatter(
        op: ScatterOp,
        target: ViewMut<'_, Self>,
        axis: usize,
        indices: View<'_, Self>,
        source: View<'_, Self>,
    ) -> Result<()> {
        plainly!(indices, source => update(target, |target| Plain::scatter(op, target, axis, indices, source)))
    }

    fn reuses_storage(_: &Fault) -> bool {
        true
    }

    fn checks_views(fault: &Fault) -> bool {
        *fault == Fault::TrustsViews
    }

    fn unary_in_place(op: UnaryOp, x: ViewMut<'_, Self>) -> Result<bool> {
        let x = x.as_view();
        let mut result = Self::unary(op, x)?.read();
        match (x.storage().fault, op, &mut result) {
            (Fault::DeclaresReuseAndCopies, ..) => return Ok(false),
            (Fault::ReusesWithOtherBits, UnaryOp::Exp, HostData::F32(elements)) => {
                elements
                    .iter_mut()
                    .filter(|element| element.is_normal())
                    .for_each(|element| *element = element.next_down());
            }
            _ => {}
        }
        x.storage().write(x.layout().offsets(), &result).map(|()| true)
    }

    fn binary_in_place(
        op: BinaryOp,
        x: ViewMut<'_, Self>,
        side: Side,
        other: Operand<'_, Self>,
    ) -> Result<bool> {
        let x = x.as_view();
        let (lhs, rhs) = match x.storage().fault {
            Fault::DeclaresReuseAndCopies => return Ok(false),
            // Only for `Sub`: a swapped divisor could be 0, and a panic is another fault.
            Fault::SwapsOperandsWhenReusingRight if op == BinaryOp::Sub => (x.into(), other),
            _ => side.order(x.into(), other),
        };
        x.storage().write(x.layout().offsets(), &Self::binary(op, lhs, rhs)?.read()).map(|()| true)
    }
}
