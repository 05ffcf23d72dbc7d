//! How many Lustre targets of one kind a job may put on one rabbit.
//!
//! The limits come from the request's counts and the machine as built, never from the plan's `sizing`.

use super::servers::Match;
use super::storage::title;
use super::written::Written;
use super::{Case, Rule, Verdict};
use crate::demand::{AllocationSet, Strategy, Target};
use crate::machine::{Allocation, ChassisId, Machine};
use crate::syntax::{Bytes, hostlist};
use itertools::Itertools;

/// The plan's allocations of one set, and the request's set if that is known.
#[derive(Clone, Copy)]
struct Targets<'a> {
    allocation: &'a Allocation,
    set: Option<&'a AllocationSet>,
}

impl<'a> Targets<'a> {
    fn labels(self) -> &'a [String] {
        self.set.map_or(&[], |set| &set.labels)
    }

    /// Only a fixed count may stack, and no deeper than its rabbits force it to.
    fn most_on_a_rabbit(self, machine: &Machine) -> u64 {
        let (rabbits, _) = machine.labelled(&[self.labels()]);
        let fixed = self.set.and_then(AllocationSet::fixed_count);
        fixed.map_or(1, |count| count.div_ceil(rabbits.max(1)))
    }

    fn least_count(self, written: Option<&Written<'_>>, machine: &Machine) -> u64 {
        let Some((set, written)) = self.set.zip(written) else {
            return self.allocation.counts.len() as u64;
        };
        match set.strategy {
            Strategy::Across {
                count: Some(count), ..
            } => count,
            Strategy::Across { count: None, .. } => match machine.labelled(&[&set.labels]) {
                (_, Bytes::ZERO) => 1,
                (_, largest) => set.capacity.pieces(largest).max(1),
            },
            Strategy::PerChassis { family } => written.total_of(family),
            Strategy::Single | Strategy::PerServer | Strategy::PerCompute => 1,
        }
    }
}

pub(super) fn check(
    case: &Case<'_>,
    target: Target,
    written: Option<&Written<'_>>,
    matches: &[Match<'_>],
    verdict: &mut Verdict,
) {
    let machine = &case.cluster.machine;
    let with_set = |(index, allocation)| Targets {
        allocation,
        set: matches
            .iter()
            .find(|found| found.allocation == index)
            .map(|found| found.set),
    };
    let sets = case
        .holding
        .allocations
        .iter()
        .enumerate()
        .filter(|(_, allocation)| Target::of(&allocation.label) == Some(target))
        .map(with_set)
        .filter(|targets| {
            targets
                .set
                .is_none_or(|set| set.strategy != Strategy::PerCompute)
        })
        .collect_vec();
    for targets in &sets {
        let (counts, most) = (
            &targets.allocation.counts,
            targets.most_on_a_rabbit(machine),
        );
        if let Some(fault) = stacked(machine, target, counts, most) {
            verdict.warn(
                Rule::Stacking,
                format!("{}: {fault}", title(targets.allocation)),
            );
        }
    }
    if sets.len() > 1 {
        check_apart(machine, target, written, &sets, verdict);
    }
}

/// The sets share no rabbit if their least counts allow it.
fn check_apart(
    machine: &Machine,
    target: Target,
    written: Option<&Written<'_>>,
    sets: &[Targets<'_>],
    verdict: &mut Verdict,
) {
    let least = sets
        .iter()
        .map(|targets| targets.least_count(written, machine));
    let labels = sets.iter().map(|targets| targets.labels()).collect_vec();
    if least.fold(0, u64::saturating_add) > machine.labelled(&labels).0 {
        return;
    }
    let rabbits = sets
        .iter()
        .flat_map(|targets| &targets.allocation.counts)
        .map(|(chassis, _)| *chassis);
    let together = rabbits
        .sorted()
        .dedup_with_count()
        .map(|(sets, chassis)| (chassis, sets as u64));
    if let Some(fault) = stacked(machine, target, &together.collect_vec(), 1) {
        verdict.warn(Rule::Stacking, format!("the job's file systems: {fault}"));
    }
}

/// Words for the rabbits that hold more than `most`, if any do.
fn stacked(
    machine: &Machine,
    target: Target,
    counts: &[(ChassisId, u64)],
    most: u64,
) -> Option<String> {
    let over = counts.iter().filter(|(_, count)| *count > most);
    let deepest = over.clone().map(|(_, count)| count).max()?;
    let names = over
        .map(|&(chassis, _)| machine.chassis_name(chassis))
        .collect_vec();
    let hosts = hostlist::compress(names.iter().map(|name| &**name));
    let up_to = if names.len() > 1 { "up to " } else { "" };
    let noun = if target == Target::Ost { "OST" } else { "MDT" };
    Some(format!(
        "{up_to}{deepest} {noun}s are stacked on {hosts}, where they share one rabbit's bandwidth"
    ))
}
