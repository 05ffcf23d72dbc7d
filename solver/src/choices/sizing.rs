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
    let has_nodes = span.is_some();
    let shares_span = |set: &AllocationSet| {
        has_nodes
            && set.is_open()
            && set.access == Access::PreferLocal
            && set.target == Some(Target::Ost)
    };
    let sharing = demand.sets.iter().filter(|set| shares_span(set));
    let shared: u128 = sharing.map(|set| u128::from(set.capacity.0)).sum();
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
        let mut span = span.unwrap_or(set.capacity.pieces(Bytes::TIB));
        if shares_span(set) {
            span = (u128::from(span) * u128::from(set.capacity.0) / shared.max(1)) as u64;
        }
        // NNF's default scale is 5, which should put one on each of the job's rabbits.
        let steps = if set.access == Access::PreferLocal {
            4
        } else {
            9
        };
        let hi = span
            .min(set.capacity.holds(MIN_ALLOCATION))
            .min(set.most_wanted)
            .max(lo);
        Some(Sizing {
            lo,
            hi,
            wanted: (lo + ((hi - lo) * (scale - 1).min(steps) * 2 + steps) / (2 * steps))
                .max(least),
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
