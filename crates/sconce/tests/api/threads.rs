//! Ops beside a user's own threads and locks, and with no threads at all.

use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;
use std::{env, thread};

use sconce::prelude::*;

use crate::{devices, on_each};

/// A task that began inside another's op would find the lock taken by its own thread.
#[test]
fn a_lock_can_be_held_over_an_op_in_a_pool() {
    on_each(|device| {
        let x = Tensor::ones([300, 300], DType::F64, device)?;
        let (total, holder) = (Mutex::new(x.zeros_like()?), Mutex::new(None));
        let request = || {
            let this = Some(thread::current().id());
            assert_ne!(*holder.lock().unwrap(), this);
            let mut total = total.lock().unwrap();
            *holder.lock().unwrap() = this;
            total.add_assign(&x).unwrap();
            x.clone().narrow(0, 0, 20).unwrap().matmul(&x).unwrap();
            *holder.lock().unwrap() = None;
        };
        rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap().in_place_scope(|scope| {
            for number in 0..300 {
                scope.spawn(|_| request());
                thread::sleep(Duration::from_micros(50 + number * 7919 % 900));
            }
        });
        assert_eq!(total.into_inner().unwrap().min(..)?.item::<f64>()?, 300.0);
        Ok(())
    });
}

/// It runs itself again in a process where no thread gets the stack that it asks for.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
#[test]
fn ops_run_when_no_thread_can_be_started() {
    const HUGE: &str = "1000000000000000";
    if env::var("RUST_MIN_STACK").as_deref() != Ok(HUGE) {
        let mut again = Command::new(env::current_exe().unwrap());
        again.args(["--test-threads", "1", "ops_run_when_no_thread_can_be_started"]);
        let output = again.env("RUST_MIN_STACK", HUGE).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
        return;
    }
    assert!(thread::Builder::new().spawn(|| ()).is_err());
    for device in devices() {
        let x = Tensor::ones([400, 400], DType::F64, &device).unwrap();
        let total = (&x + &x).and_then(|y| y.matmul(&x)?.cumsum(0)?.max(..)?.item::<f64>());
        assert_eq!(total.unwrap(), 320_000.0);
    }
}

#[cfg(feature = "nn")]
#[test]
fn a_swapped_model_never_answers_from_a_mix() {
    use sconce::nn::{Param, SharedModel};

    on_each(|device| {
        let version = |number: i64| {
            [0, 1].map(|_| Param::new(Tensor::scalar(number, device).unwrap(), "layer"))
        };
        let served = SharedModel::new(version(0));
        thread::scope(|scope| {
            scope.spawn(|| (1..=500).for_each(|number| drop(served.replace(version(number)))));
            for _ in 0..2000 {
                let [first, second] =
                    served.get().each_ref().map(|it| it.get().unwrap().item::<i64>().unwrap());
                assert_eq!(first, second);
            }
        });
        assert_eq!(served.get()[0].get()?.item::<i64>()?, 500);
        Ok(())
    });
}
