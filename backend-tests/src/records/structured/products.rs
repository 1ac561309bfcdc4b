//! Products of vectors, matrices and complex numbers, and triangular systems.

use sconce_core::{Backend, DType, Scalar};
use serde_json::{Value as Json, json};

use super::{Entry, Results, Values};
use crate::compare::Accuracy::{Composite, Equal, Summed};
use crate::generate::Draw;
use crate::generate::Values::{Special, Tame, Wild};
use crate::records::neural::{last, width};
use crate::records::{FLOATS, Family, NUMBERS, Record};
use crate::reference::{Total, axis, broadcast, matmul};
use crate::value::{Value, with};

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let any = Record::of(Family::Algebra).with(Special, Summed);
    let (product, mixed) = (any.on(NUMBERS), any.on(NUMBERS).with(Tame, Composite));
    let complex = mixed.on(FLOATS).ranks(1..=6).mend(as_complex);
    vec![
        product
            .ranks(1..=1)
            .op("outer", draw_outer, outer, |args| Ok(vec![args.tensor()?.outer(args.tensor()?)?])),
        product.op("kron", draw_kron, kron, |args| Ok(vec![args.tensor()?.kron(args.tensor()?)?])),
        any.ranks(2..=2).op("trace", |d| d.x(), trace, |args| Ok(vec![args.tensor()?.trace()?])),
        mixed.ranks(1..=6).mend(|shape| shape[0] = 3).op("cross", draw_cross, cross, |args| {
            Ok(vec![args.tensor()?.cross(args.tensor()?, args.int()?)?])
        }),
        mixed.ranks(3..=3).op("baddbmm", draw_baddbmm, baddbmm, |args| {
            Ok(vec![args.tensor()?.baddbmm(
                args.tensor()?,
                args.tensor()?,
                args.scalar()?,
                args.scalar()?,
            )?])
        }),
        mixed.on(FLOATS).ranks(2..=6).mend(few_rows).op(
            "solve_triangular",
            draw_system,
            solve,
            |args| Ok(vec![args.tensor()?.solve_triangular(args.tensor()?, args.flag()?)?]),
        ),
        mixed.on(FLOATS).op("polar", draw_beside, polar, |args| {
            Ok(vec![args.tensor()?.polar(args.tensor()?)?])
        }),
        complex.with(Wild, Equal).op(
            "conj",
            |d| d.x(),
            conj,
            |args| Ok(vec![args.tensor()?.conj()?]),
        ),
        complex.op("complex_mul", draw_complex_mul, complex_mul, |args| {
            Ok(vec![args.tensor()?.complex_mul(args.tensor()?)?])
        }),
    ]
}

pub(super) fn as_complex(shape: &mut [usize]) {
    shape[shape.len() - 1] = 2;
}

/// The sum of the products of each list of factors.
fn sum_of(dtype: DType, terms: &[&[Scalar]]) -> Scalar {
    let mut total = Total::new(dtype);
    terms.iter().for_each(|factors| total.add(factors));
    total.take()
}

fn draw_outer(d: &mut Draw<'_>) -> Json {
    let len = width(d);
    json!([d.x(), d.tensor(&[len])])
}

fn outer(args: &mut Values<'_>) -> Results {
    let (a, b) = (args.tensor()?, args.tensor()?);
    Ok(vec![Value::from_fn(a.dtype, &[a.shape[0], b.shape[0]], |at| {
        sum_of(a.dtype, &[&[a.elements[at[0]], b.elements[at[1]]]])
    })])
}

fn draw_kron(d: &mut Draw<'_>) -> Json {
    let rank = d.between(0, 2);
    let shape = d.rng().shape(rank, 2);
    let other = d.tensor(&shape);
    if d.chance(0.5) { json!([d.x(), other]) } else { json!([other, d.x()]) }
}

fn kron(args: &mut Values<'_>) -> Results {
    let (a, b) = (args.tensor()?, args.tensor()?);
    let (a, b) = (a.clone().with_rank(b.rank()), b.with_rank(a.rank()));
    let each = |numbers: &[usize], by: fn(usize, usize) -> usize| {
        Vec::from_iter(numbers.iter().zip(&b.shape).map(|(&x, &len)| by(x, len)))
    };
    Ok(vec![Value::from_fn(a.dtype, &each(&a.shape, |a, b| a * b), |index| {
        sum_of(
            a.dtype,
            &[&[a.get(&each(index, |at, len| at / len)), b.get(&each(index, |at, len| at % len))]],
        )
    })])
}

fn trace(args: &mut Values<'_>) -> Results {
    let x = args.tensor()?;
    let mut total = Total::new(x.dtype);
    (0..x.shape[0].min(x.shape[1])).for_each(|at| total.add(&[x.get(&[at, at])]));
    Ok(vec![Value::from_fn(if x.dtype.is_float() { x.dtype } else { DType::I64 }, &[], |_| {
        total.take()
    })])
}

