//! What placing the jobs one at a time would be worth.

use super::member::{Candidate, Member};
use super::packing::Packing;
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use std::cmp::Reverse;
use std::sync::Arc;
use warren_model::workload::{Job, Worth};

/// The value of placing the jobs one at a time. `None` where the time ran out first.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Baselines {
    pub in_order: Option<Worth>,
    pub largest_first: Option<Worth>,
    pub by_density: Option<Worth>,
    /// In the given order, as today's Flux would.
    pub as_flux: Option<Worth>,
}

/// Works out `values`, and returns the packings that keep to the rules.
pub(super) fn place<'a>(
    empty: &Packing<'a>,
    jobs: &[Job],
    values: &mut Baselines,
) -> Vec<Packing<'a>> {
    let (members, cluster) = (empty.members, &empty.cluster);
    let empty = Packing {
        deadline: empty.deadline.share(0.5),
        ..empty.clone()
    };
    let (nodes, bytes) = (cluster.idle_nodes().max(1), cluster.usable_bytes().0.max(1));
    let of_nodes = |member: &Member| member.nodes().max(1) as f64 / nodes as f64;
    let of_scarcest =
        |member: &Member| of_nodes(member).max(member.bytes().0 as f64 / bytes as f64);
    let given = 0..members.len();
    let by_density = |share: &dyn Fn(&Member) -> f64| {
        // Positive numbers are in the order of their bits.
        let density = |member: &Member| (member.weight as f64 / share(member)).to_bits();
        given
            .clone()
            .sorted_by_cached_key(|&index| Reverse(density(&members[index])))
    };
    let orders = [
        given.clone().collect_vec(),
        given
            .clone()
            .sorted_by_cached_key(|&index| Reverse(members[index].nodes()))
            .collect(),
        by_density(&of_nodes).collect(),
        by_density(&of_scarcest).collect(),
    ];
    let placed = || -> (Vec<_>, Vec<_>) {
        orders
            .into_par_iter()
            .map(|order| filled(empty.clone(), order))
            .unzip()
    };
    let ((packings, worth), as_flux) = rayon::join(placed, || as_flux(&empty, jobs));
    *values = Baselines {
        in_order: worth[0],
        largest_first: worth[1],
        by_density: worth[2].zip(worth[3]).map(|(a, b)| a.max(b)),
        as_flux,
    };
    packings
}

fn filled(mut packing: Packing<'_>, order: Vec<usize>) -> (Packing<'_>, Option<Worth>) {
    packing.fill(order);
    let worth = (!packing.deadline.has_passed()).then(|| Worth::from_thousandths(packing.value()));
    (packing, worth)
}

fn as_flux(empty: &Packing<'_>, jobs: &[Job]) -> Option<Worth> {
    let (cluster, deadline) = (Arc::new(empty.cluster.clone()), empty.deadline);
    let lower = |member: &Member| {
        let (index, mut request) = (member.candidate.job, member.candidate.request.clone());
        request.as_flux.get_or_insert(cluster.chunks());
        let candidate = Candidate {
            weight: Some(Worth::from_thousandths(member.weight)),
            ..Candidate::of(index, &jobs[index], request, &cluster).ok()?
        };
        Some(Member::new(&Arc::new(candidate), &cluster, deadline))
    };
    let in_time = empty.members.iter().take_while(|_| !deadline.has_passed());
    let members = in_time.filter_map(lower).collect_vec();
    filled(
        Packing::new(&members, &cluster, deadline),
        (0..members.len()).collect(),
    )
    .1
}
