//! Copying a matrix, and sharing its columns among threads.

use faer::{Mat, MatMut, MatRef};

use crate::Real;

/// Calls `body` on each block of the columns of `x`, with the number of the block's first column. Each element
/// of `x` takes about `terms` products.
///
/// The blocks do not depend on the number of threads, and so neither do the results.
pub(crate) fn by_columns<T: Real>(
    x: MatMut<'_, T>,
    terms: usize,
    body: &(dyn Fn(usize, MatMut<'_, T>) + Sync),
) {
    const WIDTH: usize = 64;
    if x.ncols() <= WIDTH {
        return body(0, x);
    }
    let (work, mut rest, mut blocks) = (x.nrows().saturating_mul(terms * WIDTH / 4), x, Vec::new());
    while rest.ncols() > 0 {
        let width = WIDTH.min(rest.ncols());
        let (block, others) = rest.split_at_col_mut(width);
        blocks.push(block);
        rest = others;
    }
    // This fails only if a task does.
    _ = sconce_cpu::share_units(&mut blocks, 1, work, &|number, block| {
        body(number * WIDTH, block[0].as_mut());
        Ok(())
    });
}

/// Copies in tiles, since tensors are row-major and faer's matrices are column-major.
pub(crate) fn copy<T: Real>(from: MatRef<'_, T>, to: MatMut<'_, T>) {
    const TILE: usize = 16;
    by_columns(to, 4, &|first, mut to| {
        for top in (0..to.nrows()).step_by(TILE) {
            let (rows, columns) = (TILE.min(to.nrows() - top), to.ncols());
            to.as_mut().subrows_mut(top, rows).copy_from(from.submatrix(top, first, rows, columns));
        }
    });
}

pub(crate) fn column_major<T: Real>(x: MatRef<'_, T>) -> Mat<T> {
    let mut owned = Mat::zeros(x.nrows(), x.ncols());
    copy(x, owned.as_mut());
    owned
}

/// What is left to fill of one matrix's results.
pub(crate) struct Results<'a, T>(pub(crate) &'a mut [T]);

impl<'a, T: Real> Results<'a, T> {
    /// The place of the next result.
    pub(crate) fn place(&mut self, rows: usize, columns: usize) -> MatMut<'a, T> {
        let elements;
        (elements, self.0) = std::mem::take(&mut self.0).split_at_mut(rows * columns);
        MatMut::from_row_major_slice_mut(elements, rows, columns)
    }

    pub(crate) fn put(&mut self, x: MatRef<'_, T>) {
        copy(x, self.place(x.nrows(), x.ncols()));
    }

    pub(crate) fn put_all(&mut self, values: &[f64]) {
        let places = self.place(1, values.len()).row_mut(0).iter_mut();
        places.zip(values).for_each(|(place, &value)| *place = T::rounded(value));
    }
}
