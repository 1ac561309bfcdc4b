//! Choosing the next token.

use sconce::prelude::*;
use sconce::{Error, ErrorKind, Generator};

/// Chooses a token from a model's scores.
#[derive(Clone, Debug)]
pub struct Sampler {
    generator: Generator,
    temperature: f64,
    top_k: usize,
    top_p: f64,
}

impl Sampler {
    /// Always takes the likeliest token.
    pub fn greedy() -> Self {
        Self { temperature: 0.0, ..Self::seeded(0) }
    }

    /// Draws each token by its chance. A seed gives the same draws on every backend.
    pub fn seeded(seed: u64) -> Self {
        Self { generator: Generator::seed(seed), temperature: 1.0, top_k: usize::MAX, top_p: 1.0 }
    }

    /// Divides the scores by `temperature` first. 0 takes the likeliest token.
    pub fn temperature(self, temperature: f64) -> Result<Self> {
        let is_valid = temperature.is_finite() && temperature >= 0.0;
        check(
            is_valid,
            format_args!("the temperature must be finite and at least 0, got {temperature}"),
        )?;
        Ok(Self { temperature, ..self })
    }

    /// Draws only among the `top_k` likeliest tokens.
    pub fn top_k(self, top_k: usize) -> Result<Self> {
        check(top_k > 0, format_args!("top-k must be at least 1"))?;
        Ok(Self { top_k, ..self })
    }

    /// Draws only among the fewest tokens, of those left, whose chances add up to `top_p`.
    pub fn top_p(self, top_p: f64) -> Result<Self> {
        check(
            top_p > 0.0 && top_p <= 1.0,
            format_args!("top-p must be above 0 and at most 1, got {top_p}"),
        )?;
        Ok(Self { top_p, ..self })
    }

    /// Chooses a position in a vector of scores. To draw one, it brings them to the host.
    pub fn choose<B: Backend>(&mut self, logits: Tensor<B>) -> Result<i64> {
        let [len] = logits.dims()?;
        // Nearer to 0 than this, the quotients would be infinite.
        if self.temperature < 1e-20 {
            return logits.argmax(0)?.item();
        }
        let logits = logits.to_device(&Device::default())?;
        let wide = logits.dtype().widened();
        let logits = logits.cast(wide)?.div(self.temperature)?;
        if self.top_k >= len && self.top_p == 1.0 {
            return logits.softmax(0)?.multinomial(1, &mut self.generator)?.item();
        }
        let (best, tokens) = logits.topk(self.top_k.min(len), 0)?;
        let chances = best.softmax(0)?;
        let likelier = (chances.clone().cumsum(0)? - &chances)?;
        let is_spare = likelier.clone().ge(self.top_p)?.and(likelier.gt(0))?;
        let chances = chances.masked_fill(is_spare, 0)?;
        tokens.index_select(0, chances.multinomial(1, &mut self.generator))?.item()
    }
}

fn check(holds: bool, message: std::fmt::Arguments<'_>) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(ErrorKind::InvalidArgument, message)) }
}

#[cfg(test)]
mod tests {
    use sconce::NdArray;

    use super::*;

    /// How often each of four tokens, whose chances are 0.1, 0.4, 0.2 and 0.3, comes in ten draws.
    fn tenths(mut sampler: Sampler) -> [u32; 4] {
        let logits = Tensor::<NdArray>::from_array([0.1f32, 0.4, 0.2, 0.3], &Device::default());
        let (logits, mut counts) = (logits.unwrap().log().unwrap(), [0; 4]);
        (0..4000).for_each(|_| counts[sampler.choose(logits.clone()).unwrap() as usize] += 1);
        counts.map(|count| (count + 200) / 400)
    }

    #[test]
    fn each_setting_shapes_the_chances() -> Result<()> {
        let seeded = || Sampler::seeded(1);
        assert_eq!(tenths(Sampler::greedy()), [0, 10, 0, 0]);
        assert_eq!(tenths(seeded()), [1, 4, 2, 3]);
        assert_eq!(tenths(seeded().temperature(0.5)?), [0, 5, 1, 3]);
        assert_eq!(tenths(seeded().top_k(2)?), [0, 6, 0, 4]);
        assert_eq!(tenths(seeded().top_p(0.75)?), [0, 4, 2, 3]);
        assert_eq!(tenths(seeded().top_p(1e-9)?), [0, 10, 0, 0]);
        assert_eq!(tenths(seeded().top_p(1e-300)?), [0, 10, 0, 0]);
        Ok(())
    }

    #[test]
    fn a_tie_at_top_p_and_a_cold_half_precision_draw_give_the_first() -> Result<()> {
        let table = [
            (Sampler::seeded(0).top_p(0.5)?, [0.0f32, 0.0]),
            (Sampler::seeded(0).temperature(1e-4)?, [10.0, 0.0]),
        ];
        for (mut sampler, logits) in table {
            let logits =
                Tensor::<NdArray>::from_array(logits, &Device::default())?.cast(DType::F16)?;
            for _ in 0..20 {
                assert_eq!(sampler.choose(logits.clone())?, 0);
            }
        }
        Ok(())
    }
}
