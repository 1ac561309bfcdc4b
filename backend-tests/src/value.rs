//! A tensor's contents as plain data.

use sconce_core::{DType, Element, Scalar};

/// A dtype, a shape, and every element in row-major order.
#[derive(Clone, Debug)]
pub(crate) struct Value {
    pub(crate) dtype: DType,
    pub(crate) shape: Vec<usize>,
    pub(crate) elements: Vec<Scalar>,
}

impl Value {
    /// Converts what `element` gives for each index to `dtype`.
    pub(crate) fn from_fn(
        dtype: DType,
        shape: &[usize],
        mut element: impl FnMut(&[usize]) -> Scalar,
    ) -> Self {
        let mut elements = Vec::new();
        each_index(shape, |index| elements.push(cast(element(index), dtype)));
        Self { dtype, shape: shape.to_vec(), elements }
    }

    pub(crate) fn rank(&self) -> usize {
        self.shape.len()
    }

    /// Drops an axis of length 1.
    pub(crate) fn without_axis(mut self, axis: usize) -> Self {
        self.shape.remove(axis);
        self
    }

    /// Adds leading axes of length 1, until there are `rank`.
    pub(crate) fn with_rank(mut self, rank: usize) -> Self {
        self.shape.splice(..0, vec![1; rank.saturating_sub(self.rank())]);
        self
    }

    /// The elements along `axis` that share the rest of `index`.
    pub(crate) fn lane(&self, axis: usize, index: &[usize]) -> Vec<Scalar> {
        (0..self.shape[axis]).map(|at| self.get(&with(index, axis, at))).collect()
    }

    /// The position in `elements` of `index`, which may be one into a shape that this broadcasts to.
    pub(crate) fn position(&self, index: &[usize]) -> usize {
        let own = &index[index.len() - self.rank()..];
        self.shape.iter().zip(own).fold(0, |at, (&len, &i)| at * len + if len == 1 { 0 } else { i })
    }

    pub(crate) fn get(&self, index: &[usize]) -> Scalar {
        self.elements[self.position(index)]
    }

    pub(crate) fn real(&self, index: &[usize]) -> f64 {
        real(self.get(index))
    }

    /// A tensor of `shape` whose element at each index is this one's at the index that `source` makes of it.
    pub(crate) fn remap(&self, shape: &[usize], source: impl Fn(&[usize]) -> Vec<usize>) -> Self {
        Self::from_fn(self.dtype, shape, |index| self.get(&source(index)))
    }

    pub(crate) fn map(&self, dtype: DType, mut function: impl FnMut(Scalar) -> Scalar) -> Self {
        let elements =
            self.elements.iter().map(|&element| cast(function(element), dtype)).collect();
        Self { dtype, shape: self.shape.clone(), elements }
    }

    /// Makes one element of those that differ only on the `axes` that are true, which stay if it `keeps`.
    pub(crate) fn reduced(
        &self,
        axes: &[bool],
        keeps: bool,
        dtype: DType,
        reduce: impl Fn(&[Scalar]) -> Scalar,
    ) -> Self {
        let lengths = || self.shape.iter().zip(axes);
        let kept: Vec<_> =
            lengths().map(|(&len, &reduced)| if reduced { 1 } else { len }).collect();
        let mut result = Self::from_fn(dtype, &kept, |_| 0.into());
        let mut groups = vec![Vec::new(); result.elements.len()];
        each_index(&self.shape, |index| groups[result.position(index)].push(self.get(index)));
        result.elements = groups.iter().map(|group| cast(reduce(group), dtype)).collect();
        if !keeps {
            result.shape =
                lengths().filter(|(_, reduced)| !**reduced).map(|(&len, _)| len).collect();
        }
        result
    }

    pub(crate) fn same_bits(&self, other: &Self) -> bool {
        let same = |(&a, &b): (&Scalar, &Scalar)| match (a, b) {
            (Scalar::Float(a), Scalar::Float(b)) => a.to_bits() == b.to_bits(),
            _ => a == b,
        };
        (self.dtype, &self.shape) == (other.dtype, &other.shape)
            && self.elements.iter().zip(&other.elements).all(same)
    }
}

/// Visits each index of `shape`, in row-major order.
pub(crate) fn each_index(shape: &[usize], mut visit: impl FnMut(&[usize])) {
    let mut index = vec![0; shape.len()];
    for _ in 0..shape.iter().product::<usize>() {
        visit(&index);
        for axis in (0..shape.len()).rev() {
            index[axis] += 1;
            if index[axis] < shape[axis] {
                break;
            }
            index[axis] = 0;
        }
    }
}

/// `items` with the one at `axis` replaced.
pub(crate) fn with(items: &[usize], axis: usize, item: usize) -> Vec<usize> {
    let mut items = items.to_vec();
    items[axis] = item;
    items
}

pub(crate) fn real(value: Scalar) -> f64 {
    match value {
        Scalar::Bool(value) => f64::from(u8::from(value)),
        Scalar::Int(value) => value as f64,
        Scalar::Float(value) => value,
        other => f64::from_scalar(other),
    }
}

pub(crate) fn integer(value: Scalar) -> i64 {
    match value {
        Scalar::Bool(value) => value.into(),
        Scalar::Int(value) => value,
        Scalar::Float(value) => value as i64,
        other => i64::from_scalar(other),
    }
}

/// The least and the greatest value of an integer dtype.
pub(crate) fn limits(dtype: DType) -> (i64, i64) {
    let max = i64::MAX >> (64 - 8 * dtype.size());
    if dtype == DType::U8 { (0, 255) } else { (-max - 1, max) }
}

/// A float dtype's significant bits, and the exponent of its largest power of two.
pub(crate) fn format(dtype: DType) -> (i32, i32) {
    match dtype {
        DType::F16 => (11, 15),
        DType::BF16 => (8, 127),
        DType::F32 => (24, 127),
        _ => (53, 1023),
    }
}

/// What a cast to `dtype` should give, worked out without Sconce's or `half`'s conversions.
pub(crate) fn cast(value: Scalar, dtype: DType) -> Scalar {
    match (value, dtype) {
        (_, DType::Bool) => Scalar::Bool(real(value) != 0.0),
        (Scalar::Float(value), _) if dtype.is_integer() => {
            let (min, max) = limits(dtype);
            Scalar::Int((value as i64).clamp(min, max))
        }
        _ if dtype.is_integer() => {
            let (min, max) = limits(dtype);
            let (min, max) = (i128::from(min), i128::from(max));
            Scalar::Int(((i128::from(integer(value)) - min).rem_euclid(max - min + 1) + min) as i64)
        }
        (_, DType::F64) => Scalar::Float(real(value)),
        (Scalar::Int(value), _) if value.unsigned_abs() >> 53 != 0 => {
            // Keep whether any low bit is set, since `f64` cannot hold them all.
            let sticky = (value.unsigned_abs() >> 11) | u64::from(value.unsigned_abs() & 2047 != 0);
            Scalar::Float(round(sticky as f64 * 2048.0 * value.signum() as f64, dtype))
        }
        _ => Scalar::Float(round(real(value), dtype)),
    }
}

fn round(value: f64, dtype: DType) -> f64 {
    if !value.is_finite() {
        return value;
    }
    let (digits, top) = format(dtype);
    let exponent = (libm::frexp(value).1 - 1).max(1 - top);
    let step = libm::ldexp(1.0, exponent + 1 - digits);
    let rounded = (value / step).round_ties_even() * step;
    if rounded.abs() < libm::ldexp(1.0, top + 1) { rounded } else { f64::INFINITY.copysign(value) }
}
