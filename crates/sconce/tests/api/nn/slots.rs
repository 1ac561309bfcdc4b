//! The slot behind a `Buffer` or a `Param`.

use std::panic::{self, AssertUnwindSafe};
use std::thread;

use sconce::ErrorKind;
use sconce::nn::{Buffer, Param};
use sconce::prelude::*;

use crate::{devices, on_each};

#[test]
fn clones_share_a_slot_and_a_snapshot_never_changes() {
    on_each(|device| {
        let buffer = Buffer::new(Tensor::zeros([2], DType::F32, device)?, "mean");
        let (clone, snapshot) = (buffer.clone(), buffer.get()?);
        clone.update(|x| x.add_assign(1))?;
        assert_eq!(
            (snapshot.to_vec::<f32>()?, buffer.get()?.to_vec::<f32>()?),
            (vec![0.0; 2], vec![1.0; 2])
        );

        let address = buffer.get()?.storage_address();
        clone.update(|x| x.mul_assign(3))?;
        assert_eq!(buffer.get()?.storage_address(), address, "in place with no snapshot alive");

        clone.set(Tensor::scalar(1u8, device)?)?;
        assert_eq!(format!("{buffer:?}"), format!("Buffer(\"mean\", [], u8, {device})"));
        let id = buffer.id();
        assert_eq!(clone.id(), id);
        drop((buffer, clone));
        assert_ne!(Param::new(snapshot, "mean").id(), id);
        Ok(())
    });
}

#[test]
fn reentering_is_an_error_and_a_panic_leaves_the_slot_usable() {
    on_each(|device| {
        let param = Param::new(Tensor::ones([3], DType::I32, device)?, "weight");
        param.update(|x| {
            let attempts = [
                param.get().map(drop),
                param.set(x.clone()),
                param.update(|_| Ok(())),
                param.to_device(device),
            ];
            assert!(
                attempts
                    .into_iter()
                    .all(|attempt| attempt.unwrap_err().kind() == ErrorKind::InvalidArgument)
            );
            assert_eq!((param.shape(), &param.device()), (vec![3], device));
            Ok(())
        })?;
        assert_eq!(param.update(|x| x.div_assign(0)).unwrap_err().kind(), ErrorKind::DivideByZero);
        let panicked =
            panic::catch_unwind(AssertUnwindSafe(|| param.update::<()>(|_| panic!("on purpose"))));
        assert!(panicked.is_err());
        assert_eq!(param.get()?.to_vec::<i32>()?, [1; 3]);
        Ok(())
    });
}

#[test]
fn no_update_is_lost_or_seen_half_done() {
    on_each(|device| {
        let counter = Buffer::new(Tensor::scalar(0i64, device)?, "counter");
        let work = || {
            for _ in 0..200 {
                counter.update(|x| x.add_assign(1).and_then(|()| x.add_assign(1))).unwrap();
                assert_eq!(counter.get().unwrap().item::<i64>().unwrap() % 2, 0);
            }
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
        assert_eq!(counter.get()?.item::<i64>()?, 1600);
        Ok(())
    });
}

#[test]
fn to_device_moves_every_clone() {
    on_each(|from| {
        for to in devices() {
            let buffer = Buffer::new(Tensor::ones([2], DType::F32, from)?, "x");
            let (clone, before) = (buffer.clone(), buffer.get()?);
            buffer.to_device(&to)?;
            assert_eq!((&clone.device(), clone.get()?.shares_storage(&before)), (&to, *from == to));
        }
        Ok(())
    });
}
