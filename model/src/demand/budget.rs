//! A job that must stay within what Fluxion charged it, and may stack its targets to do so.

use super::{Demand, Target};
use crate::machine::{ChassisId, Holding};
use crate::syntax::Bytes;
use itertools::Itertools;
use std::collections::BTreeMap;

/// Bytes by rabbit.
pub type Budget = BTreeMap<ChassisId, Bytes>;

/// The most OSTs, and the most MDTs, that a job has on one rabbit. One stands for the usual rule.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Depths(pub [u64; 2]);

impl Default for Depths {
    fn default() -> Self {
        Self([1; 2])
    }
}

impl Depths {
    pub fn of_holding(holding: &Holding) -> Self {
        Self(Target::ALL.map(|target| {
            let sets = holding
                .allocations
                .iter()
                .filter(|set| Target::of(&set.label) == Some(target));
            let stacks = sets
                .flat_map(|set| set.counts.iter().copied())
                .into_grouping_map()
                .sum();
            stacks.into_values().max().unwrap_or(1)
        }))
    }

    pub fn of(self, target: Target) -> u64 {
        self.0[target as usize]
    }

    pub fn with(mut self, target: Target, depth: u64) -> Self {
        self.0[target as usize] = depth;
        self
    }
}

impl Demand {
    /// The same demand with these limits in place of the one-target rule.
    pub fn stacking(&self, depths: Depths) -> Self {
        let mut demand = self.clone();
        demand.stacked = depths;
        for target in Target::ALL
            .into_iter()
            .filter(|&target| depths.of(target) > 1)
        {
            let sets = demand
                .sets
                .iter_mut()
                .filter(|set| set.target == Some(target));
            sets.for_each(|set| set.stack = depths.of(target));
            if !demand.apart.contains(&target) {
                demand.apart.push(target);
            }
        }
        demand
    }

    /// What the job may take of a rabbit that has so much free.
    #[inline]
    pub fn within_budget(&self, chassis: ChassisId, free: Bytes) -> Bytes {
        match &self.budget {
            Some(budget) => free.min(budget.get(&chassis).copied().unwrap_or_default()),
            None => free,
        }
    }
}
