//! The source of random numbers.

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
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ (self.state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// A multiple of 2^-`digits` in `[0, 1)`. A float type with that many digits holds it exactly,
    /// so it cannot round up to 1.
    pub(crate) fn uniform(&mut self, digits: u32) -> f64 {
        (self.bits() >> (64 - digits)) as f64 / (1u64 << digits) as f64
    }

    /// A draw from the exponential distribution with mean 1. It is never 0.
    pub(crate) fn exponential(&mut self) -> f64 {
        // `libm` rather than `std`, whose last bit depends on the platform.
        -libm::log(self.uniform(52) + f64::EPSILON / 2.0)
    }

    /// Two independent draws from the standard normal distribution, by the Box-Muller transform.
    pub(crate) fn normal_pair(&mut self) -> [f64; 2] {
        let radius = (2.0 * self.exponential()).sqrt();
        let (sin, cos) = libm::sincos(std::f64::consts::TAU * self.uniform(53));
        [radius * cos, radius * sin]
    }

    /// A draw from the gamma distribution of a finite `shape` above 0, by Marsaglia and Tsang's method.
    pub(crate) fn gamma(&mut self, shape: f64) -> f64 {
        if shape < 1.0 {
            return self.gamma(shape + 1.0) * libm::exp(-self.exponential() / shape);
        }
        let d = shape - 1.0 / 3.0;
        loop {
            let [normal, _] = self.normal_pair();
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
