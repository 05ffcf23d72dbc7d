//! The combinations of one job's allocations that a single rabbit may hold.

use super::{Allot, Exclusion};
use super::{SetMask, mask, sets_where};
use crate::rabbit::Stock;
use rustc_hash::FxHashMap;
use warren_model::Bytes;
use warren_model::demand::{Demand, Strategy};

/// With more combinations than this, capacity rows make the smaller program.
const MOST: usize = 128;

/// So many allocations of each counted set.
pub struct Targets {
    pub counts: Vec<u64>,
    sets: SetMask,
    bytes: Bytes,
    allocations: u64,
    /// The most compute nodes that keys allow beside them; `None` if the job's nodes cannot be here.
    most_nodes: Option<u64>,
    /// The combinations with one more allocation.
    pub larger: Vec<usize>,
}

/// Every combination that colocation allows, the empty one first.
pub struct Combinations {
    pub all: Vec<Targets>,
    /// What a rabbit holds once because the job has nodes on it.
    host_sets: SetMask,
    host_bytes: Bytes,
    per_node: u64,
}

/// What a rabbit can do beside one combination.
#[derive(Clone, Copy)]
pub enum Beside {
    DoesNotFit,
    NoNodes,
    Room(u64),
}

impl Combinations {
    /// `None` if there are too many. No rabbit has more than `largest` free.
    pub fn of(
        demand: &Demand,
        allots: &[Allot],
        exclusions: &[Exclusion],
        largest: Bytes,
    ) -> Option<Self> {
        let at_hosts = || {
            sets_where(demand, |strategy| {
                matches!(strategy, Strategy::PerServer | Strategy::PerChassis { .. })
            })
        };
        let (host_sets, per_compute) = (
            mask(at_hosts()),
            mask(sets_where(demand, |strategy| {
                strategy == Strategy::PerCompute
            })),
        );
        let bytes = |counts: &[u64]| {
            counts
                .iter()
                .zip(allots)
                .map(|(&count, allot)| allot.size * count)
                .sum::<Bytes>()
        };
        let colocates = |counts: &[u64]| {
            exclusions
                .iter()
                .all(|rule| rule.sets.iter().map(|&set| counts[set]).sum::<u64>() <= rule.most)
        };
        let mut found = vec![vec![0; allots.len()]];
        for (set, allot) in allots.iter().enumerate() {
            for known in 0..found.len() {
                let mut counts = found[known].clone();
                while counts[set] < allot.limit.min(allot.count) {
                    counts[set] += 1;
                    if !colocates(&counts) || bytes(&counts) > largest {
                        break;
                    }
                    found.push(counts.clone());
                    (found.len() <= MOST).then_some(())?;
                }
            }
        }
        let positions: FxHashMap<&[u64], usize> = found
            .iter()
            .enumerate()
            .map(|(index, counts)| (&counts[..], index))
            .collect();
        let describe = |counts: &Vec<u64>| {
            let reaches_all = allots
                .iter()
                .zip(counts)
                .all(|(allot, &count)| !allot.physical || allot.count == 0 || count > 0);
            let most_nodes = exclusions.iter().try_fold(u64::MAX, |most, rule| {
                let left = rule.most.checked_sub(
                    rule.sets
                        .iter()
                        .map(|&set| counts[set] + (host_sets >> set & 1) as u64)
                        .sum(),
                )?;
                Some(
                    left.checked_div(
                        (mask(rule.sets.iter().copied()) & per_compute)
                            .count_ones()
                            .into(),
                    )
                    .map_or(most, |nodes| most.min(nodes)),
                )
            });
            let grown = (0..counts.len()).filter_map(|set| {
                let mut more = counts.clone();
                more[set] += 1;
                positions.get(&more[..]).copied()
            });
            Targets {
                sets: mask((0..counts.len()).filter(|&set| counts[set] > 0)),
                bytes: bytes(counts),
                allocations: counts.iter().sum(),
                most_nodes: most_nodes.filter(|_| reaches_all),
                larger: grown.collect(),
                counts: counts.clone(),
            }
        };
        let host_bytes = at_hosts().map(|set| allots[set].size).sum();
        Some(Self {
            all: found.iter().map(describe).collect(),
            host_sets,
            host_bytes,
            per_node: per_compute.count_ones().into(),
        })
    }

    /// Capacity, labels and colocation for one rabbit, worked out in whole bytes.
    pub fn beside(&self, targets: &Targets, stock: &Stock) -> Beside {
        if targets.sets & !stock.allowed != 0
            || targets.bytes > stock.free
            || targets.allocations > stock.slots
        {
            return Beside::DoesNotFit;
        }
        let room = stock.room(
            targets.bytes + self.host_bytes,
            targets.allocations + u64::from(self.host_sets.count_ones()),
            self.per_node,
        );
        match (room, targets.most_nodes) {
            (Some(room), Some(most)) if self.host_sets & !stock.allowed == 0 => {
                Beside::Room(room.min(most))
            }
            _ => Beside::NoNodes,
        }
    }
}
