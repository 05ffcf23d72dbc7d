//! Forms that the rabbits cannot tell apart but by size, so that thousands cost what a few do.

use super::bits;
use crate::rabbit::{rooms, stocks};
use fixedbitset::FixedBitSet;
use itertools::Itertools;
use rayon::prelude::*;
use std::sync::Arc;
use warren_model::demand::{Demand, Strategy};
use warren_model::{Bytes, Cluster};

/// What the rabbits offer one form.
pub(super) struct Reach {
    /// The chassis that may hold its nodes at all, and those that serve a compute node.
    pub open: FixedBitSet,
    pub hosts: FixedBitSet,
    /// By set: the rabbits that may hold it, and the least that Flux would charge a node there.
    pub sets: Vec<(FixedBitSet, Option<Bytes>)>,
}

impl Reach {
    fn of(cluster: &Cluster, demand: &Demand) -> Arc<Self> {
        let stocks = stocks(cluster, demand, Bytes::ZERO);
        let rooms = rooms(demand, &stocks).collect_vec();
        let set = |set: usize| {
            let allowed = || stocks.iter().positions(|stock| stock.allows(set));
            let charges = demand.flux.into_iter().flat_map(|_| allowed());
            let least = charges.map(|id| stocks[id].node_bytes).min();
            (bits(stocks.len(), allowed()), least)
        };
        Arc::new(Self {
            open: bits(rooms.len(), rooms.iter().positions(Option::is_some)),
            hosts: bits(rooms.len(), rooms.iter().positions(|&room| room > Some(0))),
            sets: (0..demand.sets.len()).map(set).collect(),
        })
    }
}

/// All that a rabbit asks of a form but its bytes per node; `None` if there is more to it.
fn kind(demand: &Demand) -> Option<impl Ord + '_> {
    let is_plain = demand.filters.is_empty()
        && demand.mounts.is_empty()
        && demand.budget.is_none()
        && demand.flux.is_none();
    let sets = demand.sets.iter().map(|set| {
        let is_per_compute = set.strategy == Strategy::PerCompute;
        let at_each_host = (set.strategy == Strategy::PerServer).then(|| set.size(1));
        let place = (is_per_compute, at_each_host, set.is_local());
        (place, &set.labels, &set.keys)
    });
    is_plain.then(|| sets.collect_vec())
}

/// `forms` are of one kind and ascend in size. A rabbit that serves a size serves those below it.
fn between(cluster: &Cluster, forms: &[&Demand], ends: [Arc<Reach>; 2], all: &mut Vec<Arc<Reach>>) {
    let [first, last] = ends;
    if forms.len() <= 2 || first.hosts == last.hosts {
        all.extend(std::iter::repeat_n(first, forms.len() - 1));
        return all.push(last);
    }
    let half = forms.len() / 2;
    let middle = Reach::of(cluster, forms[half]);
    between(cluster, &forms[..=half], [first, middle.clone()], all);
    all.pop();
    between(cluster, &forms[half..], [middle, last], all);
}

/// By form. Forms that reach the same mostly share one value.
pub(super) fn reaches(cluster: &Cluster, forms: &[&Demand]) -> Vec<Arc<Reach>> {
    let keyed = forms.iter().enumerate();
    let keyed = keyed.map(|(index, form)| (kind(form), form.bytes_per_node(), index));
    let keyed = keyed.sorted_unstable().collect_vec();
    let kinds = keyed.chunk_by(|a, b| a.0.is_some() && a.0 == b.0);
    let kinds = kinds.map(|alike| alike.iter().map(|(.., index)| forms[*index]).collect_vec());
    let of_kind = |alike: Vec<&Demand>| {
        let (first, mut all) = (Reach::of(cluster, alike[0]), Vec::new());
        let last = alike[1..].last().map(|form| Reach::of(cluster, form));
        let last = last.unwrap_or_else(|| first.clone());
        between(cluster, &alike, [first, last], &mut all);
        all
    };
    let kinds = kinds.collect_vec().into_par_iter();
    let all: Vec<_> = kinds.flat_map_iter(of_kind).collect();
    let indexed = keyed.iter().map(|(.., index)| *index).zip(all);
    let in_order = indexed.sorted_unstable_by_key(|(index, _)| *index);
    in_order.map(|(_, reach)| reach).collect()
}
