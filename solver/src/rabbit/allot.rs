//! The allocations of a set once its count is chosen, and the sets that must stay apart.

use super::Stock;
use itertools::Itertools;
use warren_model::Bytes;
use warren_model::demand::{Access, AllocationSet, Demand, Strategy};

/// The allocations of one set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Allot {
    /// Zero where they follow the job's nodes instead.
    pub count: u64,
    pub size: Bytes,
    /// The most on one rabbit.
    pub limit: u64,
    /// Every chassis with nodes of the job must hold one.
    pub physical: bool,
}

/// Sets of which one rabbit holds so many at most, taken together.
#[derive(Debug, Clone)]
pub struct Exclusion {
    pub sets: Vec<usize>,
    pub most: u64,
    pub reason: Reason,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// An exclusive colocation key, which other jobs hold too.
    Key(std::sync::Arc<str>),
    /// One OST, or one MDT, to a rabbit. Per set it does not bind two sets together.
    OneTarget,
}

impl Allot {
    /// `count` allocations for each of `copies` copies of the job.
    pub fn new(set: &AllocationSet, count: u64, copies: u64) -> Self {
        let count = if set.is_counted() { count } else { 0 };
        Self {
            count: count.saturating_mul(copies),
            size: set.size(count),
            limit: if set.keys.is_empty() {
                set.stack.saturating_mul(copies)
            } else {
                1
            },
            physical: set.access == Access::Physical && set.is_counted(),
        }
    }
}

impl Exclusion {
    /// How many more it allows beside so many of each set; `None` if those break it.
    pub fn left(&self, count: impl Fn(usize) -> u64) -> Option<u64> {
        self.most
            .checked_sub(self.sets.iter().map(|&set| count(set)).sum())
    }
}

/// The demand's keys, and the targets that it keeps apart.
pub fn exclusions(demand: &Demand, copies: u64) -> Vec<Exclusion> {
    let sets = || demand.sets.iter();
    let keys = sets()
        .flat_map(|set| &set.keys)
        .unique()
        .map(|key| Exclusion {
            sets: sets().positions(|set| set.keys.contains(key)).collect(),
            most: 1,
            reason: Reason::Key(key.clone()),
        });
    let targets = demand.apart.iter().map(|&target| Exclusion {
        sets: sets().positions(|set| set.target == Some(target)).collect(),
        most: copies.saturating_mul(demand.stacked.of(target)),
        reason: Reason::OneTarget,
    });
    keys.chain(targets).collect()
}

/// How many more of one counted set a rabbit takes, beside the job's `held` allocations of each.
pub fn further(
    demand: &Demand,
    allots: &[Allot],
    exclusions: &[Exclusion],
    stock: &Stock,
    held: &[u64],
    set: usize,
) -> u64 {
    let (mut nodes, mut bytes) = (0, Bytes::ZERO);
    for ((other, allot), &count) in demand.sets.iter().zip(allots).zip(held) {
        match other.strategy {
            Strategy::PerCompute => nodes = count,
            _ => bytes += allot.size * count,
        }
    }
    let left = stock.beside(bytes + stock.node_bytes * nodes, held.iter().sum());
    let rules = exclusions.iter().filter(|rule| rule.sets.contains(&set));
    rules
        .map(|rule| rule.left(|other| held[other]).unwrap_or(0))
        .chain([left.map_or(0, |left| left.holds(set, allots[set].size))])
        .fold(allots[set].limit - held[set], u64::min)
}
