//! Whether Servers meet the storage rules.

use super::{Case, Rule, Verdict};
use crate::demand::{Access, AllocationSet, Demand, Strategy, Target};
use crate::machine::{Allocation, ChassisId, Holding};
use crate::plan::Plan;
use crate::syntax::{counted, hostlist};
use itertools::Itertools;
use std::collections::BTreeMap;

/// A set of the request and the allocation of the plan that answers it.
pub(super) struct Match<'a> {
    set: &'a AllocationSet,
    allocation: usize,
}

/// Pairs the request's sets with the plan's, and gives the plan's the keys that the request states.
pub(super) fn match_sets<'a>(
    demand: &'a Demand,
    plan: &Plan,
    holding: &mut Holding,
    verdict: &mut Verdict,
) -> Vec<Match<'a>> {
    let starts: Vec<usize> = plan
        .servers
        .iter()
        .scan(0, |start, servers| {
            Some(std::mem::replace(
                start,
                *start + servers.spec.allocation_sets.len(),
            ))
        })
        .collect();
    let mut unused: Vec<usize> = (0..plan.servers.len()).collect();
    let mut matches = Vec::new();
    for system in &demand.file_systems {
        let named = |name: &str| {
            unused
                .iter()
                .position(|&index| *plan.servers[index].metadata.name == *name)
        };
        let is_unclaimed = |&index: &usize| {
            demand
                .file_systems
                .iter()
                .all(|other| other.name != plan.servers[index].metadata.name)
        };
        let Some(index) = named(&system.name)
            .or_else(|| unused.iter().position(is_unclaimed))
            .map(|at| unused.remove(at))
        else {
            verdict.violate(
                Rule::Count,
                format!("there is no Servers for {}", system.title()),
            );
            continue;
        };
        let (name, written) = (
            &plan.servers[index].metadata.name,
            &plan.servers[index].spec.allocation_sets,
        );
        let (asked, found) = (
            system.sets.iter().map(|set| &set.label),
            written.iter().map(|set| &set.label),
        );
        if !asked.clone().sorted().eq(found.clone().sorted()) {
            verdict.violate(
                Rule::Count,
                format!(
                    "{} needs the sets {}, but its Servers has {}",
                    system.title(),
                    asked.format(", "),
                    found.format(", ")
                ),
            );
            continue;
        }
        if !plan.is_bare() && plan.holds.lifetimes.get(name) != Some(&system.lifetime) {
            verdict.violate(
                Rule::Holds,
                format!("`holds` does not have the lifetime of {name}"),
            );
        }
        let mut positions: Vec<usize> = (0..written.len()).collect();
        for set in &system.sets {
            let position = positions.remove(
                positions
                    .iter()
                    .position(|&at| written[at].label == set.label)
                    .unwrap_or(0),
            );
            let allocation = starts[index] + position;
            if std::mem::replace(&mut holding.allocations[allocation].keys, set.keys.clone())
                != set.keys
                && !plan.is_bare()
            {
                verdict.violate(
                    Rule::Holds,
                    format!(
                        "`holds` does not have the colocation keys of {name} {}",
                        set.label
                    ),
                );
            }
            matches.push(Match { set, allocation });
        }
    }
    let any_will_do = plan.is_bare() && demand.file_systems.is_empty();
    if !unused.is_empty() && !any_will_do {
        verdict.violate(
            Rule::Count,
            format!(
                "the request has no storage for {}",
                counted(unused.len() as u64, "Servers object")
            ),
        );
    }
    matches
}

