//! Running sums and products.

use sconce_base::exhaustive::ScanOp;
use sconce_base::{DType, HostSliceMut, Result, unsupported, with_capacity};

use super::fold::Accumulator;
use crate::memory::element::{Numeric, convert, zeros};
use crate::memory::strided::{Source, Strided};
use crate::parallel::{self, BLOCK};
use crate::simd::vectorized;

/// The work on each element, which has to wait for the one before it.
const COST: usize = 2;

/// Threads that write narrower strips would share too many cache lines.
const NARROWEST_STRIP: usize = 64;

/// Accumulates `out` along `axis` of `shape`, after filling it from `x` if there is one.
pub fn scan(
    op: sconce_base::ScanOp,
    x: Option<Source<'_>>,
    shape: &[usize],
    axis: usize,
    out: HostSliceMut<'_>,
) -> Result<()> {
    let scan = Scan { x, len: shape[axis], columns: shape[axis + 1..].iter().product() };
    match out.dtype() {
        DType::I64 => scan.of::<i64, i64>(op.exhaustive(), out),
        // An `f32` total would stop growing at 2²⁴ times the elements.
        DType::F32 => scan.of::<f32, f64>(op.exhaustive(), out),
        DType::F64 => scan.of::<f64, f64>(op.exhaustive(), out),
        other => Err(unsupported(other)),
    }
}

/// The result as matrices of `len` rows, each accumulated down its columns.
struct Scan<'a> {
    x: Option<Source<'a>>,
    len: usize,
    columns: usize,
}

impl Scan<'_> {
    fn of<T: Numeric, A: Accumulator>(&self, op: ScanOp, out: HostSliceMut<'_>) -> Result<()> {
        let (x, out) = (self.x.map(Source::typed::<T>).transpose()?, out.typed()?);
        match op {
            ScanOp::Sum => self.run(x, out, convert(0), A::plus),
            ScanOp::Prod => self.run(x, out, convert(1), A::times),
        }
    }

    fn run<T: Numeric, A: Accumulator>(
        &self,
        x: Option<Strided<'_, T>>,
        out: &mut [T],
        empty: A,
        step: impl Fn(A, A) -> A + Copy + Sync,
    ) -> Result<()> {
        let (matrix, columns) = (self.len * self.columns, self.columns);
        let fill =
            |start, elements: &mut [T]| x.iter().for_each(|x| x.read_unmerged(start, elements));
        let threads = parallel::threads_for(out.len().saturating_mul(COST));
        let strips = threads.min(columns / NARROWEST_STRIP);
        if out.len() / matrix < threads && strips > 1 {
            let tasks = cut_into_strips(out, matrix, columns, strips)?;
            return parallel::each(threads, tasks.into_iter(), |rows| {
                let mut totals = zeros(rows[0].1.len())?;
                totals.fill(empty);
                for (start, row) in rows {
                    fill(start, row);
                    advance(row, &mut totals, step);
                }
                Ok(())
            });
        }
        // Small matrices are read several at a time.
        let group = matrix * (BLOCK / matrix).max(1);
        parallel::chunks(out, matrix, matrix.saturating_mul(COST), &|start, chunk| {
            let mut totals = zeros(columns)?;
            for (start, group) in (start..).step_by(group).zip(chunk.chunks_mut(group)) {
                fill(start, group);
                for elements in group.chunks_mut(matrix) {
                    totals.fill(empty);
                    advance(elements, &mut totals, step);
                }
            }
            Ok(())
        })
    }
}

/// Some columns of a matrix: the part of each row, with its position in the result.
type Strip<'a, T> = Vec<(usize, &'a mut [T])>;

fn cut_into_strips<T>(
    out: &mut [T],
    matrix: usize,
    columns: usize,
    count: usize,
) -> Result<Vec<Strip<'_, T>>> {
    let (width, mut strips) = (columns.div_ceil(count), Vec::new());
    for (start, elements) in (0..).step_by(matrix).zip(out.chunks_mut(matrix)) {
        let first = strips.len();
        for _ in 0..columns.div_ceil(width) {
            strips.push(with_capacity(matrix / columns)?);
        }
        for (start, row) in (start..).step_by(columns).zip(elements.chunks_mut(columns)) {
            let parts = (start..).step_by(width).zip(row.chunks_mut(width));
            strips[first..].iter_mut().zip(parts).for_each(|(strip, part)| strip.push(part));
        }
    }
    Ok(strips)
}

/// Takes each of `rows` into `totals`, which is as long as one, and leaves the totals so far in it.
fn advance<T: Numeric, A: Accumulator>(rows: &mut [T], totals: &mut [A], step: impl Fn(A, A) -> A) {
    let take = |total: &mut A, element: &mut T| {
        *total = step(*total, convert(*element));
        *element = convert(*total);
    };
    if let [total] = totals {
        return rows.iter_mut().for_each(|element| take(total, element));
    }
    vectorized(
        #[inline(always)]
        || {
            for row in rows.chunks_exact_mut(totals.len()) {
                for (total, element) in totals.iter_mut().zip(row) {
                    take(total, element);
                }
            }
        },
    );
}
