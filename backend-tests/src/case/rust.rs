//! A program as the body of a Rust function that has `device: &Device<B>` and returns a `Result`.

use sconce_core::{DType, Scalar};
use serde_json::Value as Json;

use super::{Program, Step, args, handle};
use crate::records::{self, Family};
use crate::value::Value;

/// The functions that take a device.
const CONSTRUCTORS: &str = "zeros ones full arange linspace eye eye_rect rand randn randint randperm hann_window kaiser_window";

/// The ops that give a `Vec`.
const LISTS: &str = "split chunk unbind tensor_split tensor_split_at meshgrid";

pub(crate) fn to_rust(program: &Program) -> String {
    let inputs =
        program.inputs.iter().map(|(name, value)| format!("let {name} = {};\n", tensor(value)));
    inputs.chain(program.steps.iter().map(|step| statement(step) + "\n")).collect()
}

fn tensor(value: &Value) -> String {
    let Value { dtype, shape, elements } = value;
    // Half precision has no literals, but `f32` holds each of its values.
    let wide = dtype.widened();
    let elements = join(elements.iter().map(|&element| literal(element, wide)));
    let shape = if shape.is_empty() { "()".to_owned() } else { format!("{shape:?}") };
    let cast = if wide == *dtype { String::new() } else { format!(".cast(DType::{dtype:?})?") };
    format!("Tensor::from_vec::<{wide}>(vec![{elements}], {shape}, device)?{cast}")
}

fn statement(step: &Step) -> String {
    let op = &*step.op;
    let mut args: Vec<_> = (0..step.args.len()).map(|position| argument(step, position)).collect();
    let receiver = match step.args.first().and_then(handle) {
        Some((name, moved)) => format!("{name}{}", if moved { "" } else { ".clone()" }),
        None => String::new(),
    };
    let (outs, first) = (step.out.join(", "), step.out.first().map_or("_", String::as_str));
    if matches!(op, "grad" | "grad_graph") {
        let [loss, leaves] = [0, 1].map(|at| {
            let list = step
                .args
                .get(at)
                .map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
            join(list.into_iter().flatten().filter_map(handle).map(|(name, _)| format!("&{name}")))
        });
        let total = format!(
            "Tensor::stack([{loss}].map(|x| x.clone().sum(..)?.cast(DType::F32)), 0)?.sum(..)?"
        );
        return match op {
            "grad" => format!(
                "let found = {total}.backward()?;\nlet [{outs}] = [{leaves}].map(|x| found.get(x));"
            ),
            _ => format!(
                "let options = sconce::GradOptions::default().create_graph(true);\n\
                 let [{outs}] = {total}.gradients([{leaves}], options)?.try_into().unwrap();"
            ),
        };
    }
    let is_among = |names: &str| names.split(' ').any(|name| name == op);
    if receiver.is_empty() {
        args.extend(is_among(CONSTRUCTORS).then(|| "device".to_owned()));
        let call = format!("Tensor::{op}({})?", args.join(", "));
        return match is_among(LISTS) {
            true => format!("let [{outs}] = {call}.try_into().unwrap();"),
            false => format!("let {first} = {call};"),
        };
    }
    let call = format!("{op}({})?", args[1..].join(", "));
    match op {
        "drop" => format!("drop({receiver});"),
        "detach" => format!("let {first} = {receiver}.detach();"),
        "clone" => format!("let {first} = {receiver};"),
        "to_device" | "to_backend" => format!("let {first} = {receiver}.{op}(device)?;"),
        "chunks" => format!("let [{outs}] = {receiver}.{call};"),
        _ if is_among(LISTS) => format!("let [{outs}] = {receiver}.{call}.try_into().unwrap();"),
        _ if step.is_update() => format!("let mut {first} = {receiver};\n{first}.{call};"),
        _ if step.out.len() > 1 => format!("let ({outs}) = {receiver}.{call};"),
        _ => format!("let {first} = {receiver}.{call};"),
    }
}

