//! Totals of what the rabbits hold.

use super::nodes::least_nodes;
use super::reach::Reach;
use super::{Load, Total, Totals, family, thresholds, wide_sum};
use crate::rabbit::free_space;
use fixedbitset::FixedBitSet;
use itertools::Itertools;
use std::collections::BTreeSet;
use std::sync::Arc;
use warren_model::demand::{AllocationSet, Demand, Requirement, Strategy};
use warren_model::machine::ChassisId;
use warren_model::{Bytes, Cluster};

/// The least that one set puts on the rabbits.
struct SetLoad<'a> {
    set: &'a AllocationSet,
    rabbits: &'a FixedBitSet,
    count: u64,
    /// Of each allocation, unless the count is open.
    size: Bytes,
}

fn set_loads<'a>(cluster: &Cluster, demand: &'a Demand, reach: &'a Reach) -> Vec<SetLoad<'a>> {
    let load = |(set, (rabbits, charge)): (&'a AllocationSet, &'a (FixedBitSet, Option<Bytes>))| {
        let count = match set.strategy {
            Strategy::PerCompute => least_nodes(demand, &cluster.machine),
            _ => demand.least_count(set, &cluster.machine),
        };
        SetLoad {
            set,
            rabbits,
            count,
            // Flux rounds each node's charge up to chunks.
            size: charge.unwrap_or(set.size(count)),
        }
    };
    demand.sets.iter().zip(&reach.sets).map(load).collect()
}

/// What a node's per-compute sets take together, since they lie on one rabbit, and the number of nodes.
fn per_node(sets: &[&SetLoad<'_>]) -> (u64, u64) {
    let own = sets
        .iter()
        .filter(|load| load.set.strategy == Strategy::PerCompute);
    own.fold((0, 0), |(size, _), load| {
        (load.size.0.saturating_add(size), load.count)
    })
}

fn merged(sets: &[&SetLoad<'_>]) -> Load {
    let mut all = Load::of([per_node(sets)]);
    for SetLoad {
        set, count, size, ..
    } in sets
    {
        if set.is_open() {
            all.loose += u128::from(set.capacity.max(set.floor).0);
        } else if set.strategy != Strategy::PerCompute {
            all.pieces.push((size.0, *count));
        }
    }
    all
}

/// Some rabbits with their free bytes, and each form's sets that can go nowhere else.
struct Confined<'a> {
    cluster: &'a Cluster,
    rabbits: Vec<(ChassisId, u64)>,
    sets: Vec<Vec<&'a SetLoad<'a>>>,
}

impl Totals {
    /// Bytes, large allocations, keys and the site's cap, within each set of rabbits that some set is confined to.
    pub(super) fn add_rabbits(
        &mut self,
        cluster: &Cluster,
        forms: &[&Demand],
        reaches: &[Arc<Reach>],
    ) {
        let Some(sample) = forms.iter().find(|form| !form.sets.is_empty()) else {
            return;
        };
        let free = free_space(cluster, sample.flux.map(|flux| flux.chunks));
        let loads: Vec<_> = forms
            .iter()
            .zip(reaches)
            .map(|(form, reach)| set_loads(cluster, form, reach))
            .collect();
        for rabbits in family(loads.iter().flatten().map(|load| load.rabbits)) {
            let confined = Confined {
                cluster,
                rabbits: rabbits
                    .ones()
                    .map(|id| (ChassisId::from_usize(id), free[id].0))
                    .collect(),
                sets: loads
                    .iter()
                    .map(|loads| {
                        loads
                            .iter()
                            .filter(|load| load.rabbits.is_subset(&rabbits))
                            .collect()
                    })
                    .collect(),
            };
            self.add_bytes(&confined);
            self.add_counts(
                &confined,
                sample.flux.is_none() && cluster.site.max_allocations.is_some(),
            );
            self.add_served_nodes(&confined, forms);
        }
    }

    fn add_bytes(&mut self, confined: &Confined<'_>) {
        let bins = confined.rabbits.iter().map(|(_, free)| *free).collect_vec();
        let loads = confined.sets.iter().map(|sets| merged(sets)).collect_vec();
        let is_all = bins.len() as u64 == confined.cluster.machine.rabbit_count();
        let which = if is_all {
            "the rabbits"
        } else {
            "the rabbits that these jobs may use"
        };
        let (usage, available) = (
            loads.iter().map(|load| load.in_units_of(1)),
            wide_sum(bins.iter().copied()),
        );
        self.rows.push(
            Total::new(
                Requirement::Capacity,
                format!("free space on {which}"),
                usage,
                available,
            )
            .in_bytes(true),
        );
        self.add_thresholds(Requirement::Capacity, &bins, &loads, |size| {
            format!("places for {} on {which}", Bytes(size))
        });
    }

    fn add_counts(
        &mut self,
        Confined {
            cluster,
            rabbits,
            sets,
        }: &Confined<'_>,
        is_capped: bool,
    ) {
        let counts = |test: &dyn Fn(&AllocationSet) -> bool| {
            let count = |sets: &Vec<&SetLoad<'_>>| {
                wide_sum(
                    sets.iter()
                        .filter(|load| test(load.set))
                        .map(|load| load.count),
                )
            };
            sets.iter().map(count).collect_vec()
        };
        for key in sets
            .iter()
            .flatten()
            .flat_map(|load| &load.set.keys)
            .collect::<BTreeSet<_>>()
        {
            let without = rabbits
                .iter()
                .filter(|&&(id, _)| !cluster.state(id).keys.contains(key))
                .count() as u64;
            let what = format!("rabbits without the key {key:?}");
            self.rows.push(Total::new(
                Requirement::Colocation,
                what,
                counts(&|set| set.keys.contains(key)),
                without,
            ));
        }
        if is_capped {
            let left = wide_sum(rabbits.iter().map(|&(id, _)| cluster.allocations_left(id)));
            self.rows.push(Total::new(
                Requirement::Policy,
                "allocations under the site's cap".into(),
                counts(&|_| true),
                left,
            ));
        }
    }

    /// Whole nodes that need at least some size each are limited by both a rabbit's bytes and its nodes.
    fn add_served_nodes(&mut self, confined: &Confined<'_>, forms: &[&Demand]) {
        let takes_whole_nodes = |form: &Demand| form.nodes.iter().all(|need| need.exclusive);
        let each = confined
            .sets
            .iter()
            .zip(forms)
            .map(|(sets, form)| {
                if takes_whole_nodes(form) {
                    per_node(sets)
                } else {
                    (0, 0)
                }
            })
            .collect_vec();
        let sizes = each.iter().map(|(size, _)| *size).filter(|&size| size > 0);
        for size in thresholds(sizes).sorted() {
            let served = confined
                .rabbits
                .iter()
                .map(|&(id, free)| (free / size).min(confined.cluster.state(id).idle.into()));
            let usage = each
                .iter()
                .map(|&(own, nodes)| if own >= size { nodes } else { 0 });
            let what = format!("free nodes with {} on their own rabbit", Bytes(size));
            self.rows.push(Total::new(
                Requirement::Capacity,
                what,
                usage,
                wide_sum(served),
            ));
        }
    }
}
