//! Each op on each dtype, layout and ownership.

use sconce_core::DType;

use super::Run;
use crate::generate::{Arrangement, Builder, Draw, Operands, Ownership, Rng};
use crate::records::{self, Family, Record};
use crate::verify::Oracle;

/// The kinds of shape that a receiver gets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Extent {
    Small,
    AxesOfOne,
    Empty,
    LeastRank,
    GreatestRank,
    /// The last axis is a few SIMD vectors and a tail.
    Tail,
    /// More elements than a kernel's block, in more rows than a tile.
    Medium,
    /// More elements than any backend handles on one thread.
    Large,
}

/// `None` is the same tensor on both sides.
type Holding = Option<Ownership>;

type Setting = (Extent, Arrangement, Holding);

pub(super) fn family(family: Family, run: &Run<'_>) {
    for record in records::all().iter().filter(|record| record.family == family) {
        let mut rng = run.rng(record.name);
        let large = [DType::F32, rng.pick(&record.dtypes())];
        for &dtype in DType::ALL {
            if !(record.domain)(dtype) {
                case(
                    run,
                    record,
                    dtype,
                    (Extent::Small, Arrangement::Dense, Some(Ownership::Sole)),
                    Oracle::RefusesDType,
                );
                continue;
            }
            // One failure for each op and dtype says enough.
            settings(&mut rng, large.contains(&dtype))
                .into_iter()
                .all(|setting| case(run, record, dtype, setting, Oracle::Reference));
        }
    }
}

/// The ops that a backend may fuse, against the core's compositions of them.
pub(super) fn fused_kernels(run: &Run<'_>) {
    let may_fuse = |record: &&Record| {
        record.family == Family::Neural
            || record.reference.is_some()
            || matches!(record.name, "linear" | "index_select")
    };
    for record in records::all().iter().filter(may_fuse) {
        for dtype in record.dtypes() {
            let sizes = [Extent::Small, Extent::Tail].into_iter();
            let mut settings = sizes.flat_map(|extent| {
                Arrangement::ALL.map(|layout| (extent, layout, Some(Ownership::Sole)))
            });
            settings.all(|setting| case(run, record, dtype, setting, Oracle::Composition));
        }
    }
}

pub(super) fn settings(rng: &mut Rng, with_large: bool) -> Vec<Setting> {
    let holdings: Vec<Holding> = Ownership::ALL.into_iter().map(Some).chain([None]).collect();
    let mut layouts = Arrangement::ALL.map(|arrangement| (Extent::Small, arrangement)).to_vec();
    let odd_shapes =
        [Extent::AxesOfOne, Extent::Empty, Extent::LeastRank, Extent::GreatestRank, Extent::Tail];
    layouts.extend(odd_shapes.map(|extent| (extent, rng.pick(&Arrangement::ALL))));
    let crossed = layouts.iter().flat_map(|&(extent, arrangement)| {
        holdings.iter().map(move |&holding| (extent, arrangement, holding))
    });
    let mut settings: Vec<_> = crossed.collect();
    settings.extend(
        [Arrangement::Offset, Arrangement::Transposed, rng.pick(&Arrangement::ALL)]
            .map(|arrangement| (Extent::Medium, arrangement, rng.pick(&holdings))),
    );
    settings.extend(with_large.then(|| {
        (
            Extent::Large,
            rng.pick(&Arrangement::ALL),
            rng.pick(&[Some(Ownership::Sole), Some(Ownership::ParentAlive)]),
        )
    }));
    settings
}

fn case(run: &Run<'_>, record: &Record, dtype: DType, setting: Setting, oracle: Oracle) -> bool {
    let (name, builder) = program(run, record, dtype, setting);
    run.verify(&name, builder.program, oracle)
}

/// A name, and a program that ends in a call of the record's op.
pub(super) fn program(
    run: &Run<'_>,
    record: &Record,
    dtype: DType,
    setting: Setting,
) -> (String, Builder) {
    let (extent, arrangement, holding) = setting;
    let held = holding.map_or("BothSides".to_owned(), |ownership| format!("{ownership:?}"));
    let name = format!("{}/{dtype}/{extent:?}/{arrangement:?}/{held}", record.name);
    let mut builder = run.builder(&name);
    // Some ops take no shape of an extent, such as an empty one.
    let drawn = (0..100)
        .map(|_| record.mended(shape(&mut builder.rng, record, extent)))
        .find(|shape| record.takes(shape));
    let shape = drawn.unwrap_or_else(|| record.shape(&mut builder.rng));
    let receiver = builder.tensor(
        dtype,
        &shape,
        record.values,
        arrangement,
        holding.unwrap_or(Ownership::Sole),
    );
    let operands = if holding.is_some() { Operands::Like(arrangement) } else { Operands::Receiver };
    Draw::call(&mut builder, record, &receiver, dtype, &shape, operands);
    (name, builder)
}

fn shape(rng: &mut Rng, record: &Record, extent: Extent) -> Vec<usize> {
    let (least, greatest) = (*record.ranks.start(), *record.ranks.end());
    let rank = rng.between(2, 3).clamp(least, greatest);
    let (axis, mut shape) = (rng.between(0, rank - 1), rng.shape(rank, 4));
    match extent {
        Extent::Small => shape.iter_mut().for_each(|len| *len += 1),
        Extent::AxesOfOne => (shape[axis], shape[rng.between(0, rank - 1)]) = (1, 1),
        Extent::Empty => shape[axis] = 0,
        Extent::LeastRank => shape = rng.shape(least, 6),
        Extent::GreatestRank => shape = rng.shape(greatest, 3),
        Extent::Tail => {
            shape[rank - 1] = rng.pick(&[7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 66])
        }
        Extent::Medium | Extent::Large => {
            let elements: usize = if extent == Extent::Large { 133_000 } else { 1200 };
            shape = rng.shape(rank, 2);
            if let [.., rows, _] = &mut shape[..] {
                *rows = rng.pick(if extent == Extent::Large { &[3, 257, 1031] } else { &[2, 35] });
            }
            shape[rank - 1] =
                elements / shape[..rank - 1].iter().product::<usize>() + rng.between(1, 2);
        }
    }
    shape
}
