//! Causes in one allocation set: its capacity, count, labels, keys and links.

use super::{Scene, having, set_title};
use crate::explain::requirements::{Atom, Facet};
use crate::rabbit::{Stock, stocks};
use itertools::Itertools;
use std::cmp::Reverse;
use std::sync::Arc;
use warren_model::Bytes;
use warren_model::demand::{AllocationSet, Cause, NodeNeed, Requirement, Strategy};
use warren_model::machine::{Allocation, ChassisId, Holding};
use warren_model::syntax::{counted, grouped};

/// One blamed set, and the rabbits that may hold it.
struct Blamed<'a> {
    scene: &'a Scene<'a>,
    set: &'a AllocationSet,
    title: String,
    allowed: Vec<(ChassisId, Stock)>,
    /// The fewest rabbits that it takes.
    rabbits: u64,
    of_all: String,
}

impl Scene<'_> {
    pub(super) fn set(&self, index: usize, facet: Facet) -> Cause {
        let is_blamed = |&set: &usize| {
            self.blamed
                .iter()
                .any(|atom| matches!(atom, Atom::Set(of, _) if *of == set))
        };
        let position = (0..index).filter(is_blamed).count();
        let (set, stocks) = (
            &self.demand.sets[position],
            stocks(self.cluster, &self.demand, Bytes::ZERO),
        );
        let blamed = Blamed {
            scene: self,
            title: set_title(self.trial.demand, index),
            allowed: stocks
                .into_iter_enumerated()
                .filter(|(_, stock)| stock.allows(position))
                .collect(),
            rabbits: if set.strategy == Strategy::PerCompute {
                1
            } else {
                self.allocations(set)
            },
            of_all: counted(self.cluster.machine.rabbit_count(), "rabbit"),
            set,
        };
        match facet {
            Facet::Labels => blamed.labels(),
            Facet::Keys => blamed.keys(),
            Facet::Location => blamed.location(),
            Facet::Count => blamed.count(),
            Facet::Capacity => self.held_by(
                blamed.capacity(),
                |holding| blamed.bytes_of(holding),
                |bytes| Bytes(bytes).to_string(),
            ),
        }
    }
}

