//! Tensors through serde: `{"shape": [2], "data": {"f32": [1.0, "nan"]}}`.
//!
//! This is a stored format. Variants are only ever added at the end of [`Data`], because binary
//! formats number them.

use std::fmt;

use half::{bf16, f16};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::backend::{HostData, unsupported};
use crate::layout::Layout;
use crate::{Backend, Device, Element, Result, Tensor};
use sconce_base::with_capacity;

#[derive(Serialize, Deserialize)]
#[serde(rename = "Tensor")]
struct Stored {
    shape: Vec<usize>,
    data: Data,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Data {
    Bool(Vec<bool>),
    U8(Vec<u8>),
    I8(Vec<i8>),
    I16(Vec<i16>),
    I32(Vec<i32>),
    I64(Vec<i64>),
    F16(Vec<Real<f32>>),
    BF16(Vec<Real<f32>>),
    F32(Vec<Real<f32>>),
    F64(Vec<Real<f64>>),
}

/// A float that survives JSON, which has no numbers for NaN and the infinities.
struct Real<T>(T);

/// The shape, and the values in row-major order under their dtype's name. The device is not kept.
impl<B: Backend> Serialize for Tensor<B> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let data = self.download().and_then(Data::new).map_err(ser::Error::custom)?;
        Stored { shape: self.shape().to_vec(), data }.serialize(serializer)
    }
}

/// The tensor arrives on the default device.
impl<'de, B: Backend> Deserialize<'de> for Tensor<B> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { shape, data } = Stored::deserialize(deserializer)?;
        let build =
            || Self::upload(data.into_host()?, Layout::row_major(&shape)?, &Device::default());
        build().map_err(de::Error::custom)
    }
}

impl Data {
    fn new(data: HostData) -> Result<Self> {
        Ok(match data {
            HostData::Bool(elements) => Self::Bool(elements),
            HostData::U8(elements) => Self::U8(elements),
            HostData::I8(elements) => Self::I8(elements),
            HostData::I16(elements) => Self::I16(elements),
            HostData::I32(elements) => Self::I32(elements),
            HostData::I64(elements) => Self::I64(elements),
            HostData::F16(elements) => Self::F16(map(elements, |element| Real(element.into()))?),
            HostData::BF16(elements) => Self::BF16(map(elements, |element| Real(element.into()))?),
            HostData::F32(elements) => Self::F32(map(elements, Real)?),
            HostData::F64(elements) => Self::F64(map(elements, Real)?),
            other => return Err(unsupported(other.as_slice().info().dtype)),
        })
    }

    fn into_host(self) -> Result<HostData> {
        Ok(match self {
            Self::Bool(elements) => elements.into(),
            Self::U8(elements) => elements.into(),
            Self::I8(elements) => elements.into(),
            Self::I16(elements) => elements.into(),
            Self::I32(elements) => elements.into(),
            Self::I64(elements) => elements.into(),
            Self::F16(elements) => map(elements, |element| f16::from_f32(element.0))?.into(),
            Self::BF16(elements) => map(elements, |element| bf16::from_f32(element.0))?.into(),
            Self::F32(elements) => map(elements, |element| element.0)?.into(),
            Self::F64(elements) => map(elements, |element| element.0)?.into(),
        })
    }
}

fn map<T, U>(items: Vec<T>, convert: impl Fn(T) -> U) -> Result<Vec<U>> {
    let mut converted = with_capacity(items.len())?;
    converted.extend(items.into_iter().map(convert));
    Ok(converted)
}

impl<T: Element + Serialize> Serialize for Real<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match f64::from_scalar(self.0.into()) {
            value if value.is_finite() || !serializer.is_human_readable() => {
                self.0.serialize(serializer)
            }
            f64::INFINITY => serializer.serialize_str("inf"),
            f64::NEG_INFINITY => serializer.serialize_str("-inf"),
            _ => serializer.serialize_str("nan"),
        }
    }
}

impl<'de, T: Element + Deserialize<'de>> Deserialize<'de> for Real<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return T::deserialize(deserializer).map(Self);
        }
        deserializer.deserialize_any(RealVisitor).map(|value| Self(T::from_scalar(value.into())))
    }
}

struct RealVisitor;

impl de::Visitor<'_> for RealVisitor {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a number, "nan", "inf" or "-inf""#)
    }

    fn visit_f64<E>(self, value: f64) -> Result<f64, E> {
        Ok(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_u64<E>(self, value: u64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<f64, E> {
        match text {
            "nan" => Ok(f64::NAN),
            "inf" => Ok(f64::INFINITY),
            "-inf" => Ok(f64::NEG_INFINITY),
            _ => Err(E::invalid_value(de::Unexpected::Str(text), &self)),
        }
    }
}
