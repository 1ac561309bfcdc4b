//! Choosing between elements by a mask. Nothing is multiplied, so a masked NaN disappears.

use crate::args::{Arg, IntoOperand, IntoTensor};
use crate::autodiff::{Call, recorder};
use crate::backend::Side;
use crate::error::op;
use crate::layout::Plan;
use crate::memory::{self, Refusal};
use crate::{Backend, DType, Result, Scalar, Tensor};

/// # Selecting by a mask
impl<B: Backend> Tensor<B> {
    /// Takes `on_true` where this `Bool` mask is true, and `on_false` elsewhere. All three
    /// broadcast. Two numbers give `F32` if either is a float, and else `I64`, or `Bool`.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::from_array([-2, 5], &Device::default())?;
    /// assert_eq!(x.clone().gt(0)?.where_cond(x, 0)?.to_vec::<i32>()?, [0, 5]);
    /// # Result::<()>::Ok(())
    /// ```
    #[doc(alias("where"))]
    pub fn where_cond(
        self,
        on_true: impl IntoOperand<B>,
        on_false: impl IntoOperand<B>,
    ) -> Result<Self> {
        self.choose("where_cond", on_true.into_arg()?, on_false.into_arg()?)
    }

    /// Takes `value` where the `Bool` tensor `mask` is true. All three broadcast.
    #[doc = example!(
        x = [1, 2, 3] => x.clone().masked_fill(x.gt(1), 0)?.to_vec::<i32>()?, [1, 0, 0]
    )]
    pub fn masked_fill(self, mask: impl IntoTensor<B>, value: impl IntoOperand<B>) -> Result<Self> {
        mask.into_tensor()?.choose("masked_fill", value.into_arg()?, Arg::Tensor(self))
    }

    fn choose(self, name: &'static str, on_true: Arg<B>, on_false: Arg<B>) -> Result<Self> {
        op(name, || {
            let dtype = common_dtype(&on_true, &on_false);
            let mut on_true = on_true.into_tensor_beside(&self, dtype)?;
            let mut on_false = on_false.into_tensor_beside(&self, dtype)?;
            on_true.check_role("mask", &self, DType::Bool)?;
            on_true.check_same_kind(&on_false)?;
            if let Some(record) = recorder([&on_true, &on_false]) {
                return record(Call::Select(name, [self, on_true, on_false]));
            }
            let Plan { output, operands } =
                Plan::new(&[&on_true.layout, &on_false.layout, &self.layout])?;
            if output.numel() == 0 {
                return Ok(Self::empty(output, dtype, self.storage.device()));
            }

            let mask = self.view(&operands[2])?;
            let mut why = Refusal::Layout;
            for side in [Side::Left, Side::Right] {
                let (target, other) = side.order(&mut on_true, &mut on_false);
                let (elements, other_elements) = side.order(&operands[0], &operands[1]);
                let other = other.view(other_elements)?;
                match target.overwrite(elements, |_, x| B::select_in_place(mask, x, side, other))? {
                    Ok(()) => return Ok(target.take().with_layout(output.at(elements.offset()))),
                    Err(refusal) => why = why.or(refusal),
                }
            }
            memory::record_refusal(name, why);
            let kernel =
                || B::select(mask, on_true.view(&operands[0])?, on_false.view(&operands[1])?);
            Self::compute(
                self.storage.device(),
                &[&self, &on_true, &on_false],
                dtype,
                output,
                kernel,
            )
        })
    }
}

fn common_dtype<B: Backend>(a: &Arg<B>, b: &Arg<B>) -> DType {
    match (a, b) {
        (Arg::Tensor(tensor), _) | (_, Arg::Tensor(tensor)) => tensor.dtype,
        (Arg::Number(Scalar::Float(_)), _) | (_, Arg::Number(Scalar::Float(_))) => DType::F32,
        (Arg::Number(Scalar::Bool(_)), Arg::Number(Scalar::Bool(_))) => DType::Bool,
        _ => DType::I64,
    }
}
