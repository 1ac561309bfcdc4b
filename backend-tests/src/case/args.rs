//! Reading a step's arguments.

use sconce_core::{DType, Generator, Order, Scalar};
use serde_json::{Value as Json, json};

use super::{Fault, Step, handle};
use crate::value::real;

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
    Ellipsis,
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
        self.scalar().map(real)
    }

    pub(crate) fn flag(&mut self) -> Result<bool, Fault> {
        flag(self.next()?)
    }

    /// What a name among `choices` stands for.
    pub(crate) fn choice<C: Copy>(&mut self, choices: &[(&str, C)]) -> Result<C, Fault> {
        choice(self.next()?, choices)
    }

    pub(crate) fn pair(&mut self) -> Result<[usize; 2], Fault> {
        pair(self.next()?)
    }

    /// A step gives a generator as its seed.
    pub(crate) fn generator(&mut self) -> Result<Generator, Fault> {
        Ok(Generator::seed(self.count()? as u64))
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

    /// A path, or `{"bytes": [..]}`.
    pub(crate) fn weights(&mut self) -> Result<sconce_io::Weights, Fault> {
        let json = self.next()?;
        match (json.as_str(), serde_json::from_value::<Vec<u8>>(json["bytes"].clone())) {
            (Some(path), _) => Ok(sconce_io::Weights::open(path)?),
            (None, Ok(bytes)) => Ok(sconce_io::Weights::from_bytes(bytes)?),
            (None, Err(_)) => Err(malformed("a path", json)),
        }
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
        self.choice(&[("ascending", Order::Ascending), ("descending", Order::Descending)])
    }

    pub(crate) fn slices(&mut self) -> Result<Vec<SliceArg>, Fault> {
        let bound = |json| present(json).map(int).transpose();
        let slice = |item: &'a Json| match item.as_array().map(Vec::as_slice) {
            None if item == "..." => Ok(SliceArg::Ellipsis),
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

    /// A count for each of `axes`, or one number for all.
    pub(crate) fn per_axis(&self, key: &str, axes: usize) -> Result<Option<Vec<usize>>, Fault> {
        let list = |json: &Json| match json.as_array() {
            None => Ok(vec![count(json)?; axes]),
            Some(items) if items.len() == axes => items.iter().map(count).collect(),
            Some(_) => Err(malformed(&format!("{axes} counts"), json)),
        };
        present(&self.0[key]).map(list).transpose()
    }

    /// [`per_axis`](Self::per_axis), as an array.
    pub(crate) fn array<const N: usize>(&self, key: &str) -> Result<Option<[usize; N]>, Fault> {
        Ok(self.per_axis(key, N)?.map(|list| std::array::from_fn(|axis| list[axis])))
    }

    pub(crate) fn flag(&self, key: &str) -> Result<Option<bool>, Fault> {
        present(&self.0[key]).map(flag).transpose()
    }

    pub(crate) fn is(&self, key: &str, name: &str) -> bool {
        self.0[key] == name
    }

    pub(crate) fn choice<C: Copy>(
        &self,
        key: &str,
        choices: &[(&str, C)],
    ) -> Result<Option<C>, Fault> {
        present(&self.0[key]).map(|json| choice(json, choices)).transpose()
    }

    pub(crate) fn real(&self, key: &str) -> Result<Option<f64>, Fault> {
        Ok(self.scalar(key)?.map(real))
    }

    /// A list of numbers, or one alone. There are none if the key is missing.
    pub(crate) fn reals(&self, key: &str) -> Result<Vec<f64>, Fault> {
        present(&self.0[key])
            .into_iter()
            .flat_map(listed)
            .map(|json| scalar(json).map(real))
            .collect()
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
    listed(json).iter().map(int).collect()
}

fn listed(json: &Json) -> &[Json] {
    json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice)
}

fn flag(json: &Json) -> Result<bool, Fault> {
    json.as_bool().ok_or_else(|| malformed("true or false", json))
}

fn choice<C: Copy>(json: &Json, choices: &[(&str, C)]) -> Result<C, Fault> {
    let names = || Vec::from_iter(choices.iter().map(|choice| choice.0));
    let found = choices.iter().find(|choice| json == choice.0);
    found.map(|choice| choice.1).ok_or_else(|| malformed(&format!("one of {:?}", names()), json))
}

pub(super) fn count(json: &Json) -> Result<usize, Fault> {
    let count = json.as_u64().ok_or_else(|| malformed("a count", json))?;
    count
        .try_into()
        .map_err(|_| Fault::Malformed(format!("{count} is too many elements for this target")))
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

/// Binds the next argument, a tensor or a number, to a name.
macro_rules! operand {
    ($args:ident, $name:ident => $body:expr) => {
        match $args.operand()? {
            $crate::case::Operand::Tensor($name) => $body,
            $crate::case::Operand::Number($name) => $body,
        }
    };
}

/// Binds the next argument, some axes or all, to a name.
macro_rules! axes {
    ($args:ident, $name:ident => $body:expr) => {
        match $args.axes()?.map_or(Err(..), Ok) {
            Ok($name) => $body,
            Err($name) => $body,
        }
    };
}

pub(crate) use {axes, operand};
