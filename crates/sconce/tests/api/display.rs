//! Tensors as text.

use sconce::prelude::*;

use crate::on_each;

#[test]
fn small_tensors_are_shown_whole() {
    on_each(|device| {
        let table = [
            (Tensor::scalar(2.0f32, device)?, "2.0"),
            (Tensor::from_array([0.1f32, 1.0 / 3.0], device)?, "[0.1000, 0.3333]"),
            (
                Tensor::from_array([1e-9, f64::NAN, f64::NEG_INFINITY], device)?,
                "[1.0e-9,    nan,   -inf]",
            ),
            (Tensor::from_array([true, false], device)?, "[ true, false]"),
            (
                Tensor::from_array([[[1, 2]], [[3, -40]]], device)?,
                "[[[  1,   2]],\n\n [[  3, -40]]]",
            ),
            (Tensor::zeros([2, 0], DType::F32, device)?, "[] (shape [2, 0])"),
        ];
        for (tensor, expected) in table {
            assert_eq!(tensor.to_string(), expected);
        }
        let x = Tensor::from_array([1.0f32, 2.5], device)?;
        assert!(format!("{x:.65535}").contains("2.5000"));
        assert_eq!(format!("{x:.2} {x:?}"), format!("[1.00, 2.50] Tensor([2], f32, {device})"));
        Ok(())
    });
}

#[test]
fn large_tensors_are_elided_and_long_rows_wrap() {
    on_each(|device| {
        let numbers = |len: usize| Tensor::arange(0, len, 1, DType::I32, device);
        assert_eq!(numbers(2000)?.to_string(), "[   0,    1,    2, ..., 1997, 1998, 1999]");
        let matrix = numbers(2000)?.reshape([1000, 2])?.to_string();
        assert_eq!(
            matrix.lines().collect::<Vec<_>>()[2..5],
            [" [   4,    5],", " ...,", " [1994, 1995],"]
        );
        let wrapped = numbers(1000)?.to_string();
        assert!(wrapped.lines().all(|line| line.len() <= 80) && wrapped.contains("500"));
        let huge = numbers(1)?.expand([9; 16])?.to_string();
        assert!(huge.lines().count() < 2000, "{} lines", huge.lines().count());
        Ok(())
    });
}