impl Blamed<'_> {
    fn labels(&self) -> Cause {
        let Self {
            set, title, of_all, ..
        } = self;
        let (labelled, _) = self.scene.cluster.machine.labelled(&[&set.labels]);
        let message = format!(
            "{title} needs the labels {}, which leave {} of {of_all}",
            set.labels.join(", "),
            grouped(labelled)
        );
        Cause::new(Requirement::Labels, message, self.rabbits, labelled)
    }

    fn keys(&self) -> Cause {
        let Self {
            scene,
            set,
            title,
            of_all,
            ..
        } = self;
        let clashes = |keys: &[Arc<str>]| keys.iter().any(|key| set.keys.contains(key));
        let without = scene
            .cluster
            .machine
            .rabbits()
            .filter(|(id, _)| !clashes(&scene.cluster.state(*id).keys))
            .count() as u64;
        let sharing = scene
            .demand
            .sets
            .iter()
            .filter(|other| clashes(&other.keys))
            .map(|other| scene.allocations(other))
            .sum();
        let keys = set.keys.iter().map(|key| format!("{key:?}")).join(" and ");
        let message = format!(
            "{title} holds the exclusive key {keys}, which one allocation on a rabbit may hold; {} of {of_all} are without it",
            grouped(without)
        );
        let held = |holding: &Holding| {
            let clashing = holding
                .allocations
                .iter()
                .filter(|held| clashes(&held.keys));
            clashing.map(|held| held.counts.len() as u64).sum()
        };
        scene.held_by(
            Cause::new(Requirement::Colocation, message, sharing, without),
            held,
            |rabbits| counted(rabbits, "rabbit"),
        )
    }

    fn location(&self) -> Cause {
        let Self {
            scene,
            set,
            title,
            allowed,
            ..
        } = self;
        let cause = |message, nodes| {
            Cause::new(
                Requirement::Location,
                message,
                scene.demand.least_nodes(),
                nodes,
            )
        };
        if !set.is_counted() {
            let linked = allowed.iter().map(|(id, _)| scene.linked_nodes(*id)).sum();
            let nodes = having(linked, "free node");
            return cause(
                format!(
                    "{title} lies on each node's own rabbit, and {nodes} a working link to one that can take it"
                ),
                linked,
            );
        }
        let count = set.fixed_count().unwrap_or(allowed.len() as u64);
        let roomy = allowed
            .iter()
            .filter(|(_, stock)| stock.free >= set.size(count));
        let reached = roomy
            .map(|(id, _)| scene.linked_nodes(*id))
            .sorted()
            .rev()
            .take(count as usize)
            .sum();
        let nodes = counted(reached, "free node");
        cause(
            format!(
                "every node needs a link to a rabbit that holds {title}, and those rabbits reach {nodes} at most"
            ),
            reached,
        )
    }

    fn count(&self) -> Cause {
        let (Self { title, of_all, .. }, size) = (self, self.set.size(self.rabbits));
        let roomy = self
            .allowed
            .iter()
            .filter(|(_, stock)| stock.free >= size)
            .count() as u64;
        let of_size = if size > Bytes::ZERO {
            format!(" of {size}")
        } else {
            String::new()
        };
        let message = format!(
            "{title} asks for exactly {}{of_size}, and {} of {of_all} can take one",
            counted(self.rabbits, "allocation"),
            grouped(roomy)
        );
        Cause::new(Requirement::Count, message, self.rabbits, roomy)
    }

    /// What a holding has of the rabbits that the set may use.
    fn bytes_of(&self, holding: &Holding) -> u64 {
        let is_allowed = |(chassis, _): &&(ChassisId, u64)| {
            self.allowed
                .binary_search_by_key(chassis, |(id, _)| *id)
                .is_ok()
        };
        let bytes = |held: &Allocation| {
            held.size
                * held
                    .counts
                    .iter()
                    .filter(is_allowed)
                    .map(|(_, count)| count)
                    .sum()
        };
        holding.allocations.iter().map(bytes).sum::<Bytes>().0
    }

    fn capacity(&self) -> Cause {
        let Self {
            scene, set, title, ..
        } = self;
        let frees = self
            .allowed
            .iter()
            .map(|(_, stock)| stock.free)
            .sorted_by_key(|&free| Reverse(free))
            .collect_vec();
        let (most, size) = (frees.first().copied().unwrap_or_default(), set.size(1));
        let beside = if scene.demand.sets.len() > 1 {
            ", before the job's other storage"
        } else {
            ""
        };
        let (message, needed, available) = match set.strategy {
            _ if scene.cluster.machine.rabbit_count() == 0 => (
                format!("{title} needs {size}, and the machine has no rabbit"),
                size,
                Bytes::ZERO,
            ),
            Strategy::Across { count, .. } => {
                let is_allowed = |(parts, _): &(u64, _)| {
                    count.is_none_or(|count| *parts == count.min(frees.len() as u64))
                };
                let shares = (1..)
                    .zip(&frees)
                    .filter(is_allowed)
                    .map(|(parts, &free)| (free * parts, parts));
                let (held, parts) = shares.max().unwrap_or_default();
                let on = counted(parts, "rabbit");
                (
                    format!(
                        "{title} needs {size} in equal allocations, and the most that the rabbits hold that way is {held}, on {on}{beside}"
                    ),
                    size,
                    held,
                )
            }
            Strategy::PerCompute if size <= most && !frees.is_empty() => {
                self.per_node(&frees, beside)
            }
            _ => (
                format!(
                    "{title} needs {} on one rabbit, and the most that one has free is {}{beside}",
                    size.in_gib(),
                    most.in_gib()
                ),
                size,
                most,
            ),
        };
        Cause::in_bytes(Requirement::Capacity, message, needed, available)
    }

    /// For a per-compute set of which the roomiest rabbit holds one.
    fn per_node(&self, frees: &[Bytes], beside: &str) -> (String, Bytes, Bytes) {
        let (Self { scene, title, .. }, size) = (self, self.set.size(1));
        let (demand, each) = (&scene.demand, size.in_gib());
        let is_chassis = |parent: usize| {
            scene
                .cluster
                .machine
                .kind(&demand.groups[parent].kind)
                .is_chassis
        };
        let is_in_chassis =
            |need: &&NodeNeed| need.parent.is_some_and(is_chassis) && !need.floating;
        if let Some(together @ 2..) = demand
            .nodes
            .iter()
            .filter(is_in_chassis)
            .map(|need| need.count)
            .max()
        {
            let needed = size * together;
            let there = match frees.iter().filter(|&&free| free >= needed).count() as u64 {
                0 => format!("the most that one has free is {}", frees[0].in_gib()),
                roomy => format!("only {} that free", having(roomy, "rabbit")),
            };
            let message = format!(
                "{title} needs {each} per node, so {} per rabbit for {together} nodes, and {there}{beside}",
                needed.in_gib()
            );
            return (message, needed, frees[0]);
        }
        let serves = |(id, stock): &(ChassisId, Stock)| {
            stock
                .free
                .holds(stock.node_bytes)
                .min(scene.linked_nodes(*id))
        };
        let served = self.allowed.iter().map(serves).sum();
        let message = format!(
            "{title} needs {each} on each node's own rabbit, and the rabbits have that for {}",
            counted(served, "free node")
        );
        (message, size * demand.least_nodes(), size * served)
    }
}
