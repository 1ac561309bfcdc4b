//! Elements in host memory whose dtype is known only at run time.

use std::ops::Range;

use half::{bf16, f16};

use crate::{DType, Element, Error, Result, Scalar, ensure, error, match_dtype, release_pool};

/// What the core needs to know of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BufferInfo {
    /// The type of the elements.
    pub dtype: DType,
    /// The number of elements.
    pub len: usize,
    /// Where the first element is, in the device's address space.
    pub address: usize,
}

impl BufferInfo {
    /// Describes `len` elements of `dtype` from `address` on.
    #[inline]
    pub fn new(dtype: DType, len: usize, address: usize) -> Self {
        Self { dtype, len, address }
    }

    /// Checks that a backend returned the `len` elements of `dtype` that it was asked for.
    #[doc(hidden)]
    #[inline]
    pub fn check(&self, dtype: DType, len: usize) -> Result<()> {
        ensure!(
            (self.dtype, self.len) == (dtype, len),
            Backend,
            "the backend returned {} elements of {} where {len} of {dtype} were due",
            self.len,
            self.dtype
        );
        Ok(())
    }

    /// The addresses of the elements.
    #[doc(hidden)]
    #[inline]
    pub fn bytes(&self) -> Range<usize> {
        self.address..self.address.saturating_add(self.len.saturating_mul(self.dtype.size()))
    }
}

/// The link from an element type to its variant of each enum here. It also seals [`Element`].
pub trait Stored: bytemuck::Zeroable + Sized {
    fn wrap(elements: Vec<Self>) -> HostData;
    fn wrap_ref(elements: &[Self]) -> HostSlice<'_>;
    fn wrap_mut(elements: &mut [Self]) -> HostSliceMut<'_>;
    fn unwrap(data: HostData) -> Result<Vec<Self>>;
    fn unwrap_ref(data: HostSlice<'_>) -> Result<&[Self]>;
    fn unwrap_mut(data: HostSliceMut<'_>) -> Result<&mut [Self]>;
}

macro_rules! host_enums {
    ($($variant:ident($element:ty)),+) => {
        /// A `Vec` of any element type.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub enum HostData { $($variant(Vec<$element>)),+ }

        /// A slice of any element type.
        #[derive(Clone, Copy, Debug)]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub enum HostSlice<'a> { $($variant(&'a [$element])),+ }

        /// A mutable slice of any element type.
        #[derive(Debug)]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub enum HostSliceMut<'a> { $($variant(&'a mut [$element])),+ }

        impl HostData {
            /// Borrows the elements.
            #[inline]
            pub fn as_slice(&self) -> HostSlice<'_> {
                match self { $(Self::$variant(elements) => HostSlice::$variant(elements)),+ }
            }

            #[inline]
            pub(crate) fn capacity_bytes(&self) -> usize {
                match self { $(Self::$variant(elements) => elements.capacity() * size_of::<$element>()),+ }
            }

            /// Borrows the elements to write.
            #[inline]
            pub fn as_mut_slice(&mut self) -> HostSliceMut<'_> {
                match self { $(Self::$variant(elements) => HostSliceMut::$variant(elements)),+ }
            }
        }

        impl HostSlice<'_> {
            /// The dtype, length and address of the elements.
            #[inline]
            pub fn info(&self) -> BufferInfo {
                match self {$(
                    Self::$variant(elements) => {
                        BufferInfo::new(DType::$variant, elements.len(), elements.as_ptr().addr())
                    }
                )+}
            }

            #[doc(hidden)]
            pub fn scalar(&self, element: usize) -> Scalar {
                match self { $(Self::$variant(elements) => elements[element].into()),+ }
            }
        }

