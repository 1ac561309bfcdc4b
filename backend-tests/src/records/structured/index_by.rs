//! Reading and writing by lists of indices and by masks, and scatters that combine.

use std::cmp::Ordering;

use sconce_core::{Backend, DType, Scalar, ScatterReduction};
use serde_json::{Value as Json, json};

use super::{Entry, Results, Values};
use crate::case::{Fault, operand};
use crate::compare::Accuracy::{Composite, Exact};
use crate::generate::Draw;
use crate::generate::Values::{Factors, Index, Wild};
use crate::records::index::{grid, list};
use crate::records::{Family, NUMBERS, Record};
use crate::reference::{axis, broadcast, combine, first_extreme, identity, tensor};
use crate::value::{Value, each_index, integer, real, with};

const REDUCTIONS: [(&str, ScatterReduction); 5] = [
    ("sum", ScatterReduction::Sum),
    ("prod", ScatterReduction::Prod),
    ("mean", ScatterReduction::Mean),
    ("max", ScatterReduction::Max),
    ("min", ScatterReduction::Min),
];

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let (read, update) = (Record::of(Family::Indexing), Record::of(Family::Updates));
    let along = update.ranks(1..=6);
    vec![
        read.ranks(1..=6).op("index", draw_index, index, |args| Ok(vec![args.tensor()?.index(args.int()?, args.tensors()?)?])),
        read.on(|dtype| dtype == DType::I64).with(Index(5), Exact).op("one_hot", |d| json!([d.x(), d.between(5, 7)]), one_hot, |args| {
            Ok(vec![args.tensor()?.one_hot(args.count()?)?])
        }),
        along.update("index_put", draw_index_put, index_put, |x, args| {
            let (axis, list) = (args.int()?, args.tensors()?);
            Ok(operand!(args, values => x.index_put(axis, list, values))?)
        }),
        along.update("index_copy", draw_index_copy, index_copy, |x, args| Ok(x.index_copy(args.int()?, args.tensor()?, args.tensor()?)?)),
        update.update("masked_scatter", draw_masked_scatter, masked_scatter, |x, args| Ok(x.masked_scatter(args.tensor()?, args.tensor()?)?)),
        along.on(NUMBERS).with(Factors, Composite).update("scatter_reduce", draw_scatter_reduce, scatter_reduce, |x, args| {
            let (axis, indices) = (args.int()?, args.tensor()?);
            Ok(operand!(args, source => x.scatter_reduce(axis, indices, source, args.choice(&REDUCTIONS)?))?)
        }),
    ]
}

/// An axis, a list of indices or a mask, and a shape that broadcasts to what they pick.
fn draw_list(d: &mut Draw<'_>) -> (i64, Vec<Json>, Vec<usize>) {
    let ((first, written), shape) = (d.axis(), d.shape.clone());
    let end = d.between(first + 1, shape.len());
    let (list, middle) = if shape[first..end].contains(&0) || d.chance(0.35) {
        (vec![d.tensor_of(DType::Bool, &shape[first..end], Wild)], vec![1])
    } else {
        let rank = d.between(0, 2);
        let together = d.rng().shape(rank, 3);
        let indices = |axis: usize| {
            let own = if axis == first { together.clone() } else { d.within(&together) };
            d.indices(&own, axis)
        };
        ((first..end).map(indices).collect(), together)
    };
    (written, list, [&shape[..first], &middle, &shape[end..]].concat())
}

/// For each element that the next two arguments pick of `x`, its row-major position.
fn picked(x: &Value, args: &mut Values<'_>) -> Result<Value, Fault> {
    let (first, mut list) = (axis(args.int()?, x.rank()), args.tensors()?);
    if let [mask @ Value { dtype: DType::Bool, .. }] = &list[..] {
        let mut places: Vec<Vec<usize>> = Vec::new();
        each_index(&mask.shape, |index| {
            places.extend((mask.real(index) == 1.0).then(|| index.to_vec()))
        });
        let on = |axis: usize| {
            Value::from_fn(DType::I64, &[places.len()], |at| places[at[0]][axis].into())
        };
        list = (0..mask.rank()).map(on).collect();
    }
    let together = list.iter().fold(Vec::new(), |shape, indices| broadcast(&shape, &indices.shape));
    let shape = [&x.shape[..first], &together, &x.shape[first + list.len()..]].concat();
    Ok(Value::from_fn(DType::I64, &shape, |index| {
        let (own, after) = index[first..].split_at(together.len());
        let named: Vec<_> = list.iter().map(|indices| integer(indices.get(own)) as usize).collect();
        x.position(&[&index[..first], &named, after].concat()).into()
    }))
}

