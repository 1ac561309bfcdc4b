//! Reading a step's arguments.

use sconce_core::{DType, Order, Scalar};
use serde_json::{Value as Json, json};

use super::{Fault, Step, handle};

type Fetch<'a, T> = &'a mut dyn FnMut(&str, bool) -> Option<T>;

/// A step's arguments, taken from left to right. `T` is whatever stands for a tensor.
pub(crate) struct Args<'a, T> {
    rest: std::slice::Iter<'a, Json>,
    fetch: Fetch<'a, T>,
}

pub(crate) enum Operand<T> {
    Tensor(T),
    Number(Scalar),
}

pub(crate) enum SliceArg {
    Index(i64),
    Range { start: Option<i64>, end: Option<i64>, step: i64 },
}

impl<'a, T> Args<'a, T> {
    /// `fetch` gets a tensor's name, and whether to move it.
    pub(crate) fn new(step: &'a Step, fetch: Fetch<'a, T>) -> Self {
        Self { rest: step.args.iter(), fetch }
    }

    pub(crate) fn finish(mut self) -> Result<(), Fault> {
        self.rest.next().map_or(Ok(()), |extra| Err(malformed("no more arguments", extra)))
    }

    pub(crate) fn tensor(&mut self) -> Result<T, Fault> {
        let json = self.next()?;
        self.tensor_in(json)
    }

    /// A tensor, or `null`.
    pub(crate) fn optional(&mut self) -> Result<Option<T>, Fault> {
        let json = self.next()?;
        self.optional_in(json)
    }

    pub(crate) fn tensors(&mut self) -> Result<Vec<T>, Fault> {
        items(self.next()?)?.iter().map(|item| self.tensor_in(item)).collect()
    }

    pub(crate) fn operand(&mut self) -> Result<Operand<T>, Fault> {
        let json = self.next()?;
        if handle(json).is_some() {
            self.tensor_in(json).map(Operand::Tensor)
        } else {
            scalar(json).map(Operand::Number)
        }
    }

    pub(crate) fn scalar(&mut self) -> Result<Scalar, Fault> {
        scalar(self.next()?)
    }

    pub(crate) fn scalars(&mut self) -> Result<Vec<Scalar>, Fault> {
        items(self.next()?)?.iter().map(scalar).collect()
    }

    pub(crate) fn real(&mut self) -> Result<f64, Fault> {
        self.scalar().map(crate::value::real)
    }

    pub(crate) fn int(&mut self) -> Result<i64, Fault> {
        int(self.next()?)
    }

    pub(crate) fn count(&mut self) -> Result<usize, Fault> {
        count(self.next()?)
    }

    /// A list of integers, or one alone.
    pub(crate) fn ints(&mut self) -> Result<Vec<i64>, Fault> {
        ints(self.next()?)
    }

    pub(crate) fn counts(&mut self) -> Result<Vec<usize>, Fault> {
        items(self.next()?)?.iter().map(count).collect()
    }

    pub(crate) fn pairs(&mut self) -> Result<Vec<(usize, usize)>, Fault> {
        items(self.next()?)?.iter().map(|item| pair(item).map(Into::into)).collect()
    }

    /// `None` stands for all axes.
    pub(crate) fn axes(&mut self) -> Result<Option<Vec<i64>>, Fault> {
        present(self.next()?).map(ints).transpose()
    }

