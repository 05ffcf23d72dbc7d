//! The copies of a placement that are sure to outlast a failure.

use super::copies::Copies;
use super::member::Candidate;
use super::scaling::scales;
use itertools::Itertools;
use warren_model::Cluster;
use warren_model::demand::{AllocationSet, NodeNeed, Strategy};

/// Copies that touch no lost rabbit keep running, and each allocation or node on one costs one copy at most.
///
/// The exception is the rabbit's own node, which any number of them may share. Whole nodes that
/// can be dealt out anew cost a copy only for as many as one has.
pub(super) fn survivors(cluster: &Cluster, job: &Candidate, intact: &Copies, lose: u64) -> u64 {
    let (nodes, chassis) = (&cluster.machine.nodes, cluster.machine.chassis.len());
    let (mut seats, mut allocations) = (vec![0u64; chassis], vec![0u64; chassis]);
    for holding in &intact.holdings {
        for &(chassis, count) in holding.allocations.iter().flat_map(|set| &set.counts) {
            allocations[chassis.index()] = allocations[chassis.index()].saturating_add(count);
        }
        for node in holding.nodes().map(|node| &nodes[node]) {
            let is_shared = node.is_rabbit && !holding.shared_nodes.is_empty();
            let copies = if is_shared { intact.copies } else { 1 };
            seats[node.chassis.index()] = seats[node.chassis.index()].saturating_add(copies);
        }
    }
    let form = job.form();
    let needs = job.only_form().map_or(&[][..], |form| &form.nodes);
    let is_own = |set: &&AllocationSet| set.strategy == Strategy::PerCompute;
    let own = form.sets.iter().filter(is_own).count() as u64;
    let is_plain = |need: &NodeNeed| need.exclusive && need.fills.is_none();
    let cost = |(seats, allocations): (u64, u64)| match needs {
        [need] if need.on_rabbit => seats.saturating_add(allocations),
        [need]
            if is_plain(need)
                && form.instances(need.parent) == 1
                && scales(form, &cluster.machine) =>
        {
            seats.div_ceil(need.count) + allocations.saturating_sub(seats * own)
        }
        // Each copy that has a node here has an allocation too.
        [_] if own > 0 => allocations,
        _ => seats.saturating_add(allocations),
    };
    let costs = seats.into_iter().zip(allocations).map(cost);
    costs
        .k_largest(chassis.min(lose.try_into().unwrap_or(usize::MAX)))
        .fold(intact.copies, u64::saturating_sub)
}