fn draw_index(d: &mut Draw<'_>) -> Json {
    let (axis, list, _) = draw_list(d);
    json!([d.x(), axis, list])
}

fn index(args: &mut Values<'_>) -> Results {
    let x = args.tensor()?;
    Ok(vec![picked(&x, args)?.map(x.dtype, |place| x.elements[integer(place) as usize])])
}

fn draw_index_put(d: &mut Draw<'_>) -> Json {
    let (axis, list, picked) = draw_list(d);
    let shape = d.within(&picked);
    json!([d.x(), axis, list, d.operand(&shape, Wild)])
}

fn index_put(args: &mut Values<'_>) -> Results {
    let mut x = args.tensor()?;
    let (places, values) = (picked(&x, args)?, tensor(args.operand()?, x.dtype));
    each_index(&places.shape, |index| {
        x.elements[integer(places.get(index)) as usize] = values.get(index)
    });
    Ok(vec![x])
}

fn draw_index_copy(d: &mut Draw<'_>) -> Json {
    let (axis, indices, shape) = list(d);
    json!([d.x(), axis, indices, d.tensor(&shape)])
}

fn index_copy(args: &mut Values<'_>) -> Results {
    let mut x = args.tensor()?;
    let (axis, indices, source) = (axis(args.int()?, x.rank()), args.tensor()?, args.tensor()?);
    each_index(&source.shape, |index| {
        let place = x.position(&with(index, axis, integer(indices.elements[index[axis]]) as usize));
        x.elements[place] = source.get(index);
    });
    Ok(vec![x])
}

fn draw_masked_scatter(d: &mut Draw<'_>) -> Json {
    let shape =
        if d.chance(0.5) { d.shape.clone() } else { vec![d.shape.iter().product::<usize>() + 1] };
    json!([d.x(), d.mask(), d.tensor(&shape)])
}

fn masked_scatter(args: &mut Values<'_>) -> Results {
    let (x, mask, mut source) =
        (args.tensor()?, args.tensor()?, args.tensor()?.elements.into_iter());
    Ok(vec![Value::from_fn(x.dtype, &x.shape, |index| {
        (mask.real(index) == 1.0).then(|| source.next()).flatten().unwrap_or(x.get(index))
    })])
}

fn one_hot(args: &mut Values<'_>) -> Results {
    let x = args.tensor()?;
    let shape = [&x.shape[..], &[args.count()?]].concat();
    Ok(vec![Value::from_fn(DType::I64, &shape, |index| {
        (x.real(&index[..x.rank()]) == index[x.rank()] as f64).into()
    })])
}

fn draw_scatter_reduce(d: &mut Draw<'_>) -> Json {
    let (axis, indices, shape) = grid(d);
    json!([d.x(), axis, indices, d.tensor(&shape), d.rng().pick(&REDUCTIONS).0])
}

fn scatter_reduce(args: &mut Values<'_>) -> Results {
    let x = args.tensor()?;
    let (axis, indices, source, how) =
        (axis(args.int()?, x.rank()), args.tensor()?, args.tensor()?, args.text()?);
    let mut groups: Vec<_> = x.elements.iter().map(|&element| vec![element]).collect();
    each_index(&indices.shape, |index| {
        groups[x.position(&with(index, axis, integer(indices.get(index)) as usize))]
            .push(source.get(index));
    });
    let floats = x.dtype.is_float();
    let total = |kind, elements: &[Scalar]| {
        elements
            .iter()
            .fold(identity(kind, floats), |total, &element| combine(kind, total, element))
    };
    let reduce = |elements: &[Scalar]| match how {
        "max" => elements[first_extreme(elements, Ordering::Greater)],
        "min" => elements[first_extreme(elements, Ordering::Less)],
        "mean" if floats => (real(total("sum", elements)) / elements.len() as f64).into(),
        "mean" => integer(total("sum", elements)).div_euclid(elements.len() as i64).into(),
        kind => total(kind, elements),
    };
    Ok(vec![Value::from_fn(x.dtype, &x.shape, |index| reduce(&groups[x.position(index)]))])
}