fn draw_cross(d: &mut Draw<'_>) -> Json {
    let threes: Vec<_> = (0..d.rank()).filter(|&axis| d.shape[axis] == 3).collect();
    let (axis, mut shape) = (d.rng().pick(&threes), d.shape.clone());
    (0..shape.len())
        .filter(|&other| other != axis && d.chance(0.2))
        .for_each(|other| shape[other] = 1);
    json!([d.x(), d.tensor(&shape), d.either_end(axis, d.rank())])
}

fn cross(args: &mut Values<'_>) -> Results {
    let (a, b) = (args.tensor()?, args.tensor()?);
    let axis = axis(args.int()?, a.rank());
    Ok(vec![Value::from_fn(a.dtype, &a.shape, |index| {
        let after = |x: &Value, steps: usize| x.get(&with(index, axis, (index[axis] + steps) % 3));
        sum_of(
            a.dtype,
            &[&[after(&a, 1), after(&b, 2)], &[(-1).into(), after(&a, 2), after(&b, 1)]],
        )
    })])
}

fn draw_baddbmm(d: &mut Draw<'_>) -> Json {
    let (batch, rows, depth) = (d.shape[0], d.shape[1], d.between(0, 4));
    let (a, b) = (d.tensor(&[batch, rows, depth]), d.tensor(&[batch, depth, last(d)]));
    json!([d.x(), a, b, d.between(0, 2), d.between(1, 2)])
}

fn baddbmm(args: &mut Values<'_>) -> Results {
    let x = args.tensor()?;
    let wide = if x.dtype.is_float() { DType::F64 } else { DType::I64 };
    let [a, b] = [args.tensor()?, args.tensor()?].map(|it| it.map(wide, |element| element));
    let (product, beta, alpha) = (matmul(a, b), args.scalar()?, args.scalar()?);
    Ok(vec![Value::from_fn(x.dtype, &x.shape, |at| {
        sum_of(x.dtype, &[&[beta, x.get(at)], &[alpha, product.get(at)]])
    })])
}

/// The errors of a substitution can grow with each row.
fn few_rows(shape: &mut [usize]) {
    shape[shape.len() - 2] = shape[shape.len() - 2].min(9);
}

/// The receiver is the right side, and the diagonal is far from 0.
fn draw_system(d: &mut Draw<'_>) -> Json {
    let (size, mut shape) = (d.shape[d.rank() - 2], d.within(&d.shape.clone()[..d.rank() - 2]));
    shape.extend([size; 2]);
    let mut a = d.tensor(&shape);
    if d.dtype.is_float() {
        let diagonal = d.constant(&[size; 2], |_, index| if index[0] == index[1] { 12 } else { 0 });
        a = d.step("add", json!([a, diagonal]));
    }
    json!([a, d.x(), d.chance(0.5)])
}

fn solve(args: &mut Values<'_>) -> Results {
    let (a, b, upper) = (args.tensor()?, args.tensor()?, args.flag()?);
    let (rows, size) = (b.rank() - 2, b.shape[b.rank() - 2]);
    let mut x = b.map(DType::F64, |_| 0.into());
    for row in (0..size).map(|step| if upper { size - 1 - step } else { step }) {
        x = Value::from_fn(DType::F64, &b.shape, |index| {
            if index[rows] != row {
                return x.get(index);
            }
            let factor = |column| a.real(&with(index, rows + 1, column));
            let known: f64 =
                (0..size).map(|column| factor(column) * x.real(&with(index, rows, column))).sum();
            ((b.real(index) - known) / factor(row)).into()
        });
    }
    Ok(vec![x.map(b.dtype, |element| element)])
}

fn draw_beside(d: &mut Draw<'_>) -> Json {
    let shape = d.beside(&d.shape.clone());
    json!([d.x(), d.tensor(&shape)])
}

fn polar(args: &mut Values<'_>) -> Results {
    let (radius, angle) = (args.tensor()?, args.tensor()?);
    let shape = broadcast(&radius.shape, &angle.shape);
    Ok(vec![Value::from_fn(radius.dtype, &[&shape[..], &[2]].concat(), |index| {
        let (at, part) = index.split_at(shape.len());
        (radius.real(at) * [f64::cos, f64::sin][part[0]](angle.real(at))).into()
    })])
}

fn conj(args: &mut Values<'_>) -> Results {
    let x = args.tensor()?;
    Ok(vec![Value::from_fn(x.dtype, &x.shape, |at| {
        if at[x.rank() - 1] == 0 { x.real(at) } else { -x.real(at) }.into()
    })])
}

fn draw_complex_mul(d: &mut Draw<'_>) -> Json {
    let mut shape = d.within(&d.shape.clone()[..d.rank() - 1]);
    shape.push(2);
    json!([d.x(), d.tensor(&shape)])
}

fn complex_mul(args: &mut Values<'_>) -> Results {
    let (a, b) = (args.tensor()?, args.tensor()?);
    Ok(vec![Value::from_fn(a.dtype, &a.shape, |index| {
        let last = a.rank() - 1;
        let [[p, q], [r, s]] =
            [&a, &b].map(|x| [0, 1].map(|part| x.real(&with(index, last, part))));
        [p * r - q * s, p * s + q * r][index[last]].into()
    })])
}
