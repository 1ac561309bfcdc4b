//! Any integer type as an argument.

/// Any primitive integer of up to 64 bits: an axis, an index or a length.
pub trait Integer: sealed::Widen + Copy {}

mod sealed {
    pub trait Widen {
        /// Every value fits, with room for the arithmetic that checks it.
        #[doc(hidden)]
        fn widen(self) -> i128;
    }
}

macro_rules! integers {
    ($($integer:ty),+) => {$(
        impl Integer for $integer {}

        impl sealed::Widen for $integer {
            #[inline]
            fn widen(self) -> i128 {
                self as i128
            }
        }
    )+};
}

integers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
