//! The values of a GGUF file's metadata.

use std::io::{self, Read};

use crate::limits::{GGUF_VALUES, HEADER_BYTES, NESTING};
use crate::source::invalid;

const BOOL: u32 = 7;
const STRING: u32 = 8;
const ARRAY: u32 = 9;

macro_rules! values {
    ($($code:literal $Variant:ident($Number:ty),)+) => {
        /// A value in a GGUF file's metadata.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub enum GgufValue {
            $($Variant($Number),)+
            Bool(bool),
            /// Bytes that are not UTF-8 are read as U+FFFD.
            String(String),
            /// Its items have one type.
            Array(Vec<GgufValue>),
        }

        $(impl From<$Number> for GgufValue {
            fn from(number: $Number) -> Self {
                Self::$Variant(number)
            }
        })+

        impl GgufValue {
            /// The number that stands for its type.
            pub(super) fn code(&self) -> u32 {
                match self {
                    $(Self::$Variant(_) => $code,)+
                    Self::Bool(_) => BOOL,
                    Self::String(_) => STRING,
                    Self::Array(_) => ARRAY,
                }
            }

            fn write_scalar(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$Variant(number) => out.extend(number.to_le_bytes()),)+
                    Self::Bool(flag) => out.push(u8::from(*flag)),
                    Self::String(text) => write_text(text, out),
                    Self::Array(_) => {}
                }
            }
        }

        impl<R: Read> Cursor<R> {
            fn scalar(&mut self, code: u32) -> io::Result<GgufValue> {
                Ok(match code {
                    $($code => GgufValue::$Variant(<$Number>::from_le_bytes(self.bytes()?)),)+
                    BOOL => GgufValue::Bool(self.bytes()? != [0]),
                    STRING => GgufValue::String(self.text()?),
                    _ => return Err(invalid(format_args!("a value has the unknown type {code}"))),
                })
            }
        }
    };
}

values! {
    0 U8(u8), 1 I8(i8), 2 U16(u16), 3 I16(i16), 4 U32(u32), 5 I32(i32), 6 F32(f32),
    10 U64(u64), 11 I64(i64), 12 F64(f64),
}

impl GgufValue {
    /// An integer of any width, if it fits.
    pub fn as_i64(&self) -> Option<i64> {
        match *self {
            Self::U8(number) => Some(number.into()),
            Self::I8(number) => Some(number.into()),
            Self::U16(number) => Some(number.into()),
            Self::I16(number) => Some(number.into()),
            Self::U32(number) => Some(number.into()),
            Self::I32(number) => Some(number.into()),
            Self::U64(number) => number.try_into().ok(),
            Self::I64(number) => Some(number),
            _ => None,
        }
    }

    /// A float or an integer.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::F32(number) => Some(number.into()),
            Self::F64(number) => Some(number),
            _ => self.as_i64().map(|number| number as f64),
        }
    }

    /// The flag, if it is one.
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(flag) = *self { Some(flag) } else { None }
    }

    /// The text, if it is a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The items, if it is an array.
    pub fn as_array(&self) -> Option<&[Self]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    /// Appends all but its type. `depth` is how many arrays it is in.
    pub(super) fn write(&self, depth: usize, out: &mut Vec<u8>) -> Result<(), &'static str> {
        self.write_scalar(out);
        let Self::Array(items) = self else { return Ok(()) };
        let code = items.first().map_or(STRING, Self::code);
        if items.iter().any(|item| item.code() != code) {
            return Err("has items of several types");
        }
        if depth >= NESTING {
            return Err("is nested too deeply");
        }
        out.extend(code.to_le_bytes());
        out.extend((items.len() as u64).to_le_bytes());
        items.iter().try_for_each(|item| item.write(depth + 1, out))
    }
}

impl From<bool> for GgufValue {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<String> for GgufValue {
    fn from(text: String) -> Self {
        Self::String(text)
    }
}

impl From<&str> for GgufValue {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl<T: Into<GgufValue>> FromIterator<T> for GgufValue {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::Array(items.into_iter().map(Into::into).collect())
    }
}

pub(super) fn write_text(text: &str, out: &mut Vec<u8>) {
    out.extend((text.len() as u64).to_le_bytes());
    out.extend(text.as_bytes());
}

/// Reads a header within the limits. It makes room only for what it has read, whatever a count claims.
pub(super) struct Cursor<R> {
    reader: R,
    pub(super) position: u64,
    values: usize,
}

impl<R: Read> Cursor<R> {
    pub(super) fn new(reader: R, position: u64) -> Self {
        Self { reader, position, values: 0 }
    }

    pub(super) fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.advance(N as u64)?;
        self.reader.read_exact(&mut bytes).map(|()| bytes)
    }

    pub(super) fn u32(&mut self) -> io::Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    pub(super) fn u64(&mut self) -> io::Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    pub(super) fn text(&mut self) -> io::Result<String> {
        let (len, mut bytes) = (self.u64()?, Vec::new());
        self.advance(len)?;
        if self.reader.by_ref().take(len).read_to_end(&mut bytes)? as u64 != len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// A value after its type. Unless it `keeps` them, an array's items are checked and dropped.
    pub(super) fn value(&mut self, keeps: bool) -> io::Result<GgufValue> {
        let code = self.u32()?;
        self.untyped(code, keeps, 0)
    }

    fn untyped(&mut self, code: u32, keeps: bool, depth: usize) -> io::Result<GgufValue> {
        self.values += 1;
        if self.values > GGUF_VALUES {
            return Err(invalid(format_args!("its metadata has more than {GGUF_VALUES} values")));
        }
        if code != ARRAY {
            return self.scalar(code);
        }
        if depth >= NESTING {
            return Err(invalid(format_args!("its arrays are more than {NESTING} deep")));
        }
        let (code, mut items) = (self.u32()?, Vec::new());
        for _ in 0..self.u64()? {
            items.extend(Some(self.untyped(code, keeps, depth + 1)?).filter(|_| keeps));
        }
        Ok(GgufValue::Array(items))
    }

    fn advance(&mut self, len: u64) -> io::Result<()> {
        self.position = self.position.saturating_add(len);
        match self.position {
            ..=HEADER_BYTES => Ok(()),
            end => Err(invalid(format_args!(
                "its header claims {end} bytes, and the limit is {HEADER_BYTES}"
            ))),
        }
    }
}
