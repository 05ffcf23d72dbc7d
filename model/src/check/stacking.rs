//! How many Lustre targets of one kind a job may put on one rabbit.

use super::servers::Match;
use super::storage::title;
use super::{Case, Rule, Verdict};
use crate::demand::{Strategy, Target};
use crate::machine::ChassisId;
use crate::syntax::hostlist;
use itertools::Itertools;
use std::collections::BTreeMap;

/// One OST and one MDT to a rabbit, unless the job wants more than there are rabbits.
pub(super) fn check(case: &Case<'_>, target: Target, matches: &[Match<'_>], verdict: &mut Verdict) {
    let machine = &case.cluster.machine;
    let of_target = case
        .holding
        .allocations
        .iter()
        .enumerate()
        .filter(|(_, allocation)| Target::of(&allocation.label) == Some(target));
    let sets: Vec<_> = of_target
        .map(|(index, allocation)| {
            (
                allocation,
                matches.iter().find(|found| found.allocation == index),
            )
        })
        .collect();
    let sets: Vec<_> = sets
        .into_iter()
        .filter(|(_, found)| found.is_none_or(|found| found.set.target.is_some()))
        .collect();
    let labels = |found: Option<&Match<'_>>| {
        found.map_or(Default::default(), |found| found.set.labels.clone())
    };
    let noun = if target == Target::Ost { "OST" } else { "MDT" };
    let mut warn = |what: String, counts: &mut dyn Iterator<Item = (ChassisId, u64)>, most: u64| {
        let stacked: Vec<_> = counts.filter(|&(_, count)| count > most).collect();
        if let Some(deepest) = stacked.iter().map(|(_, count)| count).max() {
            let names: Vec<_> = stacked
                .iter()
                .map(|&(chassis, _)| machine.chassis_name(chassis))
                .collect();
            let (hosts, up_to) = (
                hostlist::compress(names.iter().map(|name| &**name)),
                if names.len() > 1 { "up to " } else { "" },
            );
            verdict.warn(Rule::Stacking, format!("{what}: {up_to}{deepest} {noun}s are stacked on {hosts}, where they share one rabbit's bandwidth"));
        }
    };
    let mut together: BTreeMap<ChassisId, u64> = BTreeMap::new();
    let mut wanted = 0;
    for &(allocation, found) in &sets {
        let fixed = found.and_then(|found| found.set.fixed_count());
        warn(
            title(allocation),
            &mut allocation.counts.iter().copied(),
            fixed.map_or(1, |count| {
                count.div_ceil(machine.labelled(&[&labels(found)]).0.max(1))
            }),
        );
        wanted += match found.map(|found| found.set) {
            Some(set) if set.is_open() => set
                .capacity
                .pieces(machine.labelled(&[&set.labels]).1)
                .max(1),
            Some(set) if set.strategy == Strategy::PerServer => 1,
            _ => fixed.unwrap_or(allocation.counts.len() as u64),
        };
        allocation
            .counts
            .iter()
            .filter(|_| sets.len() > 1)
            .for_each(|&(chassis, _)| *together.entry(chassis).or_default() += 1);
    }
    let all_labels: Vec<_> = sets.iter().map(|&(_, found)| labels(found)).collect();
    if sets.len() > 1
        && wanted
            <= machine
                .labelled(&all_labels.iter().map(|labels| &**labels).collect_vec())
                .0
    {
        warn(
            "the job's file systems".into(),
            &mut together.into_iter(),
            1,
        );
    }
}
