//! Whether the machine has, and has free, what a plan takes.

use super::{Case, Rule, Verdict};
use crate::demand::{Demand, MIN_ALLOCATION};
use crate::machine::{ChassisId, Cluster, Share};
use crate::syntax::{Bytes, counted, summed};
use itertools::Itertools;
use std::collections::BTreeMap;

pub(super) fn check_nodes(case: &Case<'_>, verdict: &mut Verdict) {
    check_hardware(case, verdict);
    check_free(case, verdict);
    check_groups(case, verdict);
}

fn check_hardware(case: &Case<'_>, verdict: &mut Verdict) {
    let (machine, entries) = (&case.cluster.machine, case.entries());
    let builds = case
        .members
        .iter()
        .map(|member| (member.entry, case.like(member).hardware))
        .dedup()
        .unique();
    let wrong: Vec<_> = builds
        .filter(|&(entry, build)| {
            !machine.hardware[build]
                .all_of(0)
                .covers(&Share::from(&entries[entry].children))
        })
        .collect();
    let lacking = case
        .members
        .iter()
        .filter(|member| wrong.contains(&(member.entry, case.like(member).hardware)));
    verdict.violate_on(
        Rule::Resources,
        lacking.flat_map(|member| case.names(member)),
        "R gives it cores or GPUs that it does not have",
    );
}

fn check_free(case: &Case<'_>, verdict: &mut Verdict) {
    let (cluster, holding) = (case.cluster, case.holding);
    let name = |node| case.name(node);
    if !case
        .members
        .is_sorted_by(|a, b| a.nodes.ids().end <= b.nodes.first())
    {
        verdict.violate_on(
            Rule::Nodes,
            holding.nodes().duplicates().map(name),
            "R lists it twice",
        );
    }
    verdict.violate_on(
        Rule::Health,
        case.touched()
            .filter(|&node| cluster.is_down(node))
            .map(name),
        "the node is down",
    );
    let whole = holding
        .whole_nodes
        .iter()
        .filter(|&&nodes| !cluster.are_untouched(nodes))
        .flat_map(|nodes| nodes.nodes())
        .filter(|&node| cluster.is_held(node));
    verdict.violate_on(
        Rule::Busy,
        whole.map(name),
        "the plan takes it whole, but another job holds some of it",
    );
    let shared = holding.shared_nodes.iter().filter(|(node, share)| {
        cluster.is_wholly_held(*node) || !cluster.free_share(*node).covers(share)
    });
    verdict.violate_on(
        Rule::Busy,
        shared.map(|(node, _)| name(*node)),
        "what the plan takes of it is not all free",
    );
}

fn check_groups(case: &Case<'_>, verdict: &mut Verdict) {
    let (cluster, holding) = (case.cluster, case.holding);
    let machine = &cluster.machine;
    if !holding.groups.is_empty() {
        let barred = cluster.barred_groups(true);
        let used = holding
            .groups
            .iter()
            .filter(|&&group| barred[group])
            .map(|&group| &*machine.groups[group].name);
        verdict.violate_on(
            Rule::Exclusive,
            used,
            "the plan takes the group whole, but something in it is held",
        );
    }
    for ((group, pool), amounts) in holding
        .pools
        .iter()
        .map(|&(group, pool, amount)| ((group, pool), amount))
        .into_group_map()
        .into_iter()
        .sorted()
    {
        if amounts.into_iter().fold(0, u64::saturating_add) > cluster.free_pool(group, pool)
            || cluster.barred_groups(false)[group]
        {
            let group = &machine.groups[group];
            verdict.violate(
                Rule::Busy,
                format!(
                    "{}: the plan takes more {} than is free",
                    group.name, group.pools[pool].kind
                ),
            );
        }
    }
}

pub(super) fn check_rabbits(case: &Case<'_>, verdict: &mut Verdict) {
    let (cluster, sets) = (case.cluster, &case.holding.allocations);
    let (mut bytes, mut allocations) = (Vec::new(), Vec::new());
    let mut keys: BTreeMap<(ChassisId, &str), u64> = BTreeMap::new();
    for set in sets {
        if set.size < MIN_ALLOCATION {
            verdict.violate(
                Rule::Size,
                format!(
                    "{} {}: allocations of {} are below the least of {MIN_ALLOCATION}",
                    set.owner, set.label, set.size
                ),
            );
        }
        for &(chassis, count) in &set.counts {
            bytes.push((chassis, (set.size * count).0));
            allocations.push((chassis, count));
            set.keys
                .iter()
                .for_each(|key| *keys.entry((chassis, key)).or_default() += count);
        }
    }
    for ((chassis, bytes), (_, allocations)) in summed(bytes).into_iter().zip(summed(allocations)) {
        check_load(cluster, chassis, Bytes(bytes), allocations, verdict);
    }
    for ((chassis, key), count) in keys {
        let holders = count
            + cluster
                .state(chassis)
                .keys
                .iter()
                .filter(|held| ***held == *key)
                .count() as u64;
        if holders > 1 {
            verdict.violate(
                Rule::Colocation,
                format!(
                    "{}: {holders} allocations would hold the exclusive key {key:?}",
                    cluster.machine.chassis_name(chassis)
                ),
            );
        }
    }
}

fn check_load(
    cluster: &Cluster,
    chassis: ChassisId,
    bytes: Bytes,
    allocations: u64,
    verdict: &mut Verdict,
) {
    let (state, free) = (cluster.state(chassis), cluster.free_bytes(chassis));
    let mut violate = |rule, fault: String| {
        verdict.violate(
            rule,
            format!("{}: {fault}", cluster.machine.chassis_name(chassis)),
        )
    };
    if state.rabbit_down {
        violate(Rule::Health, "the rabbit is down or disabled".into());
    }
    if state.fenced {
        violate(
            Rule::Exclusive,
            "another job holds its whole chassis".into(),
        );
    }
    if bytes > free {
        violate(
            Rule::Capacity,
            format!(
                "the plan takes {} bytes ({bytes}), but {} ({free}) are free",
                bytes.0, free.0
            ),
        );
    }
    if allocations > cluster.allocations_left(chassis) {
        violate(
            Rule::Policy,
            format!(
                "the plan adds {}, but the site's cap leaves {}",
                counted(allocations, "allocation"),
                cluster.allocations_left(chassis)
            ),
        );
    }
}

/// A prediction must charge each rabbit enough chunks, and no more than it has.
pub(super) fn check_chunks(case: &Case<'_>, demand: &Demand, verdict: &mut Verdict) {
    let Some(chunking) = demand.charge() else {
        return;
    };
    let machine = &case.cluster.machine;
    let free = case.cluster.free_chunks(chunking.chunks);
    let charged: BTreeMap<_, _> = case.holding.chunks.iter().copied().collect();
    for &(chassis, nodes) in case.hosts {
        let ((chunk, left), taken) = (free[chassis], charged.get(&chassis).copied().unwrap_or(0));
        if taken > left
            || chunk * taken < demand.bytes_per_node() * nodes
            || (nodes > 0 && !case.cluster.rabbit_serves(chassis))
        {
            let fault = format!(
                "{taken} chunks of {chunk} are charged for {}, and {left} are free",
                counted(nodes, "node")
            );
            verdict.violate(
                Rule::Capacity,
                format!("{}: {fault}", machine.chassis_name(chassis)),
            );
        }
    }
}
