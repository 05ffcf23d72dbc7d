//! Causes among the rabbits: capacity, counts, labels, keys and links.

use super::{Scene, brief, having, set_title};
use crate::explain::requirements::{Atom, Facet};
use crate::rabbit::Stock;
use crate::rabbit::stocks;
use itertools::Itertools;
use std::cmp::Reverse;
use warren_model::Bytes;
use warren_model::demand::{AllocationSet, Strategy};
use warren_model::demand::{Cause, Requirement};
use warren_model::machine::{ChassisId, Holding};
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

    pub(super) fn set(&self, index: usize, facet: Facet) -> Cause {
        let machine = &self.cluster.machine;
        let position = (0..index)
            .filter(|&before| {
                self.blamed
                    .iter()
                    .any(|atom| matches!(atom, Atom::Set(of, _) if *of == before))
            })
            .count();
        let (set, title) = (
            &self.demand.sets[position],
            set_title(self.trial.demand, index),
        );
        let stocks = stocks(self.cluster, &self.demand, Bytes::ZERO);
        let allowed = stocks
            .iter_enumerated()
            .filter(|(_, stock)| stock.allows(position))
            .collect_vec();
        let (rabbits, of_all) = (
            if set.strategy == Strategy::PerCompute {
                1
            } else {
                self.allocations(set)
            },
            counted(machine.rabbit_count(), "rabbit"),
        );
        match facet {
            Facet::Labels => {
                let labelled = machine.labelled(&[&set.labels]).0;
                Cause::new(
                    Requirement::Labels,
                    format!(
                        "{title} needs the labels {}, which leave {} of {of_all}",
                        set.labels.join(", "),
                        grouped(labelled)
                    ),
                    rabbits,
                    labelled,
                )
            }
            Facet::Keys => {
                let clashes =
                    |keys: &[std::sync::Arc<str>]| keys.iter().any(|key| set.keys.contains(key));
                let without = machine
                    .rabbits()
                    .filter(|(id, _)| !clashes(&self.cluster.state(*id).keys))
                    .count() as u64;
                let sharing = self
                    .demand
                    .sets
                    .iter()
                    .filter(|other| clashes(&other.keys))
                    .map(|other| self.allocations(other))
                    .sum();
                let keys = set.keys.iter().map(|key| format!("{key:?}")).join(" and ");
                let message = format!(
                    "{title} holds the exclusive key {keys}, which one allocation on a rabbit may hold; {} of {of_all} are without it",
                    grouped(without)
                );
                let held = |holding: &Holding| {
                    holding
                        .allocations
                        .iter()
                        .filter(|held| clashes(&held.keys))
                        .map(|held| held.counts.len() as u64)
                        .sum()
                };
                self.held_by(
                    Cause::new(Requirement::Colocation, message, sharing, without),
                    held,
                    |rabbits| counted(rabbits, "rabbit"),
                )
            }
            Facet::Location if !set.is_counted() => {
                let linked = allowed.iter().map(|(id, _)| self.linked_nodes(*id)).sum();
                let message = format!(
                    "{title} lies on each node's own rabbit, and {} a working link to one that can take it",
                    having(linked, "free node")
                );
                Cause::new(
                    Requirement::Location,
                    message,
                    self.demand.least_nodes(),
                    linked,
                )
            }
            Facet::Location => {
                let idle = allowed
                    .iter()
                    .filter(|(_, stock)| {
                        stock.free >= set.size(set.fixed_count().unwrap_or(allowed.len() as u64))
                    })
                    .map(|(id, _)| self.linked_nodes(*id));
                let reached: u64 = idle
                    .sorted_by_key(|&idle| Reverse(idle))
                    .take(set.fixed_count().map_or(usize::MAX, |count| count as usize))
                    .sum();
                let message = format!(
                    "every node needs a link to a rabbit that holds {title}, and those rabbits reach {} at most",
                    counted(reached, "free node")
                );
                Cause::new(
                    Requirement::Location,
                    message,
                    self.demand.least_nodes(),
                    reached,
                )
            }
            Facet::Count => {
                let roomy = allowed
                    .iter()
                    .filter(|(_, stock)| stock.free >= set.size(rabbits))
                    .count() as u64;
                let of_size = Some(set.size(rabbits))
                    .filter(|&size| size > Bytes::ZERO)
                    .map_or(String::new(), |size| format!(" of {size}"));
                Cause::new(
                    Requirement::Count,
                    format!(
                        "{title} asks for exactly {}{of_size}, and {} of {of_all} can take one",
                        counted(rabbits, "allocation"),
                        grouped(roomy)
                    ),
                    rabbits,
                    roomy,
                )
            }
            Facet::Capacity => {
                let usable = |chassis: &ChassisId| stocks[*chassis].allows(position);
                let held = |holding: &Holding| {
                    holding
                        .allocations
                        .iter()
                        .map(|held| {
                            held.size
                                * held
                                    .counts
                                    .iter()
                                    .filter(|(chassis, _)| usable(chassis))
                                    .map(|(_, count)| count)
                                    .sum()
                        })
                        .sum::<Bytes>()
                        .0
                };
                self.held_by(self.capacity(set, &title, &allowed), held, |bytes| {
                    Bytes(bytes).to_string()
                })
            }
        }
    }

    pub(super) fn capacity(
        &self,
        set: &AllocationSet,
        title: &str,
        allowed: &[(ChassisId, &Stock)],
    ) -> Cause {
        let frees = allowed
            .iter()
            .map(|(_, stock)| stock.free)
            .sorted_by_key(|&free| Reverse(free))
            .collect_vec();
        let (most, size) = (frees.first().copied().unwrap_or_default(), set.size(1));
        let cause = |message, needed, available| {
            Cause::in_bytes(Requirement::Capacity, message, needed, available)
        };
        let beside = if self.demand.sets.len() > 1 {
            ", before the job's other storage"
        } else {
            ""
        };
        if self.cluster.machine.rabbit_count() == 0 {
            return cause(
                format!("{title} needs {size}, and the machine has no rabbit"),
                size,
                Bytes::ZERO,
            );
        }
        if let Strategy::Across { count, .. } = set.strategy {
            let equal_shares = (1..)
                .zip(&frees)
                .filter(|(parts, _)| {
                    count.is_none_or(|count| *parts == count.min(frees.len() as u64))
                })
                .map(|(parts, &free)| (free * parts, parts));
            let (held, parts) = equal_shares.max().unwrap_or_default();
            return cause(
                format!(
                    "{title} needs {size} in equal allocations, and the most that the rabbits hold that way is {held}, on {}{beside}",
                    counted(parts, "rabbit")
                ),
                size,
                held,
            );
        }
        let is_in_chassis = |need: &&warren_model::demand::NodeNeed| {
            need.parent.is_some_and(|parent| {
                self.cluster
                    .machine
                    .kind(&self.demand.groups[parent].kind)
                    .is_chassis
            }) && !need.floating
        };
        let together = self
            .demand
            .nodes
            .iter()
            .filter(is_in_chassis)
            .map(|need| need.count)
            .max()
            .unwrap_or(1);
        if set.strategy != Strategy::PerCompute || size > most {
            return cause(
                format!(
                    "{title} needs {} on one rabbit, and the most that one has free is {}{beside}",
                    size.in_gib(),
                    most.in_gib()
                ),
                size,
                most,
            );
        }
        if together > 1 {
            let needed = size * together;
            let roomy = frees.iter().filter(|&&free| free >= needed).count() as u64;
            let there = if roomy == 0 {
                format!("the most that one has free is {}", most.in_gib())
            } else {
                format!("only {} that free", having(roomy, "rabbit"))
            };
            return cause(
                format!(
                    "{title} needs {} per node, so {} per rabbit for {together} nodes, and {there}{beside}",
                    size.in_gib(),
                    needed.in_gib()
                ),
                needed,
                most,
            );
        }
        let (nodes, served) = (
            self.demand.least_nodes(),
            allowed
                .iter()
                .map(|(id, stock)| {
                    stock
                        .free
                        .holds(stock.node_bytes)
                        .min(self.linked_nodes(*id))
                })
                .sum(),
        );
        cause(
            format!(
                "{title} needs {} on each node's own rabbit, and the rabbits have that for {}",
                size.in_gib(),
                counted(served, "free node")
            ),
            size * nodes,
            size * served,
        )
    }
}
