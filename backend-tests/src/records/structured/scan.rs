//! `cumsum` and `cumprod`.

use sconce_core::{Backend, DType};
use serde_json::{Value as Json, json};

use super::Entry;
use crate::case::{Args, Fault};
use crate::compare::Accuracy::Summed;
use crate::generate::Draw;
use crate::generate::Values::{Factors, Special};
use crate::records::{Family, Record};
use crate::reference::{axis, combine, identity, map_lanes};
use crate::value::Value;

pub(super) fn entries<B: Backend>() -> Vec<Entry<B>> {
    let scan = Record::of(Family::Reductions).ranks(1..=6);
    vec![
        scan.with(Special, Summed).op(
            "cumsum",
            draw,
            |args| totals("sum", args),
            |args| Ok(vec![args.tensor()?.cumsum(args.int()?)?]),
        ),
        scan.with(Factors, Summed).op(
            "cumprod",
            draw,
            |args| totals("prod", args),
            |args| Ok(vec![args.tensor()?.cumprod(args.int()?)?]),
        ),
    ]
}

fn draw(d: &mut Draw<'_>) -> Json {
    json!([d.x(), d.axis().1])
}

fn totals(kind: &str, args: &mut Args<'_, Value>) -> Result<Vec<Value>, Fault> {
    let x = args.tensor()?;
    let (axis, floats) = (axis(args.int()?, x.rank()), x.dtype.is_float());
    Ok(vec![map_lanes(&x, axis, if floats { x.dtype } else { DType::I64 }, |lane| {
        let mut total = identity(kind, floats);
        let advance = |&cell| {
            total = combine(kind, total, cell);
            total
        };
        lane.iter().map(advance).collect()
    })])
}
