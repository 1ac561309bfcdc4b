//! Checking integers before a kernel trusts them as indices, divisors or exponents.

use crate::backend::HostSlice;
use crate::error::ensure;
use crate::layout::Layout;
use crate::{Backend, Element, Result, Tensor, match_dtype};

/// What each integer of a tensor is about to be used as.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    Divisor,
    Exponent,
    Index { axis: usize, len: usize },
}

impl Rule {
    #[inline]
    pub(super) fn check(self, value: i64) -> Result<()> {
        match self {
            Self::Divisor => {
                ensure!(value != 0, DivideByZero, "an integer divisor is 0");
            }
            Self::Exponent => {
                ensure!(value >= 0, InvalidArgument, "an integer exponent is negative: {value}");
            }
            Self::Index { axis, len } => {
                let fits = usize::try_from(value).is_ok_and(|index| index < len);
                ensure!(fits, Index, "the index {value} is outside 0..{len}, on axis {axis}");
            }
        }
        Ok(())
    }

    fn check_all(self, elements: HostSlice<'_>, layout: &Layout) -> Result<()> {
        if let Self::Index { len, .. } = self
            && sconce_cpu::index::all_below(layout.over(elements), len)?
        {
            return Ok(());
        }
        match_dtype!(elements.info().dtype, T => {
            let elements = elements.typed::<T>()?;
            layout.offsets().try_for_each(|element| self.check(i64::from_scalar(elements[element].into())))
        })
    }
}

impl<B: Backend> Tensor<B> {
    pub(super) fn check_integers(&self, rule: Rule) -> Result<()> {
        if self.numel() == 0 {
            return Ok(());
        }
        let layout = self.layout.clone().without_repeats();
        layout.check_walkable()?;
        if let Some(elements) = B::as_host(self.storage.read()?) {
            let (layout, mut outcome) = (layout.merged(), None);
            let check = || rule.check_all(elements, &layout);
            B::with_host_threads(self.storage.device(), &mut || outcome = Some(check()));
            return outcome.unwrap_or_else(check);
        }
        // Only one flag leaves the device, unless there is a value to name in an error.
        let distinct = self.clone().with_layout(layout);
        let broken = match rule {
            Rule::Divisor => distinct.clone().eq(0)?,
            Rule::Exponent => distinct.clone().lt(0)?,
            Rule::Index { len, .. } => distinct.clone().lt(0)?.or(distinct.clone().ge(len))?,
        };
        if broken.any(..)?.item()? {
            rule.check_all(distinct.download()?.as_slice(), &Layout::flat(distinct.numel()))?;
        }
        Ok(())
    }
}
