//! Normalising each channel by given statistics, in one pass.

use sconce_base::{HostSliceMut, Result, match_dtype, unsupported, with_capacity};

use crate::memory::element::{Numeric, Real, convert};
use crate::memory::strided::Source;
use crate::parallel::{self, CHEAP};
use crate::simd::vectorized;

/// A channel's run of consecutive elements fills a vector from this length on.
const LONG_RUN: usize = 16;

/// The operands of a batch norm but its input. Each is a vector with an element for each channel.
#[allow(missing_docs)]
pub struct BatchNorm<'a> {
    pub mean: Source<'a>,
    pub variance: Source<'a>,
    pub weight: Source<'a>,
    pub bias: Option<Source<'a>>,
    pub eps: f64,
    /// How many consecutive elements of the result belong to one channel.
    pub run: usize,
}

impl BatchNorm<'_> {
    /// Normalises `out`, after filling it from `x` if there is one.
    pub fn apply(&self, x: Option<Source<'_>>, out: HostSliceMut<'_>) -> Result<()> {
        match_dtype!(out.dtype(), T,
            bool => Err(unsupported("a batch norm of bools")),
            integer => Err(unsupported("a batch norm of integers")),
            float => self.apply_to::<T>(x, out.typed()?),
        )
    }

    fn apply_to<T: Numeric<Wide: Real>>(&self, x: Option<Source<'_>>, out: &mut [T]) -> Result<()> {
        let (x, channels) = (x.map(Source::typed::<T>).transpose()?, self.channels::<T>()?);
        parallel::blocks(out, 2 * CHEAP, &|start, block| {
            if let Some(x) = &x {
                x.read_unmerged(start, block);
            }
            T::update_wide(block, |block| channels.normalize(start, block));
        })
    }

    fn channels<T: Numeric<Wide: Real>>(&self) -> Result<Channels<T::Wide>> {
        let [mean, variance, weight] =
            [self.mean, self.variance, self.weight].map(|it| it.typed::<T>()?.to_wide());
        let (mean, variance, weight) = (mean?, variance?, weight?);
        let bias = self.bias.map(|bias| bias.typed::<T>()?.to_wide()).transpose()?;
        // Short runs are spelled out, so that a vector can span several channels.
        let copies = if self.run < LONG_RUN { self.run } else { 1 };
        let table = |entry: &dyn Fn(usize) -> T::Wide| -> Result<_> {
            let mut table = with_capacity(mean.len() * copies)?;
            table.extend((0..mean.len()).flat_map(|at| std::iter::repeat_n(entry(at), copies)));
            Ok(table)
        };
        let deviation = |at: usize| (convert::<_, f64>(variance[at]) + self.eps).sqrt();
        Ok(Channels {
            means: table(&|at| mean[at])?,
            scales: table(&|at| convert(convert::<_, f64>(weight[at]) / deviation(at)))?,
            // Adding the negative zero changes nothing, not even a zero's sign.
            biases: table(&|at| bias.as_ref().map_or(convert(-0.0), |bias| bias[at]))?,
            run: self.run / copies,
        })
    }
}

/// Tables whose entries take turns, each for `run` elements.
struct Channels<T> {
    means: Vec<T>,
    scales: Vec<T>,
    biases: Vec<T>,
    run: usize,
}

impl<T: Real> Channels<T> {
    /// The mean is subtracted first. Folded into the bias, a large one would cancel.
    fn normalize(&self, start: usize, mut elements: &mut [T]) {
        let Self { means, scales, biases, run } = self;
        let (mut at, mut skipped) = (start / run % means.len(), start % run);
        vectorized(
            #[inline(always)]
            move || {
                while !elements.is_empty() {
                    let len = if *run == 1 { means.len() - at } else { run - skipped };
                    let part;
                    (part, elements) = elements.split_at_mut(len.min(elements.len()));
                    if *run == 1 {
                        let entries = means[at..].iter().zip(&scales[at..]).zip(&biases[at..]);
                        for (x, ((&mean, &scale), &bias)) in part.iter_mut().zip(entries) {
                            *x = (*x - mean) * scale + bias;
                        }
                        at = 0;
                    } else {
                        let (mean, scale, bias) = (means[at], scales[at], biases[at]);
                        for x in part {
                            *x = (*x - mean) * scale + bias;
                        }
                        (at, skipped) = ((at + 1) % means.len(), 0);
                    }
                }
            },
        );
    }
}
