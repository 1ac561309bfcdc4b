//! An error names the op, the rule and the values.

use std::env;
use std::process::Command;

use sconce::ErrorKind as Kind;
use sconce::prelude::*;

use crate::on_each;

#[test]
fn messages_name_the_op_and_the_values() {
    on_each(|device| {
        let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::F32, device).unwrap();
        let (x, ids) = (|| zeros(&[2, 3]), Tensor::from_array([1i64, 70], device)?);
        let table = [
            (
                x().matmul(zeros(&[4, 5])).err(),
                Kind::Shape,
                "matmul: inner sizes differ: [2, 3] and [4, 5]",
            ),
            (
                (x() + zeros(&[2])).err(),
                Kind::Shape,
                "add: shapes do not broadcast: [2, 3] and [2]",
            ),
            (x().dims::<3>().err(), Kind::Shape, "dims: needs rank 3, got the shape [2, 3]"),
            (x().item::<f32>().err(), Kind::Shape, "item: needs one element, got the shape [2, 3]"),
            (
                Tensor::from_vec(vec![1; 5], [2, 3], device).err(),
                Kind::Shape,
                "from_vec: 5 elements do not fill the shape [2, 3]",
            ),
            (x().softmax(-3).err(), Kind::Axis, "softmax: axis -3 is out of range for rank 2"),
            (x().var([1, -1], 1).err(), Kind::Axis, "var: axis 1 is repeated in [1, -1]"),
            ((x() * &ids).err(), Kind::DType, "mul: dtypes differ: f32 and i64"),
            (ids.clone().exp().err(), Kind::DType, "exp: needs floats, got i64: cast it first"),
            ((&ids * 0.5).err(), Kind::DType, "mul: the number 0.5 does not fit i64"),
            (
                x().to_vec::<f64>().err(),
                Kind::DType,
                "to_vec: the elements are f32, not f64: cast them first",
            ),
            (
                x().index_select(0, &ids).err(),
                Kind::Index,
                "index_select: the index 70 is outside 0..2, on axis 0",
            ),
            (
                x().slice(s![.., 1..9]).err(),
                Kind::Index,
                "slice: the bound 9 is out of range for axis 1 of length 3",
            ),
        ];
        for (error, kind, message) in table {
            assert_eq!(
                error.map(|error| (error.kind(), error.to_string())),
                Some((kind, message.to_owned()))
            );
        }
        Ok(())
    });
}

#[test]
fn reading_more_than_memory_holds_is_an_error() {
    on_each(|device| {
        let huge = Tensor::scalar(1.0f64, device)?.expand([1u64 << 61])?;
        assert_eq!(huge.to_vec::<f64>().unwrap_err().kind(), Kind::OutOfMemory);
        assert_eq!(
            Tensor::cat(std::iter::repeat_n(&huge, usize::MAX), 0).unwrap_err().kind(),
            Kind::OutOfMemory
        );
        let large = huge.narrow(0, 0, 1 << 50)?;
        assert_eq!(large.allclose(&large, 0.0, 0.0).unwrap_err().kind(), Kind::OutOfMemory);
        let product = large.clone().reshape([1 << 25, 1 << 25])?.narrow(1, 0, 2)?;
        assert_eq!(
            product.clone().matmul(product.transpose(0, 1)).unwrap_err().kind(),
            Kind::OutOfMemory
        );
        assert_eq!(large.into_vec::<f64>().unwrap_err().kind(), Kind::OutOfMemory);
        Ok(())
    });
}

/// It runs itself again, since a process reads `RUST_BACKTRACE` once.
#[test]
fn a_backtrace_shows_the_line_that_called_the_op() {
    if env::var("RUST_BACKTRACE").as_deref() != Ok("1") {
        let mut again = Command::new(env::current_exe().unwrap());
        again.arg("a_backtrace_shows_the_line").env_remove("RUST_LIB_BACKTRACE");
        let output = again.env("RUST_BACKTRACE", "1").output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
        return;
    }
    on_each(|device| {
        let x = Tensor::zeros([2, 3], DType::F32, device)?;
        let (error, line) = (x.softmax(5).unwrap_err(), line!());
        let place = format!("errors.rs:{line}:");
        assert!(error.backtrace().unwrap().to_string().contains(&place), "{error:?}");
        assert!(format!("{error:?}").contains(&place) && !error.to_string().contains(&place));
        Ok(())
    });
}
