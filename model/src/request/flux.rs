//! What flux-coral2 0.36 makes of a request: its charge per node and its limits.

use super::Vertex;
use crate::demand::{AllocationSet, Chunking, Demand, MIN_ALLOCATION, Strategy};
use crate::demand::{Cause, Requirement};

use crate::syntax::{Bytes, grouped};
use itertools::Itertools;

/// The whole GiB that Flux counts for a set, with `chassis` the job's number of chassis.
fn gib(set: &AllocationSet, demand: &Demand) -> u64 {
    let copies = match set.strategy {
        Strategy::PerChassis { family } => demand.family_size(family),
        _ => 1,
    };
    (set.capacity * copies)
        .max(MIN_ALLOCATION)
        .pieces(Bytes::GIB)
}

/// Applies `rabbit.policy.maximums`. With `nodes` unknown, Lustre is let through.
pub(super) fn apply_maximums<'a>(
    demand: &mut Demand,
    maximums: impl Iterator<Item = (&'a String, &'a u64)>,
    nodes: Option<u64>,
) {
    for (kind, &most) in maximums {
        let label = if kind == "lustre" { "ost" } else { kind };
        let sets = demand
            .file_systems
            .iter()
            .flat_map(|system| &system.sets)
            .filter(|set| *set.label == *label);
        let total = sets
            .map(|set| gib(set, demand))
            .fold(0, u64::saturating_add);
        let per_node = if kind == "lustre" {
            nodes
                .and_then(|nodes| total.checked_div(nodes))
                .unwrap_or(0)
        } else {
            total
        };
        if per_node > most {
            let message = format!(
                "the job asks for {} GiB of {kind} per node, and the site allows {} GiB",
                grouped(per_node),
                grouped(most)
            );
            demand.refusals.push(Cause::in_bytes(
                Requirement::Policy,
                message,
                Bytes::GIB * per_node,
                Bytes::GIB * most,
            ));
        }
    }
}

pub(super) fn chunking(chunks: u64, tree: &[Vertex], needs_links: bool) -> Chunking {
    let per_node = tree.first().is_none_or(|top| &*top.kind != "chassis");
    Chunking {
        chunks,
        per_node,
        needs_links,
    }
}

/// The one charge that each node pays for all the sets. With `nodes` unknown, shared sets cost nothing.
pub(super) fn per_node(demand: &Demand, nodes: Option<u64>) -> Bytes {
    let per_set = |set: &AllocationSet| match set.strategy {
        Strategy::PerCompute => gib(set, demand),
        _ => nodes.map_or(0, |nodes| gib(set, demand).div_ceil(nodes.max(1))),
    };
    Bytes::GIB * demand.sets.iter().map(per_set).fold(0, u64::saturating_add)
}

/// Replaces the sets with that charge.
pub(super) fn charge(demand: &mut Demand, chunking: Chunking, nodes: Option<u64>) {
    let per_node = per_node(demand, nodes);
    let has_storage = !demand.sets.is_empty();
    demand.flux = Some(chunking);
    demand.mounts.clear();
    demand.sets.clear();
    if !has_storage {
        return;
    }
    demand.sets.push(AllocationSet {
        floor: Bytes::ZERO,
        ..AllocationSet::new("ssd", Strategy::PerCompute, per_node)
    });
    // The rewrite puts each node in a slot, where Fluxion gives it to the job whole.
    if chunking.per_node && demand.on.is_none() {
        for need in demand.nodes.iter_mut().filter(|need| !need.floating) {
            need.exclusive = true;
        }
    }
}

/// flux-coral2 takes a job with any directive only in a form that it can add storage to.
pub(super) fn check_top(demand: &mut Demand, tree: &[Vertex]) {
    let tops: Vec<_> = tree
        .iter()
        .filter(|top| !top.is_storage())
        .unique_by(|top| top.index)
        .collect();
    let has = |top: &Vertex, kind: &str| top.with.iter().any(|child| *child.kind == *kind);
    let is_rewritten = |top| has(top, "ssd") && demand.nodes.iter().any(|need| !need.on_rabbit);
    let takes_storage =
        |top: &Vertex| &*top.kind == "node" || (&*top.kind == "chassis" && has(top, "node"));
    if !matches!(tops[..], [top] if takes_storage(top) || is_rewritten(top)) {
        let message = "Flux takes storage only in a job with one vertex at the top: node, or chassis over node";
        demand
            .refusals
            .push(Cause::new(Requirement::Policy, message.into(), 1, 0));
    }
}
