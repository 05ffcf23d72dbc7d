//! The allocations of a set once its count is chosen, and the sets that must stay apart.

use itertools::Itertools;
use warren_model::Bytes;
use warren_model::demand::{Access, AllocationSet, Demand, Strategy, Target};
use warren_model::machine::Machine;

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

/// Whether a set's allocations are counted, not tied to the job's nodes or chassis.
pub fn is_counted(set: &AllocationSet) -> bool {
    matches!(set.strategy, Strategy::Single | Strategy::Across { .. })
}

impl Allot {
    /// `count` allocations for each of `copies` copies of the job.
    pub fn new(set: &AllocationSet, count: u64, copies: u64, machine: &Machine) -> Self {
        // Only a count that the request fixes may stack.
        let stack = set
            .fixed_count()
            .filter(|&count| count > 1)
            .map_or(1, |count| {
                count.div_ceil(machine.labelled(&[&set.labels]).0.max(1))
            });
        let count = if is_counted(set) { count } else { 0 };
        Self {
            count: count.saturating_mul(copies),
            size: set.size(count),
            limit: if set.keys.is_empty() {
                stack.saturating_mul(copies)
            } else {
                1
            },
            physical: set.access == Access::Physical && is_counted(set),
        }
    }
}

/// The demand's keys, and the rule of one target to a rabbit where these wanted counts allow it.
pub fn exclusions(
    demand: &Demand,
    wanted: &[u64],
    copies: u64,
    machine: &Machine,
) -> Vec<Exclusion> {
    let having = |test: &dyn Fn(&AllocationSet) -> bool| {
        (0..demand.sets.len())
            .filter(|&set| test(&demand.sets[set]))
            .collect_vec()
    };
    let keys = demand.sets.iter().flat_map(|set| &set.keys).unique();
    let mut exclusions = keys
        .map(|key| Exclusion {
            sets: having(&|set| set.keys.contains(key)),
            most: 1,
            reason: Reason::Key(key.clone()),
        })
        .collect_vec();
    for target in [Target::Ost, Target::Mdt] {
        let sets = having(&|set| set.target == Some(target));
        let rabbits = || {
            machine
                .labelled(
                    &sets
                        .iter()
                        .map(|&set| &*demand.sets[set].labels)
                        .collect_vec(),
                )
                .0
        };
        if sets.len() > 1
            && sets
                .iter()
                .map(|&set| wanted[set])
                .fold(0, u64::saturating_add)
                <= rabbits()
        {
            exclusions.push(Exclusion {
                sets,
                most: copies,
                reason: Reason::OneTarget,
            });
        }
    }
    exclusions
}
