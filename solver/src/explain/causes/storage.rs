//! Causes among the rabbits that belong to no one set: mounts, the site's cap, and one target to a rabbit.

use super::{Scene, brief};
use crate::rabbit::stocks;
use itertools::Itertools;
use warren_model::Bytes;
use warren_model::demand::{AllocationSet, Cause, Requirement, Strategy};
use warren_model::syntax::{counted, grouped, hostlist};

impl Scene<'_> {
    pub(super) fn mount(&self, index: usize) -> Cause {
        let mount = &self.trial.demand.mounts[index];
        let nodes = mount.counts.values().sum();
        let names = mount
            .counts
            .keys()
            .map(|&chassis| self.cluster.machine.chassis_name(chassis))
            .collect_vec();
        let message = format!(
            "the persistent file system {} serves {}, on {}",
            mount.name,
            counted(nodes, "node"),
            brief(hostlist::compress(names.iter().map(|name| &**name)))
        );
        Cause::new(
            Requirement::Location,
            message,
            self.demand.least_nodes(),
            nodes,
        )
    }

    pub(super) fn allocations(&self, set: &AllocationSet) -> u64 {
        match set.strategy {
            Strategy::PerCompute => self.demand.least_nodes(),
            _ => set.fixed_count().unwrap_or_else(|| {
                set.capacity
                    .pieces(self.cluster.machine.labelled(&[&[]]).1.max(Bytes::GIB))
                    .max(1)
            }),
        }
    }

    pub(super) fn cap(&self) -> Cause {
        let cluster = self.cluster;
        let left = cluster
            .machine
            .rabbits()
            .map(|(id, _)| cluster.allocations_left(id))
            .fold(0, u64::saturating_add);
        let needed = self
            .demand
            .sets
            .iter()
            .map(|set| self.allocations(set))
            .fold(0, u64::saturating_add);
        let message = format!(
            "the site allows {} on a rabbit, which leaves {} in all",
            counted(cluster.site.max_allocations.unwrap_or(0), "allocation"),
            grouped(left)
        );
        Cause::new(Requirement::Policy, message, needed, left)
    }

    pub(super) fn budget(&self) -> Option<Cause> {
        let (budget, machine) = (self.demand.budget.as_ref()?, &self.cluster.machine);
        let names = budget
            .keys()
            .map(|&chassis| machine.chassis_name(chassis))
            .collect_vec();
        let charged: Bytes = budget.values().copied().sum();
        let message = format!(
            "the job may take only what Fluxion charged it, which is {charged} on {}; --anywhere lifts that",
            brief(hostlist::compress(names.iter().map(|name| &**name)))
        );
        let sets = self.demand.sets.iter().map(|set| {
            set.size(1)
                * if set.is_counted() {
                    1
                } else {
                    self.allocations(set)
                }
        });
        Some(Cause::in_bytes(
            Requirement::Capacity,
            message,
            sets.sum(),
            charged,
        ))
    }

    pub(super) fn one_target(&self) -> Cause {
        let sets = self
            .demand
            .sets
            .iter()
            .filter(|set| set.target.is_some())
            .collect_vec();
        let stocks = stocks(self.cluster, &self.demand, Bytes::ZERO);
        let smallest = sets
            .iter()
            .map(|set| set.size(self.cluster.machine.rabbit_count()))
            .min()
            .unwrap_or_default();
        let (needed, available) = (
            sets.iter().map(|set| self.allocations(set)).sum(),
            stocks
                .iter()
                .filter(|stock| stock.allowed != 0 && stock.free >= smallest)
                .count() as u64,
        );
        let message = format!(
            "a job puts one OST and one MDT on a rabbit at most; it needs at least {} apart, and {} have room",
            counted(needed, "rabbit"),
            grouped(available)
        );
        Cause::new(Requirement::Count, message, needed, available)
    }
}
