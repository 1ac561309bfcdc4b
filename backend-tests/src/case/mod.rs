//! Small programs over named tensors, as they are written in case files.

mod args;
mod file;
mod rust;

use sconce_core::{DType, Error, ErrorKind};
use serde_json::Value as Json;

use crate::value::Value;
pub(crate) use args::{Args, Operand, Options, SliceArg, axes, operand, scalar_json, set};
pub(crate) use file::{Expect, kind_name, parse_line, to_line};
pub(crate) use rust::to_rust;

#[derive(Clone, Debug, Default)]
pub(crate) struct Program {
    pub(crate) inputs: Vec<(String, Value)>,
    pub(crate) steps: Vec<Step>,
}

impl Program {
    /// The dtypes of the inputs, and those that the steps name or imply.
    pub(crate) fn dtypes(&self) -> impl Iterator<Item = DType> {
        let named = self
            .steps
            .iter()
            .flat_map(|step| &step.args)
            .filter_map(|arg| arg.as_str()?.parse().ok());
        let is_float = |json: &Json| json.is_f64() || json.is_string();
        let has_float_literal = |step: &Step| {
            matches!(&*step.op, "scalar" | "from_vec" | "from_slice")
                && step.args.first().is_some_and(|it| {
                    is_float(it) || it.as_array().into_iter().flatten().any(is_float)
                })
        };
        let literal = self.steps.iter().any(has_float_literal).then_some(DType::F64);
        self.inputs.iter().map(|input| input.1.dtype).chain(named).chain(literal)
    }
}

/// A call of a tensor method. An argument `"$a"` moves `a` out of the pool, and `"&a"` clones it.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(crate) op: String,
    pub(crate) args: Vec<Json>,
    pub(crate) out: Vec<String>,
}

impl Step {
    /// `args` is a JSON array.
    pub(crate) fn new(op: &str, args: Json, out: &[&str]) -> Self {
        let args = if let Json::Array(args) = args { args } else { vec![args] };
        Self { op: op.to_owned(), args, out: out.iter().map(|&name| name.to_owned()).collect() }
    }

    /// Each tensor that the arguments name, in order, and whether it is moved.
    pub(crate) fn operands(&self) -> Vec<(&str, bool)> {
        fn collect<'a>(json: &'a Json, found: &mut Vec<(&'a str, bool)>) {
            match json {
                Json::Array(items) => items.iter().for_each(|item| collect(item, found)),
                Json::Object(fields) => fields.values().for_each(|field| collect(field, found)),
                _ => found.extend(handle(json)),
            }
        }
        let mut found = Vec::new();
        self.args.iter().for_each(|arg| collect(arg, &mut found));
        found
    }

    /// Visits each argument, and each value inside one, in order.
    pub(crate) fn visit_mut(&mut self, visit: &mut dyn FnMut(&mut Json)) {
        fn walk(json: &mut Json, visit: &mut dyn FnMut(&mut Json)) {
            visit(json);
            match json {
                Json::Array(items) => items.iter_mut().for_each(|item| walk(item, visit)),
                Json::Object(fields) => fields.values_mut().for_each(|field| walk(field, visit)),
                _ => {}
            }
        }
        self.args.iter_mut().for_each(|arg| walk(arg, visit));
    }

    /// Whether the method takes `&mut self`.
    pub(crate) fn is_update(&self) -> bool {
        self.op.ends_with("_assign")
            || self.op.contains("scatter")
            || matches!(&*self.op, "index_add" | "index_put" | "index_copy")
    }
}

/// The name in `"$name"` or `"&name"`, and whether it is the former.
pub(crate) fn handle(json: &Json) -> Option<(&str, bool)> {
    let text = json.as_str()?;
    text.strip_prefix(['$', '&']).map(|name| (name, text.starts_with('$')))
}

/// Why a step gave no result.
#[derive(Clone, Debug)]
pub(crate) enum Fault {
    /// The op returned an error.
    Op(Error),
    /// The step is not a call that a Rust program could make.
    Malformed(String),
}

impl Fault {
    pub(crate) fn of(kind: ErrorKind) -> Self {
        Self::Op(Error::new(kind, "by the reference"))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Op(error)
    }
}

/// The `Debug` form, but with no backtrace.
pub(crate) fn describe(error: &Error) -> String {
    format!("{:?} error: {error}", error.kind())
}

impl From<Fault> for String {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Op(error) => describe(&error),
            Fault::Malformed(message) => message,
        }
    }
}
