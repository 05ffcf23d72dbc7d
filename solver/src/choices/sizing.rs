//! The number of allocations that a set wants, and those that it may have.

use super::Found;
use itertools::Itertools;
use warren_model::Bytes;
use warren_model::demand::{Access, AllocationSet, Demand, MIN_ALLOCATION, Strategy, Target};
use warren_model::machine::Machine;
use warren_model::plan::Sizing;

/// Which counts the open sets take.
#[derive(Debug, Clone, Copy)]
pub enum Counts<'a> {
    /// The nearest that fit to those that the machine's present state makes wanted.
    Wanted,
    /// The nearest to so many times those that an earlier placement wanted. Only data sets are widened.
    Near(&'a Found, u64),
    /// Exactly those of an earlier placement, with all its other choices.
    Kept(&'a Found),
    /// Allocations that fit wherever any counts do, each copy of the job having its own.
    Easiest,
}

/// The sizing of each open set. `span` is the fewest chassis that the job's nodes need, if it has any.
pub fn sizings(demand: &Demand, span: Option<u64>, machine: &Machine) -> Vec<Option<Sizing>> {
    let sizing = |set: &AllocationSet| {
        let Strategy::Across {
            count: None,
            scale,
            least,
        } = set.strategy
        else {
            return None;
        };
        let lo = demand.least_count(set, machine);
        let span = span.unwrap_or(set.capacity.pieces(Bytes::TIB));
        let hi = span
            .min(set.capacity.holds(MIN_ALLOCATION))
            .min(set.most_wanted)
            .max(lo);
        Some(Sizing {
            lo,
            hi,
            wanted: (lo + ((hi - lo) * (scale - 1) * 2 + 9) / 18).max(least),
        })
    };
    demand.sets.iter().map(sizing).collect()
}

/// The count to try first for a set.
pub(super) fn aim(
    set: &AllocationSet,
    sizing: Option<Sizing>,
    counts: Counts<'_>,
    machine: &Machine,
) -> u64 {
    let Some(Sizing { wanted, .. }) = sizing else {
        return set.fixed_count().unwrap_or(0);
    };
    match counts {
        Counts::Near(_, times)
            if times > 1 && set.target != Some(Target::Mdt) && set.keys.is_empty() =>
        {
            wanted
                .saturating_mul(times)
                .min(most_useful(set, wanted, machine))
        }
        _ => wanted,
    }
}

fn most_useful(set: &AllocationSet, wanted: u64, machine: &Machine) -> u64 {
    let places = machine.labelled(&[&set.labels]).0.saturating_mul(set.stack);
    // Past the least size, more allocations help only to reach more chassis.
    match set.access {
        Access::Physical => places,
        _ => places.min(set.capacity.pieces(set.floor).max(wanted)),
    }
}

/// Every count that an open set could usefully take, nearest to `aim` first and the larger on a tie.
pub fn count_options(set: &AllocationSet, aim: u64, machine: &Machine) -> Vec<u64> {
    let least = set
        .capacity
        .pieces(machine.labelled(&[&set.labels]).1)
        .max(1);
    let counts = least..=most_useful(set, aim, machine);
    counts
        .sorted_by_key(|&count| (count.abs_diff(aim), count < aim))
        .collect()
}
