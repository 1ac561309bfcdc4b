//! Case files: one program on each line, with its right result.

use sconce_core::{DType, ErrorKind, Scalar};
use serde_json::{Map, Value as Json, json};

use super::args::{count, items, malformed, scalar, scalar_json};
use super::{Fault, Program, Step};
use crate::compare::Tolerance;
use crate::value::{Value, cast, integer, real};

/// The most elements that a tensor in a case file may have. Steps can make larger ones.
const MOST_ELEMENTS: usize = 1 << 27;

/// What a case's program should end with.
pub(crate) enum Expect {
    Values(Vec<(String, Value, Tolerance)>),
    /// The last step fails with the kind of this name.
    Error(String),
}

impl Expect {
    pub(crate) fn dtypes(&self) -> impl Iterator<Item = DType> {
        let values = if let Self::Values(values) = self { &values[..] } else { &[] };
        values.iter().map(|(_, value, _)| value.dtype)
    }
}

/// A kind as case files write it: `DivideByZero` is `divide_by_zero`.
pub(crate) fn kind_name(kind: ErrorKind) -> String {
    let mut name = String::new();
    for letter in format!("{kind:?}").replace("DType", "Dtype").chars() {
        name.extend((letter.is_uppercase() && !name.is_empty()).then_some('_'));
        name.push(letter.to_ascii_lowercase());
    }
    name
}

pub(crate) fn parse_line(case: &Json) -> Result<(Program, Expect), Fault> {
    let named = |(name, json): (&String, &Json)| Ok((name.clone(), parse_value(json)?));
    let inputs = case["inputs"]
        .as_object()
        .into_iter()
        .flatten()
        .map(named)
        .collect::<Result<Vec<_>, Fault>>()?;
    let steps = items(&case["steps"])?.iter().map(parse_step).collect::<Result<_, _>>()?;
    let expected = |(name, json): (&String, &Json)| {
        let value = match inputs.iter().find(|input| input.0 == *name) {
            Some((_, input)) if json == "unchanged" => input.clone(),
            _ => parse_value(json)?,
        };
        let bound = |key| if json[key].is_null() { Ok(0.0) } else { scalar(&json[key]).map(real) };
        Ok((name.clone(), value, Tolerance::new(bound("rtol")?, bound("atol")?)))
    };
    let expect = match (case["expect"].as_object(), case["error"].as_str()) {
        (Some(values), None) if !values.is_empty() => {
            Expect::Values(values.iter().map(expected).collect::<Result<_, Fault>>()?)
        }
        (None, Some(kind)) => Expect::Error(kind.to_owned()),
        _ => return Err(Fault::Malformed("a case needs either `expect` or `error`".to_owned())),
    };
    Ok((Program { inputs, steps }, expect))
}

pub(crate) fn to_line(name: &str, program: &Program, expect: &Expect) -> String {
    let inputs: Map<_, _> =
        program.inputs.iter().map(|(name, value)| (name.clone(), value_json(value))).collect();
    let step = |step: &Step| json!({"op": step.op, "args": step.args, "out": step.out});
    let mut case = json!({"name": name, "inputs": inputs, "steps": program.steps.iter().map(step).collect::<Json>()});
    match expect {
        Expect::Error(kind) => case["error"] = json!(kind),
        Expect::Values(values) => {
            for (name, value, tolerance) in values {
                let entry = &mut case["expect"][name];
                *entry = value_json(value);
                (entry["rtol"], entry["atol"]) =
                    (json!(tolerance.relative), json!(tolerance.absolute));
            }
        }
    }
    case.to_string()
}

fn parse_step(json: &Json) -> Result<Step, Fault> {
    let text =
        |json: &Json| json.as_str().map(str::to_owned).ok_or_else(|| malformed("a name", json));
    let out = match &json["out"] {
        Json::Null => Vec::new(),
        Json::Array(names) => names.iter().map(text).collect::<Result<_, _>>()?,
        name => vec![text(name)?],
    };
    Ok(Step { op: text(&json["op"])?, args: items(&json["args"])?.to_vec(), out })
}

fn parse_value(json: &Json) -> Result<Value, Fault> {
    let dtype = json["dtype"].as_str().and_then(|text| text.parse().ok());
    let dtype: DType = dtype.ok_or_else(|| malformed("a dtype", &json["dtype"]))?;
    let shape = items(&json["shape"])?.iter().map(count).collect::<Result<Vec<_>, _>>()?;
    let len = shape
        .iter()
        .try_fold(1usize, |len, &axis| len.checked_mul(axis))
        .filter(|&len| len <= MOST_ELEMENTS);
    let len =
        len.ok_or_else(|| malformed(&format!("at most {MOST_ELEMENTS} elements"), &json["shape"]))?;
    let numbers: Vec<Scalar> = match (&json["data"], &json["fill"], &json["arange"]) {
        (Json::Array(data), Json::Null, Json::Null) if data.len() == len => {
            data.iter().map(scalar).collect::<Result<_, _>>()?
        }
        (Json::Null, fill, Json::Null) => vec![scalar(fill)?; len],
        (Json::Null, Json::Null, first) => match scalar(first)? {
            Scalar::Float(first) => (0..len).map(|at| Scalar::Float(first + at as f64)).collect(),
            first => {
                (0..len).map(|at| Scalar::Int(integer(first).wrapping_add(at as i64))).collect()
            }
        },
        _ => {
            return Err(Fault::Malformed(format!(
                "a tensor of {shape:?} needs {len} values in `data`, or `fill`, or `arange`"
            )));
        }
    };
    // Rounding an expected 2.5 to an integer dtype would let a wrong case pass.
    let misfit =
        |&&number: &&Scalar| !dtype.is_float() && real(cast(number, dtype)) != real(number);
    if let (Some(misfit), Json::Null) = (numbers.iter().find(misfit), &json["arange"]) {
        return Err(malformed(&format!("a value of {dtype}"), &scalar_json(*misfit)));
    }
    Ok(Value {
        dtype,
        shape,
        elements: numbers.into_iter().map(|number| cast(number, dtype)).collect(),
    })
}

fn value_json(value: &Value) -> Json {
    let data: Json = value.elements.iter().copied().map(scalar_json).collect();
    json!({"dtype": value.dtype.to_string(), "shape": value.shape, "data": data})
}
