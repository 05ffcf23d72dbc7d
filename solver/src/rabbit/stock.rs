//! What each rabbit can give one job.

use index_vec::IndexVec;
use std::collections::BTreeSet;
use std::sync::Arc;
use warren_model::demand::{Demand, Strategy};
use warren_model::machine::ChassisId;
use warren_model::{Bytes, Cluster};

/// A set of a demand's allocation sets, one bit for each.
pub type SetMask = u128;

/// One rabbit, with every filter of the request applied.
#[derive(Debug, Clone, Copy)]
pub struct Stock {
    pub free: Bytes,
    /// How many more allocations it takes.
    pub slots: u64,
    /// The sets that it may hold, by health, labels and keys.
    pub allowed: SetMask,
    /// What each of the job's nodes costs it.
    pub node_bytes: Bytes,
    /// The most compute nodes that the job may have here, whatever the bytes; `None` bars the chassis.
    pub most_nodes: Option<u64>,
}

pub fn mask(sets: impl IntoIterator<Item = usize>) -> SetMask {
    sets.into_iter().fold(0, |mask, set| mask | 1 << set)
}

/// The indices of a demand's sets with some strategy.
pub fn sets_where(demand: &Demand, test: impl Fn(Strategy) -> bool) -> impl Iterator<Item = usize> {
    (0..demand.sets.len()).filter(move |&set| test(demand.sets[set].strategy))
}

/// Whether the job's nodes need working links to their rabbits.
pub fn needs_links(demand: &Demand) -> bool {
    // Flux drains a node whose link is dead.
    demand.flux.is_some()
        || !demand.mounts.is_empty()
        || demand.sets.iter().any(|set| set.is_local())
}

/// Every rabbit's stock. `reserve` keeps that many bytes for each node that stays idle.
pub fn stocks(cluster: &Cluster, demand: &Demand, reserve: Bytes) -> IndexVec<ChassisId, Stock> {
    let per_compute = mask(sets_where(demand, |strategy| {
        strategy == Strategy::PerCompute
    }));
    let at_every_host =
        mask((0..demand.sets.len()).filter(|&set| demand.sets[set].is_local())) & !per_compute;
    let keyed: Vec<usize> = (0..demand.sets.len())
        .filter(|&set| !demand.sets[set].keys.is_empty())
        .collect();
    // A key is held once on a rabbit, so a per-compute set that has one allows one node.
    let per_compute_keys: Vec<_> = keyed
        .iter()
        .filter(|&&set| per_compute >> set & 1 == 1)
        .flat_map(|&set| &demand.sets[set].keys)
        .collect();
    let key_limit = match per_compute_keys.iter().collect::<BTreeSet<_>>().len() {
        0 => u64::MAX,
        distinct => u64::from(distinct == per_compute_keys.len()),
    };
    let chunks = demand
        .flux
        .filter(|_| !demand.sets.is_empty())
        .map(|flux| (flux, cluster.free_chunks(flux.chunks)));
    let node_bytes = demand.bytes_per_node();
    let mut labelled: Option<(&Arc<BTreeSet<String>>, SetMask)> = None;
    cluster
        .machine
        .chassis
        .iter_enumerated()
        .map(|(id, chassis)| {
            let state = cluster.state(id);
            let rabbit = chassis
                .rabbit
                .as_ref()
                .filter(|_| !state.rabbit_down && !state.fenced);
            let mut stock = Stock {
                free: Bytes::ZERO,
                slots: 0,
                allowed: 0,
                node_bytes,
                most_nodes: None,
            };
            if let Some(rabbit) = rabbit.filter(|_| !demand.sets.is_empty()) {
                labelled.take_if(|(labels, _)| !Arc::ptr_eq(labels, &rabbit.labels));
                let by_labels = labelled
                    .get_or_insert_with(|| {
                        (
                            &rabbit.labels,
                            mask(
                                (0..demand.sets.len())
                                    .filter(|&set| rabbit.has_labels(&demand.sets[set].labels)),
                            ),
                        )
                    })
                    .1;
                let held = mask(keyed.iter().copied().filter(|&set| {
                    demand.sets[set]
                        .keys
                        .iter()
                        .any(|key| state.keys.contains(key))
                }));
                stock = Stock {
                    free: cluster.free_bytes(id),
                    slots: cluster.allocations_left(id),
                    allowed: by_labels & !held,
                    ..stock
                };
            }
            if let Some((flux, chunks)) = &chunks {
                let (chunk, free) = chunks[id];
                let rounded = if flux.per_node && chunk > Bytes::ZERO {
                    chunk * node_bytes.pieces(chunk)
                } else {
                    node_bytes
                };
                stock = Stock {
                    free: chunk * free,
                    slots: u64::MAX,
                    node_bytes: rounded,
                    ..stock
                };
            }
            if reserve > Bytes::ZERO && state.idle > 0 {
                let each = reserve.min(Bytes(stock.free.0 / u64::from(state.idle)));
                stock = Stock {
                    free: stock.free - each * state.idle.into(),
                    node_bytes: stock.node_bytes - each,
                    ..stock
                };
            }
            if stock.allowed & at_every_host == at_every_host
                && (rabbit.is_some() || demand.mounts.is_empty())
            {
                let mounted = demand
                    .mounts
                    .iter()
                    .map(|mount| mount.counts.get(&id).copied().unwrap_or(0));
                stock.most_nodes = Some(mounted.fold(
                    if stock.allowed & per_compute == per_compute {
                        key_limit
                    } else {
                        0
                    },
                    u64::min,
                ));
            }
            stock
        })
        .collect()
}

impl Stock {
    /// How many compute nodes it serves beside so many bytes and allocations; `None` if those do not fit.
    pub fn room(&self, bytes: Bytes, allocations: u64, per_node: u64) -> Option<u64> {
        let slots = self
            .slots
            .checked_sub(allocations)
            .filter(|_| bytes <= self.free)?;
        let most = self.most_nodes?;
        Some(match slots.checked_div(per_node) {
            Some(by_cap) => most
                .min((self.free - bytes).holds(self.node_bytes))
                .min(by_cap),
            None => most,
        })
    }
}
