//! What the machine's tallies say about a job's chassis, before any node is classified.
//!
//! A chained `across` tries thousands of shapes, and nearly all of them fail here.

use super::{Infeasible, require};
use itertools::Itertools;
use warren_model::demand::Demand;
use warren_model::machine::{ChassisId, NodeId};
use warren_model::{Bytes, Cluster};

/// Whether enough chassis have as many usable nodes as each of the job's takes of one vertex.
pub fn enough_chassis(cluster: &Cluster, demand: &Demand) -> Result<(), Infeasible> {
    let (Some(group), Some(leaf)) = (demand.groups.last(), demand.nodes.last()) else {
        return Ok(());
    };
    if demand.on.is_some()
        || leaf.floating
        || leaf.on_rabbit
        || !cluster.machine.kind(&group.kind).is_chassis
    {
        return Ok(());
    }
    let alike = || {
        demand
            .nodes
            .iter()
            .filter(|need| need.family == leaf.family)
    };
    let nodes_in = |parent| {
        alike()
            .filter(|need| need.parent == Some(parent))
            .map(|need| need.count)
            .fold(0, u64::saturating_add)
    };
    let parents = demand
        .groups
        .iter()
        .positions(|need| need.family == group.family);
    let each = parents.map(nodes_in).min().unwrap_or(0);
    let least = |kind: &str| {
        alike()
            .map(|need| need.inside.totals().get(kind).copied().unwrap_or(0))
            .min()
    };
    let (part, shares) = (
        [least("core"), least("gpu")],
        alike().any(|need| !need.exclusive),
    );
    let has_part = |&&node: &&NodeId| {
        let free = cluster.free_processors(node).map(|free| Some(free.into()));
        cluster.has_room(node) && free[0] >= part[0] && free[1] >= part[1]
    };
    // Fluxion's chunks are not the rabbit's free bytes.
    let bytes = if demand.flux.is_some() {
        Bytes::ZERO
    } else {
        demand.bytes_per_node() * each
    };
    let serves = |&chassis: &ChassisId| {
        let (state, nodes) = (
            cluster.state(chassis),
            &cluster.machine.chassis[chassis].nodes,
        );
        let may_share = shares && u64::from(state.idle + state.irregular) >= each;
        state.free() >= bytes
            && (u64::from(state.idle) >= each
                || (may_share && nodes.iter().filter(has_part).count() as u64 >= each))
    };
    let needed = demand.family_size(group.family);
    let serving = cluster
        .states()
        .indices()
        .filter(serves)
        .take(needed.try_into().unwrap_or(usize::MAX));
    require(each == 0 || serving.count() as u64 == needed)
}