pub(super) fn check(
    case: &Case<'_>,
    demand: Option<&Demand>,
    matches: &[Match<'_>],
    verdict: &mut Verdict,
) {
    let mounts = demand.map_or(&[][..], |demand| &demand.mounts);
    if case.holding.allocations.is_empty() && mounts.is_empty() {
        return;
    }
    let machine = &case.cluster.machine;
    let hosts = case.nodes_by_chassis();
    for Match {
        set, allocation, ..
    } in matches
    {
        let allocation = &case.holding.allocations[*allocation];
        check_amounts(case, set, allocation, &hosts, verdict);
        check_location(case, set, allocation, &hosts, verdict);
        if let (Strategy::PerChassis { family }, Some(demand), false) =
            (set.strategy, demand, case.plan.is_bare())
        {
            let named = demand
                .groups
                .iter()
                .zip(&case.plan.placement.groups)
                .filter(|(need, _)| need.family == family)
                .flat_map(|(_, names)| names);
            let holding = allocation
                .counts
                .iter()
                .map(|&(chassis, count)| (machine.chassis_name(chassis), count));
            if !named
                .map(|name| (name.clone(), 1))
                .sorted()
                .eq(holding.sorted())
            {
                verdict.violate(
                    Rule::Count,
                    format!(
                        "{}: it needs one allocation in each chassis of its vertex",
                        title(allocation)
                    ),
                );
            }
        }
    }
    for mount in mounts {
        let over = hosts.iter().filter(|&(chassis, &nodes)| {
            nodes > mount.counts.get(chassis).copied().unwrap_or(0)
                || !case.cluster.rabbit_serves(*chassis)
        });
        let names: Vec<_> = over
            .map(|(&chassis, _)| machine.chassis_name(chassis))
            .collect();
        verdict.violate_on(
            Rule::Location,
            names.iter().map(|name| &**name),
            &format!(
                "it serves {} to fewer nodes than the job has on it",
                mount.name
            ),
        );
    }
    if !mounts.is_empty() || matches.iter().any(|found| found.set.is_local()) {
        let unlinked = case
            .members
            .iter()
            .filter(|member| case.cluster.link_is_dead(member.node));
        verdict.violate_on(
            Rule::Health,
            unlinked.map(|member| case.name(member)),
            "the job needs its link to its rabbit, which is dead",
        );
    }
    for target in [Target::Ost, Target::Mdt] {
        check_stacking(case, target, matches, verdict);
    }
}

fn title(allocation: &Allocation) -> String {
    format!("{} {}", allocation.owner, allocation.label)
        .trim_start()
        .into()
}

fn check_amounts(
    case: &Case<'_>,
    set: &AllocationSet,
    allocation: &Allocation,
    hosts: &BTreeMap<ChassisId, u64>,
    verdict: &mut Verdict,
) {
    let count: u64 = allocation.counts.iter().map(|(_, count)| count).sum();
    let mut violate =
        |rule, fault: String| verdict.violate(rule, format!("{}: {fault}", title(allocation)));
    let given = if matches!(set.strategy, Strategy::Across { .. }) {
        allocation.size * count
    } else {
        allocation.size
    };
    if given < set.capacity {
        violate(
            Rule::Size,
            format!(
                "it has {} bytes ({given}), but needs {} ({})",
                given.0, set.capacity.0, set.capacity
            ),
        );
    }
    if let Some(fixed) = set.fixed_count().filter(|&fixed| fixed != count) {
        violate(
            Rule::Count,
            format!("it has {}, but needs {fixed}", counted(count, "allocation")),
        );
    }
    let follows = |each: fn(u64) -> u64| {
        case.plan.r.is_none()
            || hosts
                .iter()
                .map(|(&chassis, &nodes)| (chassis, each(nodes)))
                .filter(|(_, count)| *count > 0)
                .eq(allocation.counts.iter().copied())
    };
    match set.strategy {
        Strategy::PerCompute if !follows(|nodes| nodes) => violate(
            Rule::Count,
            "each rabbit needs as many allocations as the job has nodes on it".into(),
        ),
        Strategy::PerServer if !follows(|_| 1) => violate(
            Rule::Count,
            "each of the job's rabbits needs one allocation, and no other rabbit any".into(),
        ),
        _ => {}
    }
    let rabbits = allocation
        .counts
        .iter()
        .filter_map(|&(chassis, _)| case.cluster.machine.chassis[chassis].rabbit.as_ref());
    let unlabelled = hostlist::compress(
        rabbits
            .filter(|rabbit| !rabbit.has_labels(&set.labels))
            .map(|rabbit| &*rabbit.name),
    );
    if !unlabelled.is_empty() {
        violate(
            Rule::Labels,
            format!(
                "{unlabelled} lacks some of the labels {}",
                set.labels.join(", ")
            ),
        );
    }
}

fn check_location(
    case: &Case<'_>,
    set: &AllocationSet,
    allocation: &Allocation,
    hosts: &BTreeMap<ChassisId, u64>,
    verdict: &mut Verdict,
) {
    let holds = |chassis: ChassisId| {
        allocation
            .counts
            .binary_search_by_key(&chassis, |(on, _)| *on)
            .is_ok()
    };
    if set.access == Access::Physical && set.strategy != Strategy::PerCompute {
        let cut_off = case
            .members
            .iter()
            .filter(|member| !holds(case.cluster.machine.nodes[member.node].chassis));
        verdict.violate_on(
            Rule::Location,
            cut_off.map(|member| case.name(member)),
            &format!("its rabbit does not hold {}", title(allocation)),
        );
    }
    let remote: u64 = allocation
        .counts
        .iter()
        .filter(|(chassis, _)| !hosts.contains_key(chassis))
        .map(|(_, count)| count)
        .sum();
    if set.access == Access::PreferLocal
        && remote > 0
        && hosts.keys().any(|&chassis| !holds(chassis))
    {
        let fault = format!(
            "{} off the job's rabbits, while some of those hold none",
            counted(remote, "allocation")
        );
        verdict.warn(Rule::Location, format!("{}: {fault}", title(allocation)));
    }
}

/// One OST and one MDT to a rabbit, unless the job wants more than there are rabbits.
fn check_stacking(case: &Case<'_>, target: Target, matches: &[Match<'_>], verdict: &mut Verdict) {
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
