//! Which demands can be placed many at a time, as one job.

use warren_model::Bytes;
use warren_model::demand::{AllocationSet, Demand, GroupNeed, NodeNeed, Strategy};
use warren_model::machine::Machine;

/// Whether any placement of n times a demand, as one job, can be dealt out to n copies.
///
/// Dealing nodes and allocations round the copies in turn keeps each copy's apart. That fails
/// where a copy's parts are tied to each other's places.
pub(super) fn scales(demand: &Demand, machine: &Machine) -> bool {
    let floats_freely =
        |need: &NodeNeed| need.floating && demand.sets.iter().all(|set| !set.is_local());
    let compute = match (&demand.groups[..], &demand.nodes[..]) {
        ([], needs) if needs.iter().all(|need| need.exclusive) => true,
        (_, [need]) if need.exclusive => true,
        // A group that stands for few copies may still put many instances on one node.
        (groups, [need]) => {
            let stay_apart = !need.floating && (groups.is_empty() || need.count == 1);
            is_flat(demand, need) && (stay_apart || floats_freely(need))
        }
        _ => false,
    };
    // Other groups may nest, and copies could not each have a whole one then.
    let may_be_whole = |group: &GroupNeed| {
        machine.kind(&group.kind).is_chassis && !demand.sets.iter().any(AllocationSet::is_counted)
    };
    compute
        && demand
            .groups
            .iter()
            .all(|group| !group.exclusive || may_be_whole(group))
        && rest_scales(demand)
}

/// Whether any n copies of a demand within nested groups also fit as one job, though not the reverse.
pub(super) fn is_bounded_as_one(demand: &Demand) -> bool {
    demand.groups.len() > 1
        && demand.groups.iter().all(|group| !group.exclusive)
        && matches!(&demand.nodes[..], [need] if need.exclusive && need.parent.is_some())
        && demand
            .sets
            .iter()
            .all(|set| set.strategy == Strategy::PerCompute)
        && is_untied(demand)
}

/// Whether a demand is of slots that may all lie in one node. Copies that do can be placed as one job.
pub(super) fn is_of_slots(demand: &Demand) -> bool {
    let mut needs = demand.nodes.iter();
    needs.all(|need| need.floating && !need.on_rabbit)
        && !demand.nodes.is_empty()
        && demand.per_node.is_empty()
        && demand.groups.iter().all(|group| !group.exclusive)
        && rest_scales(demand)
}

/// Whether a demand would scale, but that copies which share a node each pay for its storage.
pub(super) fn pays_for_shared_nodes(demand: &Demand) -> bool {
    matches!(&demand.nodes[..], [need] if is_flat(demand, need))
        && demand.bytes_per_node() > Bytes::ZERO
        && is_of_slots(demand)
}

fn is_flat(demand: &Demand, need: &NodeNeed) -> bool {
    need.inside.domains.is_empty() && demand.per_node.is_empty()
}

fn rest_scales(demand: &Demand) -> bool {
    let deals_out = |set: &AllocationSet| {
        set.strategy == Strategy::PerCompute || (set.is_counted() && !set.is_local())
    };
    let groups = match &demand.groups[..] {
        [] => true,
        [_] => demand.nodes.iter().all(|need| need.parent.is_some()),
        _ => false,
    };
    groups && demand.sets.iter().all(deals_out) && is_untied(demand)
}

fn is_untied(demand: &Demand) -> bool {
    demand.charge().is_none_or(|charge| charge.per_node)
        && demand.pools.is_empty()
        && demand.mounts.is_empty()
        && demand.on.is_none()
}
