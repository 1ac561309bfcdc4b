//! The order in which a run sees its examples.

use sconce_core::{Error, ErrorKind, Generator, Result};

/// Deals the positions of a data set into batches, in a new shuffled order for each epoch.
///
/// The order follows from the seed alone, so a run can [save its place](crate::TrainingExtras::batcher).
///
/// ```
/// let mut batcher = sconce::nn::Batcher::new(10, 4, 0)?;
/// let mut seen = [batcher.next_batch(), batcher.next_batch(), batcher.next_batch()].concat();
/// seen.sort();
/// assert_eq!((seen, batcher.epoch()), ((0..10).collect(), 1));
/// # sconce::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Batcher {
    len: usize,
    batch_size: usize,
    seed: u64,
    drop_last: bool,
    rank: usize,
    ranks: usize,
    epoch: u64,
    /// How many examples of this epoch have been dealt.
    dealt: usize,
    /// This epoch's, once it is needed.
    order: Vec<usize>,
}

impl Batcher {
    /// For `len` examples. The last batch of an epoch may be short.
    pub fn new(len: usize, batch_size: usize, seed: u64) -> Result<Self> {
        Self {
            len,
            batch_size,
            seed,
            drop_last: false,
            rank: 0,
            ranks: 1,
            epoch: 0,
            dealt: 0,
            order: Vec::new(),
        }
        .checked()
    }

    /// Whether a short last batch is left out. There must then be a whole one.
    pub fn drop_last(self, drop_last: bool) -> Result<Self> {
        Self { drop_last, ..self }.checked()
    }

    /// Gives only the part `rank` of each batch, of `ranks` equal parts. A short last batch loses the few
    /// examples that do not divide.
    pub fn shard(self, rank: usize, ranks: usize) -> Result<Self> {
        Self { rank, ranks, ..self }.checked()
    }

    /// The positions of the next batch's examples. After an epoch's last, the next epoch starts.
    pub fn next_batch(&mut self) -> Vec<usize> {
        if self.order.is_empty() {
            let mut generator =
                Generator::seed(Generator::seed(self.seed).fork().state() ^ self.epoch).fork();
            self.order = (0..self.len).collect();
            self.order.sort_by_cached_key(|_| generator.fork().state());
        }
        let part = self.batch_size.min(self.len - self.dealt) / self.ranks;
        let batch = self.order[self.dealt + self.rank * part..][..part].to_vec();
        self.seek(self.epoch, self.dealt.saturating_add(self.batch_size));
        batch
    }

    /// How many epochs are complete.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// How many batches an epoch has.
    pub fn batches_per_epoch(&self) -> usize {
        self.len / self.batch_size + usize::from(self.len % self.batch_size >= self.least_batch())
    }

    fn least_batch(&self) -> usize {
        if self.drop_last { self.batch_size } else { self.ranks }
    }

    fn seek(&mut self, epoch: u64, dealt: usize) {
        let goes_on = self.len.saturating_sub(dealt) >= self.least_batch();
        let (epoch, dealt) = if goes_on { (epoch, dealt) } else { (epoch.saturating_add(1), 0) };
        if epoch != self.epoch {
            self.order.clear();
        }
        (self.epoch, self.dealt) = (epoch, dealt);
    }

    fn checked(mut self) -> Result<Self> {
        let Self { len, batch_size, rank, ranks, .. } = self;
        let message = match () {
            () if batch_size == 0 => "the batch size is 0".to_owned(),
            () if rank >= ranks => format!("there is no rank {rank} among {ranks}"),
            () if !batch_size.is_multiple_of(ranks) => {
                format!("a batch of {batch_size} does not divide among {ranks} ranks")
            }
            () if len < self.least_batch() => {
                format!("{len} examples are too few for a batch of {}", self.least_batch())
            }
            () => {
                self.seek(self.epoch, self.dealt);
                return Ok(self);
            }
        };
        Err(Error::new(ErrorKind::InvalidArgument, format!("Batcher: {message}")))
    }

    /// Its data set's length, its seed and its place.
    pub(crate) fn saved(&self) -> String {
        format!("{} {} {} {}", self.len, self.seed, self.epoch, self.dealt)
    }

    /// This batcher with the seed and the place in `text`.
    pub(crate) fn restored(&self, text: &str) -> Result<Self, String> {
        let numbers: Option<Vec<u64>> = text.split(' ').map(|it| it.parse().ok()).collect();
        let Some(&[len, seed, epoch, dealt]) = numbers.as_deref() else {
            return Err(format!("has the damaged place {text:?} for its batcher"));
        };
        if len != self.len as u64 {
            return Err(format!(
                "was trained on {len} examples, and this batcher has {}",
                self.len
            ));
        }
        let mut restored = Self { seed, order: Vec::new(), ..*self };
        restored.seek(epoch, dealt.min(len) as usize);
        Ok(restored)
    }
}
