//! A buffer with a layout that is known to fit inside it.

use std::fmt;

use sconce_cpu::{Input, Source};

use super::{Backend, BufferInfo, HostSliceMut, Layout};
use crate::error::{ensure, error};
use crate::{DType, Error, Result, Scalar, Tensor, match_dtype};

/// Elements that a backend may read. Only the core makes one, after checking its bounds.
pub struct View<'a, B: Backend> {
    storage: &'a B::Storage,
    layout: &'a Layout,
    dtype: DType,
}

impl<B: Backend> Clone for View<'_, B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B: Backend> Copy for View<'_, B> {}

impl<B: Backend> fmt::Debug for View<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.dtype, self.layout)
    }
}

impl<'a, B: Backend> View<'a, B> {
    #[inline(always)]
    pub(crate) fn new(storage: &'a B::Storage, layout: &'a Layout) -> Result<Self> {
        Ok(Self { dtype: check_bounds(B::describe(storage), layout)?, storage, layout })
    }

    /// The whole buffer.
    pub fn storage(&self) -> &'a B::Storage {
        self.storage
    }

    /// Where in the buffer the elements are.
    pub fn layout(&self) -> &'a Layout {
        self.layout
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The same elements in the buffer of a wrapped backend `C`, whose bounds are checked again.
    pub fn project<C: Backend>(
        self,
        inner: impl FnOnce(&'a B::Storage) -> Result<&'a C::Storage>,
    ) -> Result<View<'a, C>> {
        View::new(inner(self.storage)?, self.layout)
    }

    /// For the suite: the elements of `tensor`, which has some, and an axis.
    #[doc(hidden)]
    pub fn of(tensor: &'a Tensor<B>) -> Result<Self> {
        ensure!(tensor.rank() > 0, Shape, "a view has an axis");
        tensor.view(&tensor.layout)
    }

    /// The elements as a host kernel reads them.
    #[doc(hidden)]
    #[inline]
    pub fn on_host(self) -> Result<Source<'a>> {
        Ok(self.layout.over(B::as_host(self.storage).ok_or_else(not_on_host)?))
    }
}

/// Elements that a backend may write: no other tensor holds the buffer, and no two of them share
/// memory. Only the core makes one, after checking its bounds.
pub struct ViewMut<'a, B: Backend> {
    storage: &'a mut B::Storage,
    layout: &'a Layout,
    dtype: DType,
}

impl<B: Backend> fmt::Debug for ViewMut<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_view().fmt(f)
    }
}

impl<'a, B: Backend> ViewMut<'a, B> {
    pub(crate) fn new(storage: &'a mut B::Storage, layout: &'a Layout) -> Result<Self> {
        Ok(Self { dtype: check_bounds(B::describe(storage), layout)?, storage, layout })
    }

    /// The whole buffer. Elements outside the layout must keep their values.
    pub fn into_storage(self) -> &'a mut B::Storage {
        self.storage
    }

    /// The same elements, to read.
    pub fn as_view(&self) -> View<'_, B> {
        View { storage: self.storage, layout: self.layout, dtype: self.dtype }
    }

    /// Where in the buffer the elements are.
    pub fn layout(&self) -> &'a Layout {
        self.layout
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The same elements in the buffer of a wrapped backend `C`, whose bounds are checked again.
    pub fn project<'b, C: Backend>(
        self,
        inner: impl FnOnce(&'a mut B::Storage) -> Result<&'b mut C::Storage>,
    ) -> Result<ViewMut<'b, C>>
    where
        'a: 'b,
    {
        ViewMut::new(inner(self.storage)?, self.layout)
    }

    /// For the suite: the elements of `tensor`, which has an axis, if the write gate lends them.
    #[doc(hidden)]
    pub fn of(tensor: &'a mut Tensor<B>) -> Result<Self> {
        ensure!(tensor.rank() > 0, Shape, "a view has an axis");
        let refused = |why| error!(InvalidArgument, "the write gate refused: {why:?}");
        Self::new(tensor.storage.write(&tensor.layout).map_err(refused)?.0, &tensor.layout)
    }

    /// The buffer from the first element to the last, as a host kernel writes them.
    #[doc(hidden)]
    #[inline]
    pub fn on_host(self) -> Result<HostSliceMut<'a>> {
        let (start, len) = (self.layout.offset(), self.layout.span());
        let elements = B::as_host_mut(self.storage).ok_or_else(not_on_host)?;
        match_dtype!(elements.dtype(), T => Ok((&mut elements.typed::<T>()?[start..][..len]).into()))
    }

    pub(crate) fn reborrow(&mut self) -> ViewMut<'_, B> {
        ViewMut { storage: self.storage, layout: self.layout, dtype: self.dtype }
    }
}

/// One side of an element-wise op.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a, B: Backend> {
    /// An element for each position.
    View(View<'a, B>),
    /// One number for all positions.
    Scalar(Scalar),
}

impl<'a, B: Backend> From<View<'a, B>> for Operand<'a, B> {
    fn from(view: View<'a, B>) -> Self {
        Self::View(view)
    }
}

impl<'a, B: Backend> Operand<'a, B> {
    /// The view, if this is one.
    pub fn view(self) -> Option<View<'a, B>> {
        match self {
            Self::View(view) => Some(view),
            Self::Scalar(_) => None,
        }
    }

    /// This operand's view, or else the other's. Either gives the op's shape, dtype and device.
    pub fn view_or(self, other: Self) -> Result<View<'a, B>> {
        self.view().or(other.view()).ok_or_else(|| super::unsupported("an op on two numbers"))
    }

    /// The same operand for a wrapped backend. See [`View::project`].
    pub fn project<C: Backend>(
        self,
        inner: impl FnOnce(&'a B::Storage) -> Result<&'a C::Storage>,
    ) -> Result<Operand<'a, C>> {
        match self {
            Self::View(view) => view.project(inner).map(Operand::View),
            Self::Scalar(value) => Ok(Operand::Scalar(value)),
        }
    }

    /// The operand as a host kernel reads it.
    #[doc(hidden)]
    #[inline]
    pub fn on_host(self) -> Result<Input<'a>> {
        match self {
            Self::View(view) => view.on_host().map(Input::Elements),
            Self::Scalar(value) => Ok(Input::Number(value)),
        }
    }
}

#[inline(always)]
fn check_bounds(buffer: BufferInfo, layout: &Layout) -> Result<DType> {
    let fits = layout.offset() + layout.span() <= buffer.len;
    ensure!(fits, Backend, "{layout:?} reaches past a buffer of {} elements", buffer.len);
    Ok(buffer.dtype)
}

fn not_on_host() -> Error {
    super::unsupported("a host kernel on a device's buffer")
}
