//! Totals of what the rabbits hold.

use super::{Load, Totals, bits, family};
use crate::choices::count_options;
use crate::planning::member::Member;
use crate::rabbit::stocks;
use fixedbitset::FixedBitSet;
use itertools::Itertools;
use rayon::prelude::*;
use std::collections::BTreeSet;
use warren_model::demand::Requirement;
use warren_model::demand::Strategy;
use warren_model::{Bytes, Cluster};

impl Totals {
    /// Bytes, large allocations, keys and the site's cap, within each set of rabbits that some set is confined to.
    pub(super) fn add_rabbits(&mut self, cluster: &Cluster, members: &[Member], any_counts: bool) {
        let machine = &cluster.machine;
        let Some(sample) = members.iter().find(|member| !member.demand.sets.is_empty()) else {
            return;
        };
        let chunks = sample
            .demand
            .flux
            .map(|flux| cluster.free_chunks(flux.chunks));
        let frees = machine
            .chassis
            .indices()
            .map(|id| {
                chunks
                    .as_ref()
                    .map_or(cluster.free_bytes(id), |chunks| chunks[id].0 * chunks[id].1)
                    .0
            })
            .collect_vec();
        let sets_of = |member: &Member| -> Vec<SetLoad> {
            let stocks = stocks(cluster, &member.demand, Bytes::ZERO);
            let describe = |(index, set): (usize, &warren_model::demand::AllocationSet)| {
                let allowed = stocks
                    .iter()
                    .positions(|stock| stock.allowed >> index & 1 == 1)
                    .collect_vec();
                let is_open = any_counts && member.sizings[index].is_some();
                let count = match set.strategy {
                    Strategy::PerCompute => member.nodes(),
                    Strategy::PerServer => u64::from(!member.demand.nodes.is_empty()),
                    _ if is_open => count_options(set, 1, machine).first().copied().unwrap_or(1),
                    _ => member.counts[index],
                };
                // Flux rounds each node's charge up to chunks.
                let size = if chunks.is_some() {
                    allowed
                        .iter()
                        .map(|&at| stocks.raw[at].node_bytes)
                        .min()
                        .unwrap_or_default()
                } else {
                    set.size(count)
                };
                let load = if is_open {
                    Load {
                        pieces: Vec::new(),
                        loose: set.capacity.max(set.floor).0,
                    }
                } else {
                    Load::of(vec![(size.0, count)])
                };
                SetLoad {
                    rabbits: bits(frees.len(), allowed.into_iter()),
                    count,
                    load,
                    per_node: set.strategy == Strategy::PerCompute,
                    keys: set.keys.clone(),
                }
            };
            member
                .demand
                .sets
                .iter()
                .enumerate()
                .map(describe)
                .collect()
        };
        let sets: Vec<_> = members.par_iter().map(sets_of).collect();
        for rabbits in family(sets.iter().flatten().map(|set| &set.rabbits)) {
            let inside = |sets: &'_ Vec<SetLoad>| {
                sets.iter()
                    .filter(|set| set.rabbits.is_subset(&rabbits))
                    .cloned()
                    .collect_vec()
            };
            let confined = sets.iter().map(inside).collect_vec();
            let chassis = machine
                .chassis
                .indices()
                .filter(|id| rabbits.contains(id.index()))
                .collect_vec();
            let bins = chassis.iter().map(|id| frees[id.index()]).collect_vec();
            let loads = confined
                .iter()
                .map(|sets| SetLoad::merged(sets))
                .collect_vec();
            let which = if rabbits.count_ones(..) as u64 == machine.rabbit_count() {
                "the rabbits"
            } else {
                "the rabbits that these jobs may use"
            };
            self.add(
                Requirement::Capacity,
                format!("free space on {which}"),
                loads.iter().map(|load| load.in_units_of(1)).collect(),
                bins.iter().copied().fold(0, u64::saturating_add),
                true,
            );
            self.add_thresholds(Requirement::Capacity, &bins, &loads, |size| {
                format!("places for {} on {which}", Bytes(size))
            });
            let counts = |test: &dyn Fn(&SetLoad) -> bool| {
                confined
                    .iter()
                    .map(|sets| {
                        sets.iter()
                            .filter(|set| test(set))
                            .map(|set| set.count)
                            .sum()
                    })
                    .collect()
            };
            for key in confined
                .iter()
                .flatten()
                .flat_map(|set| &set.keys)
                .collect::<BTreeSet<_>>()
            {
                let without = chassis
                    .iter()
                    .filter(|&&id| !cluster.state(id).keys.contains(key))
                    .count() as u64;
                self.add(
                    Requirement::Colocation,
                    format!("rabbits without the key {key:?}"),
                    counts(&|set| set.keys.contains(key)),
                    without,
                    false,
                );
            }
            if cluster.site.max_allocations.is_some() && chunks.is_none() {
                self.add(
                    Requirement::Policy,
                    "allocations under the site's cap".into(),
                    counts(&|_| true),
                    chassis
                        .iter()
                        .map(|&id| cluster.allocations_left(id))
                        .fold(0, u64::saturating_add),
                    false,
                );
            }
            let per_node = confined
                .iter()
                .zip(members)
                .map(|(sets, member)| {
                    (
                        SetLoad::per_node(sets),
                        member.nodes()
                            * u64::from(member.is_whole_nodes() && member.demand.on.is_none()),
                    )
                })
                .collect_vec();
            for size in per_node
                .iter()
                .map(|(size, _)| *size)
                .filter(|&size| size > 0)
                .sorted()
                .dedup()
            {
                let served = chassis
                    .iter()
                    .map(|id| (frees[id.index()] / size).min(cluster.state(*id).idle.into()))
                    .sum();
                let usage = per_node
                    .iter()
                    .map(|&(own, nodes)| if own >= size { nodes } else { 0 })
                    .collect();
                self.add(
                    Requirement::Capacity,
                    format!("free nodes with {} on their own rabbit", Bytes(size)),
                    usage,
                    served,
                    false,
                );
            }
        }
    }
}

/// What one set puts on the rabbits.
#[derive(Clone)]
struct SetLoad {
    rabbits: FixedBitSet,
    count: u64,
    load: Load,
    per_node: bool,
    keys: Vec<std::sync::Arc<str>>,
}

impl SetLoad {
    /// What a node's per-compute sets take together, since they lie on one rabbit.
    fn per_node(sets: &[Self]) -> u64 {
        sets.iter()
            .filter(|set| set.per_node)
            .flat_map(|set| &set.load.pieces)
            .map(|(size, _)| *size)
            .fold(0, u64::saturating_add)
    }

    fn merged(sets: &[Self]) -> Load {
        let nodes = sets
            .iter()
            .find(|set| set.per_node)
            .map(|set| (Self::per_node(sets), set.count));
        let others = sets.iter().filter(|set| !set.per_node);
        Load {
            pieces: others
                .clone()
                .flat_map(|set| set.load.pieces.iter().copied())
                .chain(nodes)
                .collect(),
            loose: others
                .map(|set| set.load.loose)
                .fold(0, u64::saturating_add),
        }
    }
}
