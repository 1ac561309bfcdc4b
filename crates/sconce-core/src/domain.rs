//! Which dtypes an op takes.

use crate::error::ensure;
use crate::{DType, Result};

/// The dtypes that an op applies to.
#[derive(Clone, Copy)]
pub(crate) enum Domain {
    Floats,
    Numbers,
    Integers,
    /// `Bool` and the integers.
    Bits,
}

impl Domain {
    #[inline]
    pub(crate) fn check(self, dtype: DType) -> Result<()> {
        let (holds, wanted) = match self {
            Self::Floats => (dtype.is_float(), "floats"),
            Self::Numbers => (dtype != DType::Bool, "numbers"),
            Self::Integers => (dtype.is_integer(), "integers"),
            Self::Bits => (!dtype.is_float(), "bools or integers"),
        };
        ensure!(holds, DType, "needs {wanted}, got {dtype}: cast it first");
        Ok(())
    }
}
