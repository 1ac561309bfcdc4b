//! The source of random numbers.

use sconce_cpu::random;

/// A seeded stream of random numbers. It runs on the host, so a seed gives the same numbers on
/// every backend and device.
///
/// The algorithm is SplitMix64, which is not fit for secrets.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Generator {
    state: u64,
}

impl Generator {
    /// The stream that belongs to `seed`.
    pub fn seed(seed: u64) -> Self {
        Self { state: seed }
    }

    /// Where the stream is. [`seed`](Self::seed) of this goes on from here.
    pub fn state(&self) -> u64 {
        self.state
    }

    /// A new stream, seeded by a number that is drawn from this one.
    #[must_use]
    pub fn fork(&mut self) -> Self {
        Self::seed(self.bits())
    }

    fn bits(&mut self) -> u64 {
        let bits = random::bits_at(self.state, 0);
        self.skip(1);
        bits
    }

    /// Moves past `count` draws, which a kernel has made from the [`state`](Self::state).
    pub(crate) fn skip(&mut self, count: usize) {
        self.state = random::advanced(self.state, count);
    }

    /// A number in `[0, 1)`.
    pub(crate) fn uniform(&mut self) -> f64 {
        random::unit(self.bits(), f64::MANTISSA_DIGITS)
    }

    pub(crate) fn exponential(&mut self) -> f64 {
        random::exponential(self.bits())
    }

    /// A draw from the gamma distribution of a finite `shape` above 0, by Marsaglia and Tsang's method.
    pub(crate) fn gamma(&mut self, shape: f64) -> f64 {
        if shape < 1.0 {
            return self.gamma(shape + 1.0) * libm::exp(-self.exponential() / shape);
        }
        let d = shape - 1.0 / 3.0;
        loop {
            let [normal, _] = random::normal_pair([self.bits(), self.bits()]);
            let root = 1.0 + normal / (9.0 * d).sqrt();
            let cube = root * root * root;
            if cube > 0.0
                && -self.exponential() < normal * normal / 2.0 + d * (1.0 - cube + libm::log(cube))
            {
                return d * cube;
            }
        }
    }

    /// An integer in `0..bound`, each equally likely.
    pub(crate) fn below(&mut self, bound: u64) -> u64 {
        // The lowest 2^64 mod `bound` draws would favour the small results.
        let biased = bound.wrapping_neg() % bound;
        loop {
            let bits = self.bits();
            if bits >= biased {
                return bits % bound;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stream_is_splitmix64() {
        let mut generator = Generator::seed(0);
        assert_eq!([generator.bits(), generator.bits()], [0xe220a8397b1dcdaf, 0x6e789e6aa1b965f4]);
    }
}
