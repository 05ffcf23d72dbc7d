//! The copies of a placement that are sure to outlast a failure.

use super::copies::Copies;
use super::member::Candidate;
use super::scaling::scales;
use itertools::Itertools;
use warren_model::Cluster;
use warren_model::demand::Strategy;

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
    let redealt = job
        .only_form()
        .filter(|form| scales(form))
        .and_then(|form| {
            let own = form
                .sets
                .iter()
                .filter(|set| set.strategy == Strategy::PerCompute);
            match &form.nodes[..] {
                [need]
                    if need.exclusive
                        && !need.on_rabbit
                        && need.fills.is_none()
                        && form
                            .groups
                            .iter()
                            .all(|group| group.count == 1 && !group.exclusive) =>
                {
                    Some((need.count, own.count() as u64))
                }
                _ => None,
            }
        });
    let cost = |(seats, allocations): (u64, u64)| match redealt {
        Some((nodes, own)) => seats.div_ceil(nodes) + allocations.saturating_sub(seats * own),
        None => seats.saturating_add(allocations),
    };
    let costs = seats.into_iter().zip(allocations).map(cost);
    costs
        .k_largest(chassis.min(lose.try_into().unwrap_or(usize::MAX)))
        .fold(intact.copies, u64::saturating_sub)
}
