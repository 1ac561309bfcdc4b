//! Every route and edge of the `f32` product. Small integers make each sum exact.

use half::{bf16, f16};
use rten_simd::SimdOp;
use rten_simd::isa::GenericIsa;

use super::*;
use crate::memory::element::convert;

fn elements<T: Single>(len: usize, seed: usize) -> Vec<T> {
    (0..len).map(|at| convert(((at * 7 + at / 11 + seed) % 9) as f32 - 4.0)).collect()
}

fn expected<T: Single>(a: Matrix<'_, f32>, b: Matrix<'_, T>, bias: &[f32]) -> Vec<f32> {
    fn at<T: Single>(matrix: Matrix<'_, T>, corner: [usize; 2]) -> f32 {
        convert(matrix.part(corner, [1, 1]).elements()[0])
    }
    let ([rows, depth], columns) = (a.shape(), b.shape()[1]);
    let sum = |row, column| (0..depth).map(|k| at(a, [row, k]) * at(b, [k, column])).sum::<f32>();
    (0..rows * columns)
        .map(|element| sum(element / columns, element % columns) + bias[element % columns])
        .collect()
}

fn check<T: Single>([rows, depth, columns]: [usize; 3]) {
    let layouts = |[rows, columns]: [usize; 2]| [[columns + 3, 1], [1, rows], [2 * columns, 2]];
    let a_elements = elements::<f32>(rows * (2 * depth + 3), 1);
    let (b_elements, bias) =
        (elements::<T>(depth * (2 * columns + 3), 2), elements::<f32>(columns, 3));
    for (number, b_strides) in layouts([depth, columns]).into_iter().enumerate() {
        let a =
            Matrix::new(&a_elements, [rows, depth], layouts([rows, depth])[(number + rows) % 3]);
        let b = Matrix::new(&b_elements, [depth, columns], b_strides);
        let mut out = vec![f32::NAN; rows * columns];
        single(&a, b, Some(&bias), MatrixMut::row_major(&mut out, columns)).unwrap();
        let case = (T::DTYPE, [rows, depth, columns], a.strides(), b_strides);
        assert!(out == expected(a, b, &bias), "{case:?}");
    }
}

#[test]
fn every_route_gives_the_product() {
    let small = [1, 2, 5, 8, 17, 49].into_iter();
    let edges = (1..=13)
        .flat_map(|m| small.clone().flat_map(move |k| [1, 7, 16, 25, 40, 70].map(|n| [m, k, n])));
    let large = [[3, 4200, 70], [1, 600, 500], [20, 1100, 200], [131, 520, 210], [600, 40, 20]];
    for shape in edges.chain(large) {
        check::<f32>(shape);
        check::<bf16>(shape);
        check::<f16>(shape);
    }
}

/// Vectors of four lanes stand in for the widths that this CPU lacks.
#[test]
fn the_loops_suit_another_width_of_vector() {
    let (rows, depth, columns) = (7, 37, 13);
    let (a_elements, b_elements) =
        (elements::<f32>(rows * depth, 1), elements::<bf16>(depth * columns, 2));
    let (a, zeros) = (Matrix::row_major(&a_elements, depth), vec![0.0; columns]);
    for strides in [[columns, 1], [1, depth]] {
        let b = Matrix::new(&b_elements, [depth, columns], strides);
        let mut out = vec![f32::NAN; rows * columns];
        thin::Thin { a, b, out: MatrixMut::row_major(&mut out, columns) }.eval(GenericIsa::new());
        assert_eq!(out, expected(a, b, &zeros));

        let mut panels = vec![0.0; 16 * depth];
        for (left, panel) in [0, 8].into_iter().zip(panels.chunks_mut(8 * depth)) {
            b.read([0, left], &mut MatrixMut::new(panel, [depth, 8.min(columns - left)], 8));
        }
        out.fill(f32::NAN);
        let target = MatrixMut::row_major(&mut out, columns);
        tile::Tiles { a, panels: &panels, base: Base::Zero, out: target }.eval(GenericIsa::new());
        assert_eq!(out, expected(a, b, &zeros));
    }
}
