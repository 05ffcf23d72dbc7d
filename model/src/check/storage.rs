//! Whether Servers meet the storage rules.

use super::claim::Claim;
use super::servers::Match;
use super::{Case, Rule, Verdict, stacking};
use crate::demand::{Access, AllocationSet, Budget, Demand, Mount, Strategy, Target};
use crate::machine::{Allocation, ChassisId, Rabbit};
use crate::syntax::{counted, hostlist};
use itertools::Itertools;

pub(super) fn check(
    case: &Case<'_>,
    claim: Option<&Claim<'_>>,
    matches: &[Match<'_>],
    verdict: &mut Verdict,
) {
    let demand = claim.map(|claim| &claim.demand);
    let mounts = demand.map_or(&[][..], |demand| &demand.mounts);
    if case.holding.allocations.is_empty() && mounts.is_empty() {
        return;
    }

    for Match { set, allocation } in matches {
        let allocation = &case.holding.allocations[*allocation];
        check_amounts(case, set, allocation, verdict);
        check_labels(case, set, allocation, verdict);
        check_location(case, demand, set, allocation, verdict);
        if let (Strategy::PerChassis { family }, Some(demand), false) =
            (set.strategy, demand, case.plan.is_bare())
        {
            check_per_chassis(case, demand, family, allocation, verdict);
        }
    }
    if let Some(budget) = demand.and_then(|demand| demand.budget.as_deref()) {
        check_budget(case, budget, verdict);
    }
    for mount in mounts {
        check_mount(case, mount, verdict);
    }
    if !mounts.is_empty() || matches.iter().any(|found| found.set.is_local()) {
        let unlinked = case
            .touched()
            .filter(|&node| case.cluster.link_is_dead(node));
        verdict.violate_on(
            Rule::Health,
            unlinked.map(|node| case.name(node)),
            "the job needs its link to its rabbit, which is dead",
        );
    }
    for target in Target::ALL {
        stacking::check(
            case,
            target,
            claim.map(|claim| &claim.written),
            matches,
            verdict,
        );
    }
}

fn check_budget(case: &Case<'_>, budget: &Budget, verdict: &mut Verdict) {
    let mut taken = Budget::new();
    for set in &case.holding.allocations {
        for &(chassis, count) in &set.counts {
            *taken.entry(chassis).or_default() += set.size * count;
        }
    }
    for (chassis, bytes) in taken {
        let charged = budget.get(&chassis).copied().unwrap_or_default();
        if bytes > charged {
            let rabbit = case.cluster.machine.chassis_name(chassis);
            verdict.violate(
                Rule::Charge,
                format!("{rabbit}: the job takes {bytes}, but Fluxion charged it {charged} there"),
            );
        }
    }
}

pub(super) fn title(allocation: &Allocation) -> String {
    format!("{} {}", allocation.owner, allocation.label)
        .trim_start()
        .into()
}

fn check_amounts(
    case: &Case<'_>,
    set: &AllocationSet,
    allocation: &Allocation,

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
            || case
                .hosts
                .iter()
                .map(|&(chassis, nodes)| (chassis, each(nodes)))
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
}

fn check_labels(
    case: &Case<'_>,
    set: &AllocationSet,
    allocation: &Allocation,
    verdict: &mut Verdict,
) {
    let machine = &case.cluster.machine;
    let used = allocation
        .counts
        .iter()
        .map(|&(chassis, _)| &machine.chassis[chassis]);
    let mut unlike = used.clone().dedup_by(|a, b| a.labelling == b.labelling);
    let lacks = |rabbit: &&Rabbit| !rabbit.has_labels(&set.labels);
    if !unlike.any(|chassis| chassis.rabbit.iter().any(|rabbit| lacks(&rabbit))) {
        return;
    }
    let unlabelled = used.flat_map(|chassis| &chassis.rabbit).filter(lacks);
    let names = hostlist::compress(unlabelled.map(|rabbit| &*rabbit.name));
    let (title, labels) = (title(allocation), set.labels.join(", "));
    verdict.violate(
        Rule::Labels,
        format!("{title}: {names} lacks some of the labels {labels}"),
    );
}

fn check_location(
    case: &Case<'_>,
    demand: Option<&Demand>,
    set: &AllocationSet,
    allocation: &Allocation,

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
            .filter(|member| !holds(case.like(member).chassis));
        verdict.violate_on(
            Rule::Location,
            cut_off.flat_map(|member| case.names(member)),
            &format!("its rabbit does not hold {}", title(allocation)),
        );
    }
    let remote: u64 = allocation
        .counts
        .iter()
        .filter(|(chassis, _)| !case.has_nodes_in(*chassis))
        .map(|(_, count)| count)
        .sum();
    let is_passed_over = |&(chassis, _): &(ChassisId, u64)| {
        !holds(chassis) && has_room(case, demand, set, allocation, chassis)
    };
    if set.access == Access::PreferLocal && remote > 0 && case.hosts.iter().any(is_passed_over) {
        let fault = format!(
            "{} off the job's rabbits, while some of those have room and hold none",
            counted(remote, "allocation")
        );
        verdict.warn(Rule::Location, format!("{}: {fault}", title(allocation)));
    }
}

/// Whether a rabbit could take one of a set's allocations beside all that the plan puts on it.
fn has_room(
    case: &Case<'_>,
    demand: Option<&Demand>,
    set: &AllocationSet,
    allocation: &Allocation,
    chassis: ChassisId,
) -> bool {
    let cluster = case.cluster;
    let (mut bytes, mut allocations) = (allocation.size, 1);
    let mut keys = cluster.state(chassis).keys.iter().collect_vec();
    for other in &case.holding.allocations {
        let Some(&(_, count)) = other.counts.iter().find(|(on, _)| *on == chassis) else {
            continue;
        };
        // It would be stacked on another of the job's targets.
        if set.target.is_some() && Target::of(&other.label) == set.target {
            return false;
        }
        (bytes, allocations) = (bytes + other.size * count, allocations + count);
        keys.extend(&other.keys);
    }
    let rabbit = cluster.machine.chassis[chassis].rabbit.as_ref();
    let free = cluster.free_bytes(chassis);
    cluster.rabbit_serves(chassis)
        && rabbit.is_some_and(|rabbit| rabbit.has_labels(&set.labels))
        && bytes <= demand.map_or(free, |demand| demand.within_budget(chassis, free))
        && allocations <= cluster.allocations_left(chassis)
        && !set.keys.iter().any(|key| keys.contains(&key))
}

fn check_per_chassis(
    case: &Case<'_>,
    demand: &Demand,
    family: usize,
    allocation: &Allocation,
    verdict: &mut Verdict,
) {
    let machine = &case.cluster.machine;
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

fn check_mount(case: &Case<'_>, mount: &Mount, verdict: &mut Verdict) {
    let machine = &case.cluster.machine;
    let over = case.hosts.iter().filter(|&&(chassis, nodes)| {
        nodes > mount.counts.get(&chassis).copied().unwrap_or(0)
            || !case.cluster.rabbit_serves(chassis)
    });
    let names: Vec<_> = over
        .map(|&(chassis, _)| machine.chassis_name(chassis))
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
