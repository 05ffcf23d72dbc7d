//! Small allocations that may go anywhere are left out of the program at first.
//!
//! They bear on no goal, so if they fit beside its optimum, that optimum stands.

use super::by_need;
use crate::classes::Survey;
use crate::formulation::Task;
use itertools::Itertools;

use crate::rabbit::{Allot, further};
use warren_model::demand::Access;
use warren_model::machine::{ChassisId, is_metadata};
use warren_model::plan::Placement;

/// A set is small if this many of it would fit on the roomiest rabbit.
const SMALL: u64 = 32;

/// The sets to leave out.
pub fn deferrable(survey: &Survey<'_>, allots: &[Allot], lending: bool) -> Vec<usize> {
    let largest = survey.largest_stock(lending);
    let is_small = |&set: &usize| {
        let (
            Allot {
                count,
                size,
                physical,
                ..
            },
            access,
        ) = (allots[set], survey.demands[0].sets[set].access);
        // Many copies are placed without goals, and would have too many patterns of small allocations.
        let (is_free, bytes) = if survey.copies > 1 {
            (!physical, size)
        } else {
            (access == Access::Network, size * count)
        };
        count > 0 && is_free && bytes * SMALL <= largest
    };
    (0..allots.len()).filter(is_small).collect()
}

/// Moves the metadata that the program placed to the rabbits with the fewest. No goal gets worse by it.
pub fn spread_metadata(
    survey: &Survey<'_>,
    task: &Task<'_>,
    deferred: &[usize],
    placement: &mut Placement,
) {
    for (index, set) in task.demand.sets.iter().enumerate() {
        let may_move =
            is_metadata(&set.label) && set.is_counted() && set.access != Access::Physical;
        if may_move && survey.copies == 1 && !deferred.contains(&index) {
            let before = std::mem::take(&mut placement.sets[index].counts);
            if !place_deferred(survey, task, &[index], placement) {
                placement.sets[index].counts = before;
            }
        }
    }
}

/// Adds those sets to a placement, on the job's own rabbits first. False if they do not fit this way.
pub fn place_deferred(
    survey: &Survey<'_>,
    task: &Task<'_>,
    deferred: &[usize],
    placement: &mut Placement,
) -> bool {
    let (stocks, hosts) = (&survey.stocks[0], placement.hosts(&survey.cluster.machine));
    let held = |placement: &Placement, chassis: ChassisId| {
        let count = |counts: &[(ChassisId, u64)]| {
            counts
                .binary_search_by_key(&chassis, |(on, _)| *on)
                .map_or(0, |at| counts[at].1)
        };
        placement
            .sets
            .iter()
            .map(|layout| count(&layout.counts))
            .collect_vec()
    };
    for &set in deferred {
        let spreads = is_metadata(&task.demand.sets[set].label);
        let crowd = |chassis: &ChassisId| spreads.then(|| survey.cluster.state(*chassis).metadata);
        let others = std::iter::once_with(|| {
            let others = survey
                .cluster
                .states()
                .indices()
                .filter(|chassis| hosts.binary_search(chassis).is_err());
            others.sorted_by_cached_key(|&chassis| (crowd(&chassis), by_need(survey, 0, chassis)))
        });
        let mut rabbits = hosts
            .iter()
            .copied()
            .sorted_by_key(crowd)
            .chain(others.flatten());
        let (mut left, mut counts) = (task.allots[set].count, Vec::new());
        while left > 0 {
            let Some(chassis) = rabbits.next() else {
                return false;
            };
            let room = further(
                task.demand,
                &task.allots,
                &task.exclusions,
                &stocks.of(chassis),
                &held(placement, chassis),
                set,
            );
            if room > 0 {
                counts.push((chassis, room.min(left)));
                left -= room.min(left);
            }
        }
        counts.sort_unstable();
        placement.sets[set].counts = counts;
    }
    true
}
