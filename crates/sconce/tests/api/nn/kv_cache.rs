//! The cache of keys and values.

use sconce::nn::KvCache;
use sconce::prelude::*;
use sconce::{AnyBackend, ErrorKind, memory};

use crate::on_each;

fn row(value: i32, device: &crate::Device) -> Result<Tensor<AnyBackend>> {
    Tensor::full([2, 1, 1], value, DType::I32, device)
}

#[test]
fn forks_and_views_never_see_a_later_append() {
    on_each(|device| {
        let append = |cache: &mut KvCache<_>, value| {
            cache.append(&row(value, device)?, &row(-value, device)?)
        };
        let mut cache = KvCache::new();
        (1..=3).try_for_each(|value| append(&mut cache, value).map(drop))?;
        let mut fork = cache.clone();
        let (ours, _) = append(&mut cache, 4)?;
        let (_, theirs) = append(&mut fork, 5)?;
        cache.truncate(1);
        let (rewritten, _) = append(&mut cache, 6)?;
        assert_eq!(ours.to_vec::<i32>()?, [1, 2, 3, 4, 1, 2, 3, 4]);
        assert_eq!(theirs.to_vec::<i32>()?, [-1, -2, -3, -5, -1, -2, -3, -5]);
        assert_eq!(rewritten.to_vec::<i32>()?, [1, 6, 1, 6]);
        Ok(())
    });
}

#[test]
fn appends_allocate_only_when_the_room_doubles() {
    on_each(|device| {
        let (mut cache, row) = (KvCache::new(), row(1, device)?);
        let (done, report) =
            memory::measure(|| (0..4096).try_for_each(|_| cache.append(&row, &row).map(drop)));
        assert_eq!((cache.len(), report.allocations, report.refusals.total()), (4096, 2 * 13, 0));
        done
    });
}

#[test]
fn rows_that_do_not_fit_change_nothing() {
    on_each(|device| {
        let (mut cache, good) = (KvCache::new(), row(1, device)?);
        cache.append(&good, &good)?;
        let table = [
            (good.clone().expand([2, 2, 1])?, ErrorKind::Shape),
            (good.clone().expand([2, 1, 3])?, ErrorKind::Shape),
            (good.clone().flatten(0, -1)?, ErrorKind::Shape),
            (good.clone().cast(DType::F32)?, ErrorKind::DType),
        ];
        for (values, kind) in table {
            assert_eq!(cache.append(&row(9, device)?, &values).unwrap_err().kind(), kind);
        }
        assert_eq!(cache.append(&good, &good)?.0.to_vec::<i32>()?, [1; 4]);
        Ok(())
    });
}

#[test]
fn an_emptied_cache_takes_any_rows() {
    on_each(|device| {
        let mut cache = KvCache::new();
        cache.append(row(1, device), row(1, device))?;
        cache.truncate(0);
        let other = Tensor::ones([3, 5], DType::F32, device)?;
        assert_eq!(cache.append(&other, &other)?.0.to_vec::<f32>()?, [1.0; 15]);
        Ok(())
    });
}

#[test]
fn it_is_read_without_appending_and_reordered_by_beam() {
    on_each(|device| {
        let mut cache = KvCache::new();
        assert!(cache.get()?.is_none());
        let row = Tensor::from_array([[[1.0f32]], [[2.0]]], device)?;
        (0..3).try_for_each(|_| cache.append(&row, -&row).map(drop))?;
        let unknown = cache.reorder(Tensor::from_array([2i64], device)).unwrap_err();
        assert_eq!(unknown.kind(), ErrorKind::Index);
        cache.reorder(Tensor::from_array([1i64, 1, 0], device))?;
        cache.truncate(1);
        let next = Tensor::from_array([[[3.0f32]], [[4.0]], [[5.0]]], device)?;
        cache.append(&next, &next)?;
        let (keys, values) = cache.get()?.unwrap();
        assert_eq!(keys.to_vec::<f32>()?, [2.0, 3.0, 2.0, 4.0, 1.0, 5.0]);
        assert_eq!(values.to_vec::<f32>()?, [-2.0, 3.0, -2.0, 4.0, -1.0, 5.0]);
        Ok(())
    });
}