    pub(crate) fn text(&mut self) -> Result<&'a str, Fault> {
        self.optional_text()?.ok_or_else(|| malformed("text", &Json::Null))
    }

    /// Text, or `null`.
    pub(crate) fn optional_text(&mut self) -> Result<Option<&'a str>, Fault> {
        present(self.next()?)
            .map(|json| json.as_str().ok_or_else(|| malformed("text", json)))
            .transpose()
    }

    pub(crate) fn dtype(&mut self) -> Result<DType, Fault> {
        let text = self.text()?;
        text.parse().map_err(|_| malformed("a dtype", &json!(text)))
    }

    pub(crate) fn order(&mut self) -> Result<Order, Fault> {
        match self.text()? {
            "ascending" => Ok(Order::Ascending),
            "descending" => Ok(Order::Descending),
            other => Err(malformed("an order", &json!(other))),
        }
    }

    pub(crate) fn slices(&mut self) -> Result<Vec<SliceArg>, Fault> {
        let bound = |json| present(json).map(int).transpose();
        let slice = |item: &'a Json| match item.as_array().map(Vec::as_slice) {
            None => int(item).map(SliceArg::Index),
            Some([start, end, step]) => Ok(SliceArg::Range {
                start: bound(start)?,
                end: bound(end)?,
                step: bound(step)?.unwrap_or(1),
            }),
            Some(_) => Err(malformed("[start, end, step]", item)),
        };
        items(self.next()?)?.iter().map(slice).collect()
    }

    /// An object with no fields but `known`. It may be `null`, or left out.
    pub(crate) fn options(&mut self, known: &[&str]) -> Result<Options<'a>, Fault> {
        let json = self.rest.next().unwrap_or(&Json::Null);
        let is_known = |fields: &serde_json::Map<_, _>| {
            fields.keys().all(|key: &String| known.contains(&&**key))
        };
        let valid = json.is_null() || json.as_object().is_some_and(is_known);
        if valid {
            Ok(Options(json))
        } else {
            Err(malformed(&format!("options among {known:?}"), json))
        }
    }

    pub(crate) fn option_tensor(
        &mut self,
        options: &Options<'a>,
        key: &str,
    ) -> Result<Option<T>, Fault> {
        self.optional_in(&options.0[key])
    }

    fn next(&mut self) -> Result<&'a Json, Fault> {
        self.rest.next().ok_or_else(|| Fault::Malformed("an argument is missing".to_owned()))
    }

    fn tensor_in(&mut self, json: &Json) -> Result<T, Fault> {
        let found = handle(json).and_then(|(name, moved)| (self.fetch)(name, moved));
        found.ok_or_else(|| malformed("a tensor that is in the pool", json))
    }

    fn optional_in(&mut self, json: &Json) -> Result<Option<T>, Fault> {
        present(json).map(|json| self.tensor_in(json)).transpose()
    }
}

pub(crate) struct Options<'a>(&'a Json);

impl Options<'_> {
    pub(crate) fn count(&self, key: &str) -> Result<Option<usize>, Fault> {
        present(&self.0[key]).map(count).transpose()
    }

    /// `[height, width]`, or one number for both.
    pub(crate) fn pair(&self, key: &str) -> Result<Option<[usize; 2]>, Fault> {
        present(&self.0[key])
            .map(|json| if json.is_array() { pair(json) } else { Ok([count(json)?; 2]) })
            .transpose()
    }

    pub(crate) fn scalar(&self, key: &str) -> Result<Option<Scalar>, Fault> {
        present(&self.0[key]).map(scalar).transpose()
    }
}

/// Calls `setter` only if the step gives a value, so that the defaults are under test too.
pub(crate) fn set<O, T>(options: O, value: Option<T>, setter: impl FnOnce(O, T) -> O) -> O {
    match value {
        Some(value) => setter(options, value),
        None => options,
    }
}

pub(super) fn scalar(json: &Json) -> Result<Scalar, Fault> {
    let value = match json {
        Json::Bool(value) => Some(Scalar::Bool(*value)),
        Json::String(text) if matches!(&**text, "nan" | "inf" | "-inf") => {
            text.parse().ok().map(Scalar::Float)
        }
        _ => json.as_i64().map(Scalar::Int).or_else(|| json.as_f64().map(Scalar::Float)),
    };
    value.ok_or_else(|| malformed("a number", json))
}

pub(crate) fn scalar_json(value: Scalar) -> Json {
    match value {
        Scalar::Bool(value) => json!(value),
        Scalar::Int(value) => json!(value),
        Scalar::Float(value) if value.is_finite() => json!(value),
        other => json!(other.to_string().to_lowercase()),
    }
}

fn int(json: &Json) -> Result<i64, Fault> {
    json.as_i64().or(json.as_u64().map(|_| i64::MAX)).ok_or_else(|| malformed("an integer", json))
}

fn ints(json: &Json) -> Result<Vec<i64>, Fault> {
    json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice).iter().map(int).collect()
}

pub(super) fn count(json: &Json) -> Result<usize, Fault> {
    json.as_u64().and_then(|count| count.try_into().ok()).ok_or_else(|| malformed("a count", json))
}

fn pair(json: &Json) -> Result<[usize; 2], Fault> {
    match items(json)? {
        [a, b] => Ok([count(a)?, count(b)?]),
        _ => Err(malformed("a pair", json)),
    }
}

pub(super) fn items(json: &Json) -> Result<&[Json], Fault> {
    json.as_array().map(Vec::as_slice).ok_or_else(|| malformed("a list", json))
}

fn present(json: &Json) -> Option<&Json> {
    (!json.is_null()).then_some(json)
}

pub(super) fn malformed(wanted: &str, found: &Json) -> Fault {
    Fault::Malformed(format!("expected {wanted}, got {found}"))
}