fn argument(step: &Step, position: usize) -> String {
    let (op, json) = (&*step.op, &step.args[position]);
    let list = || json.as_array().into_iter().flatten();
    let (record, is_last) = (records::find(op), position + 1 == step.args.len());
    match (op, position) {
        ("slice" | "slice_clamped" | "slice_assign", 1) => {
            format!("s![{}]", join(list().map(slice)))
        }
        ("pad" | "pad_with", 1) => {
            format!("[{}]", join(list().map(|pair| format!("({}, {})", pair[0], pair[1]))))
        }
        _ if record.is_some_and(|record| record.optional.contains(&position)) => {
            handle(json).map_or("None".to_owned(), |(name, _)| format!("Some(&{name})"))
        }
        _ if is_last && record.is_some_and(|record| record.family == Family::Random) => {
            format!("&mut sconce::Generator::seed({json})")
        }
        ("pad_with", 2) => variant("sconce::PadMode", json),
        ("scatter_reduce", 4) => variant("sconce::ScatterReduction", json),
        ("einsum", 0) => json.to_string(),
        _ => match record.filter(|record| is_last && position > 0 && !record.options.is_empty()) {
            Some(record) => options(record.options, json),
            None => plain(json),
        },
    }
}

fn plain(json: &Json) -> String {
    // The items of an array must be of one type, so a list holds clones and not borrows.
    let item = |json| match handle(json) {
        Some((name, false)) => format!("{name}.clone()"),
        _ => plain(json),
    };
    match (json, handle(json), args::scalar(json)) {
        (_, Some((name, moved)), _) => format!("{}{name}", if moved { "" } else { "&" }),
        (_, _, Ok(Scalar::Int(wide))) if i32::try_from(wide).is_err() => format!("{wide}i64"),
        (_, _, Ok(number)) => literal(number, DType::F64),
        (Json::Array(items), ..) if items.is_empty() => "[0usize; 0]".to_owned(),
        (Json::Array(items), ..) => format!("[{}]", join(items.iter().map(item))),
        (Json::String(text), ..) => match text.parse::<DType>() {
            Ok(dtype) => format!("DType::{dtype:?}"),
            Err(_) => variant("Order", json),
        },
        _ => "..".to_owned(),
    }
}

fn slice(json: &Json) -> String {
    let bound = |json: &Json| if json.is_null() { String::new() } else { json.to_string() };
    match json.as_array().map(Vec::as_slice) {
        Some([start, end, step]) if step == 1 => format!("{}..{}", bound(start), bound(end)),
        Some([start, end, step]) => format!("{}..{};{step}", bound(start), bound(end)),
        _ => json.to_string().replace('"', ""),
    }
}

/// The variant of the enum `name` that lower-case text stands for.
fn variant(name: &str, json: &Json) -> String {
    format!("{name}::{}", capitalized(json.as_str().unwrap_or_default()))
}

fn capitalized(text: &str) -> String {
    let letters = text.split('_').flat_map(|word| word.char_indices());
    letters.map(|(at, letter)| if at == 0 { letter.to_ascii_uppercase() } else { letter }).collect()
}

fn options(name: &str, json: &Json) -> String {
    let fields = json.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let stem = name.trim_end_matches("Options");
    let setter = |(key, value): (&String, &Json)| match &**key {
        "padding" if value == "same" => ".padding_same()".to_owned(),
        "dropout" => format!(".dropout({}, &mut sconce::Generator::seed({}))", value[0], value[1]),
        "mode" | "padding" if value.is_string() => {
            format!(".{key}({})", variant(&format!("sconce::{stem}{}", capitalized(key)), value))
        }
        _ => format!(".{key}({})", plain(value)),
    };
    let setters: String = fields.map(setter).collect();
    format!("sconce::{name}::default(){setters}")
}

fn literal(value: Scalar, dtype: DType) -> String {
    match value {
        Scalar::Float(value) if value.is_nan() => format!("{dtype}::NAN"),
        Scalar::Float(f64::INFINITY) => format!("{dtype}::INFINITY"),
        Scalar::Float(f64::NEG_INFINITY) => format!("{dtype}::NEG_INFINITY"),
        Scalar::Float(value) if dtype == DType::F32 => format!("{:?}", value as f32),
        _ => value.to_string(),
    }
}

fn join(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use sconce_core::prelude::*;
    use sconce_core::{self as sconce};

    use crate::case::parse_line;
    use crate::example::Plain;

    #[test]
    fn what_is_printed_compiles_and_runs() {
        let case = serde_json::from_str(include_str!("printed/program.json")).unwrap();
        let printed = super::to_rust(&parse_line(&case).unwrap().0);
        assert_eq!(format!("Ok({{\n{printed}y\n}})\n"), include_str!("printed/program.rs.txt"));

        #[allow(clippy::let_and_return)]
        fn pasted<B: Backend>(device: &Device<B>) -> Result<Tensor<B>> {
            include!("printed/program.rs.txt")
        }
        assert_eq!(
            pasted::<Plain>(&Device::default()).unwrap().to_vec::<i64>().unwrap(),
            [0, 2, 1]
        );
    }
}
