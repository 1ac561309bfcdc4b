//! How `torch.save` describes one tensor.

use sconce_core::{DType, MAX_RANK};

use super::arrays::Array;
use super::pickle::{Id, LONGEST_NAME, Object, Pickle};
use crate::entry::Stored;
use crate::float8::Float8;
use crate::limits::NESTING;

/// Each storage class, the name of its dtype, its elements' size, and how they load.
const TYPES: [(&str, &str, u64, Option<Stored>); 21] = [
    ("Bool", "bool", 1, Some(Stored::Native(DType::Bool))),
    ("Byte", "uint8", 1, Some(Stored::Native(DType::U8))),
    ("Char", "int8", 1, Some(Stored::Native(DType::I8))),
    ("Short", "int16", 2, Some(Stored::Native(DType::I16))),
    ("Int", "int32", 4, Some(Stored::Native(DType::I32))),
    ("Long", "int64", 8, Some(Stored::Native(DType::I64))),
    ("Half", "float16", 2, Some(Stored::Native(DType::F16))),
    ("BFloat16", "bfloat16", 2, Some(Stored::Native(DType::BF16))),
    ("Float", "float32", 4, Some(Stored::Native(DType::F32))),
    ("Double", "float64", 8, Some(Stored::Native(DType::F64))),
    ("", "uint16", 2, Some(Stored::U16)),
    ("", "uint32", 4, Some(Stored::U32)),
    ("", "uint64", 8, Some(Stored::U64)),
    ("Untyped", "bytes", 1, None),
    ("ComplexFloat", "complex64", 8, None),
    ("ComplexDouble", "complex128", 16, None),
    ("QInt8", "qint8", 1, None),
    ("QUInt8", "quint8", 1, None),
    ("QInt32", "qint32", 4, None),
    ("QUInt4x2", "quint4x2", 1, None),
    ("QUInt2x4", "quint2x4", 1, None),
];

/// A reference to the elements that the file keeps under `key`.
pub(super) struct Storage<'a> {
    pub(super) key: &'a str,
    pub(super) element_size: u64,
    dtype: &'static str,
    /// Early versions could refer to part of a storage.
    offset: usize,
}

impl<'a> Storage<'a> {
    pub(super) fn parse(pickle: &'a Pickle, id: Id) -> Option<Self> {
        let Object::Persistent(reference) = *pickle.get(id) else { return None };
        let &[_, class, key, _, _, ref view @ ..] = pickle.sequence(reference)? else {
            return None;
        };
        let class = pickle.import(class)?.rsplit('.').next()?.strip_suffix("Storage")?;
        let (_, dtype, element_size, _) = TYPES.into_iter().find(|known| known.0 == class)?;
        let offset = match view.first().and_then(|&view| pickle.sequence(view)) {
            Some(view) => pickle.count(*view.get(1)?)?,
            None => 0,
        };
        Some(Self {
            key: pickle.text(key).filter(|key| key.len() <= LONGEST_NAME)?,
            element_size,
            dtype,
            offset,
        })
    }
}

pub(super) enum Found<'a> {
    Tensor {
        key: &'a str,
        stored: Stored,
        offset: usize,
        shape: Vec<usize>,
        strides: Vec<usize>,
    },
    Array(Array),
    /// A tensor of a kind that Sconce lacks.
    Unsupported {
        kind: String,
        shape: Vec<usize>,
    },
}

/// The tensor that the object `id` is, if it is one.
pub(super) fn parse(pickle: &Pickle, id: Id) -> Option<Found<'_>> {
    let Object::Call { function, args } = *pickle.get(id) else { return None };
    tensor(pickle, function, args, 0).unwrap_or_else(|Malformed| {
        Some(Found::Unsupported {
            kind: "a malformed or unknown kind of tensor".to_owned(),
            shape: Vec::new(),
        })
    })
}

struct Malformed;

/// The tensor that a call would make, if it is one that makes a tensor.
fn tensor(
    pickle: &Pickle,
    function: Id,
    args: Id,
    depth: usize,
) -> Result<Option<Found<'_>>, Malformed> {
    let name =
        pickle.import(function).filter(|name| name.starts_with("torch.")).unwrap_or_default();
    let kind = match name.split_once("._rebuild_") {
        Some((_, kind)) => kind,
        // As PyTorch 0.4 wrote them.
        None if name == "torch.nn.parameter.Parameter" => "parameter",
        None => return Ok(None),
    };
    match (kind, pickle.sequence(args).filter(|_| depth < NESTING).ok_or(Malformed)?) {
        ("parameter" | "parameter_with_state", &[data, ..]) => match *pickle.get(data) {
            Object::Call { function, args } => tensor(pickle, function, args, depth + 1),
            _ => Err(Malformed),
        },
        ("from_type" | "from_type_v2", &[function, _, args, ..]) => {
            tensor(pickle, function, args, depth + 1)
        }
        ("tensor" | "tensor_v2" | "tensor_v3", args) => {
            dense(pickle, kind, args).map(Some).ok_or(Malformed)
        }
        _ => Ok(Some(Found::Unsupported {
            kind: format!("PyTorch's {kind:.40}"),
            shape: Vec::new(),
        })),
    }
}

fn dense<'a>(pickle: &'a Pickle, kind: &str, args: &[Id]) -> Option<Found<'a>> {
    let &[storage, offset, shape, strides, ref rest @ ..] = args else { return None };
    let counts = |id| {
        pickle
            .sequence(id)
            .filter(|items| items.len() <= MAX_RANK)?
            .iter()
            .map(|&item| pickle.count(item))
            .collect::<Option<Vec<_>>>()
    };
    let (storage, shape, strides) =
        (Storage::parse(pickle, storage)?, counts(shape)?, counts(strides)?);
    // After `requires_grad` and the hooks come the dtype, in version 3, and then any flags.
    let (dtype, flags) = match kind {
        "tensor_v3" => (pickle.import(*rest.get(2)?)?.strip_prefix("torch.")?, rest.get(3)),
        _ => (storage.dtype, rest.get(2)),
    };
    if flags
        .is_some_and(|&flags| matches!(pickle.get(flags), Object::Dict(flags) if !flags.is_empty()))
    {
        return Some(Found::Unsupported { kind: "a negated or conjugated view".to_owned(), shape });
    }
    let offset = pickle
        .count(offset)?
        .checked_add(storage.offset)
        .filter(|_| shape.len() == strides.len())?;
    let stored = TYPES.into_iter().find(|known| known.1 == dtype).and_then(|known| known.3);
    Some(match stored.or(Float8::named(dtype).map(Stored::Float8)) {
        Some(stored) => Found::Tensor { key: storage.key, stored, offset, shape, strides },
        None => Found::Unsupported { kind: format!("{dtype:.40}"), shape },
    })
}
