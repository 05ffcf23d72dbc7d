//! The seeded source of every random choice.

use super::GIB;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub struct Draw(ChaCha8Rng);

impl Draw {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn from(&mut self, least: u64, most: u64) -> u64 {
        self.0.random_range(least..=most)
    }

    pub fn one_in(&mut self, odds: u64) -> bool {
        self.from(1, odds) == 1
    }

    pub fn index(&mut self, length: usize) -> usize {
        self.0.random_range(0..length)
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.index(options.len())]
    }

    /// Whole GiB give or take a byte, so that exact fits and near misses both occur.
    pub(super) fn bytes(&mut self, least: u64, most: u64) -> u64 {
        self.from(least, most) * GIB + self.pick(&[0, 1, 1, 1, 2]) - 1
    }

    pub(super) fn key(&mut self) -> &'static str {
        self.pick(&["lustre-mgt", "lustre-mgt", ""])
    }
}
