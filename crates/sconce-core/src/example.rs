//! An op's doctest, in one line.

/// The text of a doctest that makes the named tensors, runs a statement if there is one, and
/// compares an expression with its expected value.
macro_rules! example {
    ($($name:ident = $values:expr),* => $update:expr; $found:expr, $expected:expr) => {
        example!(@text [$($name = $values),*] [$update] $found, $expected)
    };
    ($($name:ident = $values:expr),* => $found:expr, $expected:expr) => {
        example!(@text [$($name = $values),*] [] $found, $expected)
    };
    (@text [$($name:ident = $values:expr),*] [$($update:expr)?] $found:expr, $expected:expr) => {
        concat!(
            "\n```\n# use sconce::{*, prelude::*};\n# let device = Device::<NdArray>::default();\n",
            $("let ", stringify!($name), " = Tensor::from_array(", stringify!($values), ", &device)?;\n",)*
            $("let mut x = x;\n", stringify!($update), ";\n",)?
            "assert_eq!(", stringify!($found), ", ", stringify!($expected), ");\n",
            "# Result::<()>::Ok(())\n```"
        )
    };
}
