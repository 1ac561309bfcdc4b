//! What is shared, what is reused, and what the memory report says of it.

use rayon::prelude::*;
use sconce::memory::measure;
use sconce::prelude::*;

use crate::on_each;

#[test]
#[allow(clippy::single_range_in_vec_init)]
fn exp_of_a_reshaped_slice_leaves_its_parent_alone() {
    on_each(|device| {
        let zeros = Tensor::zeros([2], DType::F32, device)?;
        let one = zeros.clone().slice([1..2])?.reshape([1])?.exp()?;
        assert_eq!((zeros.to_vec::<f32>()?, one.to_vec::<f32>()?), (vec![0.0, 0.0], vec![1.0]));
        Ok(())
    });
}

#[test]
fn views_share_a_buffer_until_one_is_compacted() {
    on_each(|device| {
        let x = Tensor::zeros([10, 4], DType::F32, device)?;
        let view = x.clone().narrow(0, 2, 2)?.transpose(0, 1)?.reshape([2, 2, 2])?;
        assert!(view.shares_storage(&x) && view.storage_id() == x.storage_id());
        assert_eq!((view.storage_bytes(), view.storage_address()), (160, x.storage_address()));
        let compact = view.compact()?;
        assert_eq!((compact.storage_bytes(), compact.shares_storage(&x)), (32, false));
        let empty = x.narrow(0, 0, 0)?;
        assert_eq!((empty.storage_bytes(), empty.storage_address()), (0, None));
        Ok(())
    });
}

#[test]
fn take_lets_a_field_be_reused() {
    on_each(|device| {
        let mut field = Tensor::ones([8], DType::F32, device)?;
        let buffer = field.storage_id();
        let taken = field.take();
        assert_eq!((field.shape(), &field.device()), (&[0][..], device));
        assert_eq!(taken.tanh()?.storage_id(), buffer);
        Ok(())
    });
}

#[test]
fn the_report_says_why_reuse_was_refused() {
    on_each(|device| {
        let x = || Tensor::ones([10, 10], DType::F32, device);
        let (held, stepped, row) = (x()?, x()?.slice(s![.., ..;2])?, x()?.select(0, 1)?);
        let (results, report) = measure(|| [held.clone().exp(), stepped.exp(), row.exp()]);
        let why = report.refusals;
        assert_eq!((why.shared, why.layout, why.oversized, why.total()), (1, 1, 1, 3));
        assert_eq!(
            (report.allocations, report.reuses, report.peak_bytes, report.host_fallbacks),
            (3, 0, 600, 0)
        );
        let [.., row] = results;
        assert_eq!(row?.storage_bytes(), 40);
        Ok(())
    });
}

#[test]
fn a_report_does_not_count_tasks_that_its_thread_picks_up() {
    on_each(|device| {
        let x = Tensor::ones([1 << 18], DType::F32, device)?;
        let task = |number: usize| {
            if number.is_multiple_of(2) {
                return x.clone().sin().map(drop);
            }
            let (result, report) = measure(|| x.clone().exp());
            assert_eq!((report.allocations, report.peak_bytes), (1, 1 << 20));
            result.map(drop)
        };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
        pool.install(|| (0..400).into_par_iter().with_max_len(1).try_for_each(task))
    });
}

#[test]
fn a_kernel_of_one_s_own_is_in_place_only_where_that_is_safe() {
    on_each(|device| {
        let number = |x: Tensor<_>| {
            x.map_host(|elements: &mut [f32]| {
                elements
                    .iter_mut()
                    .zip(0u8..)
                    .for_each(|(element, at)| *element = *element * 10.0 + f32::from(at));
                Ok(())
            })
        };
        let x = Tensor::from_array([[1.0f32, 2.0], [3.0, 4.0]], device)?;
        assert_eq!(number(x.clone().transpose(0, 1)?)?.to_vec::<f32>()?, [10.0, 31.0, 22.0, 43.0]);
        assert_eq!(number(x.clone().select(0, 1)?)?.to_vec::<f32>()?, [30.0, 41.0]);
        assert_eq!(x.clone().select(1, 1)?.read_host(<[f32]>::to_vec)?, [2.0, 4.0]);
        assert_eq!(number(x.clone().narrow(0, 0, 0)?)?.shape(), [0, 2]);
        assert_eq!(x.read_host(<[f64]>::len).unwrap_err().kind(), sconce::ErrorKind::DType);

        let buffer = x.storage_id();
        let row = number(x.select(0, 1)?.requires_grad()?)?;
        assert_eq!((row.storage_id(), row.to_vec::<f32>()?), (buffer, vec![30.0, 41.0]));
        for y in [row.clone(), number(row)?] {
            assert_eq!(y.sum(..)?.backward().unwrap_err().kind(), sconce::ErrorKind::Unsupported);
        }
        device.synchronize()
    });
}
