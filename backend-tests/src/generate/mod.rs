//! Making programs at random.

mod builder;
mod draw;
mod values;

pub(crate) use builder::{Arrangement, Builder, Ownership};
pub(crate) use draw::{Draw, Operands};
pub(crate) use values::Values;

/// SplitMix64.
#[derive(Clone)]
pub(crate) struct Rng(u64);

impl Rng {
    pub(crate) fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// A stream that depends on `name`, so that adding a record leaves the others' cases alone.
    pub(crate) fn named(seed: u64, name: &str) -> Self {
        name.bytes().fold(Self(seed), |mut rng, byte| Self(rng.bits() ^ u64::from(byte)))
    }

    pub(crate) fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e3779b97f4a7c15);
        let rounds = [(30, 0xbf58476d1ce4e5b9), (27, 0x94d049bb133111eb), (31, 1)];
        rounds
            .into_iter()
            .fold(self.0, |z, (shift, factor)| (z ^ (z >> shift)).wrapping_mul(factor))
    }

    /// A number from `low` to `high`, both included.
    pub(crate) fn between(&mut self, low: usize, high: usize) -> usize {
        low + (self.bits() % (high - low + 1) as u64) as usize
    }

    pub(crate) fn signed(&mut self, reach: usize) -> i64 {
        self.between(0, 2 * reach) as i64 - reach as i64
    }

    pub(crate) fn unit(&mut self) -> f64 {
        self.bits() as f64 / u64::MAX as f64
    }

    pub(crate) fn chance(&mut self, probability: f64) -> bool {
        self.unit() < probability
    }

    pub(crate) fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.between(0, items.len() - 1)].clone()
    }

    pub(crate) fn shuffled(&mut self, len: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..len).collect();
        order.sort_by_cached_key(|_| self.bits());
        order
    }

    /// `rank` lengths from 1 to `longest`.
    pub(crate) fn shape(&mut self, rank: usize, longest: usize) -> Vec<usize> {
        (0..rank).map(|_| self.between(1, longest)).collect()
    }
}