        impl HostSliceMut<'_> {
            /// The type of the elements.
            #[inline]
            pub fn dtype(&self) -> DType {
                match self { $(Self::$variant(_) => DType::$variant),+ }
            }
        }

        $(impl Stored for $element {
            #[inline]
            fn wrap(elements: Vec<Self>) -> HostData {
                HostData::$variant(elements)
            }

            #[inline]
            fn wrap_ref(elements: &[Self]) -> HostSlice<'_> {
                HostSlice::$variant(elements)
            }

            #[inline]
            fn wrap_mut(elements: &mut [Self]) -> HostSliceMut<'_> {
                HostSliceMut::$variant(elements)
            }

            #[inline]
            fn unwrap(data: HostData) -> Result<Vec<Self>> {
                match data {
                    HostData::$variant(elements) => Ok(elements),
                    other => Err(wrong_type(other.as_slice().info().dtype, DType::$variant)),
                }
            }

            #[inline]
            fn unwrap_ref(data: HostSlice<'_>) -> Result<&[Self]> {
                match data {
                    HostSlice::$variant(elements) => Ok(elements),
                    other => Err(wrong_type(other.info().dtype, DType::$variant)),
                }
            }

            #[inline]
            fn unwrap_mut(data: HostSliceMut<'_>) -> Result<&mut [Self]> {
                match data {
                    HostSliceMut::$variant(elements) => Ok(elements),
                    other => Err(wrong_type(other.dtype(), DType::$variant)),
                }
            }
        })+
    };
}

host_enums! {
    Bool(bool), U8(u8), I8(i8), I16(i16), I32(i32), I64(i64),
    F16(f16), BF16(bf16), F32(f32), F64(f64)
}

impl HostData {
    /// Allocates `len` zeros, or gives an `OutOfMemory` error.
    pub fn zeros(dtype: DType, len: usize) -> Result<Self> {
        match_dtype!(dtype, T => zeros::<T>(len).map(Self::from))
    }

    /// The elements, or a `DType` error if they are not of type `T`.
    pub fn into_vec<T: Element>(self) -> Result<Vec<T>> {
        T::unwrap(self)
    }
}

impl<'a> HostSlice<'a> {
    /// The elements, or a `DType` error if they are not of type `T`.
    pub fn typed<T: Element>(self) -> Result<&'a [T]> {
        T::unwrap_ref(self)
    }
}

impl<'a> HostSliceMut<'a> {
    /// The elements, or a `DType` error if they are not of type `T`.
    pub fn typed<T: Element>(self) -> Result<&'a mut [T]> {
        T::unwrap_mut(self)
    }
}

impl<T: Element> From<Vec<T>> for HostData {
    fn from(elements: Vec<T>) -> Self {
        T::wrap(elements)
    }
}

impl<'a, T: Element> From<&'a [T]> for HostSlice<'a> {
    fn from(elements: &'a [T]) -> Self {
        T::wrap_ref(elements)
    }
}

impl<'a, T: Element> From<&'a mut [T]> for HostSliceMut<'a> {
    fn from(elements: &'a mut [T]) -> Self {
        T::wrap_mut(elements)
    }
}

/// The error for `len` elements of `dtype` that could not be allocated.
pub fn out_of_memory(dtype: DType, len: usize) -> Error {
    let bytes = len as u128 * dtype.size() as u128;
    error!(OutOfMemory, "cannot allocate {bytes} bytes for {len} elements of {dtype}")
}

/// The size of `len` elements of `dtype`, or an `OutOfMemory` error if no allocation is that large.
#[inline]
pub fn checked_bytes(dtype: DType, len: usize) -> Result<usize> {
    let bytes = len.checked_mul(dtype.size()).filter(|&bytes| isize::try_from(bytes).is_ok());
    bytes.ok_or_else(|| out_of_memory(dtype, len))
}

pub(crate) fn zeros<T: Element>(len: usize) -> Result<Vec<T>> {
    let after_release = |()| {
        release_pool();
        bytemuck::try_zeroed_vec(len)
    };
    let elements = bytemuck::try_zeroed_vec(len).or_else(after_release);
    elements.map_err(|()| out_of_memory(T::DTYPE, len))
}

/// An empty `Vec` with room for `len` items, or an `OutOfMemory` error.
#[inline]
pub fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    let size = size_of::<T>();
    let failed = |_| error!(OutOfMemory, "cannot allocate {len} items of {size} bytes");
    items.try_reserve_exact(len).map_err(failed)?;
    Ok(items)
}

/// The error for elements that were asked for as another type.
pub fn wrong_type(found: DType, wanted: DType) -> Error {
    error!(DType, "the elements are {found}, not {wanted}: cast them first")
}
