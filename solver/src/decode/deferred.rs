//! Small allocations that may go anywhere are left out of the program at first.
//!
//! They bear on no goal, so if they fit beside its optimum, that optimum stands.

use super::by_need;
use crate::classes::Survey;
use crate::formulation::Task;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use warren_model::Bytes;
use warren_model::demand::{Access, Strategy};
use warren_model::machine::ChassisId;
use warren_model::plan::Placement;

/// A set is small if this many of it would fit on the roomiest rabbit.
const SMALL: u64 = 32;

/// The sets to leave out.
pub fn deferrable(survey: &Survey<'_>, task: &Task<'_>) -> Vec<usize> {
    let largest = survey.stocks[0]
        .iter()
        .map(|stock| stock.free)
        .max()
        .unwrap_or(Bytes::ZERO);
    let is_small = |&set: &usize| {
        let allot = task.allots[set];
        allot.count > 0
            && task.demand.sets[set].access == Access::Network
            && allot.size * (allot.count / survey.copies) * SMALL <= largest
    };
    (0..task.allots.len()).filter(is_small).collect()
}

/// Adds those sets to a placement, on the job's own rabbits first. False if they do not fit this way.
pub fn place_deferred(
    survey: &Survey<'_>,
    task: &Task<'_>,
    deferred: &[usize],
    placement: &mut Placement,
) -> bool {
    let (stocks, machine) = (&survey.stocks[0], &survey.cluster.machine);
    let hosts = placement.hosts(machine);
    let mut held: FxHashMap<ChassisId, Vec<u64>> = FxHashMap::default();
    let hold =
        |held: &mut FxHashMap<ChassisId, Vec<u64>>, set: usize, counts: &[(ChassisId, u64)]| {
            counts.iter().for_each(|&(chassis, count)| {
                held.entry(chassis)
                    .or_insert_with(|| vec![0; task.allots.len()])[set] = count
            });
        };
    placement
        .sets
        .iter()
        .enumerate()
        .for_each(|(set, layout)| hold(&mut held, set, &layout.counts));
    let nothing = vec![0; task.allots.len()];
    for &set in deferred {
        let allot = task.allots[set];
        let room = |chassis: ChassisId| {
            let (stock, counts) = (&stocks[chassis], held.get(&chassis).unwrap_or(&nothing));
            let is_per_node = |set: &usize| task.demand.sets[*set].strategy == Strategy::PerCompute;
            let nodes = (0..counts.len())
                .find(is_per_node)
                .map_or(0, |set| counts[set]);
            let used = (0..counts.len())
                .filter(|set| !is_per_node(set))
                .map(|set| task.allots[set].size * counts[set])
                .sum::<Bytes>()
                + stock.node_bytes * nodes;
            let apart = task
                .exclusions
                .iter()
                .filter(|rule| rule.sets.contains(&set))
                .map(|rule| {
                    rule.most
                        .saturating_sub(rule.sets.iter().map(|&other| counts[other]).sum())
                });
            let most = apart
                .fold(allot.limit, u64::min)
                .min((stock.free - used).holds(allot.size))
                .min(stock.slots.saturating_sub(counts.iter().sum()));
            (
                chassis,
                if stock.allowed >> set & 1 == 1 {
                    most
                } else {
                    0
                },
            )
        };
        let others = std::iter::once_with(|| {
            stocks
                .indices()
                .filter(|chassis| hosts.binary_search(chassis).is_err())
                .sorted_by_cached_key(|&chassis| by_need(survey, 0, chassis))
        });
        let (mut left, mut counts) = (allot.count, Vec::new());
        let mut rooms = hosts
            .iter()
            .copied()
            .chain(others.flatten())
            .map(room)
            .filter(|(_, room)| *room > 0);
        while left > 0 {
            let Some((chassis, room)) = rooms.next() else {
                return false;
            };
            counts.push((chassis, room.min(left)));
            left -= room.min(left);
        }
        counts.sort_unstable();
        hold(&mut held, set, &counts);
        placement.sets[set].counts = counts;
    }
    true
}
