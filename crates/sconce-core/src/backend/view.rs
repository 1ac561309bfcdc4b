//! A buffer with a layout that is known to lie inside it.

use std::fmt;

use super::{Backend, BufferInfo, Layout};
use crate::error::{Result, ensure};
use crate::{DType, Scalar};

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
    #[inline]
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
}

/// Elements that a backend may write: no other tensor holds the buffer, and no two of them share
/// a cell. Only the core makes one, after checking its bounds.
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

    /// The whole buffer. Cells outside the layout must keep their values.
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
}

#[inline]
fn check_bounds(buffer: BufferInfo, layout: &Layout) -> Result<DType> {
    let fits = layout.offset() + layout.span() <= buffer.len;
    ensure!(fits, Backend, "{layout:?} reaches past a buffer of {} cells", buffer.len);
    Ok(buffer.dtype)
}
