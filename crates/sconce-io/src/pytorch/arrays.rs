//! How NumPy pickles an array. Its elements are in the pickle itself.

use sconce_core::MAX_RANK;

use super::pickle::{Id, Object, Pickle};
use super::tensors::Found;
use crate::entry::Stored;
use crate::npy;

pub(super) struct Array {
    pub(super) bytes: Bytes,
    pub(super) stored: Stored,
    pub(super) big_endian: bool,
    pub(super) shape: Vec<usize>,
    pub(super) strides: Option<Vec<usize>>,
}

/// Which object has an array's bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Bytes {
    Plain(Id),
    /// Before protocol 3, each byte is a character.
    Latin1(Id),
}

impl Bytes {
    pub(super) fn read(self, pickle: &Pickle) -> Vec<u8> {
        let (Self::Plain(id) | Self::Latin1(id)) = self;
        match (self, pickle.get(id)) {
            (Self::Latin1(_), Object::Text(text)) => text.chars().map(|it| it as u8).collect(),
            (_, Object::Text(text)) => text.as_bytes().to_vec(),
            (_, Object::Bytes(bytes) | Object::RawText(bytes)) => bytes.clone(),
            _ => Vec::new(),
        }
    }
}

/// The array that the object `id` is, if it is one of numbers.
pub(super) fn parse(pickle: &Pickle, id: Id) -> Option<Found<'_>> {
    let (function, args) = pickle.call(id).filter(|(name, _)| name.starts_with("numpy."))?;
    let (shape, dtype, is_fortran, data) = match (function.rsplit('.').next()?, args) {
        ("_reconstruct", _) => {
            let &[.., shape, dtype, order, data] = pickle.sequence(pickle.state(id)?)? else {
                return None;
            };
            (shape, dtype, matches!(pickle.get(order), Object::Bool(true) | Object::Int(1)), data)
        }
        ("_frombuffer", &[data, dtype, shape, order]) => {
            (shape, dtype, pickle.text(order)? == "F", data)
        }
        _ => return None,
    };
    let lengths = pickle.sequence(shape).filter(|lengths| lengths.len() <= MAX_RANK)?;
    let shape: Vec<usize> = lengths.iter().map(|&len| pickle.count(len)).collect::<Option<_>>()?;
    let byte_order = *pickle.sequence(pickle.state(dtype)?)?.get(1)?;
    Some(Found::Array(Array {
        bytes: match pickle.call(data) {
            Some(("_codecs.encode", &[text, _])) => Bytes::Latin1(text),
            _ => Bytes::Plain(data),
        },
        stored: npy::stored(pickle.text(*pickle.call(dtype)?.1.first()?)?)?,
        big_endian: pickle.text(byte_order)? == ">",
        strides: is_fortran.then(|| npy::column_major(&shape)),
        shape,
    }))
}
