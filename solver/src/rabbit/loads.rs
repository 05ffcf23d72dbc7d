//! The combinations of one job's allocations that a single rabbit may hold.

use super::stock::sets_where;
use super::{Allot, Exclusion, SetMask, Stock, mask};
use itertools::Itertools;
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
}

/// What a rabbit can do beside one combination.
#[derive(Clone, Copy)]
pub enum Beside {
    DoesNotFit,
    NoNodes,
    Room(u64),
}

fn bytes(allots: &[Allot], counts: &[u64]) -> Bytes {
    counts
        .iter()
        .zip(allots)
        .map(|(&count, allot)| allot.size * count)
        .sum()
}

/// The counts of each set that colocation and `largest` bytes allow; `None` if there are too many.
fn list(allots: &[Allot], exclusions: &[Exclusion], largest: Bytes) -> Option<Vec<Vec<u64>>> {
    let mut found = vec![vec![0; allots.len()]];
    for (set, allot) in allots.iter().enumerate() {
        for known in 0..found.len() {
            let mut counts = found[known].clone();
            while counts[set] < allot.limit.min(allot.count) {
                counts[set] += 1;
                let clashes = exclusions
                    .iter()
                    .any(|rule| rule.left(|set| counts[set]).is_none());
                if clashes || bytes(allots, &counts) > largest {
                    break;
                }
                found.push(counts.clone());
                (found.len() <= MOST).then_some(())?;
            }
        }
    }
    Some(found)
}

impl Combinations {
    /// `None` if there are too many. No rabbit has more than `largest` free.
    pub fn of(
        demand: &Demand,
        allots: &[Allot],
        exclusions: &[Exclusion],
        largest: Bytes,
    ) -> Option<Self> {
        let per_compute = sets_where(demand, |set| set.strategy == Strategy::PerCompute);
        let host_sets = sets_where(demand, |set| !set.is_counted()) & !per_compute;
        let at_host = |set: usize| (host_sets >> set & 1) as u64;
        let found = list(allots, exclusions, largest)?;
        let positions: FxHashMap<&[u64], usize> =
            found.iter().map(Vec::as_slice).zip(0..).collect();
        let most_nodes = |counts: &[u64]| {
            let is_missing =
                |(allot, &count): (&Allot, &u64)| allot.physical && allot.count > 0 && count == 0;
            if allots.iter().zip(counts).any(is_missing) {
                return None;
            }
            exclusions.iter().try_fold(u64::MAX, |most, rule| {
                let left = rule.left(|set| counts[set] + at_host(set))?;
                let each = (mask(rule.sets.iter().copied()) & per_compute).count_ones();
                Some(most.min(left.checked_div(each.into()).unwrap_or(most)))
            })
        };
        let describe = |counts: &Vec<u64>| {
            let larger = (0..counts.len()).filter_map(|set| {
                let mut more = counts.clone();
                more[set] += 1;
                positions.get(&more[..]).copied()
            });
            Targets {
                sets: mask(counts.iter().positions(|&count| count > 0)),
                bytes: bytes(allots, counts),
                allocations: counts.iter().sum(),
                most_nodes: most_nodes(counts),
                larger: larger.collect(),
                counts: counts.clone(),
            }
        };
        Some(Self {
            all: found.iter().map(describe).collect(),
            host_sets,
            host_bytes: bytes(allots, &(0..allots.len()).map(at_host).collect_vec()),
        })
    }

    /// Capacity, labels and colocation for one rabbit, worked out in whole bytes.
    pub fn beside(&self, targets: &Targets, stock: &Stock) -> Beside {
        let take = |stock: &Stock, sets: SetMask, bytes, allocations| {
            (sets & !stock.allowed == 0).then(|| stock.beside(bytes, allocations))?
        };
        let Some(left) = take(stock, targets.sets, targets.bytes, targets.allocations) else {
            return Beside::DoesNotFit;
        };
        let left = take(
            &left,
            self.host_sets,
            self.host_bytes,
            self.host_sets.count_ones().into(),
        );
        match (left.and_then(|left| left.room()), targets.most_nodes) {
            (Some(room), Some(most)) => Beside::Room(room.min(most)),
            _ => Beside::NoNodes,
        }
    }
}
